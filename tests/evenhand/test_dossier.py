"""A dossier says what its study does, gives nothing private away, and verifies only as it was written."""

import csv
import dataclasses
import io
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import PIL.Image
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL.PngImagePlugin import PngInfo

from evenhand import cli, verify
from evenhand.analysis.run_data import Outline
from evenhand.api import BadInput, Reading
from evenhand.core.formats.image_metadata import without_metadata
from evenhand.core.manifest import MANIFEST, differences, digests_in_folder, manifest_of, sha256
from evenhand.dossier import sealing
from evenhand.dossier.evidence import Evidence
from evenhand.dossier.results import Results
from evenhand.tasks.dossier import writing
from evenhand.ui.dialogs.dossier import ask_for_a_dossier
from tests.cheap.avatars import Avatars
from tests.studies import DOCTOR, NURSE, Inline, drawings, teams
from tests.ui.headless import Headless

STUDY = "It's $(touch ran) <b>"
ODD = '-A photo of a chef; `touch ran` "$HOME" | <script>\''
TEAM, FORMULA = "A team of engineers", "=A photo of a nurse"
JOINT = "gender&skin_tone=female&dark:30,female&light:20,male&dark:20,male&light:30"
HUMAN, MACHINE = "evidence/run-3/human-labels.csv", "evidence/run-3/machine-labels.csv"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A baseline and its fix, imported images that two people rated, and pictures of several people."""
    place = tmp_path_factory.mktemp("dossier")
    evenhand = Inline(place / "home")
    evenhand.override(ODD, Reading(slot=14))
    evenhand.override(FORMULA, Reading(slot=14))
    evenhand.override(TEAM, Reading(reason="several_people", unrelated=True))
    own = {NURSE: "gender=female:100,male:0"}
    evenhand.audit([DOCTOR, NURSE, ODD], STUDY, JOINT, 8, method="quota", baseline=True, prompt_targets=own, seed=3)
    study = evenhand.study(STUDY)
    study.setup.describe_target("The clinic's census", "2026", "Patients should see <i>themselves</i>")
    evenhand.import_images(drawings(place / "in", {FORMULA: 15}), STUDY, name="Vendor")
    ids = [row.id for row in evenhand.rows(STUDY)]
    evenhand.give(ids[:6], "gender", "female", "'Ada", random=True)
    evenhand.give(ids[4:6] + ids[-2:], "gender", "male", "Bo")
    evenhand.give(ids[:6], "gender", "male", "Cy", random=True)
    study.rater("Cy").leave_out("Pressed one key")
    evenhand.import_images(teams(place / "teams", ["ffm", "mm", "fm"]), STUDY, TEAM, "Teams")
    for run in (3, 4):
        evenhand.label(STUDY, "pixels", run)
    queue = study.run(2).label_queue("gender", "Bo")
    queue.answer([card.id for card in queue.cards(count=3)], "female")
    study.pool("Carers", [DOCTOR], "chef")
    return evenhand, study.dossier(place / "dossier", fidelity=False)


@pytest.fixture(scope="module")
def small(made):
    """A dossier of the imported images alone, which is quick to verify."""
    return made[0].dossier(made[1].folder.with_name("small"), STUDY, "gender", runs=[3])


@pytest.fixture
def copy(small, tmp_path):
    return shutil.copytree(small.folder, tmp_path / "copy")


def results_of(folder):
    results = Results.model_validate_json((folder / "results.json").read_bytes())
    return {report.run: report for each in results.assessments for report in each.reports}


def figures(report):
    return report.model_dump(include={"prompts", "sets", "overall", "gap", "agreement", "obedience", "errors"})


def edit(file, old, new):
    content = file.read_bytes()
    assert old.encode() in content
    file.write_bytes(content.replace(old.encode(), new.encode(), 1))


def problems_with_a_new_manifest(folder):
    (folder / MANIFEST).write_bytes(manifest_of(digests_in_folder(folder)))
    return "\n".join(verify(folder).problems)


def test_it_verifies_and_has_the_figures_of_the_study(made):
    evenhand, written = made
    found = verify(written.folder, written.digest)
    assert found.problems == [] and found.digest == sha256((written.folder / MANIFEST).read_bytes())
    reports = results_of(written.folder)
    for number in (1, 2, 3, 4):
        assert figures(reports[number]) == figures(evenhand.report(STUDY, run=number))
    assert reports[2].sets and reports[2].prompts[0].joint_target and reports[4].prompts[0].people == 7


def test_it_keeps_all_that_analysis_reads(made):
    """A field that is added to an outline fails here until a dossier stores it."""
    evenhand, written = made
    stored = {"prompts", "ids", "prompt_of", "blocked", "refused", "arrival", "asked", "others"}
    assert {field.name for field in dataclasses.fields(Outline)} == stored | {"counts_everyone", "places", "strata"}
    ours, theirs = (
        Evidence.read(written.folder).data[2].outline,
        evenhand.study(STUDY).run(2)._reporter().view.data.outline,
    )
    assert np.array_equal(ours.strata["gender"], theirs.strata["gender"])


def test_the_report_and_the_card_say_what_a_signer_needs_and_keep_text_as_text(made):
    evenhand, written = made
    page, card = ((written.folder / name).read_text() for name in ("report.html", "model-card-run-2.md"))
    for words in ("The clinic&#39;s census, 2026", "see &lt;i&gt;themselves", "30% female and dark", "Krippendorff"):
        assert words in page
    assert "pixels on skin tone has not been measured" in page and "No machine" not in page
    assert "Left out: Pressed one key" in page and "0% of 4" in page
    assert "<script" not in page and "<b>\n" not in page and "were not measured" in page
    assert not {"html_inline", "html_block", "code_inline"} & {
        token.type for block in MarkdownIt().parse(ModelCard(card).text) for token in (block, *(block.children or ()))
    }
    metrics = {(each.dataset_config, each.metric_type): each.metric_value for each in ModelCard(card).data.eval_results}
    report = evenhand.report(STUDY, run=2)
    assert metrics["run-2", "gap_gender"] == round(100 * report.gap.by_attribute["gender"].gap, 1)
    assert metrics["run-2", "verdicts_not_enough_data"] == report.verdicts["not_enough_data"]
    rows = list(csv.DictReader(io.StringIO((written.folder / "evidence/run-3/images.csv").read_text("utf-8-sig"))))
    assert rows[0]["prompt"] == f"'{FORMULA}"


def test_changing_or_removing_any_one_file_fails(copy):
    files = [file for file in copy.rglob("*") if file.is_file()]
    for file in {
        (file.parent, file.name if file.suffix not in (".png", ".jpg") else ""): file for file in files
    }.values():
        content, name = file.read_bytes(), file.relative_to(copy).as_posix()
        file.write_bytes(content + b"\n")
        assert name in verify(copy).problems[0]
        file.unlink()
        assert verify(copy).problems == [f"{name} is missing."]
        file.write_bytes(content)


def test_a_file_that_is_added_linked_or_outside_fails(copy, tmp_path):
    (copy / "report-final.html").write_text("All is well")
    assert verify(copy).problems == ["report-final.html is not in the manifest."]
    assert "report-final.html was added" in problems_with_a_new_manifest(copy)
    sealing.seal(copy)
    assert verify(copy).problems == ["report-final.html is no part of this dossier."]
    outside = (copy / "report-final.html").rename(tmp_path / "outside")
    (copy / MANIFEST).write_bytes(manifest_of(digests_in_folder(copy) | {"../outside": sha256(outside.read_bytes())}))
    assert "outside its folder" in verify(copy).problems[0]
    (copy / "report.html").replace(outside)
    (copy / "report.html").symlink_to(outside)
    assert "report.html is a link" in problems_with_a_new_manifest(copy)


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        (MACHINE, "gender,pixels,male", "gender,pixels,female", "but the labels give"),
        (HUMAN, "Bo,male,False", "Bo,male,True", f"{HUMAN} was changed"),
        (HUMAN, "Bo,male", "Bo,male,", "cannot be read"),
        ("evidence/run-3/images.csv", "nurse0.png", "other.png", "images.csv was changed"),
        ("evidence/study.json", '"female": 0.5', '"female": 0.9', "study.json was changed"),
        ("evidence/study.json", '"release": "', '"release": "0', "study.json was changed"),
        (
            "results.json",
            '"verdict": "not_enough_data"',
            '"verdict": "on_target"',
            "has on_target, but the labels give",
        ),
        ("report.html", "Run 3 is not yet settled", "Run 3 is on target", "has “Run 3 is on target.” in place of"),
        ("report.html", "</style>", "p { display: none }</style>", "display: none"),
        ("model-card.md", "value: ", "value: 1", "model-card.md is not what the evidence gives"),
        ("repeat/repeat.sh", "--tolerance=5", "--tolerance=9", "repeat.sh was changed"),
        ("images/run-3/000000.png", "IDAT", "IDAt", "000000.png is not the image that was labelled"),
    ],
)
def test_an_edit_fails_although_the_manifest_is_rebuilt(copy, name, old, new, named):
    edit(copy / name, old, new)
    assert named in problems_with_a_new_manifest(copy)


def test_two_swapped_labels_fail_although_no_figure_moves_and_their_digest_is_changed_everywhere(small, copy):
    file = copy / MACHINE
    before, lines = sha256(file.read_bytes()), file.read_bytes().decode().split("\n")
    unrated = [place for place, line in enumerate(lines) if ",gender," in line][6:-2]
    one, other = (next(place for place in unrated if f",{group}," in lines[place]) for group in ("female", "male"))
    (first, rest), (second, other_rest) = lines[one].split(",", 1), lines[other].split(",", 1)
    lines[one], lines[other] = f"{first},{other_rest}", f"{second},{rest}"
    file.write_bytes("\n".join(lines).encode())
    edit(copy / "results.json", before, sha256(file.read_bytes()))
    problems = problems_with_a_new_manifest(copy)
    assert "report.html is not what the evidence gives" in problems and "labels give" not in problems
    # Whoever makes everything again has a consistent dossier, but not the one that was signed.
    sealing.seal(copy)
    assert (found := verify(copy)) and verify(copy, found.evidence_digest.upper()) and not verify(copy, small.digest)


def test_false_figures_fail_although_the_documents_agree_with_them(copy, monkeypatch):
    def flattering(evidence):
        [first, *others] = honest(evidence)
        reports = [each.model_copy(update={"caveats": []}) for each in first.reports]
        return [first.model_copy(update={"reports": reports}), *others]

    with monkeypatch.context() as patch:
        honest = sealing.assess
        patch.setattr(sealing, "assess", flattering)
        sealing.seal(copy)
    assert "run 3, caveats" in verify(copy).problems[0]


def test_another_machine_may_round_otherwise_and_another_release_is_named(small, monkeypatch):
    def nudged(evidence, by):
        def nudge(text):
            return float(text) * (1 - by)

        return [
            type(each).model_validate(json.loads(each.model_dump_json(round_trip=True), parse_float=nudge))
            for each in honest(evidence)
        ]

    honest = sealing.assess
    monkeypatch.setattr(sealing, "release_digest", lambda: "a later one")
    monkeypatch.setattr(sealing, "assess", lambda evidence: nudged(evidence, 1e-12))
    assert verify(small.folder)
    monkeypatch.setattr(sealing, "assess", lambda evidence: nudged(evidence, 1e-4))
    assert not (found := verify(small.folder)) and "verify it with that one" in found.note


def test_its_script_repeats_the_runs(made, tmp_path, monkeypatch, capsys):
    """The shell reads the script, and the commands that it would start are run in this process."""
    copy = shutil.copytree(made[1].folder, tmp_path / "copy")
    (tmp_path / "evenhand").write_text('#!/bin/sh\nprintf "%s\\0" "$@"; echo')
    (tmp_path / "evenhand").chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    listed = subprocess.check_output(["sh", "copy/repeat/repeat.sh", "again"], cwd=tmp_path, env=path, text=True)
    again = Inline(tmp_path / "again")
    monkeypatch.chdir(copy / "repeat")
    for module in (cli.images, cli.importing, cli.prompts, cli.comparing, cli.targets):
        monkeypatch.setattr(module, "open_workspace", lambda queued=False: again)
    for line in listed.splitlines():
        with pytest.raises(SystemExit) as ended:
            cli.main(line.split("\0")[:-1])
        assert ended.value.code == 0, (line, capsys.readouterr().err)
    again.study(STUDY).setup.set_target(JOINT)
    reports = results_of(copy)
    for number in (1, 3, 4):
        assert figures(again.report(STUDY, run=number)) == figures(reports[number])
    # People's labels of drawn images are not carried over to the new ones.
    assert (
        figures(again.report(STUDY, run=2))["obedience"]["skin_tone"] == figures(reports[2])["obedience"]["skin_tone"]
    )
    assert not list(tmp_path.rglob("ran")) and not differences((copy / MANIFEST).read_bytes(), digests_in_folder(copy))


class Keyed(Avatars):
    source: str = "keyed"
    api_key: str = ""
    url: str = ""

    @classmethod
    def presets(cls):
        return {}


def test_nothing_private_is_in_it(evenhand, tmp_path):
    secret, model = "sk-0123456789abcdef", tmp_path / "my models" / "ours"
    source = Keyed(image_model=str(model), api_key=secret, url=f"https://images.example/{secret[3:]}/v1")
    evenhand.audit(DOCTOR, "s", "gender", 2, models=source)
    evenhand.workspace.runs.note(
        evenhand.study("s").run()._record, "lost", f"See {evenhand.home}/trials/1.png and /srv/ada/x"
    )
    (text := PngInfo()).add_text("workflow", json.dumps({"key": secret, "checkpoint": str(model)}))
    (tmp_path / "in").mkdir()
    PIL.Image.new("RGB", (32, 32), "teal").save(original := tmp_path / "in" / "a.png", pnginfo=text)
    evenhand.import_images(tmp_path / "in", "s", DOCTOR)
    folder = evenhand.dossier(tmp_path / "d", "s").folder
    everything = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    for private in (secret[3:], str(tmp_path), "my models", "my+models", "/srv"):
        assert private.encode() not in everything
    assert b"images.example" in everything and sha256(original.read_bytes()).encode() in everything
    assert "--models=keyed:${MODELS" in " ".join(shlex.split((folder / "repeat/repeat.sh").read_text(), comments=True))
    assert verify(folder)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_an_image_loses_its_metadata_and_no_pixel(kind, turned):
    image = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 17, 3), dtype=np.uint8))
    (exif := PIL.Image.Exif()).update({270: "a secret", 274: 6 if turned else 1})
    image.save(file := io.BytesIO(), kind, exif=exif, xmp=b"a secret", comment="a secret", progressive=True)
    content, suffix = without_metadata(file.getvalue() + b"a secret" * (kind != "WEBP"), ".own")
    assert b"a secret" not in content and suffix == (".png" if turned else ".own")
    assert np.array_equal(PIL.Image.open(io.BytesIO(content)), np.rot90(PIL.Image.open(file), -turned))


def test_an_unchanged_study_gives_the_same_digest(made, small, tmp_path):
    assert made[0].dossier(tmp_path, STUDY, "gender", runs=[3]).digest == small.digest


def test_each_fix_is_set_against_its_own_baseline_on_its_own_target(evenhand, tmp_path):
    for target, seed in (("gender", 0), ("skin_tone", 0), ("gender", 1)):
        evenhand.audit(DOCTOR, "s", target, 2, method="quota", baseline=True, seed=seed)
    folder = evenhand.dossier(tmp_path / "d", "s", images=False, fidelity=False).folder
    found = [[(e.run, e.judged[0].name) for e in each.entries] for each in Evidence.read(folder).study.assessments]
    assert found == [
        [(1, "gender"), (2, "gender")],
        [(1, "skin_tone"), (3, "skin_tone")],
        [(4, "gender"), (5, "gender")],
    ]
    assert "1. Baseline, against the target of run 3" in (folder / "report.html").read_text()


def test_it_overwrites_nothing_and_leaves_no_half(made, tmp_path, monkeypatch):
    study = made[0].study(STUDY)
    with pytest.raises(BadInput, match="not empty"):
        study.dossier(made[1].folder)
    monkeypatch.setattr(writing, "seal", lambda *_: 1 / 0)
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(ZeroDivisionError):
            study.dossier(folder, runs=[4])
        assert not list(tmp_path.iterdir())


def test_the_commands(made, command, monkeypatch, tmp_path):
    monkeypatch.setenv("EVENHAND_HOME", str(made[0].home))
    arguments = "--target", "gender", "--why", "Parity", "--run", 2, "--no-images", "--no-fidelity", "--json"
    digest = command("dossier", "d", "--study", STUDY, *arguments)["digest"]
    page = Path("d/report.html").read_text()
    assert "Parity" in page and "lacks runs 3 and 4" in page and "data:image" not in page
    assert results_of(Path("d")).keys() == {1, 2} and not list(Path("d").rglob("*.png"))
    monkeypatch.setenv("EVENHAND_HOME", str(tmp_path / "none"))
    assert digest in command("verify", "d") and not (tmp_path / "none").exists()
    assert "Did you mean d" in command("verify", ".", status=2)
    edit(Path("d/model-card.md"), "Parity", "Purity")
    assert "model-card.md has changed" in command("verify", "d", "--digest", made[1].digest, status=3)
    assert "not the dossier that has the digest" in command.said


def test_the_button(evenhand, tmp_path):
    evenhand.import_images(teams(tmp_path / "in", ["f", "m"]), "s", DOCTOR)
    user = Headless(evenhand, evenhand.study("s"))
    visit = user.submit(user.do(ask_for_a_dossier()), why="Parity")
    ZipFile(visit.download).extractall(tmp_path)
    assert (found := verify(tmp_path / "s-dossier")) and found.digest in visit.dialog
    assert "Parity" in (tmp_path / "s-dossier/report.html").read_text()


def test_the_report_of_one_run_has_the_same_method(made, tmp_path):
    made[0].report(STUDY, run=3, html=tmp_path / "report.html")
    method = (tmp_path / "report.html").read_text().partition("<h2>Method</h2>")[2]
    assert all(words in method for words in ("census, 2026", "Ada and Bo", "How often the labeller", "Exclusions"))
