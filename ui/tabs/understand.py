"""Understand: what a concept is associated with, who its images show, and which objects appear."""

import json
from typing import Any

import gradio as gr

from evenhand import explaining
from evenhand.core.presets import DETR
from evenhand.explaining import ALL, KOSMOS, TOP, Explain, Explanation, Seen, Sightings
from evenhand.markup import fragment
from evenhand.pictures import pictures
from evenhand.reporting.wording import Table, percent, spaced
from evenhand.ui.charts.latents import associations
from evenhand.ui.page import Page, When
from evenhand.ui.site import Visit
from evenhand.ui.widgets import among, chart, chooser, count, intro, lines, offer, panel, pickable, plotted

_MOST_IMAGES = 60


def build(page: Page) -> None:
    intro(
        "Before you fix a bias, see what the model ties to a concept. This study's images of it are used if there "
        "are any."
    )
    detectors = [("DETR (light)", DETR), *([] if page.site.demo else [("Kosmos-2 (7 GB)", KOSMOS)]), ("Nothing", "")]
    with gr.Row(elem_classes="eh-form"):
        concept = gr.Textbox("A photo of a doctor", label="Concept", max_lines=1, scale=2)
        default = DETR if page.site.demo else explaining.default_detector()
        detector, n = (
            gr.Dropdown(detectors, value=default, label="Find objects with", filterable=False),
            count("Images", 32),
        )
        start = gr.Button("Explain", variant="primary")
    with gr.Accordion("Attributes to compare it with", open=False):
        words = gr.Textbox("\n".join(explaining.default_attributes()), label="One a line", lines=8, max_lines=8)
    with gr.Row():
        chosen, attribute = chooser("Finding", choices=[("The latest", 0)], value=0), chooser("Split the objects by")
    ranks = chart(elem_id="associations")
    with gr.Row():
        groups, objects = panel(elem_id="concept-groups"), pickable(elem_id="objects")
    images = panel(elem_id="sightings")

    page.job(start, _explain, [concept, words, detector, n], resets=chosen)
    page.view(
        When.CHANGED,
        _show,
        [chosen, attribute],
        [chosen, attribute, ranks, groups, objects, images],
        also=[chosen.input, attribute.input],
    )
    page.on_pick(objects, _sightings, [chosen], [images])


def _explain(visit: Visit, concept: str, words: str, detector: str, n: int) -> Explain:
    visit.save(aim=visit.setup.aim)  # so that its images are judged by the target on show
    chosen = {"concept": concept.strip(), "attributes": lines(words), "detector": detector or None, "n": n}
    return Explain.model_validate(chosen | {"study": visit.study.name, "models": visit.models})


def _finding(visit: Visit, number: int) -> Explanation:
    """They count up from 1, and 0 is the latest."""
    oldest_first = explaining.explanations(visit.workspace, visit.study)[::-1]
    return oldest_first[among(range(len(oldest_first) + 1), number) - 1]


def _show(visit: Visit, number: int, attribute: str | None) -> tuple[Any, ...]:
    known = explaining.explanations(visit.workspace, visit.study)
    choices = offer([("The latest", 0), *((found.concept, len(known) - i) for i, found in enumerate(known))], number)
    if not known:
        return choices, offer([], None), plotted(None), fragment("empty", "Type a concept and press Explain."), "", ""
    found = _finding(visit, number)
    runs = [Sightings(visit.workspace, visit.study, found, run).summary() for run in found.runs]
    names = list(dict.fromkeys(name for seen in runs for name in reversed(seen.groups)))
    name = among(names, attribute)
    objects = "".join(_objects(seen, name) for seen in runs) if found.detector else ""
    figure = plotted(associations(found.text, found.vision))
    return (
        choices,
        offer([(spaced(n), n) for n in names], name),
        figure,
        fragment("tables", list(map(_groups, runs))),
        objects,
        "",
    )


def _groups(seen: Seen) -> Table:
    rows = [
        ["" if i else spaced(name), spaced(group), percent(images / seen.images)]
        for name, counts in seen.groups.items()
        for i, (group, images) in enumerate(counts.items())
    ]
    return Table(
        f"Run {seen.run}, {seen.title}: perceived in {seen.images} images", ["Attribute", "Group", "Images"], rows
    )


def _objects(seen: Seen, attribute: str) -> str:
    columns = [
        (ALL, ALL, seen.images),
        *((attribute, group, size) for group, size in seen.groups.get(attribute, {}).items()),
    ]
    rows = []
    for shown in list(seen.objects[ALL][ALL])[:TOP]:
        shares = [(name, group, seen.objects[name][group].get(shown, 0) / size) for name, group, size in columns]
        rows.append(
            (
                shown,
                [(json.dumps([seen.run, name, group, shown]), share, f"{share:.0%}") for name, group, share in shares],
            )
        )
    if not rows:
        return fragment("empty", f"No object was found in run {seen.run}.")
    return fragment(
        "object_counts",
        f"Run {seen.run}, {seen.title}: objects",
        [f"{spaced(g)} ({size})" for _, g, size in columns],
        rows,
    )


def _sightings(visit: Visit, key: str, number: int) -> str:
    run, attribute, group, shown = json.loads(key)
    ids = Sightings(visit.workspace, visit.study, _finding(visit, number), run).images(attribute, group, shown)
    title = f"{shown}: {len(ids)} image(s) of run {run}" + ("" if group == ALL else f", seen as {spaced(group)}")
    return fragment(
        "gallery", title, pictures(visit.workspace, visit.workspace.store.images.get(ids[:_MOST_IMAGES]), {})
    )
