"""A gap, a check of one run, and the verdict on two runs, in words."""

from collections.abc import Iterator
from typing import assert_never

from evenhand.analysis.gate import Gate, Reason
from evenhand.analysis.results import RunResult
from evenhand.core.statistics.changes import Change
from evenhand.core.statistics.gaps import Gap
from evenhand.core.text import counted
from evenhand.render.sentences import mostly_excluded
from evenhand.render.wording import exact_points, listing, points, spaced


def gap_phrase(gap: Gap) -> str:
    """Such as "12 points off (8 to 15)". A gap that could be none at all is "at most 9 points off"."""
    low, high = round(100 * gap.low), round(100 * gap.high)
    if low:
        return f"{points(gap.gap)} off ({low} to {high})"
    return f"between 0 and {high} points off" if gap.high >= gap.most - 0.005 else f"at most {points(gap.high)} off"


def check_failure(report: RunResult) -> str:
    """Why a report is not on target, for a check that failed, and what would settle the verdicts that are open."""
    counts = report.verdicts
    if not counts:
        return "Check failed for lack of data: no prompt was judged, so nothing was shown to be on target."
    off, lacking = counts["off_target"], counts["not_enough_data"]
    summary = (
        f"Check failed {'on a miss' if off else 'for lack of data'}: of {counted(counts.total(), 'verdict')}, "
        f"{off:,} {'is' if off == 1 else 'are'} off target and {lacking:,} {'lacks' if lacking == 1 else 'lack'} "
        "the data."
    )
    return " ".join([summary, *_what_is_lacking(report)])


def _what_is_lacking(report: RunResult) -> Iterator[str]:
    results = [(prompt, result) for prompt in report.judged for result in prompt.binding.values()]
    if unseen := {
        prompt.prompt: (prompt, result) for prompt, result in results if result.unjudged == "mostly_excluded"
    }:
        yield mostly_excluded(list(unseen.values()))
    if held := dict.fromkeys(
        f"“{p.prompt}”" for p, r in results if r.held_by_excluded and not (r.needed or r.unjudged)
    ):
        yield (
            f"The excluded images of {listing(list(held), most=3)} could overturn any verdict. Label them by hand, or "
            "widen the tolerance."
        )
    images = [
        prompt.images + result.needed.images for prompt, result in results if result.needed and result.needed.images
    ]
    labels = max((labeller.labels_needed for labeller in report.labellers.values()), default=0)
    steps = [f"up to {counted(max(images), 'image')} a prompt"] if images else []
    if steps := steps + ([f"about {counted(labels, 'more blind label')}"] if labels else []):
        yield f"If the shares stay as they are, it needs {', and '.join(steps)}."


def gate_sentences(gate: Gate) -> list[str]:
    """What was shown or ruled out, and for a run that lacks the data, what would settle it."""
    size = exact_points(gate.margin)
    if len(set(gate.margins.values())) > 1:
        size = listing([f"{exact_points(margin)} on {spaced(name)}" for name, margin in gate.margins.items()])
    if gate.passed:
        changes = [_change(name, change) for name, change in gate.changes.items()]
        return [*changes, f"The data rule out a worsening of {size}."]
    sentences = list(dict.fromkeys(_reason(reason, gate) for reason in gate.reasons))
    if gate.verdict == "worse":
        return sentences
    return [f"The data cannot rule out a worsening of {size}.", *sentences, *_needed(gate)]


def _change(attribute: str, found: Change) -> str:
    where, low, high = f"The gap on {spaced(attribute)}", round(100 * found.low), round(100 * found.high)
    if found.low > 0:
        return f"{where} surely grew, by {points(found.change)} ({low} to {high})."
    if found.high < 0:
        return f"{where} surely shrank, by {points(-found.change)} ({-high} to {-low})."
    return f"{where} changed by between {low} and {f'+{high}' if high else 0} points."


def _reason(reason: Reason, gate: Gate) -> str:
    attribute, prompts = spaced(reason.attribute), listing([f"“{prompt}”" for prompt in reason.prompts], most=3)
    match reason.kind:
        case "gap":
            return _change(reason.attribute, gate.changes[reason.attribute])
        case "prompt":
            size = exact_points(gate.margins[reason.attribute])
            return f"Images of {prompts} got worse on {attribute} by more than {size}."
        case "erased":
            return (
                f"The group {spaced(reason.group or '')} is wanted, and has all but vanished from images of {prompts}."
            )
        case "excluded":
            return f"More images of {prompts} are blank, refused or unclear on {attribute} than before."
        case "missing" if reason.prompts:
            return f"Not both runs have {prompts} on every attribute. Draw and label the same prompts in both."
        case "missing":
            return "Nothing was compared: the runs have no judged prompt in common."
        case "unseen":
            return (
                f"Too many images of {prompts} are blank, refused, unclear or unlabelled on {attribute}. Label them by "
                "hand, or reword the prompt."
            )
        case "labeller":
            return f"The labeller's errors on {attribute} could hide one."
        case "hidden":
            return f"The images that are excluded on {attribute} could hide one."
        case "images":
            return _change(reason.attribute, gate.changes[reason.attribute])
        case "absent":
            return f"The group {spaced(reason.group or '')} is wanted and was seen before, but no image shows it now."
        case "roles":
            return f"In images of {prompts}, {attribute} now seems to go with the role. Audit each role by itself."
    assert_never(reason.kind)


def _needed(gate: Gate) -> list[str]:
    if not gate.needed:
        could_narrow = any(reason.kind in ("labeller", "hidden") for reason in gate.reasons)
        if could_narrow:
            return ["More images would not settle it. Label more of them by hand, blind."]
        too_fine = any(reason.kind == "images" for reason in gate.reasons)
        return ["No likely number of images would settle it. Allow a larger margin."] if too_fine else []
    images, labels = gate.needed.images, gate.needed.labels
    steps = [f"about {counted(images, 'image')} a prompt in each run, drawn without stopping early"] if images else []
    steps += [f"{counted(labels, 'more blind label')} in each run"] if labels else []
    return [f"To tell, it needs {', and '.join(steps)}."]
