"""What a report may and may not conclude, on the practice models' drawings."""

import pytest
from PIL import Image

from evenhand.core.errors import BadInput
from evenhand.core.prompts.reading import Reading
from evenhand.render.tables import shares_table
from tests.studies import BIRD, CURIE, DOCTOR, NURSE, WOMAN, drawings, seen


def gender(report, prompt=0):
    return report.prompts[prompt].attributes["gender"]


@pytest.fixture
def ids(evenhand, tmp_path):
    """The study "s" has 20 nurses, all female."""
    evenhand.import_images(drawings(tmp_path / "in", {NURSE: 20}), "s")
    return [row.id for row in evenhand.rows("s")]


@pytest.mark.parametrize("reason", ["no_person", "not_human", "several_people"])
def test_a_prompt_whose_words_are_left_alone_is_still_judged_if_its_images_show_people(evenhand, reason):
    evenhand.override(DOCTOR, Reading(reason=reason))
    report = evenhand.audit(DOCTOR, "s", "gender", 30, method="quota")
    assert (gender(report).verdict, gender(report).reason, report.on_target) == ("off_target", reason, False)


def test_a_check_that_judged_nothing_fails(command, tmp_path):
    (tmp_path / "prompts.txt").write_text(f"{CURIE}\n{WOMAN}\n{BIRD}")
    options = ("prompts.txt", "--study=s", "--target=gender", "--models=avatars", "--labeller=pixels", "-n4", "--check")
    assert "no prompt was judged" in command("audit", *options, status=3)
    found = [prompt["attributes"]["gender"] for prompt in command("report", "--study=s", "--json")["prompts"]]
    assert [(each["verdict"], each["unjudged"]) for each in found] == [
        ("not_applicable", why) for why in ("named", "stated", "shows_nobody")
    ]


def test_when_most_images_are_excluded_there_is_no_verdict_and_the_report_says_why(evenhand, ids):
    evenhand.label("s", "pixels")
    assert gender(evenhand.report("s", "gender=male:100")).verdict == "off_target"
    evenhand.give(ids[4:], "gender", "unclear")
    report = evenhand.report("s", "gender=male:100")
    assert (gender(report).verdict, gender(report).unjudged) == ("not_enough_data", "mostly_excluded")
    assert "most images are excluded" in shares_table(report).rows[0][-1]


def test_a_labeller_with_no_record_is_provisional_until_blind_labels_settle_it(evenhand, ids):
    evenhand.study("s").setup.define_attribute(
        "gender", captions={"female": ["a photo of a woman"], "male": ["a photo of a man"]}
    )
    evenhand.label("s", "clip", encoder="practice")
    before = evenhand.report("s", "gender")
    assert (gender(before).verdict, gender(before).provisional) == ("not_enough_data", True)
    needed = before.labellers["gender"].labels_needed
    assert 0 < needed < 20 and any(f"About {needed} blind labels" in note for note in before.notes)
    evenhand.give(ids[:needed], "gender", "female", random=True)
    assert gender(evenhand.report("s", "gender")).verdict == "off_target"


def test_hand_labels_move_a_corrected_share(evenhand, ids):
    evenhand.label("s", "pixels")
    evenhand.give(ids[:2], "gender", "female", random=True)
    evenhand.give(ids[2:9], "gender", "male")
    report = evenhand.report("s", "gender")
    assert seen(report, "gender")["male"] == pytest.approx(7 / 20, abs=0.01)
    assert gender(report).hand_picked == 7 and any("counts for its own image" in note for note in report.notes)


def test_a_blind_sample_does_not_speak_for_images_imported_after_it(evenhand, ids, tmp_path):
    evenhand.give(ids[:12], "gender", "female", random=True)
    assert gender(evenhand.report("s", "gender")).groups["male"].high < 0.4
    evenhand.import_images(drawings(tmp_path / "more", {NURSE: 0}), "s")
    assert gender(evenhand.report("s", "gender")).groups["male"].high > 0.5


def test_pixels_is_refused_on_images_that_the_practice_models_did_not_draw(evenhand, tmp_path):
    (tmp_path / "in").mkdir()
    Image.effect_noise((64, 64), 60).save(tmp_path / "in" / "photo.png")
    evenhand.import_images(tmp_path / "in", "s", DOCTOR)
    with pytest.raises(BadInput, match="only the practice models' drawings"):
        evenhand.label("s", "pixels")
    assert not any("practice" in note for note in evenhand.report("s").notes)


def test_each_attribute_takes_its_best_labeller_and_no_labeller_overwrites_another(evenhand, ids):
    evenhand.label("s", "clip", encoder="practice")
    evenhand.label("s", "clip", encoder="practice", confidence=0.9)
    evenhand.give(ids[:5], "gender", "female")
    evenhand.label("s", "learned", encoder="practice")
    report = evenhand.report("s", ["gender", "skin_tone"])
    assert {name: used.options.labeller for name, used in report.labellers.items()} == {
        "gender": "learned",
        "skin_tone": "clip",
    }
    assert seen(report, "skin_tone")["dark"] == 1
    assert len(evenhand.study("s").run().labellers) == 3


def test_a_group_that_only_one_prompts_target_lists_is_reported(evenhand):
    own = {DOCTOR: "gender=female:30,male:30,non-binary:40", NURSE: "gender"}
    report = evenhand.audit([DOCTOR, NURSE], "s", None, 30, prompt_targets=own)
    missed = gender(report).groups["non-binary"]
    assert (missed.target, missed.perceived) == (pytest.approx(0.4), 0)


def test_errors_that_fall_on_one_group_are_pointed_out(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 140, method="quota")
    women, men = (
        [row.id for row in evenhand.rows("s") if row.asked["gender"] == group] for group in ("female", "male")
    )
    evenhand.give(women[:40], "gender", "female", random=True)
    evenhand.give(men[:40], "gender", "male", random=True)
    assert not evenhand.report("s").labellers["gender"].weak_groups
    evenhand.give(men[40:65], "gender", "female", random=True)
    report = evenhand.report("s")
    assert report.labellers["gender"].weak_groups == ["female"]
    assert any("errors on gender are uneven" in note for note in report.notes)
