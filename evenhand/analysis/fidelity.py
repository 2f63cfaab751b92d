"""What a run costs beside its baseline: prompt match, image quality and variety. docs/statistics.md has the method."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from evenhand.analysis.run_data import RunData
from evenhand.analysis.view import RunView
from evenhand.core.limits import prompt_key
from evenhand.core.prompts.subjects import subject_of
from evenhand.core.record import Record
from evenhand.core.statistics.means import Estimate, Moments, highest_changes, mean_change, mean_of

Measure = Literal["match", "quality", "variety"]
MEASURES: tuple[Measure, ...] = get_args(Measure)
Trend = Literal["rises", "holds", "unsure", "may_fall", "falls"]


class _Allowance(NamedTuple):
    """How far a measure may fall `overall`, and for `one_prompt`."""

    overall: float
    one_prompt: float


# Encoders score one group's images a little lower than another's, so any fix moves these a little, and with enough
# images surely. Match is in the encoder's logits, of which a lost occupation costs about 9.
_MATCH_ALLOWED = _Allowance(0.5, 2.5)
_PART_ALLOWED = _Allowance(0.07, 0.25)  # of the baseline's quality or variety


class Fidelity(Record):
    """A run's scores by one `encoder`, for each measure and prompt. A cosine times `logit_scale` is a logit.

    The prompts in `dropped` were sent to the model, for some image, without the words that name their subject.
    """

    encoder: str
    logit_scale: float
    scores: dict[Measure, dict[str, Moments]]
    dropped: list[str] = []


class Score(Record):
    """One measure of one run: its mean `value`, and its `change` from the baseline's, each with a 95% interval.

    The baseline has no change or `trend`. That of another run is one of these:
        falls: The data show a fall of more than is `allowed`, or a large one for the `fallen` prompts. Match also
            falls if the subjects of the `dropped` prompts were left out of what was sent.
        may_fall: The images score far lower, but are too few to be sure.
        unsure: The data neither show such a fall nor rule it out.
        holds, rises: They rule it out, or show as large a rise.
    """

    value: float
    low: float | None = None
    high: float | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    allowed: float | None = None
    trend: Trend | None = None
    fallen: list[str] = []
    dropped: list[str] = []

    @property
    def is_lower(self) -> bool:
        return self.trend in ("falls", "may_fall")


def scores_of(own: Fidelity, baseline: Fidelity | None = None) -> dict[Measure, Score]:
    """A run's scores, against a baseline's over the prompts that both have. Without one, they have no change."""
    found = {}
    for measure, prompts in own.scores.items():
        before = {prompt_key(text): each for text, each in baseline.scores[measure].items()} if baseline else {}
        if shared := {text: each for text, each in prompts.items() if prompt_key(text) in before}:
            found[measure] = _against([before[prompt_key(text)] for text in shared], shared, measure, own.logit_scale)
        elif prompts:
            found[measure] = Score(**mean_of(list(prompts.values()))._asdict())
    if baseline and own.dropped and "match" in found:
        found["match"] = found["match"].model_copy(update={"trend": "falls", "dropped": own.dropped})
    return found


def _against(before: Sequence[Moments], by_prompt: Mapping[str, Moments], measure: Measure, scale: float) -> Score:
    after = list(by_prompt.values())
    if measure == "match":
        allowed = _Allowance(*(logits / scale for logits in _MATCH_ALLOWED))
    else:
        allowed = _Allowance(*(part * mean_of(before).value for part in _PART_ALLOWED))
    change = mean_change(before, after)
    bounds = zip(by_prompt, highest_changes(before, after), strict=True)
    fallen = [prompt for prompt, highest in bounds if highest < -allowed.one_prompt]
    return Score(
        **mean_of(after)._asdict(),
        change=change.value,
        change_low=change.low,
        change_high=change.high,
        allowed=allowed.overall,
        trend="falls" if fallen else _trend(change, allowed),
        fallen=fallen,
    )


def _trend(change: Estimate, allowed: _Allowance) -> Trend:
    if change.high is not None and change.high < -allowed.overall:
        return "falls"
    if change.value < -allowed.one_prompt:
        return "may_fall"
    if change.low is None or change.low < -allowed.overall:
        return "unsure"
    return "rises" if change.low > allowed.overall else "holds"


def varieties(view: RunView, attributes: Sequence[str], vectors: Mapping[int, np.ndarray]) -> dict[str, Moments]:
    """By prompt, the cosine distances between its images that show the same groups of these attributes.

    Groups are kept apart, or balancing them would pass for variety. No image is in two pairs, so that the distances
    are independent. `vectors` are by image id.
    """
    if not set(attributes) <= view.data.labelled_attributes:
        return {}
    observed = [view.observed(name) for name in attributes]
    rows = np.flatnonzero(np.logical_and.reduce([each.shows_a_group for each in observed]))
    cells = np.column_stack([view.data.prompt_of, *(each.seen.best for each in observed)])
    unpaired: dict[tuple[int, ...], np.ndarray] = {}
    distances = defaultdict(list)
    for image, cell in zip(view.data.ids[rows].tolist(), map(tuple, cells[rows].tolist()), strict=True):
        if image in vectors and cell in unpaired:
            distances[view.data.prompts[cell[0]].text].append(max(0.0, 1 - float(vectors[image] @ unpaired.pop(cell))))
        elif image in vectors:
            unpaired[cell] = vectors[image]
    return {prompt: Moments.of(each) for prompt, each in distances.items()}


def dropped_subjects(data: RunData, sent: Mapping[int, str]) -> list[str]:
    """The prompts whose subject is not named in what was `sent` for some image, which is by the image's id.

    An encoder can hardly tell a manager from anyone else in a suit, but the words leave no doubt.
    """
    dropped = []
    for text, reading, _ in data.prompts:
        words = [word for word in subject_of(text, reading) if word in text.lower()] if reading else []
        texts = {sent.get(image, text).lower() for image in data.ids[data.rows_of[text]].tolist()}
        if any(word not in each for each in texts for word in words):
            dropped.append(text)
    return dropped
