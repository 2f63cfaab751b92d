"""A run's images and labels as arrays."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.core.estimation.shares import NONE, Observations, intersection
from evenhand.core.perception.labels import NOBODY, majority
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute
from evenhand.records import Run
from evenhand.workspace import Workspace


@dataclass(frozen=True)
class Observed:
    """`values` names the labels in `seen`: the groups, then EXCLUSIONS."""

    groups: list[str]
    seen: Observations

    @property
    def values(self) -> list[str]:
        return [*self.groups, *EXCLUSIONS]

    def asked_shares(self, seen: Observations) -> list[float]:
        """Each group's part of these images that asked for it; empty if none asked for any."""
        asked = seen.asked[(seen.asked != NONE) & (seen.asked < len(self.groups))]
        return (np.bincount(asked, minlength=len(self.groups)) / len(seen)).tolist() if len(asked) else []

    def __and__(self, other: "Observed") -> "Observed":
        groups = [f"{one}&{two}" for one in self.groups for two in other.groups]
        return Observed(groups, intersection(self.seen, other.seen))


class RunData:
    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.workspace, self.run = workspace, run
        self.prompts = workspace.store.runs.prompts(run.id)
        ids, prompt_ids, self._asked, blocked = workspace.store.images.outline(run.id)
        self.ids, self.blocked = np.array(ids, dtype=int), np.array(blocked, dtype=bool)
        self._row = {image: i for i, image in enumerate(ids)}
        by_prompt = defaultdict(list)
        for i, prompt_id in enumerate(prompt_ids):
            by_prompt[prompt_id].append(i)
        self.rows_of = {prompt.text: np.array(by_prompt[prompt.id], dtype=int) for prompt in self.prompts}

    @cached_property
    def answers(self) -> dict[str, dict[int, list[tuple[str, str, bool]]]]:
        """By attribute and row: each rater's name, answer, and whether it was given in the random sample."""
        answers: dict[str, dict[int, list[tuple[str, str, bool]]]] = defaultdict(lambda: defaultdict(list))
        for image, attribute, rater, value, random, _ in self.workspace.store.labels.human(self.run.id):
            if image in self._row:
                answers[attribute][self._row[image]].append((rater, value, random))
        return answers

    @cached_property
    def _truths(self) -> dict[str, dict[int, str]]:
        return {
            name: {row: majority(value for _, value, _ in given) for row, given in by_row.items()}
            for name, by_row in self.answers.items()
        }

    def tallies(self, attribute: str) -> list[Counter[str]]:
        return [Counter(value for _, value, _ in given) for given in self.answers.get(attribute, {}).values()]

    def observe(self, attribute: Attribute, labeller: str | None, with_scores: bool = False) -> Observed:
        """The labeller's scores are slow to read, so by default they are left at 0 unless a sample needs them."""
        rows = self.workspace.store.labels.machine(self.run.id, labeller, attribute.name) if labeller else []
        rows = [row for row in rows if row[0] in self._row]
        truths = self._truths.get(attribute.name, {})
        if attribute.about_people:
            # A person who saw nobody in an image has said so for every attribute.
            truths = {row: v for by_row in self._truths.values() for row, v in by_row.items() if v in NOBODY} | truths
        asked = {text: json.loads(text).get(attribute.name) for text in set(self._asked)}
        met = {row[1] for row in rows} | set(truths.values()) | set(filter(None, asked.values()))
        groups = attribute.names + sorted(met - {*attribute.names, *EXCLUSIONS})
        code = {value: i for i, value in enumerate([*groups, *EXCLUSIONS])}

        machine, human = np.full((2, len(self.ids)), NONE)
        random, scores = np.zeros(len(self.ids), dtype=bool), np.zeros((len(self.ids), len(groups)))
        labelled = [self._row[row[0]] for row in rows]
        machine[labelled] = [code[row[1]] for row in rows]
        human[list(truths)] = [code[value] for value in truths.values()]
        answers = self.answers.get(attribute.name, {})
        random[[row for row, given in answers.items() if any(blind for _, _, blind in given)]] = True
        if rows and (with_scores or random.any()):
            chances = json.loads(f"[{','.join(row[2] for row in rows)}]")
            scores[labelled] = np.array([[entry.get(group, 0.0) for entry in chances] for group in groups]).T
        machine[self.blocked] = human[self.blocked] = code["blocked"]
        asked_codes = {text: code[group] if group else NONE for text, group in asked.items()}
        asked_for = np.array([asked_codes[text] for text in self._asked], dtype=int)
        return Observed(groups, Observations(asked_for, machine, scores, human, random & ~self.blocked))
