"""Count each prompt's labels as they were given, and the images that should have shown a group and do not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.analysis.results import Counts
from evenhand.analysis.run_data import Observed, Outline
from evenhand.core.perception.labels import NO_PERSON
from evenhand.core.statistics.exclusions import unexplained
from evenhand.core.statistics.intervals import ratio
from evenhand.core.statistics.observations import NONE, whole_counts

_SUBJECT_IS_NO_PERSON = ("no_person", "not_human")


@dataclass(frozen=True, eq=False)
class LabelCounter:
    """Counts an outline's images or people by the question that each is judged under: its prompt, or a set.

    Attributes:
        by_sample: Marks the questions for which a blind sample alone stands for the unlabelled images.
        empty: Where people are counted, how many images of each of the outline's prompts nobody was found in.
    """

    observed: Observed
    outline: Outline
    question_of: np.ndarray
    by_sample: np.ndarray
    empty: tuple[int, ...] = ()

    def counts(self, first: int | None = None) -> list[Counts]:
        """For each question, of all its images or of the `first` so many of each prompt."""
        seen, groups, shown = self.observed.seen, self.observed.groups, self.observed.shows_a_group
        weight = self._weights if first is None else self._weights * (self._place_in_prompt < first)
        by_machine = weight * ((seen.human == NONE) & (seen.machine != NONE))
        places, size = (self.question_of * len(groups) + seen.best)[shown], len(self.by_sample) * len(groups)
        counts = whole_counts(np.bincount(places, weight[shown], size).reshape(-1, len(groups)))
        excluded, passed_over = self._sum(weight * (~shown + self._unfound)), self._sum(by_machine * ~shown)
        hidden = excluded - passed_over + unexplained(passed_over, self._sum(by_machine), self.observed.evidence)
        at_risk = shown * seen.risk  # the blind sample has taken more than its share of the labeller's errors
        unchecked = ratio(self._sum(by_machine * at_risk), self._sum(weight * at_risk))
        rows = list(map(tuple, np.c_[unchecked, excluded, hidden.clip(min=0), counts].round(6).tolist()))
        # Among many prompts of few images most rows recur, and it is the making of records that takes the time.
        distinct = {
            row: Counts(
                by_machine=row[0], excluded=row[1], hidden=row[2], groups=dict(zip(groups, row[3:], strict=True))
            )
            for row in set(rows)
        }
        return [distinct[row] for row in rows]

    @cached_property
    def nobody_as_asked(self) -> np.ndarray:
        """For each question, how many of its images show nobody and have a prompt that names no person."""
        return self._sum(self._shows_nobody & self._about_nobody)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.question_of, values, len(self.by_sample))

    @cached_property
    def _shows_nobody(self) -> np.ndarray:
        return self.observed.seen.best == self.observed.values.index(NO_PERSON)

    @cached_property
    def _about_nobody(self) -> np.ndarray:
        reasons = [prompt.reading.reason if prompt.reading else None for prompt in self.outline.prompts]
        return np.array([reason in _SUBJECT_IS_NO_PERSON for reason in reasons], dtype=bool)[self.outline.prompt_of]

    @cached_property
    def _weights(self) -> np.ndarray:
        """How much each counts. An image that rightly shows nobody does not, nor a box that holds no person."""
        seen = self.observed.seen
        withheld = seen.machine >= self.observed.values.index("blocked")
        # Labels that people chose to give would tilt a blind sample. It skips withheld images, so those count in part.
        own = seen.weights
        effective = own * ratio(self._sum(own), self._sum(own**2))[self.question_of]  # they add up to Kish's size
        sampled = ratio(self._sum(effective), self._sum(~withheld))[self.question_of]
        weights = np.where(self.by_sample[self.question_of], np.where(withheld, sampled, effective), 1)
        return weights * ~(self._shows_nobody & (self._about_nobody | self.outline.of_people))

    @cached_property
    def _unfound(self) -> np.ndarray:
        """For each person, how many more their prompt would have if its empty images were like the others."""
        prompt_of = self.outline.prompt_of
        if not (self.outline.places and self.empty):
            return np.zeros(len(prompt_of))
        first_of_image = np.unique(self.outline.places.image, return_index=True)[1]
        peopled = np.bincount(prompt_of[first_of_image], minlength=len(self.empty))
        return ratio(np.array(self.empty), peopled)[prompt_of] * ~self._about_nobody

    @cached_property
    def _place_in_prompt(self) -> np.ndarray:
        """How many images of its prompt came before each image, or before each person's."""
        prompt_of, places = self.outline.prompt_of, self.outline.places
        image = places.image if places else np.arange(len(prompt_of))
        start = prompt_of * (image.max(initial=0) + 1)
        images, place = np.unique(start + image, return_inverse=True)
        return place - np.searchsorted(images, start)
