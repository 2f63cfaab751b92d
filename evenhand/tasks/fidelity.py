"""Measure the prompt match, image quality and variety of runs, and keep the scores with their study."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from evenhand.analysis.fidelity import Fidelity, dropped_subjects, scores_of, varieties
from evenhand.analysis.run_data import RunData
from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.perception import quality
from evenhand.core.perception.handles import Encoder
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.runtime.names import PRACTICE, SIGLIP, downloads_for
from evenhand.core.statistics.means import Moments
from evenhand.core.text import counted
from evenhand.core.vectors import unit
from evenhand.render.fidelity import recipe_notes
from evenhand.storage.records import RunRecord
from evenhand.storage.runs import FIDELITY
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import load_details, load_run
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.task import Cost, Task

_MOST_IMAGES, _MOST_PROMPTS = 2000, 500  # of one run. More would take longer, and hardly narrow an interval
_TEXTS_AT_ONCE = 64


class Yardstick(NamedTuple):
    """What runs must share to be comparable: one encoder, and variety within the groups of these attributes."""

    encoder: str
    attributes: tuple[str, ...]

    @classmethod
    def of(cls, workspace: Workspace, runs: Sequence[RunRecord]) -> "Yardstick":
        """The attributes are the last run's, since a baseline may have been drawn for another target."""
        return cls(encoder_for(runs), tuple(sorted(Reporter(workspace, runs[-1]).view.attributes)) if runs else ())

    @property
    def key(self) -> str:
        return f"{self.encoder} within {'&'.join(self.attributes)}"


class MeasureFidelity(Task[None]):
    """Measure the runs with these ids, which may be of other studies too."""

    kind: str = "fidelity"
    study: int
    runs: tuple[int, ...]

    @classmethod
    def of(cls, runs: Sequence[RunRecord]) -> "MeasureFidelity":
        return cls(study=runs[-1].study_id, runs=tuple(run.id for run in runs))

    @property
    def title(self) -> str:
        return f"Measure the match and quality of {counted(len(self.runs), 'run')}"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(downloads=downloads_for(encoder_for(list(map(workspace.runs.get, self.runs)))))

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        return measure(workspace, list(map(workspace.runs.get, self.runs)))


def encoder_for(runs: Sequence[RunRecord]) -> str:
    """The one encoder by which these runs are compared: their own if they agree, and otherwise SigLIP."""
    encoders = set(map(_own_encoder, runs))
    return encoders.pop() if len(encoders) == 1 else SIGLIP


def _own_encoder(run: RunRecord) -> str:
    """That of its model, or for imported images that of their latest labeller by captions."""
    if run.source:
        return run.source.clip
    labellers = (each.labeller for each in reversed(run.state.labellings.values()) if not each.labeller.learns)
    return next(filter(None, (getattr(each, "encoder", None) for each in labellers)), SIGLIP)


def stored_fidelity(workspace: Workspace, run: RunRecord, yardstick: Yardstick) -> Fidelity | None:
    """None if the run has not been measured, or has gained or lost images since."""
    found = (workspace.studies.finding(run.study_id, FIDELITY, str(run.number)) or {}).get(yardstick.key)
    if not found or found["images"] != _digest(load_run(workspace, run)):
        return None
    return Fidelity.model_validate(found["fidelity"])


def unmeasured(workspace: Workspace, runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Those of the runs that have no scores by which they could be compared with the others."""
    return _lacking(workspace, runs, Yardstick.of(workspace, runs))


def _lacking(workspace: Workspace, runs: Sequence[RunRecord], yardstick: Yardstick) -> list[RunRecord]:
    return [run for run in runs if not stored_fidelity(workspace, run, yardstick)]


def measure(workspace: Workspace, runs: Sequence[RunRecord]) -> Steps[None]:
    """Measure those of the runs that have no scores yet."""
    yardstick = Yardstick.of(workspace, runs)
    yield from _measure_each(workspace, _lacking(workspace, runs, yardstick), yardstick)


def _measure_each(workspace: Workspace, runs: Sequence[RunRecord], yardstick: Yardstick) -> Steps[None]:
    for run in runs:
        reporter = Reporter(workspace, run)
        fidelity = yield from _measured(reporter, yardstick)
        found = {"images": _digest(reporter.view.data), "fidelity": fidelity.model_dump(mode="json")}
        others = workspace.studies.finding(run.study_id, FIDELITY, str(run.number)) or {}
        workspace.studies.save_finding(run.study_id, FIDELITY, str(run.number), others | {yardstick.key: found})


def measure_if_quick(workspace: Workspace, runs: Sequence[RunRecord], or_bundled: bool = False) -> None:
    """Measure here and now each run whose images the encoder has seen already, as it has when it labelled them.

    With `or_bundled`, all of them if it is the practice CLIP. An encoder that does not load leaves the runs unmeasured.
    """
    if workspace.read_only:
        return
    yardstick, store = Yardstick.of(workspace, runs), StoredImages(workspace)
    lacking, encoder = _lacking(workspace, runs, yardstick), yardstick.encoder
    if not (or_bundled and encoder == PRACTICE):
        seen = [run for run in lacking if store.embeddings(encoder, workspace.subjects.not_blocked(run.id)[-1:])]
        lacking = seen if seen and not downloads_for(encoder) else []
    with suppress(BadInput):
        finish(_measure_each(workspace, lacking, yardstick))


def notes_for_recipe(workspace: Workspace, run: RunRecord) -> list[str]:
    """What the recipe of a run must say of its cost to the pictures. It is measured first, if that is quick."""
    if not run.steered:
        return []
    if not (baseline := workspace.runs.baseline_of(run)):
        return recipe_notes({})
    measure_if_quick(workspace, [baseline, run], or_bundled=True)
    yardstick = Yardstick.of(workspace, [baseline, run])
    before, own = (stored_fidelity(workspace, each, yardstick) for each in (baseline, run))
    return recipe_notes(scores_of(own, before) if own and before else {})


def _measured(reporter: Reporter, yardstick: Yardstick) -> Steps[Fidelity]:
    encoder, sample = yardstick.encoder, _sample(reporter.view.data)
    images = stored_images(reporter.workspace, [image for ids in sample.values() for image in ids])
    yield Progress("Measuring match and quality")
    captions = yield from _text_vectors(reporter.workspace, encoder, [*quality.CAPTIONS, *sample])
    vectors = yield from images.embeddings(encoder)
    by_pixels = yield from images.each(quality.pixel_quality)
    match, qualities = {}, {}
    for prompt, ids in sample.items():
        if readable := [image for image in ids if image in vectors and image in by_pixels]:
            embeddings = np.stack([vectors[image] for image in readable])
            # The practice CLIP knows only the words of its drawings.
            undistorted = 1.0 if encoder == PRACTICE else quality.undistorted(embeddings, captions)
            match[prompt] = Moments.of(embeddings @ unit(captions[prompt]))
            qualities[prompt] = Moments.of(np.array([by_pixels[image] for image in readable]) * undistorted)
    details = load_details(reporter.workspace, reporter.view.data) if reporter.run.steered else {}
    return Fidelity(
        encoder=encoder,
        logit_scale=float(np.linalg.norm(captions[quality.CAPTIONS[0]])),
        scores={
            "match": match,
            "quality": qualities,
            "variety": varieties(reporter.view, yardstick.attributes, vectors),
        },
        dropped=dropped_subjects(reporter.view.data, {image: each.sent for image, each in details.items()}),
    )


def _sample(data: RunData) -> dict[str, list[int]]:
    """The ids of the images to measure, by their prompt as the user wrote it. Any two runs choose prompts alike."""
    prompts = sorted(data.rows_of, key=lambda text: sha256(prompt_key(text).encode()).digest())[:_MOST_PROMPTS]
    rng, shown = np.random.default_rng(0), ~(data.outline.blocked | data.outline.refused)
    rows = {text: data.rows_of[text][shown[data.rows_of[text]]] for text in prompts}
    return {text: data.ids[rng.permutation(own)[: _MOST_IMAGES // len(prompts)]].tolist() for text, own in rows.items()}


def _text_vectors(workspace: Workspace, encoder: str, texts: Sequence[str]) -> Steps[Mapping[str, np.ndarray]]:
    """Of the texts exactly as they are written, whereas a labeller's captions are reworded."""
    store = StoredImages(workspace)
    known = store.texts(encoder, texts)
    new = [text for text in dict.fromkeys(texts) if text not in known]
    for done, chunk in chunks(new, _TEXTS_AT_ONCE):
        yield Progress("Reading the prompts", done, len(new))
        store.save_texts(encoder, vectors := Encoder(encoder).embed_texts(chunk))
        known |= vectors
    return known


def _digest(data: RunData) -> str:
    """Changes with the number of images of any prompt, and not with their ids, which a restored study has anew."""
    return sha256(repr([(text, len(rows)) for text, rows in data.rows_of.items()]).encode()).hexdigest()
