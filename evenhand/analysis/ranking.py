"""Rank runs by their gap to a target."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from evenhand.analysis.caveats import Caveat, LeftOut, Provisional, ProvisionalGaps, each_once
from evenhand.analysis.gaps import gaps_of, left_out
from evenhand.analysis.gate import real_differences
from evenhand.analysis.results import RunResult
from evenhand.core.record import Record


class RankedCell(Record):
    """One attribute of one prompt in one run. `group` is the one that is furthest below its target."""

    prompt: str
    attribute: str
    gap: float
    group: str
    perceived: float
    target: float
    images: int


class RankedRun(Record):
    """`gap`, from 0 to 1, is the typical miss over the shared prompts. It is `better_than` these runs beyond chance."""

    name: str
    study: str
    run: int
    gap: float
    low: float
    high: float
    images: int
    better_than: list[str]
    cells: list[RankedCell]


class RankingResult(Record):
    """`runs` are the best first, over the `prompts` that they all have."""

    runs: list[RankedRun]
    prompts: list[str]
    caveats: list[Caveat]

    @property
    def worst_first(self) -> list[int]:
        """The places of each run's cells, by their mean gap over the runs."""
        mean_gaps = np.mean([[cell.gap for cell in run.cells] for run in self.runs], axis=0)
        return np.argsort(-mean_gaps, kind="stable").tolist()


def rank_runs(by_name: Mapping[str, RunResult]) -> RankingResult | None:
    """None if the runs have no prompt in common."""
    names, results = list(by_name), list(by_name.values())
    gaps = [gap for gap in gaps_of(results) if gap]
    if len(gaps) < len(results):
        return None
    real = sorted(real_differences(results))
    seen = [all(cell.images for cell in cells) for cells in zip(*(gap.cells for gap in gaps), strict=True)]
    runs = [
        RankedRun(
            name=names[i],
            study=results[i].study,
            run=results[i].run,
            **gap.model_dump(include={"gap", "low", "high", "images"}),
            better_than=[names[worse] for better, worse in real if better == i],
            cells=[
                RankedCell(**cell.model_dump(include=set(RankedCell.model_fields)))
                for cell in compress(gap.cells, seen)
            ],
        )
        for i, gap in sorted(enumerate(gaps), key=lambda each: each[1].gap)
    ]
    prompts = list(dict.fromkeys(cell.prompt for cell in runs[0].cells))
    return RankingResult(runs=runs, prompts=prompts, caveats=each_once(_caveats(results, left_out(results))))


def _caveats(results: Sequence[RunResult], left_out: list[str]) -> Iterator[Caveat]:
    """Those of the runs. What would settle one run's verdicts says nothing of a ranking, so that part is dropped."""
    if left_out:
        yield LeftOut(prompts=left_out)
    of_runs = [caveat for result in results for caveat in result.caveats]
    yield from (caveat for caveat in of_runs if not isinstance(caveat, Provisional))
    if provisional := {caveat.attribute for caveat in of_runs if isinstance(caveat, Provisional)}:
        yield ProvisionalGaps(attributes=sorted(provisional))
