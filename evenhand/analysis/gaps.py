"""How far each of several runs is from its target, over the prompts that they all have."""

from collections.abc import Iterator, Sequence

import numpy as np

from evenhand.analysis.measures import Comparable, Measure, aligned
from evenhand.analysis.results import PromptGap, RunGap
from evenhand.core.statistics.gaps import Gap, gap_of


def gaps_of(measures: Sequence[Measure], runs: int) -> list[RunGap | None]:
    """Each run's gap, with those of its prompts in one order. None for a run with too few images that show a group."""
    return [run_gap(measures, run, list(_prompt_gaps(measures, run))) for run in range(runs)]


def own_gap(report: Comparable) -> RunGap | None:
    """One run's gap to its own target, without those of its prompts."""
    return run_gap(aligned([report]).measures, 0)


def run_gap(measures: Sequence[Measure], run: int, cells: Sequence[PromptGap] = ()) -> RunGap | None:
    """The gap of one of the runs that have been aligned."""
    gaps = [gap_of(measure.runs[run]) for measure in measures]
    if not any(gaps):
        return None
    # An attribute that shows no group has no estimate, but its gap could be anything, and the interval says so.
    sizes = np.array([len(measure.prompts) for measure in measures])
    most = [np.sqrt(measure.runs[run].most.mean()) for measure in measures]

    def overall(values: Sequence[float], weights: np.ndarray = sizes) -> float:
        return float(np.sqrt(np.average(np.square(values), weights=weights)))

    measured = sizes * np.array([gap is not None for gap in gaps])
    low = overall([gap.low if gap else 0 for gap in gaps])
    high = overall([gap.high if gap else largest for gap, largest in zip(gaps, most, strict=True)])
    images: dict[str, float] = {}
    for measure in measures:
        for prompt, counted in zip(measure.prompts, measure.runs[run].counted.tolist(), strict=True):
            images[prompt] = max(counted, images.get(prompt, 0))
    by_attribute: dict[str, Gap] = {measure.attribute: gap for measure, gap in zip(measures, gaps, strict=True) if gap}
    return RunGap(
        gap=min(overall([gap.gap if gap else 0 for gap in gaps], measured), high),
        low=low,
        high=high,
        most=overall(most),
        chance=overall([gap.chance if gap else 0 for gap in gaps], measured),
        prompts=len(images),
        images=round(sum(images.values())),
        by_attribute=by_attribute,
        cells=list(cells),
    )


def _prompt_gaps(measures: Sequence[Measure], run: int) -> Iterator[PromptGap]:
    for measure in measures:
        cells = measure.runs[run]
        excluded = cells.each(cells.excluded)
        for row, (prompt, shares) in enumerate(zip(measure.prompts, measure.shares[run], strict=True)):
            seen, miss = not np.isnan(shares).any(), np.nan_to_num(shares) - cells.target[row]
            shortest = int(miss.argmin())
            yield PromptGap(
                prompt=prompt,
                attribute=measure.attribute,
                gap=np.abs(miss).max() if seen else None,
                group=measure.groups[shortest],
                perceived=shares[shortest] if seen else None,
                target=cells.target[row, shortest],
                images=round(cells.counted[row]),
                excluded=round(excluded[row]),
                shares=dict(zip(measure.groups, shares.tolist() if seen else [None] * len(shares), strict=True)),
                targets=dict(zip(measure.groups, cells.target[row].tolist(), strict=True)),
            )
