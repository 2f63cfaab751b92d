"""Evenhand's own LoRAs: which layers they cover, how they are applied, and their names in other programs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import UNet2DConditionModel
from diffusers.utils import convert_all_state_dict_to_peft, convert_state_dict_to_kohya
from safetensors.torch import load_file, save_file

from evenhand.core.errors import BadInput

RANK = 8
_DOWN, _UP = ".lora_A.weight", ".lora_B.weight"
# Every attention layer's projections, of the image and of the text. Z-Image's refiners see only one of the two.
_PROJECTION = re.compile(r"(?!\w+_refiner).*\.(attn[12]?|attention)\.(to_[qkv]|to_out\.0|add_[qkv]_proj|to_add_out)")


def untrained(denoiser: Any) -> dict[str, np.ndarray]:
    """The weights of a LoRA that changes nothing, as diffusers names them."""
    rng, weights = np.random.default_rng(0), {}
    part = "unet" if isinstance(denoiser, UNet2DConditionModel) else "transformer"
    for name, layer in denoiser.named_modules():
        if _PROJECTION.fullmatch(name):
            down = rng.normal(0, layer.in_features**-0.5, (RANK, layer.in_features))
            weights[f"{part}.{name}{_DOWN}"] = down.astype(np.float32)
            weights[f"{part}.{name}{_UP}"] = np.zeros((layer.out_features, RANK), np.float32)
    return weights


@contextmanager
def with_lora(denoiser: Any, weights: Mapping[str, Any]) -> Iterator[None]:
    """Apply those of the tensors that are a LoRA's. It uses hooks, so the model's own weights are never touched."""

    def add(down: torch.Tensor, up: torch.Tensor, _: Any, inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output + inputs[0] @ down.to(output).T @ up.to(output).T

    with ExitStack() as hooks:
        for name in (name.removesuffix(_DOWN) for name in weights if name.endswith(_DOWN)):
            down, up = (torch.as_tensor(weights[name + side]) for side in (_DOWN, _UP))
            try:
                layer = denoiser.get_submodule(name.partition(".")[2])
            except AttributeError:
                layer = None
            if not layer or (layer.out_features, layer.in_features) != (len(up), down.shape[1]):
                raise BadInput("This LoRA was trained for another kind of model.")
            hooks.enter_context(layer.register_forward_hook(partial(add, down, up)))
        yield


def copy_with_comfyui_names(file: Path, copy: Path) -> None:
    """ComfyUI reads a UNet's LoRA under kohya's names, as AUTOMATIC1111 does, and a transformer's under diffusers'."""
    weights = load_file(file)
    if all(name.startswith("unet.") for name in weights):
        weights = convert_state_dict_to_kohya(convert_all_state_dict_to_peft(weights))
    save_file(weights, copy, {"format": "pt"})
