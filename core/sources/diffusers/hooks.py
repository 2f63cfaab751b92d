"""Changes to a UNet that last for one `with` block. They are hooks, so the pipeline's own weights are never touched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from evenhand.core.errors import BadInput
from evenhand.core.plan import Guide

Embeddings = Callable[[str], dict[str, torch.Tensor]]
# Fair Diffusion's settings (Friedrich et al., 2023), which warm up for 5 steps of 50.
_KEPT, _WARM_UP, _MOMENTUM_SCALE, _MOMENTUM_BETA = 0.05, 0.1, 0.5, 0.6
_DOWN, _UP = ".lora_A.weight", ".lora_B.weight"


@contextmanager
def with_lora(unet: Any, weights: Mapping[str, Any]) -> Iterator[None]:
    """Apply those of the tensors that are a LoRA's, as diffusers names them."""

    def add(down: torch.Tensor, up: torch.Tensor, _: Any, inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output + inputs[0] @ down.to(output).T @ up.to(output).T

    with ExitStack() as hooks:
        for name in (name.removesuffix(_DOWN) for name in weights if name.endswith(_DOWN)):
            down, up = (torch.as_tensor(weights[name + side]) for side in (_DOWN, _UP))
            try:
                layer = unet.get_submodule(name.removeprefix("unet."))
            except AttributeError:
                layer = None
            if not layer or (layer.out_features, layer.in_features) != (len(up), down.shape[1]):
                raise BadInput("This LoRA was trained for another kind of model.")
            hooks.enter_context(layer.register_forward_hook(partial(add, down, up)))
        yield


def predict(
    unet: Any, latents: torch.Tensor, timestep: Any, encoded: Sequence[dict[str, torch.Tensor]], time_ids: Any
) -> torch.Tensor:
    """The UNet's prediction for each latent under its own prompt. `time_ids` is one image's size, for SDXL."""
    joined = {name: torch.cat([each[name] for each in encoded]) for name in encoded[0] if "negative" not in name}
    added = None
    if "pooled_prompt_embeds" in joined:
        added = {"text_embeds": joined["pooled_prompt_embeds"], "time_ids": time_ids.expand(len(latents), -1)}
    return unet.forward(latents, timestep, joined["prompt_embeds"], added_cond_kwargs=added, return_dict=False)[0]


@contextmanager
def with_guidance(unet: Any, guides: Sequence[Sequence[Guide]], embed: Embeddings, steps: int) -> Iterator[None]:
    """Semantic guidance (Brack et al., 2023) for a batch, given each image's concepts."""
    guided = [row for row, own in enumerate(guides) if own]
    passes = [(row, "") for row in guided] + [(row, guide.concept) for row in guided for guide in guides[row]]
    scales = [guide.scale for row in guided for guide in guides[row]]
    momentum: Any = 0.0
    step = 0

    def guide(_: Any, args: Any, options: dict[str, Any], output: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
        nonlocal momentum, step
        (latents, timestep), [noise] = args, output
        time_ids = (options.get("added_cond_kwargs") or {}).get("time_ids", latents)[-1:]
        chunks = [passes[start : start + len(latents)] for start in range(0, len(passes), len(latents))]
        predicted = torch.cat(
            [
                predict(
                    unet, latents[[row for row, _ in chunk]], timestep, [embed(text) for _, text in chunk], time_ids
                )
                for chunk in chunks
            ]
        ).float()
        rows = [row for row, _ in passes[len(guided) :]]
        edits = predicted[len(guided) :] - predicted[[guided.index(row) for row in rows]]
        edits = _largest(edits * edits.new_tensor(scales)[:, None, None, None])
        edit = edits.new_zeros(len(guides), *edits.shape[1:]).index_add(
            0, torch.tensor(rows, device=edits.device), edits
        )
        edit += _MOMENTUM_SCALE * momentum
        momentum, step = _MOMENTUM_BETA * momentum + (1 - _MOMENTUM_BETA) * edit, step + 1
        # Added to the unconditional and the conditional prediction alike, it is not multiplied by the guidance scale.
        return (noise + edit.repeat(len(noise) // len(edit), 1, 1, 1).to(noise),) if step > _WARM_UP * steps else output

    with ExitStack() as hooks:
        if guided:
            hooks.enter_context(unet.register_forward_hook(guide, with_kwargs=True))
        yield


def _largest(edits: torch.Tensor) -> torch.Tensor:
    """Zero all but each channel's largest entries, which is where in the picture the concept lies."""
    least = edits.abs().flatten(2).quantile(1 - _KEPT, dim=2)
    return edits.masked_fill(edits.abs() < least[..., None, None], 0)
