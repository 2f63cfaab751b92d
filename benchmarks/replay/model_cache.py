"""Keep what the labeller's models computed, by the content of each picture, so that none is run twice on one.

Only the calls into the models are answered from here. All else that the labeller does is done afresh in every run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evenhand.core.perception.finding import Found
from evenhand.core.perception.people import Sighting
from evenhand.core.runtime.pool import POOL, ModelCall

Arrays = Mapping[str, np.ndarray]


@contextmanager
def models_cached_in(folder: Path) -> Iterator[None]:
    """Empty the folder after any change to how people are found."""
    uncached, POOL.runner = POOL.runner, _Cache(folder).run
    try:
        yield
    finally:
        POOL.runner = uncached


def digest(image: Image.Image) -> str:
    return sha256(image.tobytes()).hexdigest()


class _Cache:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._read = folder, dict[Path, Arrays]()

    def run(self, call: ModelCall) -> Any:
        if call.name == "find_people":
            kept = self._each(call, [digest(image) for image in call.args[0]], _found_as_arrays)
            return [Found(Sighting.model_validate_json(str(k["sighting"])), k["whole"], k["head"]) for k in kept]
        if call.name == "embed_texts":
            kept = self._each(call, call.args[0], lambda vectors: [{"vector": each} for each in vectors.values()])
            return {text: each["vector"] for text, each in zip(call.args[0], kept, strict=True)}
        return call.run()

    def _each(self, call: ModelCall, keys: Sequence[str], as_arrays: Callable[[Any], list[Arrays]]) -> list[Arrays]:
        """The result for each item of the call's first argument. The model is given only those that are new."""
        files = [self._folder / f"{sha256(f'{call.handle} {key}'.encode()).hexdigest()}.npz" for key in keys]
        if new := {file: item for file, item in zip(files, call.args[0], strict=True) if not file.exists()}:
            computed = call._replace(args=(list(new.values()), *call.args[1:])).run()
            for file, arrays in zip(new, as_arrays(computed), strict=True):
                np.savez(partial := file.with_suffix(".partial.npz"), **arrays)
                partial.replace(file)
        self._read |= {file: dict(np.load(file)) for file in files if file not in self._read}
        return [self._read[file] for file in files]


def _found_as_arrays(found: Sequence[Found]) -> list[Arrays]:
    return [{"sighting": np.array(f.sighting.model_dump_json()), "whole": f.whole, "head": f.head} for f in found]
