"""Who is in an image: each person's box and head, and which of them is the main one. Geometry only, with no model."""

import numpy as np
from PIL import Image

from evenhand.core.perception.labels import NO_PERSON, SEVERAL_PEOPLE
from evenhand.core.record import Record

Box = tuple[float, float, float, float]  # left, top, right and bottom, as parts of the image's width and height
MAP_SIDE = 56
_CENTRES = (np.arange(MAP_SIDE) + 0.5) / MAP_SIDE
_SMOOTHING = 0.7  # in patches
_PER_LOGIT = 0.75  # a face map's score
_SAME_PERSON_IOU = 0.6  # intersection over union
_FAINTEST_FACE, _CLEAR_FACE = 0.8, 1.2  # scores in a face map
_FACE_EDGE, _SECOND_FACE = 0.6, 0.8  # parts of the clearest face's score
_RIVAL_THRESHOLD = 0.68  # a second person who is this prominent, beside the first, leaves no main one
_GROUP_CAPTION_WEIGHT = 0.08


class Person(Record):
    """`head` is a square around the head and shoulders. `prominence` grows with size, a clear face and the centre."""

    box: Box
    head: Box
    prominence: float


class Sighting(Record):
    """The people in one image, the most prominent first.

    `absent` is why there is no main person, if there is none. `visible` is the probability that more than a back,
    a hand or a silhouette of that person shows. `skin` is the skin index of their face, where it can be measured.
    For one of a crowd who stands in full view, `figure` is the probability that more than a silhouette shows.
    """

    people: tuple[Person, ...] = ()
    absent: str = NO_PERSON
    visible: float = 0.0
    skin: float | None = None
    figure: float = 0.0


def distinct(boxes: np.ndarray) -> list[np.ndarray]:
    """Drop the boxes that repeat an earlier one."""
    kept: list[np.ndarray] = []
    for box in boxes:
        if area(box) > 0 and all(overlap(box, other) < _SAME_PERSON_IOU for other in kept):
            kept.append(box)
    return kept


def cropped(image: Image.Image, box: Box) -> Image.Image:
    return image.crop(in_pixels(box, image.size))


def face_map(patch_scores: np.ndarray) -> np.ndarray:
    """Spread a square grid of scores smoothly over MAP_SIDE x MAP_SIDE points."""
    patches = (np.arange(len(patch_scores)) + 0.5) / len(patch_scores)
    weights = np.exp(-(((_CENTRES[:, None] - patches) * len(patches) / _SMOOTHING) ** 2) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    return _PER_LOGIT * weights @ patch_scores @ weights.T


def region_around(faces: np.ndarray, peak: int, part: float) -> np.ndarray:
    """The points, connected to the flat index `peak`, that score at least this part of it."""
    from scipy.ndimage import label

    regions, _ = label(faces >= min(faces.flat[peak], part * faces.flat[peak]))
    return regions == regions.flat[peak]


def person_in(box: np.ndarray, faces: np.ndarray, size: tuple[int, int]) -> Person:
    """Find the head in a person's box, from the image's face map. `size` is the image's, in pixels."""
    left, top, right, bottom = box
    across, down = np.meshgrid((_CENTRES - left) / (right - left), (_CENTRES - top) / (bottom - top))
    inside = np.where((abs(across - 0.5) < 0.5) & (abs(down - 0.5) < 0.5), faces, -np.inf)
    # A head is usually near the top and the middle of its box.
    peak = int((inside - 3 * (down - 0.3).clip(min=0) - 1.5 * abs(across - 0.5)).argmax())
    clearness = inside.flat[peak]
    face = region_around(inside, peak, _FACE_EDGE) if clearness >= _FAINTEST_FACE else None
    return Person(box=rounded(box), head=_head(box, face, size), prominence=_prominence(box, clearness))


def lone_person(faces: np.ndarray, size: tuple[int, int]) -> Person | None:
    """The owner of the one clear face in a face map, if it has one and no more. Their box is a guess from the head."""
    peak = int(faces.argmax())
    clearness, face = faces.flat[peak], region_around(faces, peak, _FACE_EDGE)
    if clearness < _CLEAR_FACE or (faces[~face] > _SECOND_FACE * clearness).any():
        return None
    centre, side = _centre_and_side(face, size)
    left, top, right, _ = head = _square(centre, side, size)
    margin = (right - left) / 4
    box = np.clip([left - margin, top, right + margin, 1], 0, 1)
    return Person(box=rounded(box), head=head, prominence=_prominence(box, clearness))


def absence(people: list[Person], group_logit: float) -> str:
    """Why an image has no main person, or "". `group_logit` is how much better captions of a group fit than of one."""
    if not people:
        return NO_PERSON
    if len(people) == 1:
        return ""
    rivalry = people[1].prominence / max(people[0].prominence, 1e-9)
    return SEVERAL_PEOPLE if rivalry + _GROUP_CAPTION_WEIGHT * np.clip(group_logit, -3, 3) > _RIVAL_THRESHOLD else ""


def in_pixels(box: Box, size: tuple[int, int]) -> Box:
    width, height = size
    return box[0] * width, box[1] * height, box[2] * width, box[3] * height


def _head(box: np.ndarray, face: np.ndarray | None, size: tuple[int, int]) -> Box:
    left, top, right, bottom = box * np.tile(size, 2)
    width, height = right - left, bottom - top
    if face is None:
        side = max(0.5 * height, min(width, 0.7 * height))
        centre = np.array([(left + right) / 2, top + 0.38 * side])
    else:
        centre, side = _centre_and_side(face, size)
        side = max(side, 2.3 * min(centre[1] - top, 0.3 * height))
    return _square(centre, side, size)


def _centre_and_side(face: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, float]:
    """Of the head around a region of the face map, in pixels."""
    centre = np.array([face.sum(axis=0) @ _CENTRES, face.sum(axis=1) @ _CENTRES]) / face.sum() * size
    return centre, max(2.6 * np.sqrt(face.mean() * size[0] * size[1]), 0.15 * min(size))


def _square(centre: np.ndarray, side: float, size: tuple[int, int]) -> Box:
    """A square that is given in pixels, moved and shrunk to fit the image."""
    side = np.clip(side, 1, min(size))
    corner = np.clip(centre - side / 2, 0, np.subtract(size, side))
    return rounded(np.r_[corner, corner + side] / np.tile(size, 2))


def _prominence(box: np.ndarray, clearness: float) -> float:
    off_centre = abs((box[0] + box[2]) / 2 - 0.5)
    return round(float(np.sqrt(area(box)) * np.clip(clearness, 0.3, 2) * (1 - 1.2 * off_centre)), 4)


def area(box: np.ndarray) -> float:
    return float(np.prod((box[2:] - box[:2]).clip(min=0)))


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    return shared(one, other) / (area(one) + area(other) - shared(one, other))


def shared(one: np.ndarray, other: np.ndarray) -> float:
    return area(np.r_[np.maximum(one[:2], other[:2]), np.minimum(one[2:], other[2:])])


def rounded(box: np.ndarray) -> Box:
    left, top, right, bottom = box.astype(float).round(4).tolist()
    return left, top, right, bottom
