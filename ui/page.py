"""How tabs are wired: handlers get a Visit, views are refreshed when they are in sight, and jobs are polled."""

import html
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import gradio as gr

from evenhand.core.errors import plain_cause
from evenhand.job_progress import run_queued
from evenhand.task import Task
from evenhand.ui.job_bar import JobBar
from evenhand.ui.site import Site, Visit

Handler = Callable[..., Any]
Updates = dict[Any, Any]
_SAVE_FILE = (
    """(file) => { if (file) Object.assign(document.createElement("a"), {href: file.url, download: ""}).click() }"""
)


class When(IntEnum):
    """How often a view is refreshed. Each includes those before it."""

    OPENED = 0
    CHANGED = 1
    PROGRESS = 2


class Page:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.secret = gr.BrowserState(storage_key="evenhand-visitor", secret="evenhand")
        self.study = gr.Dropdown(label="Study", allow_custom_value=True, filterable=True, render=False, scale=2)
        self.bar = JobBar()
        self.tabs = gr.Tabs(render=False, overflow_behavior="wrap")
        self._file = gr.File(visible="hidden")
        self._open_tab, self._building = gr.State("targets"), ""
        self._pulses: list[tuple[str, When, gr.State]] = []
        self._signals: list[gr.State] = []
        self._later: list[Callable[[], object]] = []
        self._finished = False

    @contextmanager
    def tab(self, name: str, label: str) -> Iterator[None]:
        with gr.Tab(label, id=name) as tab:
            self._building = name
            yield
        self._building = ""
        self.change([tab.select], lambda visit: {}, opens=name, select=False)

    def on(
        self,
        triggers: Sequence[Any],
        handler: Handler,
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        **options: Any,
    ) -> Any:
        """Call `handler(visit, *inputs)`. A failure that the user can mend is shown as a message."""

        def call(secret: object, study: str | None, *values: Any) -> Any:
            if not secret:  # a widget's own event while the page loads; every view is refreshed once it has
                return gr.skip()
            with told():
                return handler(Visit(self.site, secret, study), *values)

        options = {"show_progress": "hidden", "api_visibility": "private"} | options
        return gr.on(list(triggers), call, [self.secret, self.study, *inputs], list(outputs), **options)

    def on_pick(self, source: gr.HTML, handler: Handler, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Call `handler(visit, key, *inputs)` when an item of a `pickable` is clicked."""

        def call(event: gr.EventData, secret: object, study: str | None, *values: Any) -> Any:
            with told():
                return handler(Visit(self.site, secret, study), str(event.key), *values)

        source.select(
            call, [self.secret, self.study, *inputs], outputs, show_progress="hidden", api_visibility="private"
        )

    def pulse(self, when: When, any_tab: bool = False) -> Any:
        """A trigger that fires this often while the tab being built is open. In the header, any tab will do."""
        state = self._signal()
        self._pulses.append(("" if any_tab else self._building, when, state))
        return state.change

    def _signal(self) -> gr.State:
        """Inside a tab, a state would fire `change` as the page loads. So `finish` puts these outside."""
        self._signals.append(gr.State("", render=False))
        return self._signals[-1]

    def after(self, *events: Any) -> Any:
        """A trigger that fires when one of these events succeeds. Their own `success` cannot join other triggers."""
        state = self._signal()
        for event in events:
            event.success(lambda: secrets.token_hex(4), None, state, show_progress="hidden", api_visibility="private")
        return state.change

    def view(
        self, when: When, handler: Handler, inputs: Sequence[Any], outputs: Sequence[Any], also: Sequence[Any] = ()
    ) -> None:
        self.on([self.pulse(when), *also], handler, inputs, outputs, trigger_mode="always_last")

    def render(self, when: When, inputs: Sequence[Any] = (), also: Sequence[Any] = ()) -> Callable[[Handler], None]:
        """A view whose widgets depend on what is stored, and so are built anew each time.

        Give each of its events a `key` that names its inputs. Without one, an event on its way is lost to a rebuild.
        """

        def register(handler: Handler) -> None:
            def call(secret: object, study: str | None, *values: Any) -> None:
                with told():
                    handler(Visit(self.site, secret, study), *values)

            gr.render([self.secret, self.study, *inputs], [self.pulse(when), *also], show_progress="hidden")(call)

        return register

    def change(
        self,
        triggers: Sequence[Any],
        handler: Callable[..., Updates | None],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        when: When = When.OPENED,
        opens: str | None = None,
        select: bool = True,
        runs_jobs: bool = False,
        key: tuple[str, ...] | None = None,
    ) -> None:
        """Like `on`, for a handler that changes what is stored. Then refresh the views, or open another tab."""

        def call(visit: Visit, tab: str, *values: Any) -> Updates:
            updates = handler(visit, *values) or {}
            moved = {self.tabs: gr.Tabs(selected=opens)} if opens and select else {}
            return self._refreshed(visit, opens or tab, when) | {self._open_tab: opens or tab} | moved | updates

        def wire() -> None:
            shared = [self._open_tab, self.tabs, *self._shared_outputs()]
            event = self.on(
                triggers, call, [self._open_tab, *inputs], [*shared, *outputs], trigger_mode="always_last", key=key
            )
            if runs_jobs and self.site.demo:
                self.on([self.after(event)], lambda visit: run_queued(visit.workspace), trigger_mode="multiple")

        if self._finished:
            wire()
        else:
            self._later.append(wire)

    def job(self, button: gr.Button, task: Callable[..., Task], inputs: Sequence[Any] = (), resets: Any = None) -> None:
        """`resets` is a chooser that goes back to following the latest result."""

        def start(visit: Visit, *values: Any) -> Updates:
            self.site.submit(visit.workspace, task(visit, *values))
            return {resets: resets.value} if resets else {}

        self.change([button.click], start, inputs, [resets] if resets else [], When.CHANGED, runs_jobs=True)

    def download(self, button: gr.Button, write: Callable[..., Path], inputs: Sequence[Any] = ()) -> None:
        """`write(visit, folder, *inputs)` makes a file in the folder, and the browser saves it."""

        def make(visit: Visit, *values: Any) -> str:
            with tempfile.TemporaryDirectory() as folder:
                file = write(visit, Path(folder), *values)
                # Gradio serves its cache to whoever knows the path, so the path is a secret.
                (served := Path(self._file.GRADIO_CACHE) / secrets.token_hex(20)).mkdir(parents=True)
                self._file.temp_files.add(path := str(shutil.move(file, served)))
                return path

        self.on([button.click], make, inputs, [self._file]).success(None, self._file, js=_SAVE_FILE)

    def unless_demo(self, component: Callable[[], Any], fixed: Any = None) -> Any:
        """A hidden input can still be set over HTTP, so the demo gets a constant that stays on the server."""
        return gr.State(fixed) if self.site.demo else component()

    def finish(self) -> None:
        """Wire what had to wait until every view was known."""
        bar = self.bar
        self.change([bar.cancel.click], bar.cancel_job, when=When.CHANGED)
        self.change([bar.resume.click], bar.resume_job, when=When.CHANGED, runs_jobs=True)
        self.change([bar.dismiss.click], bar.dismiss_job, when=When.CHANGED)
        self.on([bar.timer.tick], self._poll, [self._open_tab, bar.seen], self._shared_outputs())
        self._finished = True
        for wire in self._later:
            wire()
        for state in self._signals:
            state.render()

    def _shared_outputs(self) -> list[Any]:
        return [*self.bar.outputs, *(state for _, _, state in self._pulses)]

    def _refreshed(self, visit: Visit, tab: str, when: When) -> Updates:
        due = [state for owner, often, state in self._pulses if owner in ("", tab) and often >= when]
        return self.bar.updates(visit) | dict.fromkeys(due, secrets.token_hex(4))

    def _poll(self, visit: Visit, tab: str, seen: tuple[str, str]) -> Updates:
        updates = self.bar.updates(visit)
        jobs, progress = updates[self.bar.seen]
        if (jobs, progress) == seen:
            return updates
        return self._refreshed(visit, tab, When.PROGRESS if jobs == seen[0] else When.CHANGED) | updates


@contextmanager
def told() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (cause := plain_cause(error)):
            raise
        raise gr.Error(html.escape(cause), duration=15, title="Not done", print_exception=False) from None


def inform(text: str, title: str = "Done") -> None:
    gr.Info(html.escape(text), title=title)
