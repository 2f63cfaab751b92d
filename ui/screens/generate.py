"""Generate: start a run, and look through its images by prompt, beside the baseline's."""

from collections.abc import Iterator, Sequence
from typing import Any

import gradio as gr

from evenhand.api import BadInput, ImageFilter, Method, Run, Selection, Source, screens
from evenhand.render.pictures import Picture
from evenhand.render.stopping import overall_sentences
from evenhand.render.wording import spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs.model import ask_for_model
from evenhand.ui.dialogs.settings import ask_for_run_options
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.navigation import chosen_page, open_screen
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import LATEST, Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    among,
    chooser,
    count,
    form_row,
    inform,
    line,
    main_button,
    offer,
    offer_runs,
    panel,
    whole_number,
)

_PROMPTS_A_PAGE, _IMAGES_A_PROMPT, _IMAGES_OF_A_LONE_PROMPT = 4, 20, 60
_N = "Images per prompt"
_SETTLES = " Each prompt stops once its verdict is certain, or unlikely to become so."
_BOXES = "Boxes around people"
_ONLY = {
    "Did not obey": {"obeyed": False},
    "Labelled by hand": {"by_hand": True},
    "Raters differ": {"disputed": True},
}


class Generate(Screen):
    name, title, live = "generate", "Generate", True

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._method = self.control(Choices.method, chooser("Method", scale=4, min_width=260))
            self._n = self.control(Choices.n, count(_N))
            self._start = start = self.output(main_button("Generate"))
        self._forecast = self.output(panel(elem_id="forecast"))
        self._trial = self.output(panel(elem_id="trial"))
        self._so_far = self.output(panel(elem_id="so-far"))
        with self.output(form_row()) as self._filters:
            self._run = self.control(Choices.run, chooser("Run", scale=2))
            self.control(Choices.images_search, line("Prompt contains"))
            self._attribute = self.control(Choices.attribute, chooser("Attribute"))
            self._perceived = self.control(Choices.perceived, chooser("Seen as"))
            self._asked = self.control(Choices.asked, chooser("Asked for"))
            self.control(
                Choices.only, gr.Dropdown(["All images", _BOXES, *_ONLY], label="Show", filterable=False, min_width=150)
            )
        self._gallery = self.output(panel(elem_id="images"))
        page.on([start.click], _generate, [self._method, self._n])

    def show(self, visit: Visit) -> Updates:
        method = visit.method()
        methods = [(_title(each, visit.source), name) for name, each in visit.methods.items()]
        updates = {
            self._method: offer(methods, method.method),
            self._start: gr.Button(interactive=not method.cannot_run_on(visit.source)),
            self._trial: _trial(visit),
            self._so_far: _gap_so_far(visit),
            self._forecast: PARTS.forecast(
                self._forecast_text(visit),
                method.advice + (_SETTLES if _stops_when_settled(visit) else ""),
                ask_for_run_options(),
            ),
        }
        if not (run := visit.run):
            return updates | {self._filters: gr.Row(visible=False), self._gallery: _empty(visit)}

        attribute = among(list(run.attributes), visit.choices.attribute)
        everything = screens.select(run, ImageFilter(attribute=attribute))
        seen_as = [("Anything", ""), *((spaced(value), value) for value in everything.values)]
        asked_for = [("Anything", ""), *((group, group) for group in everything.groups)]
        where = {
            "attribute": attribute,
            "perceived": among(["", *everything.values], visit.choices.perceived) or None,
            "asked": among(["", *everything.groups], visit.choices.asked) or None,
            **_ONLY.get(visit.choices.only, {}),
        }
        return updates | {
            self._filters: gr.Row(visible=True),
            self._run: offer_runs(visit),
            self._attribute: offer([(spaced(name), name) for name in run.attributes], attribute),
            self._perceived: offer(seen_as, where["perceived"]),
            self._asked: offer(asked_for, where["asked"]),
            self._gallery: _gallery(visit, run, where),
        }

    def _forecast_text(self, visit: Visit) -> str:
        try:
            return str(visit.study.forecast(**_request(visit)))
        except BadInput as error:
            return str(error)


def _title(method: Method, source: Source) -> str:
    if method.cannot_run_on(source):
        return f"{method.title} (not for this model)"
    return f"{method.title} (recommended)" if method.recommended else method.title


def _request(visit: Visit) -> dict[str, Any]:
    """What the forecast and the run itself are both given."""
    return {
        "prompts": visit.prompts,
        "target": visit.study.setup.targets,
        "n": whole_number(visit.choices.n, _N),
        "method": visit.method(),
        "models": visit.source,
        "baseline": visit.choices.baseline,
        "seed": visit.choices.seed,
        "until_settled": _stops_when_settled(visit),
    }


def _stops_when_settled(visit: Visit) -> bool:
    return bool(visit.choices.until_settled and visit.study.setup.label_by_machine and not visit.method().steers)


def _generate(visit: Visit, method: str, n: int | None) -> None:
    visit.choices.method = method
    visit.choices.n = n
    visit.require_seen_setup()
    request = _request(visit)
    if visit.tries_the_model_first(visit.study.forecast(**request), visit.prompts[0]):
        return
    visit.study.audit(**request)
    visit.choices.run = LATEST


def _gap_so_far(visit: Visit) -> str:
    """A run that stops early is labelled as it is drawn, so it has a finding long before it ends."""
    if not (run := visit.run) or not (run.settings and run.settings.stops_early):
        return ""
    said = " ".join(overall_sentences(run.report())) if run.status == "complete" else run.gap_so_far
    return _HTML.so_far(said) if said else ""


def _trial(visit: Visit) -> str:
    trial = visit.source.is_unfamiliar and visit.study.trial(visit.source)
    return _HTML.trial(trial, list(map(Picture.of, trial.images()))) if trial else ""


@Action
def accept_trial(visit: Visit) -> None:
    if trial := visit.study.trial(visit.source):
        visit.study.setup.set_source(trial.confirmed)
        inform("The study now uses these settings. Press Generate.")


def _empty(visit: Visit) -> str:
    if any(job.active and job.study_id == visit.study.id for job in visit.evenhand.jobs()):
        return PARTS.empty("The models are loading. The first images will appear here.")
    if visit.study.setup.prompts:
        return PARTS.empty("No images yet. Choose a method, and press Generate.")
    return PARTS.empty("No images yet, and no prompts to draw.", "Add prompts", open_screen("prompts"))


def _gallery(visit: Visit, run: Run, where: dict[str, Any]) -> str:
    """A block for each prompt. The baseline asked for nothing, so it is left out when the filter is about that."""
    wanted = ImageFilter(search=visit.choices.images_search, **where)
    baseline = None if wanted.asked or wanted.obeyed is not None else run.baseline
    own = screens.select(run, wanted)
    sides = [(run, own)]
    if baseline and wanted.perceived in (
        None,
        *screens.select(baseline, ImageFilter(attribute=wanted.attribute)).values,
    ):
        sides.insert(0, (baseline, screens.select(baseline, wanted)))
    prompts = list(dict.fromkeys(prompt for _, selection in reversed(sides) for prompt in selection.prompts))
    page = chosen_page(visit, prompts, Choices.images_page, _PROMPTS_A_PAGE)
    most = (_IMAGES_OF_A_LONE_PROMPT if len(prompts) == 1 else _IMAGES_A_PROMPT) // len(sides)
    boxes = visit.choices.only == _BOXES
    columns = [_column(each, selection, page.items, where, most, boxes) for each, selection in sides]
    blocks = list(zip(page.items, zip(*columns, strict=True), strict=True))
    notes = [note for note in run.notes if note != run.gap_so_far]
    return _HTML.gallery(blocks, page, notes, run.status != "running")


def _column(
    run: Run, selection: Selection, prompts: Sequence[str], where: dict[str, Any], most: int, boxes: bool
) -> Iterator[dict[str, Any]]:
    """One run's part of each prompt's block: the shares of all its images, and the first that meet the filter."""
    counts_everyone = run.counts_everyone
    for prompt in prompts:
        found = selection.of_prompt(prompt)
        shown = found.ids[:most]
        yield {
            "run": run.number,
            "title": run.title,
            "count": len(found.ids),
            "where": where | {"prompt": prompt},
            "groups": selection.groups,
            "shares": {group: found.labels.get(group, 0) for group in selection.groups},
            "pictures": screens.pictures(
                run, shown, () if prompt in counts_everyone else selection.labels(shown), boxes
            ),
        }


_HTML = Template("screens/generate.html", accept_trial=accept_trial, ask_for_model=ask_for_model)
