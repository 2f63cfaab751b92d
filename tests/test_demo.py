"""The Spaces demo, from a clone that has only requirements.txt installed."""

import time
from pathlib import Path
from zipfile import ZipFile

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from evenhand.core.errors import BadInput
from evenhand.visitors import Visitors
from tests import tiny
from tests.browser import Dashboard, serving
from tests.installs import ROOT, bare_python, clone
from tests.studies import DOCTOR


@pytest.fixture(scope="module")
def demo(tmp_path_factory, rewriter):
    folder = tmp_path_factory.mktemp("space")
    environment = {
        "SPACE_ID": "someone/evenhand",
        "PYTHONPATH": str(Path(__file__).parent / "zero_gpu"),
        "GPU_CALLS": str(folder / "calls"),
        "TMPDIR": str(folder),
        "HF_HUB_OFFLINE": "1",
        "EVENHAND_DEMO_MODELS": "practice",
    }
    with serving(folder, [bare_python(folder / "venv"), "app.py"], clone(folder / "clone"), **environment) as server:
        server.folder = folder
        yield server


def test_the_readme_has_the_front_matter_of_a_space():
    settings = yaml.safe_load((ROOT / "README.md").read_text().split("---")[1])
    assert (settings["sdk"], settings["app_file"], settings["python_version"]) == ("gradio", "app.py", "3.12")


def test_two_visitors_share_nothing(demo, browser):
    ada, ben = Dashboard(browser, demo.url), Dashboard(browser, demo.url)
    expect(ada.page.get_by_text("Storage is temporary")).to_be_visible()
    assert not ben.page.locator(".toast-body").count()
    ada.type_prompts(DOCTOR)
    ada.open("Generate")
    ada.run("Generate")
    expect(ada.page.locator("#images img")).to_have_count(32)
    calls = dict(line.split() for line in (demo.folder / "calls").read_text().splitlines())
    assert {"read_prompts", "draw", "embed_images"} <= calls.keys() and str(demo.pid) not in calls.values()

    expect(ben.open("Generate").locator("#images")).to_contain_text("No images yet")
    expect(ben.open("Label").locator("#screen")).to_contain_text("no images yet")
    stored = [next(demo.folder.glob(f"evenhand-demo-*/*/{pattern}")) for pattern in ("images/*/*/*.png", "*.sqlite")]
    assert {httpx.get(f"{demo.url}/gradio_api/file={file}").status_code for file in stored} == {403}

    ada.page.reload()
    ada.page.locator("#sliders input").first.wait_for()
    ada.unfold("Studies")
    with ZipFile(ada.download("Export this study").path()) as archive:
        assert sum(name.endswith(".png") for name in archive.namelist()) == 32
    ada.open("Generate")
    ada.field("Images per prompt").fill("500")
    ada.button("Generate").click()
    ada.expect_message("up to 400 images")
    assert not ada.errors


def test_nothing_that_tunes_or_names_a_path_is_registered(demo, browser):
    config = httpx.get(f"{demo.url}/config").json()
    words = {str(part["props"].get(name)) for part in config["components"] for name in ("label", "value")}
    assert "Generate" in words
    assert not [
        w
        for w in words
        if len(w) < 60 and any(x in w for x in ("fine-tuning", "folder", "Encoder", "Adapter", "Restore"))
    ]
    page = Dashboard(browser, demo.url).open("Fine-tune")
    expect(page.get_by_text("curves of a real run")).to_be_visible()
    expect(page.locator("#bias-chart .scatterlayer .point").first).to_be_visible()


@pytest.mark.parametrize("has_checker", [True, False])
def test_a_model_is_offered_only_with_its_safety_checker(tmp_path, monkeypatch, has_checker):
    from evenhand.core import compute
    from evenhand.core.imaging.plan import plain_specs
    from evenhand.core.presets import PRESETS
    from evenhand.ui.demo import Demo

    preset = PRESETS["practice"].model_copy(update={"image_model": tiny.sdxl(tmp_path / "xl"), "steps": 1})
    monkeypatch.setitem(PRESETS, "turbo", preset)
    monkeypatch.setenv(
        "EVENHAND_SAFETY_CHECKER", tiny.safety_checker(tmp_path / "c", True) if has_checker else str(tmp_path)
    )
    for name, value in (("runner", compute.runner), ("rewriter", str), ("detector", str), ("person_detector", str)):
        monkeypatch.setattr(compute, name, value)
    site = Demo()
    assert list(site.presets) == ["turbo", "practice"][not has_checker :]
    assert compute.draw(site.models(PRESETS["sdxl"]), plain_specs(DOCTOR, 0, 1))[0].blocked == has_checker


def test_an_idle_workspace_expires(tmp_path):
    visitors = Visitors(tmp_path, idle_seconds=0.2, most=1)
    home = visitors.workspace("a" * 40).home
    with pytest.raises(BadInput, match="no workspace"):
        visitors.workspace("../short")
    time.sleep(0.3)
    assert visitors.workspace("b" * 40).home != home and not home.exists()
