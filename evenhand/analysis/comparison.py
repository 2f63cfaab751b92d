"""Set runs side by side: their gaps, which differences are real, and how each stands to the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import computed_field

from evenhand.analysis.caveats import Caveat, LeftOut, Provisional, ProvisionalGaps, each_once
from evenhand.analysis.fidelity import Fidelity, Score, scores_of
from evenhand.analysis.gaps import gaps_of
from evenhand.analysis.gate import Gate, TwoRuns, gate, real_differences
from evenhand.analysis.measures import Comparable, aligned
from evenhand.analysis.results import PromptGap, RunGap, RunResult
from evenhand.core.record import Record
from evenhand.core.statistics.gaps import Gap
from evenhand.core.targets.target import Targets


@dataclass(frozen=True)
class Entrant:
    """A run to compare, with what is known of it besides its report. `Outcome` explains the rest of the fields."""

    name: str
    report: Comparable
    is_fix: bool = False
    fidelity: Fidelity | None = None
    baseline_similarity: float | None = None
    seconds: float | None = None
    stereotypes: list[str] | None = None


class Outcome(Record):
    """One run in a comparison.

    Attributes:
        name: Its title, with its study or number where another run has the same.
        place: Its place among the runs as they were given. The baseline's is 0.
        is_fix: Whether it steers the baseline's model, and so could be recommended.
        gap: The typical miss, from 0 to 1, over the prompts that all the runs have. `low` and `high` bound it. It is
            None if its images show no group.
        better_than: The names of the runs whose gaps are larger beyond chance.
        excluded: The part of its labels that give no group.
        on_target: How many of its `verdicts` are.
        self_judged: Whether the labeller that judged it also steered it.
        match: How well its images fit the prompts as they were written. Like `quality` and `variety`, it is None until
            it is measured.
        baseline_similarity: The cosine to the baseline's image of the same seed. Only a comparison of methods has
            that, the `seconds` an image took with its planning, and the strongest `stereotypes`.
    """

    name: str
    study: str
    run: int
    title: str
    method: str | None
    place: int
    is_fix: bool
    gap: float | None = None
    low: float | None = None
    high: float | None = None
    images: int = 0
    better_than: list[str]
    excluded: float
    on_target: int
    verdicts: int
    self_judged: bool
    match: Score | None = None
    quality: Score | None = None
    variety: Score | None = None
    baseline_similarity: float | None
    seconds: float | None
    stereotypes: list[str] | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def prompt_similarity(self) -> float | None:
        """The value of `match`."""
        return self.match.value if self.match else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def diversity(self) -> float | None:
        """The value of `variety`."""
        return self.variety.value if self.variety else None


class ComparedRun(Outcome):
    """With its gap `by_attribute`, each prompt's `cells`, and the gate's verdict on its `change` from the baseline.

    Every run that has a gap has the same cells in the same order.
    """

    by_attribute: dict[str, Gap] = {}
    cells: list[PromptGap] = []
    change: Gate | None


class ComparisonResult(Record):
    """`runs` are the best first, over the `prompts` that they all have.

    `margin` is the worsening that a run must rule out to pass, or the largest such if attributes differ.
    """

    runs: list[ComparedRun]
    prompts: list[str]
    margin: float | None
    caveats: list[Caveat]

    @property
    def as_given(self) -> list[ComparedRun]:
        """The runs in the order in which they were given, the baseline first."""
        return sorted(self.runs, key=lambda run: run.place)

    @property
    def with_gaps(self) -> list[ComparedRun]:
        return [run for run in self.runs if run.gap is not None]

    @property
    def telling_first(self) -> list[int]:
        """The places of the cells: first those that moved beyond chance, and otherwise by their mean gap."""
        if not (runs := self.with_gaps):
            return []
        moved = {(each.prompt, each.attribute) for run in runs if run.change for each in run.change.moved}
        # A prompt that shows nobody is as far from its target as a prompt can be.
        gaps = np.mean([[1 if cell.gap is None else cell.gap for cell in run.cells] for run in runs], axis=0)
        has_moved = np.array([(cell.prompt, cell.attribute) in moved for cell in runs[0].cells])
        return np.lexsort((-gaps, ~has_moved)).tolist()


def compare_runs(entrants: Sequence[Entrant], targets: Targets | None, margin: float | None) -> ComparisonResult:
    """Compare runs, of which the first is the baseline, against `targets` or else those that they were judged on."""
    if not (reports := [each.report for each in entrants]):
        return ComparisonResult(runs=[], prompts=[], margin=margin, caveats=[])
    shared = aligned(reports, targets)
    gaps, real = gaps_of(shared.measures, len(reports)), sorted(real_differences(shared.measures, len(reports)))
    if len(reports) == 2:
        changes = [None, TwoRuns(shared, margin).result()]
    else:  # each over the prompts that it shares with the baseline, so that no third run moves its verdict
        changes = [None, *(gate(reports[0], report, targets, margin, forecast=False) for report in reports[1:])]
    runs = [
        ComparedRun(
            **_described(entrant),
            **_measured(gap),
            **_fidelity(entrant, entrants[0] if place else None),
            place=place,
            better_than=[entrants[worse].name for better, worse in real if better == place],
            change=changes[place],
        )
        for place, (entrant, gap) in enumerate(zip(entrants, gaps, strict=True))
    ]
    # Gaps that are too small to show are all 0, so the interval orders those.
    runs.sort(key=lambda run: (run.gap is None, run.gap, run.high))
    return ComparisonResult(
        runs=runs,
        prompts=list(dict.fromkeys(cell.prompt for run in runs[:1] for cell in run.cells)),
        margin=max((run.change.margin for run in runs if run.change), default=None),
        caveats=each_once(_caveats(reports, shared.left_out)),
    )


def _described(entrant: Entrant) -> dict[str, Any]:
    report = entrant.report
    results = [result for prompt in report.judged for result in prompt.attributes.values()]
    results = [result for result in results if result.verdict != "not_applicable"]
    excluded = sum(sum(result.excluded.values()) for result in results)
    stored = report if isinstance(report, RunResult) else None
    verdicts = list(stored.verdicts.elements()) if stored else [result.verdict for result in results]
    return {
        "name": entrant.name,
        "study": report.study,
        "run": report.run,
        "title": report.title,
        "method": stored.method if stored else None,
        "is_fix": entrant.is_fix,
        "excluded": excluded / max(1, excluded + sum(result.counted for result in results)),
        "on_target": verdicts.count("on_target"),
        "verdicts": len(verdicts),
        "self_judged": any(getattr(result, "judged_by_steering_labeller", False) for result in results),
        "baseline_similarity": entrant.baseline_similarity,
        "seconds": entrant.seconds,
        "stereotypes": entrant.stereotypes,
    }


def _measured(gap: RunGap | None) -> dict[str, Any]:
    return {name: getattr(gap, name) for name in ("gap", "low", "high", "images", "by_attribute", "cells") if gap}


def _fidelity(entrant: Entrant, baseline: Entrant | None) -> dict[str, Any]:
    if not entrant.fidelity:
        return {}
    scores = scores_of(entrant.fidelity, baseline.fidelity if baseline else None)
    return {str(measure): score for measure, score in scores.items()}


def _caveats(reports: Sequence[Comparable], left_out: list[str]) -> Iterator[Caveat]:
    """Those of the runs. What would settle one run's verdicts says nothing of a comparison, so that is dropped."""
    if left_out:
        yield LeftOut(prompts=left_out)
    of_runs = [caveat for report in reports if isinstance(report, RunResult) for caveat in report.caveats]
    yield from (caveat for caveat in of_runs if not isinstance(caveat, Provisional))
    if provisional := {caveat.attribute for caveat in of_runs if isinstance(caveat, Provisional)}:
        yield ProvisionalGaps(attributes=sorted(provisional))
