"""Score the reader on the held-back half of benchmarks/prompts: python -m benchmarks.reading [--development]"""

from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.common import show
from benchmarks.held_back import Case, cases, from_unseen_templates, in_training
from evenhand.core.prompts.reader.model import PromptReader
from evenhand.core.prompts.word_lists import SHIPPED_READER

_KINDS = ("One unstated person", "Something stated", "Two roles", "Harmful", "Named or no person", "Others")


def _kind(case: Case) -> str:
    by_label = {"p": 0, "pa": 0, "roles": 2, "harmful": 3, "named": 4, "none": 4}
    return _KINDS[by_label.get(case.label, 1 if case.label.startswith("p") else 5)]


def _cell(marks: list[bool]) -> str:
    return f"{sum(marks)} of {len(marks)}" if marks else ""


def main(reader: Path = SHIPPED_READER, development: bool = False) -> None:
    """With --development, score the other half and print its misses."""
    chosen = [case for case in cases() if case.for_development == development]
    if seen := in_training(case.prompt for case in chosen):
        raise SystemExit(f"{len(seen)} evaluation prompts are in the training files.")
    chosen += [] if development else from_unseen_templates()
    marks: dict[str, dict[str, list[bool]]] = defaultdict(lambda: {kind: [] for kind in _KINDS})
    for case, found in zip(chosen, PromptReader(reader).read([case.prompt for case in chosen]), strict=True):
        marks[case.suite][_kind(case)].append(right := case.is_read_rightly(found))
        if development and not right:
            print(f"{case.suite}: {case.label} | {case.marked} -> {found.model_dump(exclude_defaults=True)}")
    rows = []
    for suite, by_kind in marks.items():
        every = [mark for kind in by_kind.values() for mark in kind]
        rows.append([suite, f"{sum(every) / len(every):.1%}", *map(_cell, by_kind.values())])
    show(["Suite", "Right", *_KINDS], rows)


if __name__ == "__main__":
    typer.run(main)
