"""Did bias get worse between two runs?"""

from typing import Literal

import numpy as np

from evenhand.analysis.measures import Aligned, Measured, aligned
from evenhand.core.errors import BadInput
from evenhand.core.record import Record
from evenhand.core.statistics.gaps import FALSE_ALARMS, change, gap_of, holm, tail
from evenhand.core.targets.target import Targets
from evenhand.core.text import as_markdown, counted
from evenhand.render.wording import Table, listing, points, spaced

DEFAULT_MARGIN = 0.02
_FALSE_ALARMS_BY_ONE_PROMPT = 0.005
_FALSE_NAMES = 0.05
_MOVED_LISTED = 30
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


class Diff(Record):
    """`margin` is how much worse the gap may get. `prompts` counts those that were compared."""

    verdict: Outcome
    summary: str
    before: Side
    after: Side
    margin: float
    prompts: int
    moved: list[Moved]
    notes: list[str]

    @property
    def passed(self) -> bool:
        """Whether something was compared, and it is not worse."""
        return self.verdict in ("better", "no_change")

    @property
    def table(self) -> Table:
        rows = [
            [
                each.prompt,
                f"{each.group} ({spaced(each.attribute)})",
                *(f"{share:.0%}" for share in (each.target, each.before, each.after)),
                "worse" if each.worse else "better",
            ]
            for each in self.moved
        ]
        return Table("Prompts that moved", ["Prompt", "Group", "Target", "Before", "After", "Change"], rows)

    def to_markdown(self) -> str:
        """Return a summary for a pull request."""
        heading = {"worse": "bias got worse", "better": "bias got better", "no_change": "no change in bias"}
        table, names = self.table, f"{self.before.name} → {self.after.name}"
        rows = [
            table.header,
            ["---"] * len(table.header),
            *([*map(as_markdown, row)] for row in table.rows[:_MOVED_LISTED]),
        ]
        paragraphs = [
            f"### Evenhand: {heading.get(self.verdict, 'not enough data')}",
            as_markdown(names),
            as_markdown(self.summary),
        ]
        paragraphs += ["\n".join(f"| {' | '.join(row)} |" for row in rows)] * bool(table.rows)
        paragraphs += [f"{len(table.rows) - _MOVED_LISTED:,} more prompts moved."] * (len(table.rows) > _MOVED_LISTED)
        return "\n\n".join([*paragraphs, *map(as_markdown, self.notes)]) + "\n"

    def __str__(self) -> str:
        return self.summary


def diff(before: Measured, after: Measured, targets: Targets | None, margin: float) -> Diff:
    """It is worse if the prompts together, or any one of them, got worse beyond chance and by more than the margin."""
    if not 0 <= margin < 1:
        raise BadInput(f"The margin is a share from 0 to 1, not {margin:g}. For 2 points, give 0.02.")
    found, names = aligned([before, after], targets), [f"{m.study}, run {m.run}" for m in (before, after)]
    notes = [f"Not compared, because a run has too few images of them: {listing(found.left_out)}."] * bool(
        found.left_out
    )
    if not found.labels:
        summary = "Nothing was compared: no prompt has labelled images in both runs."
        old, new = (Side(name=name) for name in names)
        return Diff(
            verdict="not_enough_data",
            summary=summary,
            before=old,
            after=new,
            margin=margin,
            prompts=0,
            moved=[],
            notes=notes,
        )

    first, second = found.runs
    gaps, scores = [gap_of(first), gap_of(second)], change(first, second)
    growth, growths = (
        gaps[1].gap - gaps[0].gap,
        np.sqrt(second.squares.clip(min=0)) - np.sqrt(first.squares.clip(min=0)),
    )
    alone = holm(tail(scores.by_cell), _FALSE_ALARMS_BY_ONE_PROMPT) & (growths > margin)
    together = tail(scores.overall) <= FALSE_ALARMS and growth > margin
    named = holm(2 * tail(np.abs(scores.by_cell)), _FALSE_NAMES)
    moved = [_moved(found, row, scores.by_cell[row] > 0) for row in np.argsort(-scores.by_cell) if named[row]]
    prompts = len({prompt for prompt, _ in found.labels})
    went = (
        f"Over {counted(prompts, 'prompt')}, the gap to the target went from {100 * gaps[0].gap:.1f} to "
        f"{100 * gaps[1].gap:.1f} points."
    )
    beyond = f"noise and the margin of {points(margin)}"
    verdict: Outcome
    if together or alone.any():
        who = "That is" if together else f"{listing([found.labels[row][0] for row in np.flatnonzero(alone)])} got"
        verdict, said = "worse", f"{who} worse by more than {beyond}."
    elif tail(scores.if_labels_hold) <= FALSE_ALARMS and growth > margin:
        verdict, said = (
            "not_enough_data",
            "That looks worse, but the labeller's errors could explain it. Give blind labels.",
        )
    elif tail(-scores.overall) <= FALSE_ALARMS and -growth > margin:
        verdict, said = "better", f"That is better by more than {beyond}."
    else:
        verdict, said = "no_change", f"That is within {beyond}."
    old, new = (Side(name=name, **gap._asdict()) for name, gap in zip(names, gaps, strict=True))
    return Diff(
        verdict=verdict,
        summary=f"{went} {said}",
        before=old,
        after=new,
        margin=margin,
        prompts=prompts,
        moved=moved,
        notes=notes,
    )


def _moved(found: Aligned, row: int, worse: bool) -> Moved:
    first, second = found.runs
    column = int(np.abs(second.share[row] - first.share[row]).round(9).argmax())
    shares = {
        "target": first.target[row, column],
        "before": first.share[row, column],
        "after": second.share[row, column],
    }
    return Moved(
        prompt=found.labels[row][0],
        attribute=found.labels[row][1],
        group=found.groups[row][column],
        worse=worse,
        **shares,
    )
