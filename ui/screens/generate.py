"""Generate: start a run, and look through its images by prompt, beside the baseline's."""

from collections.abc import Iterator, Sequence
from typing import Any

import gradio as gr

from evenhand.api import BadInput, ImageFilter, Run, Selection
from evenhand.api.display import Picture, fragment, spaced
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    among,
    chooser,
    count,
    form_row,
    inform,
    line,
    main_button,
    offer,
    offer_runs,
    page_of,
    panel,
    whole_number,
)

_PROMPTS_A_PAGE, _IMAGES_A_PROMPT, _IMAGES_OF_A_LONE_PROMPT = 4, 20, 60
_N = "Images per prompt"
_SETTLES = " Each prompt stops once its verdict is certain."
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
            self._method = self.control("method", chooser("Method", scale=4, min_width=260))
            self._n = self.control("n", count(_N, 16 if page.site.demo else 100))
            self._start = start = self.output(main_button("Generate"))
        self._forecast = self.output(panel(elem_id="forecast"))
        self._trial = self.output(panel(elem_id="trial"))
        with self.output(form_row()) as self._filters:
            self._run = self.control("run", chooser("Run", scale=2))
            self.control("images search", line("Prompt contains"))
            self._attribute = self.control("attribute", chooser("Attribute"))
            self._perceived = self.control("perceived", chooser("Seen as"))
            self._asked = self.control("asked", chooser("Asked for"))
            self.control(
                "only", gr.Dropdown(["All images", _BOXES, *_ONLY], label="Show", filterable=False, min_width=150)
            )
        self._gallery = self.output(panel(elem_id="images"))
        page.on([start.click], _generate, [self._method, self._n])
        page.action("accept the trial", _accept_the_trial)

    def show(self, visit: Visit) -> Updates:
        method = visit.method()
        methods = [
            (
                each.title
                + " (recommended)" * each.recommended
                + " (not for this model)" * bool(each.cannot_run_on(visit.source)),
                name,
            )
            for name, each in visit.evenhand.methods().items()
        ]
        updates = {
            self._method: offer(methods, method.method),
            self._start: gr.Button(interactive=not method.cannot_run_on(visit.source)),
            self._trial: _trial(visit),
            self._forecast: fragment(
                "screens.forecast",
                self._forecast_text(visit),
                method.advice + _SETTLES * _stops_when_settled(visit),
                "run options",
            ),
        }
        if not (run := visit.run):
            return updates | {self._filters: gr.Row(visible=False), self._gallery: _empty(visit)}

        attribute = among(list(run.attributes), visit.chosen("attribute"))
        everything = run.select(ImageFilter(attribute=attribute))
        seen_as = [("Anything", ""), *((spaced(value), value) for value in everything.values)]
        asked_for = [("Anything", ""), *((group, group) for group in everything.groups)]
        where = {
            "attribute": attribute,
            "perceived": among(["", *everything.values], visit.chosen("perceived")) or None,
            "asked": among(["", *everything.groups], visit.chosen("asked")) or None,
            **_ONLY.get(visit.chosen("only"), {}),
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
            n = whole_number(visit.chosen("n", self.controls["n"][1]), _N)
            return str(
                visit.study.forecast([visit.method()], visit.prompts, visit.study.setup.targets, n, **_shared(visit))
            )
        except BadInput as error:
            return str(error)


def _shared(visit: Visit) -> dict[str, Any]:
    """What a forecast and the run itself are both given."""
    chosen = {"baseline": visit.chosen("baseline", True), "seed": visit.chosen("seed", 0)}
    return chosen | {"models": visit.source, "labeller": visit.judge}


def _stops_when_settled(visit: Visit) -> bool:
    return bool(visit.chosen("until settled", True) and visit.judge and not visit.method().steers)


def _generate(visit: Visit, method: str, n: int | None) -> None:
    visit.choose({"method": method, "n": n})
    visit.require_seen_setup()
    targets = visit.study.setup.targets
    if visit.tries_the_model_first(len(visit.prompts) * whole_number(n, _N), visit.prompts[0]):
        return
    settles = _stops_when_settled(visit)
    visit.study.audit(
        visit.prompts, targets, whole_number(n, _N), method=visit.method(), until_settled=settles, **_shared(visit)
    )
    visit.choose({"run": 0, "present target": False})


def _trial(visit: Visit) -> str:
    trial = visit.source.is_unfamiliar and visit.evenhand.trial(visit.source)
    return fragment("screens.trial", trial, list(map(Picture.of, trial.images()))) if trial else ""


def _accept_the_trial(visit: Visit) -> None:
    if trial := visit.evenhand.trial(visit.source):
        visit.study.setup.set_source(trial.confirmed)
        inform("The study now uses these settings. Press Generate.")


def _empty(visit: Visit) -> str:
    if any(job.active and job.study_id == visit.study.id for job in visit.evenhand.jobs()):
        return fragment("screens.empty", "The models are loading. The first images will appear here.")
    if visit.study.setup.prompts:
        return fragment("screens.empty", "No images yet. Choose a method, and press Generate.")
    return fragment("screens.empty", "No images yet, and no prompts to draw.", "prompts", "Add prompts")


def _gallery(visit: Visit, run: Run, where: dict[str, Any]) -> str:
    """A block for each prompt. The baseline asked for nothing, so it is left out when the filter is about that."""
    wanted = ImageFilter(search=visit.chosen("images search"), **where)
    baseline = None if wanted.asked or wanted.obeyed is not None else run.baseline
    own = run.select(wanted)
    sides = [(run, own)]
    if baseline and wanted.perceived in (None, *baseline.select(ImageFilter(attribute=wanted.attribute)).values):
        sides.insert(0, (baseline, baseline.select(wanted)))
    prompts = list(dict.fromkeys(prompt for _, selection in reversed(sides) for prompt in selection.prompts))
    page = page_of(prompts, visit.chosen("images page"), _PROMPTS_A_PAGE)
    most = (_IMAGES_OF_A_LONE_PROMPT if len(prompts) == 1 else _IMAGES_A_PROMPT) // len(sides)
    boxes = visit.chosen("only") == _BOXES
    columns = [_column(each, selection, page.items, where, most, boxes) for each, selection in sides]
    blocks = list(zip(page.items, zip(*columns, strict=True), strict=True))
    return fragment("screens.gallery", blocks, page, run.notes, run.status != "running")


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
            "pictures": run.pictures(shown, () if prompt in counts_everyone else selection.labels(shown), boxes),
        }
