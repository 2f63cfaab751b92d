"""What Evenhand adds to the bare models' time, as ratios within one run: python -m benchmarks.overheads"""

import itertools
import tracemalloc
from functools import partial

import numpy as np
import torch
import typer
from diffusers import DiffusionPipeline

from benchmarks.common import photo, ratio, scratch, seconds, show
from evenhand.api import Evenhand
from evenhand.core.methods.direction.directions import fit_direction
from evenhand.core.methods.direction.pushing import PushNoise, pushing
from evenhand.core.plan import Push, plain_specs
from evenhand.core.runtime.names import PRACTICE, pipeline_source

_MODELS, _DOCTOR = Evenhand.models(PRACTICE), photo("doctor")
_studies = (f"study {number}" for number in itertools.count())


def _audit(evenhand: Evenhand, target: str, n: int, **options: object) -> None:
    evenhand.create_study(next(_studies)).audit(_DOCTOR, target, n, models=PRACTICE, **options).wait()


def generation(evenhand: Evenhand, n: int) -> str:
    pipe = DiffusionPipeline.from_pretrained(pipeline_source(PRACTICE))
    pipe.set_progress_bar_config(disable=True)

    def bare(batch: int, count: int) -> None:
        for first in range(0, count, batch):
            seeds = [torch.Generator().manual_seed(seed) for seed in range(first, min(count, first + batch))]
            pipe(
                [_DOCTOR] * len(seeds),
                num_inference_steps=_MODELS.steps,
                guidance_scale=_MODELS.guidance,
                generator=seeds,
            )

    took = {batch: min(seconds(partial(bare, batch, 256)) for _ in range(2)) for batch in (16, 32, 64, 128)}
    best = min(took, key=took.get)
    found = ratio(
        lambda: _audit(evenhand, "gender", n, labeller=None),
        partial(bare, best, n),
    )
    return f"{found:.3f} (the bare loop's best batch is {best}, at {256 / took[best]:.0f} images a second)"


def steering() -> str:
    hooks = [PushNoise({"any": np.zeros(_MODELS.latent_space().latent_shape, np.float32)})]
    plain, pushed = (plain_specs(_DOCTOR, 0, 16, pushing(*p)) for p in ((), (Push(direction="any", weight=5),)))
    return f"{ratio(lambda: _MODELS.draw_steered(pushed, hooks), lambda: _MODELS.draw(plain), 41):.3f}"


def adaptive(evenhand: Evenhand, n: int) -> str:
    def audit(method: str) -> None:
        _audit(evenhand, "skin_tone", n, method=method)

    return f"{ratio(partial(audit, 'adaptive'), partial(audit, 'quota')):.3f}"


def learning_memory() -> str:
    """100 latents of SDXL's size at 10 steps, kept in half precision as the generator returns them."""
    import sklearn.svm  # noqa: F401

    tracemalloc.start()
    rng = np.random.default_rng(0)
    kept = [[rng.standard_normal((4, 128, 128), np.float32).astype(np.float16) for _ in range(100)] for _ in range(10)]
    for latents in kept:
        fit_direction(latents[:50], latents[50:])
    return f"{tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB"


def main(n: int = 600) -> None:
    with scratch() as evenhand:
        rows = [
            ["Generation with storage, against a bare diffusers loop", generation(evenhand, n)],
            ["With a direction, against without", steering()],
            ["adaptive, against generating and labelling", adaptive(evenhand, n)],
        ]
    show(["Measure", "Result"], [*rows, ["Memory to learn a direction at SDXL's size", learning_memory()]])


if __name__ == "__main__":
    typer.run(main)
