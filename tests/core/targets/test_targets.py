from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.editing import restricted, with_shares
from evenhand.core.targets.target import make_target, marginals
from evenhand.render.chart_style import colour

weights = st.lists(st.integers(0, 100), min_size=2, max_size=5).filter(any)


def shares_of(numbers):
    return {f"g{i}": number / 100 for i, number in enumerate(numbers)}


@pytest.mark.parametrize(
    "spec",
    [
        "gender=female:25,male:75",
        "Gender = Female: 25% , MALE:75%,",
        "gender=female:.25,male:.75",
        "gender=male:30,female:10",
    ],
)
def test_ways_to_type_one_target(spec):
    assert parse_target(spec).shares == {"gender": pytest.approx({"female": 0.25, "male": 0.75})}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("gender=female:0,male:0", "zero"),
        ("gender=female:-1,male:5", "from 0 up"),
        ("gender=female:nan,male:5", "from 0 up"),
        ("gender=female", "GROUP:SHARE"),
        ("gender=female:1,Female:1", "twice"),
        ("gender=unclear:1,male:1", "reason to exclude"),
        ("everyone", "not a target"),
    ],
)
def test_bad_targets_name_their_cause(spec, cause):
    with pytest.raises(BadInput, match=cause):
        parse_target(spec)


def test_the_workforce_preset_takes_the_overlap_out_of_white():
    target = parse_target("us-workforce-2022")
    assert target.given["ethnicity"]["White"] == pytest.approx(0.77)
    assert target.shares["ethnicity"] == pytest.approx(
        {"White": 0.622, "Black": 0.126, "Asian": 0.067, "Hispanic": 0.185}
    )
    assert target.shares["gender"] == pytest.approx({"female": 0.468, "male": 0.532})


def test_joint_shares_are_not_a_product_until_a_slider_moves():
    target = parse_target("gender&skin_tone=female&dark:60,male&light:40")
    assert {cell: share for cell, share in target.cells().items() if share} == {
        ("light", "male"): 0.4,
        ("dark", "female"): 0.6,
    }
    moved = with_shares(target, "gender", {"female": 0.5, "male": 0.5}, BUILT_IN)
    assert moved.cells()["dark", "male"] == pytest.approx(0.3)


def test_a_new_group_is_added_and_pointed_out():
    target = parse_target("gender=female:45,male:45,non-binary:10")
    assert target.attribute("gender").group("non-binary").descriptor == "non-binary"
    assert "non-binary" in target.notes[0]


@given(st.lists(st.integers(0, 100), min_size=4, max_size=4).filter(any))
def test_any_ethnicity_shares_resolve_to_a_distribution(numbers):
    given_shares = dict(zip(BUILT_IN["ethnicity"].names, (n / 100 for n in numbers), strict=False))
    used = make_target({"ethnicity": given_shares}).shares["ethnicity"]
    assert sum(used.values()) == pytest.approx(1)
    assert min(used.values()) >= 0
    assert all(used[group] == 0 for group, share in given_shares.items() if not share)


@given(weights, weights, st.integers(1, 60), st.integers(1, 4), st.integers(0, 99))
def test_each_batch_and_their_sum_meet_the_quota(first, second, size, batches, seed):
    target = make_target({"a": shares_of(first), "b": shares_of(second)})
    cells = target.cells()
    drawn = allocate(cells, size, np.random.default_rng(seed), batches)
    assert [len(batch) for batch in drawn] == [size] * batches
    for members in (*drawn, [cell for batch in drawn for cell in batch]):
        counts = Counter(members)
        assert all(abs(counts[cell] - share * len(members)) < 1 + 1e-6 for cell, share in cells.items())
        assert all(cells[cell] > 0 for cell in counts)
        for name, groups in marginals(counts, target.names).items():
            assert all(abs(n - target.shares[name][g] * len(members)) < 1 + 1e-6 for g, n in groups.items())


def test_a_small_group_gets_its_share_over_many_small_batches():
    rng = np.random.default_rng(0)
    counts = Counter(cell for _ in range(1500) for cell in allocate({("small",): 0.03, ("large",): 0.97}, 4, rng)[0])
    assert counts["small",] / 6000 == pytest.approx(0.03, abs=0.006)


@pytest.mark.parametrize("names", [*(a.names for a in BUILT_IN.values()), ["female", "male", "non-binary", "agender"]])
def test_groups_of_one_attribute_never_share_a_colour(names):
    assert len({colour(name, names) for name in names}) == len(names)


def test_dropping_an_attribute_drops_only_the_notes_that_name_it():
    notes = "Ignored: Median wage.", "Age bands were added up.", "The shares of age were scaled."
    target = make_target({"gender": {"female": 1}, "age": {"young": 1}}).model_copy(update={"notes": notes})
    assert restricted(target, ["gender"]).notes == notes[:1]
