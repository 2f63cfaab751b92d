"""Build a run's report."""

from collections import Counter
from datetime import UTC, datetime
from functools import cache, reduce
from itertools import combinations
from operator import and_

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.estimation.metrics import krippendorff_alpha
from evenhand.core.estimation.shares import NONE
from evenhand.core.estimation.verdicts import DEFAULT_TOLERANCE
from evenhand.core.presets import PRACTICE, PRESETS, practice_notes
from evenhand.core.rewriting.reading import Reading, kept_attributes
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Target
from evenhand.labelling import attributes_of
from evenhand.observations import Observed, RunData
from evenhand.records import Aim, Labeller, Run, Study
from evenhand.reporting.judging import Judge
from evenhand.reporting.results import Agreement, GroupResult, Obedience, PromptResult, Report
from evenhand.workspace import Workspace

_BASIS_NOTES = {
    "uncorrected": "Uncorrected shares take the labeller at its word: their intervals leave out its errors. "
    "A blind random sample of human labels corrects them.",
    "hand_picked": "Some shares rest only on hand-picked labels, so their intervals allow anything for the "
    "unlabelled images. Label the rest, label a blind sample, or run a labeller.",
    "unlabelled": "Some images have no labels yet. Label them by hand or run a labeller.",
}
_STEERED_NOTE = (
    "The labeller that gives this verdict also steered the run, so its errors are hidden. "
    "Check it with a fresh blind sample or a second labeller."
)


class Reporter:
    """`aim` replaces the run's own target; `labeller` replaces the one that labelled it last."""

    def __init__(
        self,
        workspace: Workspace,
        study: Study,
        run: Run,
        aim: Aim | None = None,
        labeller: Labeller | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> None:
        if not 0 < tolerance < 1:
            raise BadInput("The tolerance must be between 0 and 100 points.")
        if labeller and labeller not in run.facts.labellings:
            raise BadInput(f"Run {run.name} has no labels from {labeller}. Label it with {labeller} first.")
        self.workspace, self.study, self.run, self.tolerance = workspace, study, run, tolerance
        self.aim = aim or (run.settings.aim if run.settings.aim.targets else study.setup.aim)
        self.labeller = labeller or run.facts.labeller or next(iter(run.facts.labellings), None)
        self.data = RunData(workspace, run)
        self.attributes = self._attributes()
        self.judge = cache(self._judge)

    def _attributes(self) -> dict[str, Attribute]:
        """With no target, whatever people have labelled, or else all that can be."""
        named = {attribute.name: attribute for target in self.aim.targets for attribute in target.attributes}
        own = {attribute.name: attribute for target in self.run.settings.aim.targets for attribute in target.attributes}
        if named:
            return {
                name: a.model_copy(update={"about_people": own.get(name, a).about_people}) for name, a in named.items()
            }
        known = attributes_of(self.workspace, self.study, [self.run])
        return {a.name: a for a in known if a.name in self.data.answers or not self.data.answers}

    def _judge(self, names: tuple[str, ...]) -> Judge:
        if len(names) == 1:
            observed = self.data.observe(self.attributes[names[0]], self.labeller)
        else:
            observed = reduce(and_, (self.judge((name,)).observed for name in names))
        settings = self.run.settings
        steered = settings.steering_labeller is not None and settings.steering_labeller == self.labeller
        return Judge(observed, self.data.blocked, self.tolerance, settings.rewrites, steered)

    def observed(self, name: str) -> Observed:
        return self.judge((name,)).observed

    def kept(self, prompt: str, reading: dict[str, object] | None) -> dict[str, str]:
        return kept_attributes(prompt, Reading.model_validate(reading or {}), self.attributes.values())

    def report(self) -> Report:
        run, results = self.run, [self._prompt(row.text, self.kept(row.text, row.reading)) for row in self.data.prompts]
        return Report(
            study=self.study.name,
            run=run.number,
            title=run.title,
            method=run.settings.method,
            created=datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds"),
            models=None if run.settings.method == "imported" else run.settings.models,
            versions=run.facts.versions,
            labeller=run.facts.labellings.get(self.labeller) if self.labeller else None,
            tolerance=self.tolerance,
            images=len(self.data.ids),
            planned=len(self.data.ids) if run.settings.method == "imported" else len(results) * run.settings.n,
            notes=self._notes(results),
            target_notes=list(dict.fromkeys(note for prompt in results for note in self._target_notes(prompt.prompt))),
            prompts=results,
            overall={name: self._overall(name, results) for name in self.attributes},
            obedience={name: table for name in self.attributes if (table := self._obedience(name))},
            confusion=self._confusion(),
            agreement={name: self._agreement(name) for name in self.attributes if name in self.data.answers},
        )

    def baseline(self) -> Report | None:
        """The report of the untouched run on the same seeds, judged alike."""
        run = self.workspace.run_with_key(self.study.id, self.run.facts.baseline or "")
        return self.alike(run) if run else None

    def alike(self, run: Run) -> Report:
        """Another run's report, with this one's target, tolerance and, where it can be, labeller."""
        labeller = self.labeller if self.labeller in run.facts.labellings else None
        return Reporter(self.workspace, self.study, run, self.aim, labeller, self.tolerance).report()

    def _prompt(self, prompt: str, kept: dict[str, str]) -> PromptResult:
        target, rows = self.aim.of(prompt), self.data.rows_of[prompt]
        names = target.names if target else list(self.attributes)
        tied = tuple(name for name in names if target and target.joint and name in target.joint[0].groups)
        crossed = [tied] if tied else list(combinations(names, 2)) if target else []
        return PromptResult(
            prompt=prompt,
            images=len(rows),
            target_source=target.source if target else "",
            joint_target=bool(tied),
            attributes={
                name: self.judge((name,)).result(rows, _wanted(target, (name,)), kept.get(name)) for name in names
            },
            intersections={
                "&".join(pair): self.judge(pair).result(
                    rows, _wanted(target, pair), next(filter(None, map(kept.get, pair)), None)
                )
                for pair in crossed
            },
        )

    def _overall(self, name: str, results: list[PromptResult]) -> dict[str, GroupResult]:
        judged = [r for r in results if name in r.attributes and not r.attributes[name].reason]
        rows = np.concatenate([np.zeros(0, dtype=int), *(self.data.rows_of[r.prompt] for r in judged)])
        wanted: Counter[str] = Counter()
        for result in judged:
            for group, figures in result.attributes[name].groups.items():
                if figures.target is not None and result.images:
                    wanted[group] += figures.target * result.images / len(rows)  # type: ignore[assignment]
        return self.judge((name,)).result(rows, wanted).groups

    def _obedience(self, name: str) -> dict[str, Obedience]:
        observed = self.observed(name)
        table = {}
        for code, group in enumerate(observed.groups):
            labels = observed.seen.best[(observed.seen.asked == code) & (observed.seen.best != NONE)]
            shown = int((labels < len(observed.groups)).sum())
            if len(labels):
                table[group] = Obedience(images=shown, obeyed=int((labels == code).sum()), excluded=len(labels) - shown)
        return table

    def _confusion(self) -> dict[str, dict[str, dict[str, dict[str, int]]]]:
        """The learned labeller is cross-fitted, so none of its labels comes from a probe that saw the image."""
        tables: dict[str, dict[str, dict[str, dict[str, int]]]] = {}
        for labeller in sorted(self.run.facts.labellings):
            for name in filter(self.data.answers.__contains__, self.attributes):
                observed = (
                    self.observed(name)
                    if labeller == self.labeller
                    else self.data.observe(self.attributes[name], labeller)
                )
                both = observed.seen[
                    (observed.seen.human != NONE) & (observed.seen.machine != NONE) & ~self.data.blocked
                ]
                for (truth, guess), count in sorted(
                    Counter(zip(both.human.tolist(), both.machine.tolist(), strict=True)).items()
                ):
                    row = tables.setdefault(labeller, {}).setdefault(name, {}).setdefault(observed.values[truth], {})
                    row[observed.values[guess]] = count
        return tables

    def _agreement(self, name: str) -> Agreement:
        tallies = self.data.tallies(name)
        return Agreement(
            raters=sorted({rater for given in self.data.answers[name].values() for rater, _, _ in given}),
            images=len(tallies),
            shared=sum(tally.total() > 1 for tally in tallies),
            disagreements=sum(len(tally) > 1 for tally in tallies),
            alpha=krippendorff_alpha(tallies),
        )

    def _target_notes(self, prompt: str) -> list[str]:
        target = self.aim.of(prompt)
        return [f"{target.source}: {note}" if target.source else note for note in target.notes] if target else []

    def _notes(self, results: list[PromptResult]) -> list[str]:
        run, judged = self.run, [result for prompt in results for result in prompt.attributes.values()]
        labelling = run.facts.labellings.get(self.labeller) if self.labeller else None
        by_practice = labelling is not None and (labelling.encoder == PRACTICE or labelling.labeller == "pixels")
        models = (
            PRESETS[PRACTICE] if by_practice else None if run.settings.method == "imported" else run.settings.models
        )
        notes = [*practice_notes(models, list(self.attributes)), *run.facts.notes.values()]
        notes += [] if self.aim.targets else ["There is no target, so there are shares but no verdicts."]
        notes += [_BASIS_NOTES[result.basis] for result in judged if result.basis in _BASIS_NOTES]
        notes += [_STEERED_NOTE for result in judged if result.judged_by_steering_labeller]
        return list(dict.fromkeys(notes))


def _wanted(target: Target | None, names: tuple[str, ...]) -> dict[str, float] | None:
    return {"&".join(cell): share for cell, share in target.cells(names).items()} if target else None
