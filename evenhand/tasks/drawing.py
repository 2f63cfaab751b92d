"""Store a plan and draw it. Any number of workers can draw one run."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from threading import Event
from typing import TypeVar

from PIL import Image

from evenhand.core.errors import BadInput
from evenhand.core.methods.base import Files
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.progress import Progress, Steps
from evenhand.core.sources.base import Source
from evenhand.core.sources.hooks import Hook
from evenhand.core.steering.policy import Policy
from evenhand.storage.image_files import png
from evenhand.storage.images import DrawnImage, ImageRow, NewImage
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Task

T = TypeVar("T")
_WAIT_FOR_OTHERS = 0.2
_MOST_LOST_IN_A_ROW = 3
_LOST_NOTE = (
    "Some images never arrived, though the service may have charged for them. So as not to pay twice, they were not "
    "asked for again. They count as refused, and each says why."
)


def store_plan(workspace: Workspace, run: RunRecord, specs: Sequence[ImageSpec], first_position: int) -> None:
    """Write a row for each spec. It gets its file when the image is drawn."""
    planned = [
        NewImage(position, name=f"run{run.number}-{position:06}.png", **spec.model_dump(mode="json"))
        for position, spec in enumerate(specs, first_position)
    ]
    workspace.images.add(run.id, planned)


def draw_planned(workspace: Workspace, run: RunRecord, total: int, job: str) -> Steps[None]:
    """Go on until every planned image is stored, whoever draws it."""
    images, message = workspace.images, f"Drawing run {run.name}"
    (stored, planned), source = images.counts(run.id), run.drawn_with.source
    if not _is_concurrent(source):
        workspace.ask_for_help(job, run.id, math.ceil((planned - stored) / source.batch) - 1)
    while stored < planned:
        yield Progress(message, stored, total)
        with closing(draw_unclaimed(workspace, run)) as arrivals:
            for drawn in arrivals:
                stored = images.counts(run.id)[0] if workspace.shared else stored + drawn
                yield Progress(message, stored, total)
        if (stored := images.counts(run.id)[0]) < planned:
            time.sleep(_WAIT_FOR_OTHERS)


def draw_unclaimed(workspace: Workspace, run: RunRecord) -> Generator[int, None, None]:
    """Draw the batches that no other worker has taken, yielding how many images have come since it last did.

    However it ends, a cancel included, the batches that it took and did not draw are free for others again.
    """
    hooks = hooks_of(workspace, run, workspace.runs.get(run.id).state.policy)
    try:
        yield from (_concurrently if _is_concurrent(run.drawn_with.source) else _in_turn)(workspace, run, hooks)
    finally:
        workspace.images.release(run.id, workspace.worker)


def _is_concurrent(source: Source) -> bool:
    return source.remote or source.at_once > 1


def _claimed_batches(workspace: Workspace, run: RunRecord) -> Iterator[list[ImageRow]]:
    worker, after = workspace.worker, -1
    size = run.drawn_with.source.batch
    while rows := workspace.images.claim(run.id, after, size, worker, workspace.workers.living() - {worker}):
        after = rows[-1].position
        yield rows


def _in_turn(workspace: Workspace, run: RunRecord, hooks: Sequence[Hook]) -> Iterator[int]:
    """Each batch is stored while the next is drawn."""
    run.drawn_with.source.load()
    storing: list[Future[None]] = []
    with ThreadPoolExecutor(1) as writer:
        for rows in _claimed_batches(workspace, run):
            began = time.perf_counter()
            drawn = _draw(run, rows, hooks)
            storing.append(writer.submit(_store, workspace, run, rows, drawn, time.perf_counter() - began))
            if len(storing) > 1:
                storing.pop(0).result()
            yield len(rows)
    for last in storing:
        last.result()


def _concurrently(workspace: Workspace, run: RunRecord, hooks: Sequence[Hook]) -> Iterator[int]:
    """Each image is stored as it arrives, since it may have been paid for."""
    at_once = run.drawn_with.source.at_once

    def draw_and_store(rows: list[ImageRow], stop: Event) -> list[Drawn]:
        began = time.perf_counter()
        drawn = _draw(run, rows, hooks, stop)
        if any(each.lost for each in drawn):
            workspace.runs.note(run, "lost", _LOST_NOTE)
        _store(workspace, run, rows, drawn, (time.perf_counter() - began) / at_once)
        return drawn

    return several_at_once(at_once, _claimed_batches(workspace, run), draw_and_store)


def several_at_once(
    at_once: int, batches: Iterator[T], draw_and_store: Callable[[T, Event], Sequence[Drawn]]
) -> Generator[int, None, None]:
    """Keep several requests under way, yielding every moment how many images have come.

    When it is closed or fails, the requests that wait to be tried again are stopped by their event, and those that
    are under way are finished. It gives up when images are lost one after another, so that no more are paid for.
    """
    stop, under_way, lost_in_a_row = Event(), set[Future[Sequence[Drawn]]](), 0
    with ThreadPoolExecutor(at_once) as threads:
        try:
            while True:
                starting = islice(batches, at_once - len(under_way))
                under_way |= {threads.submit(draw_and_store, batch, stop) for batch in starting}
                if not under_way:
                    return
                ended, under_way = wait(under_way, _WAIT_FOR_OTHERS, FIRST_COMPLETED)
                arrived = [drawn for request in ended for drawn in request.result()]
                for drawn in arrived:
                    lost_in_a_row = lost_in_a_row + 1 if drawn.lost else 0
                    if lost_in_a_row == _MOST_LOST_IN_A_ROW:
                        raise BadInput(
                            f"{lost_in_a_row} images in a row were lost, so the job stopped before paying for more. "
                            f"{drawn.refusal}"
                        )
                yield len(arrived)
        finally:
            stop.set()


def _draw(run: RunRecord, rows: Sequence[ImageRow], hooks: Sequence[Hook], stop: Event | None = None) -> list[Drawn]:
    specs = [ImageSpec.model_validate({name: getattr(row, name) for name in ImageSpec.model_fields}) for row in rows]
    return run.drawn_with.source.draw_steered(specs, hooks, stop)


def hooks_of(workspace: Workspace, run: RunRecord, policy: Policy) -> Sequence[Hook]:
    """Those of a run's method, with the run's files."""
    method = run.drawn_with.method
    return method.hooks(method.own(policy), Files(workspace.method_folder(run), workspace.directions.folder))


def _store(workspace: Workspace, run: RunRecord, rows: Sequence[ImageRow], drawn: Sequence[Drawn], took: float) -> None:
    files = workspace.files
    filled = [
        DrawnImage(row.id, files.save(run.folder, row.position, png(new.image)), new.blocked, new.refusal, new.revised)
        for row, new in zip(rows, drawn, strict=True)
    ]
    workspace.images.fill(run.id, filled, took)


def require_same_weights(run: RunRecord) -> None:
    """Load a run's image model. Raises BadInput if its weights are no longer those that the run was made with."""
    source = run.drawn_with.source
    if not source.has_weights(run.state.weights):
        raise BadInput(
            f"The weights of {source.name} have changed since run {run.name} was started, so it would not draw the "
            "same images. Start a new run."
        )


def remake(workspace: Workspace, row: ImageRow) -> Image.Image:
    """Make an image again from its row alone. If its file was lost or damaged, this puts it back."""
    run = workspace.runs.get(row.run_id)
    if not run.has_seeds:
        raise BadInput(f"{run.drawn_with.source.name} takes no seeds, so it cannot draw the same image again.")
    require_same_weights(run)
    [drawn] = _draw(run, [row], hooks_of(workspace, run, run.state.policy))
    if drawn.refusal and not row.refusal:
        raise BadInput(f"{row.name} could not be made again. {drawn.refusal}")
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
        runs = [run for run in workspace.runs.of_study(self.study) if run.has_seeds]
        rows, remade = [row for run in runs for row in workspace.images.of_run(run.id)], 0
        for done, row in enumerate(rows):
            yield Progress("Checking the files", done, len(rows))
            if not workspace.files.is_intact(row.file):
                remake(workspace, row)
                remade += 1
        return remade
