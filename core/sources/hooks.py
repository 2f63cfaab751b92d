"""How a method reaches into a model that runs on this computer. A hook sees the same shapes in every family."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from evenhand.core.plan import ImageSpec
from evenhand.core.sources.features import LatentSpace

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

T = TypeVar("T")
Attached = AbstractContextManager[Any]
LORA_DOWN, LORA_UP = ".lora_A.weight", ".lora_B.weight"


class Embeddings(NamedTuple):
    """One prompt, as the text encoders give it to the denoiser.

    Attributes:
        tokens: A row for each token. Only in Z-Image does their number depend on the prompt.
        pooled: One vector for the whole prompt, in SDXL, SD3 and Flux.
        mask: 1 for each token that is not padding, in Sana.
    """

    tokens: Tensor
    pooled: Tensor | None = None
    mask: Tensor | None = None


class LowRank(NamedTuple):
    """The matrix `up @ down`, which is never multiplied out."""

    up: Tensor | np.ndarray
    down: Tensor | np.ndarray


def lora_layers(tensors: Mapping[str, Any]) -> dict[str, LowRank]:
    """What a LoRA adds to each layer, from tensors that are named as in diffusers: `unet.LAYER.lora_A.weight`."""
    names = (name.removesuffix(LORA_DOWN) for name in tensors if name.endswith(LORA_DOWN))
    return {name.partition(".")[2]: LowRank(tensors[name + LORA_UP], tensors[name + LORA_DOWN]) for name in names}


class Model(Protocol):
    """The loaded model. What it returns is a copy, in float32.

    Attributes:
        pipe: The diffusers pipeline. Other runs share it, so change it only through a hook.
        denoiser: Its UNet or transformer.
    """

    pipe: Any
    denoiser: Any

    @property
    def latent_space(self) -> LatentSpace:
        """Its name, its scheduler, and the shape of one image's latents."""

    def embed(self, prompt: str) -> Embeddings:
        """A prompt's embeddings, on the CPU. The latest are remembered."""

    def summaries(self, prompt: str) -> list[np.ndarray]:
        """A prompt as one vector from each text encoder's columns of `tokens`, and then as `pooled` if there is that.

        The vector is the end-of-text state in Stable Diffusion and SDXL, and otherwise the mean state.
        """

    def predict(self, latents: Tensor, timestep: Any, prompts: Sequence[Embeddings]) -> Tensor:
        """The prediction for each latent under its own prompt, with no classifier-free guidance."""

    def weight(self, layer: str) -> Tensor:
        """The weight matrix of one of the denoiser's linear layers, on the CPU, even if the model is offloaded."""

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, which is kept for later batches. The key must hold all that it depends on."""


@dataclass(frozen=True)
class Step:
    """One denoising step of a batch. Tensors are float32, on the model's device, and (image, channel, height, width).

    Attributes:
        specs: The batch's images.
        index: Of this step, from 0.
        steps: How many the user asked for. A scheduler of a higher order takes more.
        timestep: The scheduler's, which falls from about 1000 to 0.
        latents: As the denoiser is given them.
        prediction: What the scheduler is about to get, after classifier-free guidance: the noise, v or the velocity.
        memory: Yours to fill, from the batch's first step to its last.
    """

    model: Model
    specs: Sequence[ImageSpec]
    index: int
    steps: int
    timestep: Any
    latents: Tensor
    prediction: Tensor
    memory: dict[str, Any]

    def predict(self, rows: Sequence[int], prompts: Sequence[str | Embeddings]) -> Tensor:
        """What the model predicts for each of these images under the prompt beside it. A row may come many times.

        It runs no more at once than the batch has, so ask for everything in one call.
        """
        import torch

        texts = {prompt: self.model.embed(prompt) for prompt in {each for each in prompts if isinstance(each, str)}}
        embedded = [texts[prompt] if isinstance(prompt, str) else prompt for prompt in prompts]
        parts = (slice(start, start + len(self.specs)) for start in range(0, len(rows), len(self.specs)))
        predicted = [self.model.predict(self.latents[list(rows[at])], self.timestep, embedded[at]) for at in parts]
        return torch.cat(predicted) if predicted else self.prediction[:0]


class Hook:
    """Changes how images are drawn. Override any of its methods. Several hooks apply one after another.

    A hook is given every image of its run. `spec.asked` and `spec.steering` say what was planned for each. It must
    be picklable, and any chance in it must come from `spec.seed`.
    """

    def noise(self, noise: Tensor, spec: ImageSpec, model: Model) -> Tensor:
        """One image's starting noise, given its standard normal (channel, height, width) on the CPU."""
        return noise

    def embeddings(self, embeddings: Embeddings, spec: ImageSpec, model: Model) -> Embeddings:
        """One image's prompt embeddings, given those of `spec.sent` on the CPU. The negative prompt's do not change."""
        return embeddings

    def prediction(self, step: Step) -> Tensor:
        """What the scheduler gets in place of `step.prediction`."""
        return step.prediction

    def weights(self, model: Model) -> Mapping[str, Tensor | np.ndarray | LowRank]:
        """What to add to the weight matrices of the denoiser's linear layers, by the layer's name.

        The layers act as if it were added, but their own weights are never written to.
        """
        return {}

    def attach(self, specs: Sequence[ImageSpec], model: Model) -> Attached | Iterable[Attached]:
        """A context manager or several, which are entered before each batch, and left after it however it ends.

        torch's hook handles are such, so this reaches anything else, such as attention.
        """
        return ()
