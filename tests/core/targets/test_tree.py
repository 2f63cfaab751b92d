import pytest

from evenhand.core.errors import BadInput
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.targets.attributes import BUILT_IN, READY, SHIPPED, new_attribute
from evenhand.core.targets.editing import with_attributes
from evenhand.core.targets.tree import at_coarser_level, coarser_names

COARSE, FINE = BUILT_IN["ethnicity"], BUILT_IN["ethnicity_detailed"]


def test_the_detailed_groups_divide_the_coarse_ones_and_their_captions():
    assert parse_target("ethnicity_detailed").shares["ethnicity_detailed"] == pytest.approx(
        dict.fromkeys(
            ["White", "Black", "East Asian", "Southeast Asian", "South Asian", "Middle Eastern", "Hispanic"], 1 / 7
        )
    )
    for whole in COARSE.groups:
        parts = [group for group in FINE.groups if group.parent == whole.key]
        assert sorted(caption for part in parts for caption in part.captions) == sorted(whole.captions)


@pytest.mark.parametrize(
    ("name", "whole"), [("South Asian", "Asian"), ("east asian", "Asian"), ("MIDDLE EASTERN", "other")]
)
def test_a_group_that_is_split_off_takes_its_captions_and_gives_them_back(name, whole):
    split = COARSE.with_group(name)
    assert set(split.group(name).captions) == set(FINE.group(name).captions)
    assert set(split.group(whole).captions) == set(COARSE.group(whole).captions) - set(FINE.group(name).captions)
    assert coarser_names(FINE, split)[FINE.group(name).name] == name
    assert split.without_group(name).definition == COARSE.definition


def test_a_group_that_is_part_of_none_takes_no_caption():
    added = COARSE.with_group("Roma")
    assert added.groups[:-1] == COARSE.groups
    assert added.group("Roma").captions == ("a photo of a Roma person",)


def test_a_finer_target_counts_at_the_coarser_level():
    fine = parse_target("ethnicity_detailed&gender=East Asian&female:30,South Asian&female:10,White&male:60")
    coarse = at_coarser_level(fine, "ethnicity", SHIPPED)
    assert {cell: share for cell, share in coarse.cells().items() if share} == pytest.approx(
        {("Asian", "female"): 0.4, ("White", "male"): 0.6}
    )
    ticked = with_attributes(fine, ["ethnicity_detailed", "gender", "ethnicity"], SHIPPED)
    assert ticked.wants_the_same_as(coarse)
    assert with_attributes(coarse, ["ethnicity", "ethnicity_detailed"], SHIPPED).names == ["ethnicity_detailed"]


def test_a_target_cannot_have_both_levels():
    with pytest.raises(BadInput, match="one of them and not both"):
        parse_target(["ethnicity", "ethnicity_detailed"])


def test_a_group_can_add_no_words():
    aid = new_attribute("aid").with_group("wheelchair", "in a wheelchair").with_group("none").with_group("plain", "")
    assert [(group.descriptor, group.after) for group in aid.groups] == [
        ("in a wheelchair", True),
        ("", False),
        ("", False),
    ]
    assert aid.with_group("plain", captions=["a person"]).group("plain").descriptor == ""


@pytest.mark.parametrize(
    ("prompt", "stated"), [("A doctor on Crutches", True), ("a blind pianist", True), ("a hurricane hunter", False)]
)
def test_a_cue_states_a_ready_attribute(prompt, stated):
    assert READY["disability_aid"].is_cued_in(prompt) == stated
