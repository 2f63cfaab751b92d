"""Train a LoRA on a UNet, with the same UNet as its teacher.

The teacher sees a prompt with a group named in it, and the student sees the prompt as written. Over a mix of groups,
the student's best guess is the model of that mix. The teacher's prediction is a far steadier target than the noise
itself, and does not bake classifier-free guidance into the weights a second time.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from diffusers import DDPMScheduler
from diffusers.utils import convert_all_state_dict_to_peft, convert_state_dict_to_kohya
from safetensors.torch import load_file, save_file
from torch.autograd.graph import saved_tensors_hooks

from evenhand.core.plan import Sampling
from evenhand.core.sources.diffusers.hooks import predict, with_lora
from evenhand.core.sources.diffusers.schedulers import scheduler_for

if TYPE_CHECKING:
    from evenhand.core.sources.diffusers.generator import Generator
    from evenhand.core.sources.features import Batch

RANK = 8
_ATTENTION = re.compile(r".*attn[12]\.to_(q|k|v|out\.0)")
_LOSS_SCALE = 1024  # so that small gradients survive half precision. Adam is blind to it
_LATENT_VALUES_AT_ONCE = 4 * 64 * 64 * 2


class Student(NamedTuple):
    """A LoRA's weights under diffusers' names, and its optimiser's state."""

    weights: dict[str, np.ndarray]
    optimiser: dict[str, Any] | None = None


def untrained(unet: Any) -> Student:
    rng, weights = np.random.default_rng(0), {}
    for name, layer in unet.named_modules():
        if _ATTENTION.fullmatch(name):
            down = rng.normal(0, layer.in_features**-0.5, (RANK, layer.in_features))
            weights[f"unet.{name}.lora_A.weight"] = down.astype(np.float32)
            weights[f"unet.{name}.lora_B.weight"] = np.zeros((layer.out_features, RANK), np.float32)
    return Student(weights)


def train(generator: "Generator", student: Student, batches: Sequence["Batch"], sampling: Sampling) -> Student:
    """One step of Adam for each batch."""
    pipe, unet = generator.pipe, generator.pipe.unet
    device = pipe._execution_device
    schedule = DDPMScheduler.from_config(scheduler_for(pipe.scheduler, sampling).config)
    weights = {
        name: torch.tensor(values, device=device, requires_grad=True) for name, values in student.weights.items()
    }
    optimiser = torch.optim.Adam(weights.values(), betas=(0.9, 0.99), foreach=True)
    if student.optimiser:
        optimiser.load_state_dict(student.optimiser)
    width, height = generator.dimensions(sampling)
    time_ids = torch.tensor([[height, width, 0, 0, height, width]], device=device, dtype=unet.dtype)

    def loss_of(batch: "Batch", rows: slice) -> torch.Tensor:
        timesteps = torch.tensor(batch.times[rows] * schedule.config.num_train_timesteps).long()
        noisy = schedule.add_noise(
            torch.tensor(batch.latents[rows]).float(), torch.tensor(batch.noise[rows]), timesteps
        )
        given = unet, noisy.to(device, unet.dtype), timesteps.to(device)
        taught, seen = (
            [generator.encoder.arguments(text) for text in side[rows]] for side in (batch.sent, batch.prompts)
        )
        with torch.no_grad():
            wanted = predict(*given, taught, time_ids)
        # A compact or offloaded UNet swaps each layer's weights after use, so backward must hold on to those it saw.
        with with_lora(unet, weights), saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved):
            errors = (predict(*given, seen, time_ids) - wanted).float().square().mean(dim=(1, 2, 3))
        return _LOSS_SCALE * errors @ errors.new_tensor(batch.importance[rows])

    trainable = [values for values in unet.parameters() if values.requires_grad]
    unet.requires_grad_(False)
    try:
        for batch in batches:
            optimiser.param_groups[0]["lr"] = batch.rate
            optimiser.zero_grad()
            at_once = max(1, _LATENT_VALUES_AT_ONCE // batch.latents[0].size)
            for start in range(0, len(batch.prompts), at_once):
                loss_of(batch, slice(start, start + at_once)).backward()
            if torch.nn.utils.get_total_norm(
                [each.grad for each in weights.values() if each.grad is not None]
            ).isfinite():
                optimiser.step()
    finally:
        for values in trainable:
            values.requires_grad_()
    return Student({name: values.detach().cpu().numpy() for name, values in weights.items()}, optimiser.state_dict())


def copy_with_kohya_names(file: Path, copy: Path) -> None:
    """ComfyUI and AUTOMATIC1111 read these."""
    save_file(convert_state_dict_to_kohya(convert_all_state_dict_to_peft(load_file(file))), copy)
