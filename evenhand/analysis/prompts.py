"""Judge each of a run's prompts against its target, and any of its images as one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from evenhand.analysis.co_occurrence import co_occurrence
from evenhand.analysis.judging import NEVER_JUDGED, Question, Rules, judge_as_one, judge_prompts
from evenhand.analysis.results import AttributeResult, PromptResult
from evenhand.analysis.several_people import with_all_its_people
from evenhand.analysis.view import RunView, set_key
from evenhand.core.cache import Cache
from evenhand.core.perception.labels import NO_PERSON
from evenhand.core.prompts.plurals import plural_subject
from evenhand.core.statistics.stopping import FIRST_LOOK
from evenhand.core.targets.target import Target, Targets

Names = tuple[str, ...]  # one attribute, or several that are judged in combination


@dataclass(frozen=True)
class Design:
    """How a run's images were asked for, as far as that bears on its verdicts.

    Attributes:
        in_words: Whether groups were asked for in the prompts, and not by pushing the model.
        steered_by: The id of the labeller whose labels chose what to ask for.
        stopped_early: Whether each prompt stopped once its verdict was certain, or unlikely to become so.
        fixed_block: If so, how many images each prompt had before its own labels could stop it.
        thin: Whether all the prompts stopped together instead, once the run's gap was precise enough.
        sampled: Whether they were taken at random from many more, so that no plan fixed the groups asked for.
    """

    in_words: bool = False
    steered_by: str | None = None
    stopped_early: bool = False
    fixed_block: int = FIRST_LOOK
    thin: bool = False
    sampled: bool = False


@dataclass(frozen=True)
class JudgedRun:
    """A run's labels, held against targets. Its results depend on its fields alone, and the `cache` only saves time.

    Where it is of the people in a run, `empty` has for each prompt how many of its images nobody was found in.
    """

    view: RunView
    targets: Targets
    tolerance: float
    design: Design = field(default_factory=Design)
    cache: Cache = field(default_factory=Cache, compare=False)
    growth: float | None = None
    empty: tuple[int, ...] = ()

    def projected(self, growth: float) -> "JudgedRun":
        """The run with the intervals that so many times its images would give, if its shares stayed as they are."""
        return replace(self, growth=growth, cache=Cache())

    @cached_property
    def people(self) -> "JudgedRun | None":
        """The people who were found in the images, judged in the same way. No method asked for each of them."""
        if not (people := self.view.people):
            return None
        places, images = people.data.outline.places, self.view.data.rows_of
        assert places
        empty = tuple(
            max(0, len(images.get(text, ())) - len(set(places.image[rows].tolist())))
            for text, rows in people.data.rows_of.items()
        )
        return replace(self, view=people, design=replace(self.design, in_words=False, steered_by=None), empty=empty)

    @cached_property
    def prompts(self) -> list[PromptResult]:
        """Each prompt's results: of everyone in its images where they count, and otherwise of the main person."""
        results, data = self._own_results(), self.view.data
        if people := self.people:
            of_people = {result.prompt: result for result in people.prompts}
            results = [
                _with_everyone(result, of_people[result.prompt], people.view)
                if self.view.counting(result.prompt) is people.view
                else result
                for result in results
            ]
        return [
            with_all_its_people(result, prompt, data.outline, self.design.in_words)
            for result, prompt in zip(results, data.prompts, strict=True)
        ]

    @cached_property
    def sets(self) -> list[PromptResult]:
        """The results of each set that has any of the run's prompts."""
        return [
            PromptResult(
                prompt=set_key(name),
                set_name=name,
                subject=None,
                images=int(self.view.members(name).sum()),
                target_source="",
                joint_target=bool(joint := self.pooled_jointly(self.view.members(name))),
                attributes=self.pooled(self.view.members(name)),
                intersections=joint,
            )
            for name, members in self.view.prompts_in.items()
            if members.any()
        ]

    @property
    def judged(self) -> list[PromptResult]:
        """What has a verdict that counts: each set, and each prompt that is in none."""
        return [*self.sets, *(result for result in self.prompts if not result.in_a_set)]

    def pooled(self, chosen: np.ndarray, binding: bool = True) -> dict[str, AttributeResult]:
        """Judge the images that `chosen` marks as one, against the mean of their targets, on each attribute.

        Prompts that are never judged are left out. Unless it is `binding`, nothing is forecast for an open verdict.
        """
        return {name: self._as_one(name, chosen, binding) for name in self.view.attributes}

    def pooled_jointly(self, chosen: np.ndarray) -> dict[str, AttributeResult]:
        """The same for each combination of attributes that the target of any of their prompts ties together."""
        among = [self.prompts[i] for i in np.unique(self.view.data.prompt_of[chosen])]
        names = dict.fromkeys(name for result in among if result.joint_target for name in result.intersections)
        return {name: self._as_one(name, chosen, binding=True) for name in names}

    def _own_results(self) -> list[PromptResult]:
        data, questions = self.view.data, self._questions()
        results = {}
        for names in dict.fromkeys(names for asked in questions for names in asked):
            of_each = [asked.get(names, Question()) for asked in questions]
            # New labels for one attribute leave the results of the others as they were.
            arguments = self.view.observed("&".join(names)), of_each, data.outline, self._rules(names)
            results[names] = self.cache.call(
                ("judged", data.key, data.outline.of_people, names), judge_prompts, *arguments
            )
        prompts = []
        for i, (prompt, asked) in enumerate(zip(data.prompts, questions, strict=True)):
            target = self.targets.of(prompt.text)
            prompts.append(
                PromptResult(
                    prompt=prompt.text,
                    subject=plural_subject(prompt.text, prompt.reading) if prompt.reading else None,
                    images=len(data.rows_of[prompt.text]),
                    target_source=target.source if target else "",
                    joint_target=bool(target and target.joint),
                    attributes={names[0]: results[names][i] for names in asked if len(names) == 1},
                    intersections={"&".join(names): results[names][i] for names in asked if len(names) > 1},
                    in_a_set=any(members[i] for members in self.view.prompts_in.values()),
                )
            )
        return prompts

    def _questions(self) -> list[dict[Names, Question]]:
        """What each prompt is judged on. Prompts with one target and the same reasons to be left alone share it."""
        questions, known = [], dict[tuple[object, ...], dict[Names, Question]]()
        for prompt in self.view.data.prompts:
            target, left_alone = self.targets.of(prompt.text), self.view.left_alone(prompt)
            if (alike := (id(target), *left_alone.items())) not in known:
                if target:
                    known[alike] = _questions_of(target, left_alone)
                else:
                    known[alike] = {(name,): Question(None, left_alone.get(name)) for name in self.view.attributes}
            questions.append(known[alike])
        return questions

    def _rules(self, names: Names) -> Rules:
        steered = any(_same_model(self.view.labellers[name], self.design.steered_by) for name in names)
        return Rules(
            tolerance=self.tolerance,
            in_words=self.design.in_words,
            steered=steered,
            anytime=self.design.stopped_early,
            growth=self.growth,
            fixed_block=self.design.fixed_block,
            sampled=self.design.sampled,
            thin=self.design.thin,
            empty=self.empty,
        )

    def _as_one(self, name: str, chosen: np.ndarray, binding: bool) -> AttributeResult:
        data, results = self.view.data, self.prompts
        among = [results[i] for i in np.unique(data.prompt_of[chosen])]
        names = tuple(name.split("&"))
        about_people = all(self.view.attributes[each].about_people for each in names)
        if self.people and about_people and among and all(each.people for each in among):
            texts, people = {each.prompt for each in among}, self.people.view.data
            theirs = np.array([prompt.text in texts for prompt in people.prompts])[people.prompt_of]
            return self.people._as_one(name, theirs, binding)
        # Whether a prompt's images show nobody is chance when it has one image, so only its words leave it out.
        own = [result.attributes.get(name) or result.intersections.get(name) for result in results]
        judged = [bool(result and result.unjudged not in NEVER_JUDGED) for result in own]
        counted, observed = chosen & np.array(judged, dtype=bool)[data.prompt_of], self.view.observed(name)
        shown = counted & (observed.seen.best < len(observed.groups))
        wanted: dict[str, float] = {}
        # With no image that shows a group, it still has its prompts' targets, and so fails them.
        weights = np.bincount(data.prompt_of[shown if shown.any() else counted], minlength=len(results))
        for result, images in zip(own, weights.tolist(), strict=True):
            for group, figures in result.groups.items() if result and images else ():
                if figures.target is not None:
                    wanted[group] = wanted.get(group, 0) + figures.target * images
        shares = {group: part / sum(wanted.values()) for group, part in wanted.items()}
        return judge_as_one(observed, Question(shares, binding=binding), counted, data.outline, self._rules(names))


def _questions_of(target: Target, left_alone: Mapping[str, str]) -> dict[Names, Question]:
    """Each attribute of a target, then its joint shares or else each pair of attributes."""
    tied = tuple(name for name in target.names if target.joint and name in target.joint[0].groups)
    questions = {}
    for names in (*combinations(target.names, 1), *([tied] if tied else combinations(target.names, 2))):
        reasons = [left_alone[name] for name in names if name in left_alone]
        reason = max(reasons, key=lambda reason: reason in NEVER_JUDGED, default=None)
        wanted = {"&".join(cell): share for cell, share in target.cells(names).items()}
        questions[names] = Question(wanted, reason, binding=len(names) == 1 or bool(tied))
    return questions


def _same_model(one: str | None, other: str | None) -> bool:
    """Whether two labellers' ids differ in their options at most."""
    return bool(one and other and one.partition("?")[0] == other.partition("?")[0])


def _with_everyone(result: PromptResult, of_people: PromptResult, people: RunView) -> PromptResult:
    """A prompt's result with its people's shares in place of the main person's."""
    rows, places = people.data.rows_of[result.prompt], people.data.outline.places
    assert places
    own = {name: found for name, found in of_people.attributes.items() if people.attributes[name].about_people}
    not_people = max((found.excluded.get(NO_PERSON, 0) for found in own.values()), default=0)
    changes = {
        "attributes": result.attributes | own,
        "intersections": of_people.intersections,
        "people": len(rows) - not_people,
        "company": {name: found for name in own if (found := co_occurrence(people.observed(name), rows, places))},
    }
    return result.model_copy(update=changes)
