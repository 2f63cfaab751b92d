"""Every screen, full of data: on a laptop and a phone, in both themes, and by keyboard."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from evenhand.api import screens
from tests.processes import until
from tests.studies import DOCTOR, NURSE

SCREENS = ["Start", "Targets", "Prompts", "Generate", "Label", "Results", "Stereotypes", "Runs", "Compare"]
SCREENS += ["Understand a concept", "Fine-tune", "Image model (LoRA)"]
SCREENS += ["Training prompts", "Directions", "Papers"]

# Whatever is squeezed, spills out of its box or lies over another picture. A table may scroll sideways.
BADLY_LAID_OUT = """() => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.offsetWidth);
  const name = (each) => each.closest(".block").id;
  const boxes = shown("#screens .eh-picture").map((each) => [name(each), each.getBoundingClientRect()]);
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const spills = (each) => each.scrollWidth > each.clientWidth + 1;
  return [
    ...shown(".block.eh-panel:not(#sidebar *, #direction-links)").filter((each) => each.offsetWidth < 280).map(name),
    ...shown(".eh-grid, .eh-chart-row, .eh-shares, :is(#runs, #concept-groups) .eh-table")
      .filter(spills).map(name),
    ...boxes.filter(([, a]) => boxes.some(([, b]) => a !== b && meet(a, b))).map(([id]) => id),
  ];
}"""


@pytest.fixture(scope="module")
def study(server, tiny_adapter):
    evenhand = server.evenhand
    study = evenhand.create_study("full")
    study.setup.set_source("practice")
    study.setup.set_target(["gender", "skin_tone"])
    study.setup.add_prompts([DOCTOR, NURSE])
    evenhand.direction("gender=female", "a photo of a man", "a photo of a woman", "practice", n=8, search_images=2)
    evenhand.tune("gender=female:80,male:20", evenhand.home / "adapters" / "tuned", tiny_adapter, rounds=2)
    evenhand.library.add_training_prompts([DOCTOR])
    study.compare(["quota"], n=16).wait()
    study.explain("doctor", ["nurse", "chef"], n=16, detector=None).wait()
    return study


def serious_violations(page):
    expect(page.get_by_label("Empty value").locator("visible=true")).to_have_count(0)  # a chart that is still loading
    found = Axe().run(page).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (390, "dark")])
def test_it_fits_and_has_no_serious_violation(visit, width, theme):
    user = visit(width=width, color_scheme=theme)
    assert user.page.evaluate("document.body.classList.contains('dark')") == (theme == "dark")
    for tab in SCREENS:
        user.open(tab)
        assert user.page.evaluate("document.documentElement.scrollWidth") <= width, tab
        assert not serious_violations(user.page), tab
        assert not user.page.evaluate(BADLY_LAID_OUT), tab
    user.open("Generate").locator("#images .eh-picture").first.click()
    user.dialog.wait_for()
    assert not serious_violations(user.page)
    user.submit("Close")
    user.button("More options").click()
    expect(user.dialog.locator("select").first).to_have_css("appearance", "auto")  # which draws its arrow


def test_the_image_to_label_and_every_answer_are_in_view(visit):
    user = visit("label")
    image = user.page.locator(".eh-stage[data-ready] img")
    for width, height in ((1366, 768), (1280, 800), (390, 844)):
        user.page.set_viewport_size({"width": width, "height": height})
        user.settle()
        if width < 800:
            image.evaluate("image => image.scrollIntoView()")
        assert image.bounding_box()["width"] > 300 and user.in_view(".eh-stage img") == 1, width
        assert user.in_view(".eh-side > button") == user.page.locator(".eh-side > button").count() > 3, width


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844)])
def test_a_grid_fits_the_window_and_labels_nothing_that_is_out_of_view(visit, study, width, height):
    user = visit("label", width=width, height=height)
    user.field("Your name").fill(rater := f"Rater {width}")
    user.page.keyboard.press("Enter")
    user.settle()
    user.field("Grid").check()
    stage = user.page.locator(".eh-stage.eh-grid[data-ready]")
    stage.wait_for()
    if width < 800:
        stage.evaluate("stage => stage.scrollIntoView()")
    shown = stage.locator("img").count()
    assert user.in_view(".eh-stage img") == shown >= 6 and user.in_view(".eh-side > button") == 5

    user.page.set_viewport_size({"width": width, "height": int(stage.bounding_box()["y"]) + 200})
    in_view = user.in_view(".eh-stage img")
    user.page.keyboard.press("0")
    until(study.raters)
    assert 0 < study.rater(rater).labels == in_view < shown
    study.rater(rater).delete()
    screens.save_preferences(study, {"mode": "blind"})


def tab_to(user, name):
    for _ in range(80):
        user.page.keyboard.press("Tab")
        if user.page.evaluate("(document.activeElement.ariaLabel ?? document.activeElement.innerText).trim()") == name:
            return
    pytest.fail(f"The Tab key never reaches {name}.")


def test_the_keyboard_alone_goes_from_a_finding_to_a_corrected_label(visit, study):
    user = visit()
    keyboard = user.page.keyboard
    tab_to(user, "Results")
    keyboard.press("Enter")
    user.page.locator(".eh-chart").wait_for()
    tab_to(user, "16 images")
    keyboard.press("Enter")
    user.dialog.wait_for()
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(user.dialog).to_contain_text("Your answers are saved")
    tab_to(user, "unclear")
    keyboard.press("Space")
    expect(user.dialog.get_by_role("button", pressed=True)).to_be_focused()
    keyboard.press("Escape")
    expect(user.dialog).to_have_count(0)
    assert [rater.labels for rater in study.raters()] == [1]
