"""From a run's labels to the evidence that steering by images rests on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.core.errors import NeedsLabels
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.mix import LEAVE, Response
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.response import likely_truth, response_table
from evenhand.core.targets.attributes import Attribute

BLIND_LABELS_FOR_ETHNICITY = 40
_PRIOR_IMAGES = 2.0
_OBEYED_AT_FIRST = 0.95


@dataclass(frozen=True)
class Evidence:
    """One attribute over a run. `used` indexes `arms` per image; `truth` is as `likely_truth` gives it.

    `steered` marks the images of prompts on which the attribute is open: the others say nothing about the arms.
    """

    groups: Sequence[str]
    arms: Sequence[str]
    used: np.ndarray
    truth: np.ndarray
    steered: np.ndarray

    def response(self, rows: np.ndarray | None, borrowed: float) -> Response:
        """For one prompt's rows, leaning on the other prompts as on `borrowed` images; with no rows, for all."""
        even = np.r_[np.full(len(self.groups), 1 / len(self.groups)), 0]
        obeyed = [np.r_[[group == arm for group in self.groups], 0] for arm in self.arms]
        prior = np.array(
            [_OBEYED_AT_FIRST * hit + (1 - _OBEYED_AT_FIRST) * even if hit.any() else even for hit in obeyed]
        )
        others = self.steered.copy()
        if rows is not None:
            others[rows] = False
        table = response_table(self.used[others], self.truth[others], prior, _PRIOR_IMAGES)
        if rows is not None:
            weight = _PRIOR_IMAGES + np.bincount(self.used[others], minlength=len(self.arms)).clip(max=borrowed)
            table = response_table(self.used[rows], self.truth[rows], table, weight[:, None])
        return Response.of(self.arms, self.groups, table)


class OpenAttribute(NamedTuple):
    """An attribute, the prompts on which it may be steered, and the groups that any of their targets wants."""

    attribute: Attribute
    prompts: list[ParsedPrompt]
    wanted: list[str]


def open_attributes(prompts: Sequence[ParsedPrompt]) -> dict[str, OpenAttribute]:
    found = {}
    for name in dict.fromkeys(name for prompt in prompts for name in prompt.open):
        own = [prompt for prompt in prompts if name in prompt.open]
        attribute = own[0].target.attribute(name)
        wanted = [group for group in attribute.names if any(p.target.shares[name].get(group) for p in own)]
        found[name] = OpenAttribute(attribute, own, wanted)
    return found


class AttributeLabels(NamedTuple):
    """One attribute's labels in a run. `earlier` is the blind sample of other runs by the same model, if any."""

    groups: list[str]
    seen: Observations
    earlier: Observations | None

    @property
    def blind_labels(self) -> int:
        return int(self.seen.random.sum()) + (int((self.earlier.machine != NONE).sum()) if self.earlier else 0)


@dataclass(frozen=True)
class RunLabels:
    """A run's labels so far. `rows_of` gives each prompt's images, and `usable` counts those that a rater can see."""

    run: int
    rows_of: Mapping[str, np.ndarray]
    usable: int
    attributes: dict[str, AttributeLabels]

    @property
    def lacks_blind_sample(self) -> bool:
        """Captions are often wrong on ethnicity, so it is steered only once people have checked the labeller."""
        return "ethnicity" in self.attributes and self.attributes["ethnicity"].blind_labels < BLIND_LABELS_FOR_ETHNICITY

    def require_blind_sample(self) -> None:
        """Raise NeedsLabels if there are images that people must label before the steering goes on."""
        if not self.lacks_blind_sample:
            return
        missing = min(BLIND_LABELS_FOR_ETHNICITY, self.usable) - self.attributes["ethnicity"].blind_labels
        if missing > 0:
            raise NeedsLabels(
                f"Ethnicity is never steered on a machine's word alone. In the Label tab, give run {self.run} "
                f"{missing} more blind labels for ethnicity, then resume the job."
            )

    def evidence(
        self, prompts: Sequence[ParsedPrompt], means: Mapping[str, Iterable[str]] | None
    ) -> dict[str, Evidence]:
        """For each open attribute. `means` lists the groups that can be steered to, and None asks by descriptors."""
        evidence = {}
        for name, (attribute, own, wanted) in open_attributes(prompts).items():
            groups, seen, earlier = self.attributes[name]
            if means is None:
                arms = list(dict.fromkeys(group if attribute.group(group).descriptor else LEAVE for group in wanted))
            else:
                arms = [LEAVE, *means.get(name, ())]
            arm_of_group = np.array([arms.index(group) if group in arms else 0 for group in [*groups, LEAVE]])
            steered = np.zeros(len(seen), dtype=bool)
            steered[np.concatenate([self.rows_of[prompt.text] for prompt in own])] = True
            truth = likely_truth(seen, earlier) if len(seen) else np.zeros((0, len(groups) + 1))
            evidence[name] = Evidence(groups, arms, arm_of_group[seen.asked], truth, steered)
        return evidence
