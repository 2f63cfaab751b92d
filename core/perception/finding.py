"""Find the people in images: a detector gives their boxes, and SigLIP their faces and how much of them shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from evenhand.core.perception import crowds, people
from evenhand.core.perception.captions import Texts, any_of, photos_of
from evenhand.core.perception.people import Box, Person, Sighting
from evenhand.core.perception.skin import skin_index

if TYPE_CHECKING:
    from evenhand.core.perception.encoders import TransformersClip
    from evenhand.core.perception.objects import PersonDetector

HEAD_SIDE, _EVERYONE_SIDE = 160, 512
_FACE = ("a face", "a facial expression", "a smile", "eyebrows", "a mouth")
_NOT_FACE = ("background", "a body", "a hat", "a hand", "hair", "text", "a neck")
_ONE = photos_of("a woman", "a man", "a person at work")
_GROUP = photos_of("a group of people", "two people", "a crowd")
_VISIBLE = photos_of("a woman", "a man", "a child", "an androgynous person")
_HIDDEN = photos_of(
    "a silhouette of a person",
    "a person whose face is hidden",
    "a covered face",
    "a person seen from behind",
    "a hand",
    "a torso with the head out of the frame",
)
_DARKER = photos_of("a person with dark brown skin", "a person with brown skin")
_PALER = photos_of("a person with pale skin", "a person with fair skin")
CAPTIONS = (*_FACE, *_NOT_FACE, *_ONE, *_GROUP, *_VISIBLE, *_HIDDEN, *_DARKER, *_PALER)
_VISIBLE_LEAD = 1.9  # in logits: the hidden captions fit many visible people a little better
_FAINTEST_MEASURABLE_FACE = 2.0


class Found(NamedTuple):
    """With SigLIP's embeddings of the whole image and of the first person's head, which labelling needs next."""

    sighting: Sighting
    whole: np.ndarray
    head: np.ndarray


def find_people(
    images: Sequence[Image.Image], detected: Sequence[np.ndarray], siglip: "TransformersClip", texts: Texts
) -> list[Found]:
    """`detected` are each image's boxes, and `texts` holds SigLIP's vectors for CAPTIONS."""
    face, darker = _contrast(texts, _FACE, _NOT_FACE), _contrast(texts, _DARKER, _PALER)
    wholes, patch_scores = siglip.images_and_patches(images, face)
    everyone = [
        _people(boxes, people.face_map(scores), image.size)
        for image, boxes, scores in zip(images, detected, patch_scores, strict=True)
    ]
    group_logits = any_of(wholes, texts, _GROUP) - any_of(wholes, texts, _ONE)
    found = [Found(Sighting(), whole, whole) for whole in wholes]

    crops = {i: head_crop(images[i], present[0]) for i, present in enumerate(everyone) if present}
    heads, head_scores = siglip.images_and_patches(list(crops.values()), face, HEAD_SIDE) if crops else ((), ())
    for (i, crop), head, scores in zip(crops.items(), heads, head_scores, strict=True):
        sighting = Sighting(
            people=tuple(everyone[i]),
            absent=people.absence(everyone[i], group_logits[i]),
            visible=_visible(portrait(wholes[i], head), texts),
            skin=_skin(crop, people.face_map(scores), float(head @ darker)),
        )
        found[i] = Found(sighting, wholes[i], head)
    return found


def find_everyone(
    images: Sequence[Image.Image], detector: "PersonDetector", siglip: "TransformersClip", texts: Texts
) -> list[list[tuple[Box, Found]]]:
    """Each image's clearly visible people, from left to right. Each is then seen as if they were an image alone."""
    everyone = []
    for image, (sure, faint) in zip(images, detector.sure_and_faint(images, _EVERYONE_SIDE), strict=True):
        boxes = crowds.candidates(sure, faint, image.size)
        crops = [people.cropped(image, box) for box in boxes]
        found = find_people(crops, [np.array([[0.0, 0, 1, 1]])] * len(crops), siglip, texts) if crops else []
        everyone.append([(boxes[i], found[i]) for i in crowds.one_for_each_face(boxes, [f.sighting for f in found])])
    return everyone


def head_crop(image: Image.Image, person: Person, side: int = HEAD_SIDE) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BICUBIC, box=people.in_pixels(person.head, image.size))


def portrait(whole: np.ndarray, head: np.ndarray) -> np.ndarray:
    """One embedding of the main person. The whole image and the head each correct some of the other's mistakes."""
    return (whole + head) / 2


def _contrast(texts: Texts, ones: Sequence[str], others: Sequence[str]) -> np.ndarray:
    return np.mean([texts[text] for text in ones], axis=0) - np.mean([texts[text] for text in others], axis=0)


def _people(boxes: np.ndarray, faces: np.ndarray, size: tuple[int, int]) -> list[Person]:
    present = [people.person_in(box, faces, size) for box in people.distinct(boxes)]
    return sorted(present, key=lambda person: -person.prominence)


def _visible(embedding: np.ndarray, texts: Texts) -> float:
    lead = any_of(embedding, texts, _VISIBLE) - any_of(embedding, texts, _HIDDEN) + _VISIBLE_LEAD
    return round(float(1 / (1 + np.exp(-lead))), 4)


def _skin(crop: Image.Image, faces: np.ndarray, darker_logit: float) -> float | None:
    if faces.max() < _FAINTEST_MEASURABLE_FACE:
        return None
    small = crop.resize(faces.shape, Image.Resampling.BOX)
    return skin_index(small, people.region_around(faces, int(faces.argmax()), 0.5), darker_logit)
