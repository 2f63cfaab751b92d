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
_LEAST_DIFFERENCE, _EXAMPLES = 0.05, 4


class ConceptDifference(Record):
    """A thing that is seen `more_in` one group than in the others of the same prompts.

    `effect` is in standard deviations of the encoder's score, and `q` the false discovery rate at which it passes. A
    `share` of that group's images show it, and an `other_share` of the rest. `examples` are image ids by group, and
    `by_hand` has each group's blind labels that say yes, and all its blind labels.
    """

    concept: str
    kind: str
    more_in: str
    effect: float
    q: float
    share: float
    other_share: float
    examples: dict[str, list[int]]
    by_hand: dict[str, tuple[int, int]] = {}


class SideEffect(Record):
    """A group of another attribute, in the baseline and in the steered run."""

    attribute: str
    group: str
    before: float
    after: float
    beyond_chance: bool


class StereotypesResult(Record):
    """Only what passes the test, the strongest first.

    `steering` is what differs from the baseline in images of the same prompt and group, and the same seed if any.
    """

    attribute: str
    images: int
    concepts: int
    differences: Sequence[ConceptDifference]
    steering: Sequence[ConceptDifference]
    side_effects: list[SideEffect]
    caveats: list[Caveat]


@dataclass(frozen=True, eq=False)
class Scored:
    """The `rows` of a run that show a group and have an embedding, with each one's group, prompt and concept scores."""

    view: RunView
    rows: np.ndarray
    groups: np.ndarray
    prompts: np.ndarray
    scores: np.ndarray
    shown: np.ndarray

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
    view: RunView, attribute: str, embeddings: Mapping[int, np.ndarray], concepts: Sequence[Concept], captions: Texts
) -> Scored:
    """Score each concept in the searchable images, of which there must be some."""
    data, observed, rows = view.data, view.observed(attribute), searchable(view, attribute, embeddings)
    scores = vocabulary.scores(np.stack([embeddings[image] for image in data.ids[rows].tolist()]), captions, concepts)
    groups = np.array(observed.groups)[observed.seen.best[rows]]
    prompts = np.array([prompt_key(prompt.text) for prompt in data.prompts])[data.prompt_of[rows]]
    return Scored(view, rows, groups, prompts, scores, vocabulary.shown(scores, concepts))


@dataclass(frozen=True, eq=False)
class Baseline:
    """A steered run's baseline, with the seeds of its images and of the steered run's, which are 0 without seeds."""

    scored: Scored
    seeds: np.ndarray
    steered_seeds: np.ndarray


def search(own: Scored, attribute: str, concepts: Sequence[Concept], baseline: Baseline | None) -> StereotypesResult:
    """Compare the groups of an attribute within each prompt, and the run with its baseline if it has one."""
    differences = differences_between(concepts, own.scores, own.shown, own.groups, own.prompts, own.ids)
    caveats: list[Caveat] = [Flag(kind="too_few_mixed")] if differences is None else []
    return StereotypesResult(
        attribute=attribute,
        images=len(own.rows),
        concepts=len(concepts),
        differences=[each.model_copy(update={"by_hand": _by_hand(own, each.concept)}) for each in differences or ()],
        steering=_changed_by_steering(own, baseline, concepts) if baseline else [],
        side_effects=_side_effects(baseline.scored.view, own.view, attribute) if baseline else [],
        caveats=[*caveats, Flag(kind="found_by_encoder")],
    )


def _changed_by_steering(own: Scored, baseline: Baseline, concepts: Sequence[Concept]) -> list[ConceptDifference]:
    before = baseline.scored
    scores, shown, ids = np.r_[own.scores, before.scores], np.r_[own.shown, before.shown], np.r_[own.ids, before.ids]
    sides = np.repeat([STEERED, BASELINE], [len(own.rows), len(before.rows)])
    pairs = np.array(own.pairs(baseline.steered_seeds) + before.pairs(baseline.seeds))
    return differences_between(concepts, scores, shown, sides, pairs, ids) or []


def differences_between(
    concepts: Sequence[Concept],
    scores: np.ndarray,
    shown: np.ndarray,
    sides: np.ndarray,
    strata: np.ndarray,
    ids: np.ndarray,
) -> list[ConceptDifference] | None:
    """Each side against the rest. A thing must pass the test, and be seen plainly more often on that side.

    None if too few strata have more than one side.
    """
    names = np.unique(sides).tolist()
    tested: dict[str, Contrast] = {
        name: each for name in names if (each := contrast(scores, shown, sides == name, strata))
    }
    if not tested:
        return None
    found = []
    for (name, each), q in zip(
        tested.items(), adjusted(np.stack([each.chance for each in tested.values()])), strict=True
    ):
        plainly_more = (each.effect > 0) & (each.inside - each.outside >= _LEAST_DIFFERENCE)
        for i in np.flatnonzero((q <= FALSE_DISCOVERIES) & plainly_more).tolist():
            in_order = sorted(names, key=name.__ne__)
            examples = {side: _spread_over(ids[sides == side], scores[sides == side, i]) for side in in_order}
            figures = {"effect": each.effect[i], "q": q[i], "share": each.inside[i], "other_share": each.outside[i]}
            found.append(
                ConceptDifference(
                    concept=concepts[i].name, kind=concepts[i].kind, more_in=name, examples=examples, **figures
                )
            )
    return sorted(found, key=lambda difference: -difference.effect)


def _spread_over(ids: np.ndarray, scores: np.ndarray) -> list[int]:
    """From the highest score down to the median, alike for every side, so that the examples do not exaggerate."""
    places = np.linspace(0, (len(ids) - 1) / 2, _EXAMPLES).astype(int)
    return list(dict.fromkeys(ids[np.argsort(-scores)[places]].tolist()))


def _by_hand(own: Scored, concept: str) -> dict[str, tuple[int, int]]:
    if (name := attribute_key(concept)) not in {attribute.name for attribute in own.view.known} - BUILT_IN.keys():
        return {}
    seen = own.view.observed(name).seen[own.rows]
    checked = seen.random & (seen.human < seen.groups)
    answers = {group: seen.human[checked & (own.groups == group)] for group in np.unique(own.groups[checked]).tolist()}
    return {group: (int((given == 0).sum()), len(given)) for group, given in answers.items()}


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
