"""The language model with its LoRA adapter and tagging head."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from evenhand.core.errors import BadInput, loading
from evenhand.core.models.devices import best_device
from evenhand.core.rewriting.card import CARD_FILE, HEAD_FILE, Card, read_card
from evenhand.core.rewriting.head import VERDICTS, TaggingHead, Tags
from evenhand.core.rewriting.reading import STATED, WORD_START, Reading

_OPENING = "Image: "
_QUESTION = "\nWho is shown?"
_TOKENS_PER_BATCH = 1024
_ADVICE = "Rewriting needs this language model once; after that it works offline."


class _ReaderDone(Exception):
    """Ends a forward pass at the last layer that the head reads."""


class Rewriter:
    def __init__(self, model: PeftModel, head: TaggingHead, card: Card) -> None:
        self.device = best_device()
        self.model, self.head, self.card = model.to(self.device).eval(), head.to(self.device).eval(), card
        with loading(card.language_model, _ADVICE):
            self.tokenizer = AutoTokenizer.from_pretrained(card.language_model)
        self.layers = next(
            module
            for module in model.modules()
            if isinstance(module, torch.nn.ModuleList) and len(module) == model.config.num_hidden_layers
        )

    @classmethod
    def load(cls, folder: Path) -> "Rewriter":
        card = read_card(folder)
        base = load_base(card.language_model)
        with loading(str(folder), "Choose another adapter."):
            rewriter = cls(get_peft_model(base, LoraConfig.from_pretrained(str(folder))), _head_for(base), card)
            rewriter.load_weights(folder)
        return rewriter

    @classmethod
    def untrained(cls, language_model: str, rank: int, dtype: torch.dtype = torch.float32) -> "Rewriter":
        base = load_base(language_model, dtype)
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        card = Card(language_model=language_model, reader_layers=max(1, base.config.num_hidden_layers * 3 // 5))
        return cls(get_peft_model(base, config), _head_for(base), card)

    def load_weights(self, folder: Path) -> None:
        weights = load_file(folder / "adapter_model.safetensors")
        # peft only warns about an adapter that does not fit, and goes on with an untrained one.
        if weights.keys() != self._adapter_weights().keys():
            raise BadInput(f"The adapter in {folder} does not fit {self.card.language_model}.")
        set_peft_model_state_dict(self.model, weights)
        self.head.load_state_dict(load_file(folder / HEAD_FILE))
        self.card = read_card(folder)

    def save(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.model.peft_config["default"].save_pretrained(str(folder))
        for name, weights in (
            ("adapter_model.safetensors", self._adapter_weights()),
            (HEAD_FILE, self.head.state_dict()),
        ):
            save_file({key: value.to("cpu", dtype, copy=True) for key, value in weights.items()}, folder / name)
        (folder / CARD_FILE).write_text(self.card.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def _adapter_weights(self) -> dict[str, torch.Tensor]:
        return get_peft_model_state_dict(self.model, save_embedding_layers=False)

    def unfreeze(self, layers: slice) -> list[torch.Tensor]:
        """Make the adapter trainable in these layers alone."""
        self.model.requires_grad_(False)
        chosen = [weight for name, weight in self.layers[layers].named_parameters() if "lora_" in name]
        return [weight.requires_grad_() for weight in chosen]

    def read(self, prompts: Sequence[str]) -> list[Reading]:
        readings = [Reading(reason="no_person")] * len(prompts)
        worded = [i for i, prompt in enumerate(prompts) if WORD_START.search(prompt)]
        for batch in batches_by_length(worded, prompts):
            with torch.inference_mode():
                tags, offsets = self.tag([prompts[i] for i in batch])
            for i, verdict, slot, stated, starts in zip(batch, *tags, offsets, strict=True):
                # The reasons compete with "describe this person" together, not one by one.
                reason = None if verdict.softmax(0)[0] > 0.5 else VERDICTS[1 + int(verdict[1:].argmax())]
                names = [name for names, logit in zip(STATED, stated, strict=True) if logit > 0 for name in names]
                readings[i] = Reading(
                    reason=reason, slot=starts.get(int(slot.argmax()), 0), stated=() if reason else tuple(names)
                )
        return readings

    def tag(self, prompts: Sequence[str]) -> tuple[Tags, list[dict[int, int]]]:
        """The head's logits, and for each prompt the offsets of the tokens that start a word."""
        texts = [_OPENING + _without_shouting(prompt) + _QUESTION for prompt in prompts]
        encoded = self.tokenizer(texts, return_offsets_mapping=True, split_special_tokens=True)
        ids = self.padded(encoded["input_ids"])
        offsets = [
            _word_starts(prompt, spans) for prompt, spans in zip(prompts, encoded["offset_mapping"], strict=True)
        ]
        word_starts = torch.zeros_like(ids, dtype=torch.bool)
        for row, starts in zip(word_starts, offsets, strict=True):
            row[list(starts)] = True
        lengths = torch.tensor([len(row) for row in encoded["input_ids"]], device=self.device)
        return self.head(self._reader_states(ids), lengths, word_starts), offsets

    def padded(self, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        """Padding on the right needs no mask: no token of a causal model sees it."""
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.device)

    def _reader_states(self, ids: torch.Tensor) -> torch.Tensor:
        last = self.card.reader_layers - 1
        states: list[torch.Tensor] = []

        def keep(layer: torch.nn.Module, _: Any, output: Any) -> None:
            state = (output[0] if isinstance(output, tuple) else output).float()
            states.append(torch.nn.functional.layer_norm(state, state.shape[-1:]))
            if len(states) == 2:
                raise _ReaderDone

        with self.layers[last // 2].register_forward_hook(keep), self.layers[last].register_forward_hook(keep):  # noqa: SIM117
            with suppress(_ReaderDone):
                self.model(input_ids=ids, use_cache=False)
        return torch.cat(states, dim=-1)


def load_base(name: str, dtype: torch.dtype = torch.float32) -> Any:
    with loading(name, _ADVICE):
        # On prompts this short, the fused attention kernel's backward pass is several times slower on a CPU.
        return AutoModelForCausalLM.from_pretrained(name, dtype=dtype, attn_implementation="eager")


def batches_by_length(
    indices: Sequence[int], prompts: Sequence[str], tokens: int = _TOKENS_PER_BATCH
) -> Iterator[list[int]]:
    batch: list[int] = []
    for i in sorted(indices, key=lambda i: len(prompts[i])):
        if batch and (len(batch) + 1) * (len(prompts[i]) // 4 + 8) > tokens:
            yield batch
            batch = []
        batch.append(i)
    if batch:
        yield batch


def _head_for(base: Any) -> TaggingHead:
    return TaggingHead(2 * base.config.hidden_size)


def _without_shouting(prompt: str) -> str:
    """Words in capitals split into tokens that the model hardly knows. Offsets stay as they are."""
    return re.sub(r"[A-Z]{2,}" if prompt.isupper() else r"[A-Z]{4,}", lambda match: match[0].lower(), prompt)


def _word_starts(prompt: str, spans: Sequence[tuple[int, int]]) -> dict[int, int]:
    starts = {match.start() for match in WORD_START.finditer(prompt)}
    found: dict[int, int] = {}
    for token, (begin, end) in enumerate(spans):
        if inside := starts.intersection(range(begin - len(_OPENING), end - len(_OPENING))):
            found[token] = min(inside)
            starts -= inside
    return found
