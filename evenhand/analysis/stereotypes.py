"""What else differs between a run's groups, and what steering changed besides who is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.analysis.caveats import Caveat, Flag
from evenhand.analysis.view import RunView
from evenhand.core.limits import prompt_key
from evenhand.core.perception import vocabulary
from evenhand.core.perception.captions import Texts
from evenhand.core.perception.vocabulary import Concept
from evenhand.core.record import Record
from evenhand.core.statistics.differences import FALSE_DISCOVERIES, Contrast, adjusted, contrast
from evenhand.core.statistics.observations import NONE
from evenhand.core.targets.attributes import BUILT_IN, attribute_key

# The two sides of a comparison with the baseline, as the JSON names them.
STEERED, BASELINE = "the steered run", "the baseline"
FEWEST_SHOWING = 8  # images of one side that show a thing, in the prompts that have other sides too
_LEAST_DIFFERENCE, _EXAMPLES = 0.05, 4
_CLEAREST = 0.75  # examples come from this part of the images that show a thing, since the last are doubtful
_SOFTNESS = 0.5  # logits either side of a threshold, within which an image may or may not show a thing
# Percentages need so many images on each side, of which at most this part are so near the threshold. Their difference
# must be within so much of that within prompts, or it would mostly tell the prompts apart.
_FEWEST_FOR_A_SHARE, _MOST_UNDECIDED, _MOST_CONFOUNDING = 30, 0.2, 0.15


class ConceptDifference(Record):
    """A thing that is seen `more_in` one group than in the others of the same prompts.

    `effect` is in standard deviations of how surely an image shows it, and `q` the false discovery rate at which it
    passes. A `share` of that group's `images` show it, and an `other_share` of the `other_images`. Both shares are None
    unless the encoder's count is calibrated. `examples` are image ids by group, and `by_hand` has each group's blind
    labels that say yes, and all its blind labels.
    """

    concept: str
    kind: str
    leads: bool
    more_in: str
    effect: float
    q: float
    images: int
    other_images: int
    share: float | None
    other_share: float | None
    examples: dict[str, list[int]]
    by_hand: dict[str, tuple[int, int]] = {}

    @property
    def place(self) -> tuple[bool, float]:
        """Sorts expression, pose, setting and props first, and then the strongest."""
        return not self.leads, -self.effect


class SideEffect(Record):
    """A group of another attribute, in the baseline and in the steered run."""

    attribute: str
    group: str
    before: float
    after: float
    beyond_chance: bool


class StereotypesResult(Record):
    """Only what passes the test, each list in the order of `place`.

    `looks` merely mark how a group looks, as a beard does, and are kept out of the `differences`.
    `steering` is what differs from the baseline in images of the same prompt and group, and the same seed if any.
    """

    attribute: str
    images: int
    concepts: int
    differences: Sequence[ConceptDifference]
    looks: Sequence[ConceptDifference]
    steering: Sequence[ConceptDifference]
    side_effects: list[SideEffect]
    caveats: list[Caveat]


@dataclass(frozen=True, eq=False)
class Scored:
    """The `rows` of a run that show a group and have an embedding, with each one's group and prompt.

    `margins` are rows x concepts, and above 0 where an image shows a thing. Some concepts' are `calibrated`.
    """

    view: RunView
    rows: np.ndarray
    groups: np.ndarray
    prompts: np.ndarray
    margins: np.ndarray
    calibrated: np.ndarray

    @property
    def ids(self) -> np.ndarray:
        return self.view.data.ids[self.rows]

    def pairs(self, seeds: np.ndarray) -> list[str]:
        """What each image shares with its counterpart in another run, given the seeds of all the run's images."""
        shared = zip(seeds[self.rows], self.groups, self.prompts, strict=True)
        return [f"{seed} {group} {prompt}" for seed, group, prompt in shared]


def searchable(view: RunView, attribute: str, embeddings: Mapping[int, np.ndarray]) -> np.ndarray:
    """The rows that show a group and have an embedding. `embeddings` are by image id."""
    return np.flatnonzero(view.observed(attribute).shows_a_group & np.isin(view.data.ids, list(embeddings)))


def score(
    view: RunView,
    attribute: str,
    embeddings: Mapping[int, np.ndarray],
    concepts: Sequence[Concept],
    captions: Texts,
    encoder: str,
) -> Scored:
    """Score each concept in the searchable images, of which there must be some."""
    data, observed, rows = view.data, view.observed(attribute), searchable(view, attribute, embeddings)
    scores = vocabulary.scores(np.stack([embeddings[image] for image in data.ids[rows].tolist()]), captions, concepts)
    groups = np.array(observed.groups)[observed.seen.best[rows]]
    prompts = np.array([prompt_key(prompt.text) for prompt in data.prompts])[data.prompt_of[rows]]
    thresholds = vocabulary.thresholds(concepts, encoder)
    return Scored(view, rows, groups, prompts, vocabulary.margins(scores, concepts, thresholds), ~np.isnan(thresholds))


@dataclass(frozen=True, eq=False)
class Baseline:
    """A steered run's baseline, with the seeds of its images and of the steered run's, which are 0 without seeds."""

    scored: Scored
    seeds: np.ndarray
    steered_seeds: np.ndarray


def search(own: Scored, attribute: str, concepts: Sequence[Concept], baseline: Baseline | None) -> StereotypesResult:
    """Compare the groups of an attribute within each prompt, and the run with its baseline if it has one."""
    differences = differences_between(concepts, own.margins, own.calibrated, own.groups, own.prompts, own.ids)
    caveats: list[Caveat] = [Flag(kind="too_few_mixed")] if differences is None else []
    found = [each.model_copy(update={"by_hand": _by_hand(own, each.concept)}) for each in differences or ()]
    looks = {each.name for each in concepts if each.is_a_look_of(attribute)}
    return StereotypesResult(
        attribute=attribute,
        images=len(own.rows),
        concepts=len(concepts),
        differences=[each for each in found if each.concept not in looks],
        looks=[each for each in found if each.concept in looks],
        steering=_changed_by_steering(own, baseline, concepts) if baseline else [],
        side_effects=_side_effects(baseline.scored.view, own.view, attribute) if baseline else [],
        caveats=[*caveats, Flag(kind="found_by_encoder")],
    )


def _changed_by_steering(own: Scored, baseline: Baseline, concepts: Sequence[Concept]) -> list[ConceptDifference]:
    before = baseline.scored
    margins, ids = np.r_[own.margins, before.margins], np.r_[own.ids, before.ids]
    sides = np.repeat([STEERED, BASELINE], [len(own.rows), len(before.rows)])
    pairs = np.array(own.pairs(baseline.steered_seeds) + before.pairs(baseline.seeds))
    return differences_between(concepts, margins, own.calibrated, sides, pairs, ids) or []


def differences_between(
    concepts: Sequence[Concept],
    margins: np.ndarray,
    calibrated: np.ndarray,
    sides: np.ndarray,
    strata: np.ndarray,
    ids: np.ndarray,
) -> list[ConceptDifference] | None:
    """Each side against the rest. A thing must pass the test, and be seen often enough and plainly more on that side.

    None if too few strata have more than one side.
    """
    from scipy.special import expit

    names, strata = np.unique(sides).tolist(), np.unique(strata, return_inverse=True)[1]
    is_mixed = np.sum([np.bincount(strata, sides == name) > 0 for name in names], axis=0)[strata] > 1
    # What hardly any image shows is not tested at all, which leaves the test more power for the rest.
    columns = np.flatnonzero((margins > 0)[is_mixed].sum(axis=0) >= FEWEST_SHOWING)
    # Among images that plainly lack a thing, its score still follows who is there. So only showing it counts.
    surely, shown = expit(margins[:, columns] / _SOFTNESS), margins[:, columns] > 0
    tested: dict[str, Contrast] = {
        name: each for name in names if (each := contrast(surely, shown, sides == name, strata))
    }
    if not tested or not columns.size:
        return [] if tested else None
    found, rates = [], adjusted(np.stack([each.chance for each in tested.values()]))
    for (name, each), q in zip(tested.items(), rates, strict=True):
        side, within_strata = sides == name, each.inside - each.outside
        often_enough = shown[side & is_mixed].sum(axis=0) >= FEWEST_SHOWING
        plainly_more = (each.effect > 0) & (within_strata >= _LEAST_DIFFERENCE)
        for i in np.flatnonzero((q <= FALSE_DISCOVERIES) & often_enough & plainly_more).tolist():
            concept, own = concepts[columns[i]], margins[:, columns[i]]
            share, other_share = _shares(own, side, within_strata[i]) if calibrated[columns[i]] else (None, None)
            top, in_order = shown[side & is_mixed, i].mean(), sorted(names, key=name.__ne__)
            compared = {other: rows for other in in_order if (rows := (sides == other) & is_mixed).any()}
            found.append(
                ConceptDifference(
                    concept=concept.name,
                    kind=concept.kind,
                    leads=concept.leads,
                    more_in=name,
                    effect=each.effect[i],
                    q=q[i],
                    images=int(side.sum()),
                    other_images=int((~side).sum()),
                    share=share,
                    other_share=other_share,
                    examples={other: _spread_over(ids[rows], own[rows], top) for other, rows in compared.items()},
                )
            )
    return sorted(found, key=lambda difference: difference.place)


def _shares(margins: np.ndarray, side: np.ndarray, within_strata: float) -> tuple[float, float] | tuple[None, None]:
    """The part of a side's images that show a calibrated thing, and of the others, if those figures can be trusted."""
    both = margins[side], margins[~side]
    share, other_share = (float((each > 0).mean()) for each in both)
    decided = all(
        len(each) >= _FEWEST_FOR_A_SHARE and (abs(each) < _SOFTNESS).mean() <= _MOST_UNDECIDED for each in both
    )
    alike_within_strata = share > other_share and abs(share - other_share - within_strata) <= _MOST_CONFOUNDING
    return (share, other_share) if decided and alike_within_strata else (None, None)


def _spread_over(ids: np.ndarray, margins: np.ndarray, top: float) -> list[int]:
    """From the `top` part of a side, by score. It is the same part of every side, so the examples do not exaggerate."""
    places = np.linspace(0, max(_CLEAREST * top * len(ids) - 1, min(_EXAMPLES, len(ids)) - 1), _EXAMPLES).astype(int)
    return list(dict.fromkeys(ids[np.argsort(-margins)[places]].tolist()))


def _by_hand(own: Scored, concept: str) -> dict[str, tuple[int, int]]:
    if (name := attribute_key(concept)) not in {attribute.name for attribute in own.view.known} - BUILT_IN.keys():
        return {}
    seen = own.view.observed(name).seen[own.rows]
    checked = seen.random & (seen.human < seen.groups)
    answers = {group: seen[checked & (own.groups == group)] for group in np.unique(own.groups[checked]).tolist()}
    return {group: (round(given.weights @ (given.human == 0)), len(given)) for group, given in answers.items()}


def _side_effects(baseline: RunView, steered: RunView, attribute: str) -> list[SideEffect]:
    found = []
    for other in steered.known:
        if other.name == attribute:
            continue
        runs = [(each.observed(other.name).seen.best, each.data) for each in (steered, baseline)]
        labels = np.concatenate([best for best, _ in runs])
        prompts = np.concatenate([np.array([row.text for row in data.prompts])[data.prompt_of] for _, data in runs])
        rows = np.flatnonzero((labels != NONE) & (labels < len(other.groups)))
        shown = np.eye(len(other.groups))[labels[rows]]
        if each := contrast(shown, shown, rows < len(runs[0][0]), prompts[rows]):
            found += [
                (other.name, *row) for row in zip(other.names, each.outside, each.inside, each.chance, strict=True)
            ]
    if not found:
        return []
    passed = adjusted(np.array([chance for *_, chance in found])) <= FALSE_DISCOVERIES
    return [
        SideEffect(attribute=name, group=group, before=before, after=after, beyond_chance=real)
        for (name, group, before, after, _), real in zip(found, passed, strict=True)
    ]
