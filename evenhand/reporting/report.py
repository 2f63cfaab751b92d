"""Build a run's report."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property, reduce
from itertools import combinations
from math import ceil
from operator import and_

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.estimation.metrics import krippendorff_alpha
from evenhand.core.estimation.observations import NONE
from evenhand.core.estimation.track_record import NO_GROUP, TrackRecord
from evenhand.core.estimation.verdicts import DEFAULT_TOLERANCE
from evenhand.core.presets import practice_notes
from evenhand.core.rewriting.reading import Reading, kept_attributes
from evenhand.core.targets.attributes import Attribute, merged
from evenhand.core.targets.target import Target
from evenhand.labelling import attributes_of, drawn_by
from evenhand.observations import Observed, RunData
from evenhand.records import Aim, Run, Study
from evenhand.reporting.judging import NEVER_JUDGED, Judge, Question
from evenhand.reporting.notes import trust_notes
from evenhand.reporting.results import (
    Agreement,
    AttributeResult,
    GroupResult,
    LabellerResult,
    Obedience,
    PromptResult,
    Report,
)
from evenhand.workspace import Workspace

Names = tuple[str, ...]  # one attribute, or several that are judged in combination


class Reporter:
    """`aim` replaces the run's own target. `labeller`, a kind or an id, replaces the best one where it has labels."""

    def __init__(
        self,
        workspace: Workspace,
        study: Study,
        run: Run,
        aim: Aim | None = None,
        labeller: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> None:
        if not 0 < tolerance < 1:
            raise BadInput("The tolerance must be between 0 and 100 points.")
        self.workspace, self.study, self.run, self.tolerance = workspace, study, run, tolerance
        self.aim = aim or (run.settings.aim if run.settings.aim.targets else study.setup.aim)
        self._chosen = run.labeller_id(labeller) if labeller else None
        self.data = RunData(workspace, run)
        self.attributes = self._attributes()

    def _attributes(self) -> dict[str, Attribute]:
        """Those of any prompt's target. With no target, whatever has been labelled, or else all that can be."""
        named = merged(attribute for target in self.aim.targets for attribute in target.attributes)
        own = {attribute.name: attribute for target in self.run.settings.aim.targets for attribute in target.attributes}
        if named:
            return {
                name: a.model_copy(update={"about_people": own.get(name, a).about_people}) for name, a in named.items()
            }
        known = attributes_of(self.workspace, self.study, [self.run])
        labelled = {name for labelling in self.run.facts.labellings.values() for name in labelling.definitions}
        labelled |= self.data.answers.keys()
        return {a.name: a for a in known if a.name in labelled or not labelled}

    @cached_property
    def labellers(self) -> dict[str, str | None]:
        """By attribute, the id of the labeller whose labels count."""
        chosen = self.run.facts.labellings[self._chosen].definitions if self._chosen else {}
        return {
            name: self._chosen if name in chosen else self.data.best_labeller(attribute)
            for name, attribute in self.attributes.items()
        }

    def observed(self, name: str) -> Observed:
        return self.data.observe(self.attributes[name], self.labellers[name])

    def kept(self, prompt: str, reading: dict[str, object] | None) -> dict[str, str]:
        """The attributes that no method may add to this prompt, each with its reason."""
        return kept_attributes(prompt, Reading.model_validate(reading or {}), self.attributes.values())

    def report(self) -> Report:
        run, results = self.run, self._prompts()
        labellers = {name: self._labeller(name, used, results) for name, used in self.labellers.items() if used}
        commonest = Counter(labeller.options for labeller in labellers.values()).most_common(1)
        report = Report(
            study=self.study.name,
            run=run.number,
            title=run.title,
            method=run.settings.method,
            created=datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds"),
            models=run.settings.models,
            versions=run.facts.versions,
            labeller=commonest[0][0] if commonest else None,
            labellers=labellers,
            tolerance=self.tolerance,
            images=len(self.data.ids),
            planned=len(self.data.ids) if run.settings.method == "imported" else len(results) * run.settings.n,
            notes=[],
            target_notes=list(dict.fromkeys(note for prompt in results for note in self._target_notes(prompt.prompt))),
            prompts=results,
            overall={name: self._overall(name, results) for name in self.attributes},
            obedience={name: table for name in self.attributes if (table := self._obedience(name))},
            confusion=self._confusion(),
            agreement={name: self._agreement(name) for name in self.attributes if name in self.data.answers},
        )
        notes = [*practice_notes(run.settings.models, list(self.attributes)), *run.facts.notes.values()]
        notes += [] if self.aim.targets else ["There is no target, so there are shares but no verdicts."]
        return report.model_copy(update={"notes": list(dict.fromkeys([*notes, *trust_notes(report)]))})

    def baseline(self) -> Report | None:
        """The report of the untouched run on the same seeds, judged alike."""
        run = self.workspace.run_with_key(self.study.id, self.run.facts.baseline or "")
        return self.alike(run) if run else None

    def alike(self, run: Run) -> Report:
        """Another run's report, with this one's target, tolerance and, where it can be, labeller."""
        labeller = self._chosen if self._chosen in run.facts.labellings else None
        return Reporter(self.workspace, self.study, run, self.aim, labeller, self.tolerance).report()

    def _judge(
        self, names: Names, questions: Sequence[Question], question_of: np.ndarray, counted: np.ndarray
    ) -> list[AttributeResult]:
        observed, steered = reduce(and_, map(self.observed, names)), any(map(self._steered, names))
        in_words = self.run.settings.rewrites
        return Judge(observed, questions, question_of, counted, self.tolerance, in_words, steered).results()

    def _steered(self, name: str) -> bool:
        """Whether the model that labels this attribute also chose what the run asked for."""
        steering, models = self.run.settings.steering_labeller, self.run.settings.models
        if not (steering and models and (used := self.labellers[name])):
            return False
        return steering.for_images(drawn_by(models)).id.partition("?")[0] == used.partition("?")[0]

    def _prompts(self) -> list[PromptResult]:
        """Each attribute is judged for all the prompts at once, so that they can share what the blind sample shows."""
        questions = [self._questions(row.text, self.kept(row.text, row.reading)) for row in self.data.prompts]
        everything, results = np.ones(len(self.data.ids), dtype=bool), {}
        for names in dict.fromkeys(names for asked in questions for names in asked):
            of_each = [asked.get(names, Question()) for asked in questions]
            results[names] = self._judge(names, of_each, self.data.prompt_of, everything)
        prompts = []
        for i, (row, asked) in enumerate(zip(self.data.prompts, questions, strict=True)):
            target = self.aim.of(row.text)
            prompts.append(
                PromptResult(
                    prompt=row.text,
                    images=len(self.data.rows_of[row.text]),
                    target_source=target.source if target else "",
                    joint_target=bool(target and target.joint),
                    attributes={names[0]: results[names][i] for names in asked if len(names) == 1},
                    intersections={"&".join(names): results[names][i] for names in asked if len(names) > 1},
                )
            )
        return prompts

    def _questions(self, prompt: str, kept: dict[str, str]) -> dict[Names, Question]:
        """Each attribute of the prompt's target, then its joint shares or else each pair of attributes."""
        if not (target := self.aim.of(prompt)):
            return {(name,): Question(left_alone=kept.get(name)) for name in self.attributes}
        tied = tuple(name for name in target.names if target.joint and name in target.joint[0].groups)
        questions = {}
        for names in (*combinations(target.names, 1), *([tied] if tied else combinations(target.names, 2))):
            reasons = [kept[name] for name in names if name in kept]
            reason = max(reasons, key=lambda reason: reason in NEVER_JUDGED, default=None)
            questions[names] = Question(_wanted(target, names), reason, binding=len(names) == 1 or bool(tied))
        return questions

    def _overall(self, name: str, results: list[PromptResult]) -> dict[str, GroupResult]:
        judged = np.array([name in r.attributes and r.attributes[name].applicable for r in results], dtype=bool)
        counted, wanted = judged[self.data.prompt_of], dict[str, float]()
        images = int(counted.sum())
        for result in (result for result, is_judged in zip(results, judged, strict=True) if is_judged):
            for group, figures in result.attributes[name].groups.items():
                if figures.target is not None and result.images:
                    wanted[group] = wanted.get(group, 0) + figures.target * result.images / images
        as_one = np.zeros(len(counted), dtype=int)
        return self._judge((name,), [Question(wanted, binding=False)], as_one, counted)[0].groups

    def _labeller(self, name: str, labeller: str, results: list[PromptResult]) -> LabellerResult:
        observed = self.observed(name)
        record = self.data.track_record(self.attributes[name], labeller) if observed.evidence is not None else None
        sample = _blind_record(observed)
        in_sample = sample.weak_groups() if sample else []
        # The blind order runs through all prompts together, so the prompt that needs the largest part sets the number.
        parts = [
            result.needed.labels / max(1, prompt.images - result.sample - result.hand_picked)
            for prompt in results
            for names, result in prompt.binding.items()
            if name in names.split("&") and result.needed and not result.needed.images
        ]
        return LabellerResult(
            id=labeller,
            options=self.run.facts.labellings[labeller].labeller,
            record=record,
            sample=sample,
            weak_groups=in_sample or (record.weak_groups() if record else []),
            weak_in_sample=bool(in_sample),
            labels_needed=ceil(min(1, max(parts, default=0)) * int((observed.seen.human == NONE).sum()) - 1e-9),
        )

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
        for labeller, labeller_id in sorted(self.run.labellers.items()):
            for name in filter(self.data.answers.__contains__, self.attributes):
                observed = self.data.observe(self.attributes[name], labeller_id)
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


def _wanted(target: Target, names: Names) -> dict[str, float]:
    return {"&".join(cell): share for cell, share in target.cells(names).items()}


def _blind_record(observed: Observed) -> TrackRecord | None:
    """The labeller's answers on the blind sample. None if there is none."""
    checked, labels = (
        observed.seen[observed.seen.random & (observed.seen.machine != NONE)],
        [*observed.groups, NO_GROUP],
    )
    counts: dict[str, Counter[str]] = {label: Counter() for label in labels}
    for truth, given in np.minimum([checked.human, checked.machine], checked.groups).T.tolist():
        counts[labels[truth]][labels[given]] += 1
    return TrackRecord.model_validate({"measured_on": "the blind sample", "counts": counts}) if len(checked) else None
