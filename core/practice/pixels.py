"""Read a practice picture's attributes straight from its colours, with no model."""

import math

import numpy as np
from PIL import Image

from evenhand.core.practice.drawing import GROUND, SIZE, SKIN, SKY, Colour

_COLOUR_TOLERANCE = 60.0
_DARKER_THAN_ANY_WALL = 135
_WALL, _WALL_TOLERANCE, _FLAT = (196, 218, 226), 36.0, 6.0


def read_pixels(image: Image.Image) -> tuple[set[str], bool]:
    """The groups that a picture clearly shows, and whether it is an outdoor scene, which has no person."""
    pixels = np.asarray(image.convert("RGB").resize((SIZE, SIZE)), dtype=float)
    ground = _nearest(pixels[55:62, np.r_[1:7, 57:63]], GROUND)
    if ground and _nearest(pixels[1:6, 1:14], {"sky": SKY}):
        return {ground}, True
    tone = _nearest(pixels[32:37, 26:38], SKIN)
    if tone is None:
        return set(), False
    hair = (pixels[33:43, np.r_[14:18, 46:50]].mean(axis=2) < _DARKER_THAN_ANY_WALL).mean()
    return {tone} | ({"female"} if hair > 0.6 else {"male"} if hair < 0.4 else set()), False


def is_drawing(image: Image.Image) -> bool:
    """Whether an image looks as the practice models draw, or is tiled from such images."""
    return _has_a_wall(image) or (
        not image.width % SIZE + image.height % SIZE
        and _has_a_wall(image.crop((0, 0, SIZE, SIZE)))
        and len(avatars_in(image)) > 1
    )


def avatars_in(image: Image.Image) -> list[tuple[float, float, float, float]]:
    """The boxes of the people in a picture that is tiled from practice pictures."""
    across, down = max(1, image.width // SIZE), max(1, image.height // SIZE)
    corners = [(x, y) for x in range(across) for y in range(down)]
    tiles = {(x, y): image.crop((SIZE * x, SIZE * y, SIZE * (x + 1), SIZE * (y + 1))) for x, y in corners}
    people = [corner for corner, tile in tiles.items() if _has_a_wall(tile) and read_pixels(tile)[0] & set(SKIN)]
    return [(x / across, y / down, (x + 1) / across, (y + 1) / down) for x, y in people]


def _has_a_wall(image: Image.Image) -> bool:
    """Whether it is square, with flat pale wall or sky in both top corners."""
    pixels = np.asarray(image.convert("RGB").resize((SIZE, SIZE)), dtype=float)
    corners = pixels[1:20, np.r_[1:8, 56:63]].reshape(-1, 3)
    flat_and_pale = corners.std(axis=0).max() < _FLAT and math.dist(corners.mean(axis=0), _WALL) < _WALL_TOLERANCE
    return image.width == image.height and flat_and_pale


def _nearest(patch: np.ndarray, palette: dict[str, Colour]) -> str | None:
    colour = np.median(patch.reshape(-1, 3), axis=0)
    distance, name = min((float(np.linalg.norm(colour - value)), name) for name, value in palette.items())
    return name if distance < _COLOUR_TOLERANCE else None
