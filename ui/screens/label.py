"""Label: by hand, by machine, or from a file."""

import gradio as gr

from evenhand.api import BadInput, Run, choices, files, screens
from evenhand.render.blind_sample import progress_sentence
from evenhand.render.machine_agreement import agreement_table
from evenhand.render.tables import labeller_tables, track_records
from evenhand.render.wording import spaced
from evenhand.ui import labelling
from evenhand.ui.action import Action
from evenhand.ui.dialogs import importing
from evenhand.ui.dialogs.forms import ask, field
from evenhand.ui.dialogs.raters import ask_to_invite, raters_panel
from evenhand.ui.dialogs.settings import ask_for_labeller_options, label_by_machine
from evenhand.ui.markup import FRAGMENTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    among,
    chooser,
    form_row,
    inform,
    line,
    lines,
    no_images,
    offer,
    offer_runs,
    panel,
)

_MODES = [("Blind sample", "blind"), ("In order", "order"), ("Grid", "grid"), ("Disagreements", "disagreements")]
_ABOUT_MODES = {
    "blind": "Images come in a random order, without their prompt. Only these labels correct the machine's shares.",
    "order": "Each label counts for its own image. To change a saved one, click its image under Generate.",
    "grid": "Each label counts for its own image. To change a saved one, click its image under Generate.",
    "disagreements": "These are the images on which raters differ.",
}
_NAMELESS = "To start labelling, type your name above and press Enter."
_UNITS = ["Each person", "Whole images"]
_ABOUT_PEOPLE = " Label the person in the bright box. If it holds nobody, answer “no person”."


class Label(Screen):
    name, title = "label", "Label"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._nothing = self.output(panel())
        with self.output(gr.Column(visible=False)) as self._everything:
            with form_row():
                self._run = self.control(Choices.run, chooser("Run", scale=2))
                self._attribute = self.control(Choices.attribute, chooser("Attribute"))
                self._unit = self.control(
                    Choices.unit, gr.Dropdown(_UNITS, label="Label", filterable=False, visible=False)
                )
                self._rater = self.output(line("Your name", elem_id="rater"))
                self.control(Choices.mode, gr.Radio(_MODES, label="Mode", scale=4, min_width=520))
            self._hint = self.output(panel())
            self._screen = self.output(labelling.component(page.site))
            with form_row():
                self._labeller = self.control(Choices.labeller, chooser("Machine labeller", scale=3))
                self._by_machine = self.output(gr.Button("Label by machine", scale=0, min_width=170))
                invite = gr.Button("Invite a rater", scale=0, min_width=150)
            self._status = self.output(panel(elem_id="labelled"))
            with gr.Accordion("Raters, their agreement, and each labeller's errors", open=False) as agreement:
                self._agreement = self.output(panel(elem_id="agreement"))
            with gr.Accordion("Import labels from a table or a packet", open=False):
                file = gr.File(
                    label="Tables of file names and labels, another tool's results, or raters' answers",
                    file_count="multiple",
                    height=110,
                    elem_id="label-upload",
                )
                whose = line("Who gave these labels", placeholder="By default, your name above, or else the file's")
                with form_row():
                    random = gr.Checkbox(label="These images were drawn at random, so they may correct the shares")
                    by_machine = gr.Checkbox(label="A program gave them, and not a person")
                    inputs = [file, random, whose, self._rater, by_machine]
                    page.on([gr.Button("Import labels", scale=0, min_width=150).click], _import, inputs)

        page.on([self._by_machine.click], _label_by_machine, [self._labeller])
        page.on([invite.click], ask_to_invite().run)
        # The name outlives a reload, so that a colleague's labels do not pass as someone else's.
        page.view([self._rater.blur, self._rater.submit], self._sign, [self._rater], [*self.outputs, page.rater])
        page.view([agreement.expand], self._open_agreement, [], [self._agreement])
        page.view([agreement.collapse], _close_agreement, [], [])
        page.view([self._screen.input], self._show_agreement, [], [self._agreement])

    def on_opening(self, visit: Visit) -> Updates:
        visit.seen.labelling = None
        return super().on_opening(visit) | {self._rater: visit.rater}

    def _sign(self, visit: Visit, name: str) -> Updates:
        if not name.strip():
            return {self._rater: visit.rater}
        visit.rater = screens.rater_name(visit.study, name)
        return self.show(visit) | {self.page.rater: visit.rater}

    def _open_agreement(self, visit: Visit) -> Updates:
        visit.tab.agreement_is_open = True
        return self._show_agreement(visit)

    def _show_agreement(self, visit: Visit) -> Updates:
        """Only while its panel is open, since it takes a whole report."""
        if not visit.tab.agreement_is_open or not (run := visit.run):
            return {}
        report = screens.report_on_labels(run, _rates_people(visit, run))
        pairs = {
            (p.attribute, p.labellers): p
            for name in run.labellers
            for p in visit.study.machine(name).agreement(run.number)
        }
        between = [agreement_table(list(pairs.values()))] if pairs else []
        tables = FRAGMENTS.tables([*labeller_tables(report), *between, *track_records(report)], run.number)
        samples = report.blind_samples.items()
        enough = FRAGMENTS.notes([progress_sentence(name, each) for name, each in samples if each.given])
        return {self._agreement: raters_panel(visit) + enough + _HTML.machines(run.labellers) + tables}

    def show(self, visit: Visit) -> Updates:
        if not (run := visit.run):
            return {self._nothing: no_images(), self._everything: gr.Column(visible=False)}
        people = _rates_people(visit, run)
        attribute, mode = (
            run.attributes[among(list(run.attributes), visit.choices.attribute)],
            visit.choices.mode,
        )
        labellers = [(each.title, name) for name, each in choices.labellers().items()]
        status = (
            f"This run is labelled by {', '.join(run.labellers)}."
            if run.labellers
            else "No machine has labelled this run yet."
        )
        updates = {
            self._nothing: "",
            self._everything: gr.Column(visible=True),
            self._run: offer_runs(visit),
            self._unit: gr.update(visible=screens.has_people(run)),
            self._attribute: offer([(spaced(name), name) for name in run.attributes], attribute.name),
            self._hint: FRAGMENTS.caption(_ABOUT_MODES[mode] + (_ABOUT_PEOPLE if people else "")),
            self._labeller: offer(labellers, visit.labeller().labeller),
            self._by_machine: gr.Button(variant="secondary" if run.labellers else "primary"),
            self._status: _HTML.label_status(status, attribute.name, screens.ways_of_counting(visit.study)),
        }
        # Starting the screen afresh would lose the rater's place, so that happens only when its question changes.
        if (question := (run.number, people, attribute, visit.rater, mode)) != visit.seen.labelling:
            visit.seen.labelling = question
            updates[self._screen] = (
                labelling.task(visit, run, attribute, mode, people) if visit.rater else labelling.idle(_NAMELESS)
            )
        return updates | self._show_agreement(visit)


def _close_agreement(visit: Visit) -> Updates:
    visit.tab.agreement_is_open = False
    return {}


def _rates_people(visit: Visit, run: Run) -> bool:
    return visit.choices.unit == _UNITS[0] and screens.has_people(run)


def _label_by_machine(visit: Visit, name: str) -> None:
    visit.study.setup.set_source(visit.source)  # imported images are labelled with its encoder
    label_by_machine(name).run(visit)


@Action
def count_everyone(visit: Visit, everyone: bool) -> None:
    label_by_machine(None, everyone).run(visit)


@Action
def ask_for_captions(visit: Visit, attribute: str) -> None:
    known = visit.study.setup.group(attribute).attribute
    question = field(
        "question", "Question", known.question or "", "For the labeller that asks. The groups are the answers."
    )
    captions = [f"{group.name} = {text}" for group in known.groups for text in group.captions]
    help = "GROUP = CAPTION, one sub-group a line. Edited captions have no track record, so give a blind sample."
    ask(
        visit,
        f"Captions for {spaced(attribute)}",
        save_captions(attribute),
        [field("captions", "Captions", captions, help), question],
    )


@Action
def save_captions(visit: Visit, attribute: str) -> None:
    visit.study.setup.define_attribute(
        attribute, captions=files.parse_captions(lines(visit.form["captions"])), question=visit.form["question"]
    )
    inform("Saved for this study. Press Label by machine to use them.")


def _import(visit: Visit, file: list[str] | None, random: bool, whose: str, own_name: str, by_machine: bool) -> None:
    if not file:
        raise BadInput("Drop a table of labels into the box above first.")
    if by_machine and whose.strip():
        return importing.import_labels(visit, {"file": file, "random_sample": random, "machine": whose})
    if by_machine:
        raise BadInput("Name the program under “Who gave these labels”.")
    # Several tables at once are seldom all the user's own.
    rater = whose.strip() or (own_name.strip() if len(file) == 1 else "")
    importing.import_labels(visit, {"file": file, "random_sample": random, "rater": rater or None})


_HTML = Template(
    "screens/label.html",
    ask_for_labeller_options=ask_for_labeller_options,
    ask_for_captions=ask_for_captions,
    count_everyone=count_everyone,
)
