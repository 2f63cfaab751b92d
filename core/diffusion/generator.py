"""Run a plan through a diffusers pipeline."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from diffusers import DiffusionPipeline, StableDiffusionPipeline, StableDiffusionXLPipeline
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from diffusers.utils.logging import disable_progress_bar
from PIL import Image
from transformers import CLIPImageProcessor

from evenhand.core.diffusion.directions import LatentSpace
from evenhand.core.diffusion.prompt_encoder import PromptEncoder
from evenhand.core.errors import BadInput, loading
from evenhand.core.models.devices import best_device, image_dtype
from evenhand.core.models.names import pipeline_source
from evenhand.core.plan import Drawn, ImageSpec, Sampling


def load_pipeline(name: str) -> Any:
    device = best_device()
    disable_progress_bar()
    with loading(name):
        pipe = DiffusionPipeline.from_pretrained(pipeline_source(name), dtype=image_dtype(device)).to(device)
    pipe.set_progress_bar_config(disable=True)
    if device.type == "cpu":
        # oneDNN's convolutions reorder any other layout on every call.
        for part in ("vae", "unet"):
            if part in pipe.components:
                pipe.components[part].to(memory_format=torch.channels_last)
    return pipe


def fingerprint(pipe: Any) -> str:
    """A digest of a pipeline's scheduler, any LoRA scales, and a sample of every weight tensor.

    Training moves every value of a tensor, so a few of each tell checkpoints apart. They are rounded to half precision,
    so that one checkpoint has one fingerprint on a CPU and on a GPU.
    """
    digest = hashlib.sha256(type(pipe.scheduler).__name__.encode())
    for _, part in sorted(pipe.components.items()):
        if isinstance(part, torch.nn.Module):
            loras = [layer for layer in part.modules() if hasattr(layer, "lora_A")]
            digest.update(repr([(x.scaling, x.active_adapters, x.disable_adapters) for x in loras]).encode())
            for weights in filter(lambda weights: not weights.is_meta, part.parameters()):
                values = weights.detach().reshape(-1)
                digest.update(values[:: max(1, len(values) // 16)].half().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


class SafetyChecker:
    """For pipelines that bring none of their own, as sd-turbo and SDXL do not."""

    def __init__(self, name: str) -> None:
        with loading(name):
            self._model = StableDiffusionSafetyChecker.from_pretrained(name).to(best_device()).eval()
            self._processor = CLIPImageProcessor.from_pretrained(name)

    def flags(self, images: Sequence[Image.Image]) -> list[bool]:
        pixels = self._processor(images, return_tensors="pt").pixel_values.to(self._model.device)
        return self._model(clip_input=pixels, images=[np.array(image) for image in images])[1]


class Generator:
    """Draws image specs with one pipeline, steering its noise and prompt embeddings where a spec asks for that."""

    def __init__(self, pipe: Any, checker: SafetyChecker | None = None) -> None:
        self.pipe, self._checker = pipe, checker
        self._steerable = isinstance(pipe, StableDiffusionPipeline | StableDiffusionXLPipeline)
        self.encoder = PromptEncoder(pipe)
        self._fits_in_memory = 2**16

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.pipe)

    def latent_space(self, image_model: str, size: int | None) -> LatentSpace:
        if not self._steerable:
            raise BadInput(f"Directions and projection need Stable Diffusion or SDXL, not {type(self.pipe).__name__}.")
        config = self.pipe.unet.config
        side = size // self.pipe.vae_scale_factor if size else config.sample_size
        return LatentSpace(
            image_model=image_model,
            scheduler=type(self.pipe.scheduler).__name__,
            size=side * self.pipe.vae_scale_factor,
            latent_shape=(config.in_channels, side, side),
        )

    def draw(
        self,
        specs: Sequence[ImageSpec],
        sampling: Sampling,
        vectors: Mapping[str, np.ndarray] | None = None,
        keep_steps: Sequence[int] = (),
        **options: Any,
    ) -> list[Drawn]:
        """Draw in batches, halving the batch whenever the GPU runs out of memory."""
        drawn: list[Drawn] = []
        while len(drawn) < len(specs):
            batch = specs[len(drawn) :][: min(sampling.batch, self._fits_in_memory)]
            try:
                drawn += self._draw_batch(batch, sampling, vectors or {}, keep_steps, options)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self._fits_in_memory = len(batch) // 2
        return drawn

    def _draw_batch(
        self,
        specs: Sequence[ImageSpec],
        sampling: Sampling,
        vectors: Mapping[str, np.ndarray],
        keep_steps: Sequence[int],
        options: dict[str, Any],
    ) -> list[Drawn]:
        # One CPU generator per image makes an image depend on its seed alone, whatever the batch and device.
        generators = [torch.Generator().manual_seed(spec.seed) for spec in specs]
        kept: dict[int, np.ndarray] = {}

        def keep(pipe: Any, index: int, timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            if index + 1 in keep_steps:  # called after step `index`, which is the paper's L(index + 1)
                kept[index + 1] = tensors["latents"].to("cpu", torch.float16).numpy()
            return tensors

        if self._steerable or any(spec.steering.pushes or spec.steering.contrasts for spec in specs):
            inputs = self._steered_inputs(specs, self.latent_space("", sampling.size), vectors, generators)
        else:
            inputs = {"prompt": [spec.sent for spec in specs]}
        settings = {"num_inference_steps": sampling.steps, "guidance_scale": sampling.guidance}
        settings |= {"height": sampling.size, "width": sampling.size} if sampling.size else {}
        output = self.pipe(**inputs, **settings | options, generator=generators, callback_on_step_end=keep)
        flags = getattr(output, "nsfw_content_detected", None) or [False] * len(specs)
        if self._checker:
            flags = [own or added for own, added in zip(flags, self._checker.flags(output.images), strict=True)]
        return [
            Drawn(Image.new("RGB", image.size) if flag else image, bool(flag), {step: kept[step][i] for step in kept})
            for i, (image, flag) in enumerate(zip(output.images, flags, strict=True))
        ]

    def _steered_inputs(
        self,
        specs: Sequence[ImageSpec],
        space: LatentSpace,
        vectors: Mapping[str, np.ndarray],
        generators: list[torch.Generator],
    ) -> dict[str, Any]:
        noise = torch.stack([torch.randn(space.latent_shape, generator=generator) for generator in generators])
        for row, spec in zip(noise, specs, strict=True):
            for push in spec.steering.pushes:
                row += push.weight * torch.tensor(vectors[push.direction])  # Latent Directions, equation 1
        encoded = [self.encoder.arguments(spec.sent, spec.steering.contrasts) for spec in specs]
        inputs = {name: torch.cat([arguments[name] for arguments in encoded]) for name in encoded[0]}
        # The pipeline scales these by init_noise_sigma itself, but does not cast them.
        return inputs | {"latents": noise.to(inputs["prompt_embeds"].dtype)}
