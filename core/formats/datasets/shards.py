"""Read the columns and chosen rows of a dataset's Parquet files, and no more of them than that takes."""

import json
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.datasets.locations import Location
from evenhand.core.formats.file_names import readable

_ROWS_AT_ONCE = 16
_READ_AHEAD = 2**22
_BYTES = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


@dataclass(frozen=True)
class Shard:
    """One Parquet file, of which only the footer has been read."""

    location: Location
    path: str
    footer: pq.FileMetaData

    @classmethod
    def open(cls, location: Location, path: str) -> "Shard":
        with _reading(location, path) as file:
            footer = file.metadata
        unpacked = sum(footer.row_group(group).total_byte_size for group in range(footer.num_row_groups))
        limits.at_most(
            unpacked, limits.unpacked_at_most(location.sizes[path]), f"bytes in {readable(path)} once unpacked"
        )
        return cls(location, path, footer)

    @property
    def image_columns(self) -> list[str]:
        """Those of the Hub's type Image, which is bytes and a path, and those of bare bytes."""
        declared = {name: feature.get("_type", "Image") for name, feature in self._features.items()}
        return [
            column.name
            for column in self._schema
            if _holds_bytes(column.type) and declared.get(column.name, "Image") in ("Image", "Value")
        ]

    @property
    def text_columns(self) -> list[str]:
        """Those that hold text, numbers, dates or classes, or lists of them."""
        return [column.name for column in self._schema if _holds_text(column.type)]

    @property
    def class_names(self) -> dict[str, list[str]]:
        """For each column of the type ClassLabel, the names that its integers stand for."""
        in_the_file = {name: feature["names"] for name, feature in self._features.items() if "names" in feature}
        return _class_names_in(self.location.card) | in_the_file

    @property
    def _schema(self) -> pa.Schema:
        return self.footer.schema.to_arrow_schema()

    @property
    def _features(self) -> dict[str, dict[str, Any]]:
        """What the `datasets` library wrote about each column. A list is described by its entries."""
        try:
            features = json.loads((self.footer.metadata or {})[b"huggingface"])["info"]["features"]
            return {name: each.get("feature", each) for name, each in features.items() if isinstance(each, dict)}
        except (KeyError, ValueError, TypeError, AttributeError):
            return {}


class Row(NamedTuple):
    """`number` counts from 0 through the whole split. `path` is the file that its image came from, if that is known."""

    number: int
    cells: dict[str, str]
    path: str | None
    image: bytes | None


@dataclass(frozen=True)
class Piece:
    """The chosen rows in one row group, which is the smallest part of a Parquet file that can be read by itself."""

    shard: Shard
    group: int
    first: int
    numbers: Sequence[int]

    @property
    def image_bytes(self) -> int:
        """About how large its chosen rows are."""
        group = self.shard.footer.row_group(self.group)
        return group.total_byte_size * len(self.numbers) // group.num_rows

    def read(self, columns: Sequence[str], image_column: str | None = None) -> Iterator[Row]:
        """Its chosen rows, with each of these columns as text. It stops reading at the last of them."""
        shard, wanted = self.shard, list(dict.fromkeys([*columns, *filter(None, [image_column])]))
        if missing := set(wanted) - {*shard.text_columns, *shard.image_columns}:
            raise BadInput(f"{readable(shard.path)} lacks the column '{missing.pop()}', which other files have.")
        class_names, start = shard.class_names, self.first
        with _reading(shard.location, shard.path, shard.footer) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, [self.group], wanted, use_threads=False):
                for number in _between(self.numbers, start, start + len(batch)):
                    [values] = batch.slice(number - start, 1).to_pylist()
                    cells = {name: _text(values[name], class_names.get(name)) for name in columns}
                    image = values[image_column] if image_column else None
                    stored = image if isinstance(image, dict) else {"bytes": image}
                    yield Row(number, cells, stored.get("path"), stored["bytes"])
                if (start := start + len(batch)) > self.numbers[-1]:
                    return
            # Arrow reads some damaged row groups as empty, and says nothing.
            raise pa.ArrowInvalid("A row group has fewer rows than the footer says.")


def sample_of(total: int, size: int | None, seed: int) -> Sequence[int]:
    """A simple random sample of row numbers, in order, or all of them. It holds each smaller sample with its seed."""
    if size is None or size >= total:
        return range(total)
    draws, chosen = random.Random(seed), set[int]()
    while len(chosen) < size:
        chosen.add(int(draws.random() * total))  # only random() gives the same numbers in every version of Python
    return sorted(chosen)


def pieces_of(shards: Sequence[Shard], numbers: Sequence[int]) -> list[Piece]:
    """The row groups that hold any of these rows, which are in order."""
    pieces, first = [], 0
    for shard in shards:
        for group in range(shard.footer.num_row_groups):
            end = first + shard.footer.row_group(group).num_rows
            if chosen := _between(numbers, first, end):
                pieces.append(Piece(shard, group, first, chosen))
            first = end
    return pieces


def _between(numbers: Sequence[int], start: int, end: int) -> Sequence[int]:
    return numbers[bisect_left(numbers, start) : bisect_left(numbers, end)]


@contextmanager
def _reading(location: Location, path: str, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    try:
        with location.open(path) as file:
            yield pq.ParquetFile(file, metadata=footer, buffer_size=_READ_AHEAD, pre_buffer=False)
    except (pa.ArrowException, UnicodeDecodeError, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise BadInput(
            f"{readable(path)} is damaged, or is not a Parquet file. Download it again, or after a git clone run "
            "`git lfs pull`."
        ) from error


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        kind = kind.field("bytes").type
    return any(is_bytes(kind) for is_bytes in _BYTES)


def _holds_text(kind: pa.DataType) -> bool:
    if any(is_list(kind) for is_list in _LISTS):
        kind = kind.value_type
    return not pa.types.is_nested(kind) and not _holds_bytes(kind)


def _text(value: object, class_names: Sequence[str] | None) -> str:
    """Of a list, such as an image's several captions, the first entry counts."""
    if isinstance(value, list):
        value = next(iter(value), None)
    if value is None or value != value:  # pandas writes a missing number as NaN
        return ""
    if class_names and isinstance(value, int):
        return str(class_names[value]) if 0 <= value < len(class_names) else ""  # -1 is the Hub's "no label"
    return value.isoformat() if isinstance(value, date) else str(value).strip()


def _class_names_in(card: Mapping[str, Any]) -> dict[str, list[str]]:
    """Older files leave the names to the card. A column that has other names in another config is left out."""
    infos, found = card.get("dataset_info") or [], dict[str, list[list[str]]]()
    for info in infos if isinstance(infos, list) else [infos]:
        for feature in info.get("features") or () if isinstance(info, dict) else ():
            with suppress(KeyError, TypeError, ValueError):
                names = feature["dtype"]["class_label"]["names"]
                in_order = names if isinstance(names, list) else [names[key] for key in sorted(names, key=int)]
                found.setdefault(feature["name"], []).append(in_order)
    return {column: each[0] for column, each in found.items() if all(names == each[0] for names in each)}
