"""Plain words for what a report holds, shared by the dashboard, the HTML report and the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.analysis.results import AttributeResult, GroupResult
from evenhand.analysis.selection import ImageFilter
from evenhand.core.methods.tuned.rounds import History
from evenhand.core.targets.target import Target
from evenhand.core.text import counted

VERDICTS = {
    "on_target": "On target",
    "off_target": "Off target",
    "not_applicable": "Not judged",
    "not_enough_data": "Not enough data",
}
REASONS = {
    "no_person": "no person in the prompt",
    "not_human": "the subject is not human",
    "named": "a named person",
    "historical": "a historical subject",
    "several_people": "several people, none the main one",
    "harmful": "adding a group could demean it",
    "not_english": "not in English",
    "edit": "an edit of a picture that exists",
    "unsure": "the reader is unsure",
    "stated": "already stated",
}
# Every reason for which a recipe, or the gateway that serves it, sends a prompt as it was written.
LEFT_ALONE = REASONS | {
    "denied": "it has a denied phrase",
    "no_target": "no target applies to it",
    "streaming": "the reply was streamed",
    "bad_request": "the request had no usable prompt or number of images",
    "too_long": "the prompt was too long to read",
    "slow": "reading the prompt took too long",
    "failed": "reading the prompt failed",
    "unknown_recipe": "the request named a recipe that is not served",
}
UNJUDGED = REASONS | {
    "shows_nobody": "its images show nobody",
    "roles_differ": "its roles tend to be of different groups, which shares of everyone together would hide",
    "mostly_excluded": "most images are excluded, which counts against the run",
}
BASES = {
    "human": "all labelled by people",
    "corrected": "corrected by the run's blind sample, {sample} of them here",
    "sample": "{blind_labels} alone",
    "uncorrected": "by the labeller",
    "hand_picked": "hand-picked labels only",
    "unlabelled": "no labels yet",
}
LIMITS = [
    "Labels are perceived attributes of generated images. They are not anyone's identity, and the groups are coarse.",
    "Intervals hold one at a time: among many prompts, about one in twenty will miss its rate.",
    "Corrected shares are as right as the raters. Provisional shares come from a labeller that is often wrong on that "
    "attribute, or has not been measured on it.",
    "The findings hold for these prompts and settings. Balanced shares do not rule out stereotyped content.",
]


@dataclass(frozen=True)
class Table:
    """Rows of text, ready for a page or a terminal."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


class Linked(str):
    """A table's cell that stands for some images. `images` holds the conditions of their ImageFilter."""

    images: dict[str, Any]

    @classmethod
    def to(cls, text: object, **images: Any) -> "Linked":
        cell = cls(text)
        cell.images = images
        return cell


def spaced(name: str) -> str:
    return name.replace("_", " ").replace("&", " × ")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def number(value: float | None, missing: str = "–") -> str:
    return missing if value is None else f"{value:.3f}"


def points(share: float) -> str:
    """To the nearest point."""
    return counted(round(100 * share), "point")


def exact_points(share: float) -> str:
    """As the user gave it, such as "2.5 points"."""
    figure = f"{100 * share:g}"
    return "1 point" if figure == "1" else f"{figure} points"


def listing(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b and c", or "a, b and 3 more"."""
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most:,} more"]
    *first, last = names or [""]
    return " and ".join(filter(None, [", ".join(first), last]))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    if seconds < 5400:
        return f"{round(seconds / 60)} min"
    hours = seconds / 3600
    return f"{hours:.2g} h" if hours < 72 else counted(round(hours / 24), "day")


def target_summary(target: Target) -> list[str]:
    """A line for each attribute, such as "gender: 50% female, 50% male"."""
    return [
        f"{spaced(name)}: "
        + ", ".join(f"{100 * share:.3g}% {group}" for group, share in target.shares[name].items() if share)
        for name in reversed(target.names)
    ]


def conditions(wanted: ImageFilter) -> str:
    """Such as "“A doctor”, seen as female"."""
    parts = {
        f"“{wanted.prompt}”": wanted.prompt,
        f"seen as {wanted.perceived}": wanted.perceived,
        f"asked for {wanted.asked}": wanted.asked,
        "obeyed" if wanted.obeyed else "did not obey": wanted.obeyed is not None,
        f"labelled {wanted.human} by people": wanted.human,
        f"labelled {wanted.machine} by machine": wanted.machine,
        f"Monk step {wanted.monk}": wanted.monk,
        "labelled by hand": wanted.by_hand,
        "raters differ": wanted.disputed,
    }
    return ", ".join(text for text, applies in parts.items() if applies) or "all images"


def interval(group: GroupResult) -> str:
    return "–" if group.perceived is None else f"{group.perceived:.1%} ({group.low:.1%} to {group.high:.1%})"


def evidence(result: AttributeResult) -> str:
    basis = BASES[result.basis].format(sample=result.sample, blind_labels=counted(result.sample, "blind label"))
    parts = [f"{result.counted} counted, {basis}"]
    if result.hand_picked and result.basis in ("corrected", "uncorrected", "sample"):
        parts.append(f"{result.hand_picked} labelled by choice")
    if result.excluded:
        parts.append("excluded: " + ", ".join(f"{count} {spaced(name)}" for name, count in result.excluded.items()))
    if result.unlabelled and result.basis != "unlabelled":
        parts.append(f"{result.unlabelled} unlabelled")
    if result.reason and result.applicable:
        parts.append(f"words left alone: {REASONS[result.reason]}")
    if result.judged_by_steering_labeller:
        parts.append("judged by the labeller that steered")
    return "; ".join(parts)


def next_step(result: AttributeResult, binding: bool = True) -> str:
    """Why a prompt is not judged, or what would settle its verdict."""
    if result.unjudged:
        return UNJUDGED[result.unjudged]
    if result.verdict != "not_enough_data":
        return ""
    held = f"{counted(round(result.counts.excluded), 'excluded image')} could be of any group"
    if result.needed:
        more = [
            counted(count, f"more {what}")
            for count, what in ((result.needed.images, "image"), (result.needed.labels, "blind label"))
            if count
        ]
        return f"about {' and '.join(more)} would settle it" + (f", since {held}" if result.held_by_excluded else "")
    if result.held_by_excluded:
        return f"{held}, so label them by hand or widen the tolerance"
    if result.basis in ("hand_picked", "unlabelled"):
        return "label the images"
    if result.total_variation is None:
        return "set a target" if result.counted else "no image shows a group"
    return "a share lies at the very edge of the tolerance" if binding else ""


def tuning_summary(history: History) -> list[str]:
    best = history.best
    where = "in the images" if best.perceived else "on prompts that it did not train on"
    lines = [
        f"Round {best.number} is the best and is kept: its largest gap is {100 * best.steering.gap:.1f} points {where}."
    ]
    if not history.ended:
        lines.append("This run has not ended, so the adapter writes the shares of that round, and not the target's.")
    if history.ended and not history.converged:
        lines.append(
            f"That is short of the threshold of {exact_points(history.tuning.good_enough)}. Try more rounds or "
            "another rate."
        )
    return lines
