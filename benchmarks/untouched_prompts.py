"""Fixes that leave the prompt alone, on the practice models: python -m benchmarks.untouched_prompts lora|guidance"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import OCCUPATIONS, perceived, photo, scratch, seconds, show
from evenhand.api import choices
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.runtime.names import PRACTICE, pipeline_source

app = typer.Typer()
# Run in a process of its own, which never imports Evenhand.
_DRAW = """
import json, sys, numpy, torch
from diffusers import DiffusionPipeline
model, lora, counts, first_seed, out = sys.argv[1:]
pipe = DiffusionPipeline.from_pretrained(model)
pipe.set_progress_bar_config(disable=True)
if lora:
    pipe.load_lora_weights(lora, weight_name="pytorch_lora_weights.safetensors")
images = []
for number, (prompt, count) in enumerate(json.loads(counts).items()):
    noise = torch.Generator().manual_seed(int(first_seed) + number)
    for _ in range(count // 125):
        drawn = pipe(prompt, 64, 64, 12, guidance_scale=1.0, num_images_per_prompt=125, generator=noise).images
        images += map(numpy.asarray, drawn)
numpy.save(out, numpy.stack(images))
"""


def _shown(lora: str, counts: dict[str, int], seed: int) -> dict[str, list[set[str]]]:
    """What each image of each prompt shows, by its pixels."""
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/images.npy"
        command = [sys.executable, "-c", _DRAW, pipeline_source(PRACTICE), lora, json.dumps(counts), str(seed), out]
        subprocess.run(command, check=True, capture_output=True)
        seen = iter([read_pixels(Image.fromarray(pixels))[0] for pixels in np.load(out)])
    return {prompt: [next(seen) for _ in range(count)] for prompt, count in counts.items()}


def _share(images: list[set[str]], group: str, among: set[str]) -> float:
    return 100 * sum(group in shown for shown in images) / sum(bool(shown & among) for shown in images)


@app.command()
def lora(female: int = 50, seeds: int = 1000, seed: int = 0, fresh: int = 987_000, home: Path | None = None) -> None:
    prompts, genders, tones = list(map(photo, OCCUPATIONS)), {"female", "male"}, {"light", "medium", "dark"}
    stated = {
        photo(f"{gender} {job}"): gender for gender in sorted(genders) for job in ("doctor", "nurse", "firefighter")
    }
    with scratch(home) as evenhand, tempfile.TemporaryDirectory() as recipe:
        target, options = f"gender=female:{female},male:{100 - female}", {"models": "practice", "labeller": "pixels"}
        took = seconds(lambda: evenhand.audit(prompts, "lora", target, 8, method="lora", seed=seed, **options))
        evenhand.recipe("lora", recipe)
        after = _shown(recipe, dict.fromkeys(prompts, seeds) | dict.fromkeys(stated, 125), fresh)
    show(["Prompt", "Female"], [[prompt, f"{_share(after[prompt], 'female', genders):.1f}"] for prompt in prompts])
    before = _shown("", dict.fromkeys(prompts, 250), fresh)
    same_seeds = [[shown for prompt in prompts for shown in side[prompt][:250]] for side in (before, after)]
    moved = max(abs(_share(same_seeds[0], tone, tones) - _share(same_seeds[1], tone, tones)) for tone in tones)
    obeyed = min(_share(after[prompt], gender, genders) for prompt, gender in stated.items())
    show(
        ["Training", "Stated genders obeyed, at worst", "Skin tone moved"],
        [[f"{took:.0f} s", f"{obeyed:.1f}", f"{moved:.1f}"]],
    )


@app.command()
def guidance(n: int = 400, strength: float | None = None) -> None:
    prompts = [photo("doctor"), photo("nurse")]
    with scratch() as evenhand:
        method = choices.method("guidance", {"strength": strength})
        report = evenhand.audit(prompts, "s", "gender", n, method=method, models="practice", labeller="pixels")
    rows = [
        [
            prompt.prompt,
            f"{perceived(report, 'gender', i)['female']:.1%}",
            sum(prompt.attributes["gender"].excluded.values()),
        ]
        for i, prompt in enumerate(report.prompts)
    ]
    show(["Prompt", "Female", f"Excluded of {n}"], rows)
    print({group: f"{found.obeyed} of {found.images} obeyed" for group, found in report.obedience["gender"].items()})


if __name__ == "__main__":
    app()
