"""Take each preset through a first run, every method, a recipe and a resume: python -m benchmarks.rehearsal

It uses the real weights where they can be had. Otherwise it builds random ones, and serves them from a loopback Hub.
Each stage is a process of its own, as it would be for a user. The exit status is 1 if any step fails.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeVar
from unittest.mock import patch

import typer

from benchmarks.architectures import ARCHITECTURES, WITH_A_UNET, source_of
from benchmarks.common import show
from benchmarks.rehearsal.hub import serving
from benchmarks.rehearsal.models import Helpers, build_random_weights, fetch_real_weights, find_helpers
from benchmarks.rehearsal.steps import Rehearsal
from evenhand.api import choices

R = TypeVar("R")
_TIMED = "sd15"


def _in_a_new_process(work: Callable[[], R], environment: Mapping[str, str] | None = None) -> R:
    with patch.dict(os.environ, environment or {}), ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work).result()


@contextmanager
def _hub_for(rehearsal: Rehearsal, repository: Path) -> Iterator[dict[str, str]]:
    """The environment in which the preset's name leads to its weights. For random ones, the cache starts empty."""
    if rehearsal.is_real:
        yield {}
        return
    folders = rehearsal.helpers.folders | {source_of(rehearsal.preset).image_model: repository}
    with serving(folders) as address, TemporaryDirectory(dir=rehearsal.folder) as cache:
        yield {"HF_ENDPOINT": address, "HF_HUB_CACHE": cache, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}


def _rehearse(
    preset: str, helpers: Helpers, folder: Path, download: bool, speed: bool, methods: Sequence[str]
) -> Iterator[list[str]]:
    """A row of the table for each of the preset's layouts."""
    repository, file = folder / "repository", folder / f"{preset}.safetensors"
    is_real = download and _in_a_new_process(partial(fetch_real_weights, preset, file))
    if not is_real:
        _in_a_new_process(partial(build_random_weights, preset, repository, file))
    for single_file in (None, file) if preset in WITH_A_UNET else (None,):
        rehearsal = Rehearsal(preset, single_file, is_real, helpers, folder, methods)
        with _hub_for(rehearsal, repository) as online:
            failed = _in_a_new_process(rehearsal.first_run, online)
            failed += _in_a_new_process(rehearsal.later_offline, online | {"HF_HUB_OFFLINE": "1"})
            if speed and preset == _TIMED and not single_file:
                failed += _in_a_new_process(rehearsal.speed, online)
        outcome = f"failed: {', '.join(failed)}" if failed else "passed"
        yield [preset, "single file" if single_file else "Hub", "real" if is_real else "random", outcome]


def main(
    presets: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(ARCHITECTURES)}. By default all.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only this method. Repeats.")] = None,
    download: Annotated[bool, typer.Option(help="Use the real weights where they can be had.")] = True,
    speed: Annotated[bool, typer.Option(help=f"Time {_TIMED} against a bare diffusers loop.")] = True,
) -> None:
    if unknown := set(presets or ()) - ARCHITECTURES.keys():
        raise typer.BadParameter(f"There is no preset {min(unknown)}.")
    if unknown := set(method or ()) - choices.methods().keys():
        raise typer.BadParameter(f"There is no method {min(unknown)}.")
    rows = []
    with TemporaryDirectory(prefix="rehearsal-") as temporary:
        helpers = _in_a_new_process(partial(find_helpers, Path(temporary, "helpers"), download))
        for preset in presets or ARCHITECTURES:
            (folder := Path(temporary, preset)).mkdir()
            rows += _rehearse(preset, helpers, folder, download, speed, method or ())
            shutil.rmtree(folder)
    print("Labelled by SigLIP." if helpers.folders else "Labelled by the practice CLIP, with a tiny random rewriter.")
    show(["Preset", "Layout", "Weights", "Outcome"], rows)
    raise typer.Exit(int(any(row[-1] != "passed" for row in rows)))


if __name__ == "__main__":
    typer.run(main)
