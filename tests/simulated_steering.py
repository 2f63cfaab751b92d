"""A method's whole run in arrays, against an image model and a labeller whose errors are known."""

from dataclasses import dataclass, field

import numpy as np

from evenhand.core.errors import NeedsLabels
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.progress import finish
from evenhand.core.prompts.reading import Reading
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.evidence import AttributeLabels, RunLabels
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from tests.simulated import draw_from, observed


@dataclass
class SimulatedRun:
    """Implements as much of `RunInProgress` as a method that chooses words needs, for a target of one attribute.

    `joint` is [group asked for, truth, machine label], and its last row asks for none. `pauses` lists the number of
    blind labels that were given each time the method waited for some.
    """

    target: str
    joint: np.ndarray
    n: int
    seed: int
    prompt_count: int = 1
    earlier: Observations | None = None
    good_record: np.ndarray | None = None
    pauses: list[int] = field(default_factory=list)

    def __post_init__(self):
        target, self.policy, self._rng = parse_target(self.target), Policy(), np.random.default_rng(self.seed)
        [self._attribute] = target.attributes
        self.prompts = [ParsedPrompt(f"a clerk {i}", Reading(slot=2), target) for i in range(self.prompt_count)]
        self.wanted = np.array([target.shares[self._attribute.name].get(g, 0) for g in self._attribute.names])
        self.prompt, self.asked, self.truth, self.machine = np.zeros((4, 0), int)
        self.blind = np.zeros(0, bool)

    def steered_by(self, method):
        while self.planned < self.n * self.prompt_count:
            try:
                self._draw(finish(method.plan_next(self)))
            except NeedsLabels as pause:
                self.label_blind(pause.lacking[self._attribute.name])
                self.pauses.append(pause.lacking[self._attribute.name])
        return self

    def label_blind(self, count):
        self.blind[self._rng.choice(np.flatnonzero(~self.blind), count, replace=False)] = True
        return self

    def _draw(self, specs):
        groups, texts = self._attribute.names, [prompt.text for prompt in self.prompts]
        asked = np.array([groups.index(*spec.asked.values()) if spec.asked else NONE for spec in specs])
        drawn = draw_from(self._rng, self.joint.reshape(len(self.joint), -1), asked)
        truth, machine = np.divmod(drawn, self.joint.shape[2])
        self.prompt = np.r_[self.prompt, [texts.index(spec.prompt) for spec in specs]]
        self.asked, self.truth = np.r_[self.asked, asked], np.r_[self.truth, truth]
        self.machine, self.blind = np.r_[self.machine, machine], np.r_[self.blind, np.zeros(len(specs), bool)]

    @property
    def seen(self):
        return observed(len(self.wanted), self.machine, self.truth, self.blind, self.asked)

    @property
    def miss(self):
        """In points: the largest of any group in what was really drawn, on average over the prompts."""
        drawn = [np.bincount(self.truth[rows], minlength=len(self.wanted)) / self.n for rows in self._rows_of.values()]
        return 100 * np.abs(drawn - self.wanted).max(axis=1).mean()

    @property
    def _rows_of(self):
        return {prompt.text: np.flatnonzero(self.prompt == i) for i, prompt in enumerate(self.prompts)}

    @property
    def planned(self):
        return len(self.asked)

    def rng(self):
        return self._rng

    def first_seed(self, prompt):
        return 0

    def keep(self, policy):
        self.policy = policy

    def labels(self, labeller):
        yield from ()
        labels = AttributeLabels(self._attribute.names, self.seen, self.earlier, self.good_record)
        return RunLabels(1, self._rows_of, np.ones(self.planned, bool), {self._attribute.name: labels})
