"""Suggest rows for a prompt. A row fits when the prompt has one of its head nouns: 'nurses', not 'registered'."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from evenhand.core.formats.target_tables.row_matching import plain_words, stems
from evenhand.core.prompts.occupations import EVERYDAY_NAMES
from evenhand.core.text import singular

_NO_HEADS = frozenset(
    stems(
        "arts sports securities commodities benefits services occupations relations trades activities programs sales "
        "news operations products systems electronics county city town borough state total years over other all general"
    )
)
_LINKS = frozenset(stems("a an and or of the in for at to other all related"))
_VAGUE_HEADS = frozenset(["worker"])
Phrase = tuple[str, ...]


def _synonyms() -> dict[Phrase, Phrase]:
    pairs = ((word, official) for official, words in EVERYDAY_NAMES.items() for word in words.split(", "))
    return {tuple(stems(word)): tuple(stems(official)) for word, official in pairs}


_SYNONYMS = _synonyms()
_LONGEST = max(map(len, _SYNONYMS))


@dataclass(frozen=True)
class _Entry:
    name: str
    words: frozenset[str]
    size: float


class Suggester:
    def __init__(self, sizes: Mapping[str, float]) -> None:
        """`sizes` has the number of people in each row, or 0 where that is unknown."""
        self._by_head: dict[str, list[_Entry]] = defaultdict(list)
        for name, size in sizes.items():
            included = re.split(r"\bexcept\b", name, flags=re.IGNORECASE)[0]
            entry = _Entry(name, frozenset(stems(included)) - _LINKS, size)
            for head in _heads(included):
                self._by_head[head].append(entry)

    def suggest(self, prompt: str, count: int) -> list[str]:
        """Best first: the first person named, the longest phrase, a whole name, words in common, the most people."""
        words = stems(prompt)
        everything = set(words)
        ranked = sorted(
            (
                start,
                start - end,
                not entry.words <= set(phrase),
                not literal,
                -len(entry.words & everything),
                -entry.size,
                len(entry.words),
                entry.name,
            )
            for start, end, phrase, literal, entry in self._fits(words)
        )
        return list(dict.fromkeys(rank[-1] for rank in ranked))[: max(count, 0)]

    def _fits(self, words: list[str]) -> Iterator[tuple[int, int, Phrase, bool, _Entry]]:
        for end, word in enumerate(words, start=1):
            for entry in self._by_head.get(word, ()):
                start = end - 1
                while start and words[start - 1] in entry.words:
                    start -= 1
                if word not in _VAGUE_HEADS or end - start > 1 or len(entry.words) == 1:
                    yield start, end, tuple(words[start:end]), entry.words <= set(words[start:end]), entry
            for start in range(max(0, end - _LONGEST), end):
                if official := _SYNONYMS.get(tuple(words[start:end])):
                    entries = self._by_head.get(official[-1], ())
                    yield from ((start, end, official, False, e) for e in entries if e.words.issuperset(official))


def _heads(name: str) -> set[str]:
    """The last word of each part of a name. In 'Fast food and counter workers', only the plural is a head."""
    parts = re.split(r"[,;/()]|--|\band\b|\bor\b|&", name.casefold())
    subjects = []
    for words in map(plain_words, parts):
        if "of" in words[1:] and singular(before := words[words.index("of", 1) - 1]) != before:
            subjects.append([before])
            break
        subjects.append(words)
    plurals = {singular(words[-1]) for words in subjects if words and singular(words[-1]) != words[-1]}
    if "occupation" in plurals:  # a heading over several occupations
        return set()
    usable = ([stem for word in words if (stem := singular(word)) not in _NO_HEADS | _LINKS] for words in subjects)
    return (plurals - _NO_HEADS) or {words[-1] for words in usable if words and not words[-1].isdigit()}
