"""A workspace's subjects as labellers see them, with what models computed from them kept in the cache."""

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
    """Implements `ImageStore`. Its ids are those of subjects, and a person's picture is their part of the image."""

    workspace: Workspace

    def open(self, ids: Sequence[int]) -> dict[int, Image.Image]:
        pictures = {}
        for subject in self.workspace.subjects.get(ids):
            with suppress(OSError):
                pictures[subject.id] = self.workspace.files.open(subject.image.file, LARGEST_SIDE, subject.box)
        return pictures

    def embeddings(self, key: str, ids: Sequence[int]) -> dict[int, np.ndarray]:
        stored = self.workspace.computed.of_subjects(f"vector {key}", ids)
        return {subject: _vector(content) for subject, content in stored.items()}

    def save_embeddings(self, key: str, vectors: Mapping[int, np.ndarray]) -> None:
        contents = {subject: _bytes(vector) for subject, vector in vectors.items()}
        self.workspace.computed.save_for_subjects(f"vector {key}", contents)

    def without_embedding(self, run_id: int, key: str) -> dict[int, str]:
        """The files of a run's images that have no embedding and are not blocked, by their main subject."""
        return self.workspace.computed.lacking(f"vector {key}", run_id)

    def sightings(self, detector: str, ids: Sequence[int]) -> dict[int, Sighting]:
        stored = self.workspace.computed.of_subjects(f"sighting {detector}", ids)
        return {subject: Sighting.model_validate_json(content) for subject, content in stored.items()}

    def save_sightings(self, detector: str, sightings: Mapping[int, Sighting]) -> None:
        contents = {subject: sighting.model_dump_json().encode() for subject, sighting in sightings.items()}
        self.workspace.computed.save_for_subjects(f"sighting {detector}", contents)

    def texts(self, encoder: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
        stored = self.workspace.computed.of_texts(f"text {encoder}", texts)
        return {text: _vector(content) for text, content in stored.items()}

    def save_texts(self, encoder: str, vectors: Mapping[str, np.ndarray]) -> None:
        contents = {text: _bytes(vector) for text, vector in vectors.items()}
        self.workspace.computed.save_for_texts(f"text {encoder}", contents)


def stored_images(workspace: Workspace, ids: Sequence[int]) -> Images:
    """What a labeller is given in order to label the subjects with these ids."""
    return Images(ids, StoredImages(workspace))


def _vector(stored: bytes) -> np.ndarray:
    return np.frombuffer(stored, dtype="<f4")


def _bytes(vector: np.ndarray) -> bytes:
    return vector.astype("<f4").tobytes()
