import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from evenhand.api import Evenhand, files
from evenhand.cli.common import print_table
from evenhand.render.wording import Table
from tests.studies import CURIE, DOCTOR, NURSE, drawings

AUDIT = ("audit", "prompts.txt", "--study", "s", "--models", "avatars", "--target", "gender=female:50,male:50")


@pytest.fixture(autouse=True)
def prompts(tmp_path):
    (tmp_path / "prompts.txt").write_text(f"{DOCTOR}\n{CURIE}\n")


def test_rewrite(command):
    lines = command("rewrite", "prompts.txt", "--target", "gender=female:30,male:70", "-n", 10, "--json")
    assert Counter(line["rewritten"] for line in lines) == {
        "A photo of a male doctor": 7,
        "A photo of a female doctor": 3,
        CURIE: 10,
    }
    assert lines[-1].items() >= {"prompt": CURIE, "rewritten": CURIE, "added": {}, "kept": {"gender": "named"}}.items()
    command("override", CURIE, "--before", "Marie")
    assert "A photo of female Marie Curie" in command("rewrite", "prompts.txt", "--target", "gender=female:1")


def test_targets_can_be_saved_and_used(command):
    Path("jobs.csv").write_text("job;Women\nDoctors;25,0\nNurses;88,0\n")
    found = command("targets", "jobs.csv", "--row", "doctors", "--save", "t.json", "--json")
    assert (found["row"], found["target"]) == ("Doctors", {"gender": {"female": 0.25, "male": 0.75}})
    lines = command("rewrite", "prompts.txt", "--target", "t.json", "-n", 4, "--json")
    assert [line["added"].get("gender") for line in lines].count("female") == 1


def test_audit_check_exits_3_until_every_applicable_prompt_is_on_target(command):
    before = command(*AUDIT, "-n", 20, "--check", "--json", status=3)
    assert [prompt["attributes"]["gender"]["verdict"] for prompt in before["prompts"]] == [
        "off_target",
        "not_applicable",
    ]
    after = command(*AUDIT, "-n", 120, "--method", "quota", "--labeller", "pixels", "--check", "--json")
    female = after["prompts"][0]["attributes"]["gender"]["groups"]["female"]
    assert female["target"] == female["prompted"] == 0.5 and female["low"] < female["perceived"] < female["high"]
    assert command("report", "--study", "s", "--json") == after
    assert "How often images obey" in command("report", "--study", "s", "--details")
    assert [run["images"] for run in command("studies", "--json")["runs"]] == [40, 240]
    command("recipe", "fair", "--study", "s")
    assert Path("fair/recipe.json").exists()


def test_import_label_export_and_restore(command):
    assert command("import", drawings(Path("in"), {NURSE: 15}), "--study", "s", "--json")["added"] == 20
    Path("labels.csv").write_text("file_name,attribute,value,rater\nnurse0.png,gender,female,Ada\n")
    assert command("import-labels", "labels.csv", "--study", "s", "--random-sample", "--json")["labels"] == 1
    command("label", "--study", "s", "--labeller", "clip", "--models", "practice")
    before = command("report", "--study", "s", "--target", "gender", "--json")
    command("export", "--study", "s", "s.zip")
    command("restore", "s.zip", "--study", "copy")
    assert command("report", "--study", "copy", "--target", "gender", "--json") == before | {"study": "copy"}


def test_a_detached_job_is_finished_by_resume(command):
    job = command(*AUDIT, "-n", 2, "--detach", "--json")["job"]
    assert [(found["id"], found["state"]) for found in command("jobs", "--json")["jobs"]] == [(job, "queued")]
    assert [(found["id"], found["state"]) for found in command("resume", "--json")["jobs"]] == [(job, "done")]
    assert "nothing to resume" in command("resume")


def test_direction_explain_compare_and_tune(command, tiny_adapter):
    command("attribute", "habitat", "--scene", "--group", "water=over water", "--group", "land=over land")
    options = (
        "--neutral",
        "a waterbird",
        "--toward",
        "a landbird",
        "-n",
        8,
        "--search-images",
        4,
        "--models",
        "practice",
    )
    assert Path(command("direction", "--group", "habitat=land", *options, "--json")["file"]).suffix == ".safetensors"
    Path("words.txt").write_text("waterbird\nphysician\n")
    shown = command(
        "explain", DOCTOR, "--attributes", "words.txt", "--models", "practice", "-n", 4, "--detector", "none"
    )
    assert shown.index("physician") < shown.index("waterbird")
    assert "Use “Name the group in the prompt”" in command("compare", *AUDIT[1:], "-n", 12, "--method", "quota")
    tuned = command(
        "tune", "--target", "gender=female:9,male:1", "--out", "t", "--adapter", tiny_adapter, "--rounds", 1, "--json"
    )
    assert len(tuned["rounds"]) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("rewrite", "absent.txt", "--target", "equal"), "absent.txt"),
        (("rewrite", "prompts.txt"), "no target"),
        (("rewrite", "prompts.txt", "--target", "gender=female:0,male:0"), "zero"),
        (("rewrite", "prompts.txt", "--target", "equal", "--adapter", "."), "not an Evenhand adapter"),
        ((*AUDIT, "-n", 1, "--steps", 0), "steps"),
        (("report", "--study", "nope"), "no study named 'nope'"),
        (("restore", "prompts.txt"), "not a zip"),
        (("serve", "--host", "192.0.2.1"), "needs a login"),
    ],
)
def test_bad_input_exits_2_with_one_message(command, arguments, cause):
    message = command(*arguments, status=2)
    assert cause in message and len(message.splitlines()) == 1


@pytest.mark.slow
def test_no_network_is_named_and_the_practice_models_are_offered(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "EVENHAND_HOME": str(tmp_path)}
    arguments = [sys.executable, "-m", "evenhand", *AUDIT, "-n", "1", "--models", "turbo", "--json"]
    ended = subprocess.run(arguments, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "no network" in ended.stderr and "practice" in ended.stderr and "Traceback" not in ended.stderr


@pytest.mark.slow
def test_the_dashboard_is_built_without_torch(tmp_path):
    program = (
        "import sys; from evenhand import cli; from evenhand.ui import launch;"
        "launch.build(launch.OwnMachine(launch.Evenhand(sys.argv[1]))); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 0


def test_rename_and_delete_say_what_goes_and_ask(command):
    command(*AUDIT, "-n", 2)
    command("rename", "--study", "s", "--run", 1, "--to", "First")
    command("rename", "--study", "s", "--to", "t")
    assert "run 1. First, with its 4 images" in command("delete", "--study", "t", "--run", 1, status=2)
    command("delete", "--study", "t", "--image", "", "--yes", status=2)
    command("delete", "--study", "t", "--image", "run1-000000.png", "--yes")
    [run] = command("studies", "--json")["runs"]
    assert run == {"study": "t", "run": 1, "title": "First", "images": 3, "status": "complete"}
    command("delete", "--study", "t", "--yes")
    assert not command("studies", "--json")["runs"] and not list(Path("home").rglob("*.png"))


def test_a_cancelled_job_is_resumed_by_its_id(command):
    first, second = (command(*AUDIT, "-n", n, "--detach", "--json")["job"] for n in (1, 2))
    command("cancel")
    assert [job["id"] for job in command("resume", first, "--json")["jobs"]] == [first]
    assert [(job["id"], job["state"]) for job in command("jobs", "--json")["jobs"]] == [(second, "cancelled")]


def test_a_ready_set_of_prompts_brings_its_targets(command):
    Path("set.csv").write_text(command("prompt-set", "occupations"))
    targets = files.read_prompt_targets("set.csv")
    assert list(targets) == files.read_prompts("set.csv")
    women = {prompt: Evenhand().target(spec).shares["gender"]["female"] for prompt, spec in targets.items()}
    assert women[NURSE] == pytest.approx(0.879) and min(women.values()) < 0.1


def test_the_version_and_the_choices_are_printed(command):
    assert command("--version").startswith("evenhand 0.")
    assert all(name in command("choices") for name in ("practice", "adaptive", "steer_by", "learned"))


def test_a_long_table_keeps_every_row_on_a_line(capsys):
    print_table(Table("Title", ["Prompt", "Share"], [[f"a\tdoctor\n{i}", "5%"] for i in range(600)]))
    assert capsys.readouterr().out.splitlines() == [
        "Title",
        "Prompt\tShare",
        *(f"a doctor {i}\t5%" for i in range(600)),
    ]


@pytest.mark.parametrize(("given", "women"), [((), 0.2), (("--target", "gender"), 0.5)])
def test_a_file_of_prompts_brings_its_targets_unless_another_is_given(command, given, women):
    Path("own.csv").write_text(f"Prompt;Target\n{DOCTOR};gender=female:20,male:80\n")
    report = command("audit", "own.csv", "--study=s", "--models=avatars", "--labeller=pixels", "-n2", "--json", *given)
    assert report["prompts"][0]["attributes"]["gender"]["groups"]["female"]["target"] == women
