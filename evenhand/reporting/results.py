"""The shape of a report. `evenhand report --json` prints exactly this."""

from typing import Literal

from evenhand.core.estimation.track_record import TrackRecord
from evenhand.core.estimation.verdicts import Needed, Verdict
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.presets import Models
from evenhand.core.record import Record

Basis = Literal["human", "corrected", "sample", "uncorrected", "hand_picked", "unlabelled"]


class GroupResult(Record):
    """`prompted` is the share of all images whose prompt asked for the group, and `pushed` got its direction."""

    target: float | None
    prompted: float | None
    pushed: float | None
    perceived: float | None
    low: float | None
    high: float | None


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


class PromptResult(Record):
    """Intersections are keyed as `ethnicity&gender`. They bind the verdict only where the target is joint."""

    prompt: str
    images: int
    target_source: str
    joint_target: bool
    attributes: dict[str, AttributeResult]
    intersections: dict[str, AttributeResult]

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
    """`overall` pools the prompts, which hides opposite biases, so it has no verdict of its own.

    `labellers` are by attribute, and `labeller` is the one that the most attributes use. `confusion` is by labeller,
    attribute, the people's label and the labeller's.
    """

    study: str
    run: int
    title: str
    method: str
    created: str
    models: Models | None
    versions: dict[str, str]
    labeller: AnyLabeller | None
    labellers: dict[str, LabellerResult]
    tolerance: float
    images: int
    planned: int
    notes: list[str]
    target_notes: list[str]
    prompts: list[PromptResult]
    overall: dict[str, dict[str, GroupResult]]
    obedience: dict[str, dict[str, Obedience]]
    confusion: dict[str, dict[str, dict[str, dict[str, int]]]]
    agreement: dict[str, Agreement]

    @property
    def on_target(self) -> bool:
        """Whether some prompt was judged, and every applicable one is on target."""
        return {verdict for prompt in self.prompts for verdict in prompt.verdicts} == {"on_target"}

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for prompt in self.prompts for name in prompt.attributes))
