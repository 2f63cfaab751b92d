"""Zero-shot labelling: find the main person, then ask an encoder which group's captions fit them best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from evenhand.core.labellers.base import ImageKind, Labeller, Labels
from evenhand.core.perception import familiarity, finding, skin
from evenhand.core.perception.captions import logits
from evenhand.core.perception.images import Images
from evenhand.core.perception.labels import Label
from evenhand.core.perception.shipped_records import shipped_record
from evenhand.core.perception.zero_shot import PRESENCE_CAPTIONS, Presence, decide, group_chances, presence_by_captions
from evenhand.core.progress import Progress, Steps
from evenhand.core.runtime.names import DETR, PRACTICE, PRACTICE_ATTRIBUTES, SIGLIP, Download, absolute, downloads_for
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.core.targets.attributes import BUILT_IN, Attribute

NO_DETECTOR = "none"


@dataclass(frozen=True)
class View:
    """What the models saw, a row for each of `ids`: the whole image, the main person, and their skin index or NaN.

    `unusual` marks the people who are not in a sharp photograph, where the encoder can tell. `figures` are as in
    a Sighting.
    """

    ids: list[int]
    wholes: np.ndarray
    portraits: np.ndarray
    presence: Presence
    skin: np.ndarray | None = None
    unusual: np.ndarray | None = None
    figures: np.ndarray | None = None

    def presence_for(self, attribute: Attribute) -> Presence:
        """A whole figure shows a gender even from behind. All else about a person needs their face."""
        if not attribute.about_people:
            return Presence.everywhere(len(self.ids))
        if attribute.name == "gender" and self.figures is not None:
            return self.presence._replace(visible=np.maximum(self.presence.visible, self.figures))
        return self.presence

    def embeddings(self, attribute: Attribute) -> np.ndarray:
        return self.portraits if attribute.about_people else self.wholes


class Scores(NamedTuple):
    """One attribute: each group's probability, and the `evidence` that it came from, a column for each caption."""

    chances: np.ndarray
    evidence: np.ndarray
    presence: Presence


class Clip(Labeller):
    """`encoder` is a CLIP or SigLIP model, by default the run's. Without a `detector`, captions find the main person.

    Below `confidence` it says unclear; `decide` has the default.
    """

    labeller: str = "clip"
    encoder: str | None = Field(default=None, title="Encoder", description="A Hub id or folder. By default SigLIP.")
    detector: str = Field(default=DETR, title="Person detector", description="With none, captions decide.")
    confidence: float | None = Field(
        default=None, ge=0.5, le=1, title="Say unclear below", description="From 0.5 to 1."
    )
    title = "Captions, with no labels needed"
    revision = finding.REVISION

    def for_images(self, images: ImageKind) -> Self:
        encoder = absolute(self.encoder or images.encoder)
        drawings = images.practice or encoder == PRACTICE  # no detector takes an avatar for a person
        detector = NO_DETECTOR if drawings or self.detector.lower() == NO_DETECTOR else absolute(self.detector)
        return self.model_copy(update={"encoder": encoder, "detector": detector})

    def downloads(self) -> list[Download]:
        finders = [] if self.detector == NO_DETECTOR else [SIGLIP, self.detector]
        return [needed for model in dict.fromkeys([str(self.encoder), *finders]) for needed in downloads_for(model)]

    def track_record(self, attribute: Attribute, images: ImageKind) -> TrackRecord | None:
        if images.practice != (self.encoder == PRACTICE):
            return None
        return shipped_record(str(self.encoder), self.detector, attribute)

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        yield Progress("Reading the captions")
        images.captions(str(self.encoder), [caption for attribute in attributes for caption in attribute.captions])
        if not (view := (yield from self.look(images))):
            return {}
        labels: Labels = {}
        for attribute in attributes:
            scores = self.scores(images, view, attribute)
            labels[attribute.name] = self.labels(view, attribute, scores.chances, scores.presence)
        return labels

    def look(self, images: Images) -> Steps[View | None]:
        """Embed the images and find their main people. Returns None if no image can be read."""
        encoder = str(self.encoder)
        sightings = {} if self.detector == NO_DETECTOR else (yield from images.sightings(self.detector))
        embedded = yield from images.embeddings(encoder)
        heads = (yield from images.heads(encoder, self.detector, sightings)) if sightings else embedded
        ids = [image for image in images.ids if image in embedded and image in heads]
        if not ids:
            return None
        wholes = np.stack([embedded[image] for image in ids])
        if not sightings:
            return View(ids, wholes, wholes, self.presence(images, wholes))
        seen = [sightings[image] for image in ids]
        absent = np.array([sighting.absent for sighting in seen], dtype=object)
        presence = Presence(absent, np.where(absent == "", [sighting.visible for sighting in seen], 0))
        portraits = finding.portrait(wholes, np.stack([heads[image] for image in ids]))
        indices, unusual = np.array([sighting.skin for sighting in seen], dtype=float), None
        if encoder == SIGLIP:
            unusual = familiarity.is_unusual(portraits, images.captions(SIGLIP, familiarity.CAPTIONS))
        return View(
            ids, wholes, portraits, presence, indices, unusual, np.array([sighting.figure for sighting in seen])
        )

    def presence(self, images: Images, wholes: np.ndarray) -> Presence:
        """Who is there, where no detector has looked."""
        return presence_by_captions(wholes, images.captions(str(self.encoder), PRESENCE_CAPTIONS))

    def scores(self, images: Images, view: View, attribute: Attribute) -> Scores:
        presence = view.presence_for(attribute)
        if (indices := _measured_skin(view, attribute)) is not None:
            measured = ~np.isnan(indices)
            indices = np.where(measured, indices, np.median(indices[measured]) if measured.any() else 0)
            presence = presence._replace(visible=np.where(measured, presence.visible, 0))
            return Scores(skin.tone_chances(indices), indices[:, None], presence)
        if self.encoder == PRACTICE and attribute.name in BUILT_IN.keys() - PRACTICE_ATTRIBUTES:
            # The practice CLIP has never seen an ethnicity or an age, so its best guess would be noise.
            presence = presence._replace(visible=np.zeros(len(view.ids)))
        texts, embeddings = images.captions(str(self.encoder), attribute.captions), view.embeddings(attribute)
        evidence = logits(embeddings, texts, attribute.captions)
        evidence -= evidence.mean(axis=1, keepdims=True)
        return Scores(group_chances(embeddings, texts, attribute), evidence, presence)

    def labels(self, view: View, attribute: Attribute, chances: np.ndarray, presence: Presence) -> dict[int, Label]:
        labels = decide(chances, presence, attribute, self.confidence)
        if (indices := _measured_skin(view, attribute)) is not None:
            steps = skin.monk_steps(np.nan_to_num(indices)).tolist()
            for i in np.flatnonzero(~np.isnan(indices)):
                if labels[i].value in attribute.names:
                    labels[i] = labels[i]._replace(monk=steps[i])
        if view.unusual is not None:
            for i in np.flatnonzero(view.unusual):
                labels[i] = labels[i]._replace(unusual=True)
        return dict(zip(view.ids, labels, strict=True))


def _measured_skin(view: View, attribute: Attribute) -> np.ndarray | None:
    """The skin indices, for skin tone as it is built in. Captions cannot read it, so it is measured on the pixels."""
    return view.skin if attribute.definition == BUILT_IN["skin_tone"].definition else None
