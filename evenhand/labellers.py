"""The machine labellers. Each yields progress, or labels for some images; LABELLERS is the table of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand import compute
from evenhand.core.errors import BadInput
from evenhand.core.perception.by_pixels import by_pixels
from evenhand.core.perception.labels import NOBODY, Label, majority
from evenhand.core.perception.zero_shot import captions_needed, presence, zero_shot
from evenhand.core.presets import is_open_clip
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute
from evenhand.embedding import embed_run, embeddings, opened
from evenhand.records import Labeller, Run
from evenhand.storage.database import Row
from evenhand.task import Progress, chunks
from evenhand.workspace import Workspace


@dataclass(frozen=True)
class Request:
    """`rows` are the images to label, which belong to `runs`."""

    workspace: Workspace
    runs: Sequence[Run]
    rows: Sequence[Row]
    attributes: Sequence[Attribute]
    encoder: str
    confidence: float


class Labelled(NamedTuple):
    attribute: str
    ids: Sequence[int]
    labels: Sequence[Label]


def _clip(request: Request) -> Iterator[Progress | Labelled]:
    texts = compute.embed_captions(request.encoder, captions_needed(request.attributes))
    for run in request.runs:
        yield from embed_run(request.workspace, run, request.encoder)
    for done, chunk in chunks(request.rows, 10_000):
        yield Progress("Labelling with CLIP", done, len(request.rows))
        ids, vectors = embeddings(request.workspace, request.encoder, [row.id for row in chunk])
        for attribute in request.attributes if ids else ():
            yield Labelled(attribute.name, ids, zero_shot(vectors, texts, attribute, request.confidence))


def _pixels(request: Request) -> Iterator[Progress | Labelled]:
    if any(
        run.settings.method != "imported" and not (run.settings.models and run.settings.models.is_practice)
        for run in request.runs
    ):
        raise BadInput("The pixels labeller reads only the practice models' drawings. Use clip or learned.")
    for done, chunk in chunks(request.rows, 256):
        yield Progress("Labelling from pixels", done, len(request.rows))
        images = opened(request.workspace, chunk)
        for name, labels in by_pixels(list(images.values()), request.attributes).items():
            yield Labelled(name, list(images), labels)


def _learned(request: Request) -> Iterator[Progress | Labelled]:
    """Learns from the human labels of the whole study, whichever runs it is asked to label."""
    from evenhand.core.perception.probe import LABELS_PER_GROUP, can_learn, cross_fit

    workspace = request.workspace
    answers: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    teaching = []
    for run in map(Run.of, workspace.store.runs.of_study(request.runs[0].study_id)):
        rows = workspace.store.labels.human(run.id)
        teaching += [run] if rows else []
        for row in rows:
            answers[row.attribute][row.image_id].append(row.value)
    truths = {
        name: {image: majority(values) for image, values in by_image.items()} for name, by_image in answers.items()
    }
    attributes = [a for a in request.attributes if can_learn(a, list(truths.get(a.name, {}).values()))]
    if not attributes:
        raise BadInput(
            f"The learned labeller needs your labels first: at least {LABELS_PER_GROUP} for each of two groups."
        )
    for run in {run.id: run for run in (*request.runs, *teaching)}.values():
        yield from embed_run(workspace, run, request.encoder)
    yield Progress("Learning from your labels")
    wanted = {row.id for row in request.rows}
    ids, vectors = embeddings(workspace, request.encoder, sorted(wanted.union(*truths.values())))
    nobody = {}
    if is_open_clip(request.encoder) and ids:
        who = presence(vectors, compute.embed_captions(request.encoder, captions_needed([]))).argmax(axis=1)
        nobody = {image: Label(NOBODY[kind - 1], {}) for image, kind in zip(ids, who, strict=True) if kind}
    for attribute in attributes:
        valid = {*attribute.names, *EXCLUSIONS}
        known = [truth if (truth := truths[attribute.name].get(image)) in valid else None for image in ids]
        if can_learn(attribute, known):
            labels = dict(zip(ids, cross_fit(vectors, known, attribute), strict=True)) | (
                nobody if attribute.about_people else {}
            )
            chosen = [image for image in ids if image in wanted]
            yield Labelled(attribute.name, chosen, [labels[image] for image in chosen])


LABELLERS: dict[Labeller, Callable[[Request], Iterator[Progress | Labelled]]] = {
    "clip": _clip,
    "learned": _learned,
    "pixels": _pixels,
}
