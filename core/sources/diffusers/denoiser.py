"""Call a pipeline's denoiser outside the pipeline, with the inputs that the pipeline's own loop would give it.

The families differ in how they take latents, timesteps, text and guidance. Here all take unpacked latents and their
scheduler's timesteps, and return what their scheduler is handed: the noise, v or the flow's velocity.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from diffusers.pipelines.flux.pipeline_flux import calculate_shift
from torch import Tensor

from evenhand.core.sources.diffusers.loading import denoiser_of
from evenhand.core.sources.hooks import Embeddings

Predictor = Callable[[Tensor, Tensor, Sequence[Embeddings]], Tensor]
_MILLI = 1000
_SHIFT_BY_SIZE = ("base_image_seq_len", "max_image_seq_len", "base_shift", "max_shift")


class _Inputs(NamedTuple):
    """`encoded` has a list for each of the text encoders' outputs, with an entry for each latent."""

    latents: Tensor
    timesteps: Tensor
    encoded: list[list[Tensor]]
    guidance: float


def _unet(pipe: Any, given: _Inputs) -> Tensor:
    (states, *pooled), latents, options = map(torch.stack, given.encoded), given.latents, {}
    if pooled:
        height, width = (side * pipe.vae_scale_factor for side in latents.shape[2:])
        sizes = latents.new_tensor([[height, width, 0, 0, height, width]]).expand(len(latents), -1)
        options["added_cond_kwargs"] = {"text_embeds": pooled[0], "time_ids": sizes}
    if width := pipe.unet.config.time_cond_proj_dim:  # a latent consistency model is told its guidance
        scales = torch.full([len(latents)], given.guidance - 1)
        options["timestep_cond"] = pipe.get_guidance_scale_embedding(scales, width).to(latents)
    return pipe.unet(latents, given.timesteps, states, return_dict=False, **options)[0]


def _sd3(pipe: Any, given: _Inputs) -> Tensor:
    states, pooled = map(torch.stack, given.encoded)
    return pipe.transformer(given.latents, states, pooled, given.timesteps, return_dict=False)[0]


def _flux(pipe: Any, given: _Inputs) -> Tensor:
    (states, pooled), latents = map(torch.stack, given.encoded), given.latents
    count, _, height, width = latents.shape
    is_told_its_guidance = pipe.transformer.config.guidance_embeds
    packed = pipe.transformer(
        hidden_states=pipe._pack_latents(latents, *latents.shape),
        timestep=given.timesteps.to(latents.dtype) / _MILLI,
        guidance=latents.new_full([count], given.guidance, dtype=torch.float32) if is_told_its_guidance else None,
        pooled_projections=pooled,
        encoder_hidden_states=states,
        txt_ids=latents.new_zeros(states.shape[1], 3),
        img_ids=pipe._prepare_latent_image_ids(count, height // 2, width // 2, latents.device, latents.dtype),
        return_dict=False,
    )[0]
    return pipe._unpack_latents(packed, height, width, 1)


def _sana(pipe: Any, given: _Inputs) -> Tensor:
    states, mask = map(torch.stack, given.encoded)
    timesteps = given.timesteps * pipe.transformer.config.timestep_scale
    predicted = pipe.transformer(given.latents, states, timesteps, encoder_attention_mask=mask, return_dict=False)[0]
    return predicted[:, : given.latents.shape[1]]  # any further channels are a learned variance


def _z_image(pipe: Any, given: _Inputs) -> Tensor:
    """Its time runs from the noise to the image, so its velocity has the other sign. An image is a one-frame video."""
    frames, times = list(given.latents.unsqueeze(2)), (_MILLI - given.timesteps) / _MILLI
    return -torch.stack(pipe.transformer(frames, times, given.encoded[0], return_dict=False)[0]).squeeze(2)


class _Convention(NamedTuple):
    """A pipeline that `spaces_its_steps` gives its scheduler evenly spaced sigmas, in place of the scheduler's own."""

    call: Callable[[Any, _Inputs], Tensor]
    spaces_its_steps: bool = False


_CONVENTIONS = {
    "StableDiffusionPipeline": _Convention(_unet),
    "StableDiffusionXLPipeline": _Convention(_unet),
    "StableDiffusion3Pipeline": _Convention(_sd3),
    "FluxPipeline": _Convention(_flux, spaces_its_steps=True),
    "SanaPipeline": _Convention(_sana),
    "ZImagePipeline": _Convention(_z_image, spaces_its_steps=True),
}


def timesteps_of(pipe: Any, scheduler: Any, steps: int, latent_shape: Sequence[int]) -> Tensor:
    """The timesteps at which the pipeline would denoise such latents with this scheduler, from the noisiest down."""
    scheduler, config, options = deepcopy(scheduler), scheduler.config, dict[str, Any]()
    if _CONVENTIONS[type(pipe).__name__].spaces_its_steps and not config.get("use_flow_sigmas"):
        options["sigmas"] = np.linspace(1, 1 / steps, steps)
    if config.get("use_dynamic_shifting"):  # a larger image spends more of its steps on high noise
        patches = latent_shape[-2] * latent_shape[-1] // 4
        options["mu"] = calculate_shift(patches, *(config[name] for name in _SHIFT_BY_SIZE if name in config))
    scheduler.set_timesteps(steps, **options)
    return scheduler.timesteps.float()


def predict(pipe: Any, latents: Tensor, timesteps: Tensor, prompts: Sequence[Embeddings], guidance: float) -> Tensor:
    """The prediction for each latent under its own prompt, in float32 and with no classifier-free guidance.

    `guidance` reaches only a model that has had guidance distilled into it, as FLUX.1 dev has.
    """
    return predictor(pipe, guidance)(latents, timesteps, prompts)


def predictor(pipe: Any, guidance: float) -> Predictor:
    """`predict` for many calls. diffusers walks through every layer to find a model's device and type."""
    device, dtype = pipe._execution_device, denoiser_of(pipe).dtype

    def call(latents: Tensor, timesteps: Tensor, prompts: Sequence[Embeddings]) -> Tensor:
        encoded = [
            [each.to(device, dtype if each.is_floating_point() else None) for each in output]
            for output in zip(*prompts, strict=True)
            if output[0] is not None
        ]
        given = _Inputs(latents.to(device, dtype), timesteps.to(device), encoded, guidance)
        return _CONVENTIONS[type(pipe).__name__].call(pipe, given).float()

    return call
