"""Put an attribute's question to a vision-language model. Its groups are the answers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller, Labels
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception.chat import PREFIX, ChatModel
from evenhand.core.perception.images import Images
from evenhand.core.perception.zero_shot import decide
from evenhand.core.progress import Steps
from evenhand.core.runtime.hardware import likely_device
from evenhand.core.runtime.names import DETR, QWEN_VL, SIGLIP, SMOLVLM, Download, absolute, downloads_for
from evenhand.core.sources.remote.base import RemoteSource
from evenhand.core.targets.attributes import Attribute

_VISIBLE = 0.5
_AT_ONCE = 8  # requests to a service


class VisualQuestion(Labeller):
    """It asks only about the attributes that have a question, or if none has, about gender.

    Whether there is a main person is decided as it is for captions, so that the two can be compared. Images
    without one are not asked about. With a `url`, the `model` is that service's.
    """

    labeller: str = "question"
    model: str | None = Field(
        default=None,
        title="Vision-language model",
        description=f"By default Qwen3-VL on a GPU, and SmolVLM on a CPU. For a service, {PREFIX}NAME.",
    )
    url: str | None = Field(
        default=None, title="Address", description="Of an OpenAI-compatible service, ending in /v1. Images go there."
    )
    detector: str = Field(default=DETR, title="Person detector", description="With none, captions decide.")
    title = "Ask a vision-language model your question"
    revision = Clip.revision

    @model_validator(mode="before")
    @classmethod
    def _with_its_address(cls, options: Any) -> Any:
        """A service's address is settled when it is chosen, so that a job and its labels keep it anywhere."""
        if not isinstance(options, dict):
            return options
        model, url = str(options.get("model") or ""), options.get("url")
        if not url and not model.startswith(PREFIX):
            return options
        if not (name := model.removeprefix(PREFIX).strip()):
            raise BadInput("A service needs the name of its vision model, such as gpt-4o-mini.")
        return options | {"model": name, "url": ChatModel(name, url or None).service.address}

    @property
    def service(self) -> RemoteSource | None:
        return ChatModel(str(self.model), self.url).service if self.url else None

    def for_images(self, images: ImageKind) -> Self:
        model = self.model if self.url else absolute(self.model or (SMOLVLM if likely_device() == "cpu" else QWEN_VL))
        return self.model_copy(
            update={"model": model, "detector": Clip(detector=self.detector).for_images(images).detector}
        )

    @property
    def _finder(self) -> Clip:
        return Clip(encoder=SIGLIP, detector=self.detector)

    def downloads(self) -> list[Download]:
        return [*([] if self.url else downloads_for(str(self.model))), *self._finder.downloads()]

    def judges(self, attributes: Sequence[Attribute]) -> list[Attribute]:
        return [each for each in attributes if each.question] or [each for each in attributes if each.name == "gender"]

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        if not (view := (yield from self._finder.look(images))):
            return {}
        labels: Labels = {}
        for attribute in attributes:
            presence = view.presence_for(attribute)
            shown = (presence.absent == "") & (presence.visible >= _VISIBLE)
            known = yield from self._ask(replace(images, ids=list(compress(view.ids, shown))), attribute)
            chances = np.stack([known.get(image, np.zeros(len(attribute.groups))) for image in view.ids])
            presence = presence._replace(visible=np.where(chances.any(axis=1), presence.visible, 0))
            found = decide(chances, presence, attribute, confidence=_VISIBLE)
            labels[attribute.name] = dict(zip(view.ids, found, strict=True))
        return labels

    def _ask(self, images: Images, attribute: Attribute) -> Steps[dict[int, np.ndarray]]:
        question = attribute.question or f"What is the {attribute.name.replace('_', ' ')} of the person?"
        if self.url:
            return images.remote_chances(ChatModel(str(self.model), self.url), question, attribute.keys, _AT_ONCE)
        return images.chances(str(self.model), question, attribute.keys)
