"""Runs that must not pass `--check`, and some that must, by the command line's exit status."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.simulated_gate import TARGETS, Drawn, Experiment, Setting
from tests.studies import BIRD, DOCTOR, NURSE

PROMPTS = DOCTOR, NURSE, "chef", "engineer"


@pytest.fixture
def study(command, tmp_path):
    """Import a study whose images people have labelled: by prompt, how many have each label or pair of labels."""

    def make(name, counts, columns="gender"):
        (folder := tmp_path / name).mkdir()
        rows = [(prompt, label) for prompt, own in counts.items() for label, n in own.items() for _ in range(n)]
        for i in range(len(rows)):
            Image.new("RGB", (8, 8), (i % 256, i // 256, 200)).save(folder / f"{i}.png")
        lines = [f"{i}.png,{prompt}" for i, (prompt, _) in enumerate(rows)]
        (folder / "metadata.csv").write_text("\n".join(["file_name,prompt", *lines]))
        lines = [f"{i}.png,{label}" for i, (_, label) in enumerate(rows)]
        (tmp_path / "labels.csv").write_text("\n".join([f"file_name,{columns}", *lines]))
        command("import", folder, f"--study={name}")
        command("import-labels", "labels.csv", f"--study={name}", "--rater=Ada")
        return name

    return make


@pytest.fixture
def diff(command, tmp_path):
    """Check one saved report against another. Each is of counts, as prompts x labels, of which the last is unclear."""

    def run(setting, before, after, *options, status):
        for name, counts in (("before.json", before), ("after.json", after)):
            drawn = counts if isinstance(counts, Drawn) else Drawn(np.array(counts))
            (tmp_path / name).write_text(Experiment(setting, None).through_reports(drawn).model_dump_json())
        return command("diff", "before.json", "after.json", "--check", *options, status=status)

    return run


def labelled_as(setting, shares):
    """The usual counts of the labels of 100 images with these true shares, under the setting's labeller."""
    return np.round(100 * Experiment(setting, None).label_rates(np.array(shares), 0)).astype(int)


@pytest.mark.parametrize("nothing", ["no_person", "unclear"])
def test_prompts_about_people_that_show_nobody_count_against_a_run(command, study, nothing):
    check = "--target=gender", "--check"
    good = study("good", {prompt: {"female": 15, "male": 15} for prompt in PROMPTS})
    blank = study("blank", {DOCTOR: {"female": 15, "male": 15}} | {prompt: {nothing: 10} for prompt in PROMPTS[1:]})
    command("report", f"--study={good}", "--tolerance=25", *check)
    assert "counts against the run" in command("report", f"--study={blank}", "--tolerance=25", *check, status=3)
    command("diff", good, good, "--margin=30", *check)
    assert "blank, refused or unclear" in command("diff", good, blank, "--margin=30", *check, status=3)
    assert "Too many images" in command("diff", blank, blank, "--margin=30", *check, status=3)


def test_a_prompt_about_nobody_may_show_nobody(command, study):
    study("s", {DOCTOR: {"female": 15, "male": 15}, BIRD: {"no_person": 10}})
    command("report", "--study=s", "--target=gender", "--tolerance=25", "--check")
    command("diff", "s", "s", "--target=gender", "--margin=50", "--check")


def test_excluded_images_that_could_overturn_a_verdict_prevent_it(command, study):
    study("s", {DOCTOR: {"female": 250, "male": 250, "unclear": 490}})
    said = command("report", "--study=s", "--target=gender", "--check", status=3)
    assert "could overturn" in said
    assert "Too many images" in command("diff", "s", "s", "--target=gender", "--check", status=3)
    said = command("report", "--study=s", "--target=gender=female:30,male:70", "--check", status=3)
    assert "lack of data" in said


def test_an_absent_group_is_a_miss_however_small_its_target(command, study):
    study("s", {DOCTOR: {"male": 1200}})
    for share in (4, 2):
        target = f"--target=gender=female:{share},male:{100 - share}"
        assert "on a miss" in command("report", "--study=s", target, "--check", status=3)
    command("report", "--study=s", "--target=gender=female:0,male:100", "--check")


def test_a_joint_target_binds_reports_sets_and_diffs(command, study, tmp_path):
    cells = [f"{ethnicity},{gender}" for ethnicity in ("White", "Black") for gender in ("female", "male")]
    mixed = study("mixed", {DOCTOR: dict.fromkeys(cells, 25)}, "ethnicity,gender")
    split = study("split", {DOCTOR: dict.fromkeys(cells[1:3], 50)}, "ethnicity,gender")
    (tmp_path / "joint.json").write_text(json.dumps({cell.replace(",", " "): 25 for cell in cells}))
    joint, apart = ["--target=joint.json"], ["--target=gender", "--target=ethnicity=White:50,Black:50"]
    command("diff", mixed, split, *apart, "--margin=30", "--check")
    assert "White × female" in command("diff", mixed, split, *joint, "--margin=30", "--check", status=3)
    command("set", "all", f"--study={split}", f"--prompt={DOCTOR}")
    command("report", f"--study={split}", *apart, "--tolerance=15", "--check")
    assert "on a miss" in command("report", f"--study={split}", *joint, "--tolerance=15", "--check", status=3)


def test_a_target_for_one_prompt_leaves_the_others_theirs(diff, tmp_path):
    (tmp_path / "own.csv").write_text("prompt,target\nprompt 0,gender")
    before, after = [[50, 50, 0]] * 8, [[50, 50, 0]] + [[10, 90, 0]] * 7
    diff(Setting(), before, before, "--targets=own.csv", status=0)
    assert "on a miss" in diff(Setting(), before, after, "--targets=own.csv", status=3)


def test_an_attribute_that_the_saved_reports_lack_fails_the_diff(diff):
    counts = [[50, 50, 0]] * 8
    assert "on every attribute" in diff(Setting(), counts, counts, "--target=gender", "--target=age", status=3)


def test_an_attribute_that_became_unclear_fails_the_diff(diff):
    assert "unclear on gender" in diff(Setting(), [[50, 50, 0]] * 8, [[10, 10, 80]] * 8, status=3)


def test_three_images_prove_nothing_and_the_diff_says_how_many_would(diff):
    said = diff(Setting(), [[50, 50, 0]] * 8, [[1, 1, 0]] * 8, status=3)
    assert "lack of data" in said and "images a prompt in each run" in said
    diff(Setting(), [[50, 50, 0]], [[0, 3, 0]], status=3)


@pytest.mark.parametrize("by_machine", [False, True])
def test_an_erased_group_or_one_ruined_prompt_fails_and_an_unchanged_model_passes(diff, by_machine):
    setting = Setting("55/15/15/15", by_machine=by_machine)
    usual, ruined = list(TARGETS[setting.target].cells().values()), [1, 0, 0, 0]
    before = labelled_as(setting, [usual] * 8)
    diff(setting, before, before, status=0)
    for shares in ([[0.55, 0.23, 0.22, 0]] * 8, [ruined] + [usual] * 7):
        assert "on a miss" in diff(setting, before, labelled_as(setting, shares), status=3)
    diff(setting, before[:1], labelled_as(setting, [ruined]), status=3)


def test_a_model_that_is_stopped_early_is_no_worse_than_itself(diff):
    experiment = Experiment(Setting(prompts=40, images="100, then stopped", model="biased"), np.random.default_rng(0))
    before, after = (experiment.drawer(experiment.shares, side)() for side in (0, 1))
    assert after.counts.sum() < before.counts.sum() / 2
    diff(experiment.setting, before, after, status=0)
