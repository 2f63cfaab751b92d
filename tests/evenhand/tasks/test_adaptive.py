"""adaptive, comparing and recipes."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from evenhand import Recipe
from evenhand.analysis.recommendation import recommend
from evenhand.core.errors import BadInput, NeedsLabels
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.sources.diffusers.loading import load_pipeline
from tests.studies import AVATARS, CURIE, DOCTOR, NURSE, SKIN, Inline, seen

WANTED = {"light": 0.2, "medium": 0.5, "dark": 0.3}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    comparison = evenhand.compare(DOCTOR, "skin", SKIN, 300, ["quota", "adaptive"])
    evenhand.recipe("skin", evenhand.home / "recipe")
    return evenhand, comparison


def test_adaptive_hits_the_target_that_quota_misses_and_keeps_every_image(compared):
    evenhand, _ = compared
    assert seen(evenhand.report("skin", run=2), "skin_tone")["medium"] < 0.42
    assert seen(evenhand.report("skin", run=3), "skin_tone") == pytest.approx(WANTED, abs=0.025)
    assert [row.seed for row in evenhand.rows("skin", 3)] == [row.seed for row in evenhand.rows("skin", 1)]


def test_the_comparison_recommends_the_smallest_gap_with_its_reason(compared):
    evenhand, comparison = compared
    none, quota, adaptive = comparison.outcomes
    assert none.gap > quota.gap > adaptive.gap
    assert none.baseline_similarity == pytest.approx(1) and adaptive.baseline_similarity < 0.99
    assert comparison.recommended == adaptive.run and comparison.reason.startswith(f"Use “{adaptive.title}”")
    assert evenhand.study("skin").forecast(DOCTOR, SKIN, 50, **AVATARS, method="quota", baseline=True).images == 100


def test_a_tie_goes_to_the_method_that_changes_least_and_exclusions_disqualify(compared):
    none, quota, adaptive = compared[1].outcomes
    gentle = quota.model_copy(update={"gap": adaptive.gap + 0.01, "baseline_similarity": 0.999})
    assert recommend([none, gentle, adaptive]).winner is gentle
    spoilt = adaptive.model_copy(update={"excluded": 0.3})
    assert recommend([none, quota, spoilt]).winner is quota


def test_a_verdict_from_the_labeller_that_steered_says_so(compared):
    evenhand, _ = compared
    by_clip, by_pixels = (evenhand.report("skin", labeller=name) for name in ("clip", "pixels"))
    assert any("also steered" in note for note in by_clip.notes)
    assert not any("also steered" in note for note in by_pixels.notes)


@pytest.mark.slow
def test_the_recipe_works_with_the_users_own_pipeline(compared):
    folder = compared[0].home / "recipe"
    assert {file.suffix or file.name for file in folder.iterdir()} <= {".json", ".safetensors", ".whl", "Dockerfile"}
    images = Recipe.load(folder).generate(load_pipeline("practice").pipe, DOCTOR, n=300, seed=5)
    counts = Counter(group for image in images for group in read_pixels(image)[0])
    assert {group: counts[group] / 300 for group in WANTED} == pytest.approx(WANTED, abs=0.08)


@pytest.mark.slow
def test_a_recipe_rewrites_with_no_database_dashboard_or_torch(compared):
    program = (
        "import evenhand, json, sys; prompts = evenhand.Recipe.load(sys.argv[1]).rewrite(sys.argv[2], n=100);"
        "print(json.dumps([prompts, list({'sqlalchemy', 'gradio', 'dbos', 'torch'} & set(sys.modules))]))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, compared[0].home / "recipe", DOCTOR])
    prompts, imported = json.loads(output)
    assert not imported
    assert prompts.count("A photo of a medium-skinned doctor") > 65


def test_a_recipe_never_overwrites_a_folder_and_a_wrong_one_is_refused(compared, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(BadInput, match="not an empty folder"):
        compared[0].recipe("skin", tmp_path)
    with pytest.raises(BadInput, match="not a recipe"):
        Recipe.load(tmp_path)


def test_joint_and_per_prompt_targets(evenhand):
    own = {NURSE: "gender&skin_tone=male&dark:50,female&light:50"}
    report = evenhand.audit([DOCTOR, NURSE, CURIE], "s", [SKIN, "gender"], 80, method="adaptive", prompt_targets=own)
    for cell, share in seen(report, "skin_tone&gender").items():
        assert share == pytest.approx(WANTED[cell.split("&")[0]] / 2, abs=0.05)
    assert seen(report, "skin_tone&gender", 1)["dark&male"] == pytest.approx(0.5, abs=0.05)
    assert {row.sent for row in evenhand.rows("s") if row.prompt == CURIE} == {CURIE}


def test_a_target_out_of_reach_ends_within_budget_and_says_why(evenhand):
    report = evenhand.audit(DOCTOR, "s", "skin_tone=medium:100", 64, method="adaptive")
    assert report.images == 64
    assert any("skin_tone=medium is out of reach" in note for note in report.notes)


def test_an_unproven_labeller_waits_for_a_blind_sample_that_later_runs_share(evenhand):
    with pytest.raises(NeedsLabels, match="waits for 25 blind labels for age"):
        evenhand.audit(DOCTOR, "s", "age", 50, method="adaptive")
    run = evenhand.study("s").run()
    assert (run.count, run.status, evenhand.jobs()[0].state) == (25, "stopped", "waiting")
    queue = run.label_queue("age", "Ada")
    queue.answer([card.id for card in queue.cards(count=24)], "young")
    assert run.labels_awaited == {"age": 1}
    with pytest.raises(NeedsLabels, match="waits for 1 blind label for age"):
        run.resume().wait()
    queue.answer([card.id for card in queue.cards()], "young")
    run.resume().wait()
    assert (run.count, run.status, run.labels_awaited) == (50, "complete", {})
    assert evenhand.audit(NURSE, "s", "age", 50, method="adaptive").images == 50


def test_the_sample_of_a_baseline_does_not_spare_the_wait(evenhand):
    evenhand.audit(DOCTOR, "s", "age", 30, labeller="clip")
    queue = evenhand.study("s").run().label_queue("age", "Ada")
    queue.answer([card.id for card in queue.cards(count=30)], "young")
    with pytest.raises(NeedsLabels, match="waits for 10 blind labels"):
        evenhand.audit(DOCTOR, "s", "age", 20, method="adaptive")


def test_blind_labels_change_what_is_asked_for(evenhand):
    """People see every image as the other group than the labeller does, so the next run must ask for the opposite."""

    def women_asked_for(study):
        report = evenhand.audit(DOCTOR, study, "gender=female:80,male:20", 60, method="adaptive", steer_with="pixels")
        return report.prompts[0].attributes["gender"].groups["female"].prompted

    evenhand.audit(DOCTOR, "checked", "gender", 40, method="quota")
    for image in evenhand.study("checked").run().images():
        image.label("gender", "male" if image.asked["gender"] == "female" else "female", blind=True)
    assert women_asked_for("checked") < 0.35 < 0.7 < women_asked_for("unchecked")
