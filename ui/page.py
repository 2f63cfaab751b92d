"""How the page is wired.

A screen draws itself from what is stored. Anything that changes what is stored is an action: a Gradio event, or a click
or form in the page's HTML, which assets/web/page.js sends here. After an action the sidebar and the open screen are
drawn again.
"""

import html
import json
import logging
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qs, quote, urlencode

import gradio as gr

from evenhand.api import BadInput, plain_cause
from evenhand.api.display import web_file
from evenhand.ui.sidebar import Sidebar
from evenhand.ui.site import Site
from evenhand.ui.visit import DEFAULT_RATER, BrowserTab, Visit

log = logging.getLogger(__name__)
Updates = dict[Any, Any]
Occasion = Literal["opened", "changed", "progress"]
_PRIVATE: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


class Screen:
    """One screen. Its `__init__` creates its components and wires its actions.

    `parent` is the tab that it lies beneath, if any. A `live` screen is drawn again as a job makes progress.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    parent: ClassVar[str | None] = None
    live: ClassVar[bool] = False

    def __init__(self, page: "Page") -> None:
        self.page = page
        self.outputs: list[Any] = []
        self.controls: dict[str, tuple[Any, Any]] = {}

    def output(self, component: Any) -> Any:
        """Declare a component that `show` may update."""
        self.outputs.append(component)
        return component

    def control(self, choice: str, component: Any) -> Any:
        """Declare a control whose value is kept as a choice. Changing it draws the screen again."""
        self.controls[choice] = self.output(component), component.value
        return component

    def show(self, visit: Visit) -> Updates:
        """What its outputs should hold now, by component."""
        return {}

    def on_opening(self, visit: Visit) -> Updates:
        """What is set only when it is opened, since at other times that could undo what is being typed."""
        return {component: visit.chosen(choice, default) for choice, (component, default) in self.controls.items()}

    def draw(self, visit: Visit, occasion: Occasion) -> Updates:
        return (self.on_opening(visit) if occasion == "opened" else {}) | self.show(visit)


class Page:
    def __init__(self, site: Site, screens: Sequence[type[Screen]]) -> None:
        self.site, self._kinds = site, {kind.name: kind for kind in screens}
        self._actions: dict[str, Callable[..., object]] = {"open": self._open, "turn": _turn}
        self.secret = gr.BrowserState(storage_key="evenhand-visitor", secret="evenhand")
        self.rater = gr.BrowserState(DEFAULT_RATER, storage_key="evenhand-rater", secret="evenhand")
        self._tab = gr.State(BrowserTab())
        # A change of its signal has a screen drawn again, in a request of its own.
        self._signals = {name: gr.State(("opened", "")) for name in self._kinds}
        self._work = gr.State("")
        self._bus = gr.HTML(
            "{}",
            html_template='<dialog aria-labelledby="eh-dialog-title"></dialog>',
            js_on_load=web_file("page.js"),
            apply_default_css=False,
            elem_id="page-bus",
        )
        self.sidebar = Sidebar()
        parents = dict.fromkeys([None, *(kind.parent for kind in screens)])
        self.tabs = {parent: gr.Tabs(render=False, overflow_behavior="wrap") for parent in parents}
        self._context = [self.secret, self.rater, self._tab, self.sidebar.study]
        self._frame = [*self.sidebar.outputs, self._bus, self._work, *self.tabs.values(), *self._signals.values()]

    def _visit(self, secret: object, rater: object, tab: BrowserTab, study: object) -> Visit:
        name = rater.strip() if isinstance(rater, str) else ""
        return Visit(self.site, secret, tab, int(str(study)) if str(study).isdigit() else None, name or DEFAULT_RATER)

    def action(self, name: str, handler: Callable[..., object]) -> None:
        """Have `act(name, **args)` in the page's HTML call `handler(visit, **args)`, with `form=` if it is a form."""
        self._actions[name] = handler

    def on(
        self,
        triggers: Sequence[Any],
        handler: Callable[..., Updates | None],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        **options: Any,
    ) -> None:
        """Have Gradio events call the action `handler(visit, *inputs)`, which may return updates of `outputs`."""

        def call(*values: Any) -> Updates:
            if not values[0]:  # a widget's own event, before the page has loaded
                return gr.skip()
            visit, updates = self._visit(*values[:4]), None
            with handling(visit):
                updates = handler(visit, *values[4:])
            return self._redrawn(visit, "changed") | (updates or {})

        gr.on(list(triggers), call, [*self._context, *inputs], [*self._frame, *outputs], **_PRIVATE | options)

    def view(
        self,
        triggers: Sequence[Any],
        handler: Callable[..., Updates],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        **options: Any,
    ) -> None:
        """Like `on`, for a handler that changes nothing stored, so that nothing else need be drawn again."""

        def call(*values: Any) -> Updates:
            if values[0]:
                with handling(visit := self._visit(*values[:4])):
                    return handler(visit, *values[4:]) or gr.skip()
            return gr.skip()

        options = _PRIVATE | {"trigger_mode": "always_last"} | options
        gr.on(list(triggers), call, [*self._context, *inputs], list(outputs), **options)

    def add(self, kind: type[Screen], selected_by: Sequence[gr.Tab]) -> None:
        """Build a screen here. It is drawn when one of these tabs is selected, signalled, or a control changes."""
        screen, signal = kind(self), self._signals[kind.name]
        outputs = [*screen.outputs, self._bus]

        def selected(visit: Visit) -> Updates:
            visit.tab.screen = kind.name
            # A tab with screens beneath it always opens on its first.
            first = {self.tabs[kind.parent]: gr.Tabs(selected=kind.name)} if kind.parent else {}
            return screen.draw(visit, "opened") | first | {self._bus: self._reply(visit)}

        # Gradio also says that a tab is selected when the page or the server did it, which would undo their choice.
        ids = json.dumps([tab.id for tab in selected_by])
        by_the_user = f"(secret, ...rest) => [window.userChoseTab?.({ids}) ? secret : null, ...rest]"
        self.view([tab.select for tab in selected_by], selected, [], [*outputs, self.tabs[kind.parent]], js=by_the_user)
        self.view([signal.change], lambda visit, given: screen.draw(visit, given[0]), [signal], outputs)
        for choice, (component, _) in screen.controls.items():
            # A text box tells of input only when a key is pressed, which dictation and autofill never do.
            edited = component.change if isinstance(component, gr.Textbox) else component.input
            self.view([edited], _chooser(screen, choice), [component], outputs)

    def finish(self, blocks: gr.Blocks) -> None:
        """Wire what belongs to no screen."""
        address = gr.Textbox(visible=False)
        read_address = "(secret, rater, tab, study) => [secret, rater, tab, study, location.hash]"
        blocks.load(self._arrive, [*self._context, address], [*self._frame, self.secret], js=read_address, **_PRIVATE)
        self._bus.select(self._act, self._context, self._frame, trigger_mode="multiple", **_PRIVATE)
        self.view([self.sidebar.timer.tick], self._poll, [], self._frame, trigger_mode="once")
        self.view(
            [self._work.change], lambda visit: visit.evenhand.work() or {}, [], [self._work], trigger_mode="multiple"
        )

    def _arrive(self, secret: object, rater: object, tab: BrowserTab, _: object, address: str | None) -> Updates:
        """The address names the study and the screen, so that each browser tab comes back to its own."""
        wanted = {name: values[0] for name, values in parse_qs((address or "").lstrip("#")).items()}
        visit = self._visit(secret or secrets.token_hex(24), rater, tab, wanted.get("study"))
        with handling(visit):
            if visit.shown_study not in visit.evenhand.study_names():
                visit.switch_to(None)
            visit.open(wanted["screen"] if wanted.get("screen") in self._kinds else "start")
            self.sidebar.warm_up(visit)
            return self._redrawn(visit, "opened") | {self.secret: visit.secret}
        return {self.secret: visit.secret}

    def _act(self, event: gr.EventData, secret: object, rater: object, tab: BrowserTab, study: object) -> Updates:
        visit, request, error = self._visit(secret, rater, tab, study), event._data, None
        try:
            if request["name"] not in self._actions:
                raise BadInput("That cannot be done here.")
            form = {"form": request["form"]} if request["form"] else {}
            with self.site.request():
                self._actions[request["name"]](visit, **request["args"], **form)
        except Exception as failure:  # the page waits for an answer, so even a fault of ours must give one
            if not (error := plain_cause(failure)):
                log.error("An action failed", exc_info=failure)
                error = f"Evenhand failed through a fault of its own. {type(failure).__name__}: {failure}"
            visit.dialog, visit.download, visit.opened = None, None, True
            if not request["in_dialog"]:  # a message would lie beneath an open dialog
                warn(error)
        answer = {self._bus: self._reply(visit, answers=True, error=error)}
        only_looked = (
            visit.dialog and not visit.opened and not getattr(self._actions[request["name"]], "changes", False)
        )
        return answer if only_looked else self._redrawn(visit, "changed") | answer

    def _open(self, visit: Visit, screen: str) -> None:
        if screen in self._kinds:
            visit.open(screen)

    def _poll(self, visit: Visit) -> Updates:
        seen = visit.tab.seen if visit.study else {}
        jobs, progress = self.sidebar.job_marks(visit)
        if visit.tab.follows and visit.tab.follows[0] not in jobs:
            (job, screen, then), visit.tab.follows = visit.tab.follows, None
            if visit.tab.screen == screen and visit.evenhand.job(job).status.state == "done":
                visit.open(then)
        if jobs != seen.get("jobs") or visit.opened:
            return self._redrawn(visit, "changed")
        moved, seen["progress"] = progress != seen.get("progress"), progress
        live = self._signal(visit, "progress") if moved and self._kinds[visit.tab.screen].live else {}
        return self.sidebar.job_updates(visit) | live

    def _redrawn(self, visit: Visit, occasion: Occasion) -> Updates:
        """The sidebar, and the signal that has the open screen drawn again."""
        with suppress(BadInput):  # a study that was deleted elsewhere gives way to the latest
            visit.study  # noqa: B018
        updates = self.sidebar.updates(visit) | self._signal(visit, "opened" if visit.opened else occasion)
        if visit.opened:
            parent = self._kinds[visit.tab.screen].parent
            updates[self.tabs[None]] = gr.Tabs(selected=f"{parent} tab" if parent else visit.tab.screen)
            if parent:
                updates[self.tabs[parent]] = gr.Tabs(selected=visit.tab.screen)
        if any(job.state == "queued" for job in visit.evenhand.jobs()):
            updates[self._work] = secrets.token_hex(4)
        return updates | {self._bus: self._reply(visit)}

    def _signal(self, visit: Visit, occasion: Occasion) -> Updates:
        return {self._signals[visit.tab.screen]: (occasion, secrets.token_hex(4))}

    def _reply(self, visit: Visit, answers: bool = False, error: str | None = None) -> str:
        """What page.js is to do."""
        address = "#" + urlencode({"study": visit.tab.study_id or "", "screen": visit.tab.screen})
        reply = {"address": address, "dialog": visit.dialog, "error": error, "answers": answers}
        if visit.download:
            reply["download"], visit.download = self._served(visit.download), None
        return json.dumps(reply | {"fresh": secrets.token_hex(4)})

    def _served(self, file: Path) -> str:
        """Gradio serves its cache to whoever knows a path in it, so the path is a secret."""
        (folder := Path(self._bus.GRADIO_CACHE) / secrets.token_hex(20)).mkdir(parents=True)
        self._bus.temp_files.add(served := str(shutil.move(file, folder)))
        shutil.rmtree(file.parent)
        return f"gradio_api/file={quote(served)}"


def changes(handler: Callable[..., None]) -> Callable[..., None]:
    """Mark an action that changes what is stored although it leaves a dialog open."""
    handler.changes = True  # type: ignore[attr-defined]
    return handler


def _chooser(screen: Screen, choice: str) -> Callable[[Visit, Any], Updates]:
    def choose(visit: Visit, value: Any) -> Updates:
        if value == visit.chosen(choice, screen.controls[choice][1]):
            return {}
        first_pages = {name: 1 for name in visit.tab.choices if name.endswith(" page")}
        visit.choose(first_pages | {choice: value})
        return screen.draw(visit, "changed")

    return choose


def _turn(visit: Visit, choice: str, number: int) -> None:
    if choice == "round" or choice.endswith(" page"):
        visit.choose({choice: int(number)})


@contextmanager
def handling(visit: Visit) -> Iterator[None]:
    """One request. A failure that the user can mend is shown, and the controls go back to what is stored."""
    try:
        with visit.site.request():
            yield
    except Exception as error:
        if not (cause := plain_cause(error)):
            raise
        visit.opened = True
        warn(cause)


def warn(text: str) -> None:
    gr.Warning(html.escape(text), duration=15, title="Not done")
