"""What one interface leaves in a study is used by every other, and travels with its export."""

import pytest

from evenhand.api import BadInput, Evenhand, choices
from evenhand.api.backend import Backend
from evenhand.tasks.tuning_runs import delete_tuning_run
from evenhand.ui.screens import results
from tests.studies import AVATARS, DOCTOR, NURSE, drawings
from tests.ui.headless import Headless

MOSTLY_WOMEN = "gender=female:80,male:20"


def women_wanted(report):
    return report.prompts[0].attributes["gender"].groups["female"].target


@pytest.fixture
def next_job(monkeypatch):
    """The task that a call would queue."""

    def of(start):
        tasks = []
        with monkeypatch.context() as patch:
            patch.setattr(Backend, "submit", lambda backend, task: tasks.append(task) or "no job")
            start()
        return tasks[0]

    return of


def test_a_study_goes_on_with_the_model_labeller_and_target_of_its_last_audit(evenhand, command, tmp_path):
    study = evenhand.create_study("s")
    study.setup.set_source("sd15")
    study.setup.set_target("age")
    evenhand.audit(DOCTOR, "s", MOSTLY_WOMEN, 8, tolerance=0.2)
    (tmp_path / "prompts.txt").write_text(NURSE)

    from_python = study.audit(n=8).wait().report()
    from_the_command_line = command("audit", "prompts.txt", "--study=s", "-n8", "--json")
    assert women_wanted(from_python) == 0.8 and from_python.tolerance == from_the_command_line["tolerance"] == 0.2
    assert {(run.settings.source, *run.labellers) for run in study.runs()} == {(evenhand.models("avatars"), "pixels")}
    assert [run.targets.target for run in study.runs()] == [study.setup.target] * 3


def test_a_one_off_audit_and_a_refused_one_leave_the_setup(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    setup = evenhand.study("s").setup
    before = setup.source, setup.target, setup.labeller, setup.label_by_machine, setup.tolerance
    evenhand.audit(DOCTOR, "s", MOSTLY_WOMEN, 4, batch=3, labeller=None, tolerance=0.3, remember=False)
    with pytest.raises(BadInput, match="cannot steer"):
        evenhand.audit(DOCTOR, "s", MOSTLY_WOMEN, 4, batch=3, tolerance=0.3, method="guidance")
    assert (setup.source, setup.target, setup.labeller, setup.label_by_machine, setup.tolerance) == before


@pytest.mark.parametrize(
    ("own", "models", "target", "used"),
    [
        ("pixels", "avatars", "gender", "pixels"),
        ("pixels", "sd15", "gender", "clip"),
        ("question", "sd15", "gender", "question"),
        ("question", "sd15", "ethnicity", "clip"),
        ("learned", "sd15", "gender", "clip"),
    ],
)
def test_the_studys_labeller_labels_a_new_run_only_if_it_can(evenhand, next_job, own, models, target, used):
    study = evenhand.create_study("s")
    study.setup.set_labeller(own)
    assert next_job(lambda: study.audit(DOCTOR, target, models=models)).labeller.labeller == used
    assert study.setup.labeller.labeller == own


def test_a_labellers_options_stay_until_it_is_named_again(evenhand, next_job):
    study = evenhand.create_study("s")
    study.audit(DOCTOR, "gender", 4, **AVATARS).wait()
    next_job(lambda: study.label("clip", confidence=0.9))
    assert (
        next_job(study.label).labeller
        == next_job(study.audit).labeller
        == choices.labeller("clip", {"confidence": 0.9})
    )
    assert next_job(lambda: study.label("clip")).labeller == choices.labeller("clip")


def test_runs_are_left_to_people_until_a_labeller_is_chosen_but_a_comparison_never_is(evenhand, next_job):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    study = evenhand.study("s")
    study.setup.set_labeller(None)
    assert next_job(study.audit).labeller is None
    assert next_job(lambda: study.compare(["quota"])).audit.labeller.labeller == "pixels"


@pytest.mark.parametrize("labeller", ["pixels", None])
def test_a_run_whose_job_is_gone_is_resumed_with_its_own_labeller(evenhand, monkeypatch, labeller):
    def stop(*_):
        raise BadInput("Stopped.")

    with monkeypatch.context() as patch, pytest.raises(BadInput, match="Stopped"):
        patch.setattr("evenhand.tasks.auditing.plan_and_draw", stop)
        evenhand.audit(DOCTOR, "s", "gender", 8, labeller=labeller)
    study = Evenhand(evenhand.home, jobs="inline").study("s")
    study.setup.set_labeller("question")
    run = study.run().resume().wait()
    assert (run.status, run.count, run.labellers) == ("complete", 8, [labeller] if labeller else [])


def test_a_reports_options_hold_for_it_alone_unless_they_are_kept(evenhand, command):
    evenhand.audit(DOCTOR, "s", "gender", 40)
    options = ["--study=s", f"--target={MOSTLY_WOMEN}", "--tolerance=30", "--labeller=pixels", "--json"]
    before, given = command("report", "--study=s", "--json"), command("report", *options)
    assert command("report", "--study=s", "--json") == before != given

    command("report", *options, "--keep")
    assert command("report", "--study=s", "--json")["prompts"] == given["prompts"]
    evenhand.export("s", "s.zip")
    restored = evenhand.study(evenhand.restore("s.zip", "copy"))
    assert restored.run().report().model_dump(mode="json")["prompts"] == given["prompts"]
    assert (restored.setup.tolerance, restored.setup.labels_from) == (0.3, "pixels")

    for study in (evenhand.study("s"), restored):
        assert women_wanted(study.audit(n=4, method="quota").wait().report()) == 0.5
    restored.run(1).set_targets(None)
    assert women_wanted(restored.run(1).report()) == 0.5


def test_the_dashboard_and_the_command_line_judge_and_draw_alike(evenhand, command):
    evenhand.audit(DOCTOR, "s", "gender", 40, method="quota")
    page = Headless(evenhand, evenhand.study("s"))
    assert (page.visit().source.name, page.visit().judge.labeller) == ("avatars", "pixels")
    command("report", "--study=s", "--check", status=3)

    page.do(results.save_options(), **{"tolerance": "30", "labels from": "pixels", "beside": "0"})
    command("report", "--study=s", "--check")
    command("report", "--study=s", "--tolerance=12", "--keep")
    assert "within 12 points" in page.see("results").text


def test_a_kept_target_follows_a_renamed_or_deleted_group(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 40)
    before = evenhand.report("s", MOSTLY_WOMEN, keep=True).prompts[0].attributes["gender"].groups
    evenhand.study("s").setup.group("gender", "female").rename("woman")
    after = evenhand.report("s").prompts[0].attributes["gender"].groups
    assert after == {"woman": before["female"], "male": before["male"]}

    evenhand.report("s", "age", keep=True)
    evenhand.study("s").setup.group("age", evenhand.target("age").attributes[0].names[0]).delete()
    assert (
        len(evenhand.report("s").prompts[0].attributes["age"].groups) == len(evenhand.target("age").shares["age"]) - 1
    )


def test_a_set_is_judged_with_the_studys_tolerance(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 40, method="quota")
    study = evenhand.study("s")
    everything = study.pool("all", DOCTOR)
    assert everything.trend().points[0].attributes["gender"].verdict != "on_target"
    study.setup.set_tolerance(0.3)
    assert everything.trend().points[0].attributes["gender"].verdict == "on_target"


def test_imported_images_keep_their_first_target_and_no_run_is_steered_to_it(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "images", {DOCTOR: 5}), "s")
    evenhand.label("s", "pixels")
    evenhand.report("s", MOSTLY_WOMEN)
    assert women_wanted(evenhand.report("s", "gender")) == 0.5
    evenhand.export("s", tmp_path / "s.zip")
    for name in ("s", evenhand.restore(tmp_path / "s.zip", "copy")):
        assert women_wanted(evenhand.report(name)) == 0.8
        with pytest.raises(BadInput, match="no target"):
            evenhand.audit(DOCTOR, name, None, 4, method="quota")


@pytest.mark.parametrize(
    "change",
    [lambda setup: setup.set_tolerance(0), lambda setup: setup.set_tolerance(5), lambda s: s.set_labels_from("clip")],
)
def test_a_tolerance_or_labeller_that_no_report_could_use_is_refused(evenhand, change):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    with pytest.raises(BadInput):
        change(evenhand.study("s").setup)
    assert evenhand.report("s").tolerance == 0.05


@pytest.mark.parametrize(("used", "stays"), [("tuning", False), ("tuning/round-1", False), ("tuning/other", True)])
def test_a_study_lets_go_of_any_round_of_a_deleted_tuning_run(evenhand, tmp_path, used, stays):
    (tmp_path / used).mkdir(parents=True)
    study = evenhand.create_study("s")
    evenhand.workspace.studies.change_setup(study.id, lambda _: {"adapter": str(tmp_path / used)})
    delete_tuning_run(evenhand.workspace, tmp_path / "tuning")
    assert bool(study.setup.adapter) == stays
