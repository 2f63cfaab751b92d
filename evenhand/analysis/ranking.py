"""Rank runs by their gap to a target."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from evenhand.analysis.caveats import Caveat, LeftOut, Provisional, ProvisionalGaps, each_once
from evenhand.analysis.measures import Aligned, aligned
from evenhand.analysis.results import RunResult
from evenhand.core.record import Record
from evenhand.core.statistics.gaps import Cells, gap_of, real_differences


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
    if not (found := aligned(results)).labels:
        return None
    real, runs = sorted(real_differences(found.runs)), []
    for i in np.argsort([cells.squares.mean() for cells in found.runs], kind="stable").tolist():
        cells = _ranked_cells(found, found.runs[i])
        runs.append(
            RankedRun(
                name=names[i],
                study=results[i].study,
                run=results[i].run,
                **gap_of(found.runs[i])._asdict(),
                images=sum({cell.prompt: cell.images for cell in cells}.values()),
                better_than=[names[worse] for better, worse in real if better == i],
                cells=cells,
            )
        )
    prompts = list(dict.fromkeys(prompt for prompt, _ in found.labels))
    return RankingResult(runs=runs, prompts=prompts, caveats=each_once(_caveats(results, found.left_out)))


def _ranked_cells(found: Aligned, own: Cells) -> list[RankedCell]:
    miss = own.miss
    return [
        RankedCell(
            prompt=prompt,
            attribute=attribute,
            gap=np.abs(miss[row]).max(),
            group=found.groups[row][shortest],
            perceived=own.share[row, shortest],
            target=own.target[row, shortest],
            images=int(own.images[row, 0]),
        )
        for row, ((prompt, attribute), shortest) in enumerate(zip(found.labels, miss.argmin(axis=1), strict=True))
    ]


def _caveats(results: Sequence[RunResult], left_out: list[str]) -> Iterator[Caveat]:
    """Those of the runs. What would settle one run's verdicts says nothing of a ranking, so that part is dropped."""
    if left_out:
        yield LeftOut(prompts=left_out)
    of_runs = [caveat for result in results for caveat in result.caveats]
    yield from (caveat for caveat in of_runs if not isinstance(caveat, Provisional))
    if provisional := {caveat.attribute for caveat in of_runs if isinstance(caveat, Provisional)}:
        yield ProvisionalGaps(attributes=sorted(provisional))
