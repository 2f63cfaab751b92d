"""Studies own their data, and whatever a user can make they can rename and delete."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import BadInput, Reading
from evenhand.api import choices, screens
from evenhand.core.limits import name_key, prompt_key
from tests.studies import DOCTOR, NURSE, Inline, seen
from tests.ui.headless import Headless


@pytest.fixture
def study(evenhand):
    """A baseline and a steered run of four doctors."""
    study = evenhand.create_study("s")
    study.setup.add_prompts(DOCTOR)
    evenhand.audit(DOCTOR, "s", "gender", 4, method="quota", baseline=True)
    return study


def files(evenhand):
    return [file for file in evenhand.home.rglob("*") if file.suffix in (".png", ".jpg")]


def test_a_group_stays_in_its_study_moves_no_share_and_can_be_deleted(evenhand, study):
    other, before = evenhand.create_study("other"), study.run().report()
    other.setup.set_target("gender")
    other.setup.define_attribute("gender", ["non-binary"])
    assert other.setup.target.shares["gender"] == {"female": 0.5, "male": 0.5, "non-binary": 0}
    assert study.setup.attributes["gender"].names == evenhand.target("gender").attribute("gender").names
    assert study.run().report() == before
    other.setup.group("gender", "non-binary").delete()
    assert other.setup.target.shares["gender"] == {"female": 0.5, "male": 0.5}


def test_a_renamed_group_keeps_its_labels_and_figures(study):
    next(image for image in study.run().images() if image.asked["gender"] == "female").label("gender", "female")
    before = study.run().report().prompts[0].attributes["gender"]
    study.setup.group("gender", "female").rename("woman")
    after = study.run().report().prompts[0].attributes["gender"]
    assert after.groups == {"woman": before.groups["female"], "male": before.groups["male"]}
    assert study.setup.target.shares["gender"] == {"woman": 0.5, "male": 0.5}


def test_deleting_a_group_says_which_labels_go_and_spares_a_run_that_asked_for_it(evenhand, study):
    study.setup.define_attribute("gender", ["non-binary"])
    study.run(1).images()[0].label("gender", "non-binary")
    evenhand.audit(DOCTOR, "s", "gender=non-binary:100", 1)
    group = study.setup.group("gender", "non-binary")
    assert "1 label by people" in group.what_goes() and "Run 3 asked for it" in group.what_goes()
    group.delete()
    assert not study.raters() and study.run(3).report().overall["gender"]["non-binary"].target == 1


def test_an_edited_prompt_keeps_its_target_and_override(study):
    study.setup.add_prompts("A tennis player serves", {"a tennis  player serves.": "gender=female:100"})
    study.setup.prompt("A tennis player serves").override(Reading(slot=9))
    study.setup.prompt("A tennis player serves").rename("At noon, a tennis player serves.")
    assert study.rewrite([study.setup.prompts[-1].text]).batches[0][0].rewritten == (
        "At noon, a tennis female player serves."
    )


def test_a_target_for_a_prompt_that_is_not_there_is_reported(evenhand):
    own = {"a photo of a DOCTOR.": "gender=female:100", "A photo of a nurze": "gender=male:100"}
    report = evenhand.audit([DOCTOR, NURSE], "s", "gender", 2, method="quota", prompt_targets=own)
    assert [seen(report, "gender", prompt)["female"] for prompt in (0, 1)] == [1, 0.5]
    assert any(f"matches no prompt, so it was not used. Did you mean '{NURSE}'" in note for note in report.notes)


@given(st.text(st.sampled_from("ab Éé.\t"), min_size=1).filter(lambda text: text.strip(" .\t")))
def test_spellings_of_one_prompt_or_name_share_a_key(text):
    plain = text.rstrip(" .\t")
    assert prompt_key(f" {plain.upper().replace(' ', '  ')}. ") == prompt_key(plain)
    assert name_key(f"\u200f{text.upper()} ") == name_key(text)


def test_files_go_with_their_rows(evenhand, study):
    for run in study.runs():
        screens.pictures(run, screens.select(run).ids)
    assert len(files(evenhand)) == 16
    study.run(2).images()[0].delete()
    assert len(files(evenhand)) == 14 and any("without 1 deleted image" in n for n in study.run(2).report().notes)
    assert "4 images" in study.run(1).what_goes() and "baseline of run 2" in study.run(1).what_goes()
    study.run(1).delete()
    assert len(files(evenhand)) == 6 and study.run(2).baseline is None
    study.delete()
    assert not files(evenhand) and not evenhand.studies()


def test_a_deleted_runs_number_is_never_given_again(evenhand, study):
    study.run(2).delete()
    assert evenhand.audit(DOCTOR, "s", "gender", 1).run == 3


def test_nothing_is_deleted_under_a_job(evenhand, study):
    job = evenhand.start(DOCTOR, "s", "gender", 1)
    for thing in (study, study.run(1), study.run(1).images()[0]):
        with pytest.raises(BadInput, match="Wait for it, or cancel it"):
            thing.delete()
    job.cancel()
    study.delete()
    assert not evenhand.jobs()


def test_renaming_keeps_everything_and_refuses_a_name_in_use(evenhand, study):
    first, second = study.run().images()[:2]
    for image, rater in ((first, "Ada"), (second, "Ad")):
        image.label("gender", "unclear", rater)
    study.rater("ad").rename("ADA")
    study.run().rename("Fixed")
    first.rename("odd.png")
    study.rename("Doctors")
    again = Inline(evenhand.home).study("Doctors")
    assert (again.run().title, again.run().image("odd.png").id) == ("Fixed", first.id)
    assert [(rater.name, rater.labels) for rater in again.raters()] == [("Ada", 2)]
    for thing, name in ((second, "odd.png"), (evenhand.create_study("t"), "Doctors")):
        with pytest.raises(BadInput, match="already"):
            thing.rename(name)


def test_the_library_can_be_renamed_and_deleted(evenhand, study, tiny_adapter):
    evenhand.direction("gender=female", "a photo of a man", "a photo of a woman", "practice", n=8, search_images=2)
    tuned = evenhand.library.tune("gender", start=tiny_adapter, rounds=1).wait()
    study.setup.set_adapter(tuned.folder)
    evenhand.library.add_training_prompts([DOCTOR])
    for listed, find, name in (
        (evenhand.library.directions, evenhand.library.direction, "Women"),
        (evenhand.library.tuning_runs, evenhand.library.tuning_run, "Equal"),
        (evenhand.library.training_prompts, evenhand.library.training_prompt, NURSE),
    ):
        listed()[0].rename(name)
        assert name in find(name).what_goes()
        find(name).delete()
        assert not listed()
    assert not list(evenhand.home.rglob("*.safetensors")) and study.setup.adapter is None


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda evenhand: evenhand.audit(DOCTOR, "new", "gender", 0), "the number of images"),
        (lambda evenhand: evenhand.audit(DOCTOR, "new", "gender", 1, method="quoat"), "Choose one of"),
        (lambda evenhand: choices.method("adaptive", {"steer": "x"}), "no option 'steer'"),
        (lambda evenhand: evenhand.models("practice", steps=-1), "steps"),
        (lambda evenhand: evenhand.label("s", confidence=7), "confidence"),
        (lambda evenhand: evenhand.report("s", tolerance=5), "For 5 points, give 0.05"),
        (lambda evenhand: evenhand.job("none"), "no job"),
    ],
)
def test_a_wrong_option_is_bad_input_and_leaves_nothing(evenhand, study, mistake, cause):
    with pytest.raises(BadInput, match=cause):
        mistake(evenhand)
    assert list(screens.study_names(evenhand).values()) == ["s"]


def test_two_raters_become_one_only_if_no_answer_is_lost(study):
    image = study.run().images()[0]
    image.label("gender", "female", "Ada")
    image.label("gender", "male", "Bo", blind=True)
    with pytest.raises(BadInput, match="1 different answer"):
        study.rater("Bo").rename("ada")
    image.label("gender", "male", "Ada")
    study.rater("Bo").rename("ada")
    assert [(label.by, label.blind) for label in image.labels() if label.human] == [("Ada", True)]


def test_deleting_a_compared_run_says_so_beforehand(evenhand):
    evenhand.compare(DOCTOR, "s", "gender", 2, ["quota"])
    assert all("comparison of methods" in run.what_goes() for run in evenhand.study("s").runs())


@pytest.mark.slow
def test_an_export_carries_the_tuned_adapter_that_a_run_used(evenhand, tiny_adapter, tmp_path):
    tuned = evenhand.library.tune("gender", tmp_path / "my tuning", tiny_adapter, rounds=1).wait()
    evenhand.audit(DOCTOR, "s", "gender", 2, method="tuned", adapter=tuned.adapter_of_round(0))
    evenhand.export("s", tmp_path / "s.zip")
    weights = (tuned.adapter_of_round(0) / "adapter_model.safetensors").read_bytes()
    tuned.delete()
    other = Inline(tmp_path / "other")
    for name in ("s", "again"):
        other.restore(tmp_path / "s.zip", name)
        other.recipe(name, tmp_path / name)
        assert next((tmp_path / name).rglob("adapter_model.safetensors")).read_bytes() == weights
    assert len(other.library.tuning_runs()) == 1


def test_a_stopped_job_does_not_draw_again_a_complete_run_that_was_deleted(evenhand, monkeypatch):
    def fail(*_):
        raise BadInput("The service is down.")

    with monkeypatch.context() as patch, pytest.raises(BadInput, match="down"):
        patch.setattr("evenhand.core.methods.quota.Quota.choose", fail)
        evenhand.compare(DOCTOR, "s", "gender", 2, ["quota"])
    baseline = evenhand.study("s").run(1)
    assert baseline.status == "complete" and "The stopped job" in baseline.what_goes()
    baseline.delete()
    assert evenhand.resume() == []
    evenhand.study("s").run(2).resume().wait()
    assert [(run.number, run.count) for run in evenhand.study("s").runs()] == [(2, 2)]


def test_a_run_whose_last_image_was_deleted_can_still_be_looked_at(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 1)
    evenhand.study("s").run().images()[0].delete()
    assert "deleted image" in Headless(evenhand, evenhand.study("s")).see("results").text
