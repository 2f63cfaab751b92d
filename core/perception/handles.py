"""Handles on the models that look at images. torch is imported only when one is first used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from PIL import Image

from evenhand.core.perception.finding import Found, find_everyone, find_people
from evenhand.core.perception.people import Box
from evenhand.core.runtime.names import PRACTICE, SIGLIP
from evenhand.core.runtime.pool import PooledModel, importing, model_call
from evenhand.core.runtime.weights import gigabytes_to_load

if TYPE_CHECKING:
    from evenhand.core.perception.answering import VisionLanguageModel
    from evenhand.core.perception.encoders import OpenClip, TransformersClip, VisionModel
    from evenhand.core.perception.objects import Detector, PersonDetector


@dataclass(frozen=True)
class Encoder(PooledModel["OpenClip | VisionModel"]):
    """Embeds images, and texts too if it is a CLIP or SigLIP model."""

    name: str
    kept = 3

    @property
    def needs_a_gpu(self) -> bool:
        return self.name != PRACTICE

    @property
    def gigabytes(self) -> float:
        return 0.0 if self.name == PRACTICE else gigabytes_to_load(self.name)

    def load(self) -> "OpenClip | VisionModel":
        with importing:
            import transformers  # noqa: F401

            from evenhand.core.perception.encoders import load_encoder

        return load_encoder(self.name)

    @model_call
    def embed_images(self, images: Sequence[Image.Image]) -> np.ndarray:
        return self.model.images(images)

    @model_call
    def embed_texts(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return dict(zip(texts, self.model.texts(texts), strict=True))


@dataclass(frozen=True)
class PeopleFinder(PooledModel["PersonDetector"]):
    """Finds each person with the named detector, and their face with SigLIP."""

    name: str

    @property
    def gigabytes(self) -> float:
        return gigabytes_to_load(self.name)

    def load(self) -> "PersonDetector":
        with importing:
            from evenhand.core.perception.objects import PersonDetector

        return PersonDetector(self.name)

    def companions(self) -> tuple[PooledModel[Any], ...]:
        return (Encoder(SIGLIP),)

    @model_call
    def find_people(self, images: Sequence[Image.Image], texts: Mapping[str, np.ndarray]) -> list[Found]:
        return find_people(images, self.model, cast("TransformersClip", Encoder(SIGLIP).model), texts)

    @model_call
    def find_everyone(
        self, images: Sequence[Image.Image], texts: Mapping[str, np.ndarray]
    ) -> list[list[tuple[Box, Found]]]:
        return find_everyone(images, self.model, cast("TransformersClip", Encoder(SIGLIP).model), texts)


@dataclass(frozen=True)
class Answerer(PooledModel["VisionLanguageModel"]):
    """Answers questions about images."""

    name: str

    @property
    def gigabytes(self) -> float:
        with importing:
            from evenhand.core.runtime.devices import best_device, has_fast_bfloat16

        return gigabytes_to_load(self.name, 2 if has_fast_bfloat16(best_device()) else 4)

    def load(self) -> "VisionLanguageModel":
        with importing:
            from evenhand.core.perception.answering import VisionLanguageModel

        return VisionLanguageModel(self.name)

    @model_call
    def chances(self, image: Image.Image, question: str, answers: Sequence[str]) -> np.ndarray:
        return self.model.chances(image, question, answers)


@dataclass(frozen=True)
class ObjectFinder(PooledModel["Detector"]):
    """Names the objects in images."""

    name: str

    @property
    def gigabytes(self) -> float:
        return gigabytes_to_load(self.name)

    def load(self) -> "Detector":
        with importing:
            from evenhand.core.perception.objects import Detector

        return Detector(self.name)

    @model_call
    def find_objects(self, images: Sequence[Image.Image]) -> list[list[str]]:
        return self.model.objects(images)
