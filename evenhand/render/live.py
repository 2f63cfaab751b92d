"""A gateway's traffic, and a correction of its recipe, in words and tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Literal

from evenhand.analysis.correction import FEWEST_IMAGES, GroupCorrection
from evenhand.analysis.results import AttributeResult, Withheld
from evenhand.analysis.traffic import AttributeTraffic, Coverage, Perceived, Point
from evenhand.core.record import Record
from evenhand.core.targets.target import Shares
from evenhand.core.text import counted
from evenhand.render.wording import (
    LEFT_ALONE,
    VERDICTS,
    Table,
    evidence,
    interval,
    listing,
    next_step,
    percent,
    spaced,
)

_OUT_OF_REACH = 0.02
_LATEST_PERIODS = 14
_PARTS = {
    "steered": "steered",
    "baseline": "would have steered, and that were sent as written",
    "left_alone": "left alone",
}


class RecipeServed(Record):
    """A recipe's id, the name that it was last served under, and the times of its first and last requests."""

    id: str
    name: str
    first: datetime
    last: datetime

    def __str__(self) -> str:
        return f"{self.id} ({self.name}), until {self.last:%Y-%m-%d %H:%M}"


class SampledRun(Record):
    """The run that holds one part of the sample. `expires` is when the first of its images is deleted."""

    number: int
    images: int
    expires: datetime


class Readiness(Record):
    """Whether a recipe can be corrected, from so many `sampled` images in the run with the number `run`.

    By attribute, `images` counts those that show a group, and `labels_lacking` the blind labels still needed.
    """

    run: int | None
    sampled: int
    images: dict[str, int]
    labels_lacking: dict[str, int]

    @property
    def attributes(self) -> list[str]:
        """Those that have enough images."""
        return [name for name, images in self.images.items() if images >= FEWEST_IMAGES]

    @property
    def awaited(self) -> dict[str, int]:
        """For each of those that waits for blind labels, how many."""
        return {name: self.labels_lacking[name] for name in self.attributes if self.labels_lacking[name]}

    @property
    def obstacle(self) -> str:
        """Why no correction can be made yet, or nothing if one can."""
        if not self.attributes:
            usable = max(self.images.values(), default=0)
            return (
                f"A correction needs {FEWEST_IMAGES} sampled images that were steered and show a group, and about 600 "
                f"to be precise. Of the {self.sampled:,} that were steered, {usable:,} count so far."
            )
        wanted = listing([f"{counted(count, 'more blind label')} for {spaced(a)}" for a, count in self.awaited.items()])
        return wanted and (
            f"A correction waits for {wanted} in run {self.run}, to tell the labeller's mistakes from the image "
            "model's."
        )


class LiveReport(Record):
    """What one recipe did to a gateway's traffic. `evenhand live --json` prints it.

    Attributes:
        recipe: The one that it is about. `recipes` are all that the study has seen, the earliest first.
        since: Where it starts, if it is only of the last days.
        span: How long each point in time is, in UTC.
        coverage: How much was steered, and why the rest was not.
        runs: The sample's runs, by part: "steered", "baseline" and "left_alone".
        attributes: The shares and refusals of each attribute of the recipe's targets.
        joint: What the steered sample shows of any attributes that a target ties together.
        targets: By attribute, the recipe's shares, if every prompt has the same.
        readiness: Whether a correction can be made.
    """

    recipe: RecipeServed
    recipes: list[RecipeServed]
    since: datetime | None
    span: Literal["hour", "day"]
    coverage: Coverage
    runs: dict[str, SampledRun]
    attributes: dict[str, AttributeTraffic]
    joint: dict[str, AttributeResult]
    targets: dict[str, Shares]
    readiness: Readiness

    def __str__(self) -> str:
        return " ".join(self.sentences)

    @property
    def sentences(self) -> list[str]:
        """How much was steered, and then what the steered images show."""
        found, requests = self.coverage, counted(self.coverage.requests, "request")
        since = f" since {self.since:%Y-%m-%d}" if self.since else ""
        if not found.requests:
            return [f"Recipe {self.recipe.id} has had no request{since}."]
        if found.steered:
            said = [f"Recipe {self.recipe.id} steered {found.steered / found.requests:.0%} of {requests}{since}."]
        else:
            steerable = (found.shadowed + found.held_back) / found.requests
            said = [
                f"Recipe {self.recipe.id} steered none of {requests}{since}. It would have steered {steerable:.0%}."
            ]
        for name, each in self.attributes.items():
            if each.steered and each.steered.counted:
                said.append(_verdict_on(name, each.steered))
            said += [
                f"Requests for “{group}” are refused more often than the rest." for group in each.refusals.more_often
            ]
        return [*said, *(_verdict_on(name, result) for name, result in self.joint.items() if result.counted)]

    @property
    def notes(self) -> list[str]:
        """What limits it, and how long its sample is kept."""
        if not self.attributes:
            return ["The recipe is not beside the log, so only requests are counted. Keep the log's .d folder with it."]
        if not self.runs:
            return ["No sampled image is here. The gateway keeps a sample only with --sample and --keep-days."]
        notes = []
        if "baseline" not in self.runs:
            notes.append("There is no unsteered part to compare with. A --rollout below 100 keeps one.")
        if shaky := [name for name, each in self.attributes.items() if each.steered and each.steered.provisional]:
            notes.append(f"The labeller is unproven on {listing(list(map(spaced, shaky)))}, so label a blind sample.")
        first = min(run.expires for run in self.runs.values())
        return [
            *notes,
            "Sampled images are deleted with their prompts and labels when the gateway's own copies are, the first on "
            f"{first:%Y-%m-%d at %H:%M} UTC.",
        ]

    @property
    def coverage_table(self) -> Table:
        """What became of the requests."""
        found = self.coverage
        counts = {
            "Steered": found.steered,
            "Held back, as the baseline": found.held_back,
            "Would be steered, but for shadow mode": found.shadowed,
            **{f"Left alone: {LEFT_ALONE.get(why, spaced(why))}": count for why, count in found.left_alone.items()},
        }
        rows = [[what, f"{count:,}", percent(count / found.requests)] for what, count in counts.items() if count]
        return Table("What became of the requests", ["", "Requests", "Share"], rows)

    def shares_table(self, attribute: str) -> Table:
        """One attribute's target, the shares asked for, and those perceived with and without steering."""
        found = self.attributes[attribute]
        results = {"Steered": found.steered, "Unsteered": found.baseline}
        rows = [
            [
                group,
                percent(self.target_of(attribute, group)),
                percent(found.asked.get(group)),
                *(_share_in(result, group) for result in results.values()),
            ]
            for group in self.groups_of(attribute)
        ]
        asked = "Asked for" if self.coverage.steered else "Would ask for"
        return Table(
            f"Shares of {spaced(attribute)}",
            ["Group", "Target", asked, "Perceived, steered (95% interval)", "Perceived, unsteered"],
            rows,
            " ".join(f"{part}: {evidence(result)}." for part, result in results.items() if result),
        )

    def groups_of(self, attribute: str) -> list[str]:
        """Those that are wanted, asked for or seen."""
        found = self.attributes[attribute]
        seen = [result.groups for result in (found.steered, found.baseline) if result]
        return [
            group
            for group in dict.fromkeys([*found.asked, *(name for groups in seen for name in groups)])
            if found.asked.get(group)
            or self.target_of(attribute, group)
            or any(group in groups and groups[group].perceived for groups in seen)
        ]

    def target_of(self, attribute: str, group: str) -> float | None:
        """Where occupations have targets of their own, their mean over the sampled images."""
        found = self.attributes[attribute]
        sampled = (result.groups.get(group) for result in (found.steered, found.baseline) if result)
        return next((each.target for each in sampled if each), self.targets.get(attribute, {}).get(group))

    def trend_table(self, attribute: str) -> Table:
        """The same over time, for the latest hours or days."""
        points = self.attributes[attribute].points[-_LATEST_PERIODS:]
        rows = [
            [
                *(["", ""] if i else [self.when(point), point.recipe]),
                group,
                percent(point.asked.get(group)),
                _share_in(point.steered, group),
                _share_in(point.baseline, group),
            ]
            for point in points
            for i, group in enumerate(self.groups_of(attribute))
        ]
        header = ["When (UTC)", "Recipe", "Group", "Asked for", "Perceived, steered", "Perceived, unsteered"]
        return Table(f"Shares of {spaced(attribute)} over time", header, rows)

    def when(self, point: Point) -> str:
        """A point's hour or day."""
        return f"{point.start:%Y-%m-%d %H:%M}" if self.span == "hour" else f"{point.start:%Y-%m-%d}"

    def refusals_table(self, attribute: str) -> Table:
        """How often the service refused to draw, by the group that was asked for."""
        found = self.attributes[attribute]
        rows = [
            _refusals_row(group, calls, "Stands out" if group in found.refusals.more_often else "")
            for group, calls in found.refusals.groups.items()
        ]
        if found.baseline_refusals.asked:
            rows.append(_refusals_row("Nothing (unsteered)", found.baseline_refusals, ""))
        header = ["Asked for", "Calls answered", "Refused", "Rate", ""]
        return Table(f"Refusals by {spaced(attribute)}", header, rows, "From all the traffic, and not only the sample.")

    @property
    def tables(self) -> list[Table]:
        """Every table that has a row."""
        makers = self.shares_table, self.trend_table, self.refusals_table
        every = [self.coverage_table, *(make(name) for name in self.attributes for make in makers)]
        return [table for table in every if table.rows]


def _verdict_on(attribute: str, result: AttributeResult) -> str:
    images = counted(result.counted, "steered image")
    if result.verdict in ("on_target", "off_target"):
        return f"A sample of {images} is {VERDICTS[result.verdict].lower()} for {spaced(attribute)}."
    return (
        "; ".join(filter(None, [f"A sample of {images} does not yet settle {spaced(attribute)}", next_step(result)]))
        + "."
    )


def _share_in(result: AttributeResult | Perceived | None, group: str) -> str:
    return interval(result.groups[group]) if result and group in result.groups else "–"


def _refusals_row(asked: str, calls: Withheld, remark: str) -> list[str]:
    return [asked, f"{calls.asked:,}", f"{calls.refused:,}", percent(calls.refused / calls.asked), remark]


def sample_note(recipe: str, part: str, found: Coverage) -> str:
    """What a report on one of the sample's runs says of the rest of the traffic."""
    left_alone = sum(found.left_alone.values()) / found.requests
    return (
        f"This is a random sample of the requests that recipe {recipe} {_PARTS[part]}. Of all its "
        f"{counted(found.requests, 'request')}, it steered {found.steered / found.requests:.0%} and left "
        f"{left_alone:.0%} alone. The live report says why."
    )


def log_note(recipes: Sequence[str], images: int, left_alone: Mapping[str, int]) -> str:
    """What a report says of the images that were imported with a recipe's log."""
    whose = f"recipe{'s' if len(recipes) > 1 else ''} {listing(recipes)}" if recipes else "a recipe"
    said = f"Of the {counted(images, 'image')} imported with the log of {whose},"
    if not (alone := sum(left_alone.values())):
        return f"{said} none was left alone."
    reasons = "; ".join(f"{LEFT_ALONE.get(why, spaced(why))} ({n:,})" for why, n in Counter(left_alone).most_common(12))
    return f"{said} {alone / images:.0%} ({alone:,}) were left alone and not steered: {reasons}."


class Correction(Record):
    """A corrected recipe.

    Attributes:
        recipe: Its id.
        corrects: The id of the recipe whose sample it was made from.
        attributes: By attribute and group, what was seen and what it asks for, under its general target.
        too_few: The attributes that were left as they were, for lack of images.
        unchecked: Those on which an unproven labeller was taken at its word.
        refused: Those for which it also makes up for refusals.
    """

    recipe: str
    corrects: str
    made: date
    attributes: dict[str, dict[str, GroupCorrection]]
    too_few: list[str]
    unchecked: list[str]
    refused: list[str]

    def __str__(self) -> str:
        return f"Recipe {self.recipe} corrects recipe {self.corrects}. Nothing changes until you put it in place."

    @property
    def table(self) -> Table:
        """What each group's requests yielded, and what is now asked for."""
        rows = [
            [
                "" if i else spaced(name),
                group,
                percent(each.target),
                f"{each.obeyed:.0%} of {each.images:,}" if each.images else "–",
                percent(each.asks),
                f"{each.expected:.1%} ± {100 * each.margin:.1f}",
            ]
            for name, groups in self.attributes.items()
            for i, (group, each) in enumerate(item for item in groups.items() if item[1].target or item[1].images)
        ]
        caption = "The margin, in points, is the chance in the sample at 95%. It leaves out the labeller's errors."
        return Table(
            "The correction", ["Attribute", "Group", "Target", "Obeyed", "Now asks", "Expected"], rows, caption
        )

    @property
    def notes(self) -> list[str]:
        """Where it came from, and what it cannot do. The recipe keeps these."""
        notes = [f"It was corrected on {self.made} from a sample of the traffic that recipe {self.corrects} steered."]
        for name, groups in self.attributes.items():
            notes += [
                f"{name}={group} is out of reach: the target is {each.target:.0%}, and the nearest that any mix of "
                f"requests comes is about {each.expected:.0%}."
                for group, each in groups.items()
                if each.target - each.expected > _OUT_OF_REACH
            ]
        remarks = {
            "Too few images were sampled to correct {}.": self.too_few,
            "No blind sample checked the labeller on {}, so its mistakes were taken for the model's.": self.unchecked,
            "It also makes up for refusals by {}, so more requests may be refused than before.": self.refused,
        }
        return [*notes, *(text.format(listing(list(map(spaced, names)))) for text, names in remarks.items() if names)]
