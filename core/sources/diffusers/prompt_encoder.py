"""A pipeline's prompt embeddings, in one form for every family."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from evenhand.core.errors import BadInput
from evenhand.core.sources.diffusers.families import family_of
from evenhand.core.sources.hooks import Embeddings

_ARGUMENTS = ("prompt_embeds", "pooled_prompt_embeds", "prompt_attention_mask")  # as the fields of Embeddings


class PromptEncoder:
    """`embed` gives a prompt's embeddings, and `embed_negative` those of the other half of classifier-free guidance.

    Both remember their results, in main memory.
    """

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._family = pipe, family_of(type(pipe).__name__)
        self.embed = lru_cache(maxsize=128)(self._embed)
        self.embed_negative = lru_cache(maxsize=4)(self._embed_negative)

    def _embed(self, prompt: str) -> Embeddings:
        return self._encode("", prompt=prompt, do_classifier_free_guidance=False)

    def _embed_negative(self, prompt: str | None = None) -> Embeddings:
        """With no prompt, SDXL's are zeros. Sana's lack the instruction that it puts before any other prompt."""
        if not self._encodes_negatives:
            return self.embed(prompt or "")
        given = {"negative_prompt": prompt} if prompt else {}
        return self._encode("negative_", prompt="", do_classifier_free_guidance=True, **given)

    @property
    def length_options(self) -> dict[str, int]:
        """Prompts are padded to the pipeline's usual length, unless its tokenizer is made for shorter ones."""
        usual = inspect.signature(self._pipe.__call__).parameters.get("max_sequence_length")
        if not usual or not self._family.encoded:
            return {}
        parts = self._pipe.components
        limits = [
            parts[name.replace("text_encoder", "tokenizer")].model_max_length
            for name, encoder in parts.items()
            if name.startswith("text_encoder") and encoder and "CLIP" not in type(encoder).__name__
        ]
        return {usual.name: min([usual.default, *limits])}

    @property
    def _encodes_negatives(self) -> bool:
        return "negative_prompt_embeds" in self._family.encoded

    @torch.no_grad()
    def _encode(self, prefix: str, **given: Any) -> Embeddings:
        """`encode_prompt` has other defaults than the pipeline passes to it: Sana's would leave out its instruction."""
        pipe = self._pipe
        if not self._family.encoded:
            raise BadInput(f"Evenhand cannot reach the text encoder of {type(pipe).__name__}.")
        options = {name: each.default for name, each in inspect.signature(pipe.__call__).parameters.items()}
        options |= given | self.length_options | {"device": pipe._execution_device}
        takes = inspect.signature(pipe.encode_prompt).parameters
        outputs = pipe.encode_prompt(**{name: value for name, value in options.items() if name in takes})
        named = dict(zip(self._family.encoded, outputs, strict=False))
        return Embeddings._make(
            named[prefix + name][0].cpu() if prefix + name in named else None for name in _ARGUMENTS
        )

    def arguments(self, prompts: Sequence[Embeddings], negative: str | None, dtype: torch.dtype) -> dict[str, Any]:
        """What to call the pipeline with, in place of a batch's prompts and its negative prompt."""
        arguments = {"negative_prompt": None} | self._batched("", prompts, dtype)
        if negative or self._encodes_negatives:
            arguments |= self._batched("negative_", [self.embed_negative(negative)] * len(prompts), dtype)
        return arguments

    def _batched(self, prefix: str, prompts: Sequence[Embeddings], dtype: torch.dtype) -> dict[str, Any]:
        device, batched = self._pipe._execution_device, {}
        for name, column in zip(_ARGUMENTS, zip(*prompts, strict=True), strict=True):
            if name in self._family.encoded:
                moved = [each.to(device, dtype if each.is_floating_point() else None) for each in column]
                batched[prefix + name] = moved if self._family.ragged else torch.stack(moved)
        return batched

    def pooled(self, prompts: Sequence[str]) -> np.ndarray:
        """One vector a prompt: the pooled embedding if there is one, else the end-of-text state or the mean state."""
        return np.stack([self.summaries(prompt)[-1] for prompt in prompts])

    def summaries(self, prompt: str) -> list[np.ndarray]:
        """Each CLIP encoder's end-of-text state, or else the mean state. Then the pooled embedding, if there is one."""
        tokens, pooled, mask = self.embed(prompt)
        if self._family.only_clip:
            summaries = self._ends_of_text(prompt, tokens)
        else:
            summaries = [(tokens if mask is None else tokens[mask.bool()]).float().mean(dim=0)]
        return [np.array(each.float().numpy()) for each in (*summaries, pooled) if each is not None]

    def _ends_of_text(self, prompt: str, tokens: torch.Tensor) -> list[torch.Tensor]:
        ends = []
        for suffix in ("", "_2"):
            if encoder := getattr(self._pipe, f"text_encoder{suffix}", None):
                end = len(getattr(self._pipe, f"tokenizer{suffix}")(prompt, truncation=True).input_ids) - 1
                ends.append(tokens[end, : encoder.config.hidden_size])
                tokens = tokens[:, encoder.config.hidden_size :]
        return ends
