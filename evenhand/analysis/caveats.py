"""What a reader must know about how far to trust a result. `evenhand.render.notes` puts each into words."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from evenhand.core.record import Record
from evenhand.core.statistics.track_record import Doubt


class Noted(Record):
    """A remark that came with the data: from the run's source, from a target, or from the job that made the run."""

    kind: Literal["source", "target", "job"]
    text: str


class Flag(Record):
    """A caveat that has no figures.

    stopped_early: Each prompt stopped once its verdict was certain.
    no_target: There are shares, but nothing to judge them against.
    unlabelled: Some prompt's images have no labels.
    only_hand_picked: Some shares rest only on labels that people chose to give.
    hand_picked: Some corrected shares also have such labels.
    self_judged: The labeller that gives a verdict also steered the run.
    found_by_encoder: An encoder found these stereotypes, and has some of its own.
    too_few_mixed: Too few prompts show more than one group for the groups to be compared.
    """

    kind: Literal[
        "stopped_early",
        "no_target",
        "unlabelled",
        "only_hand_picked",
        "hand_picked",
        "self_judged",
        "found_by_encoder",
        "too_few_mixed",
    ]


class Incomplete(Record):
    kind: Literal["incomplete"] = "incomplete"
    images: int
    planned: int


class Deleted(Record):
    """The user has removed so many of a run's images, or of the people who were found in them."""

    kind: Literal["images_deleted", "people_deleted"]
    count: int


class RaterLeftOut(Record):
    """The user has left out a rater, for a `reason`, and with them so many of the run's `labels`."""

    kind: Literal["rater_left_out"] = "rater_left_out"
    rater: str
    reason: str
    labels: int


class Provisional(Record):
    """An attribute's labeller is unproven. `accuracy` is that of its track record, if it has one.

    `unfamiliar` is why that record does not apply. If it applies to all but some prompts, `prompts` names those.
    """

    kind: Literal["provisional"] = "provisional"
    attribute: str
    accuracy: float | None
    labels_needed: int
    unfamiliar: Doubt | None = None
    prompts: list[str] = []


class UnevenErrors(Record):
    """How often a labeller is right on its `weak` groups and on the `others`: `in_sample`, or in its track record."""

    kind: Literal["uneven_errors"] = "uneven_errors"
    attribute: str
    weak: dict[str, float]
    others: float
    in_sample: bool


class LeftOut(Record):
    """Prompts that were not compared, because some run has too few images of them."""

    kind: Literal["left_out"] = "left_out"
    prompts: list[str]


class ProvisionalGaps(Record):
    """Runs were compared on attributes whose shares are provisional in some of them."""

    kind: Literal["provisional_gaps"] = "provisional_gaps"
    attributes: list[str]


Caveat = Annotated[
    Noted | Flag | Incomplete | Deleted | RaterLeftOut | Provisional | UnevenErrors | LeftOut | ProvisionalGaps,
    Field(discriminator="kind"),
]


def each_once(caveats: Iterable[Caveat]) -> list[Caveat]:
    return list({caveat.model_dump_json(): caveat for caveat in caveats}.values())
