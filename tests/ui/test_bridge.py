"""Each thing that ui/bridge.py and bridge.js rely on in Gradio. Run these before raising the cap on its version."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
import yaml
from packaging.requirements import Requirement
from playwright.sync_api import expect

from evenhand.ui import bridge
from tests.browser import Dashboard, free_port
from tests.installs import ROOT
from tests.processes import dashboard, kill
from tests.studies import DOCTOR, Inline

gr = bridge.gr


def test_the_installed_gradio_and_a_space_s_are_within_the_cap():
    [line] = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if line.startswith("gradio")]
    tested = Requirement(line).specifier
    on_spaces = yaml.safe_load((ROOT / "README.md").read_text().split("---")[1])["sdk_version"]
    assert gr.__version__ in tested and on_spaces in tested and "99" not in tested


@pytest.mark.slow
def test_gradio_s_stubs_are_written_by_the_function_that_the_bridge_replaces():
    script = """
import evenhand.ui, gradio.component_meta as meta
print(meta.create_or_modify_pyi.__module__, "create_or_modify_pyi" in meta.ComponentMeta.__new__.__code__.co_names)"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert found.stdout.split() == ["evenhand.ui.bridge", "True"]


def test_an_open_dropdown_cannot_be_typed_into_and_takes_a_value_that_it_was_not_given():
    box = bridge.open_dropdown(choices=["old"])
    assert box.get_config()["filterable"] is False
    assert box.preprocess("new") == "new"


def test_an_event_carries_a_request():
    sent = {"action": "a", "args": {"run": 1}, "form": {"name": "x"}, "in_dialog": True}
    assert bridge.Request.of(gr.EventData(None, sent)) == bridge.Request(**sent)


def test_a_download_lies_in_gradio_s_cache_until_gradio_clears_it(tmp_path, monkeypatch):
    from gradio.route_utils import delete_files_created_by_app

    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "cache"))
    (file := tmp_path / "scratch" / "a report.csv").parent.mkdir()
    file.write_text("figures")
    with gr.Blocks(analytics_enabled=False) as blocks:
        bus = bridge.Bus()
    address = json.loads(bus.send(bridge.Reply(download=file))[bus.component])["download"]
    served = Path(unquote(address.removeprefix("gradio_api/file=")))
    assert served.is_relative_to(tmp_path / "cache") and served.read_text() == "figures"
    delete_files_created_by_app(blocks, None)
    assert not served.exists() and not file.parent.exists()


@pytest.mark.slow
def test_signing_out_leaves_colleagues_signed_in(tmp_path):
    with dashboard(tmp_path, EVENHAND_LOGIN="team:secret") as server:
        ada, ben = httpx.Client(base_url=server.url), httpx.Client(base_url=server.url)
        for user in (ada, ben):
            user.post("/login", data={"username": "team", "password": "secret"})
        ada.get(bridge.SIGN_OUT)
        assert ada.get("/config").status_code == 401
        assert ben.get("/config").status_code == 200


def test_a_page_says_when_its_server_stops_or_restarts_and_comes_back_to_its_own_study(tmp_path, browser):
    evenhand = Inline(tmp_path)
    shown, latest, port = evenhand.create_study("shown"), evenhand.create_study("latest"), free_port()
    with dashboard(tmp_path, port) as server:
        idle, clicking, waiting = (Dashboard(browser, f"{server.url}/#study={shown.id}&screen=prompts") for _ in "abc")
        waiting.settle()
        with closing(sqlite3.connect(tmp_path / "evenhand.sqlite")) as database:
            database.execute("BEGIN IMMEDIATE")  # so that the server is still at work when it is stopped
            with waiting.page.expect_response("**/queue/data*"):
                waiting.button("Occupations").click()
            kill(server.process)
    waiting.expect_message("Connection to the server was lost")
    clicking.button("Occupations").click()
    expect(clicking.dialog).to_contain_text("Evenhand is not answering")

    with dashboard(tmp_path, port):
        expect(clicking.dialog).to_have_count(0)
        expect(clicking.field("Study")).to_have_value("shown")

        idle.button("Occupations").click()
        idle.expect_message("Your last click was not carried out")
        assert not shown.setup.prompts and not latest.setup.prompts
        with idle.page.expect_navigation():
            idle.button("Reload").click()
        idle.wait_until_usable()
        idle.add_prompts(DOCTOR)
        assert shown.setup.prompts and not latest.setup.prompts
    for user in (idle, clicking, waiting):
        user.page.context.close()
