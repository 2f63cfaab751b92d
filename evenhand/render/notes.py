"""Caveats in words."""

from collections.abc import Iterable
from typing import assert_never

from evenhand.analysis.caveats import (
    Caveat,
    Deleted,
    Flag,
    Incomplete,
    LeftOut,
    Noted,
    Provisional,
    ProvisionalGaps,
    RaterLeftOut,
    UnevenErrors,
)
from evenhand.core.statistics.track_record import GOOD_RECALL
from evenhand.core.text import counted
from evenhand.render.wording import listing, spaced

_FLAGS = {
    "stopped_early": "Each prompt stopped once its verdict was certain, or unlikely to become so by the cap. The "
    "intervals are wider, to allow for that.",
    "no_target": "There is no target, so there are shares but no verdicts.",
    "unlabelled": "Some images have no labels yet. Label them by hand or run a labeller.",
    "only_hand_picked": "Some shares rest only on hand-picked labels, so their intervals allow anything for the "
    "unlabelled images. Label the rest, label a blind sample, or run a labeller.",
    "hand_picked": "A label given outside the blind sample counts for its own image. It moves a corrected share only "
    "by the errors that the blind sample had not already allowed for.",
    "self_judged": "The labeller that gives this verdict also steered the run, so its errors are hidden. Check it "
    "with a fresh blind sample or a second labeller.",
    "found_by_encoder": "An encoder found these, and it has stereotypes of its own: it may see a thing because of who "
    "is there. Look at the images, and check a finding by hand before you publish it.",
    "too_few_mixed": "Too few prompts show more than one group, so nothing could be compared. Draw more, or steer.",
}


def notes_on(caveats: Iterable[Caveat]) -> list[str]:
    """A note for each caveat, with none said twice."""
    return list(dict.fromkeys(map(_note, caveats)))


def _note(caveat: Caveat) -> str:
    match caveat:
        case Noted():
            return caveat.text
        case Flag():
            return _FLAGS[caveat.kind]
        case Incomplete():
            planned = counted(caveat.planned, "image")
            return f"This run is not complete: it has {caveat.images:,} of {planned}, which may lack labels."
        case Deleted():
            return _deleted(caveat)
        case RaterLeftOut():
            return (
                f"This run is without {counted(caveat.labels, 'label')} by {caveat.rater}, who was left out "
                f"({caveat.reason}). Choosing raters can move a share."
            )
        case Provisional():
            return _provisional(caveat)
        case UnevenErrors():
            return _uneven(caveat)
        case LeftOut():
            return f"Left out, because some run has too few images of them: {listing(caveat.prompts)}."
        case ProvisionalGaps():
            names = listing(list(map(spaced, caveat.attributes)))
            return f"The shares of {names} are provisional. Blind labels would narrow the intervals."
    assert_never(caveat)


def _deleted(caveat: Deleted) -> str:
    if caveat.kind == "images_deleted":
        return f"This run is without {counted(caveat.count, 'deleted image')}. Choosing which can move a share."
    people = counted(caveat.count, "person")
    return (
        f"Of those who were found in this run's images, you have deleted {people}. Choosing who can move a share. "
        "Label the run again to find them."
    )


def _provisional(caveat: Provisional) -> str:
    shares, unlike = f"The shares of {spaced(caveat.attribute)}", "unlike those that the labeller was measured on"
    if caveat.prompts:
        shares += f" for {counted(len(caveat.prompts), 'prompt')}, such as “{caveat.prompts[0]}”,"
        why = f"those images are {unlike}"
    elif caveat.unfamiliar == "images":
        why = f"many of these images look drawn, painted or blurred, and so are {unlike}"
    elif caveat.unfamiliar == "scores":
        why = "the labeller is far less decided on these images than on those that it was measured on"
    elif caveat.accuracy is None:
        why = "nobody has measured this labeller's errors on it, so they could be anything"
    elif caveat.accuracy >= GOOD_RECALL:
        why = "the labeller has not been shown to be right on every group"
    else:
        why = f"the labeller was right on only {caveat.accuracy:.0%} of the images that it was measured on"
    step = "A blind sample measures its errors on these images."
    if caveat.unfamiliar or caveat.prompts:
        step = "Give a short blind sample, which measures its errors on these images."
    if caveat.labels_needed:
        step = f"About {counted(caveat.labels_needed, 'blind label')} would settle the verdicts that labels alone can."
    return f"{shares} are provisional: {why}. Verdicts allow for that. {step}"


def _uneven(caveat: UnevenErrors) -> str:
    weak = ", ".join(f"{recall:.0%} of {group}" for group, recall in caveat.weak.items())
    where = "In the blind sample" if caveat.in_sample else "In its track record"
    return (
        f"The labeller's errors on {spaced(caveat.attribute)} are uneven. {where} it is right on {weak} images, "
        f"against {caveat.others:.0%} of the others."
    )
