"""How a LoRA is drawn with, and measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from evenhand.core.plan import ImageSpec
from evenhand.core.sources.hooks import Hook, LowRank, Model, lora_layers

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class AddLora(Hook):
    """`tensors` are named as diffusers names them."""

    tensors: Mapping[str, Any]

    def weights(self, model: Model) -> dict[str, LowRank]:
        return lora_layers(self.tensors)


class MirrorNoise(Hook):
    """An image whose steering says `mirrored` starts from the opposite of its seed's noise."""

    def noise(self, noise: "Tensor", spec: ImageSpec, model: Model) -> "Tensor":
        return -noise if spec.steering.get("mirrored") else noise
