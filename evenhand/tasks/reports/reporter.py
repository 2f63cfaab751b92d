"""Decide what a stored run is judged on and against, and make its report."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from operator import attrgetter

from evenhand.analysis.caveats import Noted
from evenhand.analysis.prompts import Design, JudgedRun
from evenhand.analysis.run import RunFacts, analyse_run
from evenhand.analysis.run_data import RunData
from evenhand.analysis.selection import ImageFilter, Selection
from evenhand.analysis.view import HasMembers, RunView
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind
from evenhand.core.statistics.stopping import FIRST_LOOK
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.editing import in_names_of
from evenhand.core.targets.target import Targets
from evenhand.render.report import Report
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import attributes_of
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import load_as_read, load_facts
from evenhand.tasks.traffic import served_targets


@dataclass(frozen=True)
class _EveryPrompt:
    def members(self, texts: Sequence[str]) -> list[bool]:
        return [True] * len(texts)


_ALL_AS_ONE: dict[str, HasMembers] = {"Traffic": _EveryPrompt()}  # most of its prompts have one image each


class Reporter:
    """One run as it stands, with what it is to be judged against.

    Args:
        targets: By default those that were set for its reports, or its own or its recipe's, or else the study's.
        labeller: A kind or an id, whose labels count wherever it has any. By default the study's choice.
        tolerance: By default the study's.
    """

    def __init__(
        self,
        workspace: Workspace,
        run: RunRecord,
        targets: Targets | None = None,
        labeller: str | None = None,
        tolerance: float | None = None,
    ) -> None:
        self.workspace, self.run = workspace, workspace.runs.get(run.id)
        self.study = workspace.studies.get(run.study_id)
        self.tolerance = self.study.setup.tolerance if tolerance is None else checked_tolerance(tolerance)
        self._given = self._in_own_names(targets) if targets else self.run.state.report_targets
        data, usual = load_as_read(workspace, self.run), self.study.setup.labels_from
        self.targets = self._given or self._own_targets(data)

        chosen = self.run.labeller_id(labeller) if labeller else data.labeller_ids.get(usual or "", usual)
        known = tuple(workspace.cache.call(("attributes", run.id), attributes_of, self.study, [self.run], size=0.1))
        judged = self._targeted() or tuple(a for a in known if a.name in data.labelled_attributes) or known
        sets = self.study.setup.sets | (_ALL_AS_ONE if self.run.state.served else {})
        self.view = RunView(data, judged, known, chosen, tuple(sets.items()))

    def _in_own_names(self, targets: Targets) -> Targets:
        """Targets may come from another study, in which a group has been renamed or has not."""
        catalogue = self.study.catalogue
        given = {name: attribute.names for name, attribute in targets.attributes.items() if name in catalogue}
        if all(set(names) <= set(catalogue[name].names) for name, names in given.items()):
            return targets
        return targets.changed(lambda target: in_names_of(target, catalogue))

    def _own_targets(self, data: RunData) -> Targets:
        if self.run.settings:
            return self.run.targets
        if served := self.run.state.served:
            return served_targets(self.workspace, self.study, served.recipe, data)
        return self.workspace.cache.call(("targets", self.study.id), _TARGETS, self.study.setup, size=0.1)

    def _targeted(self) -> tuple[Attribute, ...]:
        """The attributes of any prompt's target. Whether one is about people is as the run was made."""
        own = self.run.targets.attributes
        return tuple(
            attribute.model_copy(update={"about_people": own.get(name, attribute).about_people})
            for name, attribute in self.targets.attributes.items()
        )

    def earlier(self, run: RunRecord | None = None) -> "Reporter | None":
        """Another run, by default this one's baseline, with the same target, tolerance and if possible labeller."""
        if not (run := run or self.workspace.runs.baseline_of(self.run)):
            return None
        labeller = self.view.labeller if self.view.labeller in run.state.labellings else None
        # Two samples of traffic share few prompts, and each has its recipe's targets for its own.
        targets = self._given if self.run.state.served and run.state.served else self.targets
        return Reporter(self.workspace, run, targets, labeller, self.tolerance)

    def of_people(self) -> "Reporter":
        """The same for the people in the run's images, if it has any."""
        found = copy(self)
        found.view = self.view.people or self.view
        return found

    def select(self, where: ImageFilter) -> Selection:
        return Selection(self.view, where)

    def judged(self) -> JudgedRun:
        design = _design(self.run)
        if not self.run.settings and any(self.view.data.outline.asked.levels):
            design = replace(design, in_words=self.workspace.images.any_rewritten(self.run.id))
        return JudgedRun(self.view, self.targets, self.tolerance, design, self.workspace.cache)

    def report(self) -> Report:
        # A study's own prompts may well have no images in this run, but a target that was given for it should.
        listed = [prompt.text for prompt in self.study.setup.prompts] if self._given else None
        # A screen may show one run in several ways at once.
        shares = str(self._given.target.shares) if self._given and self._given.target else None
        slot = "report", self.run.id, self.view.data.outline.of_people, shares, self.view.labeller, self.tolerance
        facts = load_facts(self.workspace, self.run, self.view.data, self.study.name)
        return self.workspace.cache.call(slot, _report, self.judged(), facts, listed)


_TARGETS = attrgetter("targets")


def _report(run: JudgedRun, facts: RunFacts, study_prompts: list[str] | None) -> Report:
    """With `study_prompts`, it notes each per-prompt target that matches none of those and none of the run's."""
    if study_prompts is not None:
        strays = run.targets.unmatched([*run.view.data.rows_of, *study_prompts])
        facts = replace(facts, noted=(*facts.noted, *(Noted(kind="target", text=text) for text in strays)))
    return Report.of(analyse_run(run, facts), run.targets)


def _design(run: RunRecord) -> Design:
    if not (settings := run.settings):
        return Design(sampled=bool(run.state.served))
    steering = settings.method.steering_labeller
    return Design(
        in_words=settings.method.changes_prompt,
        steered_by=steering.for_images(ImageKind.drawn_by(settings.source)).id if steering else None,
        stopped_early=run.stops_each_prompt,
        fixed_block=run.state.settling.fixed_block if run.state.settling else FIRST_LOOK,
        thin=bool(settings.precision) and not run.stops_each_prompt,
    )


def checked_tolerance(tolerance: float) -> float:
    if not 0 < tolerance < 1:
        raise BadInput(f"The tolerance is a share between 0 and 1, not {tolerance:g}. For 5 points, give 0.05.")
    return tolerance
