"""Score the rewriter and its baselines: python -m benchmarks.rewriting_accuracy SCORER.py LABELS.jsonl..."""

import contextlib
import io
import random
import runpy
from dataclasses import asdict
from pathlib import Path

import typer

from benchmarks import baselines
from benchmarks.common import show
from benchmarks.held_back import in_training
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.prompts.reader.model import PromptReader
from evenhand.core.prompts.word_lists import SHIPPED_READER
from evenhand.core.steering.parsed_prompt import ParsedPrompt


def main(scorer: Path, files: list[Path], reader: Path = SHIPPED_READER, misses: bool = False) -> None:
    scoring, rewriter, target = runpy.run_path(str(scorer)), PromptReader(reader), parse_target("equal")
    if seen := in_training(label["prompt"] for file in files for label in scoring["read_lines"](file)):
        raise SystemExit(f"These evaluation prompts are in the training files: {seen}")
    readers = {
        "Evenhand": rewriter.read,
        "Regex": lambda prompts: map(baselines.by_regex, prompts),
        "NER": lambda prompts: map(baselines.by_ner, prompts),
        "Regex, with NER as a veto": lambda prompts: map(baselines.by_regex_with_veto, prompts),
    }
    rows = []
    for name, read in readers.items():
        rows.append([name])
        for file in files:
            labels, rng = scoring["read_lines"](file), random.Random(0)
            prompts = [label["prompt"] for label in labels]
            subjects = [ParsedPrompt(*pair, target) for pair in zip(prompts, read(prompts), strict=True)]
            outputs = [asdict(s.rewritten(rng.choice(list(target.cells(s.open))))) for s in subjects]
            with (
                contextlib.nullcontext() if misses and name == "Evenhand" else contextlib.redirect_stdout(io.StringIO())
            ):
                rows[-1] += [f"{share:.1%}" for share in scoring["score"](labels, outputs)]
    show(["Rewriter", *(f"{file.stem}: {what}" for file in files for what in ("rewritten", "left alone"))], rows)


if __name__ == "__main__":
    typer.run(main)
