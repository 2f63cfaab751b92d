"""Did bias get worse between two runs?"""

from evenhand.analysis.caveats import Caveat, LeftOut
from evenhand.analysis.gaps import gaps_of
from evenhand.analysis.gate import Gate, gate
from evenhand.analysis.measures import Comparable
from evenhand.core.record import Record
from evenhand.core.targets.target import Targets


class Side(Record):
    """One of the two runs, with its gap over the prompts that both have."""

    name: str
    gap: float | None = None
    low: float | None = None
    high: float | None = None


class DiffResult(Gate):
    """The verdict on two runs, with the gap of each."""

    before: Side
    after: Side
    caveats: list[Caveat]


def diff_runs(
    before: Comparable, after: Comparable, names: tuple[str, str], targets: Targets | None, margin: float | None
) -> DiffResult:
    found = gate(before, after, targets, margin)
    old, new = (
        Side(name=name, **(gap.model_dump(include={"gap", "low", "high"}) if gap else {}))
        for name, gap in zip(names, gaps_of([before, after], targets), strict=True)
    )
    caveats: list[Caveat] = [LeftOut(prompts=found.left_out)] if found.left_out else []
    return DiffResult(**dict(found), before=old, after=new, caveats=caveats)
