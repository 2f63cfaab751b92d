"""The shares of several reports, laid out over the prompts that they all have."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from evenhand.analysis.results import AttributeResult, GroupResult, RunResult
from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.statistics.gaps import Cells
from evenhand.core.statistics.intervals import Z, wilson
from evenhand.core.targets.target import Target, Targets

Value = TypeVar("Value")
_FEWEST_IMAGES = 2


class _Group(BaseModel):
    target: float | None
    perceived: float | None
    low: float | None
    high: float | None
    variance: float | None = None


class _Result(BaseModel):
    verdict: str
    groups: dict[str, _Group]
    counted: int
    basis: str
    unjudged: str | None = None
    provisional: bool = False


class _Prompt(BaseModel):
    prompt: str
    attributes: dict[str, _Result]
    in_a_set: bool = False


class SavedReport(BaseModel):
    """What a comparison needs of a report's JSON. The JSON that any release printed has it."""

    study: str
    run: int
    title: str = ""
    prompts: list[_Prompt]
    sets: list[_Prompt] = []
    until_settled: bool = False
    first_names: dict[str, dict[str, str]] = {}

    @property
    def judged(self) -> list[_Prompt]:
        return [*self.sets, *(prompt for prompt in self.prompts if not prompt.in_a_set)]


Comparable = RunResult | SavedReport
Shares = AttributeResult | _Result
Groups = Mapping[str, GroupResult | _Group]


def usable(report: Comparable) -> dict[tuple[str, str], tuple[str, Shares]]:
    """By the prompt's key and the attribute, each result that has shares, with its prompt as written."""
    return {
        (prompt_key(prompt.prompt), name): (prompt.prompt, result)
        for prompt in report.judged
        for name, result in prompt.attributes.items()
        if not (result.unjudged or result.verdict == "not_applicable")
        and result.counted >= _FEWEST_IMAGES
        and all(group.perceived is not None for group in result.groups.values())
    }


class Aligned(NamedTuple):
    """`labels` has each cell's prompt and attribute, and `groups` its groups.

    Prompts that some run lacks are `left_out`.
    """

    labels: list[tuple[str, str]]
    groups: list[list[str]]
    runs: list[Cells]
    left_out: list[str]


def aligned(reports: Sequence[Comparable], targets: Targets | None = None) -> Aligned:
    """All are held to one target: `targets`, or else that of the last report which has one for the prompt.

    Groups are named as in the last report, however they have been renamed in it or in the others.
    """
    by_report = list(map(usable, reports))
    shared = [key for key in by_report[-1] if all(key in own for own in by_report)]
    labels, wanted, results = [], [], []
    for key in shared:
        (prompt, last), attribute = by_report[-1][key], key[1]
        naming = _Naming({name: reports[-1].first_names.get(attribute, {}).get(name, name) for name in last.groups})
        found = [own[key][1] for own in by_report]
        groups: list[Groups] = [
            naming.applied_to(result.groups, report.first_names.get(attribute, {}))
            for result, report in zip(found, reports, strict=True)
        ]
        if shares := _given(targets.of(prompt), attribute, naming) if targets else _latest_target(groups):
            labels.append((prompt, attribute))
            wanted.append(dict.fromkeys((name for own in groups for name in own), 0.0) | shares)
            results.append(list(zip(found, groups, strict=True)))
    if shared and not labels:
        raise BadInput("There is no target for the attributes that these runs were judged on. Give one.")
    every = {prompt_key(each.prompt): each.prompt for report in reports for each in report.judged}
    used = {prompt_key(prompt) for prompt, _ in labels}
    runs = [_cells([found[i] for found in results], wanted, report.until_settled) for i, report in enumerate(reports)]
    return Aligned(labels, list(map(list, wanted)), runs, [text for key, text in every.items() if key not in used])


class _Naming(NamedTuple):
    """One report's groups of an attribute: the first name of each, by its present name."""

    first_names: dict[str, str]

    def applied_to(self, by_group: Mapping[str, Value], first_names: Mapping[str, str]) -> dict[str, Value]:
        """Groups from elsewhere under these names. One that has no namesake here is matched by its first name."""
        unmatched = {first: name for name, first in self.first_names.items() if name not in by_group}
        return {
            name if name in self.first_names else unmatched.get(first_names.get(name, name), name): value
            for name, value in by_group.items()
        }


def _given(target: Target | None, attribute: str, naming: _Naming) -> dict[str, float]:
    if not target or attribute not in target.shares:
        return {}
    first_names = {group.name: group.key for group in target.attribute(attribute).groups}
    return naming.applied_to(target.shares[attribute], first_names)


def _latest_target(groups: Sequence[Groups]) -> dict[str, float]:
    each = ({name: group.target for name, group in own.items() if group.target is not None} for own in reversed(groups))
    return next(filter(None, each), {})


def _cells(cells: Sequence[tuple[Shares, Groups]], wanted: Sequence[dict[str, float]], anytime: bool) -> Cells:
    results = [result for result, _ in cells]
    figures = np.zeros((5, len(results), max(map(len, wanted), default=0)))
    for row, ((result, groups), shares) in enumerate(zip(cells, wanted, strict=True)):
        for column, name in enumerate(shares):
            figures[0, row, column] = shares[name]
            if (seen := groups.get(name)) and (part := seen.perceived) is not None:
                noise = part * (1 - part) / (result.counted - 1) if seen.variance is None else seen.variance
                figures[1:, row, column] = part, noise, seen.low or 0, seen.high or 0
    target, share, variance, low, high = figures
    images = np.array([result.counted for result in results], dtype=float)[:, None]
    by_chance = wilson(share * images, images + 0 * share, anytime)
    doubt = np.sqrt(((high - low) ** 2 - (by_chance.high - by_chance.low) ** 2).clip(min=0)) / (2 * Z)
    # A labeller with a good record errs alike in any run, so its doubt cancels in a difference.
    cancels = np.array([result.basis == "uncorrected" and not result.provisional for result in results], dtype=bool)
    return Cells(share, target, images, variance, doubt, np.where(cancels[:, None], 0, doubt))
