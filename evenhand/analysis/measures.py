"""The shares of several reports, laid out over the prompts that they all have."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from evenhand.analysis.results import AttributeResult, RunResult
from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.statistics.gaps import Cells
from evenhand.core.statistics.intervals import Z, wilson
from evenhand.core.targets.target import Targets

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

    @property
    def judged(self) -> list[_Prompt]:
        return [*self.sets, *(prompt for prompt in self.prompts if not prompt.in_a_set)]


Comparable = RunResult | SavedReport
Shares = AttributeResult | _Result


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
    """All are held to one target: `targets`, or else that of the last report which has one for the prompt."""
    by_report = list(map(usable, reports))
    shared = [key for key in by_report[-1] if all(key in own for own in by_report)]
    labels, wanted, results = [], [], []
    for key in shared:
        prompt, found = by_report[-1][key][0], [own[key][1] for own in by_report]
        if shares := _wanted(prompt, key[1], found, targets):
            labels.append((prompt, key[1]))
            wanted.append(dict.fromkeys((group for result in found for group in result.groups), 0.0) | shares)
            results.append(found)
    if shared and not labels:
        raise BadInput("There is no target for the attributes that these runs were judged on. Give one.")
    every = {prompt_key(each.prompt): each.prompt for report in reports for each in report.judged}
    used = {prompt_key(prompt) for prompt, _ in labels}
    runs = [_cells([found[i] for found in results], wanted, report.until_settled) for i, report in enumerate(reports)]
    return Aligned(labels, list(map(list, wanted)), runs, [text for key, text in every.items() if key not in used])


def _wanted(prompt: str, attribute: str, results: Sequence[Shares], targets: Targets | None) -> dict[str, float]:
    if targets:
        return target.shares.get(attribute, {}) if (target := targets.of(prompt)) else {}
    own = (
        {name: g.target for name, g in result.groups.items() if g.target is not None} for result in reversed(results)
    )
    return next(filter(None, own), {})


def _cells(results: Sequence[Shares], wanted: Sequence[dict[str, float]], anytime: bool) -> Cells:
    figures = np.zeros((5, len(results), max(map(len, wanted), default=0)))
    for row, (result, shares) in enumerate(zip(results, wanted, strict=True)):
        for column, name in enumerate(shares):
            figures[0, row, column] = shares[name]
            if (seen := result.groups.get(name)) and (part := seen.perceived) is not None:
                noise = part * (1 - part) / (result.counted - 1) if seen.variance is None else seen.variance
                figures[1:, row, column] = part, noise, seen.low or 0, seen.high or 0
    target, share, variance, low, high = figures
    images = np.array([result.counted for result in results], dtype=float)[:, None]
    by_chance = wilson(share * images, images + 0 * share, anytime)
    doubt = np.sqrt(((high - low) ** 2 - (by_chance.high - by_chance.low) ** 2).clip(min=0)) / (2 * Z)
    # A labeller with a good record errs alike in any run, so its doubt cancels in a difference.
    cancels = np.array([result.basis == "uncorrected" and not result.provisional for result in results], dtype=bool)
    return Cells(share, target, images, variance, doubt, np.where(cancels[:, None], 0, doubt))
