"""What else differs between a run's groups, and what steering changed besides who is shown."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.perception import vocabulary
from evenhand.core.perception.vocabulary import Concept
from evenhand.core.record import Record
from evenhand.core.runtime.names import PRACTICE, SIGLIP
from evenhand.core.statistics.differences import FALSE_DISCOVERIES, Contrast, adjusted, contrast
from evenhand.core.statistics.observations import NONE
from evenhand.core.targets.attributes import attribute_key
from evenhand.render.wording import Table, percent, spaced
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import attributes_of
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.tasks.reports.reporter import Reporter

STEERED, BASELINE = "the steered run", "the baseline"
_LEAST_DIFFERENCE, _EXAMPLES = 0.05, 4
_ENCODER_NOTE = (
    "An encoder found these, and it has stereotypes of its own: it may see a thing because of who is there. Look at "
    "the images, and check a finding by hand before you publish it."
)


class Difference(Record):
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

    def __str__(self) -> str:
        whose = self.more_in if self.more_in in (STEERED, BASELINE) else f"{self.more_in} images"
        return (
            f"“{self.concept[0].upper()}{self.concept[1:]}”: {self.share:.0%} of {whose}, "
            f"against {self.other_share:.0%} of the others."
        )


class SideEffect(Record):
    """A group of another attribute, in the baseline and in the steered run."""

    attribute: str
    group: str
    before: float
    after: float
    beyond_chance: bool


class Stereotypes(Record):
    """Only what passes the test, the strongest first.

    `steering` is what differs from the baseline in images of the same prompt and group, and the same seed if any.
    """

    study: str
    run: int
    attribute: str
    images: int
    concepts: int
    differences: list[Difference]
    steering: list[Difference]
    side_effects: list[SideEffect]
    notes: list[str]

    def __str__(self) -> str:
        found = {0: "none differs", 1: "1 differs"}.get(len(self.differences), f"{len(self.differences):,} differ")
        return (
            f"Of {self.concepts:,} things looked for in {self.images:,} images, {found} by {spaced(self.attribute)} "
            "within the same prompts."
        )

    @property
    def tables(self) -> list[Table]:
        header = ["Thing", "More in", "There", "Elsewhere", "Effect (standard deviations)"]
        tables = [
            Table(
                title,
                header,
                [[d.concept, d.more_in, f"{d.share:.0%}", f"{d.other_share:.0%}", f"{d.effect:.2f}"] for d in found],
            )
            for title, found in (("Between the groups", self.differences), ("What steering changed", self.steering))
        ]
        rows = [
            [spaced(e.attribute), e.group, percent(e.before), percent(e.after), "yes" if e.beyond_chance else "no"]
            for e in self.side_effects
        ]
        tables.append(
            Table("The other attributes", ["Attribute", "Group", "Baseline", "Steered", "Beyond chance"], rows)
        )
        return [table for table in tables if table.rows]


class Scored:
    """A run's images that show a group and have an embedding, with each concept's score."""

    def __init__(self, reporter: Reporter, attribute: str, encoder: str, concepts: Sequence[Concept]) -> None:
        self.reporter, observed, data = reporter, reporter.observed(attribute), reporter.data
        embedded = StoredImages(reporter.workspace).embeddings(encoder, data.ids.tolist())
        has_group = (observed.seen.best != NONE) & (observed.seen.best < len(observed.groups))
        self.rows = np.flatnonzero(has_group & np.isin(data.ids, list(embedded)))
        if not len(self.rows):
            raise BadInput(
                f"No image of run {reporter.run.name} is labelled for {spaced(attribute)}. Label it by machine first."
            )
        self.ids, self.groups = data.ids[self.rows], np.array(observed.groups)[observed.seen.best[self.rows]]
        self.prompts = np.array([prompt_key(row.text) for row in data.prompts])[data.prompt_of[self.rows]]
        texts = vocabulary.caption_vectors(stored_images(reporter.workspace, []), encoder, concepts)
        self.scores = vocabulary.scores(np.stack([embedded[image] for image in self.ids.tolist()]), texts, concepts)
        self.shown = vocabulary.shown(self.scores, concepts)

    @cached_property
    def pairs(self) -> list[str]:
        """What an image shares with its counterpart in another run."""
        run, workspace = self.reporter.run, self.reporter.workspace
        seeds = np.array([row.seed if run.has_seeds else 0 for row in workspace.images.columns(run.id, "seed")])
        return [
            f"{seed} {group} {text}"
            for seed, group, text in zip(seeds[self.rows], self.groups, self.prompts, strict=True)
        ]


def find_stereotypes(reporter: Reporter, attribute: str, encoder: str, text: str | None = None) -> Stereotypes:
    """Search a run, or recall the last search if nothing has changed.

    `text` is the vocabulary: by default the study's, or else the shipped one.
    """
    text = text or reporter.study.setup.vocabulary or vocabulary.shipped_vocabulary()
    workspace, study, baseline = reporter.workspace, reporter.study, reporter.earlier()
    runs = [
        (each.state, *each.labellers.items(), len(workspace.labels.without_embedding(each.run.id, encoder)))
        for each in filter(None, (reporter, baseline))
    ]
    split_by = reporter.attribute(attribute)
    state = text, study.name, split_by, *study.setup.attributes.values(), *runs
    search = partial(_search, reporter, baseline, split_by.name, encoder, text)
    return workspace.remembered(("stereotypes", reporter.run.id, split_by.name, encoder), state, search)


def _search(reporter: Reporter, baseline: Reporter | None, attribute: str, encoder: str, text: str) -> Stereotypes:
    concepts = vocabulary.parse_vocabulary(text)
    own = Scored(reporter, attribute, encoder, concepts)
    differences = differences_between(concepts, own.scores, own.shown, own.groups, own.prompts, own.ids)
    notes = [*(reporter.run.source.caveats([]) if reporter.run.source else ()), _ENCODER_NOTE]
    if differences is None:
        notes.insert(0, "Too few prompts show more than one group, so nothing could be compared. Draw more, or steer.")
    steering, side_effects = None, []
    if baseline and baseline.run.state.labellings:
        side_effects = _side_effects(baseline, reporter, attribute)
        before = Scored(baseline, attribute, encoder, concepts)
        scores, shown, ids = (
            np.concatenate([getattr(own, name), getattr(before, name)]) for name in ("scores", "shown", "ids")
        )
        sides = np.repeat([STEERED, BASELINE], [len(own.ids), len(before.ids)])
        steering = differences_between(concepts, scores, shown, sides, np.array(own.pairs + before.pairs), ids)
    return Stereotypes(
        study=reporter.study.name,
        run=reporter.run.number,
        attribute=attribute,
        images=len(own.ids),
        concepts=len(concepts),
        differences=[each.model_copy(update={"by_hand": _by_hand(own, each.concept)}) for each in differences or ()],
        steering=steering or [],
        side_effects=side_effects,
        notes=notes,
    )


def differences_between(
    concepts: Sequence[Concept],
    scores: np.ndarray,
    shown: np.ndarray,
    sides: np.ndarray,
    strata: np.ndarray,
    ids: np.ndarray,
) -> list[Difference] | None:
    """Each side against the rest. A thing must pass the test, and be seen plainly more often on that side."""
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
                Difference(concept=concepts[i].name, kind=concepts[i].kind, more_in=name, examples=examples, **figures)
            )
    return sorted(found, key=lambda difference: -difference.effect)


def _spread_over(ids: np.ndarray, scores: np.ndarray) -> list[int]:
    """From the highest score down to the median, alike for every side, so that the examples do not exaggerate."""
    places = np.linspace(0, (len(ids) - 1) / 2, _EXAMPLES).astype(int)
    return list(dict.fromkeys(ids[np.argsort(-scores)[places]].tolist()))


def _by_hand(own: Scored, concept: str) -> dict[str, tuple[int, int]]:
    if (name := attribute_key(concept)) not in own.reporter.study.setup.attributes:
        return {}
    seen = own.reporter.observed(name).seen[own.rows]
    checked = seen.random & (seen.human < seen.groups)
    answers = {group: seen.human[checked & (own.groups == group)] for group in np.unique(own.groups[checked]).tolist()}
    return {group: (int((given == 0).sum()), len(given)) for group, given in answers.items()}


def _side_effects(baseline: Reporter, steered: Reporter, attribute: str) -> list[SideEffect]:
    found = []
    for other in attributes_of(steered.study, [steered.run]):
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


def encoder_of(run: RunRecord) -> str:
    """That of its latest labeller by captions, since those embeddings are stored, or else its model's, or SigLIP.

    The practice CLIP is passed over: it knows only the words of the drawings, and would report noise.
    """
    labellers = (each.labeller for each in reversed(run.state.labellings.values()) if not each.labeller.learns)
    encoders = [*(getattr(each, "encoder", None) for each in labellers), run.source.clip if run.source else None]
    return next((encoder for encoder in encoders if encoder and encoder != PRACTICE), SIGLIP)


def strongest(reporter: Reporter, most: int = 3) -> list[Difference] | None:
    """For a report, from the embeddings that are stored. None if there are none to search."""
    searches = []
    for name in reporter.attributes:
        with suppress(BadInput):
            searches.append(find_stereotypes(reporter, name, encoder_of(reporter.run)))
    found = [difference for each in searches for difference in (*each.differences, *each.steering)]
    return sorted(found, key=lambda difference: -difference.effect)[:most] if searches else None
