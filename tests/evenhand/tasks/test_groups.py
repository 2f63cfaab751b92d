"""A renamed group is the same group wherever a study meets its old name, and a near miss is asked about."""

import pytest

from evenhand import BadInput, NeedsAnswers, Recipe
from evenhand.api import files
from evenhand.core.labellers.pixels import Pixels
from evenhand.core.methods.lora.records import LoraTraining
from evenhand.core.perception.labels import Label
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.ui.screens import targets
from tests.studies import DOCTOR, NURSE, drawings, seen
from tests.ui.headless import Headless

RENAMED = ["ours", "male"]


@pytest.fixture
def study(evenhand):
    study = evenhand.create_study("s")
    study.setup.group("gender", "female").rename("ours")
    return study


@pytest.fixture
def imported(evenhand, study, tmp_path):
    """Stores a table of labels for twenty imported images."""
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5}), "s")
    evenhand.label("s", "pixels")

    def store(*lines, **answers):
        (tmp_path / "labels.csv").write_text("\n".join(lines))
        return evenhand.import_labels(tmp_path / "labels.csv", "s", **answers)

    return store


@pytest.mark.parametrize("form", ["preset", "row", "object"])
def test_a_tables_women_are_the_renamed_group(evenhand, study, form):
    row = files.read_table().target("Registered nurses")
    given = {"preset": "bls-2022:Registered nurses", "row": study.setup.target_from_row(files.read_table(), row.source)}
    report = evenhand.audit(NURSE, "s", given.get(form, row), 40)
    groups = report.prompts[0].attributes["gender"].groups
    assert list(groups) == study.setup.attributes["gender"].names == RENAMED
    assert groups["ours"].target == pytest.approx(row.shares["gender"]["female"]) and groups["ours"].perceived > 0.8


def test_a_labeller_that_knows_only_the_old_name_still_counts_the_group(evenhand, study, monkeypatch):
    def label(self, images, attributes):
        return {"gender": (yield from images.each(lambda _: Label("female", {"female": 1.0})))}

    monkeypatch.setattr(Pixels, "label", label)
    assert seen(evenhand.audit(NURSE, "s", "gender", 10), "gender") == {"ours": 1, "male": 0}


def test_what_adaptive_learned_holds_after_a_renaming(evenhand, tmp_path):
    evenhand.audit(DOCTOR, "s", "skin_tone=light:20,medium:50,dark:30", 64, method="adaptive", steer_with="pixels")
    evenhand.recipe("s", tmp_path / "before")
    evenhand.study("s").setup.group("skin_tone", "medium").rename("tan")
    evenhand.recipe("s", tmp_path / "after")
    before, after = (Recipe.load(tmp_path / name).plan(DOCTOR, 200, seed=0) for name in ("before", "after"))
    assert [spec.sent for spec in before] == [spec.sent for spec in after]
    assert sum(spec.asked == {"skin_tone": "tan"} for spec in after) > 110


def test_a_label_file_may_use_the_old_name_a_synonym_or_an_answer_given_before(study, imported):
    imported("file,gender", "doctor0.png,female", "doctor1.png,Women", "doctor2.png,2", values={"2": "female"})
    assert study.run().report("gender").confusion["pixels"]["gender"] == {"ours": {"ours": 3}}
    assert study.setup.attributes["gender"].names == RENAMED


def test_a_slip_in_a_label_file_is_asked_about(study, imported):
    with pytest.raises(NeedsAnswers, match="column 'gendr'"):
        imported("file,gendr,age", "doctor0.png,male,young")
    with pytest.raises(BadInput, match="Did you mean gender"):
        imported("file,attribute,value", "doctor0.png,gendr,woman")
    lines = ["file,attribute,value", *(f"doctor{i}.png,hat,{v}" for i, v in enumerate(["cap", "bare", "cap", "caps"]))]
    with pytest.raises(NeedsAnswers, match="'caps' mean for hat"):
        imported(*lines)
    assert imported(*lines, values={"caps": "cap"}).labels == 4
    assert study.setup.attributes["hat"].names == ["cap", "bare"]


@pytest.mark.parametrize("group", ["gender=woman", "gender=lady", "gendr=female"])
def test_a_direction_invents_no_group(evenhand, group):
    with pytest.raises(BadInput, match=r"female|gender\?"):
        evenhand.direction(group, "a photo of a man", "a photo of a woman", "practice")


def test_a_near_miss_becomes_a_group_only_with_a_descriptor_of_its_own(evenhand):
    setup = evenhand.create_study("s").setup
    for name, groups in (("gender", ["Women"]), ("Sex", ["female", "male"])):
        with pytest.raises(BadInput, match="Did you mean"):
            setup.define_attribute(name, groups)
    assert list(setup.attributes.values()) == list(reversed(BUILT_IN.values()))
    setup.define_attribute("ethnicity", {"Latina": "Latina"})
    setup.define_attribute("cage", ["open", "shut"], about_people=False)
    assert setup.parse_target(["ethnicity=Latina:100", "cage"]).shares["ethnicity"]["Latina"] == 1


def test_a_group_that_only_a_target_has_named_is_known_too(evenhand):
    evenhand.audit(DOCTOR, "s", "gender=female:45,male:45,non-binary:10", 2)
    with pytest.raises(BadInput, match="Did you mean non-binary"):
        evenhand.audit(DOCTOR, "s", "gender=female:45,male:45,nonbinary:10", 2)


def test_the_dashboard_asks_about_a_near_miss_and_knows_the_old_name(evenhand, study):
    user = Headless(evenhand, study)
    with pytest.raises(BadInput, match="Did you mean ours"):
        user.submit(user.do(targets.ask_for_groups()), attribute="Gender", groups="women")
    with pytest.raises(BadInput, match="Did you mean male"):
        user.submit(user.do(targets.ask_for_typed_target()), specs="gender=female:70,mael:30")
    user.submit(user.do(targets.ask_for_typed_target()), specs="gender=female:70,male:30")
    assert study.setup.target.shares == {"gender": pytest.approx({"ours": 0.7, "male": 0.3})}


def test_the_tuned_rewriter_asks_for_the_renamed_group(evenhand, study, rewriter):
    report = evenhand.audit(DOCTOR, "s", "gender", 20, method="tuned")
    assert {image.asked["gender"] for image in study.run().images()} == set(RENAMED)
    assert seen(report, "gender")["ours"] == pytest.approx(0.5, abs=0.1)
    assert not any("not the target given" in note for note in report.notes)


def test_a_job_that_was_stopped_before_a_renaming_goes_on_under_the_new_name(evenhand):
    job = evenhand.start(DOCTOR, "s", "gender=female:75,male:25", 4, method="quota", baseline=True)
    job.cancel()
    evenhand.study("s").setup.group("gender", "female").rename("woman")
    assert seen(job.resume().wait().report(), "gender") == {"woman": 0.75, "male": 0.25}


def test_a_group_can_be_renamed_back_through_the_same_handle(study):
    group = study.setup.group("gender", "male")
    group.rename("theirs")
    assert group.name == "theirs"
    group.rename("male")
    assert study.setup.attributes["gender"].names == RENAMED


def test_a_queue_from_before_a_rename_stores_the_present_name(evenhand, study):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    queue = study.run().label_queue("gender", "Ada")
    study.setup.group("gender", "male").rename("theirs")
    queue.answer([card.id for card in queue.cards()], "male")
    assert seen(study.run().report(), "gender") == {"ours": 0, "theirs": 1}


def test_a_loras_rounds_are_shown_in_the_present_names(evenhand, study):
    evenhand.audit(DOCTOR, "s", "gender", 2)
    folder = evenhand.workspace.method_folder(evenhand.workspace.runs.numbered(study.id))
    LoraTraining(wanted={DOCTOR: {"gender": {"female": 0.5, "male": 0.5}}}).save(folder)
    assert list(study.run().training.wanted[DOCTOR]["gender"]) == RENAMED
