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
from evenhand.core.labellers.base import ImageKind
from evenhand.core.rewriting.reading import Reading, kept_attributes
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Target, Targets
from evenhand.reporting.judging import NEVER_JUDGED, Judge, Question
from evenhand.reporting.notes import run_notes, trust_notes
from evenhand.reporting.results import (
    Agreement,
    AttributeResult,
    GroupResult,
    LabellerResult,
    Obedience,
    PromptResult,
    Report,
)
from evenhand.reporting.subjects import plural_subject
from evenhand.storage.runs import PromptRow
from evenhand.workspace.records import RunRecord
from evenhand.workspace.run_data import Observed, RunData
from evenhand.workspace.setups import attribute_of, attributes_of
from evenhand.workspace.workspace import Workspace

Names = tuple[str, ...]  # one attribute, or several that are judged in combination


class Reporter:
    """Judges one run as it stands.

    `targets` replace the run's own; imported images have none, and take the study's. `labeller`, a kind or an id,
    replaces the best one wherever it has labels.
    """

    def __init__(
        self,
        workspace: Workspace,
        run: RunRecord,
        targets: Targets | None = None,
        labeller: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> None:
        self.workspace, self.study, self.tolerance = (
            workspace,
            workspace.study(run.study_id),
            checked_tolerance(tolerance),
        )
        self.data = RunData(workspace, run)
        self.run, self._given = self.data.run, targets
        self.targets = targets or (self.run.targets if self.run.settings else self.study.setup.targets)
        self._chosen = self.run.labeller_id(labeller) if labeller else None
        self.attributes = self._attributes()

    def _attributes(self) -> dict[str, Attribute]:
        """Those of any prompt's target. With no target, whatever has been labelled, or else all that can be."""
        if named := self.targets.attributes:
            own = self.run.targets.attributes
            return {n: a.model_copy(update={"about_people": own.get(n, a).about_people}) for n, a in named.items()}
        labelled = {name for labelling in self.run.state.labellings.values() for name in labelling.definitions}
        labelled |= self.data.answers.keys()
        return {a.name: a for a in attributes_of(self.study, [self.run]) if a.name in labelled or not labelled}

    def attribute(self, name: str) -> Attribute:
        """One of the report's attributes, or any other that can be labelled in the run."""
        return self.attributes.get(name) or attribute_of(self.study, self.run, name)

    @cached_property
    def labellers(self) -> dict[str, str | None]:
        """By attribute, the id of the labeller whose labels count."""
        chosen = self.run.state.labellings[self._chosen].definitions if self._chosen else {}
        return {
            name: self._chosen if name in chosen else self.data.best_labeller(attribute)
            for name, attribute in self.attributes.items()
        }

    def observed(self, name: str) -> Observed:
        """An attribute's labels, or with `one&other`, those of their combination."""
        if "&" in name:
            return reduce(and_, map(self.observed, name.split("&")))
        attribute = self.attribute(name)
        return self.data.observe(attribute, self.labellers.get(name) or self.data.best_labeller(attribute))

    def kept(self, prompt: PromptRow) -> dict[str, str]:
        """The attributes that no method may add to this prompt, each with its reason."""
        return kept_attributes(prompt.text, Reading(**prompt.reading or {}), self.attributes.values())

    def earlier(self, run: RunRecord | None = None) -> "Reporter | None":
        """Another run, by default this one's baseline, with the same target, tolerance and if possible labeller."""
        baselines = (other for other in self.workspace.runs(self.study.id) if other.number == self.run.state.baseline)
        if not (run := run or next(baselines, None)):
            return None
        labeller = self._chosen if self._chosen in run.state.labellings else None
        return Reporter(self.workspace, run, self.targets, labeller, self.tolerance)

    def report(self) -> Report:
        """Computed once for each state of the run's labels."""
        targets = None if self.targets is self.run.targets else hash(self.targets.model_dump_json())
        labels = self.run.id, self.run.version, hash(tuple(map(tuple, self.data.human_labels)))
        question = self.study.name, targets, bool(self._given), *self.attributes.values(), self._chosen, self.tolerance
        return self.workspace.remembered(("report", *labels, *question), self._report)

    def _report(self) -> Report:
        run, settings, results = self.run, self.run.settings, self._prompts()
        labellers = {name: self._labeller(name, used, results) for name, used in self.labellers.items() if used}
        commonest = Counter(labeller.options for labeller in labellers.values()).most_common(1)
        report = Report(
            study=self.study.name,
            run=run.number,
            title=run.title,
            method=settings.method.method if settings else "imported",
            method_title=settings.method.title if settings else "Imported images",
            status="complete" if run.complete else "stopped",
            created=datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds"),
            models=run.source,
            weights=run.state.weights,
            seed=settings.seed if settings else None,
            versions=run.state.versions,
            labeller=commonest[0][0] if commonest else None,
            labellers=labellers,
            tolerance=self.tolerance,
            images=len(self.data.ids),
            planned=len(results) * settings.n if settings and not run.complete else len(self.data.ids),
            notes=[],
            target_notes=list(dict.fromkeys(note for prompt in results for note in self._target_notes(prompt.prompt))),
            prompts=results,
            overall={name: self._overall(name, results) for name in self.attributes},
            obedience={name: table for name in self.attributes if (table := self._obedience(name))},
            confusion=self._confusion(),
            agreement={name: self._agreement(name) for name in self.attributes if name in self.data.answers},
        )
        notes = [*run_notes(run, report), *self._notes_on_targets(), *trust_notes(report)]
        return report.model_copy(update={"notes": list(dict.fromkeys(notes))})

    def _notes_on_targets(self) -> list[str]:
        if not self.targets.all:
            return ["There is no target, so there are shares but no verdicts."]
        # A study's own prompts may well have no images in this run, but a target that was given for it should.
        listed = [prompt.text for prompt in self.study.setup.prompts or ()]
        return self._given.unmatched([*self.data.rows_of, *listed]) if self._given else []

    def _judge(
        self, names: Names, questions: Sequence[Question], question_of: np.ndarray, counted: np.ndarray
    ) -> list[AttributeResult]:
        observed, steered = self.observed("&".join(names)), any(map(self._steered, names))
        in_words = bool(self.run.method and self.run.method.changes_prompt)
        return Judge(observed, questions, question_of, counted, self.tolerance, in_words, steered).results()

    def _steered(self, name: str) -> bool:
        """Whether the model that labels this attribute also chose what the run asked for."""
        steering, source = self.run.method and self.run.method.steering_labeller, self.run.source
        if not (steering and source and (used := self.labellers[name])):
            return False
        return steering.for_images(ImageKind.drawn_by(source)).id.partition("?")[0] == used.partition("?")[0]

    def _prompts(self) -> list[PromptResult]:
        """Each attribute is judged for all the prompts at once, so that they can share what the blind sample shows."""
        questions = [self._questions(row.text, self.kept(row)) for row in self.data.prompts]
        everything, results = np.ones(len(self.data.ids), dtype=bool), {}
        for names in dict.fromkeys(names for asked in questions for names in asked):
            of_each = [asked.get(names, Question()) for asked in questions]
            results[names] = self._judge(names, of_each, self.data.prompt_of, everything)
        prompts = []
        for i, (row, asked) in enumerate(zip(self.data.prompts, questions, strict=True)):
            target = self.targets.of(row.text)
            prompts.append(
                PromptResult(
                    prompt=row.text,
                    subject=plural_subject(row.text, Reading(**row.reading)) if row.reading else None,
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
        if not (target := self.targets.of(prompt)):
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
            options=self.run.state.labellings[labeller].labeller,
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
        """Each labeller against people. One that learns is cross-fitted, so it never saw the image that it labels."""
        rated = [name for name in self.attributes if name in self.data.answers]
        tables = {
            labeller: {name: table for name in rated if (table := self._against_people(name, labeller_id))}
            for labeller, labeller_id in sorted(self.run.labellers.items())
        }
        return {labeller: by_attribute for labeller, by_attribute in tables.items() if by_attribute}

    def _against_people(self, name: str, labeller: str) -> dict[str, dict[str, int]]:
        """The images that both have labelled, counted by the people's label and then by the labeller's."""
        observed = self.data.observe(self.attributes[name], labeller)
        both = observed.seen[(observed.seen.human != NONE) & (observed.seen.machine != NONE) & ~self.data.blocked]
        table: dict[str, dict[str, int]] = {}
        for (truth, guess), count in sorted(
            Counter(zip(both.human.tolist(), both.machine.tolist(), strict=True)).items()
        ):
            table.setdefault(observed.values[truth], {})[observed.values[guess]] = count
        return table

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
        target = self.targets.of(prompt)
        return [f"{target.source}: {note}" if target.source else note for note in target.notes] if target else []


def checked_tolerance(tolerance: float) -> float:
    if not 0 < tolerance < 1:
        raise BadInput(f"The tolerance is a share between 0 and 1, not {tolerance:g}. For 5 points, give 0.05.")
    return tolerance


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
