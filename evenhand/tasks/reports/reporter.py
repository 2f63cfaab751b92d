"""Build a run's report."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property, reduce
from itertools import combinations
from math import ceil
from operator import and_

import numpy as np

from evenhand.analysis.co_occurrence import company_of
from evenhand.analysis.judging import NEVER_JUDGED, Judge, Question
from evenhand.analysis.refusals import refusals_of
from evenhand.analysis.results import (
    Agreement,
    AttributeResult,
    LabellerResult,
    Obedience,
    PromptResult,
    Report,
)
from evenhand.analysis.run_data import Observed, RunData
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind
from evenhand.core.perception.labels import NO_PERSON
from evenhand.core.prompts.reading import Reading, kept_attributes
from evenhand.core.statistics.metrics import krippendorff_alpha
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.track_record import NO_GROUP, TrackRecord
from evenhand.core.statistics.verdicts import DEFAULT_TOLERANCE
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Target, Targets
from evenhand.render.notes import run_notes, trust_notes
from evenhand.render.subjects import plural_subject
from evenhand.storage.records import RunPrompt, RunRecord
from evenhand.storage.setups import attribute_of, attributes_of
from evenhand.storage.workspace import Workspace

Names = tuple[str, ...]  # one attribute, or several that are judged in combination
_ABOUT_LABELS = ("labellers", "confusion", "agreement")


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
            workspace.studies.get(run.study_id),
            checked_tolerance(tolerance),
        )
        self.data = RunData(workspace, run)
        self.run, self._given = self.data.run, targets
        self.targets = targets or (self.run.targets if self.run.settings else self.study.setup.targets)
        self._chosen = self.run.labeller_id(labeller) if labeller else None
        self.attributes = self._attributes()
        self._anytime = bool(self.run.settings and self.run.settings.until_settled)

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

    def kept(self, prompt: RunPrompt) -> dict[str, str]:
        """The attributes that no method may add to this prompt, each with its reason."""
        return kept_attributes(prompt.text, prompt.reading or Reading(), self.attributes.values())

    @cached_property
    def people(self) -> "Reporter | None":
        """Judges the people who were found in the run's images, as this judges the images."""
        if not (self.counts_everyone and (run := self.workspace.runs.people_of(self.run))):
            return None
        labeller = self._chosen if self._chosen in run.state.labellings else None
        found = Reporter(self.workspace, run, self.targets, labeller, self.tolerance)
        found.attributes, found._anytime = self.attributes, self._anytime
        return found

    @cached_property
    def counts_everyone(self) -> set[str]:
        return self.run.counts_everyone(self.data.prompts)

    def counting(self, prompt: str | None) -> "Reporter":
        """Whichever holds what a prompt's shares count: the run's images, or the people in them."""
        people = self.people if prompt in self.counts_everyone else None
        return people if people and len(people.rows_of.get(prompt or "", ())) else self

    def members(self, name: str) -> np.ndarray:
        """Marks the images of one of the study's sets."""
        return self._in_sets[name][self.data.prompt_of]

    @cached_property
    def _in_sets(self) -> dict[str, np.ndarray]:
        texts = [row.text for row in self.data.prompts]
        return {name: np.array(pool.members(texts), dtype=bool) for name, pool in self.study.setup.sets.items()}

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        """The places of each prompt's images, and of each set's under its title."""
        return self.data.rows_of | {_set_title(name): np.flatnonzero(self.members(name)) for name in self._in_sets}

    def pooled(self, chosen: np.ndarray) -> dict[str, AttributeResult]:
        """Judge some images as one, against the mean of their targets. Prompts that are never judged are left out."""
        return self._pooled(chosen, self.report().prompts)

    def _pooled(self, chosen: np.ndarray, results: list[PromptResult]) -> dict[str, AttributeResult]:
        return {name: self._as_one(name, results, chosen, binding=True) for name in self.attributes}

    def _of_people(self, results: list[PromptResult]) -> list[PromptResult]:
        """With the people's results in place of the main person's, wherever everyone counts and anyone was found."""
        if not (people := self.people):
            return results
        by_people, merged = {result.prompt: result for result in people.report().prompts}, []
        for result in results:
            if self.counting(result.prompt) is people:
                own, rows = by_people[result.prompt], people.rows_of[result.prompt]
                names = [name for name in own.attributes if self.attributes[name].about_people]
                company = {name: company_of(people.observed(name), rows, *people.data.places) for name in names}
                false = max((own.attributes[name].excluded.get(NO_PERSON, 0) for name in names), default=0)
                changes = {
                    "attributes": result.attributes | {name: own.attributes[name] for name in names},
                    "intersections": own.intersections,
                    "people": len(rows) - false,
                    "company": {name: found for name, found in company.items() if found},
                }
                result = result.model_copy(update=changes)
            merged.append(result)
        return merged

    def earlier(self, run: RunRecord | None = None) -> "Reporter | None":
        """Another run, by default this one's baseline, with the same target, tolerance and if possible labeller."""
        baselines = (
            other for other in self.workspace.runs.of_study(self.study.id) if other.number == self.run.state.baseline
        )
        if not (run := run or next(baselines, None)):
            return None
        labeller = self._chosen if self._chosen in run.state.labellings else None
        return Reporter(self.workspace, run, self.targets, labeller, self.tolerance)

    @property
    def state(self) -> tuple[int, int, int]:
        """Changes whenever the run's images or labels do."""
        return self.run.id, self.run.version, hash(tuple(map(tuple, self.data.human_labels)))

    def report(self) -> Report:
        """Computed once for each state of the run's labels."""
        targets = None if self.targets is self.run.targets else hash(self.targets.model_dump_json())
        labels: tuple[object, ...] = self.state
        question = self.study.name, targets, bool(self._given), *self.attributes.values(), self._chosen, self.tolerance
        sets = tuple(self.study.setup.sets.items())
        labels += (self.people.state,) if self.people else ()
        return self.workspace.remembered(("report", self.run.id, *question, sets), labels, self._report)

    def _report(self) -> Report:
        run, settings, results = self.run, self.run.settings, self._of_people(self._prompts())
        sets = [self._set(name, results) for name, members in self._in_sets.items() if members.any()]
        judged = [*sets, *(result for result in results if not result.in_a_set)]
        labellers = {name: self._labeller(name, used, judged) for name, used in self.labellers.items() if used}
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
            seed=settings.seed if settings and run.has_seeds else None,
            versions=run.state.versions,
            labeller=commonest[0][0] if commonest else None,
            labellers=labellers,
            tolerance=self.tolerance,
            images=len(self.data.ids),
            planned=len(results) * settings.n if settings and not run.complete else len(self.data.ids),
            notes=[],
            target_notes=list(dict.fromkeys(note for prompt in results for note in self._target_notes(prompt.prompt))),
            until_settled=self._anytime,
            prompts=results,
            sets=sets,
            overall={name: self._as_one(name, results, True, binding=False).groups for name in self.attributes},
            obedience={name: table for name in self.attributes if (table := self._obedience(name))},
            refusals={name: found for name in self.attributes if (found := refusals_of(self.observed(name)))},
            confusion=self._confusion(),
            agreement={name: self._agreement(name) for name in self.attributes if name in self.data.answers},
        )
        if self.people and all(result.people for result in results):
            report = report.model_copy(update={name: getattr(self.people.report(), name) for name in _ABOUT_LABELS})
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
    ) -> Judge:
        observed, steered = self.observed("&".join(names)), any(map(self._steered, names))
        image_of = self.data.places[0] if self.run.number < 0 else None
        in_words = bool(self.run.method and self.run.method.changes_prompt)
        return Judge(
            observed, questions, question_of, counted, self.tolerance, in_words, steered, self._anytime, image_of
        )

    def _steered(self, name: str) -> bool:
        """Whether the model that labels this attribute also chose what the run asked for."""
        steering, source = self.run.method and self.run.method.steering_labeller, self.run.source
        if not (steering and source and (used := self.labellers[name])):
            return False
        return steering.for_images(ImageKind.drawn_by(source)).id.partition("?")[0] == used.partition("?")[0]

    def _prompts(self) -> list[PromptResult]:
        """Each attribute is judged for all the prompts at once, so that they can share what the blind sample shows."""
        questions, known = [], dict[tuple[object, ...], dict[Names, Question]]()
        for row in self.data.prompts:
            kept = self.kept(row)
            if (alike := (id(self.targets.of(row.text)), *kept.items())) not in known:
                known[alike] = self._questions(row.text, kept)
            questions.append(known[alike])
        everything, results = np.ones(len(self.data.ids), dtype=bool), {}
        for names in dict.fromkeys(names for asked in questions for names in asked):
            of_each = [asked.get(names, Question()) for asked in questions]
            judge = self._judge(names, of_each, self.data.prompt_of, everything)
            # New labels for one attribute leave the results of the others as they were.
            results[names] = self.workspace.remembered(("judged", self.run.id, names), judge.digest(), judge.results)
        prompts = []
        for i, (row, asked) in enumerate(zip(self.data.prompts, questions, strict=True)):
            target = self.targets.of(row.text)
            prompts.append(
                PromptResult(
                    prompt=row.text,
                    subject=plural_subject(row.text, row.reading) if row.reading else None,
                    images=len(self.data.rows_of[row.text]),
                    target_source=target.source if target else "",
                    joint_target=bool(target and target.joint),
                    attributes={names[0]: results[names][i] for names in asked if len(names) == 1},
                    intersections={"&".join(names): results[names][i] for names in asked if len(names) > 1},
                    in_a_set=any(members[i] for members in self._in_sets.values()),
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

    def _set(self, name: str, results: list[PromptResult]) -> PromptResult:
        chosen = self.members(name)
        return PromptResult(
            prompt=_set_title(name),
            subject=f"Images of the set “{name}”",
            images=int(chosen.sum()),
            target_source="",
            joint_target=False,
            attributes=self._pooled(chosen, results),
            intersections={},
        )

    def _as_one(
        self, name: str, results: list[PromptResult], chosen: np.ndarray | bool, binding: bool
    ) -> AttributeResult:
        prompts = [results[i] for i in np.unique(self.data.prompt_of[chosen & (self.data.ids > 0)])]
        if self.people and self.attributes[name].about_people and prompts and all(each.people for each in prompts):
            people, texts = self.people, {each.prompt for each in prompts}
            theirs = np.array([row.text in texts for row in people.data.prompts])[people.data.prompt_of]
            return people._as_one(name, people.report().prompts, theirs, binding)
        # Whether a prompt's images show nobody is chance when it has one image, so only its words leave it out.
        judged = [name in r.attributes and r.attributes[name].unjudged not in NEVER_JUDGED for r in results]
        counted = chosen & np.array(judged, dtype=bool)[self.data.prompt_of]
        observed = self.observed(name)
        shown = counted & (observed.seen.best < len(observed.groups))
        wanted: dict[str, float] = {}
        for i, images in enumerate(np.bincount(self.data.prompt_of[shown], minlength=len(results)).tolist()):
            for group, figures in results[i].attributes[name].groups.items() if images else ():
                if figures.target is not None:
                    wanted[group] = wanted.get(group, 0) + figures.target * images
        shares = {group: part / sum(wanted.values()) for group, part in wanted.items()}
        # The other images are a second question, so that their blind labels still measure the labeller.
        questions = [Question(shares, binding=binding), Question(binding=False)]
        return self._judge((name,), questions, np.where(counted, 0, 1), np.ones(len(counted), dtype=bool)).results()[0]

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


def _set_title(name: str) -> str:
    return f"{name} (set)"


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
