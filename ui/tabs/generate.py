"""Generate: make or import images, and page through them beside the baseline."""

import math
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np

from evenhand import drawing
from evenhand.auditing import Audit
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import LABELLERS
from evenhand.importing import Imported, ImportImages, staged
from evenhand.markup import fragment
from evenhand.pictures import Picture, from_image, labels_of, pictures, source_of
from evenhand.records import Run, Settings
from evenhand.reporting.wording import Table
from evenhand.ui import widgets
from evenhand.ui.page import Page, When
from evenhand.ui.site import Visit
from evenhand.ui.widgets import METHODS, count, intro, notes, panel, pickable

_PER_PAGE = 48
_DETAIL_SIDE = 512
_UNPACKED_IN_DEMO = 100 * 2**20


def build(page: Page) -> gr.Dropdown:
    """Returns the method's chooser."""
    intro(
        "Make images of your prompts. Closing this page does not stop the job. Next, see the evidence in **Results**."
    )
    with gr.Row(elem_classes="eh-form"):
        method = gr.Dropdown(
            [(text, name) for name, text in METHODS.items()], value="quota", label="Method", filterable=False, scale=3
        )
        n, labeller = count("Images per prompt", 100 if not page.site.demo else 16), widgets.labeller_chooser()
        baseline = gr.Checkbox(True, label="Also the baseline", info="The untouched prompts")
        start = gr.Button("Generate", variant="primary")
    with gr.Accordion("Expert settings", open=False), gr.Row():
        seed = count("Seed", 0, minimum=0)
        steer_by = gr.Radio(["rewriting", "directions"], value="rewriting", label="adaptive steers by")
        steer_with = gr.Radio(list(LABELLERS), value="clip", label="adaptive looks with")
    run, number = widgets.run_chooser(render=False, scale=2), count("Page", 1, render=False, scale=0)
    _importing(page, run)
    with gr.Row():
        run.render()
        number.render()
    with gr.Group(visible=False, elem_id="detail") as box:
        detail, picked = panel(), gr.State(None)
        with gr.Row():
            again, close = gr.Button("Make it again from its row", size="sm"), gr.Button("Close", size="sm")
    grid = pickable(elem_id="images")

    page.job(start, _audit, [method, n, labeller, baseline, seed, steer_by, steer_with], resets=run)
    page.view(When.CHANGED, widgets.run_choices, [run], [run])
    page.view(When.PROGRESS, _grid, [run, number], [grid], also=[run.input, number.input])
    page.on_pick(grid, _open, [], [box, picked, detail])
    page.on([again.click], _remake, [picked], [detail], show_progress="full")
    page.on([close.click, page.pulse(When.OPENED)], lambda visit: gr.Group(visible=False), [], [box])
    return method


def _audit(
    visit: Visit,
    method: str,
    n: int | None,
    labeller: str,
    baseline: bool,
    seed: int | None,
    steer_by: str,
    steer_with: str,
) -> Audit:
    chosen = {"method": method, "n": n, "seed": seed or 0, "steer_by": steer_by, "steer_with": {"labeller": steer_with}}
    settings = Settings.model_validate(
        chosen | {"aim": visit.aim, "models": visit.models, "adapter": visit.setup.adapter}
    )
    labelling = widgets.labelling_of(labeller)
    return Audit(
        study=visit.study.name, prompts=visit.prompts, settings=settings, labelling=labelling, baseline=baseline
    )


def _importing(page: Page, run: gr.Dropdown) -> None:
    with gr.Accordion("Import images made elsewhere", open=False):
        intro(
            "JPEG, PNG or WebP, or a zip. Prompts come from `metadata.csv` (`file_name,prompt`), or from "
            "AUTOMATIC1111's text."
        )
        with gr.Row(elem_classes="eh-form"):
            files = gr.File(
                label="Images, a zip, metadata.csv", file_count="multiple", height=130, elem_id="image-upload"
            )
            folder = page.unless_demo(lambda: gr.Textbox("", label="Or a folder on this machine", max_lines=1), "")
            prompt = gr.Textbox("", label="Prompt for images without one", max_lines=1)
            page.job(gr.Button("Import"), _import, [files, folder, prompt], resets=run)
        page.view(When.CHANGED, _imported, [], [panel(max_height=240)])


def _import(visit: Visit, files: list[str] | None, folder: str, prompt: str) -> ImportImages:
    if bool(files) == bool(folder.strip()):
        raise BadInput("Give either files or a folder to import.")
    most = _UNPACKED_IN_DEMO if visit.site.demo else limits.UNPACKED_BYTES
    source = (
        staged(visit.workspace, list(map(Path, files)), most) if files else Path(folder.strip()).expanduser().resolve()
    )
    return ImportImages(study=visit.study.name, folder=source, prompt=prompt.strip() or None)


def _imported(visit: Visit) -> str:
    job = visit.workspace.store.jobs.latest(ImportImages.__name__)
    found = (
        visit.workspace.store.memory.recall("import", [job.id])
        if job and job.request["study"] == visit.study.name
        else {}
    )
    return notes(line for outcome in found.values() for line in Imported(**outcome).lines[:200])


def _grid(visit: Visit, chosen: int, number: int | None) -> str:
    if not visit.runs:
        step = "Press Generate" if visit.setup.prompts else "Type some prompts in the Prompts tab, then press Generate"
        return fragment("empty", f"No images yet. {step}, or import your own.")
    run, images = visit.run(chosen), visit.workspace.store.images
    pages = max(1, math.ceil(images.counts(run.id)[0] / _PER_PAGE))
    at = min(max(1, number or 1), pages)
    shown = [other for other in visit.runs if other.key == run.facts.baseline] + [run]
    galleries = []
    for each in shown:
        rows = images.page(each.id, (at - 1) * _PER_PAGE, _PER_PAGE)
        galleries.append((f"Run {each.name}: {images.counts(each.id)[0]:,} images", pictures(visit.workspace, rows)))
    caption = (
        f"Page {at:,} of {pages:,}. Under each image is what it asked for. Click one for its seed, prompt and labels."
    )
    return notes(run.facts.notes.values()) + fragment("galleries", galleries, True) + fragment("caption", caption)


def _open(visit: Visit, key: str) -> tuple[Any, ...]:
    return gr.Group(visible=True), int(key), _detail(visit, int(key))


def _remake(visit: Visit, image: int) -> str:
    made = drawing.remake(visit.workspace, image)
    [row] = visit.workspace.store.images.get([image])
    difference = np.abs(np.asarray(made, int) - np.asarray(visit.workspace.store.files.open(row.file), int)).max()
    verdict = f"differs by at most {difference} of 255" if difference else "identical"
    return _detail(visit, image, from_image(made, f"Made again: {verdict}", _DETAIL_SIDE))


def _detail(visit: Visit, image: int, *others: Picture) -> str:
    if not (rows := visit.workspace.store.images.get([image])):
        raise BadInput("This image is no longer here.")
    row, run = rows[0], Run.of(visit.workspace.store.runs.get(rows[0].run_id))
    facts = {"File name": row.name, "Prompt as written": row.prompt, "Prompt sent": row.sent}
    if (models := run.settings.models) and row.seed is not None:
        facts["Seed"] = str(row.seed)
        facts["Model"] = (
            f"{models.image_model}, {models.steps} steps, guidance {models.guidance:g}, size {models.size or 'default'}"
        )
        facts["Directions"] = ", ".join(f"{push['direction']} × {push['weight']:g}" for push in row.steering["pushes"])
        facts["Projection"] = "yes" if row.steering["contrasts"] else ""
    facts |= {f"Labels by {name}": said for name, said in labels_of(visit.workspace, run, image).items()}
    table = Table("", ["", ""], [[name, value] for name, value in facts.items() if value])
    return fragment("detail", [Picture(source_of(visit.workspace, row, _DETAIL_SIDE), "Stored"), *others], table)
