"""Handles on the language models. torch is imported only when one is first used."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evenhand.core.methods.tuned.card import adapter_fingerprint, adapter_folder, read_card
from evenhand.core.runtime.pool import PooledModel, importing, model_call
from evenhand.core.runtime.weights import gigabytes_to_load
from evenhand.core.targets.target import Target

if TYPE_CHECKING:
    from evenhand.core.methods.tuned.expansion import PromptWriter
    from evenhand.core.methods.tuned.model import Rewriter


@dataclass(frozen=True)
class Adapter(PooledModel["Rewriter"]):
    """The language model with one adapter. The `fingerprint` tells new weights in one folder from the old."""

    folder: Path
    fingerprint: str
    kept = 2

    @classmethod
    def at(cls, folder: str | Path | None = None) -> "Adapter":
        """The adapter in a folder, or the shipped one. Raises BadInput if the folder holds none."""
        return cls(adapter_folder(folder), adapter_fingerprint(adapter_folder(folder)))

    @property
    def gigabytes(self) -> float:
        return gigabytes_to_load(read_card(self.folder).language_model)

    def load(self) -> "Rewriter":
        with importing:
            from evenhand.core.methods.tuned.model import Rewriter

        return Rewriter.load(self.folder)

    @model_call
    def slot_probabilities(self, target: Target, slots: Sequence[tuple[str, int]]) -> np.ndarray:
        """For each prompt and offset, the adapter's probability of each of the target's cells."""
        rewriter = self.model
        from evenhand.core.methods.tuned.slots import Descriptors, Slot

        return Descriptors(rewriter, target).probabilities([Slot(*slot) for slot in slots])


@dataclass(frozen=True)
class Writer(PooledModel["PromptWriter"]):
    """An instruction-following model that drafts training prompts."""

    name: str

    @property
    def gigabytes(self) -> float:
        return gigabytes_to_load(self.name)

    def load(self) -> "PromptWriter":
        with importing:
            from evenhand.core.methods.tuned.expansion import PromptWriter

        return PromptWriter(self.name)

    @model_call
    def write_prompts(self, examples: Sequence[tuple[str, str]], roles: Sequence[str], seed: int) -> list[str]:
        return self.model.write(examples, roles, seed)
