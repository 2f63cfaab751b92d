"""Write a Stable Diffusion or SDXL pipeline as one file, under its makers' names for the tensors.

diffusers reads this layout and has nothing that writes it.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]
Rules = Mapping[str, str | Callable[[re.Match[str]], str]]  # applied in order, each to the name that the last left


def _unet_rules(unet: Any) -> Rules:
    blocks_a_level = unet.config.layers_per_block + 1

    def block(found: re.Match[str]) -> str:
        side, level, kind, place = found.groups()
        number = blocks_a_level * int(level) + int(place)
        slot = 1 if kind == "attentions" else 0
        return f"input_blocks.{number + 1}.{slot}" if side == "down" else f"output_blocks.{number}.{slot}"

    def upsampler(found: re.Match[str]) -> str:
        slot = 2 if hasattr(unet.up_blocks[int(found[1])], "attentions") else 1
        return f"output_blocks.{blocks_a_level * (int(found[1]) + 1) - 1}.{slot}"

    return {
        r"(resnets\.\d)\.norm1": r"\1.in_layers.0",
        r"(resnets\.\d)\.conv1": r"\1.in_layers.2",
        r"(resnets\.\d)\.norm2": r"\1.out_layers.0",
        r"(resnets\.\d)\.conv2": r"\1.out_layers.3",
        "time_emb_proj": "emb_layers.1",
        "conv_shortcut": "skip_connection",
        r"(down|up)_blocks\.(\d)\.(resnets|attentions)\.(\d)": block,
        r"down_blocks\.(\d)\.downsamplers\.0\.conv": lambda m: f"input_blocks.{blocks_a_level * (int(m[1]) + 1)}.0.op",
        r"up_blocks\.(\d)\.upsamplers\.0": upsampler,
        r"mid_block\.resnets\.(\d)": lambda m: f"middle_block.{2 * int(m[1])}",
        r"mid_block\.attentions\.0": "middle_block.1",
        r"time_embedding\.linear_(\d)": lambda m: f"time_embed.{2 * int(m[1]) - 2}",
        r"add_embedding\.linear_(\d)": lambda m: f"label_emb.0.{2 * int(m[1]) - 2}",
        "^conv_in": "input_blocks.0.0",
        "^conv_norm_out": "out.0",
        "^conv_out": "out.2",
    }


_VAE_RULES: Rules = {
    r"down_blocks\.(\d)": r"down.\1",
    r"mid_block\.resnets\.(\d)": lambda m: f"mid.block_{int(m[1]) + 1}",
    r"mid_block\.attentions\.0": "mid.attn_1",
    "resnets": "block",
    r"(down|up)samplers\.0": r"\1sample",
    "conv_shortcut": "nin_shortcut",
    "conv_norm_out": "norm_out",
    "group_norm": "norm",
    r"to_out\.0": "proj_out",
    "to_([qkv])": r"\1",
}
_OPEN_CLIP_RULES: Rules = {
    r"^text_model\.": "",
    r"embeddings\.position_embedding\.weight": "positional_embedding",
    r"embeddings\.token_embedding": "token_embedding",
    "final_layer_norm": "ln_final",
    r"encoder\.layers": "transformer.resblocks",
    r"layer_norm(\d)": r"ln_\1",
    "fc1": "c_fc",
    "fc2": "c_proj",
    "self_attn": "attn",
}


def _renamed(part: torch.nn.Module, rules: Rules) -> Tensors:
    tensors = {}
    for name, values in part.state_dict().items():
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        tensors[name] = values
    return tensors


def _vae(vae: Any) -> Tensors:
    """Its decoder's levels are numbered from the other end, and its attention is made of 1 x 1 convolutions."""
    last = len(vae.config.block_out_channels) - 1
    tensors = _renamed(vae, {**_VAE_RULES, r"up_blocks\.(\d)": lambda m: f"up.{last - int(m[1])}"})
    return {name: v[..., None, None] if "attn_1" in name and v.ndim == 2 else v for name, v in tensors.items()}


def _clip(encoder: Any) -> Tensors:
    return _renamed(encoder, {r"^(text_model\.)?": "text_model."})


def _open_clip(encoder: Any) -> Tensors:
    """It joins query, key and value, and always has a projection, even one that SD 2 does not use."""
    tensors = _renamed(encoder, _OPEN_CLIP_RULES)
    for name in [name for name in tensors if "q_proj" in name]:
        parts = [tensors.pop(name.replace("q_proj", f"{each}_proj")) for each in "qkv"]
        tensors[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    tensors["text_projection"] = tensors.pop("text_projection.weight", torch.eye(encoder.config.hidden_size)).T
    return tensors


def save_single_file(pipe: Any, file: Path) -> None:
    """In half precision, as most such files are."""
    parts = {"model.diffusion_model": _renamed(pipe.unet, _unet_rules(pipe.unet)), "first_stage_model": _vae(pipe.vae)}
    if "text_encoder_2" in pipe.components:
        parts["conditioner.embedders.0.transformer"] = _clip(pipe.text_encoder)
        parts["conditioner.embedders.1.model"] = _open_clip(pipe.text_encoder_2)
    elif pipe.text_encoder.config.hidden_act == "gelu":  # SD Turbo
        parts["conditioner.embedders.0.model"] = _open_clip(pipe.text_encoder)
    else:
        parts["cond_stage_model.transformer"] = _clip(pipe.text_encoder)
    named = {f"{prefix}.{name}": values for prefix, tensors in parts.items() for name, values in tensors.items()}
    save_file({name: values.to("cpu", torch.float16).contiguous() for name, values in named.items()}, file)
