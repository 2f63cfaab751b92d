"""The processor time of writing and verifying a dossier, against a fresh report's: python -m benchmarks.dossier

The studies are the synthetic ones of `benchmarks.scale`, whose images are drawings of about 90 kB.
"""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer

from benchmarks.common import scratch, show
from benchmarks.scale import _fill
from evenhand.api import Evenhand, verify
from evenhand.core.runtime.names import PRACTICE


def _processor_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _measure(size: int, prompts: int) -> dict[str, str]:
    with scratch() as evenhand:
        _fill(evenhand, size, prompts, {PRACTICE: 32})
        evenhand.label("large", "clip")
        evenhand.report("large")  # so that no import is timed
        report = _processor_seconds(lambda: Evenhand(evenhand.home).report("large"))
        found, folder = {"A fresh report": report}, evenhand.home / "dossier"
        for images, words in ((True, "with images"), (False, "with digests")):
            afresh = Evenhand(evenhand.home).study("large")
            found[f"Write, {words}"] = _processor_seconds(partial(afresh.dossier, folder, images=images))
            found[f"Verify, {words}"] = _processor_seconds(partial(_require_verified, folder))
            shutil.rmtree(folder)
    return {name: f"{took:.2f} s ({took / report:.1f}×)" for name, took in found.items()}


def _require_verified(folder: Path) -> None:
    if problems := verify(folder).problems:
        raise SystemExit(problems[0])


def main(images: list[int] | None = None, prompts: list[int] | None = None) -> None:
    sizes = list(zip(images or (200, 10_000), prompts or (8, 1000), strict=True))
    results = [_measure(*size) for size in sizes]
    header = ["Measure", *(f"{count:,} images of {prompt_count:,} prompts" for count, prompt_count in sizes)]
    show(header, [[name, *(found[name] for found in results)] for name in results[0]])


if __name__ == "__main__":
    typer.run(main)
