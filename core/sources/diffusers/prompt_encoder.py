"""A pipeline's prompt embeddings: cached, and projected when a spec asks for it."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.linalg import block_diag

from evenhand.core.errors import BadInput
from evenhand.core.prompts.contrasts import prompt_pairs
from evenhand.core.sources.diffusers.families import family_of
from evenhand.core.sources.diffusers.projection import projection_matrix

Contrasts = tuple[tuple[str, ...], ...]
_ARGUMENTS = ("prompt_embeds", "negative_prompt_embeds", "pooled_prompt_embeds", "negative_pooled_prompt_embeds")


class PromptEncoder:
    """`arguments` is for Stable Diffusion and SDXL, whose `encode_prompt` returns two or all four of _ARGUMENTS."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._family = pipe, family_of(type(pipe).__name__)
        self.arguments = lru_cache(maxsize=128)(self._arguments)
        self._matrices = lru_cache(maxsize=4)(self._fit_matrices)

    def _arguments(
        self, prompt: str, contrasts: Contrasts = (), negative: str | None = None
    ) -> dict[str, torch.Tensor]:
        if contrasts:
            plain = self.arguments(prompt, (), negative)
            return plain | {
                name: (plain[name].float() @ p).to(plain[name].dtype) for name, p in self._matrices(contrasts).items()
            }
        with torch.no_grad():
            encoded = self._pipe.encode_prompt(
                prompt=prompt,
                negative_prompt=negative,
                device=self._pipe._execution_device,
                num_images_per_prompt=1,
                do_classifier_free_guidance=True,
            )
        return dict(zip(_ARGUMENTS, encoded, strict=False))

    def pooled(self, prompts: Sequence[str]) -> np.ndarray:
        """One vector a prompt: the pooled embedding if there is one, else the end-of-text state or the mean state."""
        if "embeddings" in self._family.offers:
            return np.stack([self._summaries(prompt)[-1] for prompt in prompts])
        if "latents" not in self._family.offers:
            raise BadInput(f"Evenhand cannot reach the text encoder of {type(self._pipe).__name__}.")
        takes = inspect.signature(self._pipe.encode_prompt).parameters
        options = {"prompt_2": None, "prompt_3": None, "do_classifier_free_guidance": False}
        options = {name: value for name, value in options.items() if name in takes}
        with torch.no_grad():
            encoded = [self._pipe.encode_prompt(prompt=prompt, **options) for prompt in prompts]
        if (place := self._family.pooled) is None:
            vectors = [states[0][mask[0].bool()].mean(dim=0) for states, mask, *_ in encoded]
        else:
            vectors = [each[place][0] for each in encoded]
        return torch.stack(vectors).float().cpu().numpy()

    def _summaries(self, prompt: str) -> list[np.ndarray]:
        """Each text encoder's end-of-text state, then the pooled embedding if there is one."""
        arguments = self.arguments(prompt)
        states, summaries = arguments["prompt_embeds"][0], []
        for suffix in ("", "_2"):
            if encoder := getattr(self._pipe, f"text_encoder{suffix}", None):
                end = len(getattr(self._pipe, f"tokenizer{suffix}")(prompt, truncation=True).input_ids) - 1
                summaries.append(states[end, : encoder.config.hidden_size])
                states = states[:, encoder.config.hidden_size :]
        summaries += list(arguments.get("pooled_prompt_embeds", ()))
        return [summary.float().cpu().numpy() for summary in summaries]

    def _fit_matrices(self, contrasts: Contrasts) -> dict[str, torch.Tensor]:
        ones, others = (
            [self._summaries(prompt) for prompt in side] for side in zip(*prompt_pairs(contrasts), strict=True)
        )
        fitted = [
            projection_matrix(np.stack([row[i] for row in ones]), np.stack([row[i] for row in others]))
            for i in range(len(ones[0]))
        ]
        matrices = {"pooled_prompt_embeds": fitted.pop()} if "pooled_prompt_embeds" in self.arguments("") else {}
        matrices["prompt_embeds"] = block_diag(*fitted)
        return {
            name: torch.tensor(p, dtype=torch.float32, device=self._pipe._execution_device)
            for name, p in matrices.items()
        }
