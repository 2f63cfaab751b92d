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
from evenhand.core.text import counted

BLIND_LABELS = 60  # what steering asks for, of each attribute on which its labeller is unproven
_PRIOR_IMAGES = 2.0
_OBEYED_AT_FIRST = 0.95


@dataclass(frozen=True)
class Evidence:
    """One attribute over a run. `used` is as `response_table` takes it, and `truth` as `likely_truth` gives it.

    `steered` marks the subjects of prompts on which the attribute is open: the others say nothing about the arms.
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
            weight = _PRIOR_IMAGES + self.used[others].sum(axis=0).clip(max=borrowed)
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
    """One attribute's labels in a run.

    `earlier` is the blind sample of other runs by the same model, with the group that each image `asked` for only if
    that was asked in the same way as here. `good_record` is the labeller's track record, and None if it is unproven.
    Where images ask for several people, `requests` has each subject's `requests_of`.
    """

    groups: list[str]
    seen: Observations
    earlier: Observations | None = None
    good_record: np.ndarray | None = None
    requests: np.ndarray | None = None

    def blind_labels(self, wanted: Iterable[str]) -> int:
        """How many there are to steer by. Earlier runs count only if they asked for all the `wanted` groups.

        A baseline's sample does not: it holds few images of the groups that steering is about to ask for.
        """
        asked = [] if self.earlier is None else self.earlier.asked[self.earlier.machine != NONE].tolist()
        covered = {self.groups.index(group) for group in wanted} <= set(asked)
        return int(self.seen.random.sum()) + (len(asked) - asked.count(NONE) if covered else 0)


@dataclass(frozen=True)
class RunLabels:
    """A run's labels so far. `visible` marks the subjects that a rater can see.

    `rows_of` gives the subjects that each prompt's shares count: its images' main people, or everyone in them.
    """

    run: int
    rows_of: Mapping[str, np.ndarray]
    visible: np.ndarray
    attributes: dict[str, AttributeLabels]

    def labels_lacking(self, prompts: Sequence[ParsedPrompt], sample: int) -> dict[str, int]:
        """For each attribute on which the labeller is unproven, by how many blind labels it falls short of `sample`."""
        lacking = {}
        for name, (attribute, _, wanted) in open_attributes(prompts).items():
            labels = self.attributes[name]
            given = labels.blind_labels(group for group in wanted if attribute.group(group).descriptor)
            if labels.good_record is None and given < sample:
                lacking[name] = sample - given
        return lacking

    def require_blind_sample(self, prompts: Sequence[ParsedPrompt], sample: int) -> None:
        """Raise NeedsLabels, once there are images for a `sample`, if people must check the labeller on them.

        An unproven labeller's errors look just like a model that disobeys, and steering would make up for both. Where
        it saw what was asked for in all those images, there is neither, and nobody need check.
        """
        if self.visible.sum() < sample:
            return
        opened, needed = open_attributes(prompts), {}
        for name, count in self.labels_lacking(prompts, sample).items():
            first = self.attributes[name].seen[self._steered(opened[name].prompts) & self.visible][:sample]
            if (first.machine != first.asked).any():
                needed[name] = count
        if needed:
            wanted = " and ".join(f"{counted(n, 'blind label')} for {name}" for name, n in needed.items())
            raise NeedsLabels(
                f"Run {self.run} waits for {wanted}, to tell the labeller's mistakes from the image model's. "
                "Give them in the dashboard's Label tab, and then resume the job.",
                needed,
            )

    def _steered(self, prompts: Sequence[ParsedPrompt]) -> np.ndarray:
        steered = np.zeros(len(self.visible), dtype=bool)
        steered[np.concatenate([self.rows_of[prompt.text] for prompt in prompts])] = True
        return steered

    def evidence(
        self, prompts: Sequence[ParsedPrompt], means: Mapping[str, Iterable[str]] | None
    ) -> dict[str, Evidence]:
        """For each open attribute. `means` lists the groups that can be steered to, and None asks by descriptors."""
        evidence = {}
        for name, (attribute, own, wanted) in open_attributes(prompts).items():
            groups, seen, earlier, record, requests = self.attributes[name]
            if means is None:
                arms = list(dict.fromkeys(group if attribute.group(group).descriptor else LEAVE for group in wanted))
            else:
                arms = [LEAVE, *means.get(name, ())]
            arm_of_group = np.array([arms.index(group) if group in arms else 0 for group in [*groups, LEAVE]])
            truth = likely_truth(seen, earlier, record) if len(seen) else np.zeros((0, len(groups) + 1))
            requests = np.eye(len(groups) + 1)[seen.asked] if requests is None else requests
            evidence[name] = Evidence(
                groups, arms, requests @ np.eye(len(arms))[arm_of_group], truth, self._steered(own)
            )
        return evidence


def requests_of(prompt: ParsedPrompt, asked: Sequence[Mapping[str, str]], name: str, groups: list[str]) -> np.ndarray:
    """Each group's part in what one image `asked` of its people, and last the part who were asked for none.

    Only those count who have the attribute `name` open.
    """
    wanted = [own.get(name) for role, own in zip(prompt.people, asked, strict=False) if name in role.open] or [None]
    codes = [groups.index(group) if group in groups else len(groups) for group in wanted]
    return np.bincount(codes, minlength=len(groups) + 1) / len(codes)
