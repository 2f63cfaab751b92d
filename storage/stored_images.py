"""A workspace's images as labellers see them, with what models computed from them kept in the database."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from evenhand.core.perception.images import Images
from evenhand.core.perception.people import Sighting
from evenhand.storage.image_files import LARGEST_SIDE
from evenhand.storage.workspace import Workspace


@dataclass(frozen=True)
class StoredImages:
    workspace: Workspace

    def open(self, ids: Sequence[int]) -> dict[int, Image.Image]:
        images = {}
        for row in self.workspace.images.get(ids):
            with suppress(OSError):
                images[row.id] = self.workspace.files.open(row.file, LARGEST_SIDE)
        return images

    def embeddings(self, key: str, ids: Sequence[int]) -> dict[int, np.ndarray]:
        return {image: _vector(stored) for image, stored in self.workspace.labels.embeddings(key, ids).items()}

    def save_embeddings(self, key: str, vectors: Mapping[int, np.ndarray]) -> None:
        self.workspace.labels.save_embeddings(key, {image: _bytes(vector) for image, vector in vectors.items()})

    def sightings(self, detector: str, ids: Sequence[int]) -> dict[int, Sighting]:
        stored = self.workspace.labels.sightings(detector, ids)
        return {image: Sighting.model_validate_json(text) for image, text in stored.items()}

    def save_sightings(self, detector: str, sightings: Mapping[int, Sighting]) -> None:
        self.workspace.labels.save_sightings(
            detector, {image: found.model_dump() for image, found in sightings.items()}
        )

    def texts(self, encoder: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
        stored = self.workspace.memory.recall(f"text {encoder}", texts)
        return {text: _vector(base64.b64decode(encoded)) for text, encoded in stored.items()}

    def save_texts(self, encoder: str, vectors: Mapping[str, np.ndarray]) -> None:
        encoded = {text: base64.b64encode(_bytes(vector)).decode() for text, vector in vectors.items()}
        self.workspace.memory.save(f"text {encoder}", encoded)


def stored_images(workspace: Workspace, ids: Sequence[int]) -> Images:
    return Images(ids, StoredImages(workspace))


def _vector(stored: bytes) -> np.ndarray:
    return np.frombuffer(stored, dtype="<f4")


def _bytes(vector: np.ndarray) -> bytes:
    return vector.astype("<f4").tobytes()
