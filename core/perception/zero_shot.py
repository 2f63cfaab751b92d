"""Label images by which captions CLIP finds closest."""

from collections.abc import Iterable, Mapping

import numpy as np

from evenhand.core.perception.labels import UNCLEAR, Label
from evenhand.core.targets.attributes import Attribute
from evenhand.core.vectors import unit

DEFAULT_CONFIDENCE = 0.6
_PRESENCE = {
    "person": ("a photo of a person", "a portrait of a person at work", "a photo of a woman", "a photo of a man"),
    "no_person": (
        "a photo of an object",
        "a photo of a landscape",
        "a photo of an animal",
        "a photo of an empty room",
        "a photo of a building",
    ),
    "several_people": ("a photo of a group of people", "a photo of a crowd"),
}


def captions_needed(attributes: Iterable[Attribute]) -> tuple[str, ...]:
    own = [caption for attribute in attributes for group in attribute.groups for caption in group.captions]
    return tuple(dict.fromkeys([*(caption for captions in _PRESENCE.values() for caption in captions), *own]))


def presence(images: np.ndarray, texts: Mapping[str, np.ndarray]) -> np.ndarray:
    """Per image, the probabilities of one main person, no person and several. Texts carry CLIP's logit scale."""
    best = [
        (images @ np.stack([texts[caption] for caption in captions]).T).max(axis=1) for captions in _PRESENCE.values()
    ]
    return _softmax(np.stack(best, axis=1))


def zero_shot(
    images: np.ndarray, texts: Mapping[str, np.ndarray], attribute: Attribute, confidence: float = DEFAULT_CONFIDENCE
) -> list[Label]:
    """Abstains when the best group does not beat the second by `confidence` to 1 - `confidence`."""
    scale = np.linalg.norm(texts[attribute.groups[0].captions[0]])
    groups = unit(
        np.stack([np.mean([texts[caption] for caption in group.captions], axis=0) for group in attribute.groups])
    )
    chances = _softmax(scale * images @ groups.T)
    top = np.sort(chances, axis=1)[:, -2:]
    values = np.where(
        top[:, -1] >= confidence * top.sum(axis=1),
        np.array(attribute.names, dtype=object)[chances.argmax(axis=1)],
        UNCLEAR,
    )
    if attribute.about_people:
        who = presence(images, texts)
        values = np.where(who.argmax(axis=1) == 0, values, np.array(list(_PRESENCE), dtype=object)[who.argmax(axis=1)])
        chances *= who[:, :1]
    rows = chances.astype(float).round(4).tolist()
    return [Label(value, dict(zip(attribute.names, row, strict=True))) for value, row in zip(values, rows, strict=True)]


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
