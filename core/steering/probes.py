"""Draw images only to measure them. They belong to no run and are not stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from evenhand.core.labellers.base import ImageKind, Labeller, Labels
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception.images import Images, unstored
from evenhand.core.perception.labels import UNCLEAR
from evenhand.core.plan import ImageSpec
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.sources.base import Source
from evenhand.core.sources.hooks import Hook
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares

_IMAGES_KEPT = 12


@dataclass(frozen=True)
class Probed:
    """The images' embeddings, their labels by attribute, and the first few images."""

    embeddings: np.ndarray
    labels: dict[str, list[str]]
    first: list[Image.Image]

    def shares(self, attribute: Attribute) -> Shares:
        """Each group's part of all the images. What is left of 1 was excluded."""
        counts = Counter(self.labels[attribute.name])
        return {group: counts[group] / len(self.embeddings) for group in attribute.names}

    def shares_of_shown(self, attribute: Attribute) -> Shares:
        """Each group's part of the images that show any."""
        shares = self.shares(attribute)
        return {group: share / (sum(shares.values()) or 1) for group, share in shares.items()}


def probe(
    source: Source,
    specs: Sequence[ImageSpec],
    hooks: Sequence[Hook],
    attributes: Sequence[Attribute],
    progress: Progress,
    labeller: Labeller | None = None,
) -> Steps[Probed]:
    """Draw the specs and label them. It counts on from `progress`.

    Captions label whatever the `labeller` does not judge.
    """
    labellers = [_decisive(each).for_images(ImageKind.drawn_by(source)) for each in (labeller, Clip()) if each]
    embeddings: list[np.ndarray] = []
    first: list[Image.Image] = []
    labels: dict[str, list[str]] = {attribute.name: [] for attribute in attributes}
    for done, chunk in chunks(specs, source.batch):
        yield progress._replace(done=progress.done + done)
        pictures = [drawn.image for drawn in source.draw_steered(chunk, hooks)]
        images = unstored(pictures)
        for name, found in _labels(labellers, images, attributes).items():
            labels[name] += [found[image].value if image in found else UNCLEAR for image in images.ids]
        embeddings += finish(images.embeddings(source.clip)).values()
        first = (first + pictures)[:_IMAGES_KEPT]
    return Probed(np.stack(embeddings), labels, first)


def _labels(labellers: Sequence[Labeller], images: Images, attributes: Sequence[Attribute]) -> Labels:
    """Each attribute's labels from the first labeller that judges it."""
    found: Labels = {}
    for labeller in labellers:
        if lacking := [attribute for attribute in attributes if attribute.name not in found]:
            found |= finish(labeller.label_in_present_names(images, lacking))
    return found


def _decisive(labeller: Labeller) -> Labeller:
    """Captions name the likelier group however close the call, unless the user has said how sure they must be."""
    if isinstance(labeller, Clip) and labeller.confidence is None:
        return labeller.model_copy(update={"confidence": 0.5})
    return labeller
