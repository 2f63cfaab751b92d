"""Sample a pipeline with another scheduler, or another kind of prediction, than its own configuration names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from diffusers import DDIMScheduler, EulerDiscreteScheduler, LCMScheduler, TCDScheduler

from evenhand.core.errors import BadInput
from evenhand.core.plan import Prediction, Sampling, Scheduler

_SCHEDULERS: dict[Scheduler, tuple[Any, dict[str, Any]]] = {
    "euler-trailing": (EulerDiscreteScheduler, {"timestep_spacing": "trailing"}),
    "ddim-trailing": (DDIMScheduler, {"timestep_spacing": "trailing", "clip_sample": False}),
    "lcm": (LCMScheduler, {}),
    "dmd2": (LCMScheduler, {"original_inference_steps": 100}),  # four steps fall on 999, 749, 499 and 249, as it learnt
    "tcd": (TCDScheduler, {}),
}
_PREDICTIONS: dict[Prediction, dict[str, Any]] = {
    "own": {},
    "epsilon": {"prediction_type": "epsilon", "rescale_betas_zero_snr": False},
    "v": {"prediction_type": "v_prediction", "rescale_betas_zero_snr": False},
    "v-zero-snr": {"prediction_type": "v_prediction", "rescale_betas_zero_snr": True},
}
_NOISE_SCHEDULE = (
    "num_train_timesteps",
    "beta_start",
    "beta_end",
    "beta_schedule",
    "trained_betas",
    "prediction_type",
    "rescale_betas_zero_snr",
)


def has_a_noise_schedule(scheduler: Any) -> bool:
    """Stable Diffusion and SDXL have. Flux, SD3, Sana and Z-Image follow a flow, and keep their own scheduler."""
    return "beta_start" in scheduler.config and not scheduler.config.get("use_flow_sigmas")


def is_already(scheduler: Any, name: Scheduler) -> bool:
    """Whether a pipeline's own scheduler is the named one. Euler's ancestral form counts as Euler."""
    kind, options = _SCHEDULERS[name]
    same_kind = type(scheduler).__name__.replace("Ancestral", "") == kind.__name__
    return same_kind and all(scheduler.config.get(option) == value for option, value in options.items())


def scheduler_for(own: Any, sampling: Sampling) -> Any:
    """The scheduler that these settings ask for, on the noise schedule of the pipeline's own."""
    name, prediction = sampling.scheduler, _PREDICTIONS[sampling.prediction]
    if name == "own" and not prediction:
        return own
    if not has_a_noise_schedule(own):
        raise BadInput(f"This model works only with its {type(own).__name__}. Set scheduler and prediction to own.")
    if name == "own" and not prediction["rescale_betas_zero_snr"]:
        return type(own).from_config(own.config, prediction_type=prediction["prediction_type"])
    # A schedule that ends in pure noise has to be sampled from its very last timestep (Lin et al., 2024).
    kind, options = _SCHEDULERS["euler-trailing" if name == "own" else name]
    return kind(**{key: own.config[key] for key in _NOISE_SCHEDULE if key in own.config} | options | prediction)


@contextmanager
def with_scheduler(pipe: Any, sampling: Sampling) -> Iterator[None]:
    own = pipe.scheduler
    pipe.scheduler = scheduler_for(own, sampling)
    try:
        yield
    finally:
        pipe.scheduler = own
