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
    # Each new window would also load the pages of its own toolbar, which takes half as long as loading ours.
    # This replaces Playwright's list, so it repeats the features that would use the network or hold back a page.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "SpareRendererForSitePerProcess,AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,PreconnectToSearch",
]
_IN_VIEW = """elements => elements.map(each => each.getBoundingClientRect()).filter(box =>
  box.width > 10 && box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth).length"""
_STILL = """() => new Promise(done => {
  const observer = new MutationObserver(() => (still = false));
  let still = true;
  observer.observe(document.querySelector("#screens"), {childList: true, subtree: true, attributes: true});
  setTimeout(() => requestAnimationFrame(() => { observer.disconnect(); done(still); }), 80);
})"""
_MOST_SECONDS_TO_SETTLE = 8
expect.set_options(timeout=30_000)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(home, command=(sys.executable, "-m", "evenhand", "serve"), cwd=None, **environment):
    port = environment.get("GRADIO_SERVER_PORT") or free_port()
    own = {"EVENHAND_HOME": str(home), "GRADIO_SERVER_PORT": str(port), "GRADIO_TEMP_DIR": str(home / "gradio")}
    with subprocess.Popen(
        command, cwd=cwd, env=os.environ | own | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("is running at" in line for line in process.stdout), "The server did not start."
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", pid=process.pid, process=process)
        finally:
            process.kill()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)


class Dashboard:
    """One visitor's page. `requests` and `errors` are what it did. Given a browser, it has a context of its own."""

    def __init__(self, browser, url, width=1366, height=768, **options):
        is_context = not hasattr(browser, "new_context")
        context = browser if is_context else browser.new_context(viewport={"width": width, "height": height}, **options)
        self.page, self.requests, self.errors = context.new_page(), [], []
        self._unanswered = set()
        self.page.on("request", self._note)
        for ending in ("requestfinished", "requestfailed"):
            self.page.on(ending, lambda request: self._unanswered.discard(request))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.goto(url)
        self.wait_until_usable()

    def _note(self, request):
        self.requests.append(request.url)
        if request.is_navigation_request():
            self._unanswered.clear()
        elif "/heartbeat/" not in request.url:  # which lasts as long as the page
            self._unanswered.add(request)

    def wait_until_usable(self):
        self.page.locator("#summary h2").wait_for()

    def reload(self):
        self.page.reload()
        self.wait_until_usable()

    def settle(self):
        """Wait until the server has answered everything, and the page has stopped changing.

        Gradio keeps its stream of replies open for as long as any event is unanswered.
        """
        deadline = time.monotonic() + _MOST_SECONDS_TO_SETTLE
        while time.monotonic() < deadline:
            was_waiting, sent = bool(self._unanswered), len(self.requests)
            if self.page.evaluate(_STILL) and not was_waiting and len(self.requests) == sent:
                return

    def open(self, *tabs):
        for tab in tabs:
            self.page.get_by_role("tab", name=tab, exact=True).click()
            self.settle()
        return self.page

    @property
    def dialog(self):
        return self.page.locator("dialog[open]")

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).locator("visible=true").first

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def unfold(self, section):
        self.page.get_by_role("button", name=section).click()

    def choose(self, label, option):
        self.page.get_by_role("combobox", name=label, exact=True).click()
        self.page.get_by_role("option", name=re.compile(rf"^{re.escape(option)}")).first.click()
        self.settle()

    def submit(self, button, values=None):
        """Fill in the open dialog by its labels, press its button, and wait until it has closed."""
        for label, value in (values or {}).items():
            field = self.dialog.get_by_label(re.compile(rf"^\s*{re.escape(label)}"))
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.set_checked(value) if isinstance(value, bool) else field.fill(value)
        self.dialog.get_by_role("button", name=button, exact=True).click()
        expect(self.dialog).to_have_count(0)
        self.settle()

    def add_prompts(self, *prompts):
        self.open("Prompts")
        self.field("New prompts").fill("\n".join(prompts))
        self.button("Add prompts").click()
        expect(self.page.locator("#prompt-list")).to_contain_text(prompts[-1])

    def run(self, button, timeout=180_000):
        """Press a button that starts a job, and wait until the job is done."""
        before = self.page.evaluate("document.querySelector('.eh-job')?.dataset.job")
        self.button(button).click()
        self.page.locator(f".eh-job:not([data-job='{before}'])").wait_for()
        ended = self.page.locator(f".eh-job:not(.eh-running):not([data-job='{before}'])")
        ended.wait_for(timeout=timeout)
        assert "Done." in ended.inner_text(), ended.inner_text()
        self.settle()

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value

    def expect_message(self, text):
        expect(self.page.locator(".toast-body, dialog [role=alert]", has_text=text).first).to_be_visible()

    def in_view(self, selector):
        """How many such elements lie wholly within the window."""
        return self.page.locator(selector).evaluate_all(_IN_VIEW)
