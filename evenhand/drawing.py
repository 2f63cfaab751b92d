"""Store a plan and draw it. Any number of workers can draw one run."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from evenhand.core import compute
from evenhand.core.errors import BadInput
from evenhand.core.imaging.directions import Direction, read_direction
from evenhand.core.imaging.plan import Drawn, ImageSpec
from evenhand.core.presets import Models
from evenhand.core.progress import Progress
from evenhand.records import Run
from evenhand.storage.database import Row
from evenhand.storage.image_files import png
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
    images = workspace.store.images
    stored, planned = images.counts(run.id)
    workspace.ask_for_help(run.id, math.ceil((planned - stored) / models_of(run).batch) - 1)
    while stored < planned:
        yield Progress(f"Drawing {run.title}", stored, total)
        for drawn in draw_unclaimed(workspace, run):
            stored = images.counts(run.id)[0] if workspace.store.database.shared else stored + drawn
            yield Progress(f"Drawing {run.title}", stored, total)
        if (stored := images.counts(run.id)[0]) < planned:
            time.sleep(_WAIT_FOR_OTHERS)


def draw_unclaimed(workspace: Workspace, run: Run) -> Iterator[int]:
    """Draw the batches that no other worker has taken, yielding their sizes. Each is stored while the next is drawn."""
    store, models, worker = workspace.store, models_of(run), workspace.worker
    compute.load_image_model(models)
    storing, after = [], -1
    try:
        with ThreadPoolExecutor(1) as writer:
            while rows := store.images.claim(
                run.id, after, models.batch, worker, store.jobs.living_workers() - {worker}
            ):
                began, specs, after = time.perf_counter(), [spec_of(row) for row in rows], rows[-1].position
                drawn = compute.draw(models, specs, vectors_for(workspace, models, specs))
                storing.append(writer.submit(_store, workspace, run, rows, drawn, time.perf_counter() - began))
                if len(storing) > 1:
                    storing.pop(0).result()
                yield len(rows)
        for last in storing:
            last.result()
    except Exception:
        store.images.release(run.id, worker)
        raise


def _store(workspace: Workspace, run: Run, rows: Sequence[Row], drawn: Sequence[Drawn], seconds: float) -> None:
    files = workspace.store.files
    filled = [
        {"image": row.id, "file": files.save(run.folder, row.position, png(new.image)), "blocked": new.blocked}
        for row, new in zip(rows, drawn, strict=True)
    ]
    workspace.store.images.fill(run.id, filled, seconds)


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
