"""Draw the blind sample: keep its strata up to date, and put each rater's subjects in order."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from evenhand.analysis.blind_sample import looks_by, progress, settled_prompts
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import SampleProgress
from evenhand.analysis.run_data import Outline
from evenhand.analysis.view import RunView
from evenhand.core.perception.labels import Label
from evenhand.core.statistics.blind_sample import UNGRADED, Strata
from evenhand.storage.records import RunRecord
from evenhand.storage.strata import StoredStrata, sampled_as
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.reporter import Reporter

_AHEAD = 1e-6  # a place times this comes before all the others


@dataclass(frozen=True)
class BlindOrder:
    """One attribute's blind sample as it stands now, of a run's main subjects or of the `people` in its images."""

    workspace: Workspace
    run: RunRecord
    attribute: str
    people: bool

    def next_for(self, rater: str, after: float, count: int) -> dict[int, float]:
        """The next subjects that a rater has not labelled blind, past a place, as their ids with their places."""
        if not (judged := self._judged):
            return {}
        outline, places = judged.view.data.outline, self._places(judged, rater)
        done = self.workspace.labels.blind_by(self.run.id, self.people, self.attribute, rater)
        waiting = np.flatnonzero((places > after) & ~outline.blocked & ~np.isin(outline.ids, done))
        first = waiting[np.argsort(places[waiting])[:count]]
        return dict(zip(outline.ids[first].tolist(), places[first].tolist(), strict=True))

    def _places(self, judged: JudgedRun, rater: str) -> np.ndarray:
        view = judged.view
        workspace, outline, seen = self.workspace, view.data.outline, view.observed(self.attribute).seen
        strata = self._up_to_date(judged)
        own = strata[sampled_as(self.attribute)]
        lots = workspace.cache.call(("lots", self.run.id, self.people), _lots, workspace, self.run.id, outline)
        # Attributes that are sampled together must have the same blocks, to have the same order.
        said = view.observed(min(self._family)).seen.machine
        blocks = outline.prompt_of * (said.max(initial=0) + 2) + said + 1
        dealt = np.isin(outline.ids, StoredStrata(workspace.database).dealt(self.run.id, self.attribute))
        # A joint share needs all its labels of the same subjects, so those that have only the others come first.
        partners = [name for name in self._family if np.array_equal(strata[sampled_as(name)], own)]
        begun = np.any([view.observed(name).seen.random for name in partners], axis=0) & ~seen.random
        return own.places(lots, blocks, rater, seen.random | dealt) * np.where(begun, _AHEAD, 1)

    def progress(self) -> SampleProgress:
        """How many blind labels it has, and about how many more it needs."""
        if not self._judged:
            return SampleProgress()
        self._up_to_date(self._judged)  # the number depends on the strata
        return progress(replace(self)._judged or self._judged, self.attribute)

    @cached_property
    def _reporter(self) -> Reporter:
        return Reporter(self.workspace, self.run)

    @cached_property
    def _judged(self) -> JudgedRun | None:
        judged = self._reporter.judged()
        return judged.people if self.people else judged

    @cached_property
    def _family(self) -> list[str]:
        """The attributes that are sampled together: this one, and any that a joint target ties to it."""
        ties = [list(target.joint[0].groups) for target in self._reporter.targets.all if target.joint]
        own = sampled_as(self.attribute)
        tied = [name for names in ties if own in map(sampled_as, names) for name in names]
        finer_or_coarser = [name for name in self._reporter.view.attributes if sampled_as(name) == own]
        return list(dict.fromkeys([self.attribute, *finer_or_coarser, *tied]))

    def _up_to_date(self, judged: JudgedRun) -> dict[str, Strata]:
        """The family's strata, once new subjects are graded and settled prompts are slowed. Changes are stored."""
        view, outline = judged.view, judged.view.data.outline
        stored = {sampled_as(name): outline.strata_of(name) for name in self._family}
        settled = self._settled(judged)[outline.prompt_of]
        # Until the sample has begun, the grades may still follow a new labeller or a new joint target.
        kept = stored if self._has_begun() else dict.fromkeys(stored, Strata.single(len(outline.ids)))
        strata = {name: old.paced(settled) for name, old in kept.items()}
        if any(((old.doubt == UNGRADED) & ~outline.blocked).any() for old in kept.values()):
            least_sure = np.fmin.reduce([self._confidence(view, name) for name in self._family])
            strata = {name: each.graded(least_sure) for name, each in strata.items()}
        changes = [
            (subject, name, doubt, pace)
            for name, new in strata.items()
            for subject, doubt, pace in np.c_[outline.ids, *new][new.codes != stored[name].codes].tolist()
        ]
        if changes:
            StoredStrata(self.workspace.database).save(self.run.id, changes)
        return strata

    def _has_begun(self) -> bool:
        asked = StoredStrata(self.workspace.database).attributes_asked(self.run.id, self.people)
        return not set(map(sampled_as, asked)).isdisjoint(map(sampled_as, self._family))

    def _confidence(self, view: RunView, name: str) -> np.ndarray:
        """The probability that the labeller gave to each of its answers, or NaN where it gave none."""
        if not (labeller := view.labeller_of(view.attribute(name))):
            return np.full(len(view.data.ids), np.nan)
        slot = "confidence", self.run.id, self.people, name
        return self.workspace.cache.call(
            slot, _confidence, self.workspace, self.run.id, view.data.outline, labeller, name
        )

    def _settled(self, judged: JudgedRun) -> np.ndarray:
        """Marks the prompts to draw less often, as of the latest look."""
        view = judged.view
        looks = looks_by(max(int(view.observed(name).seen.random.sum()) for name in self._family))
        if not looks:
            return np.zeros(len(view.data.prompts), dtype=bool)
        when = looks, len(view.data.ids), view.data.prompts, view.labellers, view.sets, judged.targets, judged.tolerance
        slot = "settled", self.run.id, self.people, frozenset(self._family)
        return self.workspace.cache.call(slot, _settled_prompts, _Look(when, judged, self._family), size=0.1)


@dataclass(frozen=True)
class _Look:
    """A look at a run's verdicts. It stands for every other with the same `when`, though labels come in between."""

    when: tuple[object, ...]
    run: JudgedRun = field(compare=False)
    attributes: list[str] = field(compare=False)


def _settled_prompts(look: _Look) -> np.ndarray:
    return settled_prompts(look.run, look.attributes)


def _confidence(workspace: Workspace, run_id: int, outline: Outline, labeller: str, attribute: str) -> np.ndarray:
    given = run_id, outline.of_people, labeller, attribute
    scores = workspace.labels.probabilities(*given)
    found = {id: Label(value, scores.get(id, {})).confidence for id, value, *_ in workspace.labels.machine(*given)}
    return np.array([found.get(id) for id in outline.ids.tolist()], dtype=float)


def _lots(workspace: Workspace, run_id: int, outline: Outline) -> np.ndarray:
    lots = StoredStrata(workspace.database).lots(run_id, outline.of_people)
    return np.array([lots.get(id, 1.0) for id in outline.ids.tolist()])  # one may have been deleted a moment ago
