"""Understand: what a model ties to a concept, who its images show, and which objects appear with each group."""

from datetime import datetime

import gradio as gr

from evenhand.api import Explanation, Seen, hosting, screens
from evenhand.core.text import counted
from evenhand.render.wording import Linked, Table, percent, spaced
from evenhand.ui.action import Action
from evenhand.ui.charts.latents import TOP, associations
from evenhand.ui.dialogs.images import show_pictures
from evenhand.ui.markup import FRAGMENTS, PARTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    among,
    chart,
    chooser,
    count,
    form_row,
    intro,
    line,
    lines,
    main_button,
    offer,
    panel,
    plotted,
    whole_number,
)

_MOST_IMAGES = 64
_N = "Unsteered images"


class Understand(Screen):
    name, title, parent = "understand", "Understand a concept", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        intro("See what the model ties to a concept. It draws the unsteered images, unless the study has that many.")
        heavy = [] if page.site.demo else [("Kosmos-2 (7 GB)", hosting.KOSMOS)]
        detectors = [("DETR (0.2 GB)", hosting.DETR), *heavy, ("Nothing", "")]
        with form_row():
            concept = self.control(Choices.concept, line("Concept", scale=2))
            detector = self.control(
                Choices.detector, gr.Dropdown(detectors, label="Find objects with", filterable=False)
            )
            n = self.control(Choices.n_to_explain, count(_N))
            start = main_button("Explain")
        with gr.Accordion("Words to compare it with", open=False):
            words = self.control(Choices.concept_words, gr.Textbox(label="One a line", lines=6, max_lines=6))
        self._nothing = self.output(panel())
        with self.output(gr.Column(visible=False)) as self._found:
            with form_row():
                self._finding = self.control(Choices.explanation, chooser("Finding", scale=2))
                self._attribute = self.control(Choices.attribute, chooser("Split the objects by"))
            with gr.Row():
                self._ranks = [self.output(chart(min_width=300)) for _ in range(2)]
            with gr.Row():
                self._groups = self.output(panel(elem_id="concept-groups"))
                self._objects = self.output(panel(elem_id="objects"))
        page.on([start.click], _explain, [concept, words, detector, n])

    def show(self, visit: Visit) -> Updates:
        if not (known := _numbered(visit)):
            empty = PARTS.empty("Nothing is explained yet. Type a concept, and press Explain.")
            return {self._nothing: empty, self._found: gr.Column(visible=False)}
        number = among(list(known), visit.choices.explanation)
        found = known[number]
        runs = [seen for run in found.runs if (seen := visit.study.concept_images(found, run).summary()).images]
        names = list(dict.fromkeys(name for seen in runs for name in reversed(seen.groups)))
        attribute = among(names, visit.choices.attribute)
        titles = "Closest in the model's text encoder", "Closest in the images"
        charts = zip(self._ranks, titles, (found.text, found.vision), strict=True)
        return {
            self._nothing: "",
            self._found: gr.Column(visible=True),
            self._finding: offer([(_title(n, each), n) for n, each in known.items()], number),
            self._attribute: offer([(spaced(name), name) for name in names], attribute),
            **{place: plotted(associations(title, ranked)) for place, title, ranked in charts},
            self._groups: "".join(FRAGMENTS.table(_groups(seen, found), seen.run) for seen in runs),
            self._objects: "".join(_objects(seen, attribute, number) for seen in runs if found.detector),
        }


def _numbered(visit: Visit) -> dict[int, Explanation]:
    """The newest first, counting up from 1 for the oldest."""
    newest_first = visit.study.explanations()
    return {len(newest_first) - i: found for i, found in enumerate(newest_first)}


def _title(number: int, found: Explanation) -> str:
    when = f", {datetime.fromtimestamp(found.created):%d %b %H:%M}" if found.created else ""
    return f"{number}. {found.concept} ({found.source.name}{when})"


def _explain(visit: Visit, concept: str, words: str, detector: str, n: int | None) -> None:
    visit.require_seen_setup()
    visit.study.setup.set_target(visit.study.setup.target)  # so that its images are judged by the target on show
    visit.study.explain(concept, lines(words), visit.source, n=whole_number(n, _N), detector=detector or None)
    visit.choices.explanation = None


def _groups(seen: Seen, found: Explanation) -> Table:
    prompts = found.runs[seen.run]
    of_concept = {"prompt": prompts[0]} if len(prompts) == 1 else {"search": found.concept}
    rows = [
        [
            "" if i else spaced(name),
            spaced(group),
            Linked.to(percent(images / seen.images), attribute=name, perceived=group, **of_concept),
        ]
        for name, counts in seen.groups.items()
        for i, (group, images) in enumerate(counts.items())
    ]
    return Table(
        f"Run {seen.run}. {seen.title}: seen in {counted(seen.images, 'image')}", ["Attribute", "Group", "Images"], rows
    )


def _objects(seen: Seen, attribute: str, finding: int) -> str:
    if not seen.all_objects:
        return PARTS.empty(f"No object was found in run {seen.run}.")
    groups, rows = seen.groups.get(attribute, {}), []
    for shown, in_all in list(seen.all_objects.items())[:TOP]:
        cells = [(in_all / seen.images, show_object(finding, seen.run, shown, {}))]
        for group, size in groups.items():
            share = seen.objects[attribute][group].get(shown, 0) / size
            cells.append((share, show_object(finding, seen.run, shown, {"attribute": attribute, "group": group})))
        rows.append((shown, cells))
    columns = [f"all ({seen.images})", *(f"{spaced(group)} ({size})" for group, size in groups.items())]
    return _HTML.object_counts(f"Run {seen.run}. {seen.title}: objects", columns, rows)


@Action
def show_object(visit: Visit, finding: int, run: int, shown: str, of_group: dict[str, str]) -> None:
    ids = visit.study.concept_images(_numbered(visit)[finding], run).images(shown=shown, **of_group)
    heading = f"{counted(len(ids), 'image')} of run {run} with: {shown}"
    if of_group:
        heading += f", seen as {spaced(of_group['group'])}"
    pictures = screens.pictures(visit.study.run(run), ids[:_MOST_IMAGES])
    show_pictures(visit, heading, pictures)


_HTML = Template("screens/understand.html")
