"""Label: by hand, by machine, or from a file."""

from pathlib import Path
from typing import Any

import gradio as gr

from evenhand import hand_labels
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import LABELLERS, make_labeller
from evenhand.core.labellers.clip import NO_DETECTOR
from evenhand.core.presets import SIGLIP
from evenhand.core.targets.attributes import Attribute
from evenhand.labelling import LabelStudy, attributes_of
from evenhand.markup import fragment
from evenhand.records import Aim
from evenhand.reporting.report import Reporter
from evenhand.reporting.wording import labeller_tables, spaced, track_records
from evenhand.setups import define_attribute
from evenhand.ui import label_screen, widgets
from evenhand.ui.page import Page, When, inform
from evenhand.ui.site import Visit
from evenhand.ui.widgets import NO_IMAGES, chooser, intro, lines, notes, offer, panel

_MODES = [("Blind sample", "blind"), ("In order", "order"), ("Grid", "grid"), ("Disagreements", "disagreements")]


def build(page: Page) -> list[Any]:
    """Returns the choosers of the run, the attribute and the mode."""
    intro(
        "Say what you perceive in each image. A **blind sample** is drawn at random, and corrects the machine's shares."
    )
    with gr.Row(elem_classes="eh-form"):
        status = panel(elem_id="labelled", scale=4)
        start = gr.Button("Label the study", variant="primary", min_width=170, scale=0)
    page.view(When.CHANGED, _status, [], [status])
    with gr.Row():
        run, attribute = widgets.run_chooser(), chooser("Attribute")
        rater = gr.Textbox(hand_labels.DEFAULT_RATER, label="Your name", max_lines=1)
        mode = gr.Radio(_MODES, value="blind", label="Mode", scale=3, min_width=520)
    screen = label_screen.component(page.site)
    # The name outlives a reload, so that a colleague's labels do not pass as someone else's.
    kept = gr.BrowserState(hand_labels.DEFAULT_RATER, storage_key="evenhand-rater", secret="evenhand")
    rater.change(None, rater, kept, js="(name) => name")
    chosen = [run, attribute, rater, mode]
    opened = page.after(page.on([page.pulse(When.OPENED)], _choices, [run, attribute, kept], chosen[:3]))
    changes = [run.input, attribute.input, rater.change, mode.input]
    page.on([opened, *changes], _screen, chosen, [screen], trigger_mode="always_last")

    with gr.Accordion("Choose the labeller and its captions", open=False):
        intro("A labeller never replaces a label that a person gave. Each one's labels are kept apart.")
        with gr.Row(elem_classes="eh-form"):
            labeller = gr.Radio(
                [(kind.title, name) for name, kind in LABELLERS.items()], value="clip", label="Labeller"
            )
            encoder = page.unless_demo(lambda: gr.Textbox("", label="Encoder", placeholder=SIGLIP, max_lines=1), "")
            detector = gr.Checkbox(True, label="Find people with a detector", info="Untick for cartoons that it misses")
            confidence = gr.Textbox("", label="Say unclear below", placeholder="automatic, or 0.5 to 1", max_lines=1)
        options = [labeller, encoder, detector, confidence]
        page.job(start, _by_machine, options)
        page.view(When.OPENED, _last_options, [], options)
        with gr.Row(elem_classes="eh-form"):
            captions = gr.Textbox(
                "", label="Captions for this attribute, one sub-group a line", info="GROUP = CAPTION", lines=4, scale=4
            )
            page.on([gr.Button("Save captions").click], _save_captions, [attribute, captions])
        page.on([opened, attribute.input], _captions, [attribute], [captions])
    with gr.Accordion("Agreement between raters, and each labeller's errors", open=False) as agreement:
        tables, refresh = panel(elem_id="agreement"), gr.Button("Refresh", size="sm")
        page.on([agreement.expand, refresh.click], _agreement, [run], [tables])
    with gr.Accordion("Import labels from a table", open=False), gr.Row(elem_classes="eh-form"):
        file = gr.File(label="file_name, attribute, value, rater", height=110, elem_id="label-upload")
        random = gr.Checkbox(label="These images were drawn at random", info="Only then may they correct the shares")
        page.change([gr.Button("Import labels").click], _import, [file, random])
    return [run, attribute, mode]


def _attributes(visit: Visit) -> dict[str, Attribute]:
    """Those of the latest run's target first."""
    aims = [*(run.settings.aim for run in visit.runs[-1:]), visit.aim]
    first = [name for aim in aims for target in aim.targets for name in reversed(target.names)]
    known = {attribute.name: attribute for attribute in attributes_of(visit.workspace, visit.study, visit.runs)}
    return {name: known[name] for name in [*first, *known] if name in known}


def _choices(visit: Visit, run: int, attribute: str | None, rater: str) -> tuple[Any, ...]:
    return (
        widgets.run_choices(visit, run),
        offer([(spaced(name), name) for name in _attributes(visit)], attribute),
        rater,
    )


def _screen(visit: Visit, run: int, attribute: str | None, rater: str, mode: str) -> Any:
    if not attribute:  # the name's box reports a change when it is first drawn
        return gr.skip()
    known = _attributes(visit)
    if not visit.runs or not rater.strip():
        return label_screen.idle("Type your name above, so that raters can be compared." if visit.runs else NO_IMAGES)
    return label_screen.task(visit, visit.run(run), known[widgets.among(list(known), attribute)], rater, mode)


def _status(visit: Visit) -> str:
    if not visit.runs:
        return ""
    latest = visit.runs[-1]
    if not latest.facts.labellings:
        text = f"No machine has labelled run {latest.name} yet. Press Label the study, then open Results."
        return notes([text], "warning")
    return notes([f"Run {latest.name} is labelled by {', '.join(latest.facts.labellings)}."])


def _last_options(visit: Visit) -> tuple[Any, ...]:
    """Those that the study was last labelled with, as they were given."""
    options = visit.setup.labeller.model_dump() if visit.setup.labeller else {"labeller": "clip"}
    detects = options.get("detector") != NO_DETECTOR
    return options["labeller"], options.get("encoder") or "", detects, str(options.get("confidence") or "")


def _by_machine(visit: Visit, kind: str, encoder: str, detects: bool, confidence: str) -> LabelStudy:
    visit.run(None)
    given = {"encoder": encoder.strip(), "detector": not detects and NO_DETECTOR, "confidence": confidence.strip()}
    fields = LABELLERS.named(kind).model_fields
    labeller = make_labeller(kind, **{name: value for name, value in given.items() if value and name in fields})
    visit.save(models=visit.models, labeller=labeller)  # imported runs are labelled with the header's encoder
    return LabelStudy(study=visit.study.name, labelling=labeller)


def _captions(visit: Visit, name: str | None) -> str:
    attribute = _attributes(visit).get(name or "")
    return (
        "\n".join(f"{group.name} = {text}" for group in attribute.groups for text in group.captions)
        if attribute
        else ""
    )


def _save_captions(visit: Visit, name: str, text: str) -> None:
    if attribute := _attributes(visit).get(name):
        visit.workspace.save_attribute(attribute)
        define_attribute(visit.workspace, name, captions=lines(text))
        inform("Saved. Label the study again to use them.")


def _agreement(visit: Visit, run: int) -> str:
    # With no target, a report covers whatever has been labelled.
    report = Reporter(visit.workspace, visit.study, visit.run(run), Aim()).report() if visit.runs else None
    tables = [*labeller_tables(report), *track_records(report)] if report else []
    return fragment("tables", tables) if tables else fragment("empty", "Label some images by hand first.")


def _import(visit: Visit, file: str | None, random: bool) -> None:
    if not file:
        raise BadInput("Choose a file of labels first.")
    inform(" ".join(hand_labels.import_labels(visit.workspace, visit.study, Path(file), random).lines))
