"""Counting everyone in a picture, on tiled practice pictures."""

import pytest

from evenhand import BadInput
from evenhand.api import Reading
from evenhand.core.perception.images import Images
from evenhand.core.progress import finish
from evenhand.tasks.labelling.people import find_people
from tests.studies import DOCTOR, Inline, seen, teams

TEAM = "A team of engineers"
GENDERS = ["mmm"] * 8 + ["fff"] * 2 + ["mfm"] * 2


@pytest.fixture
def study(evenhand, tmp_path):
    evenhand.override(TEAM, Reading(reason="several_people"))
    evenhand.import_images(teams(tmp_path / "in", GENDERS), "s", TEAM)
    evenhand.label("s", "pixels")
    evenhand.study("s").setup.set_target("gender")
    return evenhand.study("s")


def result(study):
    return study.run().report().prompts[0]


def test_shares_count_people_and_say_who_stands_with_whom(study):
    found, company = result(study), result(study).company["gender"]
    assert (found.images, found.people, seen(study.run().report(), "gender")["female"]) == (
        12,
        36,
        pytest.approx(8 / 36),
    )
    assert (company.all_alike, company.central["female"]) == pytest.approx((10 / 12, 4 / 12))
    assert company.all_alike_by_chance == pytest.approx((8 / 36) ** 3 + (28 / 36) ** 3)
    assert len(study.runs()) == 1


def test_people_who_resemble_each_other_widen_the_interval(study, evenhand, tmp_path):
    evenhand.import_images(teams(tmp_path / "mixed", ["fmm"] * 8 + ["mmm"] * 4), "mixed", TEAM)
    evenhand.label("mixed", "pixels")
    alike, mixed = (
        evenhand.report(name, "gender").prompts[0].attributes["gender"].groups["female"] for name in ("s", "mixed")
    )
    assert alike.perceived == pytest.approx(mixed.perceived) and alike.high - alike.low > 1.2 * (mixed.high - mixed.low)


def test_raters_mark_false_and_missed_people_and_can_take_it_back(study):
    image = study.run().image("0.png")
    image.people()[0].label("gender", "no_person")
    assert result(study).people == 35
    (missed := image.add_missed_person((0.3, 0.1, 0.4, 0.3))).label("gender", "female")
    assert (result(study).people, seen(study.run().report(), "gender")["female"]) == (36, pytest.approx(9 / 36))
    missed.delete()
    image.people()[0].label("gender", None)
    assert (result(study).people, seen(study.run().report(), "gender")["female"]) == (36, pytest.approx(8 / 36))


def test_people_follow_their_image_their_group_and_their_study(study, evenhand, tmp_path):
    study.run().image("8.png").delete()
    study.setup.group("gender", "female").rename("woman")
    study.export(tmp_path / "s.zip")
    (other := Inline(tmp_path / "other")).restore(tmp_path / "s.zip")
    for each in (study, other.study("s")):
        assert seen(each.run().report(), "gender")["woman"] == pytest.approx(5 / 33)
    study.run().delete()
    assert not [file for file in (evenhand.home / "images").rglob("*") if file.is_file()]


def test_the_choice_can_be_made_for_any_prompt_and_undone(command, evenhand, tmp_path):
    evenhand.override("An engineer", Reading(slot=3))
    command("import", teams(tmp_path / "in", GENDERS), "--study=s", "--prompt=An engineer")
    for choice, people in (("--everyone", 36), ("--main-person", None)):
        command("label", "--study=s", "--labeller=pixels", choice)
        assert command("report", "--study=s", "--target=gender", "--json")["prompts"][0]["people"] == people


def test_a_missed_person_whom_two_raters_mark_counts_once(study):
    image = study.run().image("0.png")
    body, face = image.add_missed_person((0.28, 0.1, 0.4, 0.9)), image.add_missed_person((0.3, 0.1, 0.38, 0.3))
    assert (face.id, face.box, face.origin) == (body.id, (0.28, 0.1, 0.4, 0.9), "added")
    for rater in ("Ada", "Bo"):
        face.label("gender", "female", rater)
    assert result(study).people == 37 and face.open().width < image.open().width / 5
    found = image.people()[0]
    assert image.add_missed_person(found.box).id == found.id
    with pytest.raises(BadInput, match="empty"):
        image.add_missed_person((0.5, 0.5, 0.4, 0.9))


def test_a_deleted_person_is_reported_until_they_are_found_again(study):
    first, second, _ = study.run().image("8.png").people()
    first.label("gender", "unclear")
    second.delete()
    assert result(study).people == 35 and any("deleted 1 person" in note for note in study.run().report().notes)
    study.label("pixels").wait()
    assert result(study).people == 36 and not any("deleted" in note for note in study.run().report().notes)
    assert [label.value for label in first.labels() if label.human] == ["unclear"]


def test_another_detector_searches_again_and_raters_keep_their_labels(study, evenhand, monkeypatch):
    kept, _, labelled = study.run().image("0.png").people()
    labelled.label("gender", "male")
    monkeypatch.setattr(Images, "everyone", lambda self, pictures, detector: [[(kept.box, None)]] * len(pictures))
    finish(find_people(evenhand.workspace, study.run()._record, "another", again=True))
    assert [person.id for person in study.run().image("0.png").people()] == [kept.id, labelled.id]
    assert result(study).people == 13


def test_a_baseline_that_is_used_again_counts_the_same_people(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 2)
    evenhand.audit(DOCTOR, "s", "gender", 2, method="quota", baseline=True, everyone=True)
    assert [run.report().prompts[0].people for run in evenhand.study("s").runs()] == [2, 2]
