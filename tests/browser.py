"""Start the dashboard and drive it in Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

from playwright.sync_api import expect, sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]
expect.set_options(timeout=30_000)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(home, command=(sys.executable, "-m", "evenhand", "serve"), cwd=None, **environment):
    port = free_port()
    own = {"EVENHAND_HOME": str(home), "GRADIO_SERVER_PORT": str(port), "GRADIO_TEMP_DIR": str(home / "gradio")}
    with subprocess.Popen(
        command, cwd=cwd, env=os.environ | own | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("is running at" in line for line in process.stdout), "The server did not start."
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", pid=process.pid)
        finally:
            process.kill()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)


class Dashboard:
    """One visitor, in a browser context of their own. `requests` and `errors` are what their page did."""

    def __init__(self, browser, url, **context):
        self.page = browser.new_context(viewport={"width": 1366, "height": 900}, **context).new_page()
        self.requests, self.errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.goto(url)
        self.page.get_by_role("tab", name="Targets").wait_for()
        self.drawn_at = time.perf_counter()
        self.page.locator("#sliders input").first.wait_for()

    def open(self, tab):
        self.page.get_by_role("tab", name=tab, exact=True).click()
        return self.page

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).locator("visible=true").first

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def unfold(self, section):
        self.page.get_by_role("button", name=section).click()

    def choose(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=re.compile(rf"^{re.escape(option)}")).first.click()

    def type_prompts(self, *prompts):
        self.open("Prompts").locator("#rewrites .eh-empty").wait_for()
        self.field("Prompts, one a line").fill("\n".join(prompts))
        expect(self.page.get_by_text(f"{len(prompts)} prompt(s) saved")).to_be_visible()

    def run(self, button, timeout=180_000):
        """Press a button that starts a job, and wait until the job is done."""
        before = self.page.evaluate("document.querySelector('.eh-job')?.dataset.job")
        self.button(button).click()
        self.page.locator(f".eh-job:not([data-job='{before}'])").wait_for()
        ended = self.page.locator(f".eh-job:not(.eh-running):not([data-job='{before}'])")
        ended.wait_for(timeout=timeout)
        assert ended.inner_text().endswith("Done."), ended.inner_text()

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value

    def expect_message(self, text):
        expect(self.page.locator(".toast-body", has_text=text).first).to_be_visible()
