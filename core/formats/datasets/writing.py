"""Write images and their columns as a dataset that the Hub and the `datasets` library read."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from evenhand.core.files import filling, replacing

Kind = Literal["image", "string", "int64", "bool"]
# Small row groups let a reader take a sample cheaply, and the Hub's viewer wants them under 300 MB.
_ROWS_A_GROUP, _ROWS_A_SHARD = 25, 1000
_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_HEADER = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: data/train-*
---

"""


def write_dataset(
    destination: Path, columns: Mapping[str, Kind], rows: Iterable[Mapping[str, Any]], count: int, card: str
) -> None:
    """Write `count` rows, whole or not at all. An image is a mapping with its `bytes` and its `path`.

    A destination that ends in .parquet is one file. Any other is a new folder, with shards and a README of `card`.
    """
    schema = _schema(columns)
    if destination.suffix.lower() == ".parquet":
        with replacing(destination) as partial:
            _write_shard(partial, schema, iter(rows))
        return
    with filling(destination, "dataset") as partial:
        (partial / "data").mkdir()
        shards, remaining = -(-count // _ROWS_A_SHARD), iter(rows)
        for number in range(shards):
            file = partial / "data" / f"train-{number:05}-of-{shards:05}.parquet"
            _write_shard(file, schema, islice(remaining, _ROWS_A_SHARD))
        (partial / "README.md").write_text(_HEADER + card, encoding="utf-8")


def _schema(columns: Mapping[str, Kind]) -> pa.Schema:
    """The `datasets` library learns from the metadata that a column of bytes and paths holds images."""
    types = {name: _IMAGE if kind == "image" else pa.type_for_alias(kind) for name, kind in columns.items()}
    features = {
        name: {"_type": "Image"} if kind == "image" else {"_type": "Value", "dtype": kind}
        for name, kind in columns.items()
    }
    return pa.schema(types, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def _write_shard(file: Path, schema: pa.Schema, rows: Iterator[Mapping[str, Any]]) -> None:
    texts = [column.name for column in schema if column.type == pa.string()]
    with pq.ParquetWriter(file, schema, use_dictionary=texts, write_page_index=True) as writer:
        while group := list(islice(rows, _ROWS_A_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))
