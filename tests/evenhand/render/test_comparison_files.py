"""A comparison as tables, charts and files, with names that would break each format."""

import base64
import csv
import pickle
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from evenhand.api import BadInput
from tests.studies import DOCTOR, NURSE, Inline

AWKWARD = r"=1+1 <b>50%</b> & $x_$ \input{a} | 医"


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    evenhand.compare([DOCTOR, NURSE], "s", "gender", 40, ["quota"])
    evenhand.study("s").run(2).rename(AWKWARD)
    return evenhand.study("s").comparison()


def test_the_tables_have_a_row_for_each_run_or_for_each_share(found):
    runs, prompts = found.to_dataframe(), found.to_dataframe("prompt")
    assert runs.name.tolist() == [AWKWARD, "Baseline"] and runs.recommended.tolist() == [True, False]
    assert runs.verdict.tolist() == ["better", "baseline"] and runs.match_change.dtype == float
    assert (runs.low <= runs.gap).all() and runs.match_change.isna().tolist() == [False, True]
    assert len(prompts) == 2 * 2 * 2 and prompts.groupby(["name", "prompt"]).perceived.sum().round(6).eq(1).all()
    with pytest.raises(BadInput, match="by 'run' or by 'prompt'"):
        found.to_dataframe("image")


def test_the_csv_has_the_same_figures_and_no_formula(found, tmp_path):
    found.save(tmp_path / "runs.CSV")
    read = pd.read_csv(tmp_path / "runs.CSV")
    pd.testing.assert_frame_equal(read[["gap", "match_change"]], found.to_dataframe()[["gap", "match_change"]])
    assert next(csv.DictReader(found.to_csv(by="prompt").splitlines()))["name"] == f"'{AWKWARD}"


def test_latex_and_markdown_keep_a_name_as_text_in_its_cell(found):
    [row] = [line for line in found.to_latex().splitlines() if "=1+1" in line]
    assert r"\textless{}b\textgreater{}50\%" in row and r"\& \$x\_\$ \textbackslash{}input\{a\} \textbar{}" in row
    assert len(re.split(r"(?<!\\)&", row)) == 6
    [row] = [line for line in found.to_markdown().splitlines() if line.startswith("| =1+1")]
    assert len(re.split(r"(?<!\\)\|", row)) == 6 + 2 and "<b>" not in row


def test_the_page_has_its_charts_and_images_inside_it_and_no_script(found):
    page = BeautifulSoup(found.to_html(), "html.parser")
    assert AWKWARD in page.text and not page.select("script") and "<b>50%" not in str(page)
    assert (
        all(image["src"].startswith("data:") for image in page.select("img")) and len(page.select(".eh-grid img")) == 12
    )
    chart = base64.b64decode(page.select_one("img.eh-figure-file")["src"].partition(",")[2])
    assert "prompt match" in "".join(ElementTree.fromstring(chart).itertext())


def test_the_heat_map_keeps_one_group_in_a_row_and_colours_the_two_sides_apart(found):
    rows = {
        row.th.text: row.select("td")
        for row in BeautifulSoup(found.to_html(), "html.parser").select(".eh-heat tbody tr")
    }
    assert [cells[0].text for cells in rows.values()] == ["female", "female"]
    assert len({rows[prompt][-1]["style"].rpartition(",")[0] for prompt in (DOCTOR, NURSE)}) == 2


@pytest.mark.parametrize("chart", [None, "gaps", "prompts", "variety"])
def test_a_chart_is_drawn_for_a_screen_and_for_a_file(found, tmp_path, chart):
    assert {trace.name[:4] for trace in found.plot(chart).data} >= {"=1+1", "Base"}
    found.save(tmp_path / "chart.svg", chart)
    assert AWKWARD in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_a_pdf_is_the_same_each_time_and_an_unknown_format_or_chart_is_refused(found, tmp_path):
    for name in ("one.pdf", "two.pdf"):
        found.save(tmp_path / name, "match")
    assert (tmp_path / "one.pdf").read_bytes() == (tmp_path / "two.pdf").read_bytes()
    assert (tmp_path / "one.pdf").read_bytes().startswith(b"%PDF") and b"/Type3" not in (
        tmp_path / "one.pdf"
    ).read_bytes()
    with pytest.raises(BadInput, match=r"\.html, \.csv"):
        found.save(tmp_path / "table.docx")
    with pytest.raises(BadInput, match="no chart 'speed'"):
        found.plot("speed")


def test_a_link_is_written_through(found, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "summary.md")
    assert found.to_markdown(tmp_path / "link") == (tmp_path / "summary.md").read_text(encoding="utf-8")


def test_it_can_be_pickled_without_its_workspace(found):
    copy = pickle.loads(pickle.dumps(found))
    assert copy == found and "eh-compared" in copy.to_html() and "eh-compared" in copy._repr_html_()
