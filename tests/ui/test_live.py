"""The Live screen in a browser."""

import pytest
from playwright.sync_api import expect

from evenhand import Recipe
from tests.served import DAY, recipe_for, serve
from tests.ui.test_every_screen import BADLY_LAID_OUT, serious_violations


@pytest.mark.usefixtures("rewriter")
def test_from_a_log_to_a_corrected_recipe(visit, tmp_path):
    log, recipe = tmp_path / "traffic.jsonl", recipe_for()
    for ago in (DAY, 0):
        serve(log, recipe, 80, rollout=0.8, ago=ago)
    user = visit("live", width=390)
    user.button("Watch a gateway").click()
    user.dialog.get_by_label("The gateway's log").fill(str(tmp_path / "other.jsonl"))
    user.dialog.get_by_role("button", name="Take it in").click()
    user.expect_message("There is no file")
    user.submit("Take it in", {"The gateway's log": str(log)})
    user.button("Make a corrected recipe").wait_for(timeout=120_000)

    user.reload()
    expect(user.page.locator("#live-finding")).to_contain_text("of 160 requests")
    user.page.locator("#live-chart .scatterlayer .trace").first.wait_for()
    assert user.page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not serious_violations(user.page) and not user.page.evaluate(BADLY_LAID_OUT)
    user.download("Make a corrected recipe").save_as(tmp_path / "corrected.zip")
    expect(user.dialog).to_contain_text(f"Recipe {Recipe.load(tmp_path / 'corrected.zip').id} corrects recipe")
