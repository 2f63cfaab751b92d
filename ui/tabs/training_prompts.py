"""The part of the Fine-tune tab in which a model writes training prompts like the user's."""

from pathlib import Path

import gradio as gr

from evenhand import prompts, training_prompts
from evenhand.core.progress import finish
from evenhand.core.prompt_files import parse_prompts
from evenhand.core.rewriting.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.rewriting.reading import Reading
from evenhand.markup import fragment
from evenhand.reporting.wording import Table
from evenhand.training_prompts import DraftPrompts
from evenhand.ui.page import Page, When, inform
from evenhand.ui.site import Visit
from evenhand.ui.widgets import count, intro, panel


def build(page: Page) -> None:
    with gr.Accordion("Training prompts of your own", open=False):
        intro(
            "Give five to ten prompts like those you will use. A model writes more; edit or delete any before you "
            "keep them."
        )
        with gr.Row():
            with gr.Column():
                examples = gr.Textbox("", label="Your examples, one a line", lines=6, max_lines=10)
                with gr.Row(elem_classes="eh-form"):
                    amount, writer = (
                        count("How many", 20),
                        gr.Textbox(DEFAULT_LANGUAGE_MODEL, label="Written by", scale=2),
                    )
                page.job(gr.Button("Write more"), _draft, [examples, amount, writer])
            with gr.Column():
                drafts, delivered = gr.Textbox("", label="To review", lines=10, max_lines=10), gr.State([])
                with gr.Row():
                    show, keep, export = (
                        gr.Button("Show the pairs"),
                        gr.Button("Add to training"),
                        gr.Button("Export (Alpaca)"),
                    )
        pairs = panel(max_height=360)
    page.view(When.CHANGED, _new_drafts, [delivered], [drafts, delivered])
    page.on([show.click], _pairs, [drafts], [pairs], show_progress="full")
    page.on([keep.click], _keep, [drafts])
    page.download(export, _export, [drafts])


def _draft(visit: Visit, examples: str, amount: int, writer: str) -> DraftPrompts:
    return DraftPrompts(examples=tuple(parse_prompts(examples)), count=amount, writer=writer.strip())


def _new_drafts(visit: Visit, delivered: list[str]) -> tuple[object, list[str]]:
    """The user's edits stay until there are new drafts."""
    drafts = training_prompts.drafts(visit.workspace)
    return gr.skip() if drafts == delivered else "\n".join(drafts), drafts


def _readings(visit: Visit, text: str) -> dict[str, Reading]:
    return finish(prompts.read(visit.workspace, parse_prompts(text) if text.strip() else []))


def _pairs(visit: Visit, text: str) -> str:
    rows = [[pair["input"], pair["output"]] for pair in training_prompts.pairs(_readings(visit, text), visit.target)]
    return fragment("table", Table("", ["Generic", "Specific"], rows))


def _keep(visit: Visit, text: str) -> None:
    left_out = training_prompts.keep(visit.workspace, parse_prompts(text))
    note = f" {len(left_out)} had no person to describe and were left out." if left_out else ""
    inform(f"Tuning now trains on {len(training_prompts.kept(visit.workspace))} prompts of yours.{note}")


def _export(visit: Visit, folder: Path, text: str) -> Path:
    readings = training_prompts.kept(visit.workspace) | _readings(visit, text)
    training_prompts.write_alpaca(readings, visit.target, file := folder / "training-pairs.json")
    return file
