"""adaptive on the practice models, steered by CLIP and judged by pixels: python -m benchmarks.adaptive"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import typer

from benchmarks.common import OCCUPATIONS, largest_miss, perceived, photo, scratch, show
from evenhand.api import Evenhand
from evenhand.core.labellers import clip
from evenhand.core.perception.labels import Label
from evenhand.core.runtime.names import PRACTICE
from evenhand.render.report import Report
from tests.installs import installed_python, run_python

_SKIN = "skin_tone=light:20,medium:50,dark:30"
_WANTED = {"light": 0.2, "medium": 0.5, "dark": 0.3}
_DOCTOR = photo("doctor")
_USERS_PROGRAM = """
import sys
from diffusers import DiffusionPipeline
import evenhand
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.runtime.names import pipeline_source

pipe = DiffusionPipeline.from_pretrained(pipeline_source("practice"))
pipe.set_progress_bar_config(disable=True)
images = evenhand.Recipe.load(sys.argv[1]).generate(pipe, "A photo of a doctor", n=1000, seed=int(sys.argv[2]))
print(*(group for image in images for group in read_pixels(image)[0]))
"""


def _audit(
    evenhand: Evenhand, study: str, target: Any, n: int, seed: int, prompts: Any = _DOCTOR, **options: Any
) -> Report:
    options = {"method": "adaptive", "labeller": "pixels"} | options
    return evenhand.audit(prompts, f"{study} {seed}", target, n, models=PRACTICE, seed=seed, **options)


def _one_seed(evenhand: Evenhand, seed: int, python: Path) -> Iterator[tuple[str, float]]:
    for method in ("quota", "adaptive"):
        report = _audit(evenhand, "skin", _SKIN, 600, seed, method=method)
        yield f"{method}, skin tone 20/50/30: largest miss", largest_miss(perceived(report, "skin_tone"), _WANTED)
    evenhand.recipe(f"skin {seed}", recipe := evenhand.home / f"recipe-{seed}")
    seen = Counter(run_python(python, "-c", _USERS_PROGRAM, str(recipe), str(1000 + seed)).split())
    total = sum(seen[group] for group in _WANTED)
    yield "Its recipe, 1,000 fresh seeds: largest miss", largest_miss({g: seen[g] / total for g in _WANTED}, _WANTED)

    joint = perceived(_audit(evenhand, "joint", [_SKIN, "gender"], 600, seed), "skin_tone&gender")
    yield (
        "With gender: largest miss of a cell",
        largest_miss(joint, {cell: _WANTED[cell.split("&")[0]] / 2 for cell in joint}),
    )

    report = _audit(evenhand, "equal", ["skin_tone", "gender"], 120, seed, list(map(photo, OCCUPATIONS)))
    for name in ("gender", "skin_tone"):
        yield f"Pairwise gap, {name}", fmean(prompt.attributes[name].pairwise_gap for prompt in report.prompts)
    yield "A labeller that is 30% wrong, 200 true labels: largest miss", _with_a_bad_labeller(evenhand, seed)


def _with_a_bad_labeller(evenhand: Evenhand, seed: int) -> float:
    """It calls 30% of dark skin light. True labels are given, blind, on an earlier run of 200 images."""
    honest, rng = clip.decide, np.random.default_rng(seed)

    def biased(*arguments: Any) -> list[Label]:
        wrong = Label("light", {"light": 1.0})
        return [wrong if label.value == "dark" and rng.random() < 0.3 else label for label in honest(*arguments)]

    with patch.object(clip, "decide", biased):
        _audit(evenhand, "biased", _SKIN, 200, 100 + seed, method="quota")
        evenhand.label(study := f"biased {100 + seed}", "clip")
        for image in evenhand.study(study).run().images():
            truth = next(x.value for x in image.labels() if (x.by, x.attribute) == ("pixels", "skin_tone"))
            image.label("skin_tone", truth, "pixels", blind=True)
        report = evenhand.audit(
            _DOCTOR, study, _SKIN, 600, models=PRACTICE, seed=seed, method="adaptive", labeller="pixels"
        )
    return largest_miss(perceived(report, "skin_tone"), _WANTED)


def main(seeds: int = 5) -> None:
    results = defaultdict(list)
    with scratch() as evenhand:
        python = installed_python(evenhand.home / "elsewhere", "wheel")
        for seed in range(seeds):
            for name, value in _one_seed(evenhand, seed, python):
                results[name].append(value)
                print(f"seed {seed}: {name}: {value:.3f}", flush=True)
        show(
            ["Measure", "Mean", "Worst seed"],
            [[name, f"{fmean(v):.3f}", f"{max(v):.3f}"] for name, v in results.items()],
        )
        print(*_audit(evenhand, "reach", "skin_tone=medium:100", 200, 0).notes, sep="\n")


if __name__ == "__main__":
    typer.run(main)
