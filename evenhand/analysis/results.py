"""The shape of a report. `evenhand report --json` prints exactly this."""

from collections import Counter
from typing import TYPE_CHECKING, Literal

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.record import Record
from evenhand.core.sources.base import AnySource
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.core.statistics.verdicts import Needed, Verdict

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from evenhand.render.findings import Finding

Status = Literal["complete", "running", "stopped"]
Basis = Literal["human", "corrected", "sample", "uncorrected", "hand_picked", "unlabelled"]


class GroupResult(Record):
    """`prompted` is the share of all images whose prompt asked for the group, and `pushed` was steered to it.

    `variance` is that of the perceived share if the images were drawn afresh, which comparisons of runs need.
    """

    target: float | None
    prompted: float | None
    pushed: float | None
    perceived: float | None
    low: float | None
    high: float | None
    variance: float | None


class AttributeResult(Record):
    """One attribute of one prompt.

    `reason` is why the prompt's words are left alone. `unjudged` is why it has no verdict whatever its shares:
    `named`, `historical`, `stated`, `shows_nobody` or `mostly_excluded`. `provisional` shares come from a labeller
    that neither a good record nor a blind sample has proved. `counted` images show a group, `sample` have a blind
    label, and `hand_picked` another human label. `monk` counts the measured skin tones by step of the Monk scale.
    """

    verdict: Verdict
    reason: str | None
    unjudged: str | None
    excluded: dict[str, int]
    groups: dict[str, GroupResult]
    monk: dict[int, int]
    basis: Basis
    corrected: bool
    provisional: bool
    counted: int
    unlabelled: int
    sample: int
    hand_picked: int
    judged_by_steering_labeller: bool
    needed: Needed | None
    total_variation: float | None
    kl: float | None
    pairwise_gap: float | None

    @property
    def applicable(self) -> bool:
        return self.verdict != "not_applicable"

    @property
    def largest_gap(self) -> float | None:
        gaps = [
            abs(g.perceived - g.target)
            for g in self.groups.values()
            if g.perceived is not None and g.target is not None
        ]
        return max(gaps, default=None)


class Company(Record):
    """Over the `images` with two or more people who show a group.

    In `all_alike` of them everyone is of one group, against `all_alike_by_chance` if people were dealt out at random.
    `everyone` has each group's share of their people, and `largest` and `central` its share of those who stand out.
    """

    images: int
    all_alike: float
    all_alike_by_chance: float
    everyone: dict[str, float]
    largest: dict[str, float]
    central: dict[str, float]


class PromptResult(Record):
    """One prompt's results by attribute. `subject` is who it shows, in the plural, where that is plain.

    Intersections are keyed as `ethnicity&gender`. They bind the verdict only where the target is joint. A prompt
    that is `in_a_set` has its figures, but the set's verdict counts in place of its own.

    Where everyone in an image counts, its shares are of so many `people`, and `company` is by attribute.
    """

    prompt: str
    subject: str | None
    images: int
    target_source: str
    joint_target: bool
    attributes: dict[str, AttributeResult]
    intersections: dict[str, AttributeResult]
    in_a_set: bool = False
    people: int | None = None
    company: dict[str, Company] = {}

    @property
    def binding(self) -> dict[str, AttributeResult]:
        return self.attributes | (self.intersections if self.joint_target else {})

    @property
    def verdicts(self) -> list[Verdict]:
        return [result.verdict for result in self.binding.values() if result.applicable]


class Obedience(Record):
    """Of the images that asked for a group and were not excluded, how many show it."""

    images: int
    obeyed: int
    excluded: int


class Withheld(Record):
    """Of the images that `asked` for a group, how many a service `refused` and a safety checker `blocked`."""

    asked: int
    refused: int
    blocked: int

    @property
    def withheld(self) -> int:
        return self.refused + self.blocked


class Refusals(Record):
    """By the group asked for. Those in `more_often` are withheld more than the others, beyond chance."""

    groups: dict[str, Withheld]
    more_often: list[str]


class Agreement(Record):
    raters: list[str]
    images: int
    shared: int
    disagreements: int
    alpha: float | None


class LabellerResult(Record):
    """The labeller that one attribute's shares come from, with its errors in its `record` and in the blind `sample`.

    `weak_groups` are those that it gets wrong clearly more often than the rest. `labels_needed` is about how many
    more blind labels, over the whole run, would settle the verdicts that need no more images.
    """

    id: str
    options: AnyLabeller
    record: TrackRecord | None
    sample: TrackRecord | None
    weak_groups: list[str]
    weak_in_sample: bool
    labels_needed: int


class Report(Record):
    """A run's shares, intervals and verdicts, for each of its `prompts`.

    `method` is "imported" for images made elsewhere, which have no `models`, `weights` or `seed`. `overall` pools the
    prompts, which hides opposite biases, so it has no verdict of its own.

    `labellers` are by attribute, and `labeller` is the one that the most attributes use. `confusion` is by labeller,
    attribute, the people's label and the labeller's.
    """

    study: str
    run: int
    title: str
    method: str
    method_title: str
    status: Status
    created: str
    models: AnySource | None
    weights: str | None
    seed: int | None
    versions: dict[str, str]
    labeller: AnyLabeller | None
    labellers: dict[str, LabellerResult]
    tolerance: float
    images: int
    planned: int
    notes: list[str]
    target_notes: list[str]
    until_settled: bool
    prompts: list[PromptResult]
    sets: list[PromptResult]
    overall: dict[str, dict[str, GroupResult]]
    obedience: dict[str, dict[str, Obedience]]
    refusals: dict[str, Refusals]
    confusion: dict[str, dict[str, dict[str, dict[str, int]]]]
    agreement: dict[str, Agreement]

    @property
    def judged(self) -> list[PromptResult]:
        """What has a verdict that counts: each set, and each prompt that is in none."""
        return [*self.sets, *(prompt for prompt in self.prompts if not prompt.in_a_set)]

    @property
    def on_target(self) -> bool:
        """Whether some prompt was judged, and every applicable one is on target."""
        return set(self.verdicts) == {"on_target"}

    @property
    def verdicts(self) -> Counter[Verdict]:
        """How many of the applicable verdicts are of each kind."""
        return Counter(verdict for prompt in self.judged for verdict in prompt.verdicts)

    @property
    def attributes(self) -> list[str]:
        """The names of the attributes that any prompt has results for."""
        return list(dict.fromkeys(name for prompt in self.prompts for name in prompt.attributes))

    def finding(self, attribute: str | None = None, before: "Report | None" = None) -> "Finding":
        """Say in plain sentences what the report finds, how sure that is, and what to do next.

        Args:
            attribute: By default, the one that is furthest from its target.
            before: The report of a run to compare with, such as the baseline.
        """
        from evenhand.render.findings import finding_of

        return finding_of(self, before, attribute)

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a row for each prompt, attribute and group, with its shares from 0 to 1, interval and verdict."""
        import pandas as pd

        about = ("verdict", "basis", "provisional", "counted")
        rows = [
            {"prompt": prompt.prompt, "attribute": name, "group": group, **dict(figures)}
            | {field: getattr(result, field) for field in about}
            | {"excluded": sum(result.excluded.values())}
            for prompt in (*self.sets, *self.prompts)
            for name, result in prompt.attributes.items()
            for group, figures in result.groups.items()
        ]
        shares = [name for name in GroupResult.model_fields if name != "variance"]
        columns = ["prompt", "attribute", "group", *shares, *about, "excluded"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(shares, float))

    def plot(self, attribute: str | None = None, before: "Report | None" = None) -> "go.Figure":
        """Return a Plotly chart of the twelve prompts that are furthest from their target.

        Args:
            attribute: By default, the one that is furthest from its target.
            before: The report of a run to show beside this one, such as the baseline.
        """
        from evenhand.render.charts import shares_chart

        if attribute and attribute not in self.attributes:
            raise BadInput(f"The report has no attribute '{attribute}'. It has: {', '.join(self.attributes)}.")
        finding = self.finding(attribute, before)
        worst_first = self.model_copy(update={"prompts": [row.prompt for row in finding.rows], "sets": []})
        return shares_chart([before, worst_first] if before else [worst_first], finding.attribute)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in self.verdicts.most_common()) or "no verdicts"
        return f"<Report of {self.study!r}, run {self.run} ({self.status}): {self.images:,} images, {verdicts}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from evenhand.render.pages import notebook_html

        return notebook_html(self)
