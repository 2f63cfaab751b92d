"""The bridge to Gradio: everything that the dashboard needs of it beyond its documented API.

assets/web/bridge.js is the half that runs in the browser. tests/ui/test_bridge.py fails if Gradio changes any of it.
"""

import json
import secrets
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote

from evenhand.render.markup import web_file


class _SkipStubs(SourceFileLoader):
    """Spares Gradio's import the rewriting of its own type stubs, which takes most of a second on every start."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "gradio.component_meta" and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = cls(name, spec.origin)
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["create_or_modify_pyi"] = lambda *_: None


sys.meta_path.insert(0, _SkipStubs)

import gradio as gr  # noqa: E402

# Without the option, Gradio ends the session of everyone who shares the login.
SIGN_OUT = "logout?all_session=false"
# Scripts that an event runs first, to change the inputs that it sends.
ADD_THE_ADDRESS = "(secret, rater, tab) => [secret, rater, tab, location.hash]"


def only_if_the_user_chose(tabs: Sequence[gr.Tab]) -> str:
    """A script that blanks an event's first input unless the user chose one of these tabs.

    Gradio also says that a tab is selected when the page or the server did it.
    """
    ids = json.dumps([tab.id for tab in tabs])
    return f"(first, ...rest) => [window.userChoseTab?.({ids}) ? first : null, ...rest]"


def open_dropdown(**options: Any) -> gr.Dropdown:
    """A list that cannot be typed into, and whose value Gradio does not check against choices that may be stale."""
    box = gr.Dropdown(allow_custom_value=True, interactive=True, **options)
    box.filterable = False  # the constructor refuses this beside `allow_custom_value`
    return box


@dataclass(frozen=True)
class Request:
    """A click or a form in the page's own HTML."""

    action: str
    args: dict[str, Any]
    form: dict[str, str]
    in_dialog: bool

    @classmethod
    def of(cls, event: gr.EventData) -> "Request":
        return cls(event.action, event.args, event.form, event.in_dialog)


@dataclass(frozen=True)
class Reply:
    """What the page is to do. One that `answers` ends the request that the page is waiting for.

    `cut_off` says why the page can do nothing more until it is reloaded.
    """

    address: str | None = None
    dialog: str | None = None
    error: str | None = None
    download: Path | None = None
    answers: bool = False
    cut_off: str | None = None


class Bus:
    """Carries requests from the page's own HTML to the server, and replies back, through one hidden component."""

    def __init__(self) -> None:
        self.component = gr.HTML(
            "{}",
            html_template='<dialog aria-labelledby="eh-dialog-title"></dialog>',
            js_on_load="".join(map(web_file, ("page.js", "boxes.js", "bridge.js"))),
            apply_default_css=False,
            elem_id="page-bus",
        )
        self.requested = self.component.select

    def send(self, reply: Reply) -> dict[Any, str]:
        """The update that delivers a reply."""
        download = reply.download and self._serve(reply.download)
        # The page hears only of a value that differs from the last.
        return {self.component: json.dumps(asdict(reply) | {"download": download, "fresh": secrets.token_hex(4)})}

    def _serve(self, file: Path) -> str:
        """Move a file into Gradio's cache, and return its address. Whoever knows that can fetch it, so it is secret."""
        folder = Path(self.component.GRADIO_CACHE) / secrets.token_hex(20)
        folder.mkdir(parents=True)
        served = str(shutil.move(file, folder))
        self.component.temp_files.add(served)  # so that Gradio deletes it in time
        shutil.rmtree(file.parent)
        return f"gradio_api/file={quote(served)}"
