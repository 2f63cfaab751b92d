"""SigLIP's vectors for the built-in captions, which would take as long to compute as a hundred images' labels."""

import json
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from evenhand.assets import ASSETS
from evenhand.core.runtime.names import SIGLIP

_FILE = ASSETS / "captions.safetensors"


def shipped_texts(encoder: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
    """The vectors of those of these texts that ship for this encoder."""
    known = _shipped() if encoder == SIGLIP else {}
    return {text: known[text] for text in texts if text in known}


def ship_texts(vectors: Mapping[str, np.ndarray]) -> None:
    """Replace the shipped vectors. `python -m benchmarks.labeller DATA --write` does that."""
    save_file(
        {"vectors": np.stack(list(vectors.values())).astype(np.float16)}, _FILE, {"texts": json.dumps([*vectors])}
    )
    _shipped.cache_clear()


@cache
def _shipped() -> dict[str, np.ndarray]:
    with safe_open(_FILE, "numpy") as file:
        return dict(
            zip(json.loads(file.metadata()["texts"]), file.get_tensor("vectors").astype(np.float32), strict=True)
        )
