"""The handle on the prompt reader."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from evenhand.core.prompts.reader.model import PromptReader
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.word_lists import SHIPPED_READER
from evenhand.core.runtime.pool import PooledModel, model_call


@dataclass(frozen=True)
class Reader(PooledModel[PromptReader]):
    gigabytes = 0.6

    @property
    def needs_a_gpu(self) -> bool:
        return False

    def load(self) -> PromptReader:
        return PromptReader(SHIPPED_READER)

    @model_call
    def read_prompts(self, prompts: Sequence[str]) -> list[Reading]:
        return self.model.read(prompts)


@cache
def reader_fingerprint() -> str:
    """Readings are remembered under it, so that a new reader reads every prompt afresh."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(SHIPPED_READER.iterdir()))).hexdigest()[:16]
