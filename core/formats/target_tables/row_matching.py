"""Find the row that the user names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz, process

from evenhand.core.errors import BadInput
from evenhand.core.formats.target_tables.cells import clean_name, is_text, is_year
from evenhand.core.formats.target_tables.layout import Layout
from evenhand.core.text import itemised, singular

_LISTED = 25
_SUGGESTED, _ALIKE = 5, 60  # rows, and their least likeness out of 100


class NoSuchRow(BadInput):
    """No row has those words."""


def plain_words(text: str) -> list[str]:
    """Words without case, accents or punctuation."""
    decomposed = unicodedata.normalize("NFKD", text.casefold().replace("&", " and "))
    return re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", decomposed))


def stems(text: str) -> list[str]:
    return [singular(word) for word in plain_words(text)]


def distinct_names(layout: Layout, fallback: str) -> list[str]:
    """A name for each row that no other has. Repeated names get whatever tells their rows apart."""
    names = layout.names or [fallback] * len(layout.places)
    names = [name or place.capitalize() for name, place in zip(names, layout.places, strict=True)]
    twins: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        twins[name.casefold()].append(row)
    for rows in (rows for rows in twins.values() if len(rows) > 1):
        if len({tuple(column.cells[row] for column in layout.columns if column.meaning) for row in rows}) == 1:
            continue
        labels = next(labels for labels in _qualifiers(layout, rows) if all(labels) and len(set(labels)) == len(rows))
        for row, label in zip(rows, labels, strict=True):
            names[row] = f"{names[row]} ({label})"
    return names


def _qualifiers(layout: Layout, rows: list[int]) -> Iterator[list[str]]:
    for column in layout.columns:
        labels = [clean_name(column.cells[row]) for row in rows]
        if not column.meaning and all(is_text(label) or is_year(label) for label in labels):
            yield labels
    yield [layout.sections[row] for row in rows]
    yield [layout.places[row] for row in rows]


def find_row(names: Sequence[str], wanted: str) -> tuple[str, bool]:
    """The one row that `wanted` names, and whether it names it in full."""
    if not plain_words(wanted) and wanted not in names:
        raise BadInput(f"Name a row of the table. Its rows are: {itemised(names, _LISTED)}.")
    for matches, exact in _matches(names, wanted):
        if len(matches) == 1:
            return matches[0], exact
        if matches:
            raise BadInput(f"{len(matches)} rows match '{wanted}'. Choose one of: {itemised(matches, _LISTED)}.")
    raise NoSuchRow(f"No row matches '{wanted}'. {_hint(names, wanted)}")


def _matches(names: Sequence[str], wanted: str) -> Iterator[tuple[list[str], bool]]:
    yield [name for name in names if name == wanted], True
    key, words = _key(clean_name(wanted)), stems(clean_name(wanted))
    yield [name for name in names if _key(name) == key], True
    yield [name for name in names if _key(re.sub(r",\s*\d+ years and over$", "", name)) == key], False
    yield [name for name in names if stems(name) == words], False
    yield [name for name in names if set(words) <= set(stems(name))], False
    yield [name for name in names if f" {' '.join(plain_words(wanted))}" in f" {' '.join(plain_words(name))}"], False


def _key(name: str) -> str:
    return "".join(plain_words(name))


def _hint(names: Sequence[str], wanted: str) -> str:
    found = process.extract(
        wanted, names, scorer=fuzz.ratio, processor=str.lower, limit=_SUGGESTED, score_cutoff=_ALIKE
    )
    close = [name for name, _, _ in found]
    return f"The closest are: {itemised(close)}." if close else f"The rows are: {itemised(names, 8)}."
