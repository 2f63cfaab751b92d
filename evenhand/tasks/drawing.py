"""Store a plan and draw it. Any number of workers can draw one run."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from threading import Event

from PIL import Image

from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.progress import Progress, Steps
from evenhand.storage.image_files import png
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Task

_WAIT_FOR_OTHERS = 0.2


def store_plan(workspace: Workspace, run: RunRecord, specs: Sequence[ImageSpec], first_position: int) -> None:
    """Write a row for each spec. It gets its file when the image is drawn."""
    prompt_ids = {row.text: row.id for row in workspace.runs.prompts(run.id)}
    rows = [
        spec.model_dump(mode="json", exclude={"prompt", "steering"})
        | {"steering": spec.steering.model_dump(mode="json", exclude_defaults=True)}
        | {"prompt_id": prompt_ids[spec.prompt], "position": position, "name": f"run{run.number}-{position:06}.png"}
        for position, spec in enumerate(specs, first_position)
    ]
    workspace.images.add(run.id, rows)


def draw_planned(workspace: Workspace, run: RunRecord, total: int, job: str) -> Steps[None]:
    """Go on until every planned image is stored, whoever draws it."""
    images, message = workspace.images, f"Drawing run {run.name}"
    (stored, planned), source = images.counts(run.id), run.drawn_with.source
    workspace.ask_for_help(job, run.id, math.ceil((planned - stored) / source.batch) - 1 if source.at_once == 1 else 0)
    while stored < planned:
        yield Progress(message, stored, total)
        for drawn in draw_unclaimed(workspace, run):
            stored = images.counts(run.id)[0] if workspace.database.shared else stored + drawn
            yield Progress(message, stored, total)
        if (stored := images.counts(run.id)[0]) < planned:
            time.sleep(_WAIT_FOR_OTHERS)


def draw_unclaimed(workspace: Workspace, run: RunRecord) -> Iterator[int]:
    """Draw the batches that no other worker has taken, yielding how many images have come since it last did."""
    source = run.drawn_with.source
    try:
        yield from (_side_by_side if source.remote or source.at_once > 1 else _in_turn)(workspace, run)
    except Exception:
        workspace.images.release(run.id, workspace.worker)
        raise


def _claimed_batches(workspace: Workspace, run: RunRecord) -> Iterator[list[ImageRow]]:
    worker, after = workspace.worker, -1
    size = run.drawn_with.source.batch
    while rows := workspace.images.claim(run.id, after, size, worker, workspace.workers.living() - {worker}):
        after = rows[-1].position
        yield rows


def _in_turn(workspace: Workspace, run: RunRecord) -> Iterator[int]:
    """Each batch is stored while the next is drawn."""
    run.drawn_with.source.load()
    storing: list[Future[None]] = []
    with ThreadPoolExecutor(1) as writer:
        for rows in _claimed_batches(workspace, run):
            began = time.perf_counter()
            drawn = _draw(workspace, run, rows)
            storing.append(writer.submit(_store, workspace, run, rows, drawn, time.perf_counter() - began))
            if len(storing) > 1:
                storing.pop(0).result()
            yield len(rows)
    for last in storing:
        last.result()


def _side_by_side(workspace: Workspace, run: RunRecord) -> Iterator[int]:
    """Keep several requests under way. Each image is stored as it arrives, since it may have been paid for."""
    at_once, stop = run.drawn_with.source.at_once, Event()

    def draw_and_store(rows: list[ImageRow]) -> int:
        began = time.perf_counter()
        drawn = _draw(workspace, run, rows, stop)
        _store(workspace, run, rows, drawn, (time.perf_counter() - began) / at_once)
        return len(rows)

    batches, under_way = _claimed_batches(workspace, run), set[Future[int]]()
    with ThreadPoolExecutor(at_once) as threads:
        try:
            while True:
                under_way |= {threads.submit(draw_and_store, r) for r in islice(batches, at_once - len(under_way))}
                if not under_way:
                    return
                ended, under_way = wait(under_way, _WAIT_FOR_OTHERS, FIRST_COMPLETED)
                yield sum(request.result() for request in ended)
        finally:
            stop.set()


def _draw(workspace: Workspace, run: RunRecord, rows: Sequence[ImageRow], stop: Event | None = None) -> list[Drawn]:
    source = run.drawn_with.source
    specs = [ImageSpec.model_validate({name: getattr(row, name) for name in ImageSpec.model_fields}) for row in rows]
    weights = run.drawn_with.method.weights(workspace.method_folder(run))
    return source.draw_steered(specs, workspace.directions.vectors(source, specs) | weights, stop)


def _store(workspace: Workspace, run: RunRecord, rows: Sequence[ImageRow], drawn: Sequence[Drawn], took: float) -> None:
    files = workspace.files
    filled = [
        {"image": row.id, "file": files.save(run.folder, row.position, png(new.image))}
        | {"blocked": new.blocked, "refusal": new.refusal, "revised": new.revised}
        for row, new in zip(rows, drawn, strict=True)
    ]
    workspace.images.fill(run.id, filled, took)


def require_same_weights(run: RunRecord) -> None:
    """Load a run's image model. Raises BadInput if its weights are no longer those that the run was made with."""
    source = run.drawn_with.source
    if run.state.weights not in (None, source.load()):
        raise BadInput(
            f"The weights of {source.name} have changed since run {run.name} was started, so it would not draw the "
            "same images. Start a new run."
        )


def remake(workspace: Workspace, row: ImageRow) -> Image.Image:
    """Make an image again from its row alone. If its file was lost or damaged, this puts it back."""
    run = workspace.runs.get(row.run_id)
    if "seeds" not in run.drawn_with.source.offers:
        raise BadInput(f"{run.drawn_with.source.name} takes no seeds, so it cannot draw the same image again.")
    require_same_weights(run)
    [drawn] = _draw(workspace, run, [row])
    if not workspace.files.is_intact(row.file):
        workspace.files.save(run.folder, row.position, png(drawn.image))
    return drawn.image


class Remake(Task[int]):
    """Make again every generated image of a study whose file is lost or damaged. The result is how many."""

    kind: str = "remake"
    study: int
    result_type = int

    @property
    def title(self) -> str:
        return "Make lost images again"

    def steps(self, workspace: Workspace, job: str) -> Steps[int]:
        runs = [run for run in workspace.runs.of_study(self.study) if run.source and "seeds" in run.source.offers]
        rows, remade = [row for run in runs for row in workspace.images.of_run(run.id)], 0
        for done, row in enumerate(rows):
            yield Progress("Checking the files", done, len(rows))
            if not workspace.files.is_intact(row.file):
                remake(workspace, row)
                remade += 1
        return remade
