"""What a gateway did, from the counts of its log and the labels of its sample."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

import numpy as np

from evenhand.analysis.obedience import refusals_among
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import AttributeResult, GroupResult, Refusals, Withheld
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares

HOUR, DAY = 3600, 86400
ROLLOUT = "rollout"  # the arm in which a recipe's plans are carried out
NOTHING = ""  # in place of a reason, an attribute or a group
Unit = Literal["requests", "images", "answered", "refused"]


class Bin(NamedTuple):
    """One thing that is counted, in one arm and in the hour or day that starts at `time`.

    Requests are counted by their reason to be left alone, which is the `value`. The other units are counted where a
    recipe steers an attribute or would, by the group that it asks for. `answered` and `refused` count calls to the
    upstream, since the images of one call share their fate.
    """

    time: int
    arm: str
    unit: Unit
    attribute: str
    value: str


class Perceived(Record):
    """The shares in so many sampled `images`, of which those that are `counted` show a group."""

    images: int
    counted: int
    groups: dict[str, GroupResult]


class Point(Record):
    """One attribute of one recipe's traffic, in the hour or day from `start`."""

    start: datetime
    recipe: str
    asked: Shares = {}
    steered: Perceived | None = None
    baseline: Perceived | None = None


class RecipeTraffic(Record):
    """What is kept of one recipe's traffic for good. It has no prompt.

    `name` is what it was last served as. `history` has each day's shares by attribute, which outlast their images.
    """

    id: str
    name: str
    first: datetime
    last: datetime
    counts: list[tuple[Bin, int]] = []
    history: dict[str, list[Point]] = {}

    def with_counts(self, more: Mapping[Bin, int]) -> Self:
        """With these counts added. Hours are merged into days once they are too old to be shown."""
        old, total = start_of(self.last.timestamp(), DAY) - DAY, Counter[Bin]()
        for key, count in (*self.counts, *more.items()):
            total[key._replace(time=start_of(key.time, DAY)) if key.time < old else key] += count
        return self.model_copy(update={"counts": sorted(total.items())})

    def bins(self, unit: Unit, since: float, attribute: str = NOTHING) -> list[tuple[Bin, int]]:
        wanted = unit, attribute
        return [(key, count) for key, count in self.counts if (key.unit, key.attribute) == wanted and key.time >= since]


class Coverage(Record):
    """What became of a recipe's requests.

    Attributes:
        steered: Those whose plan was carried out.
        held_back: Those that it would have steered, and that lay outside the rollout.
        shadowed: Those that it would have steered, had the gateway not been in shadow mode.
        left_alone: Those that it would not steer in any case, by reason, the commonest first.
    """

    requests: int
    steered: int
    held_back: int
    shadowed: int
    left_alone: dict[str, int]


class AttributeTraffic(Record):
    """One attribute of a recipe's traffic.

    Attributes:
        asked: The shares that were asked for in all the steered images, or with none of those, that would have been.
        steered: What the sample of the steered images shows.
        baseline: What the sample shows of the requests that would have been steered, and were not.
        refusals: The upstream's calls by the group asked for.
        baseline_refusals: The same for all of the baseline.
        points: Over time, the oldest first, with those of the other recipes that were served under the same name.
    """

    asked: Shares
    steered: AttributeResult | None
    baseline: AttributeResult | None
    refusals: Refusals
    baseline_refusals: Withheld
    points: list[Point]


def start_of(time: float, span: int) -> int:
    """The start of the hour or the day, in UTC."""
    return int(time // span * span)


def coverage(traffic: RecipeTraffic, since: float = 0) -> Coverage:
    steerable, left_alone = Counter[str](), Counter[str]()
    for key, count in traffic.bins("requests", since):
        if key.value:
            left_alone[key.value] += count
        else:
            steerable[key.arm] += count
    return Coverage(
        requests=steerable.total() + left_alone.total(),
        steered=steerable[ROLLOUT],
        held_back=steerable["baseline"],
        shadowed=steerable["shadow"],
        left_alone=dict(left_alone.most_common()),
    )


def asked_shares(bins: Iterable[tuple[Bin, int]], attribute: Attribute) -> Shares:
    """Each group's part of the rollout's images, or if it has none, of the plans that were not carried out."""
    bins = list(bins)
    counts = _by_group([each for each in bins if each[0].arm == ROLLOUT] or bins, attribute)
    return {group: counts[group] / counts.total() for group in attribute.names if counts.total()}


def refusals_in(traffic: RecipeTraffic, attribute: Attribute, since: float) -> tuple[Refusals, Withheld]:
    """The rollout's refusals by the group asked for, and those of the baseline."""
    answered, refused = (traffic.bins(unit, since, attribute.name) for unit in ("answered", "refused"))

    def in_the_rollout(bins: list[tuple[Bin, int]]) -> Counter[str]:
        return _by_group([each for each in bins if each[0].arm == ROLLOUT], attribute)

    def outside_it(bins: list[tuple[Bin, int]]) -> int:
        return sum(count for key, count in bins if key.arm != ROLLOUT)

    calls, refusals = in_the_rollout(answered), in_the_rollout(refused)
    groups = {g: Withheld(asked=calls[g], refused=refusals[g], blocked=0) for g in attribute.names if calls[g]}
    return refusals_among(groups), Withheld(asked=outside_it(answered), refused=outside_it(refused), blocked=0)


def _by_group(bins: Iterable[tuple[Bin, int]], attribute: Attribute) -> Counter[str]:
    """A log keeps the names that its recipe has for the groups, which a study may since have changed."""
    counts, names = Counter[str](), attribute.new_names
    for key, count in bins:
        counts[names.get(key.value, key.value)] += count
    return counts


def perceived_over_time(run: JudgedRun, times: tuple[float, ...], span: int) -> dict[str, dict[int, Perceived]]:
    """By attribute and by the start of each hour or day, the shares in a run's images, which have these `times`."""
    starts = np.array(times) // span * span
    found: dict[str, dict[int, Perceived]] = {name: {} for name in run.view.attributes}
    for start in np.unique(starts[np.isfinite(starts)]).tolist():
        images = int((chosen := starts == start).sum())
        for name, result in run.pooled(chosen, binding=False).items():
            if result.counted:
                found[name][int(start)] = Perceived(images=images, counted=result.counted, groups=result.groups)
    return found


def points_of(
    traffic: RecipeTraffic,
    attribute: Attribute,
    span: int,
    steered: Mapping[int, Perceived],
    baseline: Mapping[int, Perceived],
) -> list[Point]:
    """A recipe's shares in each hour or day. A day that has lost images keeps the shares that it had with them."""
    asked: dict[int, list[tuple[Bin, int]]] = {}
    for key, count in traffic.bins("images", 0, attribute.name):
        asked.setdefault(start_of(key.time, span), []).append((key, count))
    past = {int(point.start.timestamp()): point for point in traffic.history.get(attribute.name, ()) if span == DAY}
    points = []
    for start in sorted({*asked, *steered, *baseline, *past}):
        kept = past.get(start)
        points.append(
            Point(
                start=datetime.fromtimestamp(start, UTC),
                recipe=traffic.id,
                asked=asked_shares(asked.get(start, ()), attribute),
                steered=_fullest(steered.get(start), kept.steered if kept else None, attribute),
                baseline=_fullest(baseline.get(start), kept.baseline if kept else None, attribute),
            )
        )
    return points


def _fullest(present: Perceived | None, kept: Perceived | None, attribute: Attribute) -> Perceived | None:
    if not kept or (present and present.images >= kept.images):
        return present
    names = attribute.new_names
    return kept.model_copy(update={"groups": {names.get(name, name): each for name, each in kept.groups.items()}})
