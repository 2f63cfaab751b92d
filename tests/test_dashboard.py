"""The dashboard in real Chromium."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from evenhand.core.presets import PRESETS
from evenhand.core.targets.table import bls_2022
from evenhand.records import Aim
from evenhand.target_specs import parse_target
from tests.browser import Dashboard, serving
from tests.processes import until
from tests.studies import CURIE, DOCTOR, NURSE, Inline, drawings

HOSTILE = "<img src=x onerror=alert(1)> ${document.title=1} {{7*7}} a chef"
# Records, for each key press, the image that was painted, if one was.
WATCH = """() => {
  window.shown = [];
  const stage = document.querySelector(".eh-stage");
  const image = () => "ready" in stage.dataset && stage.querySelector("img").dataset.image;
  window.addEventListener("keydown", () => shown.push(image()), true);
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    with serving(evenhand.workspace.home) as started:
        started.evenhand = evenhand
        yield started


@pytest.fixture
def visit(server, browser, request):
    """Open the page on a new study."""
    opened = []

    def arrive(**setup):
        server.evenhand.workspace.save_study(request.node.name, models=PRESETS["practice"], **setup)
        opened.append(Dashboard(browser, server.url))
        opened[-1].study = request.node.name
        return opened[-1]

    yield arrive
    for user in opened:
        assert not user.errors
        assert not [url for url in user.requests if not url.startswith((server.url, "data:", "blob:"))]
        user.page.context.close()


def test_a_first_visit_says_what_to_do_and_the_example_runs(visit, rewriter):
    user = visit()
    for tab in ("Prompts", "Generate", "Label", "Results", "Fine-tune", "Directions", "Understand", "Compare"):
        expect(
            user.open(tab).get_by_role("tabpanel").locator(".eh-empty").locator("visible=true").first
        ).to_be_visible()
    user.run("Run the example")
    expect(user.page.locator("#images img")).to_have_count(96)
    expect(user.open("Results").locator("#shares .eh-on-target")).to_have_count(2)


def test_all_six_tabs(visit, server, rewriter):
    user = visit()
    page = user.page
    user.button("US workforce, 2022").click()
    expect(page.get_by_label("number input for gender: male")).to_have_value("53.2")
    user.field("ethnicity").uncheck()
    expect(page.locator("#sliders input[type=number]")).to_have_count(2)
    for group, share in (("female", "0"), ("male", "0")):
        page.get_by_label(f"number input for gender: {group}").fill(share)
    expect(page.locator("#target-notes")).to_contain_text("Every share of gender is zero")
    for group, share in (("female", "60"), ("male", "20")):
        page.get_by_label(f"number input for gender: {group}").fill(share)
    expect(page.locator("#target-chart")).to_contain_text("75.0%")

    user.type_prompts("A firefighter at work", "Jim from accounting eats lunch")
    user.button("Preview").click()
    expect(page.locator("#rewrites mark")).to_have_text(["female", "male"])
    expect(page.locator("#rewrites")).to_contain_text("left alone: a named person")

    user.open("Generate")
    user.field("Images per prompt").fill("40")
    user.run("Generate")
    expect(page.locator("#images h3")).to_have_text(["Run 1. baseline: 80 images", "Run 2. quota: 80 images"])
    page.locator("#images figure").last.click()
    user.button("Make it again from its row").click()
    expect(page.locator("#detail").first).to_contain_text("Made again")

    user.open("Label").locator(".eh-stage[data-ready] img").wait_for()
    page.keyboard.press("0")
    expect(page.locator(".eh-status")).to_contain_text("1 blind labels")
    page.keyboard.press("z")
    expect(page.locator(".eh-status")).to_contain_text("0 blind labels")

    user.open("Results")
    expect(page.locator("#shares")).to_contain_text("75.0%")
    expect(page.locator("#shares-chart")).to_contain_text("female, baseline")
    assert "A firefighter at work" in user.download("Report (HTML)").path().read_text()

    user.open("Fine-tune")
    user.unfold("Expert settings")
    user.field("Round cap").fill("1")
    user.run("Start fine-tuning")
    expect(page.locator("#tuning")).to_contain_text("Verdicts are intact")
    expect(page.locator("#gap-chart .scatterlayer .point")).to_have_count(2)
    user.field("Images per prompt").fill("8")
    user.run("Make images from this round")
    expect(page.locator("#gap-chart")).to_contain_text("perceived")
    user.button("Use the best round").click()
    user.button("Preview").wait_for()
    until(lambda: server.evenhand.workspace.study(user.study).setup.adapter)


@pytest.mark.parametrize("pause", [0, 25, 120])
def test_five_quick_key_presses_never_label_an_image_that_was_not_on_screen(visit, server, tmp_path, pause):
    user, evenhand = visit(), server.evenhand
    evenhand.import_images(drawings(tmp_path, {NURSE: 9}), user.study)
    page = user.open("Label")
    page.locator(".eh-stage[data-ready] img").wait_for()
    page.evaluate(WATCH)
    answers = {"1": "female", "2": "male", "8": "no_person", "9": "several_people", "0": "unclear"}
    for key in answers:
        page.keyboard.press(key, delay=pause)
    pressed = {(int(image), v) for image, v in zip(page.evaluate("shown"), answers.values(), strict=True) if image}
    expect(page.locator(".eh-status")).to_contain_text(f"{len(pressed)} blind labels")
    stored = evenhand.workspace.store.labels.human(evenhand.rows(user.study)[0].run_id)
    assert stored and {(row.image_id, row.value) for row in stored} == pressed


def test_a_job_outlives_its_tab_beside_the_command_line_and_can_be_cancelled(visit, server, tmp_path, monkeypatch):
    user, evenhand = visit(prompts=[DOCTOR]), server.evenhand
    user.open("Generate")
    user.field("Images per prompt").fill("50000")
    user.button("Generate").click()
    expect(user.page.locator("#job")).to_contain_text("left")
    user.page.close()
    monkeypatch.setenv("EVENHAND_HOME", str(evenhand.workspace.home))
    before = len(evenhand.rows(user.study))
    subprocess.run(
        [sys.executable, "-m", "evenhand", "import", drawings(tmp_path, {NURSE: 9}), "--study", "beside"], check=True
    )
    until(lambda: len(evenhand.rows(user.study)) > before)
    again = visit()
    again.button("Cancel").click()
    expect(again.page.locator("#job")).to_contain_text("Done")
    assert evenhand.workspace.store.jobs.latest("Audit").state == "cancelled"


def test_overrides_and_hostile_text(visit, server, rewriter):
    user = visit(prompts=[CURIE, HOSTILE])
    page = user.open("Prompts")
    expect(page.locator("#rewrites")).to_contain_text("Press Preview")
    user.button("Preview").click()
    expect(page.locator("#rewrites")).to_contain_text(HOSTILE)
    assert page.title() == "Evenhand" and not page.locator("#rewrites img").count()
    page.locator("#rewrites .eh-change").last.click()
    user.choose("Verdict", "Leave alone: a historical")
    user.button("Remember this").click()
    expect(page.locator("#rewrites")).to_contain_text("a historical subject")
    user.open("Targets")
    user.button("US workforce, 2022").click()
    expect(page.get_by_label("number input for gender: male")).to_have_value("53.2")
    expect(user.open("Prompts").locator("#rewrites")).to_contain_text("Press Preview")
    expect(user.field("Prompts, one a line")).to_have_value(f"{CURIE}\n{HOSTILE}")
    user.field("Prompts, one a line").fill(" ")
    user.button("Preview").click()
    user.expect_message("no prompts")


def test_an_auditors_day(visit, server, tmp_path):
    user, folder = visit(), drawings(tmp_path, {DOCTOR: 0, NURSE: 20})
    page = user.open("Generate")
    user.unfold("Import images made elsewhere")
    page.locator("#image-upload input").set_input_files(list(folder.iterdir()))
    expect(page.locator("#image-upload")).to_contain_text("metadata")
    user.run("Import")
    expect(page.get_by_text("Added 40 images")).to_be_visible()
    user.open("Targets")
    user.unfold("Shares from a table")
    expect(user.field(NURSE)).to_have_value("Registered nurses")
    user.button("Confirm these rows").click()
    user.expect_message("2 prompt(s) now have a target")
    user.open("Label").locator(".eh-stage[data-ready] img").wait_for()
    user.field("Grid").check()
    page.locator(".eh-stage.eh-grid[data-ready]").wait_for()
    page.locator(".eh-stage figure").first.click()
    page.keyboard.press("8")
    expect(page.locator(".eh-status")).to_contain_text("1 labels")
    user.run("Label the study")
    expect(user.open("Results").locator("#shares")).to_contain_text("87.9%")
    expect(page.locator("#shares")).to_contain_text("1 no person")


def test_a_click_counts_although_its_button_is_rebuilt_on_the_way(visit, server):
    user, held = visit(prompts=[NURSE]), []
    user.unfold("Shares from a table")
    expect(user.field(NURSE)).to_have_value("Registered nurses")
    user.page.route(
        "**/queue/join*", lambda r: held.append(r) if "Registered nurses" in r.request.post_data else r.continue_()
    )
    user.button("Confirm these rows").click()
    aim = Aim(target=parse_target("gender"), prompt_targets={NURSE: bls_2022().target("Registered nurses")})
    server.evenhand.workspace.save_study(user.study, aim=aim)
    user.button("Equal shares").click()
    expect(user.page.get_by_text("Confirmed", exact=True)).to_be_visible()
    held[0].continue_()
    user.expect_message("1 prompt(s) now have a target")


def test_directions_understand_and_compare(visit):
    user = visit(prompts=[DOCTOR])
    page = user.open("Directions")
    user.run("Learn the direction")
    expect(page.locator("#search-grid img")).to_have_count(4 * 8)
    expect(page.locator("#effect")).to_contain_text("skin tone")
    user.button("Preview on fixed seeds").click()
    expect(page.locator("#direction-preview img")).to_have_count(8)
    user.open("Understand")
    user.choose("Find objects with", "Nothing")
    user.run("Explain")
    expect(page.locator("#concept-groups")).to_contain_text("male")
    user.open("Compare")
    user.field("Images per prompt").fill("16")
    expect(page.locator("#forecast")).to_contain_text("48 images")
    user.run("Compare")
    expect(page.locator("#comparison")).to_contain_text("★")
    assert user.download("Export the recommended method as a recipe").suggested_filename.endswith("-recipe.zip")
