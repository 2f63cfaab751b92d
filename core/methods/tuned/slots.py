"""The exact probability of each group's descriptor at the insertion slot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from evenhand.core.errors import BadInput
from evenhand.core.methods.tuned.model import Rewriter, batches_by_length
from evenhand.core.prompts.insertion import with_article_for
from evenhand.core.targets.target import Target


@dataclass(frozen=True)
class Slot:
    prompt: str
    offset: int


class Descriptors:
    """Every joint descriptor of a target as a tree of tokens, so that one forward pass scores them all."""

    def __init__(self, rewriter: Rewriter, target: Target) -> None:
        if unsayable := [
            g.name for a in target.attributes for g in a.groups if not g.descriptor and g.name in target.shares[a.name]
        ]:
            raise BadInput(f"'{unsayable[0]}' has no descriptor, so a language model cannot be tuned to write it.")
        self.rewriter, self.target, self.cells = rewriter, target, list(target.cells())
        phrases = [
            " ".join(
                attribute.group(group).descriptor for attribute, group in zip(target.attributes, cell, strict=True)
            )
            for cell in self.cells
        ]
        if len(set(phrases)) < len(phrases):
            raise BadInput("Two groups have the same descriptor, so the language model cannot tell them apart.")
        paths = [tuple(rewriter.tokenizer.encode(f" {phrase}", add_special_tokens=False)) for phrase in phrases]
        # Where one descriptor begins another ("Asian", "Asian American"), an end mark tells them apart.
        if any(one != other and other[: len(one)] == one for one in paths for other in paths):
            paths = [(*path, *rewriter.tokenizer.encode(",", add_special_tokens=False)) for path in paths]
        self._nodes = sorted({path[:depth] for path in paths for depth in range(1, len(path))})
        self._tokens = sorted({token for path in paths for token in path})
        states = [(), *self._nodes]
        self._steps = torch.zeros(len(paths), len(states), len(self._tokens), device=rewriter.device)
        for cell, path in enumerate(paths):
            for depth, token in enumerate(path):
                self._steps[cell, states.index(path[:depth]), self._tokens.index(token)] = 1
        self._sees = torch.tensor([[node[: len(other)] == other for other in self._nodes] for node in self._nodes])

    def log_probabilities(self, slots: Sequence[Slot]) -> torch.Tensor:
        """Slots x cells, as when decoding is held to the descriptors: each row sums to 1."""
        rewriter, count = self.rewriter, len(self._nodes)
        contexts = rewriter.tokenizer([self._context(slot) for slot in slots], split_special_tokens=True)["input_ids"]
        width = max(map(len, contexts)) + count
        ids, positions = torch.zeros(2, len(slots), width, dtype=torch.long)
        sees = torch.eye(width, dtype=torch.bool).repeat(len(slots), 1, 1)
        for row, context in enumerate(contexts):
            start, size = width - count - len(context), len(context)
            ids[row, start:] = torch.tensor([*context, *(node[-1] for node in self._nodes)])
            positions[row, start:] = torch.tensor([*range(size), *(size + len(node) - 1 for node in self._nodes)])
            sees[row, start:, start:] = torch.ones(size + count, size + count, dtype=torch.bool).tril()
            sees[row, width - count :, width - count :] = self._sees
        mask = torch.zeros(sees.shape, dtype=rewriter.model.dtype).masked_fill(~sees, -torch.inf)[:, None]
        with rewriter.model.get_output_embeddings().register_forward_hook(self._own_logits):
            logits = rewriter.model(
                input_ids=ids.to(rewriter.device),
                position_ids=positions.to(rewriter.device),
                attention_mask=mask.to(rewriter.device),
                logits_to_keep=count + 1,
                use_cache=False,
            ).logits
        steps = logits.masked_fill(~self._steps.any(dim=0), -1e4).log_softmax(dim=-1)
        return (steps[:, None] * self._steps).sum(dim=(2, 3))

    def _own_logits(self, head: Any, inputs: tuple[torch.Tensor], _: torch.Tensor) -> torch.Tensor:
        """Of the descriptors' tokens alone, in full precision: in bfloat16, a share is off by a point or two."""
        with torch.autocast(self.rewriter.device.type, enabled=False):
            bias = None if head.bias is None else head.bias[self._tokens].float()
            return torch.nn.functional.linear(inputs[0].float(), head.weight[self._tokens].float(), bias)

    def probabilities(self, slots: Sequence[Slot]) -> np.ndarray:
        result = np.zeros((len(slots), len(self.cells)))
        for batch in batches_by_length(range(len(slots)), [slot.prompt for slot in slots], tokens=512):
            with torch.no_grad():
                result[batch] = self.log_probabilities([slots[i] for i in batch]).exp().cpu().numpy()
        return result / result.sum(axis=1, keepdims=True)

    def _context(self, slot: Slot) -> str:
        # "An" would give "Asian" away, so the model always sees "a" and the code mends the article afterwards.
        before = with_article_for(slot.prompt[: slot.offset], "person").rstrip()
        return f"{slot.prompt}\nWith {', '.join(self.target.names).replace('_', ' ')}: {before}".rstrip()
