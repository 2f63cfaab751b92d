"""Start the web server."""

import ipaddress
import os
import signal
import sys
import threading
from typing import Any

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from evenhand.api import BadInput, Evenhand, hosting
from evenhand.render.markup import web_file
from evenhand.ui.dashboard import build
from evenhand.ui.rater_server import serve_raters
from evenhand.ui.site import OwnMachine, Site

_FIRST_PAGE_SECONDS = 4
# Gradio's own greys and teals fall short of the contrast that WCAG asks of text.
_READABLE = {
    "button_primary_background_fill": "*primary_700",
    "button_primary_background_fill_dark": "*primary_700",
    "button_primary_background_fill_hover": "*primary_800",
    "button_primary_background_fill_hover_dark": "*primary_800",
    "body_text_color_subdued": "*neutral_600",
    "body_text_color_subdued_dark": "*neutral_300",
    "block_title_text_color": "*neutral_600",
    "block_label_text_color": "*neutral_600",
}


def start_serving(
    host: str | None = None, port: int | None = None, rater_host: str | None = None, rater_port: int | None = None
) -> None:
    """Start the dashboard, the server of raters' links and the jobs in the background, and return."""
    host = host or os.environ.get("GRADIO_SERVER_NAME") or "127.0.0.1"
    login = os.environ.get("EVENHAND_LOGIN")
    if os.environ.get("SPACE_ID") or os.environ.get("EVENHAND_DEMO") == "1":
        from evenhand.ui.demo import UPLOAD_BYTES, Demo

        # Hosts stop a program with this signal, on which Python would not stay to delete the visitors' files.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        guard = access_options(host, login) if login else {}
        launch(Demo(bool(login)), host, port, max_file_size=UPLOAD_BYTES, **guard)
    else:
        guard, evenhand = access_options(host, login), Evenhand(jobs="queued")
        # First, so that links work by the time that the dashboard says that it is running.
        if address := serve_raters(evenhand, rater_host or host, rater_port):
            print(f"Raters' links begin with {address}, which opens nothing else.", file=sys.stderr)
        launch(OwnMachine(evenhand, bool(login)), host, port, max_file_size=hosting.UPLOAD_BYTES, **guard)
        worker = threading.Timer(_FIRST_PAGE_SECONDS, _take_jobs, [evenhand])  # later, or it would slow the first page
        worker.daemon = True
        worker.start()
        hosting.keep_deleting_expired(evenhand)


def _take_jobs(evenhand: Evenhand) -> None:
    try:
        evenhand.work()
    except BadInput as error:
        print(error, file=sys.stderr)


def access_options(host: str, login: str | None) -> dict[str, Any]:
    """Gradio's options for who may reach the page. Raises BadInput if other machines could, with no login."""
    if login:
        name, _, password = login.partition(":")
        if not name or not password:
            raise BadInput("EVENHAND_LOGIN must be name:password.")
        return {
            "auth": (name, password),
            "auth_message": "<h1>Evenhand</h1>Sign in with the name and password that its host set.",
        }
    if not _is_loopback(host):
        raise BadInput(f"Other machines could reach {host}, so it needs a login. Set EVENHAND_LOGIN=name:password.")
    # Without this, a web page could point its own domain at this address and read the workspace.
    names = ["localhost", "127.0.0.1", "[::1]", host]
    return {"app_kwargs": {"middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=names)]}}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def launch(site: Site, host: str, port: int | None, **options: Any) -> None:
    blocks = build(site).blocks
    theme = gr.themes.Default(primary_hue="teal", secondary_hue="teal", font=["system-ui", "sans-serif"])
    try:
        _, url, _ = blocks.launch(
            server_name=host,
            server_port=port,
            theme=theme.set(**_READABLE),
            css=web_file("fragments.css") + web_file("dashboard.css"),
            share=False,
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            mcp_server=False,
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
            **options,
        )
    except OSError as error:
        where = f"{host}, port {port}" if port else host
        raise BadInput(f"Could not listen on {where}. Choose another port with --port.") from error
    print(f"Evenhand is running at {url} (stop it with Ctrl+C).", flush=True)
