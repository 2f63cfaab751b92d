"""What screens show and actions store, with no browser."""

from types import SimpleNamespace

import pytest

from evenhand.api import BadInput, Reading, Study, screens
from evenhand.ui.dialogs import editing, images, model, people, settings
from evenhand.ui.screens import fine_tune, label, prompts, results, start, targets
from tests.studies import AVATARS, DOCTOR, NURSE, Inline, teams
from tests.ui.headless import Headless

TEAM = "A team of engineers"


@pytest.fixture
def study(evenhand):
    evenhand.audit([DOCTOR, NURSE], "jobs", "gender", 40, method="quota")
    return evenhand.study("jobs")


@pytest.fixture
def user(evenhand, study):
    return Headless(evenhand, study)


def test_imported_images_open_under_a_target_whose_attribute_only_another_run_has(evenhand, tmp_path):
    study = evenhand.create_study("mixed")
    study.import_images(teams(tmp_path / "in", ["f"]), NURSE, labeller="pixels").wait()
    study.compare(["quota"], [DOCTOR], "hair=long:50,short:50", 3, **AVATARS).wait()
    user = Headless(evenhand, study)
    user.visit().choices.run = 1
    assert "hair" in user.see("results").text


def test_what_the_page_judges_by_is_the_study_s_and_survives_an_export(user, study, tmp_path):
    user.submit(user.do(results.ask_for_options()), tolerance="22,5", **{"labels from": "pixels"})
    user.submit(user.do(settings.ask_for_run_options()), judge="")
    user.do(targets.set_shares("gender"), female="60", male="40")
    assert "target has changed since this run" in user.see("results").text
    user.do(results.judge_against(1, current=True))
    shown = user.see("results").text
    assert "against a target of 60%" in shown and "within 22.5 points" in shown

    study.export(tmp_path / "jobs.zip")
    elsewhere = Inline(tmp_path / "elsewhere")
    restored = elsewhere.study(elsewhere.restore(tmp_path / "jobs.zip"))
    setup = restored.setup
    assert (setup.tolerance, setup.labels_from, setup.label_by_machine) == (0.225, "pixels", False)
    assert Headless(elsewhere, restored).see("results").text == shown

    user.do(results.judge_against(1, current=False))
    assert "against a target of 50%" in user.see("results").text


def test_a_request_that_began_before_a_new_study_cannot_turn_the_page_back(user, evenhand, study):
    slow = user.visit()
    assert slow.study.id == study.id
    user.do(editing.create_study(), name="New")
    slow.choices.n = 7
    assert slow.outdated
    assert (user.visit().study.name, user.visit().choices.n) == ("New", 100)


@pytest.mark.parametrize(
    "make_it_theirs",
    [
        lambda study: study.rename("Ours"),
        lambda study: study.setup.prompts[0].delete(),
        lambda study: study.setup.set_target("gender=female:80,male:20"),
        lambda study: study.setup.set_source("avatars"),
    ],
)
def test_the_example_never_takes_a_study_that_the_user_has_made_their_own(user, make_it_theirs, monkeypatch):
    monkeypatch.setattr(Study, "audit", lambda *_, **__: SimpleNamespace(id="job"))  # its images are not the point
    first = user.do(start.try_example()).study
    assert user.do(start.try_example()).study.id == first.id
    make_it_theirs(first)
    before = first.setup.targets, [prompt.text for prompt in first.setup.prompts]
    assert user.do(start.try_example()).study.id != first.id
    assert (first.setup.targets, [prompt.text for prompt in first.setup.prompts]) == before


@pytest.mark.parametrize("typed", ["", " ", "nan", "-1", "101"])
def test_a_share_that_is_no_share_changes_nothing(user, study, typed):
    with pytest.raises(BadInput, match="of female"):
        user.do(targets.set_shares("gender"), female=typed, male="50")
    assert study.setup.target.shares == {"gender": {"female": 0.5, "male": 0.5}}


@pytest.mark.parametrize(
    ("dialog", "typed", "message"),
    [
        (fine_tune.ask_for_options(), {"rate": "-0.1"}, "“Learning rate” should be greater than 0"),
        (fine_tune.ask_for_options(), {"rounds": "999"}, "“Round cap” should be less than or equal to 200"),
        (fine_tune.ask_for_options(), {"threshold": "inf"}, "“Stop at this gap, in points” must be a number"),
        (settings.ask_for_run_options("lora"), {"rate": "-1"}, "“Learning rate” should be greater than 0"),
        (settings.ask_for_run_options(), {"seed": "1e30"}, "“Seed” is too large"),
        (model.ask_for_model(), {"batch": "0"}, "“Batch” should be greater than or equal to 1"),
    ],
)
def test_an_option_out_of_range_is_refused_by_its_name_on_the_form(user, study, dialog, typed, message):
    before = screens.preferences(study), study.setup.source
    with pytest.raises(BadInput, match=message):
        user.submit(user.do(dialog), **typed)
    assert (screens.preferences(study), study.setup.source) == before


def test_added_prompts_are_shown_whatever_the_search_and_the_page(user, study):
    study.setup.add_prompts([f"A doctor, take {i}" for i in range(30)])
    user.visit().choices.prompts_search = "nurse"
    assert "1 of 32 prompts" in user.see("prompts").text
    user.do(prompts.add_prompt_set("traits"))
    assert study.setup.prompts[32].text in user.see("prompts").text
    assert user.visit().choices.prompts_search == ""


def test_one_image_is_counted_in_the_singular(evenhand):
    evenhand.audit(DOCTOR, "one", "gender", 1)
    user = Headless(evenhand, evenhand.study("one"))
    shown = " ".join(user.see(name).get_text(" ") for name in ("prompts", "generate", "results", "runs"))
    shown += user.do(images.show_images(1, {})).dialog + user.do(editing.ask_to_delete("all prompts", None)).dialog
    assert "1 image of run" in shown and not any(f" 1 {noun}" in shown for noun in ("images", "prompts", "labels"))


@pytest.fixture
def scenes(evenhand, tmp_path):
    """A study with a prompt that counts everyone, and one that does not."""
    evenhand.override(TEAM, Reading(reason="several_people"))
    study = evenhand.create_study("scenes")
    study.import_images(teams(tmp_path / "teams", ["mmf"] * 2), TEAM, labeller="pixels").wait()
    study.import_images(teams(tmp_path / "alone", ["f"]), NURSE, "nurses", labeller="pixels").wait()
    study.setup.set_labeller("pixels")
    return study


def test_a_person_whom_two_raters_add_is_added_once_and_can_be_taken_back(evenhand, scenes):
    ada, ben = Headless(evenhand, scenes, "Ada"), Headless(evenhand, scenes, "Ben")
    image, box = scenes.run(1).images()[0], {"left": "30", "top": "0", "right": "40", "bottom": "50"}
    with pytest.raises(BadInput, match="First drag a box"):
        ada.submit(ada.do(people.show_people(image.id)))
    assert "Undo" in ada.submit(ada.do(people.show_people(image.id)), **box).dialog
    again = ben.do(people.add_person(image.id), **box | {"left": "31"}).dialog
    assert "has a box already" in again and "Undo" not in again and len(image.people()) == 4

    (added := image.people()[-1]).label("gender", "female", "Ben")
    assert "1 label given by people" in ada.do(people.remove_person(added.id)).dialog and len(image.people()) == 4
    added.label("gender", None, "Ben")
    ada.do(people.remove_person(added.id))
    assert len(image.people()) == 3


def test_counting_everyone_is_offered_while_any_prompt_does_not(evenhand, scenes):
    user = Headless(evenhand, scenes)

    def offered():
        return [link.text for link in user.see("label").select("button") if link.text.startswith("Count")]

    assert offered() == ["Count everyone in each image", "Count only the main person"]
    for everyone, left in ((True, "Count only the main person"), (False, "Count everyone in each image")):
        user.do(label.count_everyone(everyone))
        evenhand.work()
        assert offered() == [left]
