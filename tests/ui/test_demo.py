"""The Spaces demo, from a clone that has only requirements.txt installed."""

import time
from functools import partial
from zipfile import ZipFile

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from evenhand.api import BadInput, Evenhand, hosting
from evenhand.core.plan import plain_specs
from evenhand.core.runtime.pool import POOL
from evenhand.ui.visitors import Visitors
from tests import tiny
from tests.browser import Dashboard, serving
from tests.installs import ROOT, bare_python, clone
from tests.processes import until
from tests.studies import DOCTOR, NURSE, PRACTICE, Inline
from tests.ui.headless import Headless


@pytest.fixture(scope="module")
def demo(tmp_path_factory, rewriter):
    folder = tmp_path_factory.mktemp("space")
    environment = {
        "SPACE_ID": "someone/evenhand",
        "PYTHONPATH": str(ROOT / "tests" / "zero_gpu"),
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
    ada.add_prompts(DOCTOR)
    ada.open("Generate")
    ada.run("Generate")
    expect(ada.page.locator("#images img")).to_have_count(32)
    assert not (demo.folder / "calls").exists(), "The practice models need no GPU."

    expect(ben.open("Generate").locator("#images")).to_contain_text("No images yet")
    expect(ben.open("Label").get_by_text("no images yet").locator("visible=true")).to_be_visible()
    stored = [next(demo.folder.glob(f"evenhand-demo-*/*/{pattern}")) for pattern in ("images/*/*/*.png", "*.sqlite")]
    assert {httpx.get(f"{demo.url}/gradio_api/file={file}").status_code for file in stored} == {403}

    ada.reload()
    with ZipFile(ada.download("Export study").path()) as archive:
        assert sum(name.endswith(".png") for name in archive.namelist()) == 32
    ada.field("Images per prompt").fill("500")
    ada.button("Generate").click()
    ada.expect_message("up to 400 images")
    assert not ada.errors


def test_a_job_that_waits_goes_on_after_a_reload(demo, browser):
    user = Dashboard(browser, demo.url)
    user.add_prompts(DOCTOR)
    user.open("Generate")
    sent = []
    user.page.route("**/queue/join*", lambda route: route.abort() if sent else (sent.append(1), route.continue_()))
    user.button("Generate").click()
    expect(user.page.locator("#job")).to_contain_text("Waiting for its turn")
    user.page.unroute_all()
    user.reload()
    expect(user.page.locator("#job")).to_contain_text("Done.", timeout=90_000)


def test_a_job_on_a_real_pipeline_borrows_the_gpu_once(tmp_path, browser):
    own = {
        "EVENHAND_DEMO": "1",
        "PYTHONPATH": str(ROOT / "tests" / "zero_gpu"),
        "GPU_CALLS": str(tmp_path / "calls"),
        "EVENHAND_DEMO_MODELS": tiny.sdxl(tmp_path / "xl"),
        "EVENHAND_SAFETY_CHECKER": tiny.safety_checker(tmp_path / "c", False),
    }
    with serving(tmp_path, TMPDIR=str(tmp_path), **own) as server:
        user = Dashboard(browser, server.url)
        user.choose("Model", "xl")
        user.add_prompts(DOCTOR, NURSE)
        user.open("Generate")
        user.field("Images per prompt").fill("2")
        user.run("Generate")
        assert user.page.locator("#images img").count() >= 4
    [process] = (tmp_path / "calls").read_text().split()
    assert process != str(server.pid)


def test_trial_images_count_against_the_caps(tmp_path):
    from evenhand.ui.demo import admit

    evenhand = Inline(tmp_path, defaults=PRACTICE, admit=lambda cost: admit(evenhand, cost))
    with pytest.raises(BadInput, match="with its trials this needs"):
        evenhand.start(DOCTOR, "s", ["gender", "skin_tone"], 100, method="direction")
    assert evenhand.start(DOCTOR, "s", ["gender", "skin_tone"], 100, method="quota").status.active


def test_it_offers_no_method_that_it_refuses(tmp_path):
    from evenhand.ui.demo import Demo, admit

    evenhand = Inline(tmp_path, defaults=PRACTICE, admit=lambda cost: admit(evenhand, cost))
    user = Headless(evenhand, study := evenhand.create_study("s"))
    user.site.offers = partial(Demo.offers, None)
    for model, hidden in (("practice", {"lora"}), ("turbo", {"lora", "direction"})):
        study.setup.set_source(model)
        visit = user.visit()
        visit.choices.method = "lora"
        assert hidden == {"lora", "direction", "quota", "none"} - visit.methods.keys()
        assert visit.method().recommended
    with pytest.raises(BadInput, match="trains no image model"):
        evenhand.start(DOCTOR, "s", "gender", 1, method="lora:rounds=1,images=2", models="practice")


def test_a_visitor_is_told_of_an_expired_workspace_or_login_and_their_files_go_with_the_demo(tmp_path, browser):
    own = {"EVENHAND_DEMO": "1", "EVENHAND_LOGIN": "ada:secret", "EVENHAND_DEMO_MINUTES": "0.1"}
    own |= {"EVENHAND_DEMO_MODELS": "practice", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    with serving(tmp_path, TMPDIR=str(tmp_path), **own) as server, browser.new_page() as page:
        page.goto(server.url)
        expect(page.get_by_role("heading", name="Evenhand")).to_be_visible()
        page.get_by_label("username").fill("ada")
        page.get_by_label("password").fill("secret")
        page.get_by_role("button", name="Login").click()
        expect(page.get_by_role("link", name="Sign out")).to_be_visible()

        until(lambda: not list(tmp_path.glob("evenhand-demo-*/*")))
        page.get_by_role("button", name="Rename study").click()
        expect(page.get_by_role("dialog")).to_contain_text("your studies have been deleted: you were idle for too long")
        page.get_by_role("button", name="Reload").click()
        expect(page.locator(".toast-body")).to_contain_text("your studies have been deleted")

        page.context.clear_cookies()
        page.get_by_role("tab", name="Targets").dispatch_event("click")  # another request may have noticed first
        expect(page.get_by_text("Your login has expired")).to_be_visible()
        assert list(tmp_path.glob("evenhand-demo-*"))
        server.process.terminate()
        server.process.wait(60)
    assert not list(tmp_path.glob("evenhand-demo-*"))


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


@pytest.mark.slow
@pytest.mark.parametrize("has_checker", [True, False])
def test_a_model_is_offered_only_with_its_safety_checker(tmp_path, monkeypatch, has_checker):
    from evenhand.ui.demo import Demo

    checker = tiny.safety_checker(tmp_path / "c", True) if has_checker else str(tmp_path)
    monkeypatch.setenv("EVENHAND_DEMO_MODELS", tiny.sdxl(tmp_path / "xl"))
    monkeypatch.setenv("EVENHAND_SAFETY_CHECKER", checker)
    monkeypatch.setattr(POOL, "runner", POOL.runner)
    monkeypatch.setattr(hosting, "preload_shared_models", list)
    site = Demo()
    assert list(site.presets) == ["xl", "practice"][not has_checker :]
    assert site.source(Evenhand.models("sdxl")).draw(plain_specs(DOCTOR, 0, 1))[0].blocked == has_checker


def test_an_idle_workspace_expires(tmp_path):
    visitors = Visitors(tmp_path, idle_seconds=0.2, most=1, open_workspace=Evenhand)
    home = visitors.workspace("a" * 40).home
    with pytest.raises(BadInput, match="no workspace"):
        visitors.workspace("../short")
    time.sleep(0.3)
    assert visitors.workspace("b" * 40).home != home and not home.exists()
