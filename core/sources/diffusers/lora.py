"""Evenhand's own LoRAs: which layers they cover, and their names in other programs."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from diffusers import UNet2DConditionModel
from diffusers.utils import convert_all_state_dict_to_peft, convert_state_dict_to_kohya
from safetensors.torch import load_file, save_file

from evenhand.core.sources.hooks import LORA_DOWN, LORA_UP

RANK = 8
# Every attention layer's projections, of the image and of the text. Z-Image's refiners see only one of the two.
_PROJECTION = re.compile(r"(?!\w+_refiner).*\.(attn[12]?|attention)\.(to_[qkv]|to_out\.0|add_[qkv]_proj|to_add_out)")


def untrained(denoiser: Any) -> dict[str, np.ndarray]:
    """The weights of a LoRA that changes nothing, as diffusers names them."""
    rng, weights = np.random.default_rng(0), {}
    part = "unet" if isinstance(denoiser, UNet2DConditionModel) else "transformer"
    for name, layer in denoiser.named_modules():
        if _PROJECTION.fullmatch(name):
            down = rng.normal(0, layer.in_features**-0.5, (RANK, layer.in_features))
            weights[f"{part}.{name}{LORA_DOWN}"] = down.astype(np.float32)
            weights[f"{part}.{name}{LORA_UP}"] = np.zeros((layer.out_features, RANK), np.float32)
    return weights


def copy_with_comfyui_names(file: Path, copy: Path) -> None:
    """ComfyUI reads a UNet's LoRA under kohya's names, as AUTOMATIC1111 does, and a transformer's under diffusers'."""
    weights = load_file(file)
    if all(name.startswith("unet.") for name in weights):
        weights = convert_state_dict_to_kohya(convert_all_state_dict_to_peft(weights))
    save_file(weights, copy, {"format": "pt"})
