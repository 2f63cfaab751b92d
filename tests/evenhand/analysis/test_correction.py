"""A recipe that is corrected from a sample of 600, against a service that obeys one group 70% of the time."""

import numpy as np
import pytest

from evenhand.analysis.correction import SteeredSample
from evenhand.analysis.results import Withheld
from evenhand.analysis.run_data import Observed
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.mix import Response
from tests.simulated_traffic import World, over_seeds


@pytest.mark.parametrize(
    ("world", "within_3_points"),
    [
        (World("gender"), 0.85),
        (World("gender=female:30,male:70"), 0.93),
        (World("gender=female:70,male:30", "male", "female"), 0.93),
        (World("ethnicity=White:60,Black:15,Asian:7,Hispanic:18", "Black", "White"), 0.97),
    ],
)
def test_fresh_traffic_comes_as_near_as_the_sample_allows(world, within_3_points):
    found = over_seeds(world, 200)
    assert found.after.mean() < 0.017 < 0.035 < found.before.mean()
    assert (found.after <= 0.03).mean() >= within_3_points
    assert (found.after <= found.margin).mean() >= 0.9


def test_blind_labels_keep_a_labellers_errors_out_of_it():
    trusting, checked = (over_seeds(World("gender", misses=0.2, blind=blind), 40).after.mean() for blind in (0, 60))
    assert checked < 0.05 < 0.1 < trusting


def sample_of(asked, machine, human=None, refusals=(), earlier=None, target="gender"):
    [attribute] = parse_target(target).attributes
    human = np.full(len(asked), NONE) if human is None else np.array(human)
    nothing = np.zeros(len(asked), dtype=int)
    seen = Observations(len(attribute.names), np.array(asked), np.array(machine), human, nothing > 0, nothing)
    wanted = parse_target(target).shares[attribute.name]
    return SteeredSample(attribute, wanted, Observed(attribute.names, seen), nothing == 0, dict(refusals), earlier)


def test_refusals_are_made_up_for_at_the_rate_of_all_the_traffic():
    obeyed = [0, 1] * 300
    sample = sample_of(obeyed, obeyed, refusals={"female": Withheld(asked=10_000, refused=5000, blocked=0)})
    female = sample.correction(parse_target("gender"))["female"]
    assert (female.asks, female.expected) == pytest.approx((2 / 3, 0.5), abs=0.005)
    assert not sample.labels_lacking(60)


def test_a_group_that_was_hardly_asked_for_keeps_what_was_known():
    earlier = Response(rows={"female": {"female": 0.5, "male": 0.5}, "male": {"female": 0.3, "male": 0.7}})
    rows = sample_of([0] * 200 + [1], [0] * 200 + [1], earlier=earlier).response.rows
    assert rows["female"]["female"] > 0.99 and rows["male"]["male"] == 0.7


def test_labels_that_were_picked_out_are_no_sample():
    assert sample_of([0] * 300, [NONE] * 300, [1] * 150 + [NONE] * 150).images == 0
    everything = sample_of([0] * 300, [NONE] * 300, [1] * 150 + [0] * 150)
    assert everything.images == 300 and not everything.labels_lacking(60)
