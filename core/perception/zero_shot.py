"""Turn each group's probability into a label, and find the main person by captions where there is no detector."""

from typing import NamedTuple

import numpy as np

from evenhand.core.perception.captions import Texts, logits, mean_of, photos_of, softmax
from evenhand.core.perception.labels import NO_PERSON, SEVERAL_PEOPLE, UNCLEAR, Label
from evenhand.core.targets.attributes import BUILT_IN, Attribute, Group

_CONFIDENCE_FOR_TWO_GROUPS = 0.7
_PRESENCE = {
    "": photos_of("a person", "a person at work", "a woman", "a man"),
    NO_PERSON: photos_of("an object", "a landscape", "an animal", "an empty room", "a building"),
    SEVERAL_PEOPLE: photos_of("a group of people", "a crowd"),
}
PRESENCE_CAPTIONS = tuple(caption for captions in _PRESENCE.values() for caption in captions)


class Presence(NamedTuple):
    """For each image: why it has no main person, or "", and the probability that it shows one well enough to label."""

    absent: np.ndarray
    visible: np.ndarray

    @classmethod
    def everywhere(cls, images: int) -> "Presence":
        """For an attribute of the scene, which needs no person."""
        return cls(np.full(images, "", dtype=object), np.ones(images))


def presence_by_captions(images: np.ndarray, texts: Texts) -> Presence:
    chances = softmax(np.stack([logits(images, texts, captions).max(axis=1) for captions in _PRESENCE.values()], 1))
    kinds = chances.argmax(axis=1)
    return Presence(np.array(list(_PRESENCE), dtype=object)[kinds], (kinds == 0).astype(float))


def group_chances(images: np.ndarray, texts: Texts, attribute: Attribute) -> np.ndarray:
    """Images x groups. The finest groups have equal priors, however many captions each has.

    A group that a built-in attribute divides, as `ethnicity_detailed` does Asian, is the sum of its parts. So the two
    levels agree, and splitting a group changes the probability of no other.
    """
    scores = [
        np.logaddexp.reduce([mean_of(images, texts, captions) for captions in _parts(attribute, group)])
        for group in attribute.groups
    ]
    return softmax(np.stack(scores, axis=1))


def _parts(attribute: Attribute, group: Group) -> list[list[str]]:
    """A group's captions, by the finer group that each describes. Those that describe none join the first."""
    finer = [part for each in BUILT_IN.values() if each.refines == attribute.name for part in each.groups]
    captions = list(dict.fromkeys(group.captions))
    _, *rest = [own for part in finer if (own := [text for text in captions if text in part.captions])] or [[]]
    return [[text for text in captions if not any(text in part for part in rest)], *rest]


def decide(chances: np.ndarray, presence: Presence, attribute: Attribute, confidence: float | None) -> list[Label]:
    """Each image's likeliest group, or the reason to give it none.

    `confidence` is the least probability that the person is visible and the best group beats the second. By default
    only an attribute of two groups has one: among more groups, neighbours are often close, and leaving those images
    out would distort the shares more than the errors do.
    """
    if confidence is None:
        confidence = _CONFIDENCE_FOR_TWO_GROUPS if len(attribute.groups) == 2 else 0
    second, best = np.sort(chances, axis=1)[:, -2:].T
    sure = (presence.visible >= 0.5) & (presence.visible * best >= confidence * (best + second))
    values = np.where(sure, np.array(attribute.names, dtype=object)[chances.argmax(axis=1)], UNCLEAR)
    values = np.where(presence.absent == "", values, presence.absent)
    rows = (chances * presence.visible[:, None]).astype(float).round(4).tolist()
    names = attribute.names
    return [Label(value, dict(zip(names, row, strict=True))) for value, row in zip(values, rows, strict=True)]
