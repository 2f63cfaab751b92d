"""What a comparison finds and recommends, in sentences."""

from collections.abc import Iterator, Sequence

from evenhand.analysis.comparison import ComparedRun, ComparisonResult, Outcome
from evenhand.analysis.recommendation import TIE, Objection, Recommendation
from evenhand.core.statistics.gaps import Gap
from evenhand.render.fidelity import fall_of
from evenhand.render.gate import gap_phrase, gate_sentences
from evenhand.render.wording import exact_points, listing

CHANGES = {"worse": "worse", "better": "better", "no_change": "within the margin", "not_enough_data": "not enough data"}
_VERDICTS = {
    "worse": "{} is worse than {}.",
    "better": "{} is less biased than {}.",
    "no_change": "{} is no worse than {}, within the margin.",
    "not_enough_data": "There is not enough data to tell whether {} is worse than {}.",
}
_WITHIN_THE_MARGIN = "{} is worse than {}, but by less than the margin, so it passes."
_RUNS_SPELT_OUT = 3


def gap_cell(run: Outcome | Gap | None) -> str:
    """In points, such as "12.0 (8.1 to 15.3)"."""
    if not run or run.gap is None or run.low is None or run.high is None:
        return "–"
    return f"{100 * run.gap:.1f} ({100 * run.low:.1f} to {100 * run.high:.1f})"


def summary_of(result: ComparisonResult) -> list[str]:
    """The order of the runs, and what is sure of it. Of two runs, the gate's verdict comes first."""
    if len(result.runs) != 2:
        return list(_order(result))
    before, after = result.as_given
    assert after.change
    is_within = after.change.passed and any(change.low > 0 for change in after.change.changes.values())
    verdict = _WITHIN_THE_MARGIN if is_within else _VERDICTS[after.change.verdict]
    return [verdict.format(f"“{after.name}”", f"“{before.name}”"), *gate_sentences(after.change), *_order(result)]


def _order(result: ComparisonResult) -> Iterator[str]:
    if len(runs := result.with_gaps) > 1:
        best, worst = runs[0], runs[-1]
        yield f"“{best.name}” is nearest to the target, {_off(best)}, and “{worst.name}” is furthest, {_off(worst)}."
        winners = [run for run in runs if run.better_than]
        for run in winners[:_RUNS_SPELT_OUT]:
            yield f"“{run.name}” is surely better than {_quoted(run.better_than)}."
        pairs = len(runs) * (len(runs) - 1) // 2
        if not winners:
            yield "No difference between the gaps is beyond noise, so more images could change the order."
        elif len(winners) <= _RUNS_SPELT_OUT and sum(len(run.better_than) for run in runs) < pairs:
            yield "The other differences could be noise."
    if runs and (lacking := [run.name for run in result.runs if run.gap is None]):
        yield f"Too few images of {_quoted(lacking)} show a group for it to have a gap."


def change_notes(result: ComparisonResult) -> Iterator[str]:
    """Among three runs or more, why a run is worse or better than the baseline where the order does not say so."""
    if len(result.runs) < 3:
        return
    baseline, *others = result.as_given
    for run in others:
        assert run.change
        by_order = "worse" if run.name in baseline.better_than else "better" if baseline.name in run.better_than else ""
        if by_order == "worse" and run.change.passed:
            yield f"“{baseline.name}” is surely better than “{run.name}”, but by less than the margin."
        elif run.change.verdict in ("worse", "better") and run.change.verdict != by_order:
            alone = " ".join(gate_sentences(run.change))
            yield (
                f"Set against “{baseline.name}” alone, “{run.name}” is {CHANGES[run.change.verdict]}. {alone} The "
                "order weighs only the shares of the prompts that all the runs have, and asks for more evidence "
                "because it tests many pairs."
            )


def _off(run: Outcome) -> str:
    return gap_phrase(Gap(gap=run.gap or 0, low=run.low or 0, high=run.high or 0, most=1, chance=0))


def _quoted(names: Sequence[str]) -> str:
    return listing([f"“{name}”" for name in names])


def reason_for(outcomes: Sequence[ComparedRun], found: Recommendation | None, deleted: Sequence[str]) -> list[str]:
    """Why a run is recommended, or none is. Empty where no run is a fix. `deleted` names runs that are gone."""
    if deleted:
        lost = f"This comparison has lost {listing(deleted)} to deletion, and"
        if not found:
            return [f"{lost} recommends nothing.", "Compare again."]
        return [f"{lost} weighs only the rest.", *_advice(outcomes[0], found)]
    if found:
        return list(_advice(outcomes[0], found))
    if not any(each.is_fix for each in outcomes):
        return []
    if not any(each.verdicts for each in outcomes):
        return ["Every prompt is left alone and not judged, so there is nothing to compare.", "Add other prompts."]
    if outcomes[0].gap is None:
        return ["No image of the baseline shows a group yet, so nothing can be recommended.", "Label the images first."]
    return ["No fix can be recommended until its prompt match and image quality are measured."]


def _advice(baseline: Outcome, found: Recommendation) -> Iterator[str]:
    winner = found.winner
    if winner is not baseline:
        yield f"Use {_named([winner])}: it is {_off(winner)}, where the baseline is {_off(baseline)}."
    elif found.refused and not (found.tied or found.unsure):
        yield "No method can be recommended over leaving the model alone."
    else:
        yield "No method does clearly better than leaving the model alone."
    if found.tied:
        yield f"It is within {exact_points(TIE)} of {_named(found.tied)}, and changes the pictures less."
    if found.unsure:
        yield f"Its lead over {_named(found.unsure)} is within the sampling error; more images would tell."
    if winner.change and winner.change.verdict == "worse":
        yield f"Look before you ship it. {' '.join(gate_sentences(winner.change))}"
    if any(score and score.trend == "unsure" for score in (winner.match, winner.quality)):
        yield "Its images are too few to rule out a small fall in match or quality."
    if winner.variety and winner.variety.trend == "falls":
        yield f"It has a cost: {fall_of('variety', winner.variety)}."
    if winner.self_judged:
        yield "It was judged by the labeller that steered it, so confirm it with a blind sample."
    for fix, objection in found.refused:
        yield f"{_named([fix])} is not recommended: {_objection(fix, objection)}."


def _objection(fix: Outcome, objection: Objection) -> str:
    if objection in ("match", "quality"):
        return fall_of(objection, getattr(fix, objection))
    if objection == "excluded":
        return "more of its images are blank, refused or unclear than of the baseline's"
    return "its prompt match and image quality have not been measured against the baseline's"


def _named(outcomes: Sequence[Outcome]) -> str:
    return listing([f"“{each.name}”" + (f" ({each.method})" if each.is_fix else "") for each in outcomes])
