"""One attribute of a run: from its labels to each prompt's shares and verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from evenhand.analysis.counting import LabelCounter
from evenhand.analysis.results import AttributeResult, Basis, Counts, GroupResult, LabellerErrors
from evenhand.analysis.run_data import Observed, Outline
from evenhand.core.perception.labels import NO_PERSON
from evenhand.core.perception.skin import MONK_STEPS
from evenhand.core.statistics import metrics
from evenhand.core.statistics.clusters import counts_by_image, worth_of_a_person
from evenhand.core.statistics.intervals import Intervals, ratio
from evenhand.core.statistics.observations import NONE, effective_part
from evenhand.core.statistics.shares import estimate, sampling_variance
from evenhand.core.statistics.tally import Tally
from evenhand.core.statistics.verdicts import Forecast, Needed, Verdict, judge

NEVER_JUDGED = ("named", "historical", "stated")
_NEARLY_ALL = 0.9
SAMPLE_THAT_PROVES = 30  # blind labels, after which no share is provisional


@dataclass(frozen=True)
class Question:
    """What one prompt is judged against. `left_alone` is why no method may change its words, if there is a reason."""

    wanted: Mapping[str, float] | None = None
    left_alone: str | None = None
    binding: bool = True


@dataclass(frozen=True)
class Rules:
    """How a run's labels are judged.

    `in_words` is whether groups were asked for in prompts, and `steered` whether this labeller chose what to ask.
    With `anytime`, the run stopped each prompt once it was settled. With a `growth`, the intervals are those that
    so many times the images would give if the shares stayed, and nothing is said of what else is needed.

    A run that stopped early drew a `fixed_block` of each prompt's images whatever they showed. Where people are judged,
    `empty` has for each of the outline's prompts how many of its images nobody was found in. The images of a
    `sampled` run were taken at random from many more.
    """

    tolerance: float
    in_words: bool = False
    steered: bool = False
    anytime: bool = False
    growth: float | None = None
    fixed_block: int = 0
    sampled: bool = False
    thin: bool = False  # the run would go on prompt by prompt, so it needs the images that stopping early needs
    empty: tuple[int, ...] = ()


def judge_prompts(
    observed: Observed, questions: Sequence[Question], outline: Outline, rules: Rules
) -> list[AttributeResult]:
    """Judge each of the outline's prompts under its question. They share what the blind sample shows."""
    return _Judge(observed, questions, outline.prompt_of, outline, rules).results()


def judge_as_one(
    observed: Observed, question: Question, chosen: np.ndarray, outline: Outline, rules: Rules
) -> AttributeResult:
    """Judge the images that `chosen` marks as if they had one prompt."""
    # The other images are a second question, so that their blind labels still measure the labeller.
    questions, question_of = [question, Question(binding=False)], np.where(chosen, 0, 1)
    return _Judge(observed, questions, question_of, outline, rules).results()[0]


def errors_of(observed: Observed, labeller: str) -> LabellerErrors:
    """What the record and the blind sample show of how the labeller confuses one group with another."""
    seen, groups = observed.seen, len(observed.groups)
    checked = seen[seen.random & (seen.machine != NONE)]
    sample = effective_part(checked.weights) * seen.confusion()[:groups, :groups]
    record = 0 * sample if observed.evidence is None else observed.evidence[:groups, :groups]
    return LabellerErrors(
        labeller=labeller,
        groups=observed.groups,
        record=record.astype(float).tolist(),
        sample=sample.astype(float).tolist(),
        labels_awaited=_labels_awaited(observed, len(checked)),
    )


def _labels_awaited(observed: Observed, checked: int) -> int:
    """A record of other kinds of image proves nothing about these, so nothing passes on it without a blind sample."""
    unfamiliar = observed.unfamiliar or observed.unfamiliar_rows is not None
    return max(0, SAMPLE_THAT_PROVES - checked) if unfamiliar else 0


@dataclass
class _Judge:
    """Judges each of the outline's images or people under the question that `question_of` numbers."""

    observed: Observed
    questions: Sequence[Question]
    question_of: np.ndarray
    outline: Outline
    rules: Rules

    def results(self) -> list[AttributeResult]:
        verdicts = judge(self._intervals, self._targets, self.rules.tolerance, self._hidden)
        unjudged = [self._why_unjudged(i) for i in range(len(self.questions))]
        can_settle = ~np.isnan(self._intervals.share + self._targets).any(axis=1)
        can_settle &= [question.binding and not why for question, why in zip(self.questions, unjudged, strict=True)]
        going_on = replace(self._tally, anytime=self.rules.anytime or self.rules.thin)
        forecast = Forecast(going_on, self.observed.evidence, self._targets, self.rules.tolerance, self._hidden)
        needed = forecast.needed(can_settle & (verdicts == "not_enough_data") & (not self.rules.growth))
        return [
            self._result(i, *found) for i, found in enumerate(zip(verdicts.tolist(), unjudged, needed, strict=True))
        ]

    @cached_property
    def _tally(self) -> Tally:
        # The blind sample skips blocked and refused images, so they must not be in what it is compared with.
        rows = self.observed.seen.machine < self.observed.values.index("blocked")
        tally = Tally.of(self.observed.seen[rows], self.question_of[rows], len(self.questions))
        tally = tally.grown(np.full(tally.prompts, self.rules.growth or 1))
        return replace(tally, anytime=self.rules.anytime, worth=self._worth(rows), fixed_mix=not self.rules.sampled)

    def _worth(self, rows: np.ndarray) -> np.ndarray | float:
        if (places := self.outline.places) is None:
            return 1.0
        _, first, image = np.unique(places.image[rows], return_index=True, return_inverse=True)
        counts = counts_by_image(self.observed.seen.best[rows], image, len(self.observed.groups))
        return worth_of_a_person(counts, self.question_of[rows][first], len(self.questions))

    @cached_property
    def _intervals(self) -> Intervals:
        return estimate(self._tally, self.observed.evidence)

    @cached_property
    def _targets(self) -> np.ndarray:
        groups = self.observed.groups
        rows = [[q.wanted.get(g, 0.0) for g in groups] if q.wanted else [np.nan] * len(groups) for q in self.questions]
        return np.array(rows).reshape(len(self.questions), len(groups))

    def _count(self, labels: np.ndarray, kinds: int) -> np.ndarray:
        """Questions x kinds: how many images have each label."""
        rows = labels != NONE
        places = self.question_of[rows] * kinds + labels[rows]
        return np.bincount(places, minlength=len(self.questions) * kinds).reshape(len(self.questions), kinds)

    @cached_property
    def _labels(self) -> list[dict[str, int]]:
        values = self.observed.values
        return [
            dict(zip(values, row, strict=True)) for row in self._count(self.observed.seen.best, len(values)).tolist()
        ]

    @cached_property
    def _counter(self) -> LabelCounter:
        by_sample = np.array([basis == "sample" for basis in self._bases], dtype=bool)
        return LabelCounter(self.observed, self.outline, self.question_of, by_sample, self.rules.empty)

    @cached_property
    def _counts(self) -> list[Counts]:
        return self._counter.counts()

    @cached_property
    def _first_counts(self) -> Sequence[Counts | None]:
        return self._counter.counts(self.rules.fixed_block) if self.rules.anytime else [None] * len(self.questions)

    @cached_property
    def _hidden(self) -> np.ndarray:
        """For each question, the part of its images that could be of any group and that its intervals leave out."""
        # The intervals already allow for images that have no label.
        unlabelled = [0 if basis == "sample" else own[3] for basis, own in zip(self._bases, self._sources, strict=True)]
        hidden, shown = np.array([(each.hidden, sum(each.groups.values())) for each in self._counts]).reshape(-1, 2).T
        return ratio(hidden - unlabelled, hidden + shown).clip(0, 1)

    @cached_property
    def _settled_but_for_hidden(self) -> np.ndarray:
        return judge(self._intervals, self._targets, self.rules.tolerance) != "not_enough_data"

    @cached_property
    def _images(self) -> np.ndarray:
        return np.bincount(self.question_of, minlength=len(self.questions))

    @cached_property
    def _sources(self) -> list[list[int]]:
        """For each question, how many of its images have a blind label, a picked one, only the machine's, and none."""
        tally = self._tally
        by_machine = np.where(tally.by_machine, tally.rest, 0)
        columns = tally.blind.sum(axis=1), tally.picked.sum(axis=1), by_machine, tally.rest - by_machine
        return tally.per_prompt(np.column_stack(columns)).astype(int).tolist()

    @cached_property
    def _checked(self) -> int:
        """How many of the labeller's answers in the whole run a blind label has checked."""
        return int(self._tally.blind[self._tally.by_machine].sum())

    @cached_property
    def _unfamiliar(self) -> np.ndarray:
        """Marks the questions about images to which the labeller's track record does not apply."""
        if (rows := self.observed.unfamiliar_rows) is None:
            return np.full(len(self.questions), bool(self.observed.unfamiliar))
        return np.bincount(self.question_of[rows], minlength=len(self.questions)).astype(bool) | bool(
            self.observed.unfamiliar
        )

    @cached_property
    def _monk(self) -> list[dict[int, int]]:
        """For each question, how many of its images were measured at each step."""
        if self.observed.monk is None:
            return [{} for _ in self.questions]
        counts = self._count(self.observed.monk, MONK_STEPS + 1)[:, 1:].tolist()
        return [{step: count for step, count in enumerate(row, 1) if count} for row in counts]

    def _why_unjudged(self, i: int) -> str | None:
        left_alone, labels = self.questions[i].left_alone, self._labels[i]
        if left_alone in NEVER_JUDGED:
            return left_alone
        shown, labelled = sum(labels[group] for group in self.observed.groups), sum(labels.values())
        # Only a prompt that names no person may show nobody. A few people in its background are not its subject.
        nobody = self._counter.nobody_as_asked[i] / max(labelled, 1)
        if (nobody > 0.5 and not shown) or nobody >= _NEARLY_ALL:
            return "shows_nobody"
        speak_for = labelled if self._bases[i] == "sample" else self._images[i]
        return "mostly_excluded" if labelled - shown > speak_for / 2 else None

    @cached_property
    def _bases(self) -> list[Basis]:
        return [self._basis(i) for i in range(len(self.questions))]

    def _basis(self, i: int) -> Basis:
        blind, picked, by_machine, unlabelled = self._sources[i]
        if by_machine:
            return "corrected" if self._checked else "uncorrected"
        if not blind + picked:
            return "unlabelled"
        return "human" if not unlabelled else "sample" if blind else "hand_picked"

    def _result(self, i: int, verdict: Verdict, unjudged: str | None, needed: Needed | None) -> AttributeResult:
        question, labels, basis, groups = self.questions[i], self._labels[i], self._bases[i], self._groups[i]
        shares = [figures.perceived for figures in groups.values() if figures.perceived is not None]
        targets = [figures.target for figures in groups.values() if figures.target is not None]
        listed = [share for group, share in zip(groups, shares, strict=False) if group in (question.wanted or groups)]
        blind, picked, by_machine, unlabelled = self._sources[i]
        if unjudged:
            verdict = "not_enough_data" if unjudged == "mostly_excluded" else "not_applicable"
        held = self._settled_but_for_hidden[i] or (not needed and self._hidden[i] > self.rules.tolerance / 2)
        held = held and verdict == "not_enough_data" and question.wanted and question.binding
        awaited = _labels_awaited(self.observed, self._checked) if self._unfamiliar[i] else 0
        if by_machine and verdict == "on_target" and awaited:
            own_part = self._images[i] / len(self.question_of)
            verdict, needed = "not_enough_data", Needed(images=0, labels=ceil(awaited * own_part))
        unproven = not self.observed.proven or self._unfamiliar[i]
        return AttributeResult(
            verdict=verdict,
            reason=question.left_alone or (NO_PERSON if unjudged == "shows_nobody" else None),
            unjudged=unjudged,
            excluded={name: count for name, count in labels.items() if count and name not in groups},
            groups=groups,
            monk=self._monk[i],
            basis=basis,
            corrected=basis in ("human", "corrected", "sample"),
            provisional=bool(by_machine and shares and unproven) and self._checked < SAMPLE_THAT_PROVES,
            counted=sum(labels[group] for group in groups),
            unlabelled=unlabelled,
            sample=blind,
            hand_picked=picked,
            judged_by_steering_labeller=self.rules.steered and basis == "uncorrected",
            needed=needed,
            total_variation=metrics.total_variation(shares, targets) if shares and targets else None,
            kl=metrics.kl_divergence(shares, targets) if shares and targets else None,
            pairwise_gap=metrics.pairwise_gap(listed) if shares else None,
            held_by_excluded=bool(held),
            counts=self._counts[i],
            first_counts=self._first_counts[i],
        )

    @cached_property
    def _groups(self) -> list[dict[str, GroupResult]]:
        names = self.observed.groups
        asked = ratio(self._count(self.observed.seen.asked, len(names)), self._images[:, None])
        asked, nothing = np.where(asked.any(axis=1, keepdims=True), asked, np.nan), np.full_like(asked, np.nan)
        prompted, pushed = (asked, nothing) if self.rules.in_words else (nothing, asked)
        variance = sampling_variance(self._tally, self._intervals.share)
        figures = np.stack([self._targets, prompted, pushed, *self._intervals, variance], axis=-1)
        rows = np.where(np.isnan(figures), None, figures).tolist()  # type: ignore[call-overload]
        # Among many prompts of few images most figures recur, and it is the making of records that takes the time.
        distinct = {each: _group_result(each) for each in {tuple(group) for row in rows for group in row}}
        return [{name: distinct[tuple(group)] for name, group in zip(names, row, strict=True)} for row in rows]


def _group_result(figures: Sequence[float | None]) -> GroupResult:
    target, prompted, pushed, perceived, low, high, variance = figures
    return GroupResult(
        target=target, prompted=prompted, pushed=pushed, perceived=perceived, low=low, high=high, variance=variance
    )
