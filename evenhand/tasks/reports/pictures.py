"""Read stored images for a page."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from evenhand.core.thumbnails import THUMBNAIL_SIDE, jpeg
from evenhand.render import image_grid
from evenhand.render.image_grid import ImageGrid
from evenhand.render.pictures import Picture, boxed, data_uri
from evenhand.storage.subjects import Subject
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.reporter import Reporter


def picture_of(subject: Subject, source: str, caption: str = "") -> Picture:
    image = subject.image
    return Picture(source, caption, image.sent, subject.id, "Refused" if image.refusal else Picture.why_empty)


def thumbnail(workspace: Workspace, subject: Subject, side: int = THUMBNAIL_SIDE) -> str:
    """An image, or a person's part of it, as a data URI. It is "" if the image was refused or cannot be read."""
    if subject.image.refusal:
        return ""
    files, file = workspace.files, subject.image.file
    try:
        if side == THUMBNAIL_SIDE:
            return data_uri(files.thumbnail(file, subject.box))
        return data_uri(jpeg(files.open(file, side, subject.box), side))
    except OSError:
        return ""


def in_context(workspace: Workspace, subject: Subject, side: int) -> str:
    """Like `thumbnail`, but a person is shown in their whole image: in a box, beside the others in fainter ones."""
    return (with_boxes if subject.is_a_person else thumbnail)(workspace, subject, side)


def with_boxes(workspace: Workspace, subject: Subject, side: int) -> str:
    """A subject's image with a box around each person in it. If the subject is one of them, only they are bright."""
    if not (boxes := {each.id: each.box for each in workspace.subjects.of_image(subject.image.id) if each.box}):
        return thumbnail(workspace, subject, side)
    try:
        image = workspace.files.open(subject.image.file, side)
    except OSError:
        return ""
    return boxed(image, boxes, side, subject.id if subject.is_a_person else None)


def pictures(workspace: Workspace, ids: Sequence[int], captions: Sequence[str] = ()) -> list[Picture]:
    """Thumbnails of stored subjects. Those that are not cached yet are made on several threads."""
    subjects, caption_of = workspace.subjects.get(ids), dict(zip(ids, captions, strict=False))
    with ThreadPoolExecutor(4) as threads:
        sources = threads.map(partial(thumbnail, workspace), subjects)
    return [picture_of(each, uri, caption_of.get(each.id, "")) for uri, each in zip(sources, subjects, strict=True)]


def by_group(reporter: Reporter, attribute: str, prompts: Sequence[str]) -> ImageGrid:
    """The first images of each prompt that were seen as each group."""
    return image_grid.by_group(reporter.view, attribute, prompts, partial(pictures, reporter.workspace))


def side_by_side(reporters: Sequence[Reporter], prompts: Sequence[str], per_cell: int) -> ImageGrid:
    """Each prompt's first images in each run. Runs that share their seeds show the same seeds."""
    columns = [(f"Run {each.run.name}", each.view, partial(pictures, each.workspace)) for each in reporters]
    return image_grid.side_by_side(columns, prompts, per_cell)
