"""A recipe's speed on one core, on prompts that it has not seen:
python -m benchmarks.rewriting_speed [PROMPTS.jsonl]"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import json
import resource
import time
from pathlib import Path
from statistics import median

import typer

from evenhand import Recipe
from evenhand.core.prompts.corpus import shipped_examples


def main(files: list[Path] = typer.Argument(None)) -> None:  # noqa: B008
    prompts = [json.loads(line)["prompt"] for file in files or () for line in file.read_text().splitlines()]
    prompts = prompts or [example.prompt for example in shipped_examples() if example.held_out]
    began, waits = time.perf_counter(), []
    (recipe := Recipe.from_target("equal")).plan("a pilot")
    started = time.perf_counter() - began
    for prompt in prompts:
        began = time.perf_counter()
        recipe.plan(prompt)
        waits.append(time.perf_counter() - began)
    began = time.perf_counter()
    Recipe.from_target("equal").plan(prompts)
    in_bulk = len(prompts) / (time.perf_counter() - began)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"First answer {started:.1f} s; median {1000 * median(waits):.1f} ms; {in_bulk:.0f} a second in bulk; "
        f"{memory:.0f} MB"
    )


if __name__ == "__main__":
    typer.run(main)
