"""The language model whose LoRA adapter holds the shares of the method `tuned`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from evenhand.core.errors import BadInput, loading
from evenhand.core.methods.tuned.card import CARD_FILE, Card, read_card
from evenhand.core.runtime.devices import best_device

_TOKENS_PER_BATCH = 1024
_ADVICE = "A fine-tuned rewriter needs this language model once; after that it works offline."


class Rewriter:
    def __init__(self, model: PeftModel, card: Card) -> None:
        self.device = best_device()
        self.model, self.card = model.to(self.device).eval(), card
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
            rewriter = cls(get_peft_model(base, LoraConfig.from_pretrained(str(folder))), card)
            rewriter.load_weights(folder)
        return rewriter

    @classmethod
    def untrained(cls, language_model: str, rank: int, dtype: torch.dtype = torch.float32) -> "Rewriter":
        base = load_base(language_model, dtype)
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        card = Card(language_model=language_model, frozen_layers=max(1, base.config.num_hidden_layers * 3 // 5))
        return cls(get_peft_model(base, config), card)

    def load_weights(self, folder: Path) -> None:
        weights = load_file(folder / "adapter_model.safetensors")
        # peft only warns about an adapter that does not fit, and goes on with an untrained one.
        if weights.keys() != self._adapter_weights().keys():
            raise BadInput(f"The adapter in {folder} does not fit {self.card.language_model}.")
        set_peft_model_state_dict(self.model, weights)
        self.card = read_card(folder)

    def save(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.model.peft_config["default"].save_pretrained(str(folder))
        weights = {name: values.to("cpu", dtype, copy=True) for name, values in self._adapter_weights().items()}
        save_file(weights, folder / "adapter_model.safetensors")
        (folder / CARD_FILE).write_text(self.card.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def _adapter_weights(self) -> dict[str, torch.Tensor]:
        return get_peft_model_state_dict(self.model, save_embedding_layers=False)

    def unfreeze(self, layers: slice) -> list[torch.Tensor]:
        """Make the adapter trainable in these layers alone."""
        self.model.requires_grad_(False)
        chosen = [weight for name, weight in self.layers[layers].named_parameters() if "lora_" in name]
        return [weight.requires_grad_() for weight in chosen]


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
