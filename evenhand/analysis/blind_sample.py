"""Where more blind labels would help, and how many more are worth giving."""

from collections.abc import Iterator, Sequence
from math import ceil, log
from typing import NamedTuple

import numpy as np

from evenhand.analysis.judging import SAMPLE_THAT_PROVES
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import AttributeResult, SampleProgress
from evenhand.core.statistics.blind_sample import SETTLED_RATE
from evenhand.core.statistics.observations import NONE

# The verdicts are looked at again whenever the sample has grown by this factor. Every change of pace makes new strata,
# and small strata cost precision wherever prompts are pooled.
_GROWTH_BETWEEN_LOOKS = 1.5


class _OpenVerdict(NamedTuple):
    """A result with no verdict yet, and the numbers of the `prompts` that it is about."""

    prompts: list[int]
    result: AttributeResult


def progress(run: JudgedRun, attribute: str) -> SampleProgress:
    """How far one attribute's blind sample has come."""
    data, seen = run.view.data, run.view.observed(attribute).seen
    unlabelled = np.bincount(data.prompt_of, (seen.human == NONE) & ~data.blocked, len(data.prompts))
    verdicts = list(_open_verdicts(run, attribute))
    given, to_settle = int(seen.random.sum()), _labels_to_settle(verdicts, unlabelled)
    to_check = data.outline.strata_of(attribute).labels_lacking(seen.random, ~data.blocked, SAMPLE_THAT_PROVES)
    more = min(int(unlabelled.sum()), max(to_settle, to_check))
    return SampleProgress(given=given, more=more, to_settle=to_settle, open_verdicts=len(verdicts))


def _labels_to_settle(verdicts: Sequence[_OpenVerdict], unlabelled: np.ndarray) -> int:
    """About how many more blind labels would settle those that need no more images. `unlabelled` is by prompt."""
    # The order runs through all the open prompts together, so the one that needs the largest part sets the number.
    parts = [
        result.needed.labels / max(1, unlabelled[prompts].sum())
        for prompts, result in verdicts
        if result.needed and not result.needed.images
    ]
    rates = np.where(_prompts_of(verdicts, len(unlabelled)), 1, SETTLED_RATE)
    part = min(1, max(parts, default=0))
    return ceil(part * (unlabelled @ rates) - 1e-9)


def looks_by(labels: int) -> int:
    """How often the verdicts have been looked at by so many blind labels. None is, until they check the labeller."""
    return 1 + int(log(labels / SAMPLE_THAT_PROVES, _GROWTH_BETWEEN_LOOKS)) if labels >= SAMPLE_THAT_PROVES else 0


def settled_prompts(run: JudgedRun, attributes: Sequence[str]) -> np.ndarray:
    """Marks the prompts with no open verdict on any of these attributes, unless that is all of them."""
    is_open = _prompts_of([each for name in attributes for each in _open_verdicts(run, name)], len(run.prompts))
    return ~is_open & is_open.any()


def _prompts_of(verdicts: Sequence[_OpenVerdict], prompts: int) -> np.ndarray:
    """Marks those that any of the verdicts is about."""
    return np.isin(np.arange(prompts), [prompt for verdict in verdicts for prompt in verdict.prompts])


def _open_verdicts(run: JudgedRun, attribute: str) -> Iterator[_OpenVerdict]:
    """Those of prompts and sets that bear on an attribute, alone or in a joint target."""
    # Where everyone in an image counts, it is the people's labels that do, and not those of its main subject.
    about_people = run.view.attribute(attribute).about_people
    counts_these = [not (about_people and each.people) for each in run.prompts]
    number = {each.prompt: i for i, each in enumerate(run.prompts)}
    for judged in run.judged:
        name = judged.set_name
        prompts = np.flatnonzero(run.view.prompts_in[name]).tolist() if name else [number[judged.prompt]]
        for names, result in judged.binding.items():
            is_open = result.verdict == "not_enough_data" and any(each.target for each in result.groups.values())
            if is_open and attribute in names.split("&") and any(counts_these[i] for i in prompts):
                yield _OpenVerdict(prompts, result)
