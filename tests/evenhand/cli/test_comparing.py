"""From folders and label files to a ranking, a gate and a trend."""

import json

import pytest

from tests.studies import DOCTOR, NURSE, generators

FEMALES = {
    "fair": {"doctor": 20, "nurse": 21},
    "also fair": {"doctor": 22, "nurse": 19},
    "biased": {"doctor": 2, "nurse": 38, "chef": 20},
}


@pytest.fixture
def imported(command, tmp_path):
    command("import", generators(tmp_path / "in", FEMALES), "--study=s", "--pattern={run}/{prompt}/*")


@pytest.fixture
def labelled(command, imported):
    command("label", "--study=s", "--labeller=pixels")


def test_each_runs_own_label_file_leads_to_a_ranking(command, imported, tmp_path):
    for run, counts in FEMALES.items():
        rows = [f"/{job}/{i}.png;{'F' if i < n else 'M'};black" for job, n in counts.items() for i in range(39)]
        (tmp_path / "in" / run / "labels.csv").write_text("\n".join(["Image;Sex;race", *rows, "/nurse/39.png;Both;"]))
    files = sorted(tmp_path.glob("in/*/labels.csv"))
    assert command("import-labels", *files, "--study=s", status=2).count("What does 'Both' mean") == 1
    assert "Read 'race' as ethnicity" in command("import-labels", *files, "--study=s", "--value=Both=several_people")

    found = command("rank", "--study=s", "--target=gender", "--json", "--html=rank.html")
    *fair, biased = found["runs"]
    assert (biased["name"], biased["better_than"], found["prompts"]) == ("biased", [], ["doctor", "nurse"])
    assert biased["low"] < 0.45 < biased["high"] and biased["gap"] == pytest.approx(0.45, abs=0.02)
    assert [run["better_than"] for run in fair] == [["biased"]] * 2
    assert "surely better than “biased”" in (tmp_path / "rank.html").read_text()


def test_each_command_writes_every_kind_of_file(command, labelled, tmp_path):
    (tmp_path / "p.txt").write_text(DOCTOR)
    starts = {"html": "<!doc", "csv": "name,", "prompt-csv": "name,", "latex": "% Nee", "pdf": "%PDF-", "svg": "<?xml"}
    for name, *arguments in (
        ("rank", "--study=s", "--target=gender"),
        ("diff", "s:fair", "s:biased", "--target=gender"),
        ("compare", "p.txt", "--study=m", "--target=gender", "-n4", "--models=avatars", "--method=quota"),
    ):
        found = command(name, *arguments, "--json", *(f"--{flag}={name}/{flag}" for flag in starts))
        assert {"runs", "verdict", "before", "after", "moved", "outcomes", "recommended"} <= found.keys()
        for flag, start in starts.items():
            assert (tmp_path / name / flag).read_text("utf-8-sig", errors="ignore").startswith(start)
    assert "not been measured" in command("rank", "--study=s", "--target=gender", "--pdf=a", "--chart=match", status=2)
    assert "--chart goes with" in command("rank", "--study=s", "--chart=gaps", status=2)


def test_two_targets_give_two_rankings(command, labelled):
    found = command("rank", "--study=s", "--target=gender", "--target=gender=female:90,male:10", "--json")
    assert found["runs"][0]["gap"] < 0.05 and found["others"][0]["runs"][0]["gap"] > 0.35


def test_the_gate_fails_only_when_bias_got_worse_and_names_the_prompts(command, labelled, tmp_path):
    gate = "--target=gender", "--check"
    assert "images a prompt in each run" in command("diff", "s:fair", "s:also fair", *gate, status=3)
    assert command("diff", "s:fair", "s:also fair", *gate, "--margin=25", "--json")["verdict"] == "no_change"
    assert "Not both runs have “chef”" in command("diff", "s:biased", "s:fair", *gate, status=3)
    assert "failed on a miss" in command("diff", "s:fair", "s:biased", *gate, "--markdown=pr.md", status=3)
    assert "| doctor | female (gender) | 50% | 50% | 5% | worse |" in (tmp_path / "pr.md").read_text()
    command("diff", "s:fair", "s:biased", *gate, "--margin=60", "--json")


def test_a_saved_report_can_be_either_side(command, labelled, evenhand, tmp_path):
    number = next(run.number for run in evenhand.study("s").runs() if run.title == "fair")
    (tmp_path / "old.json").write_text(
        json.dumps(command("report", "--study=s", f"--run={number}", "--target=gender", "--json"))
    )
    assert command("diff", "old.json", "s:biased", "--target=gender", "--json")["verdict"] == "worse"
    (tmp_path / "other.json").write_text("{}")
    assert "not what" in command("diff", "other.json", "s", status=2)


def test_a_gate_that_compared_nothing_fails_for_lack_of_data(command, imported):
    assert "lack of data" in command("diff", "s:fair", "s:biased", "--target=gender", "--check", status=3)


def test_a_set_is_judged_as_one_in_every_run_until_it_is_deleted(command, labelled, evenhand):
    study = evenhand.study("s")
    study.setup.set_target("gender")
    trend = command("set", "care", "--study=s", "--prompt=Doctor.", "--containing=nurse", "--json")
    shares = [point["attributes"]["gender"]["groups"]["female"]["perceived"] for point in trend["points"]]
    assert sorted(shares) == pytest.approx([40 / 80, 41 / 80, 41 / 80])
    biased = next(run for run in study.runs() if run.title == "biased")
    assert [each.images for each in biased.report().sets] == [80]
    study.set("care").delete()
    assert not biased.report().sets and not study.sets()


def test_a_plain_bias_settles_early_on_the_images_that_a_full_run_draws_first(command, evenhand, tmp_path):
    (tmp_path / "p.txt").write_text(f"{DOCTOR}\n{NURSE}")
    options = "--study=s", "--target=gender", "--models=avatars", "--labeller=pixels", "--method=none", "--seed=1"
    report = command("audit", "p.txt", *options, "-n250", "--until-settled", "--json")
    assert [prompt["attributes"]["gender"]["verdict"] for prompt in report["prompts"]] == ["off_target"] * 2
    assert report["status"] == "complete" and report["images"] <= 60
    command("audit", "p.txt", *options, "-n8")
    settled, fixed = ({(image.prompt, image.seed) for image in run.images()} for run in evenhand.study("s").runs())
    assert fixed <= settled
