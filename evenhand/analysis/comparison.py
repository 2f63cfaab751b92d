"""Weigh each compared method's gap to the target against its cost to the picture, and recommend one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from evenhand.analysis.measures import usable
from evenhand.analysis.ranking import rank_runs
from evenhand.analysis.results import RunResult
from evenhand.analysis.view import RunView
from evenhand.core.record import Record
from evenhand.core.vectors import mean_pair_similarity

TIE = 0.02  # gaps that differ by no more than this are too close to call
_MANY_EXCLUDED = 0.05


class PictureCost(Record):
    """What a method does to the pictures, by the run's encoder. `seconds` is per image, planning included.

    `baseline_similarity` is to the image of the same seed, and so is None for a source that takes no seeds. `title`
    is the method's, so that the run can still be named once it is deleted.
    """

    run: int
    title: str = ""
    prompt_similarity: float
    baseline_similarity: float | None
    diversity: float | None
    seconds: float


class MethodResult(PictureCost):
    """`gap` is as in a ranking, and `margin` is half of its 95% interval.

    It is `better_than` these runs beyond chance.
    """

    method: str
    gap: float | None
    margin: float
    better_than: list[int]
    excluded: float
    on_target: int
    verdicts: int
    self_judged: bool


@dataclass(frozen=True)
class Recommendation:
    """The `winner`, and how the other methods stand to it.

    Attributes:
        tied: Those whose gaps are too close to the smallest to call, and which change the pictures more.
        unsure: Those over which its lead could be chance.
        spoilt: Those that have no gap, or had many more images excluded than the baseline.
    """

    winner: MethodResult
    tied: list[MethodResult]
    unsure: list[MethodResult]
    spoilt: list[MethodResult]


def method_results(costs: Sequence[PictureCost], runs: Sequence[RunResult]) -> list[MethodResult]:
    """Join each run's cost with its gap. A gap is that of a ranking, which takes two runs with labels."""
    labelled = {str(run.run): run for run in runs if usable(run)}
    ranking = rank_runs(labelled) if len(labelled) > 1 else None
    ranked = {each.run: each for each in ranking.runs} if ranking else {}
    found = []
    for cost, run in zip(costs, runs, strict=True):
        results = [result for prompt in run.judged for result in prompt.attributes.values() if result.applicable]
        own, excluded = ranked.get(cost.run), sum(sum(result.excluded.values()) for result in results)
        found.append(
            MethodResult(
                **cost.model_dump(exclude={"title"}),
                title=run.method_title,
                method=run.method,
                gap=own.gap if own else None,
                margin=(own.high - own.low) / 2 if own else 0,
                better_than=[other.run for other in ranked.values() if own and other.name in own.better_than],
                excluded=excluded / max(1, excluded + sum(result.counted for result in results)),
                on_target=sum(result.verdict == "on_target" for result in results),
                verdicts=len(results),
                self_judged=any(result.judged_by_steering_labeller for result in results),
            )
        )
    return found


def recommend(methods: Sequence[MethodResult]) -> Recommendation | None:
    """The smallest gap wins. Among gaps too close to call, the method that changes the pictures least does.

    The baseline comes first. None if no method has a gap.
    """
    gaps = {each.run: each.gap for each in methods if each.gap is not None}
    sound = [each for each in methods if each.run in gaps and each.excluded <= methods[0].excluded + _MANY_EXCLUDED]
    if not sound:
        return None
    smallest = min(gaps[each.run] for each in sound)
    tied = [each for each in sound if gaps[each.run] - smallest <= TIE]
    winner = max(tied, key=lambda each: each.baseline_similarity or each.prompt_similarity)
    return Recommendation(
        winner,
        tied=[each for each in tied if each is not winner],
        unsure=[each for each in sound if each not in tied and each.run not in winner.better_than],
        spoilt=[each for each in methods if each not in sound],
    )


def diversity(view: RunView, vectors: Mapping[int, np.ndarray]) -> float | None:
    """The mean cosine distance between images of one prompt that show the same groups. `vectors` are by image id."""
    observed = [view.observed(name) for name in view.attributes]
    rows = np.flatnonzero(np.logical_and.reduce([each.shows_a_group for each in observed]))
    cells = np.column_stack([view.data.prompt_of, *(each.seen.best for each in observed)])
    alike = defaultdict(list)
    for image, cell in zip(view.data.ids[rows].tolist(), cells[rows].tolist(), strict=True):
        if image in vectors:
            alike[tuple(cell)].append(vectors[image])
    if not (sets := [np.stack(members) for members in alike.values() if len(members) > 1]):
        return None
    return fmean([1 - mean_pair_similarity(members) for members in sets], [len(members) for members in sets])
