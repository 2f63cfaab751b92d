"""Put an attribute's question to a vision-language model. Its groups are the answers."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from evenhand.core.labellers.base import ImageKind, Labeller, Labels
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception.images import Images
from evenhand.core.perception.zero_shot import Presence, decide
from evenhand.core.progress import Steps
from evenhand.core.runtime.hardware import likely_device
from evenhand.core.runtime.names import DETR, QWEN_VL, SIGLIP, SMOLVLM, Download, absolute, downloads_for
from evenhand.core.targets.attributes import Attribute


class VisualQuestion(Labeller):
    """It asks only about the attributes that have a question, or if none has, about gender.

    Whether there is a main person is decided as it is for captions, so that the two can be compared.
    """

    labeller: str = "question"
    model: str | None = Field(
        default=None, title="Vision-language model", description="By default Qwen3-VL on a GPU, and SmolVLM on a CPU."
    )
    detector: str = Field(default=DETR, title="Person detector", description="Type none for cartoons that it misses.")
    title = "VisualQuestion a vision-language model your question"

    def for_images(self, images: ImageKind) -> Self:
        model = absolute(self.model or (SMOLVLM if likely_device() == "cpu" else QWEN_VL))
        return self.model_copy(
            update={"model": model, "detector": Clip(detector=self.detector).for_images(images).detector}
        )

    @property
    def _finder(self) -> Clip:
        return Clip(encoder=SIGLIP, detector=self.detector)

    def downloads(self) -> list[Download]:
        return [*downloads_for(str(self.model)), *self._finder.downloads()]

    def judges(self, attributes: Sequence[Attribute]) -> list[Attribute]:
        return [each for each in attributes if each.question] or [each for each in attributes if each.name == "gender"]

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        if not (view := (yield from self._finder.look(images))):
            return {}
        labels: Labels = {}
        for attribute in attributes:
            question = attribute.question or f"What is the {attribute.name.replace('_', ' ')} of the person?"
            chances = yield from images.chances(str(self.model), question, attribute.keys)
            presence = view.presence if attribute.about_people else Presence.everywhere(len(view.ids))
            found = decide(np.stack([chances[image] for image in view.ids]), presence, attribute, confidence=0.5)
            labels[attribute.name] = dict(zip(view.ids, found, strict=True))
        return labels
