"""Draw images only to measure them. They belong to no run and are not stored."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from evenhand import compute
from evenhand.core.imaging.plan import ImageSpec
from evenhand.core.perception.zero_shot import captions_needed, zero_shot
from evenhand.core.presets import Models
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares
from evenhand.task import Progress, Working, chunks


def probe(
    models: Models, specs: Sequence[ImageSpec], vectors: Mapping[str, np.ndarray], progress: Progress
) -> Working[tuple[np.ndarray, Image.Image]]:
    """The images' CLIP embeddings, and the first image. `progress` is where the caller stands before them."""
    embedded, first = [], []
    for done, chunk in chunks(specs, models.batch):
        yield progress._replace(done=progress.done + done)
        images = [drawn.image for drawn in compute.draw(models, chunk, vectors)]
        embedded.append(compute.embed_images(models.clip, images))
        first += images[:1]
    return np.concatenate(embedded), first[0]


def seen_by_clip(models: Models, embedded: np.ndarray, attribute: Attribute) -> Shares:
    """Each group's part of all the images; what is left of 1 had no main person. CLIP does not abstain here."""
    texts = compute.embed_captions(models.clip, captions_needed([attribute]))
    counts = Counter(label.value for label in zero_shot(embedded, texts, attribute, confidence=0))
    return {group: counts[group] / len(embedded) for group in attribute.names}
