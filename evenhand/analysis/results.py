"""The shape of a run's results. `evenhand report --json` prints a `RunResult`, with its caveats also as `notes`."""

from collections import Counter
from typing import Literal

from evenhand.analysis.caveats import Caveat
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.record import Record
from evenhand.core.sources.base import AnySource
from evenhand.core.statistics.gaps import Gap
from evenhand.core.statistics.track_record import Doubt, TrackRecord
from evenhand.core.statistics.verdicts import Needed, Verdict

Status = Literal["complete", "running", "stopped"]
Basis = Literal["human", "corrected", "sample", "uncorrected", "hand_picked", "unlabelled"]
Confusion = dict[str, dict[str, int]]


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


class Counts(Record):
    """A prompt's labels as they were given, from which gaps are found.

    `groups` counts the images of each group, and `by_machine` is the part of those that no person has labelled, each
    weighted by its risk of an error. The `excluded` images should have shown a group and do not, or have no label. So
    many of them are `hidden`: they could be of any group, because the labeller's record does not account for them.
    """

    groups: dict[str, int]
    by_machine: float
    excluded: float
    hidden: float

    @property
    def hidden_part(self) -> float:
        """The hidden images, as a part of those that show a group or could."""
        return self.hidden / (self.hidden + sum(self.groups.values())) if self.hidden else 0.0


class AttributeResult(Record):
    """One attribute of one prompt.

    `reason` is why the prompt's words are left alone. `unjudged` is why it has no verdict whatever its shares:
    `named`, `historical`, `stated`, `shows_nobody` or `mostly_excluded`. `provisional` shares come from a labeller
    that neither a good record nor a blind sample has proved. `counted` images show a group, `sample` have a blind
    label, and `hand_picked` another human label. `monk` counts the measured skin tones by step of the Monk scale.

    With `held_by_excluded`, the verdict is open because the excluded images could overturn it. A run that stopped early
    has `first_counts`, of the images that were drawn before any was looked at.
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
    held_by_excluded: bool
    counts: Counts
    first_counts: Counts | None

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


class CoOccurrence(Record):
    """Who appears with whom, over the `images` with two or more people who show a group.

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
    that is `in_a_set` has its figures, but the set's verdict counts in place of its own, and the set's result has
    its `set_name`.

    Where everyone in an image counts, its shares are of so many `people`, and `company` has their co-occurrence, by
    attribute.
    """

    prompt: str
    subject: str | None
    images: int
    target_source: str
    joint_target: bool
    attributes: dict[str, AttributeResult]
    intersections: dict[str, AttributeResult]
    in_a_set: bool = False
    set_name: str | None = None
    people: int | None = None
    company: dict[str, CoOccurrence] = {}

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
    more blind labels, over the whole run, would settle the verdicts that need no more images. `unfamiliar` is why
    its record does not apply to this run: the "images" are unlike the record's, or its "scores" are less decided.
    """

    id: str
    options: AnyLabeller
    record: TrackRecord | None
    sample: TrackRecord | None
    weak_groups: list[str]
    weak_in_sample: bool
    labels_needed: int
    unfamiliar: Doubt | None = None


class SampleProgress(Record):
    """How far one attribute's blind sample has come.

    Attributes:
        given: How many subjects have a blind label.
        more: About how many more are worth giving, which is 0 once there are enough.
        to_settle: About how many more would settle the verdicts that need no more images.
        open_verdicts: How many of the verdicts that bear on the attribute are open.
    """

    given: int = 0
    more: int = 0
    to_settle: int = 0
    open_verdicts: int = 0

    @property
    def enough(self) -> bool:
        return not self.more


class LabellerErrors(Record):
    """The evidence on a labeller's errors: images by true group and then by its label, in the order of `groups`.

    `record` is as much of its track record as may be relied on. No check passes until there are `labels_awaited` more
    blind labels, which is above 0 where the record is not of images like these.
    """

    labeller: str
    groups: list[str]
    record: list[list[float]]
    sample: list[list[float]]
    labels_awaited: int = 0


class PromptGap(Record):
    """One attribute of one prompt. `group` is the furthest below its target, and `gap` the largest miss of any group.

    `images` counts those that show a group. With none, it has no `gap` and no `perceived` share.
    """

    prompt: str
    attribute: str
    gap: float | None
    group: str
    perceived: float | None
    target: float
    images: int
    excluded: int
    shares: dict[str, float | None]
    targets: dict[str, float]


class RunGap(Gap):
    """A run's gap over so many `prompts` and `images`: the root mean square of its attributes' gaps.

    A joint target is one more attribute, named as `ethnicity&gender`. Only a comparison fills in `cells`.
    """

    prompts: int
    images: int
    by_attribute: dict[str, Gap]
    cells: list[PromptGap] = []


class RunHeader(Record):
    """Which run a result is of. `method` is "imported" for images made elsewhere, which have no `models` or `seed`."""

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


class RunResult(RunHeader):
    """A run's shares, intervals and verdicts, for each of its `prompts`.

    `overall` pools the prompts, which hides opposite biases, so it has no verdict of its own. `labellers` are by
    attribute, and `labeller` is the one that the most attributes use. `confusion` is by labeller, attribute, the
    people's label and the labeller's. `first_names` are those of renamed groups, by attribute and present name, by
    which the groups are known in a comparison with another study or a saved report. `gap` says how far the whole run
    is from its target, and `errors` has what it allows for of each attribute's labeller. `blind_samples` says by
    attribute whether there are enough blind labels.
    """

    labeller: AnyLabeller | None
    labellers: dict[str, LabellerResult]
    tolerance: float
    images: int
    planned: int
    caveats: list[Caveat]
    until_settled: bool
    thin: bool = False  # its prompts stopped together, once its gap was precise enough
    prompts: list[PromptResult]
    sets: list[PromptResult]
    overall: dict[str, dict[str, GroupResult]]
    obedience: dict[str, dict[str, Obedience]]
    refusals: dict[str, Refusals]
    confusion: dict[str, dict[str, Confusion]]
    agreement: dict[str, Agreement]
    first_names: dict[str, dict[str, str]] = {}
    errors: dict[str, LabellerErrors] = {}
    blind_samples: dict[str, SampleProgress] = {}
    gap: RunGap | None = None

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
