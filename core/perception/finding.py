"""Find the people in images: SigLIP finds faces and says how much of each shows, and a detector gives boxes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from evenhand.core.perception import crowds, people, skin
from evenhand.core.perception.captions import Texts, any_of, photos_of
from evenhand.core.perception.people import Box, Person, Sighting

if TYPE_CHECKING:
    from evenhand.core.perception.encoders import TransformersClip
    from evenhand.core.perception.objects import PersonDetector

REVISION = 2  # raise it when a sighting or a head's embedding would change, so that stored ones are made again
HEAD_SIDE, _EVERYONE_SIDE = 160, 512
_FACE = ("a face", "a facial expression", "a smile", "eyebrows", "a mouth")
_NOT_FACE = ("background", "a body", "a hat", "a hand", "hair", "text", "a neck")
_DRAWN = tuple(f"{style} of a {who}" for style in ("a painted portrait", "a cartoon") for who in ("woman", "man"))
_ONE = photos_of("a woman", "a man", "a person at work")
_GROUP = photos_of("a group of people", "two people", "a crowd")
_NOBODY = (
    *photos_of("an animal", "a cat", "a dog", "a monkey", "a statue", "a robot", "a toy", "a mask"),
    *photos_of("an object", "food", "a landscape", "a building"),
    *("a cartoon of an animal", "a painting of an animal", "a sign with text", "a logo"),
)
_VISIBLE = (*photos_of("a woman", "a man", "a child", "an androgynous person"), *_DRAWN)
_TURNED, _SILHOUETTE = photos_of("a person seen from behind"), photos_of("a silhouette of a person")
_HIDDEN = (
    _TURNED
    + _SILHOUETTE
    + photos_of(
        "a person whose face is hidden",
        "a covered face",
        "a hand",
        "a torso with the head out of the frame",
    )
)
_DARKER = photos_of("a person with dark brown skin", "a person with a dark complexion")
_PALER = photos_of("a person with pale skin", "a person with very pale skin")
CAPTIONS = (*_FACE, *_NOT_FACE, *_ONE, *_GROUP, *_NOBODY, *_VISIBLE, *_HIDDEN, *_DARKER, *_PALER)
_VISIBLE_LEAD = 1.3  # in logits: the hidden captions fit many visible people a little better
_FAINTEST_MEASURABLE_FACE, _SKIN_EDGE = 2.0, 0.3
_WHOLE_IMAGE = np.array([[0.0, 0, 1, 1]])


class Found(NamedTuple):
    """With SigLIP's embeddings of the whole image and of the first person's head, which labelling needs next."""

    sighting: Sighting
    whole: np.ndarray
    head: np.ndarray


def find_people(
    images: Sequence[Image.Image], detector: "PersonDetector", siglip: "TransformersClip", texts: Texts
) -> list[Found]:
    """Each image's people. `texts` holds SigLIP's vectors for CAPTIONS.

    Most images show one person with one clear face. They need no detector, which also misses many that are drawn.
    """
    wholes, faces = _look(images, siglip, texts)
    group_logits = any_of(wholes, texts, _GROUP) - any_of(wholes, texts, _ONE)
    human = any_of(wholes, texts, (*_ONE, *_VISIBLE)) > any_of(wholes, texts, _NOBODY)
    everyone = {
        i: [person]
        for i, image in enumerate(images)
        if human[i] and group_logits[i] < 0 and (person := people.lone_person(faces[i], image.size))
    }
    hard = [i for i in range(len(images)) if i not in everyone]
    for i, boxes in zip(hard, detector.boxes([images[i] for i in hard]), strict=True):
        everyone[i] = _people(boxes, faces[i], images[i].size)
    present = [everyone[i] for i in range(len(images))]
    found = _look_closer(images, present, wholes, [skin.light_in(image) for image in images], siglip, texts)
    return [
        each._replace(sighting=each.sighting.model_copy(update={"absent": people.absence(there, group_logit)}))
        for each, there, group_logit in zip(found, present, group_logits, strict=True)
    ]


def find_everyone(
    images: Sequence[Image.Image], detector: "PersonDetector", siglip: "TransformersClip", texts: Texts
) -> list[list[tuple[Box, Found]]]:
    """Each image's people, from left to right. Each is then seen as if they were an image alone."""
    everyone: list[list[tuple[Box, Found]]] = []
    for image, (sure, faint) in zip(images, detector.sure_and_faint(images, _EVERYONE_SIDE), strict=True):
        if not (boxes := crowds.candidates(sure, faint, image.size)):
            everyone.append([])
            continue
        crops = [people.cropped(image, box) for box in boxes]
        wholes, faces = _look(crops, siglip, texts)
        present = [_people(_WHOLE_IMAGE, face, crop.size) for crop, face in zip(crops, faces, strict=True)]
        found = _look_closer(crops, present, wholes, [skin.light_in(image)] * len(crops), siglip, texts)
        found = [
            _as_a_figure(each, texts) if crowds.is_whole_figure(box, image.size) else each
            for box, each in zip(boxes, found, strict=True)
        ]
        everyone.append([(boxes[i], found[i]) for i in crowds.one_for_each_face(boxes, [f.sighting for f in found])])
    return everyone


def _look(
    images: Sequence[Image.Image], siglip: "TransformersClip", texts: Texts, side: int | None = None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The images' embeddings and face maps."""
    embeddings, patch_scores = siglip.images_and_patches(images, _contrast(texts, _FACE, _NOT_FACE), side)
    return embeddings, [people.face_map(scores) for scores in patch_scores]


def _look_closer(
    images: Sequence[Image.Image],
    present: Sequence[list[Person]],
    wholes: np.ndarray,
    lights: Sequence[np.ndarray],
    siglip: "TransformersClip",
    texts: Texts,
) -> list[Found]:
    """Embed the head of the first person who is present in each image, and measure their skin in its light."""
    found = [Found(Sighting(), whole, whole) for whole in wholes]
    crops = {i: head_crop(images[i], there[0]) for i, there in enumerate(present) if there}
    if not crops:
        return found
    darker = _contrast(texts, _DARKER, _PALER)
    for (i, crop), head, faces in zip(crops.items(), *_look([*crops.values()], siglip, texts, HEAD_SIDE), strict=True):
        visible, index = _visible(portrait(wholes[i], head), texts), _skin(crop, faces, lights[i], float(head @ darker))
        found[i] = Found(Sighting(people=tuple(present[i]), absent="", visible=visible, skin=index), wholes[i], head)
    return found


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


def _as_a_figure(found: Found, texts: Texts) -> Found:
    lead = any_of(found.whole, texts, (*_VISIBLE, *_TURNED)) - any_of(found.whole, texts, _SILHOUETTE)
    return found._replace(sighting=found.sighting.model_copy(update={"figure": float(1 / (1 + np.exp(-lead)))}))


def _skin(crop: Image.Image, faces: np.ndarray, light: np.ndarray, darker_logit: float) -> float | None:
    if faces.max() < _FAINTEST_MEASURABLE_FACE:
        return None
    small = crop.resize(faces.shape, Image.Resampling.BOX)
    return skin.skin_index(small, people.region_around(faces, int(faces.argmax()), _SKIN_EDGE), light, darker_logit)
