"""One box for each person where people stand close, and a detector's boxes span two of them or repeat one."""

from itertools import combinations

import numpy as np

from evenhand.core.perception.people import Box, Person, Sighting, area, distinct, overlap, rounded, shared

_FEWEST_PIXELS, _LEAST_AREA = 24, 0.005
_INSIDE = 0.7  # of the inner box
_LEAST_PART, _LEAST_HALF, _FILLED = 0.15, 0.3, 0.6  # of the box around it
_APART_IOU, _SAME_FACE_IOU = 0.15, 0.3  # intersections over union
_UPRIGHT, _EDGE = 1.5, 0.01  # height over width, and a part of the image
_VISIBLE, _SURELY_VISIBLE = 0.5, 0.75


def candidates(sure: np.ndarray, faint: np.ndarray, size: tuple[int, int]) -> list[Box]:
    """The boxes to look into for a face. A faint one counts only as one of two that split a sure one between them."""
    boxes = distinct(sure)
    halves = [half for box in boxes if not _is_around_several(box, boxes) for half in _halves(box, [*boxes, *faint])]
    boxes = distinct(np.array([*halves, *boxes]))
    return [
        rounded(box)
        for box in boxes
        if not _is_around_several(box, boxes)
        and min((box[2:] - box[:2]) * size) >= _FEWEST_PIXELS
        and area(box) >= _LEAST_AREA
    ]


def is_whole_figure(box: Box, size: tuple[int, int]) -> bool:
    """Whether a box holds someone from head to foot: it is upright, and neither its top nor its sides are cut off."""
    left, top, right, bottom = box
    upright = (bottom - top) * size[1] >= _UPRIGHT * (right - left) * size[0]
    return upright and min(left, top, 1 - right) >= _EDGE


def one_for_each_face(boxes: list[Box], sightings: list[Sighting]) -> list[int]:
    """Which of the boxes to count, from left to right. Of two that have one face, the tighter counts.

    A box within another person's, such as a lock of hair or the edge of a bystander, must show a face beyond doubt.
    Any other counts if it shows a face or a whole figure, however distant or turned away.
    """
    arrays, faces = [np.array(box) for box in boxes], dict[int, np.ndarray]()
    for i in sorted(range(len(boxes)), key=lambda i: area(arrays[i])):
        face = _face_within(arrays[i], sightings[i].people[0])
        if any(_is_inside(arrays[i], other) for other in arrays):
            shows = sightings[i].visible >= _SURELY_VISIBLE
        else:
            shows = sightings[i].visible >= _VISIBLE or sightings[i].figure > 0
        if shows and all(overlap(face, other) < _SAME_FACE_IOU for other in faces.values()):
            faces[i] = face
    return sorted(faces, key=boxes.__getitem__)


def _is_inside(box: np.ndarray, other: np.ndarray) -> bool:
    return box is not other and shared(box, other) >= _INSIDE * area(box)


def _is_around_several(box: np.ndarray, boxes: list[np.ndarray]) -> bool:
    parts = [shared(box, each) / area(box) for each in boxes if _is_inside(each, box)]
    return sum(part >= _LEAST_PART for part in parts) > 1 and sum(parts) >= _FILLED


def _halves(box: np.ndarray, others: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    large = [each for each in others if _is_inside(each, box) and shared(box, each) >= _LEAST_HALF * area(box)]
    return next((pair for pair in combinations(large, 2) if overlap(*pair) < _APART_IOU), ())


def _face_within(box: np.ndarray, person: Person) -> np.ndarray:
    """The middle of the head of a person who was found within `box`, as a box in the whole image."""
    head = np.reshape(person.head, (2, 2))
    return (box[:2] + (box[2:] - box[:2]) * (head + head.mean(axis=0)) / 2).ravel()
