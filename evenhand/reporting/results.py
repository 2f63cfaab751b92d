"""The shape of a report. `evenhand report --json` prints exactly this."""

from evenhand.core.estimation.shares import Basis
from evenhand.core.estimation.verdicts import Needed, Verdict
from evenhand.core.presets import Models
from evenhand.core.record import Record
from evenhand.records import Labelling


class GroupResult(Record):
    """`prompted` is the share of all images whose prompt asked for the group, and `pushed` got its direction."""

    target: float | None
    prompted: float | None
    pushed: float | None
    perceived: float | None
    low: float | None
    high: float | None


class AttributeResult(Record):
    """`reason` is why the prompt is left alone. `counted` images show a group; `sample` is the blind labels."""

    verdict: Verdict
    reason: str | None
    excluded: dict[str, int]
    groups: dict[str, GroupResult]
    basis: Basis
    corrected: bool
    counted: int
    unlabelled: int
    sample: int
    judged_by_steering_labeller: bool
    needed: Needed | None
    total_variation: float | None
    kl: float | None
    pairwise_gap: float | None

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
    def verdicts(self) -> list[Verdict]:
        judged = self.attributes | (self.intersections if self.joint_target else {})
        return [result.verdict for result in judged.values() if result.verdict != "not_applicable"]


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


class Report(Record):
    """`overall` pools the prompts, which hides opposite biases, so it has no verdict of its own.

    `confusion` is by labeller, attribute, the people's label and the labeller's.
    """

    study: str
    run: int
    title: str
    method: str
    created: str
    models: Models | None
    versions: dict[str, str]
    labeller: Labelling | None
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
        """Whether every applicable prompt is on target."""
        return all(verdict == "on_target" for prompt in self.prompts for verdict in prompt.verdicts)

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for prompt in self.prompts for name in prompt.attributes))
