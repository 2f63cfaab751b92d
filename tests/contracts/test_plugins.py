"""A source, a method and a labeller that are each one short file, and that nothing else knows of."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from evenhand import BadInput
from tests.browser import Dashboard, serving
from tests.studies import DOCTOR, Inline
from tests.ui.headless import Headless

PLUGINS = Path(__file__).parents[1] / "plugins"


@pytest.fixture
def with_plugins(evenhand):
    def run(*arguments):
        environment = os.environ | {"EVENHAND_PLUGINS": str(PLUGINS), "EVENHAND_HOME": str(evenhand.home)}
        return subprocess.check_output([sys.executable, "-m", *map(str, arguments)], env=environment, text=True)

    return run


@pytest.mark.slow
def test_they_pass_the_contracts(with_plugins):
    here, options = Path(__file__).parent, ("-q", "-p", "no:cacheprovider", "-k", "sketches or lottery or hair or uce")
    assert "25 passed" in with_plugins("pytest", here, *options)


@pytest.mark.slow
def test_they_work_on_the_command_line_and_in_compare(with_plugins, tmp_path):
    (tmp_path / "prompts.txt").write_text(DOCTOR)
    options = [tmp_path / "prompts.txt", "--study=s", "--target=gender", "-n60", "--labeller=hair", "--json"]
    report = json.loads(with_plugins("evenhand", "audit", *options, "--models=sketches:ink", "--option=women=1"))
    assert report["overall"]["gender"]["female"]["perceived"] == 1
    assert (report["models"]["image_model"], report["labellers"]["gender"]["id"]) == ("ink", "hair")
    compared = json.loads(with_plugins("evenhand", "compare", *options, "--models=sketches", "--method=lottery"))
    baseline, lottery = compared["outcomes"]
    assert lottery["method"] == "lottery" and lottery["gap"] < 0.15 < baseline["gap"]


@pytest.mark.slow
def test_what_they_made_is_read_without_them(with_plugins, evenhand, tmp_path):
    (tmp_path / "prompts.txt").write_text(DOCTOR)
    options = ["--study=s", "--target=gender", "-n20", "--labeller=hair", "--method=lottery", "--models=sketches:ink"]
    made = json.loads(
        with_plugins("evenhand", "audit", tmp_path / "prompts.txt", *options, "--option=women=1", "--json")
    )
    study = evenhand.study("s")
    study.setup.group("gender", "male").rename("man")
    study.export(tmp_path / "s.zip")
    evenhand.restore(tmp_path / "s.zip", "copy")
    assert evenhand.study("copy").run().report().model_dump(mode="json")["models"] == made["models"]
    for screen in ("start", "generate", "label", "results", "runs"):
        Headless(evenhand, study).see(screen)
    evenhand.audit(DOCTOR, "another", "gender", 2)
    with pytest.raises(BadInput, match="'lottery' is not installed"):
        study.run().recipe(tmp_path / "fix")
    again = json.loads(with_plugins("evenhand", "report", "--study=copy", "--json"))
    assert again["overall"]["gender"]["female"] == made["overall"]["gender"]["female"]


def test_they_work_in_the_dashboard(browser, tmp_path):
    Inline(tmp_path).create_study("s").setup.add_prompts(DOCTOR)
    with serving(tmp_path, EVENHAND_PLUGINS=str(PLUGINS)) as server:
        user = Dashboard(browser, server.url)
        user.choose("Model", "sketches")
        expect(user.page.locator("#summary")).to_contain_text("Avatars drawn by rule")
        user.open("Generate")
        user.choose("Method", "Name a group that is drawn by lot")
        expect(user.page.locator("#forecast")).to_contain_text("independent of each other")
        user.button("More options").click()
        user.submit("Save", {"Label the images with": "Length of the hair"})
        user.run("Generate")
        expect(user.page.locator("#images .eh-stack").last).to_contain_text("female")
        expect(user.open("Label").locator("#labelled")).to_contain_text("labelled by hair")
        user.open("Results", "Compare")
        user.field("Methods, on the same seeds").check()
        user.field("Name a group that is drawn by lot").check()
        user.field("Look at the images").uncheck()
        user.run("Compare")
        expect(user.page.locator("#comparison")).to_contain_text("Name a group that is drawn by lot")
        assert not user.errors
