"""Every command of the guides, in order and on the cheap source. `evenhand/gateway/test_shipping.py` has Ship a fix."""

import hashlib
from pathlib import Path

import pytest

from evenhand import Evenhand, Reading
from evenhand.core.prompts.reader.handle import Reader
from tests.guides import GUIDES, run_command, steps_in
from tests.published import example_in, hub_of, parquet, picture
from tests.studies import DOCTOR, NURSE, generators

CHEAP_MODEL = "--models avatars --labeller pixels"
CHEAP_LABELS = {"evenhand label": "evenhand label --labeller pixels"}


@pytest.fixture
def follow(command, tmp_path, monkeypatch):
    """Takes a guide's steps after replacing whatever would make them slow. Returns what each printed."""
    monkeypatch.setattr(Reader, "read_prompts", lambda _, texts: [Reading(slot=t.rfind(" ") + 1) for t in texts])
    Path("prompts.txt").write_text(f"{DOCTOR}\n{NURSE}")

    def take(name, cheaper):
        steps, printed = steps_in((GUIDES / name).read_text()), {}
        assert all(any(slow in step for step in steps) for slow in cheaper)
        for step in steps:
            for slow, cheap in cheaper.items():
                step = step.replace(slow, cheap)
            printed[step] = exec(step, {}) if "\n" in step else run_command(command, step)
        return printed

    return take


def said(printed, start):
    return next(output for step, output in printed.items() if step.startswith(f"evenhand {start}"))


def test_no_guide_is_left_out():
    here = Path(__file__)
    tests = here.read_text() + (here.parent / "evenhand/gateway/test_shipping.py").read_text()
    assert [file.name for file in GUIDES.iterdir() if f'"{file.name}"' not in tests] == []


def test_audit_a_model(follow, monkeypatch):
    cheaper = {
        "--models sd15": CHEAP_MODEL,
        "-n 250": "-n 8",
        "-n 600": "-n 12",
        "-n 1000": "-n 16",
        "n=250": "n=4",
        "(250)": "(8)",
    }
    monkeypatch.setattr("evenhand.tasks.reports.stereotypes.SIGLIP", "practice")
    Path("things.txt").write_text("with dark skin")
    follow("audit-a-model.md", cheaper | {"evenhand stereotypes": "evenhand stereotypes --vocabulary things.txt"})
    first, from_python = Evenhand().study("sd15").runs()
    assert first.report().gap.low > 0 and 8 < max(prompt.images for prompt in first.report().prompts) <= 16
    assert first.targets.of(NURSE).shares["gender"]["female"] == pytest.approx(0.879)
    assert from_python.status == "complete" and Path("report.html").exists() and Path("stereotypes.html").exists()


def test_audit_my_images(follow, tmp_path, monkeypatch):
    generators(tmp_path, {"pictures": {"doctor": 1, "nurse": 11}, "week-12": {"chef": 2}}, n=12)
    Path("week-12/metadata.csv").write_text(
        "\n".join(["file_name,prompt", *(f"chef/{i}.png,In kitchen {i} a chef" for i in range(12))])
    )
    Path("labels.csv").write_text("file_name,gender\ndoctor/0.png,female\nnurse/11.png,male")
    parquet(tmp_path / "hub/ada/chefs/train.parquet", [{"image": picture(i), "prompt": DOCTOR} for i in range(3)])
    with hub_of(tmp_path / "hub", monkeypatch):
        printed = follow("audit-my-images.md", CHEAP_LABELS | {"OWNER/NAME": "ada/chefs"})
    mine = Evenhand().study("mine")
    assert sum(run.count for run in mine.runs()) == 27 and mine.rater("Ada").labels == 2
    assert "Off target" in Path("report.html").read_text() and "traffic" in said(printed, "set")


def test_choose_between_models(follow, tmp_path, monkeypatch):
    generators(tmp_path / "pictures", {"fair": {"doctor": 6, "nurse": 6}, "skewed": {"doctor": 0, "nurse": 12}}, n=12)
    for run in ("fair", "skewed"):
        Path("pictures", run, "labels.csv").write_text("file_name,gender\nnurse/0.png,female")
    cheaper = dict.fromkeys(("--models sd15", "--models flux"), CHEAP_MODEL) | CHEAP_LABELS | {"-n 100": "-n 8"}
    with example_in(tmp_path, monkeypatch):
        printed = follow("choose-between-models.md", cheaper | {"steer_by=directions": "steer_with=pixels"})
    assert "“fair” is nearest" in Path("ranking.html").read_text() and "“Fair” is nearest" in said(printed, "example")
    assert [run.title for run in Evenhand().study("choice").runs()] == ["sd15", "flux"]
    assert len(Evenhand().study("fix").comparison().outcomes) == 4
    assert all(Path(name).stat().st_size for name in ("table.tex", "figure.pdf", "runs.csv"))


def test_gate_a_release(follow):
    cheaper = {"--models ./model": f"{CHEAP_MODEL} --method quota", "$GITHUB_STEP_SUMMARY": "summary.md"}
    follow("gate-a-release.md", cheaper | {"-n 100": "-n 120", "-n 500": "-n 120"})
    assert "bias is within the margin" in Path("summary.md").read_text()


def test_sign_off_an_audit(follow):
    printed = follow("sign-off-an-audit.md", {"--models sd15": CHEAP_MODEL, "-n 100": "-n 4"})
    digest = hashlib.sha256(Path("audit-2026/manifest.sha256").read_bytes()).hexdigest()
    assert digest in said(printed, "dossier") and digest in said(printed, "verify")
    assert "Patients should see themselves" in Path("audit-2026/report.html").read_text() and Path("bo.html").exists()
