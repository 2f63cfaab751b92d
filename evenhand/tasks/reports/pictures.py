"""Read stored images for a page."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from evenhand.core.thumbnails import THUMBNAIL_SIDE, jpeg
from evenhand.render import image_grid
from evenhand.render.image_grid import ImageGrid
from evenhand.render.pictures import Picture, boxed, data_uri
from evenhand.storage.images import ImageRow
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.reporter import Reporter


def picture_of(row: ImageRow, source: str, caption: str = "") -> Picture:
    return Picture(source, caption, row.sent, row.id, "Refused" if row.refusal else Picture.why_empty)


def source_of(workspace: Workspace, row: ImageRow, side: int = THUMBNAIL_SIDE) -> str:
    """A stored image as a data URI, or "" if it was refused or its file cannot be read."""
    if row.refusal:
        return ""
    files = workspace.files
    try:
        return data_uri(files.thumbnail(row.file) if side == THUMBNAIL_SIDE else jpeg(files.open(row.file, side), side))
    except OSError:
        return ""


def in_context(workspace: Workspace, row: ImageRow, side: int) -> str:
    """Like `source_of`, but a person is shown in their whole image: in a box, beside the others in fainter ones."""
    if "box" not in row.steering:
        return source_of(workspace, row, side)
    return with_boxes(workspace, workspace.image_of(row), side, row.id)


def with_boxes(workspace: Workspace, row: ImageRow, side: int, chosen: int | None = None) -> str:
    """An image with a box around each person who was found in it. Only the `chosen` one is left bright."""
    if not (people := [person for person in workspace.people_in(row) if person.steering["box"]]):
        return source_of(workspace, row, side)
    try:
        image = workspace.files.open(row.file, side)
    except OSError:
        return ""
    return boxed(image, {person.id: person.steering["box"] for person in people}, side, chosen)


def pictures(workspace: Workspace, ids: Sequence[int], captions: Sequence[str] = ()) -> list[Picture]:
    """Thumbnails of stored images. Those that are not cached yet are made on several threads."""
    rows, caption_of = workspace.images.get(ids), dict(zip(ids, captions, strict=False))
    with ThreadPoolExecutor(4) as threads:
        sources = threads.map(lambda row: source_of(workspace, row), rows)
    return [picture_of(row, uri, caption_of.get(row.id, "")) for uri, row in zip(sources, rows, strict=True)]


def by_group(reporter: Reporter, attribute: str, prompts: Sequence[str]) -> ImageGrid:
    """The first images of each prompt that were seen as each group."""
    return image_grid.by_group(reporter.view, attribute, prompts, partial(pictures, reporter.workspace))


def side_by_side(reporters: Sequence[Reporter], prompts: Sequence[str], per_cell: int) -> ImageGrid:
    """Each prompt's first images in each run. Runs that share their seeds show the same seeds."""
    columns = [(f"Run {each.run.name}", each.view, partial(pictures, each.workspace)) for each in reporters]
    return image_grid.side_by_side(columns, prompts, per_cell)
