"""Store a plan and draw it. Any number of workers can draw one run."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from evenhand import compute
from evenhand.core.errors import BadInput
from evenhand.core.imaging.directions import Direction, read_direction
from evenhand.core.imaging.plan import ImageSpec
from evenhand.core.presets import Models
from evenhand.records import Run
from evenhand.storage.database import Row
from evenhand.storage.image_files import png
from evenhand.task import Progress
from evenhand.workspace import Workspace

_WAIT_FOR_OTHERS = 0.2


def store_plan(workspace: Workspace, run: Run, specs: Sequence[ImageSpec], first_position: int) -> None:
    prompt_ids = {row.text: row.id for row in workspace.store.runs.prompts(run.id)}
    rows = [
        spec.model_dump(mode="json", exclude={"prompt"})
        | {"prompt_id": prompt_ids[spec.prompt], "position": position, "name": f"run{run.number}-{position:06}.png"}
        for position, spec in enumerate(specs, first_position)
    ]
    workspace.store.images.add(run.id, rows)


def draw_planned(workspace: Workspace, run: Run, total: int) -> Iterator[Progress]:
    """Until every planned image is stored, whoever draws it."""
    stored, planned = workspace.store.images.counts(run.id)
    workspace.ask_for_help(run.id, math.ceil((planned - stored) / models_of(run).batch) - 1)
    while stored < planned:
        yield Progress(f"Drawing {run.title}", stored, total)
        drawn = draw_batch(workspace, run)
        if not drawn:
            time.sleep(_WAIT_FOR_OTHERS)
        stored = (
            stored + drawn
            if drawn and not workspace.store.database.shared
            else workspace.store.images.counts(run.id)[0]
        )


def draw_batch(workspace: Workspace, run: Run) -> int:
    """Draw and store one batch that no other worker has taken. Returns its size."""
    store, models = workspace.store, models_of(run)
    compute.load_image_model(models)
    rows = store.images.claim(run.id, models.batch, workspace.worker, store.jobs.living_workers() - {workspace.worker})
    if not rows:
        return 0
    try:
        began, specs = time.perf_counter(), [spec_of(row) for row in rows]
        drawn = compute.draw(models, specs, vectors_for(workspace, models, specs))
        files = [
            store.files.save(run.folder, row.position, png(new.image)) for row, new in zip(rows, drawn, strict=True)
        ]
        filled = [
            {"image": row.id, "file": file, "blocked": new.blocked}
            for row, file, new in zip(rows, files, drawn, strict=True)
        ]
        store.images.fill(run.id, filled, time.perf_counter() - began)
    except Exception:
        store.images.release(run.id, workspace.worker)
        raise
    return len(rows)


def remake(workspace: Workspace, image_id: int) -> Image.Image:
    """Make an image again from its row alone. If its file was lost, this puts it back."""
    [row] = workspace.store.images.get([image_id])
    run = Run.of(workspace.store.runs.get(row.run_id))
    models, specs = models_of(run), [spec_of(row)] if row.seed is not None else []
    [drawn] = compute.draw(models, specs, vectors_for(workspace, models, specs))
    if not workspace.store.files.exists(row.file):
        workspace.store.files.save(run.folder, row.position, png(drawn.image))
    return drawn.image


def models_of(run: Run) -> Models:
    if run.settings.method == "imported" or not run.settings.models:
        raise BadInput("Imported images were made elsewhere, so Evenhand cannot make them.")
    return run.settings.models


def spec_of(row: Row) -> ImageSpec:
    return ImageSpec(prompt=row.prompt, sent=row.sent, seed=row.seed, asked=row.asked, steering=row.steering)


def direction_file(workspace: Workspace, name: str) -> Path:
    return workspace.home / "directions" / f"{Path(name).name}.safetensors"


def vectors_for(workspace: Workspace, models: Models, specs: Iterable[ImageSpec]) -> dict[str, np.ndarray]:
    names = {push.direction for spec in specs for push in spec.steering.pushes}
    directions = {name: _direction(direction_file(workspace, name)) for name in names}
    for direction in directions.values():
        if reason := direction.card.mismatch(compute.canvas(models)):
            raise BadInput(reason)
    return {name: direction.vector for name, direction in directions.items()}


@lru_cache(maxsize=16)
def _direction(file: Path) -> Direction:
    """A direction's name holds a hash of its card, so its file never changes."""
    return read_direction(file)
