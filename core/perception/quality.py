"""Image quality with no reference image, from 0 to 1: sharpness, freedom from noise and freedom from distortion.

The first two are read from the pixels, since an encoder sees an image too small to notice either. The third is the
encoder's, as in CLIP-IQA (Wang, Chan and Loy, 2023). `python -m benchmarks.fidelity` shows what the measure orders.
"""

from collections.abc import Mapping

import numpy as np
from PIL import Image

_UNDAMAGED = "a clean image"
_DAMAGED = (
    "a distorted, warped photo",
    "a pixelated photo with jpeg artifacts",
    "an oversaturated, deep fried photo",
)
CAPTIONS = (_UNDAMAGED, *_DAMAGED)
_LARGEST_SIDE = 512
_REBLUR = 1 / 64  # of the shorter side
_STRONGEST_EDGES = 0.1  # of the pixels
_NOISE_THAT_HALVES = 16  # a standard deviation, in grey levels of 255
_TEMPERATURE = 3  # logits, so that damage still counts when an image is already poor
_MEDIAN_OF_HALF_NORMAL = 0.6745


def pixel_quality(image: Image.Image) -> float:
    """How sharp and free of noise an image is. One of a single colour scores 0."""
    grey = image.convert("L")
    grey.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    pixels = np.asarray(grey, dtype=np.float32)
    if min(pixels.shape) < 3:
        return 0.0
    return _sharpness(pixels) / (1 + _noise(pixels) / _NOISE_THAT_HALVES)


def undistorted(embeddings: np.ndarray, texts: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each image, how much better it fits the caption of a clean image than those of damaged ones."""
    damage = embeddings @ (np.mean([texts[caption] for caption in _DAMAGED], axis=0) - texts[_UNDAMAGED])
    return 1 / (1 + np.exp(damage / _TEMPERATURE))


def _sharpness(pixels: np.ndarray) -> float:
    """The part of its edges' energy that blurring takes away, which is little if they are blurred already.

    This is the re-blur measure of Crété et al. (2007), on the strongest edges only, so that neither noise nor a
    background that is out of focus counts. The more blurred direction decides.
    """
    from scipy.ndimage import uniform_filter1d

    width, lost = max(3, round(_REBLUR * min(pixels.shape))) | 1, []
    for axis in (0, 1):
        edges = np.square(np.diff(pixels, axis=axis))
        blurred = np.square(np.diff(uniform_filter1d(pixels, width, axis=axis), axis=axis))
        strongest = blurred >= np.quantile(blurred, 1 - _STRONGEST_EDGES)
        energy = edges[strongest].sum()
        lost.append(1 - blurred[strongest].sum() / energy if energy else 0.0)
    return max(0.0, float(min(lost)))


def _noise(pixels: np.ndarray) -> float:
    """The noise's standard deviation by Immerkær's (1996) filter, with a median so that edges do not count."""
    filtered = np.diff(np.diff(pixels, 2, axis=0), 2, axis=1) / 6
    return float(np.median(np.abs(filtered))) / _MEDIAN_OF_HALF_NORMAL
