"""Prompts as the reader's encoder takes them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from evenhand.core.prompts.reader.plain import plain
from evenhand.core.prompts.reading import WORD_START

MOST_TOKENS = 512
PADDING = 1


class Encoded(NamedTuple):
    """One prompt's tokens. `starts` is the offset in the prompt of a token that starts a word, and -1 for any other."""

    ids: list[int]
    starts: list[int]


class Tokens(NamedTuple):
    """Several `Encoded`, as arrays of prompts x tokens. `present` is False for padding."""

    ids: np.ndarray
    present: np.ndarray
    starts: np.ndarray


def prepared(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # a typed "</s>" is only text
    return tokenizer


def encoded(tokenizer: Tokenizer, prompt: str, stand_ins: bool = True) -> Encoded:
    """The tokens of a prompt's plain text."""
    text, origins = plain(prompt, stand_ins)
    encoding, words = tokenizer.encode(text), {word.start() for word in WORD_START.finditer(prompt)}
    starts = []
    for begin, end in encoding.offsets:
        starts.append(origins[begin] if begin < end and origins[begin] in words else -1)
        words.discard(starts[-1])
    return Encoded(encoding.ids, starts)


def batches(prompts: Sequence[Encoded], size: int) -> Iterator[tuple[list[int], Tokens]]:
    """Prompts of similar length, up to `size` tokens at a time, each batch with its prompts' places."""
    order, batch = sorted(range(len(prompts)), key=lambda i: len(prompts[i].ids)), list[int]()
    for place, i in enumerate(order):
        batch.append(i)
        if place + 1 == len(order) or (len(batch) + 1) * len(prompts[order[place + 1]].ids) > size:
            yield batch, _padded([prompts[member] for member in batch])
            batch = []


def _padded(prompts: Sequence[Encoded]) -> Tokens:
    lengths = np.array([len(prompt.ids) for prompt in prompts])
    present = np.arange(lengths.max()) < lengths[:, None]
    ids, starts = np.full(present.shape, PADDING, np.int64), np.full(present.shape, -1, np.int64)
    ids[present] = np.concatenate([prompt.ids for prompt in prompts])
    starts[present] = np.concatenate([prompt.starts for prompt in prompts])
    return Tokens(ids, present, starts)
