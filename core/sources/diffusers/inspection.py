"""Work out how to sample a loaded model, from its configuration, its behaviour, and last of all its name."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from evenhand.core.plan import Prediction
from evenhand.core.sources.diffusers.checkpoints import header_of, is_single_file
from evenhand.core.sources.diffusers.denoiser import predict
from evenhand.core.sources.diffusers.distilled import Settings, suggested_by_loras, suggested_by_model
from evenhand.core.sources.diffusers.loading import denoiser_of, guidance_option
from evenhand.core.sources.diffusers.schedulers import has_a_noise_schedule, is_already

if TYPE_CHECKING:
    from evenhand.core.sources.diffusers.generator import Generator

_PROBE_SIDE = 32
_LIKE_ITS_INPUT = 0.5  # a cosine: near 1 for a model that predicts the noise, and near 0 for one that predicts v


def settings_for(pipe: Any, model: str, loras: Sequence[str]) -> Settings:
    """A distilling LoRA overrides its model, and a model's configuration outweighs its name."""
    configured = _configured(pipe, has_its_own_scheduler=not is_single_file(model))
    sure = configured if configured and configured.sure else None
    found = suggested_by_loras(loras) or sure or suggested_by_model(model) or configured or _defaults(pipe)
    if (
        found.scheduler == "own"
        or not has_a_noise_schedule(pipe.scheduler)
        or is_already(pipe.scheduler, found.scheduler)
    ):
        return found._replace(scheduler="own")
    return found


def _configured(pipe: Any, has_its_own_scheduler: bool) -> Settings | None:
    """A single file borrows its base's scheduler, which says nothing about it."""
    config = getattr(denoiser_of(pipe), "config", {})
    scheduler = type(pipe.scheduler).__name__ if has_its_own_scheduler else ""
    if config.get("time_cond_proj_dim"):
        return Settings(4, 8.0, "a latent consistency model's", "lcm", sure=True)
    if scheduler in ("LCMScheduler", "TCDScheduler"):
        return Settings(4, 1.0, f"those that suit its {scheduler}", sure=True)
    if type(pipe).__name__ == "FluxPipeline" and not config.get("guidance_embeds"):
        return Settings(4, 0.0, "those of FLUX.1 schnell, which it resembles", sure=True)
    if scheduler.startswith("Euler") and pipe.scheduler.config.get("timestep_spacing") == "trailing":
        return Settings(4, 0.0, "those of a turbo model, which its scheduler suggests")
    return None


def _defaults(pipe: Any) -> Settings:
    defaults = {name: given.default for name, given in inspect.signature(pipe.__call__).parameters.items()}
    guidance = defaults.get(guidance_option(pipe)) or 0.0
    return Settings(defaults.get("num_inference_steps") or 30, guidance, f"{type(pipe).__name__}'s defaults")


def prediction_of(generator: "Generator", model: str) -> Prediction:
    """What a single file's UNet predicts, where that is not the noise that its base's configuration expects.

    Some files say so with an empty tensor. The others, all of SD 2 among them, have to be asked.
    """
    scheduler, marks = generator.pipe.scheduler, header_of(model)
    if not marks or "embeddings" not in generator.family.offers or not has_a_noise_schedule(scheduler):
        return "own"
    if "v_pred" in marks:
        return "v-zero-snr" if "ztsnr" in marks else "v"
    return "v" if scheduler.config.prediction_type == "epsilon" and not predicts_noise(generator) else "own"


@torch.no_grad()
def predicts_noise(generator: "Generator") -> bool:
    """At the last timestep the input is all but pure noise, so a model that predicts the noise returns its input."""
    pipe, unet = generator.pipe, generator.pipe.unet
    noise = torch.randn(
        1, unet.config.in_channels, _PROBE_SIDE, _PROBE_SIDE, generator=torch.Generator().manual_seed(0)
    )
    last = torch.tensor([pipe.scheduler.config.num_train_timesteps - 1])
    predicted = predict(pipe, noise, last, [generator.encoder.embed("")], guidance=1).cpu()
    # An overflow gives NaN, which is no evidence against the configuration.
    return not torch.cosine_similarity(predicted.float().flatten(), noise.float().flatten(), dim=0) < _LIKE_ITS_INPUT
