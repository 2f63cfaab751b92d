"""The images that a labeller is given, and what models see in them. Each thing is computed once, and then kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from hashlib import sha256
from threading import Event
from typing import Any, Protocol, TypeVar

import numpy as np
from PIL import Image

from evenhand.core.perception import finding
from evenhand.core.perception.captions import Texts, mean_of_wordings, wordings
from evenhand.core.perception.chat import ChatModel
from evenhand.core.perception.handles import Answerer, Encoder, PeopleFinder
from evenhand.core.perception.people import Box, Sighting
from evenhand.core.perception.shipped_texts import shipped_texts
from evenhand.core.practice.pixels import avatars_in
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.runtime.names import PRACTICE, SIGLIP

T = TypeVar("T")
_BATCH = 16
_CROP_SIDE = 384
_SECONDS_BETWEEN_STEPS = 0.5


class ImageStore(Protocol):
    """Where images, and what was computed from them, are kept. Images are known by number."""

    def open(self, ids: Sequence[int]) -> dict[int, Image.Image]:
        """Those whose files can be read, no larger than models need."""

    def embeddings(self, key: str, ids: Sequence[int]) -> dict[int, np.ndarray]: ...

    def save_embeddings(self, key: str, vectors: Mapping[int, np.ndarray]) -> None: ...

    def sightings(self, detector: str, ids: Sequence[int]) -> dict[int, Sighting]: ...

    def save_sightings(self, detector: str, sightings: Mapping[int, Sighting]) -> None: ...

    def texts(self, encoder: str, texts: Sequence[str]) -> dict[str, np.ndarray]: ...

    def save_texts(self, encoder: str, vectors: Mapping[str, np.ndarray]) -> None: ...


@dataclass(frozen=True)
class Images:
    """Results are by image id, and leave out the images that cannot be read.

    `answers` are the study's human labels, by attribute and image. They may name images outside `ids`.
    """

    ids: Sequence[int]
    store: ImageStore
    answers: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    def including(self, others: Sequence[int]) -> "Images":
        return replace(self, ids=sorted({*self.ids, *others}))

    def each(self, read: Callable[[Image.Image], T]) -> Steps[dict[int, T]]:
        """Apply a function to every image. Its results are not kept."""
        results: dict[int, T] = {}
        for progress, batch in self._batches(self.ids, "Looking at the images"):
            yield progress
            results |= {image: read(picture) for image, picture in batch.items()}
        return results

    def captions(self, encoder: str, captions: Sequence[str]) -> Texts:
        """Each caption's vector, whose length is the encoder's logit scale."""
        needed = list(dict.fromkeys(wording for caption in captions for wording in wordings(caption)))
        known = shipped_texts(encoder, needed)
        known |= self.store.texts(encoder, [text for text in needed if text not in known])
        if new := [text for text in needed if text not in known]:
            self.store.save_texts(encoder, vectors := Encoder(encoder).embed_texts(new))
            known |= vectors
        return {caption: mean_of_wordings(caption, known) for caption in captions}

    def embeddings(self, encoder: str) -> Steps[dict[int, np.ndarray]]:
        """Unit vectors of the whole images."""
        return self._embedded(encoder, encoder, lambda image, picture: picture)

    def chances(self, model: str, question: str, answers: Sequence[str]) -> Steps[dict[int, np.ndarray]]:
        """A vision-language model's probability of each answer. It is slow, so each is kept as soon as it is known."""
        key = _answer_key(model, question, answers)
        return self._vectors(
            key, lambda batch: [Answerer(model).chances(each, question, answers) for each in batch.values()], 1
        )

    def remote_chances(
        self, model: ChatModel, question: str, answers: Sequence[str], at_once: int
    ) -> Steps[dict[int, np.ndarray]]:
        """The same from a service. Answers are paid for, so even those that follow a failure or a stop are kept."""
        key = _answer_key(f"{model.name} at {model.url}", question, answers)
        known, stop = self.store.embeddings(key, self.ids), Event()
        with ThreadPoolExecutor(at_once) as pool:
            for progress, batch in self._batches([i for i in self.ids if i not in known], "Asking the model", at_once):
                yield progress
                asked = {
                    i: pool.submit(model.chances, picture, question, answers, stop) for i, picture in batch.items()
                }
                try:
                    while wait(asked.values(), timeout=_SECONDS_BETWEEN_STEPS).not_done:
                        yield progress
                except GeneratorExit:
                    stop.set()
                    raise
                finally:
                    self.store.save_embeddings(key, {i: a.result() for i, a in asked.items() if not a.exception()})
                known |= {image: answer.result() for image, answer in asked.items()}
        return known

    def sightings(self, detector: str) -> Steps[dict[int, Sighting]]:
        """The people in each image."""
        known = self.store.sightings(_finder_key(detector), self.ids)
        # SigLIP's embeddings come from the same pass, so an image that lacks either is looked at again.
        embedded = self.store.embeddings(_head_key(SIGLIP, detector), self.ids)
        new = [image for image in self.ids if image not in known or image not in embedded]
        if new:
            yield Progress("Loading the labeller's models")
            texts = self.captions(SIGLIP, finding.CAPTIONS)
        for progress, batch in self._batches(new, "Finding the people"):
            yield progress
            found = dict(zip(batch, PeopleFinder(detector).find_people(list(batch.values()), texts), strict=True))
            # A person who was cut out of a larger picture keeps the sighting that they were found with.
            found = {image: each._replace(sighting=known.get(image, each.sighting)) for image, each in found.items()}
            self.keep(detector, found)
            known |= {image: each.sighting for image, each in found.items()}
        return known

    def keep(self, detector: str, found: Mapping[int, finding.Found]) -> None:
        """Store what a search for people saw."""
        self.store.save_sightings(_finder_key(detector), {image: each.sighting for image, each in found.items()})
        self.store.save_embeddings(SIGLIP, {image: each.whole for image, each in found.items()})
        self.store.save_embeddings(_head_key(SIGLIP, detector), {image: each.head for image, each in found.items()})

    def everyone(
        self, pictures: Sequence[Image.Image], detector: str
    ) -> Sequence[Sequence[tuple[Box, finding.Found | None]]]:
        """Each picture's clearly visible people.

        No detector sees the practice models' avatars, so their tiles count.
        """
        if detector == PRACTICE:
            return [[(box, None) for box in avatars_in(picture)] for picture in pictures]
        return PeopleFinder(detector).find_everyone(pictures, self.captions(SIGLIP, finding.CAPTIONS))

    def heads(self, encoder: str, detector: str, sightings: Mapping[int, Sighting]) -> Steps[dict[int, np.ndarray]]:
        """Unit vectors of each main person's head and shoulders, or of the whole image where there is nobody."""

        def crop(image: int, picture: Image.Image) -> Image.Image:
            people = sightings[image].people
            return finding.head_crop(picture, people[0], _CROP_SIDE) if people else picture

        return replace(self, ids=list(sightings))._embedded(_head_key(encoder, detector), encoder, crop)

    def _embedded(
        self, key: str, encoder: str, crop: Callable[[int, Image.Image], Image.Image]
    ) -> Steps[dict[int, np.ndarray]]:
        return self._vectors(key, lambda batch: Encoder(encoder).embed_images([crop(*each) for each in batch.items()]))

    def _vectors(
        self, key: str, compute: Callable[[dict[int, Image.Image]], Iterable[np.ndarray]], at_once: int = _BATCH
    ) -> Steps[dict[int, np.ndarray]]:
        """Those that are stored under this key, and the others computed and stored a batch at a time."""
        known = self.store.embeddings(key, self.ids)
        for progress, batch in self._batches([i for i in self.ids if i not in known], "Looking at the images", at_once):
            yield progress
            self.store.save_embeddings(key, new := dict(zip(batch, compute(batch), strict=True)))
            known |= new
        return known

    def _batches(
        self, ids: Sequence[int], message: str, size: int = _BATCH
    ) -> Iterator[tuple[Progress, dict[int, Image.Image]]]:
        for done, chunk in chunks(ids, size):
            if batch := self.store.open(chunk):
                yield Progress(message, len(self.ids) - len(ids) + done, len(self.ids)), batch


def _answer_key(model: str, question: str, answers: Sequence[str]) -> str:
    return f"{model} asked {sha256(repr((question, *answers)).encode()).hexdigest()}"


def _finder_key(detector: str) -> str:
    return f"{detector}, revision {finding.REVISION}"


def _head_key(encoder: str, detector: str) -> str:
    return f"{encoder} on heads by {_finder_key(detector)}"


class Unstored:
    """An ImageStore in memory, for images that belong to no run. Their numbers are their places in `pictures`."""

    _texts: dict[str, dict[Any, Any]] = defaultdict(dict)  # the same for any images, so every instance shares them

    def __init__(self, pictures: Sequence[Image.Image]) -> None:
        self._pictures = pictures
        self._kept: dict[str, dict[Any, Any]] = defaultdict(dict)

    def open(self, ids: Sequence[int]) -> dict[int, Image.Image]:
        return {i: self._pictures[i] for i in ids}

    def _recall(self, key: str, ids: Sequence[int]) -> dict[int, Any]:
        return {i: self._kept[key][i] for i in ids if i in self._kept[key]}

    def _keep(self, key: str, values: Mapping[int, Any]) -> None:
        self._kept[key].update(values)

    embeddings = sightings = _recall
    save_embeddings = save_sightings = _keep

    def texts(self, encoder: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return {text: self._texts[encoder][text] for text in texts if text in self._texts[encoder]}

    def save_texts(self, encoder: str, vectors: Mapping[str, np.ndarray]) -> None:
        self._texts[encoder].update(vectors)


def unstored(pictures: Sequence[Image.Image]) -> Images:
    return Images(range(len(pictures)), Unstored(pictures))
