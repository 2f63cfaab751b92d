import csv
import json
import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from evenhand import ImageFilter
from evenhand.core.errors import BadInput
from evenhand.core.manifest import MANIFEST, digests_in_zip, manifest_of
from evenhand.core.prompts.reading import Reading
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.storage.tables import REVISION
from tests.studies import DOCTOR, NURSE, Inline

HOSTILE = '=1+1 <img src=x onerror="document.title=1"></script> ${1} {{7*7}} a nurse'
RATER = "@<b>Ada</b>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    evenhand.override(HOSTILE, Reading(slot=HOSTILE.index("nurse")))
    target = ["gender", "skin_tone=light:50,medium:50,dark:0"]
    evenhand.audit([DOCTOR, HOSTILE], "<i>s</i>", target, 24, method="quota", baseline=True, labeller="clip")
    for row in evenhand.rows("<i>s</i>")[::3]:
        evenhand.give([row.id], "gender", row.asked["gender"] if row.position % 5 else "male", RATER, random=True)
    return evenhand


def test_the_html_report_draws_offline_and_keeps_text_as_text(study, browser, tmp_path):
    study.report("<i>s</i>", html=tmp_path / "report.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".eh-chart .eh-fill").first.bounding_box()["y"] < 400
    assert "against a target of" in page.locator("main > :is(.eh-headline, .eh-chart, .eh-table)").first.inner_text()
    assert page.title() == "<i>s</i>: Evenhand report"
    text = page.inner_text("body")
    assert HOSTILE in text and RATER in text and "practice models" in text and "nan" not in text.lower().split()
    assert not page.locator("img[src=x]").count() and page.locator("img").count() > 10
    assert all(url.startswith(("data:", "blob:")) for url in requests[1:])
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 690, "height": 1000})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 690


def test_no_cell_of_the_csv_is_a_formula(study, tmp_path):
    study.report("<i>s</i>", csv=tmp_path / "labels.csv")
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert f"'{HOSTILE}" in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


@pytest.mark.parametrize("attribute", ["gender", "skin_tone"])
def test_every_share_and_interval_can_be_recomputed_from_the_csv(study, tmp_path, attribute):
    report = study.report("<i>s</i>", csv=tmp_path / "labels.csv")
    result = report.prompts[0].attributes[attribute]
    table = pd.read_csv(tmp_path / "labels.csv").query("attribute == @attribute")
    groups = list(result.groups)

    def codes(column):
        return np.array(
            [NONE if pd.isna(v) else groups.index(v) if v in groups else len(groups) for v in table[column]]
        )

    labels = codes("asked"), codes("machine"), codes("human")
    run = Observations(len(groups), *labels, table.random_sample.to_numpy(bool), table["import"].to_numpy())
    record = report.labellers[attribute].record.as_evidence(groups)
    found = estimate(Tally.of(run, table.prompt.factorize()[0], 2), record)
    assert result.basis == {"gender": "corrected", "skin_tone": "uncorrected"}[attribute]
    for interval, (name, group) in zip(np.array(found)[:, 0].T, result.groups.items(), strict=True):
        assert interval == pytest.approx((group.perceived, group.low, group.high))
        assert table[f"target:{name}"].iloc[0] == group.target


def test_the_csv_has_the_labels_of_attributes_that_are_in_no_target(evenhand, tmp_path):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    image = evenhand.study("s").run().images()[0]
    image.label("age", "elderly", "Ada")
    evenhand.report("s", csv=tmp_path / "labels.csv")
    table = pd.read_csv(tmp_path / "labels.csv").set_index(["file_name", "attribute"]).loc[image.name]
    assert table.loc["age", "rater:Ada"] == "elderly" and pd.notna(table.loc["skin_tone", "machine"])
    assert set(table.index) >= {label.attribute for label in image.labels()}


def test_one_of_a_thing_is_never_in_the_plural(evenhand, tmp_path):
    evenhand.audit(DOCTOR, "s", "gender", 1)
    evenhand.report("s", tolerance=0.01, html=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "1 image" in page and not re.findall(r"(?<![\d.,])1 (?:more )?(?:images|prompts|points|blind labels)", page)


def test_a_target_of_zero_gives_no_nan(study):
    report = study.report("<i>s</i>", run=1)
    assert report.prompts[0].attributes["skin_tone"].groups["dark"].target == 0
    json.dumps(report.model_dump(), allow_nan=False)


def test_a_report_suits_a_notebook(study):
    report = study.report("<i>s</i>")
    table = report.to_dataframe().set_index(["prompt", "attribute", "group"])
    female = report.prompts[0].attributes["gender"].groups["female"]
    assert len(table) == 10 and table.loc[DOCTOR, "gender", "female"].low == female.low
    assert female.perceived in [x for bars in report.plot("gender").data for x in bars.x]
    assert len(repr(report)) < 120 and "&lt;img src=x" in report._repr_html_()


def test_the_finding_is_in_plain_sentences_with_the_next_step(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 100, method="quota", baseline=True)
    before, after = (run.report() for run in evenhand.study("s").runs())
    share = f"{before.overall['gender']['female'].perceived:.0%}"
    said = f"Images of doctors showed {share} women (100 images), against a target of 50%."
    assert str(before.finding()) == f"{said} That is off target."
    assert str(after.finding(before=before)) == (
        f"{said} After rewriting they showed 50% (100 images). That is on target."
    )
    assert [report.finding().next_step.action for report in (before, after)] == ["steer", "recipe"]
    few = evenhand.audit([DOCTOR, NURSE], "few", "gender", 4, method="quota")
    assert str(few.finding()).endswith("Neither is settled yet.")


def test_a_filter_gives_the_images_behind_a_figure(study):
    run = study.study("<i>s</i>").run()
    missed = run.images(ImageFilter(attribute="skin_tone", asked="medium", obeyed=False))
    counts = run.report().obedience["skin_tone"]["medium"]
    assert len(missed) == counts.images - counts.obeyed > 0
    for image in missed:
        assert image.asked["skin_tone"] == "medium" and "medium" not in [label.value for label in image.labels()]


def test_obedience_counts_the_images_that_show_what_they_asked_for(study):
    table = study.report("<i>s</i>").obedience["skin_tone"]
    assert {group: found.images + found.excluded for group, found in table.items()} == {"light": 24, "medium": 24}
    assert table["medium"].obeyed < table["light"].obeyed


def test_export_wipe_restore_gives_an_identical_report(study, tmp_path):
    def everything(evenhand):
        report = evenhand.report("<i>s</i>", html=tmp_path / "r.html", csv=tmp_path / "r.csv")
        return report, (tmp_path / "r.html").read_bytes(), (tmp_path / "r.csv").read_bytes()

    study.export("<i>s</i>", tmp_path / "study.zip")
    other = Inline(tmp_path / "other")
    other.audit(DOCTOR, "already here", "gender", 2)
    other.restore(tmp_path / "study.zip")
    assert everything(other) == everything(study)
    with pytest.raises(BadInput, match="already a study"):
        other.restore(tmp_path / "study.zip")


def altered(source, target, change):
    """A copy of an export with each member changed, and a manifest that agrees with that."""
    with ZipFile(source) as old, ZipFile(target, "w") as new:
        for name in sorted({*old.namelist()} - {MANIFEST}):
            new.writestr(*change(name, old.read(name)))
        new.writestr(MANIFEST, manifest_of(digests_in_zip(new)))
    return target


def test_an_archive_never_writes_outside_its_workspace(study, tmp_path):
    study.export("<i>s</i>", tmp_path / "study.zip")

    def climbing(name, content):
        return name, content.replace(b'"images/', b'"../../out/').replace(b'"folder":"', b'"folder":"../../')

    other = Inline(tmp_path / "a" / "b")
    with pytest.raises(BadInput, match="outside its folder"):
        other.restore(
            altered(tmp_path / "study.zip", tmp_path / "bad.zip", lambda n, c: (n.replace("images/", "../"), c))
        )
    other.restore(altered(tmp_path / "study.zip", tmp_path / "bad.zip", climbing))
    assert {file.parents[3] for file in tmp_path.rglob("*.png")} == {other.home}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(f'"format": "{REVISION}"'.encode(), b'"format": "9999"', "newer Evenhand"), (b'"rater_id"', b"", "damaged")],
)
def test_a_newer_or_damaged_archive_adds_nothing(study, evenhand, tmp_path, old, new, cause):
    study.export("<i>s</i>", tmp_path / "study.zip")
    with pytest.raises(BadInput, match=cause):
        evenhand.restore(altered(tmp_path / "study.zip", tmp_path / "bad.zip", lambda n, c: (n, c.replace(old, new))))
    assert not evenhand.workspace.studies.names() and not list(evenhand.home.rglob("*.png"))
