"""Measure skin tone on the pixels of a face, and place it on the Monk scale and in three groups.

Lightness alone follows the lighting more than the skin. Melanin also makes skin yellower for its lightness, so the
colour index is (b* + 15) / L* in CIELAB, a relative of the individual typology angle. Warm or dim light still raises
it, so the skin index adds how much darker than pale an encoder takes the same face to be.
"""

import numpy as np
from PIL import Image, ImageCms

MONK_STEPS = 10  # of the Monk Skin Tone Scale (Ellis Monk and Google)
GROUPS = ("light", "medium", "dark")
_MONK_EDGES = (3.5, 6.5)  # light is steps 1 to 3, medium 4 to 6, and dark 7 to 10
_INDEX_EDGES = (0.66, 1.28)  # where raters of faces put the same two edges: at a third and two thirds of their scale
_INDEX_ENDS = (-0.3, 2.0)
_INDEX_NOISE = 0.25
_INDEX_PER_LOGIT = 0.1
_SKIN_HUES = (15, 85)
_LEAST_CHROMA = 2.0
_LEAST_SKIN = 0.25
_LIT_SKIN = (30, 80)  # percentiles of lightness: below are eyes, brows and shadow, above are teeth and shine
_TO_LAB = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")


def skin_index(image: Image.Image, face: np.ndarray, darker_logit: float) -> float | None:
    """The face's colour index, corrected for the lighting by how much better captions of dark than pale skin fit it."""
    colour = colour_index(image, face)
    return None if colour is None else round(colour + _INDEX_PER_LOGIT * darker_logit, 4)


def colour_index(image: Image.Image, face: np.ndarray) -> float | None:
    """The index of the pixels that the mask `face` marks. None if they have no skin's colour, as in black and white."""
    pixels = _lab(image)[face]
    hue, chroma = np.degrees(np.arctan2(pixels[:, 2], pixels[:, 1])), np.hypot(pixels[:, 1], pixels[:, 2])
    skin = pixels[(_SKIN_HUES[0] < hue) & (hue < _SKIN_HUES[1]) & (chroma >= _LEAST_CHROMA)]
    if len(skin) <= _LEAST_SKIN * len(pixels):
        return None
    darkest, lightest = np.percentile(skin[:, 0], _LIT_SKIN, method="nearest")
    lightness, _, yellowness = skin[(darkest <= skin[:, 0]) & (skin[:, 0] <= lightest)].mean(axis=0)
    return float((yellowness + 15) / max(lightness, 1))


def monk_steps(indices: np.ndarray) -> np.ndarray:
    """Each index's step. Cameras expose for the face, so the scale's nearest swatch would be a poor guide."""
    lightest, darkest = _INDEX_ENDS
    return np.interp(indices, (lightest, *_INDEX_EDGES, darkest), (1, *_MONK_EDGES, MONK_STEPS)).round().astype(int)


def tone_chances(indices: np.ndarray) -> np.ndarray:
    """Images x GROUPS: the likeliest is the group between whose edges the index lies."""
    middle, width = np.mean(_INDEX_EDGES), np.diff(_INDEX_EDGES)[0]
    closeness = -(((indices[:, None] - (middle + width * np.array([-1, 0, 1]))) / _INDEX_NOISE) ** 2) / 4
    return np.exp(closeness - np.logaddexp.reduce(closeness, axis=1, keepdims=True))


def _lab(image: Image.Image) -> np.ndarray:
    stored = np.asarray(_TO_LAB.apply(image))
    return np.dstack([stored[..., 0] * (100 / 255), stored[..., 1:].astype(np.int8)])
