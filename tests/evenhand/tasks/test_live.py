"""Taking in a gateway's traffic, reporting on it, and correcting its recipe."""

import shutil
import time
from collections import Counter
from unittest import mock

import pytest

from evenhand import BadInput, NeedsLabels, Recipe
from evenhand.core.labellers.pixels import Pixels
from evenhand.gateway import records
from evenhand.jobs import attempt
from evenhand.ui.dashboard import build
from evenhand.ui.site import OwnMachine
from tests.served import DAY, KnownRecipe, new_prompt, recipe_for, serve
from tests.studies import Inline, drawings
from tests.ui.headless import Headless, call_of


@pytest.fixture(autouse=True)
def _no_reader(monkeypatch):
    monkeypatch.setattr(Recipe, "read_all", KnownRecipe.read_all)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "traffic.jsonl"


@pytest.fixture
def study(evenhand):
    return evenhand.create_study("live")


def take_in(study, log):
    return study.live.take_in(log, "pixels").wait()


def later(seconds):
    return mock.patch("time.time", return_value=time.time() + seconds)


def asked_by(folder, subject="doctor", n=200):
    recipe = Recipe.load(folder)
    return Counter(recipe.plan(new_prompt(subject))[0].asked.get("gender") for _ in range(n))


def files_with(folder, text):
    return [file for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def test_the_report_says_what_was_steered_and_what_it_showed(study, log):
    recipe = recipe_for()
    serve(log, recipe, 120, rollout=0.6, obeys=0.3, refuses=0.4)
    serve(log, recipe, 50, subject="landscape")
    serve(log, recipe, 30, subject="female doctor")
    assert take_in(study, log).images == 200
    report = study.live.report()
    coverage, gender = report.coverage, report.attributes["gender"]
    assert coverage.steered + coverage.held_back == 120
    assert coverage.left_alone == {"no_person": 50, "stated": 30}
    assert {part: run.images for part, run in report.runs.items()} == {
        "left_alone": 80,
        "baseline": coverage.held_back,
        "steered": coverage.steered,
    }
    assert gender.asked["female"] == pytest.approx(0.5, abs=0.15)
    assert gender.steered.groups["female"].perceived < 0.3 and gender.baseline.counted == coverage.held_back
    assert gender.refusals.more_often == ["female"] and gender.baseline_refusals.refused == 0
    assert gender.refusals.groups["female"].refused == gender.steered.excluded["refused"]
    assert f"steered {coverage.steered / 200:.0%} of 200 requests" in str(report)
    assert not study.setup.prompts

    run = study.run()
    assert run.number == report.runs["steered"].number and run.baseline.number == report.runs["baseline"].number
    [traffic] = run.report().judged
    assert traffic.attributes["gender"].groups["female"].prompted == pytest.approx(gender.asked["female"])
    assert any("left 40% alone" in note for note in run.report().notes)


def test_the_interval_allows_for_the_chance_in_what_the_sample_asked_for(study, log):
    serve(log, recipe_for(), 100, obeys=1)
    take_in(study, log)
    female = study.live.report().attributes["gender"].steered.groups["female"]
    assert female.high - female.low > 0.18


def test_nothing_is_taken_twice_however_the_log_is_torn_rotated_or_moved(study, log, tmp_path):
    recipe = recipe_for()
    serve(log, recipe, 10)
    whole = log.read_bytes()
    log.write_bytes(whole[:-40])
    assert take_in(study, log).requests == 9 and not study.live.has_news
    log.write_bytes(whole + b'{"time": "20\n')
    assert study.live.has_news
    assert (take_in(study, log).requests, take_in(study, log).images) == (1, 0)

    serve(log, recipe, 5)
    log.rename(f"{log}.1")
    serve(log, recipe, 20)
    assert take_in(study, log).requests == 25
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"), ignore=lambda *_: ["home"])
    assert take_in(study, moved / log.name).summary == "Took in 0 requests and 0 sampled images."
    serve(other := tmp_path / "replica.jsonl", recipe, 3)
    take_in(study, other)
    assert study.live.report().coverage.requests == study.run().count == 38


@pytest.mark.parametrize("steps", [2, 4])
def test_a_cancelled_intake_is_finished_by_the_next(study, log, steps, monkeypatch):
    serve(log, recipe_for(), 70, n=2)
    monkeypatch.setattr(attempt, "_STEP_SECONDS", -1)
    job = study.live.take_in(log, "pixels")
    for _ in range(steps):
        study._backend.jobs.wait_a_moment()
        assert study.live.report().tables and all(run.report() for run in study.runs())
    job.cancel()
    study.live.take_in().wait()
    report = study.live.report()
    assert (report.coverage.requests, report.attributes["gender"].steered.counted) == (70, 140)
    assert study.run().status == "complete"


def test_nothing_of_a_request_is_left_once_its_time_is_up(evenhand, study, log, tmp_path):
    recipe = recipe_for(nurses="gender=female:80,male:20")
    serve(log, recipe, 40, subject="nurse from Leeds", keep=100, ago=2 * DAY)
    serve(log, recipe, 5, subject="landscape from Leeds", keep=100)
    serve(log, recipe, 10)
    take_in(study, log)
    before = study.live.report().attributes["gender"].points
    study.run().images()[0].label("gender", "female", "Ada")
    study.export(tmp_path / "study.zip")
    assert files_with(evenhand.home, "Leeds")

    with later(200):
        reopened = Inline(evenhand.home).study("live")
        assert not files_with(evenhand.home, "Leeds")
        assert len(list(evenhand.home.rglob("*.png"))) == 10
        assert [run.count for run in reopened.runs()] == [10]
        report = reopened.live.report()
        assert report.coverage.requests == 55 and report.attributes["gender"].points == before
        assert take_in(reopened, log).images == 0
        assert not files_with(tmp_path / "traffic.jsonl.d", "Leeds")
        restored = evenhand.study(evenhand.restore(tmp_path / "study.zip", "copy"))
        assert [run.count for run in restored.runs()] == [10] and restored.live.log is None
    with later(2 * DAY):
        assert not evenhand.study("live").runs() and not files_with(evenhand.home, "secret ward")
        assert study.live.report().attributes["gender"].points == before


def test_a_deleted_image_stays_deleted_and_no_import_joins_the_sample(study, log, tmp_path):
    serve(log, recipe_for(), 5)
    take_in(study, log)
    study.run().images()[0].delete()
    assert take_in(study, log).images == 0
    study.import_images(drawings(tmp_path / "2020", {"A photo of a doctor": 1}), name=study.run().title).wait()
    assert [run.count for run in study.runs()] == [4, 20]
    study.live.delete()
    assert [run.count for run in study.runs()] == [20] and not study.live.recipes()
    assert take_in(study, log).images == 5


def test_a_damaged_sample_spoils_no_other(study, log, tmp_path):
    serve(log, recipe_for(), 6)
    first, second, third, *_ = records.read_sample(log)
    folder = records.sample_folder(log)
    (folder / first.files[0]).write_bytes(b"no image")
    (folder / f"{second.line.sample}.json").write_text("{")
    shutil.copy(folder / third.files[0], outside := tmp_path / "private.png")
    (folder / f"{third.line.sample}.json").write_text(
        third.model_copy(update={"files": [str(outside)]}).model_dump_json()
    )
    found = take_in(study, log)
    assert (found.requests, found.images, sum(found.skipped.values())) == (6, 3, 2)


def test_other_files_are_refused_by_their_cause(study, log, tmp_path):
    with pytest.raises(BadInput, match="There is no file"):
        study.live.take_in(log)
    Recipe(recipe_for().card, log=log).plan(new_prompt())
    with pytest.raises(BadInput, match="import --metadata"):
        study.live.take_in(log)
    log.write_text("")
    assert take_in(study, log).requests == 0
    with pytest.raises(BadInput, match="no live traffic"):
        study.live.report()


def test_each_occupation_is_judged_against_its_own_target(study, log):
    recipe = recipe_for("gender=female:20,male:80", nurses="gender=female:80,male:20")
    serve(log, recipe, 30, subject="nurse", rollout=0.5)
    serve(log, recipe, 30, subject="doctor", rollout=0.5)
    take_in(study, log)
    for report in (study.run().report(), study.run().report_beside()):
        found = {(each.prompt.split()[1], each.attributes["gender"].groups["female"].target) for each in report.prompts}
        assert found == {("nurse", 0.8), ("doctor", 0.2)}


def test_a_correction_asks_for_more_of_what_fell_short(study, log, tmp_path):
    recipe = recipe_for("gender=female:30,male:70", nurses="gender=female:10,male:90")
    serve(log, recipe, 60)
    take_in(study, log)
    with pytest.raises(BadInput, match="needs 100 sampled images"):
        study.live.correct(tmp_path / "fixed")
    study.setup.group("gender", "female").rename("woman")
    serve(log, recipe, 70, obeys=0.4)
    serve(log, recipe, 20, subject="female doctor")
    take_in(study, log)
    correction = study.live.correct(tmp_path / "fixed")
    woman, corrected = correction.attributes["gender"]["woman"], Recipe.load(tmp_path / "fixed")
    assert woman.asks == pytest.approx(0.3 / woman.obeyed, abs=0.01) and woman.asks > 0.4
    assert correction.recipe == corrected.id != recipe.id and corrected.card.targets == recipe.card.targets
    assert asked_by(tmp_path / "fixed")["female"] / 200 == pytest.approx(woman.asks, abs=0.01)
    assert asked_by(tmp_path / "fixed", "nurse")["female"] / 200 == pytest.approx(0.1 / woman.obeyed, abs=0.01)
    assert (tmp_path / "fixed/Dockerfile").exists() and not files_with(tmp_path / "fixed", "secret ward")
    with pytest.raises(BadInput, match="not an empty folder"):
        study.live.correct(tmp_path / "fixed")

    serve(log, corrected, 10)
    take_in(study, log)
    report = study.live.report()
    assert report.recipe.id == corrected.id and study.live.report(recipe.id[:6]).coverage.requests == 150
    assert {point.recipe for point in report.attributes["gender"].points} == {recipe.id, corrected.id}


def test_only_the_last_days_count_if_asked(study, log, tmp_path):
    serve(log, recipe := recipe_for(), 100, obeys=0, ago=3 * DAY)
    serve(log, recipe, 100, obeys=1)
    take_in(study, log)
    assert study.live.report(days=2).coverage.requests == 100
    assert study.live.correct(tmp_path / "a", days=2).attributes["gender"]["female"].asks == pytest.approx(
        0.5, abs=0.01
    )
    assert study.live.correct(tmp_path / "b").attributes["gender"]["female"].asks > 0.9


def test_an_unproven_labeller_waits_for_blind_labels(evenhand, study, log, tmp_path, monkeypatch):
    """The service obeys, and the labeller takes some women for men. A correction must not make up for that."""
    monkeypatch.setattr(Pixels, "track_record", lambda *_: None)
    serve(log, recipe_for(), 200, obeys=0.6)
    take_in(study, log)
    with pytest.raises(NeedsLabels, match="60 more blind labels for gender in run 1"):
        study.live.correct(tmp_path / "fixed")
    assert not (tmp_path / "fixed").exists()
    trusting = study.live.correct(tmp_path / "trusting", blind_labels=0)
    assert trusting.attributes["gender"]["female"].asks > 0.7 and "No blind sample" in trusting.notes[-1]

    page = Headless(evenhand, study)
    page.do(call_of(page.see("live").find("button", string="Give the labels")))
    assert page.tab.screen == "label"
    queue = study.run().label_queue("gender")
    for card in queue.cards(count=60):
        queue.answer([card.id], study.run().image(card.id).asked["gender"])
    assert study.live.correct(tmp_path / "fixed").attributes["gender"]["female"].asks == pytest.approx(0.5, abs=0.04)


def test_the_screen_takes_in_a_log_and_downloads_a_correction(evenhand, study, log):
    serve(log, recipe_for(), 110, subject="<b>doctor</b>")
    page = Headless(evenhand, study)
    study.setup.set_labeller("pixels")
    page.submit(page.do(call_of(page.see("live").find("button", string="Watch a gateway"))), log=str(log))
    evenhand.work()
    screen = page.see("live")
    assert "steered 100% of 110 requests" in screen.text
    visit = page.do(call_of(screen.find("button", string="Make a corrected recipe")))
    assert visit.download.name == f"recipe-{Recipe.load(visit.download).id}.zip" and visit.download.name in visit.dialog


def test_the_demo_has_no_way_to_name_a_log(evenhand):
    site = OwnMachine(evenhand)
    site.demo = True
    demo = build(site)
    assert "live" not in demo.screens and not [name for name in demo.actions if ".live." in name]


def test_the_command_reports_and_corrects(command, log, tmp_path):
    assert "There is no file" in command("live", log, "--study=s", status=2)
    assert not Inline(tmp_path / "home").studies()
    serve(log, recipe_for(), 110)
    printed = command("live", log, "--study=s", "--labeller=pixels")
    assert "steered 100% of 110 requests" in printed and "Refusals by gender" in printed
    found = command("live", "--study=s", "--correct=fixed", "--json")
    assert found["coverage"]["steered"] == 110 and found["correction"]["recipe"] == Recipe.load(tmp_path / "fixed").id
    assert "These were served" in command("live", "--study=s", "--recipe=mars", status=2)


def test_a_recipes_own_log_may_be_torn_and_its_report_says_what_was_left_alone(evenhand, command, tmp_path):
    recipe, folder = Recipe(recipe_for().card, log=tmp_path / "plans.jsonl"), tmp_path / "served"
    pictures = iter(sorted(drawings(tmp_path / "drawn", {"A doctor": 10}).glob("*.png")))
    folder.mkdir()
    plans = []
    for subject in ["doctor"] * 8 + ["landscape"] * 9 + ["female doctor"] * 3:
        evenhand.override(prompt := new_prompt(subject), recipe.read(prompt))
        plans += recipe.plan(prompt, seed=0)
        shutil.copy(next(pictures), folder / f"{plans[-1].file_name}.png")
        if subject == "female doctor":
            with (tmp_path / "plans.jsonl").open("a") as file:
                file.write('{"time": "2026-03-14T10:00:00+00:00", "prompt": "A doc')
    for _ in range(2):
        said = command("import", folder, "--study=s", "--metadata=plans.jsonl", "--set=traffic")
    assert "Passed over 3 torn lines" in said
    command("label", "--study=s", "--labeller=pixels")
    report = command("report", "--study=s", "--target=gender", "--json")
    note = f"Of the 20 images imported with the log of recipe {recipe.id}, 60% (12) were left alone"
    assert any(each.startswith(note) for each in report["notes"])
    prompted = {
        name: 17 * each["prompted"] for name, each in report["sets"][0]["attributes"]["gender"]["groups"].items()
    }
    assert +Counter(prompted) == pytest.approx(Counter(plan.asked["gender"] for plan in plans if plan.asked))
    assert time.strftime("%Y-%m-%d", time.gmtime()) in command("set", "traffic", "--study=s")
