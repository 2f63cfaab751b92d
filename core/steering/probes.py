"""Draw images only to measure them. They belong to no run and are not stored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from evenhand.core.labellers.base import ImageKind
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception.images import unstored
from evenhand.core.plan import ImageSpec
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.sources.base import Source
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
    vectors: Mapping[str, np.ndarray],
    attributes: Sequence[Attribute],
    progress: Progress,
) -> Steps[Probed]:
    """Draw the specs and label them by captions, never abstaining between groups. It counts on from `progress`."""
    labeller = Clip(confidence=0.5).for_images(ImageKind.drawn_by(source))
    embeddings: list[np.ndarray] = []
    first: list[Image.Image] = []
    labels: dict[str, list[str]] = {attribute.name: [] for attribute in attributes}
    for done, chunk in chunks(specs, source.batch):
        yield progress._replace(done=progress.done + done)
        pictures = [drawn.image for drawn in source.draw_steered(chunk, vectors)]
        images = unstored(pictures)
        for name, found in finish(labeller.label(images, attributes)).items() if attributes else ():
            labels[name] += [label.value for label in found.values()]
        embeddings += finish(images.embeddings(source.clip)).values()
        first = (first + pictures)[:_IMAGES_KEPT]
    return Probed(np.stack(embeddings), labels, first)
