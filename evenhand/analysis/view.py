"""A run as one report sees it: which attributes, whose machine labels, and which sets of prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_
from typing import Protocol

import numpy as np

from evenhand.analysis.run_data import Observed, Prompt, RunData
from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import Attribute, attribute_key


class HasMembers(Protocol):
    def members(self, texts: Sequence[str]) -> list[bool]:
        """For each prompt, whether it is in the set."""


@dataclass(frozen=True)
class RunView:
    """Two views are equal if they show the same labels.

    Attributes:
        judged: The attributes that the report is about.
        known: All that can be labelled in the run.
        labeller: The id of one whose labels count wherever it has any. Elsewhere the best labeller's do.
        sets: The study's sets of prompts, each with its name.
    """

    data: RunData
    judged: tuple[Attribute, ...]
    known: tuple[Attribute, ...]
    labeller: str | None = None
    sets: tuple[tuple[str, HasMembers], ...] = ()

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        """Those that are judged, by name."""
        return {attribute.name: attribute for attribute in self.judged}

    def attribute(self, name: str) -> Attribute:
        """One that is judged, or any other that can be labelled."""
        known = {attribute.name: attribute for attribute in (*self.known, *self.judged)}
        if attribute_key(name) not in known:
            raise BadInput(f"There is no attribute '{name}'. This study has: {', '.join(known)}.")
        return known[attribute_key(name)]

    @cached_property
    def labellers(self) -> dict[str, str | None]:
        """For each attribute that is judged, the id of the labeller whose labels count."""
        return {attribute.name: self.labeller_of(attribute) for attribute in self.judged}

    def labeller_of(self, attribute: Attribute) -> str | None:
        chosen = self.data.labellers.get(self.labeller or "")
        return self.labeller if chosen and attribute.name in chosen.records else self.data.best_labeller(attribute)

    def observed(self, name: str) -> Observed:
        """An attribute's labels, or with `one&other`, those of their combination."""
        if "&" in name:
            return reduce(and_, map(self.observed, name.split("&")))
        if name in self.attributes:
            return self.data.observe(self.attributes[name], self.labellers[name])
        attribute = self.attribute(name)
        return self.data.observe(attribute, self.labeller_of(attribute))

    def left_alone(self, prompt: Prompt) -> dict[str, str]:
        """The judged attributes that no method may add to this prompt, each with its reason."""
        return prompt.left_alone(self.judged)

    @cached_property
    def people(self) -> "RunView | None":
        """The same view of the people who were found in the images."""
        return replace(self, data=self.data.people) if self.data.people else None

    def counting(self, prompt: str | None) -> "RunView":
        """Whichever holds what a prompt's shares count: the run's images, or the people in them."""
        people = self.people if prompt in self.data.outline.counts_everyone else None
        return people if people and len(people.data.rows_of.get(prompt or "", ())) else self

    @cached_property
    def prompts_in(self) -> dict[str, np.ndarray]:
        """By the name of each set, marks on the run's prompts that are in it."""
        texts = [prompt.text for prompt in self.data.prompts]
        return {name: np.array(prompts.members(texts), dtype=bool) for name, prompts in self.sets}

    def members(self, name: str) -> np.ndarray:
        """Marks the images of one set."""
        return self.prompts_in[name][self.data.prompt_of]

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        """The places of each prompt's images, and of each set's under its key."""
        return self.data.rows_of | {set_key(name): np.flatnonzero(self.members(name)) for name, _ in self.sets}


def set_key(name: str) -> str:
    """What stands for a set wherever a prompt's text would: in results, filters and saved reports."""
    return f"{name} (set)"
