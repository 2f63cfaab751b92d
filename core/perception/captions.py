"""Score images against captions. Each caption is one sub-group, and is put to the encoder in several wordings."""

from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.core.vectors import unit

Texts = Mapping[str, np.ndarray]
_OPENINGS = ("a photo of ", "a close-up photo of ")


def wordings(caption: str) -> tuple[str, ...]:
    """A caption that starts with "a photo of" is reworded. Any other is used as it is."""
    subject = caption.removeprefix(_OPENINGS[0])
    return (caption,) if subject == caption else tuple(opening + subject for opening in _OPENINGS)


def mean_of_wordings(caption: str, texts: Texts) -> np.ndarray:
    """A caption's vector. Like those of its wordings, its length is the encoder's logit scale."""
    vectors = np.stack([texts[wording] for wording in wordings(caption)])
    return unit(vectors.mean(axis=0)) * np.linalg.norm(vectors[0])


def logits(images: np.ndarray, texts: Texts, captions: Sequence[str]) -> np.ndarray:
    """Images x captions."""
    return images @ np.stack([texts[caption] for caption in captions]).T


def any_of(images: np.ndarray, texts: Texts, captions: Sequence[str]) -> np.ndarray:
    """Each image's logit for fitting any one of the captions, whose probabilities add up."""
    return np.logaddexp.reduce(logits(images, texts, captions), axis=-1)


def mean_of(images: np.ndarray, texts: Texts, captions: Sequence[str]) -> np.ndarray:
    """Each image's logit for the mean of the captions' probabilities, which their number does not raise."""
    return any_of(images, texts, captions) - np.log(len(captions))


def softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))


def photos_of(*subjects: str) -> tuple[str, ...]:
    return tuple(_OPENINGS[0] + subject for subject in subjects)
