"""Whole jobs, from a first visit to a finding, in real Chromium."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from evenhand import Evenhand
from tests.processes import until
from tests.studies import DOCTOR, NURSE, drawings

# Records, for each key press, the image that was painted, if one was.
WATCH = """() => {
  window.shown = [];
  const stage = document.querySelector(".eh-stage");
  const image = () => "ready" in stage.dataset && stage.querySelector("img").dataset.image;
  window.addEventListener("keydown", () => shown.push(image()), true);
}"""


def test_one_click_on_the_example_ends_on_its_images_and_verdict(visit):
    user = visit()
    for tab in ("Prompts", "Generate", "Label", "Results", "Fine-tune"):
        expect(user.open(tab).locator(".eh-empty").locator("visible=true").first).to_be_visible()
    page = user.open("Start")
    user.button("Try the example").click()
    page.locator("#images img").first.wait_for(timeout=90_000)
    expect(page.locator("#finding")).to_contain_text("After rewriting they showed 50%", timeout=180_000)
    expect(page.locator("#results-chart .eh-on_target")).to_have_count(2)
    assert user.in_view("#finding .eh-headline, #results-chart .eh-chart") == 2
    assert user.in_view("#results-chart img") == 24
    assert user.download("Download this fix as a recipe").suggested_filename.endswith("-recipe.zip")
    user.open("Generate")
    assert user.in_view("#images img") >= 16


def test_a_model_is_audited_in_three_clicks_and_says_first_what_that_takes(visit, rewriter):
    user = visit()
    user.button("Audit a model").click()
    user.dialog.get_by_label("Images per prompt").select_option("8")
    expect(user.dialog).to_contain_text("draws up to 96 images")
    expect(user.dialog).to_contain_text("downloads nothing")
    user.button("Start the audit").click()
    expect(user.page.locator("#finding")).to_contain_text("Of 12 prompts", timeout=180_000)
    user.field("Search prompts").fill("nurse")
    expect(user.page.locator(".eh-chart-name")).to_have_text([NURSE])


def test_from_a_target_to_a_tuned_rewriter(visit, study, rewriter):
    user = visit("targets")
    page = user.page
    user.button("US workforce, 2022").click()
    expect(page.get_by_label("Share of male")).to_have_value("53.2")
    user.field("ethnicity").uncheck()
    expect(page.locator("#sliders input[type=number]")).to_have_count(2)
    page.get_by_label("Share of female").fill("75")
    page.keyboard.press("Tab")
    expect(page.locator("#summary")).to_contain_text("75% female, 25% male")

    user.add_prompts("A firefighter at work", "Jim from accounting eats lunch")
    user.button("Preview rewrites").click()
    expect(page.locator("#prompt-list mark")).to_have_text(["female", "male"], timeout=90_000)
    expect(page.locator("#prompt-list")).to_contain_text("left alone: a named person")

    user.open("Generate")
    user.field("Images per prompt").fill("40")
    user.run("Generate")
    expect(page.locator(".eh-side-head > button")).to_have_text(
        ["Baseline: 40", "Name the group in the prompt: 40"] * 2
    )
    page.locator("#images .eh-picture").last.click()
    user.button("Make it again").click()
    expect(user.dialog).to_contain_text("Made again")
    user.submit("Close")

    user.open("Label").locator(".eh-stage[data-ready] img").wait_for()
    page.keyboard.press("0")
    expect(page.locator(".eh-status")).to_contain_text("1 blind label of")
    page.keyboard.press("z")
    expect(page.locator(".eh-status")).to_contain_text("0 blind labels")
    expect(page.locator(".eh-enough")).to_contain_text("The sample needs about")

    expect(user.open("Results").locator("#finding")).to_contain_text("against a target of 75%")
    assert "A firefighter at work" in user.download("Report (HTML)").path().read_text()

    expect(user.open("Fine-tune").locator("#tuning-target")).to_contain_text("75% female")
    user.button("More options").click()
    user.submit("Save", {"Round cap": "1"})
    user.run("Start fine-tuning", timeout=400_000)
    expect(page.locator("#tuning")).to_contain_text("Round 1 is the best and is kept")
    expect(page.locator("#round mark")).to_have_count(8)
    assert user.in_view("#bias-chart, #round") == 2
    user.button("Make images from this round").click()
    user.field("Images per prompt").fill("8")
    user.run("Make images")
    expect(page.locator("#gap-chart")).to_contain_text("perceived")
    user.button("Use the best round").click()
    expect(page.locator("#forecast")).to_contain_text("Train one under Fine-tune")
    user.reload()
    expect(user.field("Method")).to_have_value("Let a fine-tuned rewriter name the group")
    assert study.setup.adapter


def test_images_from_elsewhere_are_judged_against_labour_statistics(visit, tmp_path):
    user, folder = visit(), drawings(tmp_path, {DOCTOR: 0, NURSE: 20})
    page = user.page
    user.button("Audit images that I have").click()
    page.locator("#image-upload input").set_input_files(list(folder.iterdir()))
    expect(page.locator("#image-upload")).to_contain_text("metadata")
    user.run("Import and label")
    expect(page.locator("#finding")).to_contain_text("Both are off target")
    user.open("Targets")
    user.button("A row for each prompt").click()
    expect(user.dialog).to_contain_text("Registered nurses")
    user.submit("Confirm these rows")
    user.open("Label").locator(".eh-stage[data-ready] img").wait_for()
    user.field("Grid").check()
    page.locator(".eh-stage.eh-grid[data-ready]").wait_for()
    expect(page.locator(".eh-stage figcaption").first).to_have_text("machine: male")
    page.locator(".eh-stage figure").first.click()
    page.keyboard.press("8")
    expect(page.locator(".eh-status")).to_contain_text("1 label of")
    expect(user.open("Results").locator("#finding")).to_contain_text("against a target of 12.1%")
    user.button("1 excluded").click()
    expect(user.dialog.locator(".eh-badge")).to_have_text(["no person"])


@pytest.mark.parametrize("pause", [0, 25, 120])
def test_five_quick_key_presses_never_label_an_image_that_was_not_on_screen(visit, server, study, tmp_path, pause):
    study.import_images(drawings(tmp_path, {NURSE: 9})).wait()
    page = visit("label").page
    page.locator(".eh-stage[data-ready] img").wait_for()
    page.evaluate(WATCH)
    answers = {"1": "female", "2": "male", "8": "no_person", "9": "several_people", "0": "unclear"}
    for key in answers:
        page.keyboard.press(key, delay=pause)
    pressed = {(int(image), v) for image, v in zip(page.evaluate("shown"), answers.values(), strict=True) if image}
    saved = "1 blind label" if len(pressed) == 1 else f"{len(pressed)} blind labels"
    expect(page.locator(".eh-status")).to_contain_text(f"{saved} of yours saved")
    stored = {(image.id, label.value) for image in study.run().images() for label in image.labels()}
    assert stored and stored == pressed


def test_a_job_outlives_its_tab_and_can_be_cancelled_resumed_and_deleted(visit, server, study, tmp_path, monkeypatch):
    study.setup.set_source(Evenhand.models("avatars").with_options(pause=0.02))
    study.setup.add_prompts(DOCTOR)
    user = visit("generate")
    user.field("Images per prompt").fill("50000")
    user.button("Generate").click()
    expect(user.page.locator("#job")).to_contain_text("left", timeout=90_000)
    user.page.close()
    monkeypatch.setenv("EVENHAND_HOME", str(server.evenhand.home))
    before = study.run().count
    subprocess.run(
        [sys.executable, "-m", "evenhand", "import", drawings(tmp_path, {NURSE: 9}), "--study", "beside"], check=True
    )
    until(lambda: study.run().count > before)
    again = visit("runs")
    for button, state in (("Cancel", "stopped"), ("Resume 1. Baseline", "running"), ("Cancel", "stopped")):
        again.button(button).click()
        expect(again.page.locator("#runs .eh-tag")).to_have_text(state)
    again.button("Delete 1. Baseline").click()
    expect(again.dialog).to_contain_text("images and 0 labels")
    again.submit("Delete")
    assert not study.runs() and not [job for job in Evenhand().jobs() if job.study_id == study.id]


def test_directions_understand_and_compare(visit, study):
    study.setup.set_source("practice")
    study.setup.set_labeller("clip")
    study.setup.add_prompts(DOCTOR)
    user = visit("directions")
    page = user.page
    user.run("Learn the direction", timeout=400_000)
    expect(page.locator("#search-grid img")).to_have_count(4 * 8)
    expect(page.locator("#effect")).to_contain_text("skin tone")
    user.button("Preview on fixed seeds").click()
    expect(page.locator("#direction-preview img")).to_have_count(8)
    first = user.field("Library").input_value()
    user.field("number input for Weight").fill("1.23")
    user.button("Use this step and weight from now on").click()
    expect(page.locator("#effect h3")).to_contain_text("the nearest trial to your weight of 1.23")
    assert user.field("Library").input_value() != first

    user.open("Results", "Compare")
    user.field("Methods, on the same seeds").check()
    user.field("Images per prompt").fill("16")
    expect(page.locator("#compare-forecast")).to_contain_text("48 images")
    user.run("Compare")
    expect(page.locator("#comparison")).to_contain_text("★")
    assert user.download("Download it as a recipe").suggested_filename.endswith("-recipe.zip")
    study.setup.set_target("gender=female:90,male:10")
    user.reload()
    expect(page.locator("#comparison")).to_contain_text("target has changed since this comparison")

    user.open("Understand a concept")
    user.choose("Find objects with", "Nothing")
    user.field("Unsteered images").fill("20")
    user.run("Explain")
    expect(page.locator("#concept-groups")).to_contain_text("Baseline: seen in 20 images")
