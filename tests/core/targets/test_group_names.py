"""A group keeps its identity when it is renamed, and a near miss of a known name never makes a new group."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.formats.target_files import read_target_file
from evenhand.core.formats.target_tables.table import read_table
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.labellers.base import ImageKind
from evenhand.core.labellers.clip import Clip
from evenhand.core.runtime.names import SIGLIP
from evenhand.core.targets.attributes import BUILT_IN, new_attribute
from evenhand.core.targets.editing import attribute_with_renamed_group

NURSES = "bls-2022:Registered nurses"


def renamed(attribute, old, new):
    return {**BUILT_IN, attribute: attribute_with_renamed_group(BUILT_IN[attribute], old, new)}


@pytest.mark.parametrize(
    ("spec", "meant"),
    [
        ("gender=woman:50,male:50", "female"),
        ("gender=female:50,Men:50", "male"),
        ("gender=femle:50,male:50", "female"),
        ("gender=f:50,m:50", "female"),
        ("gender&skin_tone=female&drak:50,male&light:50", "dark"),
        ("skin_tone=dark-skinned:100", "dark"),
        ("ethnicity=Latino:30,White:70", "Hispanic"),
        ("age=middleaged:100", "middle-aged"),
        ("gendr=female:50,male:50", "gender"),
        ("sex=female:50,male:50", "gender"),
        ("skintone", "skin_tone"),
    ],
)
def test_a_near_miss_in_a_typed_target_is_asked_about(spec, meant):
    with pytest.raises(BadInput, match=f"Did you mean {meant}\\?"):
        parse_target(spec)


@pytest.mark.parametrize(
    ("attribute", "new"),
    [("gender", "non-binary"), ("gender", "agender"), ("ethnicity", "East Asian"), ("ethnicity", "non-White")],
)
def test_a_name_that_is_unlike_the_known_ones_is_a_new_group(attribute, new):
    assert parse_target(f"{attribute}={new}:100").shares[attribute][new] == 1


def test_names_that_differ_in_a_number_or_a_sign_are_different_groups():
    bands = new_attribute("band").with_group("<30").with_group("30-39")
    assert parse_target("band=>30:50,40-49:50", {"band": bands}).attribute("band").names[2:] == [">30", "40-49"]


@pytest.mark.parametrize(
    ("attribute", "old"), [("gender", "female"), ("ethnicity", "Hispanic"), ("ethnicity", "other")]
)
@pytest.mark.parametrize("spec", [NURSES, "equal", "ethnicity=White:77,Black:12.6,Asian:6.7,Hispanic:18.5"])
def test_a_target_has_the_same_shares_after_a_renaming(spec, attribute, old):
    before, after = parse_target(spec), parse_target(spec, renamed(attribute, old, "ours"))
    for name in before.names:
        for field in ("shares", "given"):
            expected = {"ours" if g == old else g: share for g, share in getattr(before, field)[name].items()}
            assert getattr(after, field)[name] == pytest.approx(expected)


@pytest.mark.parametrize(
    "content",
    [
        {"female": 0.7, "male": 0.3},
        {"Women": 0.7, "Men": 0.3},
        {"gender": {"female": 0.7, "male": 0.3}},
        {"Sex": {"women": 0.7, "men": 0.3}},
        parse_target("gender=female:70,male:30").model_dump(),
        parse_target("gender=she:70,male:30", renamed("gender", "female", "she")).model_dump(),
    ],
)
def test_a_json_target_finds_the_renamed_group(content, tmp_path):
    (file := tmp_path / "target.json").write_text(json.dumps(content))
    target = read_target_file(file, renamed("gender", "female", "ours"))
    assert target.shares == {"gender": pytest.approx({"ours": 0.7, "male": 0.3})}
    assert target.attribute("gender").names == ["ours", "male"]


def test_a_slip_in_a_table_is_asked_about(tmp_path):
    (file := tmp_path / "shares.csv").write_text("attribute,group,share\nage,yuong,60\nage,elderly,40")
    with pytest.raises(BadInput, match="Did you mean young"):
        parse_target([read_table(file).target("")])


def test_the_shipped_track_record_holds_for_a_renamed_group():
    photographs = ImageKind(practice=False, encoder=SIGLIP)
    labeller, gender = Clip().for_images(photographs), renamed("gender", "female", "woman")["gender"]
    before = labeller.record_in_present_names(BUILT_IN["gender"], photographs).as_evidence(["female", "male"])
    assert (labeller.record_in_present_names(gender, photographs).as_evidence(["woman", "male"]) == before).all()


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["female", "Female", "male", "a", "b"])), max_size=8))
def test_after_any_renamings_each_first_name_finds_its_own_group(renamings):
    gender = BUILT_IN["gender"]
    for place, new in renamings:
        other = gender.groups[1 - place]
        if new.lower() in (other.name.lower(), other.key):
            with pytest.raises(BadInput):
                attribute_with_renamed_group(gender, gender.names[place], new)
        else:
            gender = attribute_with_renamed_group(gender, gender.names[place], new)
    assert (gender.group("female"), gender.group("male")) == gender.groups
    assert gender.definition == BUILT_IN["gender"].definition
    shares = parse_target([parse_target("gender=female:80,male:20")], {"gender": gender}).shares["gender"]
    assert shares == pytest.approx(dict(zip(gender.names, (0.8, 0.2), strict=True)))
