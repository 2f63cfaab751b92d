"""How the page is wired.

A screen draws itself from what is stored. Anything that changes what is stored is a widget's event or an `Action`.
After either, the sidebar and the open screen are drawn again.
"""

import html
import inspect
import logging
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, ClassVar, Literal, TypeVar
from urllib.parse import parse_qs, urlencode

import gradio as gr

from evenhand.api import BadInput, JobStatus, plain_cause, screens
from evenhand.ui import bridge
from evenhand.ui.action import actions_in
from evenhand.ui.sidebar import Sidebar
from evenhand.ui.site import EXPIRED, Site
from evenhand.ui.state import BrowserTab, Choice, ScreenName
from evenhand.ui.visit import Visit
from evenhand.ui.waiting import go_on
from evenhand.ui.widgets import Updates

log = logging.getLogger(__name__)
Widget = TypeVar("Widget")
Occasion = Literal["opened", "changed", "progress"]
_FORGOTTEN = "Evenhand was restarted, or this page was asleep for too long. Your last click was not carried out."
_PRIVATE: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


class Screen:
    """One screen. Its `__init__` creates its widgets and wires their events. Its actions lie in the same module.

    `parent` is the tab that it lies beneath, if any. A `live` screen is drawn again as a job makes progress.
    """

    name: ClassVar[ScreenName]
    title: ClassVar[str]
    parent: ClassVar[str | None] = None
    live: ClassVar[bool] = False

    def __init__(self, page: "Page") -> None:
        self.page = page
        self.outputs: list[Any] = []
        self.controls: dict[Choice[Any], Any] = {}

    def output(self, widget: Widget) -> Widget:
        """Declare a widget that `show` may update."""
        self.outputs.append(widget)
        return widget

    def control(self, choice: Choice[Any], widget: Any) -> Any:
        """Declare a widget whose value is kept as a choice. Changing it draws the screen again."""
        widget.value = choice.default(self.page.site)
        self.controls[choice] = self.output(widget)
        return widget

    def show(self, visit: Visit) -> Updates:
        """What its outputs should hold now, by widget."""
        return {}

    def on_opening(self, visit: Visit) -> Updates:
        """What is set only when it is opened, since at other times that could undo what is being typed."""
        return {widget: visit.choices.get(choice) for choice, widget in self.controls.items()}

    def draw(self, visit: Visit, occasion: Occasion) -> Updates:
        return (self.on_opening(visit) if occasion == "opened" else {}) | self.show(visit)


class Page:
    """The page can call only the actions of these screens' modules, and of the `others`."""

    def __init__(
        self, blocks: gr.Blocks, site: Site, screens: Sequence[type[Screen]], others: Sequence[ModuleType]
    ) -> None:
        self.blocks, self.site, self._kinds = blocks, site, {kind.name: kind for kind in screens}
        self.screens: dict[ScreenName, Screen] = {}
        modules = [*filter(None, map(inspect.getmodule, screens)), *others]
        self.actions = {action.name: action for module in modules for action in actions_in(module)}
        self.secret = gr.BrowserState(storage_key="evenhand-visitor", secret="evenhand")
        self.rater = gr.BrowserState("", storage_key="evenhand-rater", secret="evenhand")
        self._context = [self.secret, self.rater, gr.State(BrowserTab())]
        # A change of its signal has a screen drawn again, in a request of its own.
        self._signals = {name: gr.State(("opened", "")) for name in self._kinds}
        self._work = gr.State("")
        self._bus = bridge.Bus()
        self.sidebar = Sidebar()
        parents = dict.fromkeys([None, *(kind.parent for kind in screens)])
        self.tabs = {parent: gr.Tabs(render=False, overflow_behavior="wrap") for parent in parents}
        self._frame = [*self.sidebar.outputs, self._bus.component, self._work]
        self._frame += [*self.tabs.values(), *self._signals.values()]

    def _visit(self, secret: object, rater: object, tab: BrowserTab) -> Visit:
        # Earlier releases left "me" in every browser.
        name = rater.strip() if isinstance(rater, str) and rater.casefold() != "me" else ""
        return Visit(self.site, secret, tab, name or os.environ.get("EVENHAND_RATER", "").strip())

    def _cut_off(self, visit: Visit) -> Updates | None:
        """The reply to a page whose study is no longer known. Going on would change whichever study is the latest."""
        if visit.tab.workspace is None:
            return self._bus.send(bridge.Reply(answers=True, cut_off=EXPIRED if self.site.demo else _FORGOTTEN))
        with suppress(BadInput):  # a demo that has filled up since
            if visit.tab.workspace is visit.evenhand:
                return None
        return self._bus.send(bridge.Reply(answers=True, cut_off=EXPIRED))

    def _event_function(
        self, handler: Callable[..., Updates | None], finish: Callable[[Visit, Updates], Updates]
    ) -> Callable[..., Updates]:
        """What Gradio calls. `finish` makes the response of the handler's updates, which are none if it refused."""

        def call(secret: object, rater: object, tab: BrowserTab, *values: Any) -> Updates:
            if not secret:  # a widget's own event, before the page has loaded
                return gr.skip()
            visit, updates = self._visit(secret, rater, tab), None
            if cut_off := self._cut_off(visit):
                return cut_off
            with handling(visit):
                updates = handler(visit, *values)
            return finish(visit, updates or {}) or gr.skip()

        return call

    def on(
        self,
        triggers: Sequence[Any],
        handler: Callable[..., Updates | None],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        **options: Any,
    ) -> None:
        """Have widgets' events call `handler(visit, *inputs)`, which may return updates of `outputs`."""

        def redrawn(visit: Visit, updates: Updates) -> Updates:
            return self._redrawn(visit, "changed") | updates

        call = self._event_function(handler, redrawn)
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
        call = self._event_function(handler, lambda visit, updates: {} if visit.outdated else updates)
        options = _PRIVATE | {"trigger_mode": "always_last"} | options
        gr.on(
            list(triggers),
            call,
            [*self._context, *inputs],
            list(dict.fromkeys([*outputs, self._bus.component])),
            **options,
        )

    def add(self, kind: type[Screen], selected_by: Sequence[gr.Tab]) -> None:
        """Build a screen here. It is drawn when one of these tabs is selected, signalled, or a control changes."""
        screen = self.screens[kind.name] = kind(self)
        signal = self._signals[kind.name]
        outputs = screen.outputs

        def selected(visit: Visit) -> Updates:
            visit.tab.screen = kind.name
            # A tab with screens beneath it always opens on its first.
            first = {self.tabs[kind.parent]: gr.Tabs(selected=kind.name)} if kind.parent else {}
            return screen.draw(visit, "opened") | first | self._reply(visit)

        selects, by_the_user = [tab.select for tab in selected_by], bridge.only_if_the_user_chose(selected_by)
        self.view(selects, selected, [], [*outputs, self.tabs[kind.parent]], js=by_the_user)
        self.view([signal.change], lambda visit, given: screen.draw(visit, given[0]), [signal], outputs)
        for choice, widget in screen.controls.items():
            # A text box tells of input only when a key is pressed, which dictation and autofill never do.
            edited = widget.change if isinstance(widget, gr.Textbox) else widget.input
            self.view([edited], _chooser(screen, choice), [widget], outputs)

    def finish(self) -> None:
        """Wire what belongs to no screen."""
        inputs = [*self._context, gr.Textbox(visible=False)]
        self.blocks.load(self._arrive, inputs, [*self._frame, self.secret], js=bridge.ADD_THE_ADDRESS, **_PRIVATE)
        self._bus.requested(self._act, self._context, [*self._frame, self.rater], trigger_mode="multiple", **_PRIVATE)
        self.view([self.sidebar.timer.tick], self._poll, [], self._frame, trigger_mode="once")
        self.view(
            [self._work.change], lambda visit: visit.evenhand.work() or {}, [], [self._work], trigger_mode="multiple"
        )

    def _arrive(self, secret: object, rater: object, tab: BrowserTab, address: str | None) -> Updates:
        """The address names the study and the screen, so that each browser tab comes back to its own."""
        wanted = {name: values[0] for name, values in parse_qs((address or "").lstrip("#")).items()}
        visit = self._visit(secret or secrets.token_hex(24), rater, tab)
        with handling(visit):
            known = {str(study_id): study_id for study_id in screens.study_names(visit.evenhand)}
            if "study" in wanted and wanted["study"] not in known:
                expired = self.site.demo and secret and not known
                gr.Info(EXPIRED if expired else "The study at this address is gone, so another is shown.", 15)
            tab.workspace = visit.evenhand
            visit.switch_to(known.get(wanted.get("study", "")))
            visit.open(next((name for name in self._kinds if name == wanted.get("screen")), "start"))
            self.sidebar.warm_up(visit)
            return self._redrawn(visit, "opened") | {self.secret: visit.secret}
        return {self.secret: visit.secret}

    def _act(self, event: gr.EventData, secret: object, rater: object, tab: BrowserTab) -> Updates:
        visit, request, error = self._visit(secret, rater, tab), bridge.Request.of(event), None
        if cut_off := self._cut_off(visit):
            return cut_off
        visit.form, named_before = request.form, visit.rater
        try:
            if request.action not in self.actions:
                raise BadInput("That cannot be done here.")
            with self.site.request():
                self.actions[request.action](**request.args).run(visit)
        except Exception as failure:  # the page waits for an answer, so even a fault of ours must give one
            if not (error := plain_cause(failure)):
                log.error("An action failed", exc_info=failure)
                error = f"Evenhand failed through a fault of its own. {type(failure).__name__}: {failure}"
            visit.dialog, visit.download, visit.opened = None, None, True
            if not request.in_dialog:  # a message would lie beneath an open dialog
                warn(error)
        if visit.dialog and not visit.opened and not visit.changed:
            return self._reply(visit, answers=True)
        named = {self.rater: visit.rater} if visit.rater != named_before else {}
        return self._redrawn(visit, "changed", answers=True, error=error) | named

    def _poll(self, visit: Visit) -> Updates:
        seen, following = visit.seen, visit.tab.view.following
        jobs, progress = self.sidebar.job_marks(visit)
        if following and following.job not in jobs:
            visit.tab.view.following = None
            if visit.tab.screen == following.screen:
                _after_following(visit, visit.evenhand.job(following.job).status, following.then)
        if seen.jobs and not jobs:
            self.sidebar.warm_up(visit)
        if jobs != seen.jobs or visit.opened:
            return self._redrawn(visit, "changed")
        moved, seen.progress = progress != seen.progress, progress
        live = self._signal(visit, "progress") if moved and self._kinds[visit.tab.screen].live else {}
        return self.sidebar.job_updates(visit) | live

    def _redrawn(self, visit: Visit, occasion: Occasion, answers: bool = False, error: str | None = None) -> Updates:
        """The sidebar, and the signal that has the open screen drawn again."""
        visit.catch_up()
        with suppress(BadInput):  # a study that was deleted elsewhere gives way to the latest
            visit.study  # noqa: B018
        if visit.tab.screen not in self._kinds:  # the demo lacks some
            visit.open("start")
        updates = self.sidebar.updates(visit) | self._signal(visit, "opened" if visit.opened else occasion)
        if visit.opened:
            parent = self._kinds[visit.tab.screen].parent
            updates[self.tabs[None]] = gr.Tabs(selected=f"{parent} tab" if parent else visit.tab.screen)
            if parent:
                updates[self.tabs[parent]] = gr.Tabs(selected=visit.tab.screen)
        if any(job.state == "queued" for job in visit.evenhand.jobs()):
            updates[self._work] = secrets.token_hex(4)
        return updates | self._reply(visit, answers, error)

    def _signal(self, visit: Visit, occasion: Occasion) -> Updates:
        return {self._signals[visit.tab.screen]: (occasion, secrets.token_hex(4))}

    def _reply(self, visit: Visit, answers: bool = False, error: str | None = None) -> Updates:
        address = "#" + urlencode({"study": visit.tab.view.study_id or "", "screen": visit.tab.screen})
        return self._bus.send(bridge.Reply(address, visit.dialog, error, visit.download, answers))


def _chooser(screen: Screen, choice: Choice[Any]) -> Callable[[Visit, Any], Updates]:
    def choose(visit: Visit, value: Any) -> Updates:
        if value == visit.choices.get(choice):
            return {}
        visit.choices.go_to_first_pages()
        visit.choices.set(choice, value)
        return screen.draw(visit, "changed")

    return choose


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


def _after_following(visit: Visit, job: JobStatus, then: ScreenName) -> None:
    """Show what a job made, or the labels that it has stopped to wait for."""
    if job.state == "done":
        visit.open(then)
    elif (run := screens.waiting_run(visit.evenhand, job)) and run.labels_awaited:
        go_on(run.number).run(visit)
