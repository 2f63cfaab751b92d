"""Prompts as the reader's encoder takes them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from evenhand.core.prompts.reading import WORD_START

MOST_TOKENS = 512


class Tokens(NamedTuple):
    """Prompts x tokens. The encoder ignores letter case, so `types` marks the tokens that start with a capital.

    `starts` is the offset of a token that starts a word, and -1 for any other.
    """

    ids: np.ndarray
    types: np.ndarray
    present: np.ndarray
    starts: np.ndarray

    def of(self, rows: np.ndarray) -> "Tokens":
        return Tokens(*(part[rows] for part in self))


def prepared(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # a typed "[SEP]" is only text
    return tokenizer


def batches(tokenizer: Tokenizer, prompts: Sequence[str], size: int) -> Iterator[tuple[list[int], Tokens]]:
    """Prompts of similar length, up to `size` tokens at a time, each batch with its prompts' places."""
    encoded, batch = [tokenizer.encode(prompt) for prompt in prompts], list[int]()
    order = sorted(range(len(prompts)), key=lambda i: len(encoded[i]))
    for place, i in enumerate(order):
        batch.append(i)
        if place + 1 == len(order) or (len(batch) + 1) * len(encoded[order[place + 1]]) > size:
            ids, types, starts = np.zeros((3, len(batch), len(encoded[i])), dtype=np.int64)
            starts -= 1
            for row, member in enumerate(batch):
                prompt, words = prompts[member], {word.start() for word in WORD_START.finditer(prompts[member])}
                ids[row, : len(encoded[member])] = encoded[member].ids
                for column, (begin, end) in enumerate(encoded[member].offsets):
                    if begin < end:
                        types[row, column] = prompt[begin].isupper() and not prompt.isupper()
                        starts[row, column] = begin if begin in words else -1
            lengths = np.array([len(encoded[member]) for member in batch])
            yield batch, Tokens(ids, types, np.arange(ids.shape[1]) < lengths[:, None], starts)
            batch = []
