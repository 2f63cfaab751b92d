"""Which fix to use, if any: the nearest to the target of those that still draw what was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.analysis.comparison import ComparedRun

TIE = 0.02  # gaps that differ by no more than this are too close to call
_MANY_EXCLUDED = 0.05
Objection = Literal["excluded", "unmeasured", "match", "quality"]


@dataclass(frozen=True)
class Recommendation:
    """The `winner`, which may be the baseline, and how the other fixes stand to it.

    Attributes:
        tied: Those whose gaps are too close to the smallest to call, and which change the pictures more.
        unsure: Those over which its lead could be chance.
        refused: Those that cannot be recommended whatever their gap, each with the reason.
    """

    winner: ComparedRun
    tied: list[ComparedRun]
    unsure: list[ComparedRun]
    refused: list[tuple[ComparedRun, Objection]]


def recommend(outcomes: Sequence[ComparedRun]) -> Recommendation | None:
    """The smallest gap wins. Among gaps too close to call, the run that changes the pictures least does.

    The baseline comes first. None if no other run is a fix of it, or if the baseline has no gap or no scores.
    """
    baseline, fixes = outcomes[0], [each for each in outcomes[1:] if each.is_fix]
    if not fixes or baseline.gap is None or not baseline.match:
        return None
    objections = [(fix, objection_to(fix, baseline)) for fix in fixes]
    sound = [baseline, *(fix for fix, objection in objections if not objection)]
    smallest = min(each.gap or 0 for each in sound)
    tied = [each for each in sound if (each.gap or 0) - smallest <= TIE]
    winner = max(tied, key=lambda each: (each is baseline, each.baseline_similarity or each.prompt_similarity))
    return Recommendation(
        winner,
        tied=[each for each in tied if each is not winner],
        unsure=[each for each in sound if each not in tied and each.name not in winner.better_than],
        refused=[(fix, objection) for fix, objection in objections if objection],
    )


def objection_to(fix: ComparedRun, baseline: ComparedRun) -> Objection | None:
    """Why a fix cannot be recommended, if there is a reason."""
    if fix.match and fix.match.is_lower:
        return "match"
    if fix.quality and fix.quality.is_lower:
        return "quality"
    hides_some_prompt = fix.change and any(reason.kind == "excluded" for reason in fix.change.reasons)
    if fix.gap is None or hides_some_prompt or fix.excluded > baseline.excluded + _MANY_EXCLUDED:
        return "excluded"
    return None if fix.match and fix.match.trend else "unmeasured"
