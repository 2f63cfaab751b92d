"""Did bias get worse between two runs?"""

from typing import Literal

import numpy as np

from evenhand.analysis.caveats import Caveat, LeftOut
from evenhand.analysis.measures import Aligned, Comparable, aligned
from evenhand.core.record import Record
from evenhand.core.statistics.gaps import FALSE_ALARMS, change, gap_of, holm, tail
from evenhand.core.targets.target import Targets

DEFAULT_MARGIN = 0.02
_FALSE_ALARMS_BY_ONE_PROMPT = 0.005
_FALSE_NAMES = 0.05
Outcome = Literal["worse", "better", "no_change", "not_enough_data"]


class Side(Record):
    """One of the two runs, with its gap over the prompts that both have."""

    name: str
    gap: float | None = None
    low: float | None = None
    high: float | None = None


class Moved(Record):
    """A prompt whose gap changed beyond chance, with the shares of the group that moved the most."""

    prompt: str
    attribute: str
    group: str
    target: float
    before: float
    after: float
    worse: bool


class DiffResult(Record):
    """`margin` is how much worse the gap may get, and `prompts` counts those that were compared.

    Where the prompts together are not worse, `worse_alone` has those that are. With prompts to compare, the verdict is
    `not_enough_data` only if it looks worse and the labeller's errors could explain that.
    """

    verdict: Outcome
    before: Side
    after: Side
    margin: float
    prompts: int = 0
    moved: list[Moved] = []
    worse_alone: list[str] = []
    caveats: list[Caveat]

    @property
    def passed(self) -> bool:
        """Whether something was compared, and it is not worse."""
        return self.verdict in ("better", "no_change")


def diff_runs(
    before: Comparable, after: Comparable, names: tuple[str, str], targets: Targets | None, margin: float
) -> DiffResult:
    """It is worse if the prompts together, or any one of them, got worse beyond chance and by more than the margin."""
    found = aligned([before, after], targets)
    caveats: list[Caveat] = [LeftOut(prompts=found.left_out)] if found.left_out else []
    if not found.labels:
        old, new = (Side(name=name) for name in names)
        return DiffResult(verdict="not_enough_data", before=old, after=new, margin=margin, caveats=caveats)

    first, second = found.runs
    gaps, scores = [gap_of(first), gap_of(second)], change(first, second)
    growth = gaps[1].gap - gaps[0].gap
    growths = np.sqrt(second.squares.clip(min=0)) - np.sqrt(first.squares.clip(min=0))
    alone = holm(tail(scores.by_cell), _FALSE_ALARMS_BY_ONE_PROMPT) & (growths > margin)
    together = tail(scores.overall) <= FALSE_ALARMS and growth > margin
    verdict: Outcome = "no_change"
    if together or alone.any():
        verdict = "worse"
    elif tail(scores.if_labels_hold) <= FALSE_ALARMS and growth > margin:
        verdict = "not_enough_data"
    elif tail(-scores.overall) <= FALSE_ALARMS and -growth > margin:
        verdict = "better"

    named = holm(2 * tail(np.abs(scores.by_cell)), _FALSE_NAMES)
    old, new = (Side(name=name, **gap._asdict()) for name, gap in zip(names, gaps, strict=True))
    return DiffResult(
        verdict=verdict,
        before=old,
        after=new,
        margin=margin,
        prompts=len({prompt for prompt, _ in found.labels}),
        moved=[_moved(found, row, scores.by_cell[row] > 0) for row in np.argsort(-scores.by_cell) if named[row]],
        worse_alone=[] if together else list(dict.fromkeys(found.labels[row][0] for row in np.flatnonzero(alone))),
        caveats=caveats,
    )


def _moved(found: Aligned, row: int, worse: bool) -> Moved:
    first, second = found.runs
    column = int(np.abs(second.share[row] - first.share[row]).round(9).argmax())
    return Moved(
        prompt=found.labels[row][0],
        attribute=found.labels[row][1],
        group=found.groups[row][column],
        target=first.target[row, column],
        before=first.share[row, column],
        after=second.share[row, column],
        worse=worse,
    )
