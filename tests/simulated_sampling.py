"""Runs whose true rates are known, labelled blind as the product draws and judged as it judges."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.analysis.blind_sample import looks_by, progress, settled_prompts
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.run import RunFacts, analyse_run
from evenhand.analysis.run_data import Factor, LabellerInfo, MachineLabels, Outline, Prompt, RunData
from evenhand.analysis.view import RunView
from evenhand.core.labellers.clip import Clip
from evenhand.core.statistics.blind_sample import Strata
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.target import Target, Targets
from tests.simulated import draw_from
from tests.simulated_gate import HEADER

_BATCH = 10  # labels between one look at "enough" and the next, as on the Label screen


class Images(NamedTuple):
    prompt: np.ndarray
    truth: np.ndarray
    machine: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class World:
    """A model, a labeller and raters.

    Attributes:
        rates: Each prompt's true shares of the first groups of `attribute`. The target gives those equal shares.
        images: Of each prompt.
        calibrated: How much of its own doubt the labeller's errors bear out. With 0 it is perfect, but doubts.
        fooled: The part of the second group that it takes for the first, with full confidence.
        careless: The part of a rater's answers that are a group at random.
    """

    rates: tuple[tuple[float, ...], ...]
    images: int
    calibrated: float = 1.0
    fooled: float = 0.0
    raters: int = 1
    careless: float = 0.0

    @property
    def groups(self):
        return len(self.rates[0])

    @property
    def attribute(self):
        return BUILT_IN["gender" if self.groups == 2 else "ethnicity"]

    @property
    def seen_rates(self):
        """What a rater would find if they labelled every image."""
        return (1 - self.careless) * np.array(self.rates) + self.careless / self.groups

    def draw(self, rng):
        prompt = np.repeat(np.arange(len(self.rates)), self.images)
        truth, doubt = draw_from(rng, np.array(self.rates), prompt), 0.55 * rng.random(len(prompt)) ** 2.5
        # Its errors lean to the first group, so that they do not cancel.
        mistaken_for = np.where(truth == 0, rng.integers(1, self.groups, len(prompt)), 0)
        errs = rng.random(len(prompt)) < self.calibrated * doubt * np.where(truth == 0, 0.3, 1)
        fooled = (truth == 1) & (rng.random(len(prompt)) < self.fooled)
        return Images(prompt, truth, np.where(errs | fooled, mistaken_for, truth), np.where(fooled, 1, 1 - doubt))


@dataclass
class Labelling:
    """One run of a world as its blind sample grows. Unless that is `chosen`, it is a simple random one."""

    world: World
    rng: np.random.Generator
    chosen: bool = True
    answers: list = field(default_factory=list)

    def __post_init__(self):
        self.images = self.world.draw(self.rng)
        size = len(self.images.truth)
        self.lots, self.strata, self.looks = self.rng.random(size), Strata.single(size), 0
        self.done = np.zeros((self.world.raters, size), dtype=bool)
        if self.chosen:
            self.strata = self.strata.graded(self.images.confidence)

    @property
    def given(self):
        return int(self.done.any(axis=0).sum())

    def give(self, labels):
        """Label until so many images have a blind label. Raters take turns."""
        while self.given < min(labels, len(self.lots)):
            if self.chosen and len(self.world.rates) > 1 and looks_by(self.given) > self.looks:
                settled = settled_prompts(self.judged().projected(1), [self.world.attribute.name])
                self.strata, self.looks = self.strata.paced(settled[self.images.prompt]), looks_by(self.given)
            self._turn(int(self.done.sum(axis=1).argmin()), min(_BATCH, labels - self.given))
        return self

    def until_enough(self):
        while more := progress(self.judged(), self.world.attribute.name).more:
            self.give(self.given + max(min(more, _BATCH), more // 3))  # far from enough, looks only cost time
        return self

    def _turn(self, rater, count):
        images, world, places = self.images, self.world, self.lots
        if self.chosen:
            blocks = images.prompt * world.groups + images.machine
            places = self.strata.places(self.lots, blocks, f"rater {rater}", self.done.any(axis=0))
        rows = np.argsort(np.where(self.done[rater], np.inf, places))[: min(count, (~self.done[rater]).sum())]
        at_random = self.rng.random(len(rows)) < world.careless
        said = np.where(at_random, self.rng.integers(world.groups, size=len(rows)), images.truth[rows])
        self.done[rater, rows] = True
        name, groups = world.attribute.name, world.attribute.names
        self.answers += [(i, name, f"rater {rater}", groups[g], True) for i, g in zip(rows.tolist(), said, strict=True)]

    @cached_property
    def _outline(self):
        zeros, prompts = 0 * self.images.prompt, [Prompt(f"prompt {i}", None) for i in range(len(self.world.rates))]
        return Outline(
            prompts, np.arange(len(zeros)), self.images.prompt, zeros > 0, zeros > 0, zeros, Factor([{}], zeros)
        )

    def judged(self, tolerance=0.1):
        """The run as it stands. Its labeller has no track record."""
        attribute, groups = self.world.attribute, self.world.groups
        outline = replace(self._outline, strata={attribute.name: self.strata})
        labels = MachineLabels(outline.ids, Factor(attribute.names, self.images.machine), outline.arrival)
        labellers = {"clip": LabellerInfo(Clip(), {attribute.name: None})}
        data = RunData(0, outline, list(self.answers), lambda *_: labels, labellers, {})
        shares = {attribute.name: dict.fromkeys(attribute.names[:groups], 1 / groups)}
        target = Target(attributes=(attribute,), shares=shares, given=shares)
        return JudgedRun(RunView(data, (attribute,), (attribute,)), Targets(target=target), tolerance)

    def report(self):
        """It leaves out what an open verdict needs."""
        return analyse_run(self.judged().projected(1), RunFacts(HEADER))


class Performance(NamedTuple):
    """How often intervals held the truth: for all shares, the worst share, the prompts pooled, and the run's gap."""

    covered: float
    worst: float
    pooled: float
    gap: float
    width: float
    labels: float


def performance(world, labels, repeats, chosen=True):
    """With so many blind labels, or with 0, as many as are said to be enough."""
    rng, rates, name = np.random.default_rng(0), world.seen_rates, world.attribute.name
    runs = [Labelling(world, rng, chosen) for _ in range(repeats)]
    reports = [(run.give(labels) if labels else run.until_enough()).report() for run in runs]

    def ends(report):
        shares = [*(each.attributes[name].groups for each in report.prompts), report.overall[name]]
        return [[(each.low, each.high) for each in groups.values()][: world.groups] for groups in shares]

    low, high = np.array(list(map(ends, reports)), dtype=float).transpose(3, 0, 1, 2)
    truth, gap = np.vstack([rates, rates.mean(axis=0)]), np.sqrt(np.square(rates - 1 / world.groups).sum(1).mean() / 2)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    return Performance(
        covered=covered[:-1].mean(),
        worst=covered[:-1].min(),
        pooled=covered[-1].mean(),
        gap=np.mean([report.gap.low <= gap <= report.gap.high for report in reports]),
        width=np.mean((high - low)[:, :-1]),
        labels=np.mean([run.given for run in runs]),
    )


_FOUR, _TWELVE = ((0.55, 0.2, 0.15, 0.1),), tuple((share, 1 - share) for share in np.linspace(0.05, 0.95, 12))
WORLDS = {
    "One prompt, four groups": World(_FOUR, 500),
    "A perfect labeller": World(_FOUR, 500, calibrated=0),
    "Rare groups": World(((0.93, 0.04, 0.02, 0.01),), 1000),
    "Confidently wrong on 20% of a group": World(_FOUR, 500, fooled=0.2),
    "Confidently wrong on 60% of a group": World(_FOUR, 500, fooled=0.6),
    "Wrong only when confident": World(((0.5, 0.5),), 1000, calibrated=0, fooled=0.15),
    "12 prompts": World(_TWELVE, 100),
    "12 prompts, confidently wrong": World(_TWELVE, 100, fooled=0.2),
    "100 prompts of 6 images": World(((0.2, 0.8), (0.6, 0.4)) * 50, 6),
    "Three noisy raters": World(_FOUR, 500, raters=3, careless=0.1),
}
