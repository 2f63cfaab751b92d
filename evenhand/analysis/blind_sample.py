"""Where more blind labels would help, and how many more are worth giving."""

from collections.abc import Iterator, Sequence
from math import ceil, log

import numpy as np

from evenhand.analysis.judging import SAMPLE_THAT_PROVES
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import AttributeResult, SampleProgress
from evenhand.core.statistics.blind_sample import SETTLED_RATE
from evenhand.core.statistics.observations import NONE

# The verdicts are looked at again whenever the sample has grown by this factor. Every change of pace makes new strata,
# and small strata cost precision wherever prompts are pooled.
_GROWTH_BETWEEN_LOOKS = 1.5


def progress(run: JudgedRun, attribute: str) -> SampleProgress:
    """How far one attribute's blind sample has come."""
    seen, eligible = run.view.observed(attribute).seen, ~run.view.data.blocked
    given, left = int(seen.random.sum()), int((eligible & (seen.human == NONE)).sum())
    to_settle = labels_to_settle(run, attribute)
    return SampleProgress(
        given=given,
        more=min(left, max(to_settle, SAMPLE_THAT_PROVES - given)),
        to_settle=to_settle,
        open_verdicts=sum(1 for _ in _open_verdicts(run, attribute)),
    )


def labels_to_settle(run: JudgedRun, attribute: str) -> int:
    """About how many more blind labels would settle the open verdicts that need no more images."""
    data = run.view.data
    unlabelled = (run.view.observed(attribute).seen.human == NONE) & ~data.blocked
    left = np.bincount(data.prompt_of, unlabelled, len(data.prompts))
    # The order runs through all the open prompts together, so the one that needs the largest part sets the number.
    parts = [
        result.needed.labels / max(1, left[prompts].sum())
        for prompts, result in _open_verdicts(run, attribute)
        if result.needed and not result.needed.images
    ]
    if not parts:
        return 0
    rates = np.where(_open_prompts(run, attribute), 1, SETTLED_RATE)
    return ceil(min(1, max(parts)) * (left @ rates) - 1e-9)


def looks_by(labels: int) -> int:
    """How often the verdicts have been looked at by so many blind labels. None is, until they check the labeller."""
    return 1 + int(log(labels / SAMPLE_THAT_PROVES, _GROWTH_BETWEEN_LOOKS)) if labels >= SAMPLE_THAT_PROVES else 0


def settled_prompts(run: JudgedRun, attributes: Sequence[str]) -> np.ndarray:
    """Marks the prompts with no open verdict on any of these attributes, unless that is all of them."""
    is_open = np.any([_open_prompts(run, name) for name in attributes], axis=0)
    return ~is_open & is_open.any()


def _open_prompts(run: JudgedRun, attribute: str) -> np.ndarray:
    """Marks the prompts whose labels of this attribute count towards an open verdict, their own or a set's."""
    marks = np.zeros(len(run.prompts), dtype=bool)
    for prompts, _ in _open_verdicts(run, attribute):
        marks[prompts] = True
    return marks


def _open_verdicts(run: JudgedRun, attribute: str) -> Iterator[tuple[np.ndarray, AttributeResult]]:
    """Each that bears on the attribute, with the numbers of its prompts."""
    # Where everyone in an image counts, it is the people's labels that do, and not those of its main subject.
    by_people = run.view.attribute(attribute).about_people & np.array([bool(each.people) for each in run.prompts], bool)
    number = {each.prompt: i for i, each in enumerate(run.prompts)}
    for judged in run.judged:
        name = judged.set_name
        prompts = np.flatnonzero(run.view.prompts_in[name]) if name else np.array([number[judged.prompt]])
        for names, result in judged.binding.items():
            is_open = result.verdict == "not_enough_data" and any(each.target for each in result.groups.values())
            if is_open and attribute in names.split("&") and not by_people[prompts].all():
                yield prompts, result
