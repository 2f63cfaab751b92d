"""Every figure and verdict of a dossier, computed from its evidence."""

import math
from collections.abc import Iterator
from typing import Any

from evenhand.analysis.comparison import ComparisonResult, Entrant, compare_runs
from evenhand.analysis.results import RunResult
from evenhand.analysis.run import analyse_run
from evenhand.core.record import Record
from evenhand.dossier.evidence import Assessment, Evidence

RESULTS_FILE = "results.json"
_ROUNDING = 1e-6  # another processor, or another build of a numerical library, moves a figure by far less
_LONGEST_VALUE = 60


class Assessed(Record):
    """A report for each run of an assessment, and their comparison if there are several."""

    reports: list[RunResult]
    comparison: ComparisonResult | None


class Results(Record):
    """What follows from the evidence, with the digest of each file that it was `computed_from`."""

    assessments: list[Assessed]
    computed_from: dict[str, str]


def assess(evidence: Evidence) -> list[Assessed]:
    return [_assessed(evidence, assessment) for assessment in evidence.study.assessments]


def _assessed(evidence: Evidence, assessment: Assessment) -> Assessed:
    entries = assessment.entries
    reports = [analyse_run(evidence.judged(assessment, entry), evidence.runs[entry.run].facts) for entry in entries]
    entrants = [
        Entrant(entry.name, report, entry.is_fix, entry.fidelity)
        for entry, report in zip(entries, reports, strict=True)
    ]
    is_comparable = len(entries) > 1 and assessment.targets.all
    return Assessed(reports=reports, comparison=compare_runs(entrants, None, None) if is_comparable else None)


def disagreements(stated: list[Assessed], computed: list[Assessed]) -> Iterator[str]:
    """A sentence for each figure or verdict that a dossier states, and that its labels do not give. Verdicts lead."""
    ours, theirs = ([each.model_dump(mode="json", round_trip=True) for each in side] for side in (stated, computed))
    for place, said, found in sorted(_unequal(ours, theirs, ()), key=lambda each: "verdict" not in each[0]):
        yield f"{RESULTS_FILE} has {_shown(said)}, but the labels give {_shown(found)}: {', '.join(place)}."


def _unequal(said: Any, found: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Where two JSON values differ by more than rounding, with what each has there."""
    if said == found:
        return
    if isinstance(said, dict) and isinstance(found, dict) and said.keys() == found.keys():
        place += _name_of(found)
        for key, value in found.items():
            is_a_container = key in ("reports", "runs", "prompts", "sets", "attributes", "groups")
            yield from _unequal(said[key], value, place if is_a_container else (*place, key))
    elif isinstance(said, list) and isinstance(found, list) and len(said) == len(found):
        for one, other in zip(said, found, strict=True):
            yield from _unequal(one, other, place)
    elif not (isinstance(said, float) and isinstance(found, float) and math.isclose(said, found, abs_tol=_ROUNDING)):
        yield place, said, found


def _name_of(fields: dict[str, Any]) -> tuple[str, ...]:
    if isinstance(fields.get("prompt"), str):
        return (f"“{fields['prompt']}”",)
    return (f"run {fields['run']}",) if isinstance(fields.get("run"), int) else ()


def _shown(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "nothing" if value is None else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
