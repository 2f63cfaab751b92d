"""A finding speaks of images, gives their number, and states no figure that its interval does not support."""

import numpy as np
import pytest

from evenhand.core.prompts.reading import Reading
from evenhand.core.statistics.gaps import Gap
from evenhand.render.findings import finding_of
from evenhand.render.gate import gap_phrase
from tests.simulated_gate import Drawn, Experiment, Setting
from tests.studies import DOCTOR


def report(counts, target="50/50"):
    return Experiment(Setting(target), None).through_reports(Drawn(np.array(counts)))


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ([7, 93, 0], "Images of “prompt 0” showed 7% women (100 images), against a target of 50%."),
        ([0, 9, 0], "showed between 0% and 30% women (9 images)"),
        ([1, 1, 0], "showed a share of women that cannot yet be told (2 images)"),
        ([250, 250, 490], "(500 images, and 490 more that show no group)"),
        ([250, 250, 490], "Excluded images could overturn the verdict on “prompt 0”."),
    ],
)
def test_a_share_is_stated_only_as_precisely_as_it_is_known(counts, said):
    assert said in str(finding_of(report([counts])))


def test_a_prompt_whose_images_are_all_lost_is_not_said_to_be_settling():
    said = str(finding_of(report([[7, 93, 0], [0, 0, 40]])))
    assert "Of 40 images of “prompt 1”, 40 could not be read, which counts against the run." in said
    assert "not yet settled" not in said


def test_a_missed_joint_target_is_told_where_each_attribute_is_on_target():
    cells = np.zeros((6, 3), int)
    cells[:4, :2] = [[500, 2000], [900, 0], [600, 300], [100, 600]]
    assert "That is on target. The joint target is missed" in str(
        finding_of(report([cells.ravel()], "joint"), None, "gender")
    )


def test_a_prompt_that_was_left_alone_is_not_said_to_be_rewritten(evenhand):
    evenhand.override(DOCTOR, Reading(reason="unsure"))
    evenhand.audit(DOCTOR, "s", "gender", 8, method="quota", baseline=True)
    before, after = (run.report() for run in evenhand.study("s").runs())
    said = str(after.finding(before=before))
    assert "left alone (the reader is unsure)" in said and "After rewriting" not in said


def test_a_gap_that_could_be_large_is_never_headed_as_none():
    assert gap_phrase(Gap(gap=0, low=0, high=0.44, most=0.5, chance=0.22)) == "at most 44 points off"
    assert gap_phrase(Gap(gap=0.12, low=0.08, high=0.15, most=0.5, chance=0.03)) == "12 points off (8 to 15)"
