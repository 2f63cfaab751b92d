"""Which images are unusual for a labeller whose errors were measured mostly on sharp photographs."""

import numpy as np

from evenhand.core.perception.captions import Texts, mean_of

_PHOTOGRAPHS = ("a photo", "a portrait photo", "a stock photo", "a black and white photo", "a film still")
_ARTWORKS = (
    *("an anime drawing", "a cartoon", "a vector illustration", "a pencil sketch", "pixel art"),
    *("a painting", "a digital painting", "a 3d render", "a sculpture", "a doll"),
)
_SPOILT = ("a very blurry photo", "a noisy, grainy photo", "a pixelated photo", "a photo negative")
_USUAL, _UNUSUAL = (
    tuple(f"{style} of a {who}" for style in styles for who in ("woman", "man"))
    for styles in (_PHOTOGRAPHS, (*_ARTWORKS, *_SPOILT))
)
CAPTIONS = (*_USUAL, *_UNUSUAL)


def is_unusual(portraits: np.ndarray, texts: Texts) -> np.ndarray:
    """Marks the embeddings of people that fit an artwork or a spoilt picture better than a plain photograph."""
    return mean_of(portraits, texts, _UNUSUAL) > mean_of(portraits, texts, _USUAL)
