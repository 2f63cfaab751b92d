"""Judge intervals against a target, and say what would settle an open verdict."""

import math
from collections.abc import Sequence
from typing import Literal

from evenhand.core.estimation.intervals import Interval, Z
from evenhand.core.record import Record

Verdict = Literal["on_target", "off_target", "not_applicable", "not_enough_data"]
DEFAULT_TOLERANCE = 0.05
_TOO_CLOSE_TO_TELL = 0.004


class Needed(Record):
    """About how many more would settle the verdict, if the shares stay as they are. Labels are blind random ones."""

    images: int
    labels: int


def judge(intervals: Sequence[Interval], wanted: Sequence[float], tolerance: float) -> Verdict:
    if not intervals:
        return "not_enough_data"
    pairs, room = list(zip(intervals, wanted, strict=True)), tolerance + 1e-9
    if any(seen.low > share + room or seen.high < share - room for seen, share in pairs):
        return "off_target"
    if all(seen.low >= share - room and seen.high <= share + room for seen, share in pairs):
        return "on_target"
    return "not_enough_data"


def still_needed(
    intervals: Sequence[Interval],
    if_all_were_labelled: Sequence[Interval],
    wanted: Sequence[float],
    tolerance: float,
    images: int,
    labels: int,
) -> Needed | None:
    """None when a share lies so near the tolerance's edge that no practical amount would settle it.

    A squared margin has a part from sampling images, which falls as 1/images, and a part from the labeller's
    errors, which falls as 1/labels - 1/images.
    """
    shortfall = _shortfall(intervals, wanted, tolerance)
    if math.isinf(shortfall):
        return None
    sampling = min(shortfall, shortfall * _size(if_all_were_labelled) / _size(intervals))
    if 0 < labels < images and sampling < 0.9 and shortfall > sampling:
        inverse = (1 - sampling) / (shortfall - sampling) * (1 / labels - 1 / images) + 1 / images
        return Needed(images=0, labels=max(1, math.ceil(1 / inverse) - labels))
    # Wilson's margin is that of Z² more images than there are.
    return Needed(
        images=max(1, math.ceil((images + Z**2) * (shortfall - 1))), labels=math.ceil(labels * (shortfall - 1))
    )


def _size(intervals: Sequence[Interval]) -> float:
    return sum((seen.high - seen.low) ** 2 for seen in intervals)


def _shortfall(intervals: Sequence[Interval], wanted: Sequence[float], tolerance: float) -> float:
    """By what factor the variance must fall: for every interval to fit inside, or for one to clear the edge."""

    def factor(margin: float, room: float) -> float:
        return (margin / room) ** 2 if room > _TOO_CLOSE_TO_TELL else math.inf

    inside, outside = [], []
    for seen, share in zip(intervals, wanted, strict=True):
        below, above, miss = seen.share - seen.low, seen.high - seen.share, seen.share - share
        inside += [factor(above, tolerance - miss), factor(below, tolerance + miss)]
        outside.append(factor(below if miss > 0 else above, abs(miss) - tolerance))
    return min(max(inside), *outside)
