"""Load the reader's weights, keeping no more of them in memory than it needs."""

import json
import re
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from evenhand.core.prompts.reader.encoder import LAYERS

_WORDS = "embeddings.word_embeddings.weight"


class WordEmbeddings:
    """The embeddings of 250,000 tokens, which would fill 770 MB. They stay in their file, and are read by the row.

    safetensors can slice a tensor, but then maps or reads far more than the row.
    """

    def __init__(self, file: Path) -> None:
        with file.open("rb") as opened:
            table = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))[_WORDS]
            self._file, self._start, self._width = file, opened.tell() + table["data_offsets"][0], table["shape"][1]

    def of(self, ids: np.ndarray) -> np.ndarray:
        """The embedding of each token, along a new last axis."""
        distinct, places = np.unique(ids, return_inverse=True)
        rows = np.empty((len(distinct), self._width), "<f4")
        with self._file.open("rb", buffering=0) as opened:
            for token, row in zip(distinct.tolist(), rows, strict=True):
                opened.seek(self._start + token * row.nbytes)
                opened.readinto(row)
        return rows[places.reshape(ids.shape)]


def merged_weights(base: Path, adapter: Path) -> dict[str, np.ndarray]:
    """The encoder's weights with the LoRA added in, and whatever else was trained in place of its own."""
    trained = {name: values.astype(np.float32) for name, values in load_file(adapter).items()}
    weights = {name: values for name, values in trained.items() if "lora_" not in name}
    with safe_open(base, "numpy", backend="pread") as file:  # a mapped file would count twice against memory
        for name in filter(_is_used, set(file.keys()) - set(weights)):
            weights[name] = file.get_tensor(name)
            down, up = (name.replace(".weight", f".lora_{part}.default.weight") for part in "AB")
            if name.endswith(".weight") and down in trained:
                weights[name] = np.asfortranarray(weights[name] + trained[up] @ trained[down])  # faster to multiply
    return weights


def _is_used(name: str) -> bool:
    layer = re.match(r"encoder\.layer\.(\d+)", name)
    return int(layer[1]) < LAYERS if layer else name.startswith("embeddings.") and name != _WORDS
