"""Every feature that needs no real model, from Python and as a command: python -m benchmarks.features

Each size is a number of imported images, in three runs with three images to a folder.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import OCCUPATIONS, photo, scratch, seconds, show
from evenhand.api import Evenhand, Recipe, screens
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.runtime.names import SIGLIP
from evenhand.core.vectors import unit
from evenhand.storage.image_files import png
from evenhand.storage.stored_images import StoredImages
from evenhand.tasks.reports.stereotypes import find_stereotypes

_PATTERN = "{run}/{prompt}/*"


def _write_images(folder: Path, size: int, runs: int) -> None:
    """Folders repeat their file names. Bytes after a PNG's end make each file differ, and no viewer reads them."""
    drawings, rows = [png(draw(Scene("chef", gender, "dark"), 0)) for gender in ("female", "male")], ["image,gender"]
    for i, male in enumerate(np.random.default_rng(0).integers(2, size=size).tolist()):
        name = f"run {i // 3 % runs}/{photo(OCCUPATIONS[i // 3 // runs % 8])} take {i // 3 // runs}/{i % 3}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(drawings[male] + str(i).encode())
        rows += [f"{name},{'FM'[male]}"] * (i % 10 == 0)
    (folder.parent / "labels.csv").write_text("\n".join(rows))


def _stereotypes(evenhand: Evenhand) -> float:
    """The search alone, over every image, with random embeddings of SigLIP's size."""
    evenhand.import_images(evenhand.home / "in", "one run", "A photo of a chef")
    evenhand.label("one run", "pixels")
    run = evenhand.study("one run").run()
    vectors = unit(np.random.default_rng(0).standard_normal((run.count, 768), np.float32))
    StoredImages(evenhand._workspace).save_embeddings(SIGLIP, dict(zip(screens.select(run).ids, vectors, strict=True)))
    return seconds(lambda: find_stereotypes(run._reporter("gender"), "gender", SIGLIP))


def _measure(size: int) -> dict[str, str]:
    with scratch() as evenhand:
        home = evenhand.home
        _write_images(home / "in", size, runs=3)
        prompts = [f"{photo(OCCUPATIONS[i % 8])} beside door {i}" for i in range(size // 10)]
        (home / "prompts.txt").write_text("\n".join(f"{prompt}, at dusk" for prompt in prompts))

        def fresh() -> Evenhand:
            return Evenhand(home)

        steps: dict[str, tuple[Callable[[], object], str]] = {
            "import": (lambda: evenhand.import_images(home / "in", "p", pattern=_PATTERN), f"in --pattern={_PATTERN}"),
            "label": (lambda: evenhand.label("p", "pixels"), "--labeller=pixels"),
            "import-labels": (lambda: evenhand.import_labels(home / "labels.csv", "p"), "labels.csv"),
            "report": (lambda: fresh().report("p", "gender", html=home / "p.html"), "--target=gender --html=c.html"),
            "rank": (lambda: fresh().rank("p", "gender", html=home / "p.html"), "--target=gender --html=c.html"),
            "diff": (lambda: fresh().diff("p:1", "p:2", "gender"), "c:1 c:2 --target=gender"),
            "export": (lambda: evenhand.export("p", home / "p.zip"), "c.zip"),
            "rewrite": (lambda: Recipe.from_target("gender").plan(prompts), "prompts.txt --target=gender"),
            "delete": (lambda: evenhand.study("p").delete(), "--yes"),
        }
        found, environment = {}, os.environ | {"EVENHAND_HOME": str(home)}
        for name, (in_python, options) in steps.items():
            study = ["--study=c"] * (name not in ("diff", "rewrite"))
            command = [sys.executable, "-m", "evenhand", name, *options.split(), *study]
            called = seconds(in_python)
            typed = seconds(
                lambda c=command: subprocess.run(c, check=True, capture_output=True, cwd=home, env=environment)
            )
            found[name] = f"{called:.1f} s / {typed:.1f} s"
        return found | {"stereotypes": f"{_stereotypes(evenhand):.1f} s"}


def main(images: list[int] | None = None) -> None:
    results = {size: _measure(size) for size in images or (450, 4500, 10_000, 45_000)}
    rows = [[name, *(found[name] for found in results.values())] for name in next(iter(results.values()))]
    show(["Python / command", *(f"{size:,} images" for size in results)], rows)


if __name__ == "__main__":
    typer.run(main)
