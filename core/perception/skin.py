"""Measure skin tone on the pixels of a face, and place it on the Monk scale and in three groups.

Lightness alone follows the lighting more than the skin. Melanin also makes skin yellower for its lightness, so the
colour index is (b* + 15) / L* in CIELAB, a relative of the individual typology angle. Warm or dim light would raise
it, so the scene's light is divided out first. That leaves shade and lamps in view, so the skin index also adds
how much darker than pale an encoder takes the same face to be.
"""

import numpy as np
from PIL import Image, ImageCms

MONK_STEPS = 10  # of the Monk Skin Tone Scale (Ellis Monk and Google)
GROUPS = ("light", "medium", "dark")
_MONK_EDGES = (3.5, 6.5)  # light is steps 1 to 3, medium 4 to 6, and dark 7 to 10
_INDEX_EDGES = (0.67, 1.24)  # where raters of faces put the same two edges: at a third and two thirds of their scale
_INDEX_ENDS = (-0.3, 2.0)
_INDEX_NOISE = 0.25
_INDEX_PER_LOGIT = 0.09
_WHITE, _DIMMEST_LIGHT = 247, 0.3  # a level that needs no correction, and the least part of it that is corrected for
_STRAY_PIXELS = 4e-5  # the part of an image that may be brighter than its light
_SKIN_HUES = ((15, 85), (-60, 85))  # the second is for skin that cool light has left pink
_LEAST_CHROMA = 2.0
_LEAST_SKIN = 0.25
_LIT_SKIN = (40, 90)  # percentiles of lightness: below are eyes, brows and shadow, above are teeth and shine
_TO_LAB = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")


def light_in(scene: Image.Image) -> np.ndarray:
    """The strength of a scene's light in red, green and blue, up to 1, from its highlights (Land's white patch).

    The scene's mean colour would not do, because a face that fills the frame would be taken for the light.
    """
    at_least = np.reshape(scene.histogram(), (3, 256))[:, ::-1].cumsum(axis=1)
    highlights = 255 - (at_least > _STRAY_PIXELS * scene.width * scene.height).argmax(axis=1)
    return (highlights / _WHITE).clip(_DIMMEST_LIGHT, 1)


def skin_index(image: Image.Image, face: np.ndarray, light: np.ndarray, darker_logit: float) -> float | None:
    """The face's colour index in white light, plus a part of how much better captions of dark than pale skin fit it."""
    colour = colour_index(Image.fromarray((np.asarray(image) / light).round().clip(0, 255).astype(np.uint8)), face)
    return None if colour is None else round(colour + _INDEX_PER_LOGIT * darker_logit, 4)


def colour_index(image: Image.Image, face: np.ndarray) -> float | None:
    """The index of the pixels that the mask `face` marks. None if they have no skin's colour, as in black and white."""
    pixels = _lab(image)[face]
    hue, chroma = np.degrees(np.arctan2(pixels[:, 2], pixels[:, 1])), np.hypot(pixels[:, 1], pixels[:, 2])
    coloured = (pixels[(low < hue) & (hue < high) & (chroma >= _LEAST_CHROMA)] for low, high in _SKIN_HUES)
    if (skin := next((each for each in coloured if len(each) > _LEAST_SKIN * len(pixels)), None)) is None:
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
