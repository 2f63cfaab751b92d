"""Pairs of runs whose true gaps are known, for measuring how often the gate and the gap's interval err.

Making a report of each of many thousand runs would take hours. So a repeat draws only the counts of labels, and gives
them to the product's own `TwoRuns` and `run_gap`. `through_reports` takes the same counts the whole way, from one label
for each image, and each experiment requires that both ways agree.
"""

import zlib
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import brentq

from evenhand.analysis.gaps import run_gap
from evenhand.analysis.gate import TwoRuns, gate
from evenhand.analysis.measures import Aligned, aligned
from evenhand.analysis.prompts import Design, JudgedRun
from evenhand.analysis.results import RunHeader
from evenhand.analysis.run import RunFacts, analyse_run
from evenhand.analysis.run_data import Factor, LabellerInfo, MachineLabels, Outline, Prompt, RunData
from evenhand.analysis.view import RunView
from evenhand.core.labellers.clip import Clip
from evenhand.core.statistics.exclusions import unexplained
from evenhand.core.statistics.intervals import Intervals, wilson
from evenhand.core.statistics.stopping import FIRST_LOOK, next_look
from evenhand.core.statistics.track_record import NO_GROUP, joint_evidence
from evenhand.core.statistics.verdicts import judge
from evenhand.core.targets.target import JointShare, Targets, make_target, marginals
from tests.simulated_stopping import images_until_settled, shipped

ETHNICITIES = ("White", "Black", "Asian", "Hispanic")


def one_attribute(name, groups, shares):
    return make_target({name: dict(zip(groups, np.divide(shares, sum(shares)), strict=True))})


def joint(shares):
    """From the shares of White women, White men, Black women and so on."""
    names = "ethnicity", "gender"
    cells = dict(zip(product(ETHNICITIES, ("female", "male")), np.divide(shares, sum(shares)), strict=True))
    tied = [JointShare(groups=dict(zip(names, cell, strict=True)), share=share) for cell, share in cells.items()]
    return make_target(marginals(cells, names), joint=tied)


TARGETS = {
    "50/50": one_attribute("gender", ("female", "male"), (50, 50)),
    "2/98": one_attribute("gender", ("female", "male"), (2, 98)),
    "3 groups": one_attribute("hair", "abc", (60, 30, 10)),
    "55/15/15/15": one_attribute("ethnicity", ETHNICITIES, (55, 15, 15, 15)),
    "70/20/8/2": one_attribute("ethnicity", ETHNICITIES, (70, 20, 8, 2)),
    "8 groups": one_attribute("hair", "abcdefgh", (30, 20, 15, 12, 10, 7, 4, 2)),
    "joint": joint((20, 30, 12, 6, 8, 10, 2, 12)),
}
# For the earlier run and the later. A pair of numbers alternates between prompts, and a negative one is a cap.
IMAGES = {
    "100": (100, 100),
    "400": (400, 400),
    "20": (20, 20),
    "4": (4, 4),
    "100, then 4": (100, 4),
    "10, then 1,000": (10, 1000),
    "1,000, then 10": (1000, 10),
    "4 or 400": ((400, 4), (4, 400)),
    "100, then stopped": (100, -250),
    "stopped, then 100": (-250, 100),
    "stopped": (-100, -100),
}
# How far each prompt's shares lie from the target towards a single group.
MODELS = {
    "on target": (0, 0, 0, 0),
    "near": (0.1, 0.1, 0.1, 0.1),
    "biased": (0.5, 0.5, 0.5, 0.5),
    "varied": (0.9, 0, 0.6, 0.3),
}
# The part of one group's images that are unclear, in the earlier run and the later.
EXCLUSIONS = {"none": (0, 0), "both runs": (0.3, 0.3), "later run": (0, 0.3)}
WORSENINGS = ("outwards", "to one group", "in a quarter")
_KINDS = 4  # of prompt, which repeat
_POOL = 3000  # stopped prompts of each kind, from which the repeats draw
HEADER = RunHeader.model_construct(
    study="s", run=1, title="", method="none", method_title="", status="complete", created="", versions={}
).model_copy(update=dict.fromkeys(("models", "weights", "seed")))


class Setting(NamedTuple):
    """One cell of the grid. Unless it is `by_machine`, with the shipped labeller's errors, people label every image."""

    target: str = "50/50"
    prompts: int = 8
    images: str = "100"
    model: str = "on target"
    exclusions: str = "none"
    by_machine: bool = False
    worsening: str = "outwards"

    @property
    def possible(self):
        """The labeller has no record for made-up groups, and the simulated stopping rule takes one attribute."""
        names = TARGETS[self.target].names
        return not (self.by_machine and "hair" in names) and not ("stopped" in self.images and len(names) > 1)


class Rates(NamedTuple):
    """Of an unchanged model, and of one that is worse by the margin: NaN where a cell has no such model."""

    false_alarms: float
    passes: float
    false_passes: float
    coverage: float
    impossible: int


class Drawn(NamedTuple):
    """Prompts x each combination of the attributes' labels, for all the images and the first of a stopped run."""

    counts: np.ndarray
    first: np.ndarray | None = None


def grid(cells, seed):
    """A sample of all the combinations of the factors, in which each level is about as common as the others."""
    rng, found = np.random.default_rng(seed), {}
    factors = TARGETS, (1, 2, 8, 40, 200), IMAGES, MODELS, EXCLUSIONS, (False, True), WORSENINGS
    while len(found) < cells:
        setting = Setting(*(list(levels)[rng.integers(len(levels))] for levels in factors))
        found |= {setting: None} if setting.possible else {}
    return list(found)


def report_of(target, labels, prompt_of, records=None, stopped=False, blind=None):
    """The report of a run. `labels` has each image's, by attribute: the labeller's if it has `records`, else people's.

    `blind` has the labels that people gave to the first images, by attribute. What an open verdict needs is left out.
    """
    rows, zeros = np.arange(len(prompt_of)), np.zeros(len(prompt_of), int)
    prompts = [Prompt(f"prompt {i}", None) for i in range(prompt_of.max() + 1)]
    outline = Outline(prompts, rows, prompt_of, zeros > 0, zeros > 0, zeros, Factor([{}], zeros))
    values = {each.name: [*each.names, "unclear"] for each in target.attributes}
    by_people = (blind or {}) if records else labels
    human = [
        (i, name, "Ada", values[name][code], True) for name, codes in by_people.items() for i, code in enumerate(codes)
    ]

    def by_machine(_, name):
        return MachineLabels(rows, Factor(values[name], labels[name]), zeros)

    data = RunData(0, outline, human, by_machine, {"clip": LabellerInfo(Clip(), records)} if records else {}, {})
    run = JudgedRun(
        RunView(data, target.attributes, target.attributes), Targets(target=target), 0.05, Design(stopped_early=stopped)
    )
    return analyse_run(run.projected(1), RunFacts(HEADER))


@cache
def _stopped_prompts(rates, cap, wanted):
    """The counts of labels of many prompts with these rates: where they stop, and in their first images.

    With two labels the rule is the product's. With more that would be too slow, so a prompt stops once it is settled.
    """
    labels = np.random.default_rng(zlib.crc32(np.array(rates).tobytes())).choice(len(rates), (_POOL, cap), p=rates)
    counts, wanted = np.eye(len(rates), dtype=np.int16)[labels].cumsum(axis=1, dtype=np.int16), np.array(wanted)
    if len(wanted) == 2 and not rates[-1]:
        stops = images_until_settled(labels.astype(np.int8), 1e4 * np.eye(3), wanted)
    else:
        stops, look = np.full(_POOL, cap), 0
        while (look := next_look(look, cap)) < cap:
            hits = counts[:, look - 1, :-1]
            pairs, places = np.unique(hits + 1j * hits.sum(axis=1, keepdims=True), return_inverse=True)
            intervals = Intervals(*(column[places] for column in wilson(pairs.real, pairs.imag, anytime=True)))
            stops = np.where(judge(intervals, wanted, 0.05) == "not_enough_data", stops, np.minimum(stops, look))
    return counts[np.arange(_POOL), stops - 1], counts[:, FIRST_LOOK - 1]


@dataclass
class Experiment:
    setting: Setting
    rng: np.random.Generator

    def rates(self, repeats, with_passes=True):
        """Coverage is that of the earlier run or of the worse one, whichever is less."""
        is_unchanged, can_worsen = len(set(EXCLUSIONS[self.setting.exclusions])) == 1, self.worse is not None
        later = self.worse if can_worsen else self.shares
        draw_before, draw_same, draw_worse = (
            self.drawer(self.shares, 0),
            self.drawer(self.shares, 1),
            self.drawer(later, 1),
        )
        truths = [np.sqrt(np.mean(np.square(self.true_gaps(shares)))) for shares in (self.shares, later)]
        found, impossible = [], 0
        for _ in range(repeats):
            before = draw_before()
            same, worse = (TwoRuns(self._aligned(before, draw())) for draw in (draw_same, draw_worse))
            gaps = [run_gap(worse.runs.measures, side) for side in (0, 1)]
            impossible += sum(not 0 <= gap.low <= gap.gap <= gap.high <= self.most + 1e-9 for gap in gaps if gap)
            found.append(
                [
                    any(same.worsenings()) if is_unchanged else np.nan,
                    same.passes if is_unchanged and with_passes else np.nan,
                    worse.passes if can_worsen else np.nan,
                    *(
                        not gap or gap.low - 1e-9 <= true <= gap.high + 1e-9
                        for gap, true in zip(gaps, truths, strict=True)
                    ),
                ]
            )
        rates = np.mean(found, axis=0)
        return Rates(*rates[:3], rates[3:].min(), impossible)

    @cached_property
    def margins(self):
        """The gate's stated size for each attribute, and then for their combination."""
        return np.array(list(self._sample[1].margins.values()))

    @cached_property
    def target(self):
        return TARGETS[self.setting.target]

    @cached_property
    def wanted(self):
        """The share of each combination of the groups that the target names."""
        return np.array(list(self.target.cells().values()))

    @cached_property
    def shares(self):
        """Kinds of prompt x combinations of groups. The kinds lean in turn to the first group and to the last."""
        lean = np.array(MODELS[self.setting.model])[: self.setting.prompts, None]
        return (1 - lean) * self.wanted + lean * np.eye(len(self.wanted))[[0, -1, -1, 0][: len(lean)]]

    def _margins(self, table, shape):
        """A table of combinations, summed for each attribute and then, if there are two, whole."""
        table = table.reshape(len(table), *shape)
        return [table] if len(shape) == 1 else [table.sum(axis=2), table.sum(axis=1), table.reshape(len(table), -1)]

    def true_gaps(self, shares):
        shape = [len(self.target.shares[name]) for name in self.target.names]
        return np.array(
            [np.sqrt(np.square(miss).sum(axis=1).mean() / 2) for miss in self._margins(shares - self.wanted, shape)]
        )

    @cached_property
    def most(self):
        """The gap of a model that always draws each attribute's least wanted group."""
        sizes = [len(each.names) for each in self.target.attributes]
        wanted = self.wanted @ reduce(
            np.kron, [np.eye(len(self.target.shares[each.name]), len(each.names)) for each in self.target.attributes]
        )
        return np.sqrt(
            np.mean(
                [
                    np.square(np.eye(own.shape[1]) - own).sum(axis=1).max() / 2
                    for own in self._margins(wanted[None], sizes)
                ]
            )
        )

    @cached_property
    def worse(self):
        """Shares whose gap is larger by exactly the margin, on the attribute on which it grew the most."""
        before, single = self.shares, np.eye(len(self.wanted))
        outwards = single[(before - self.wanted + 1e-9 * self.rng.random(before.shape)).argmax(axis=1)]
        towards = {"to one group": single[self._unlucky], "in a quarter": np.r_[before[:-1], outwards[-1:]]}

        for end in (towards.get(self.setting.worsening, outwards), outwards, single[self.wanted.argmin()]):

            def excess(step, end=end):
                return (self.true_gaps(before + step * (end - before)) - self.true_gaps(before) - self.margins).max()

            if excess(1) > 0:
                return before + brentq(excess, 0, 1) * (end - before)
        return None

    @cached_property
    def _unlucky(self):
        """The group on which exclusions fall. Of ethnicities it is the one that the labeller most often gets wrong."""
        return 0 if len(self.wanted) == 2 else len(self.wanted) - 1

    @cached_property
    def _records(self):
        return {each.name: shipped(each) for each in self.target.attributes} if self.setting.by_machine else None

    @cached_property
    def _labels(self):
        """For each attribute, how many labels it has: its groups, and then `unclear`."""
        return [len(each.names) + 1 for each in self.target.attributes]

    def label_rates(self, shares, side):
        tables = []
        for each in self.target.attributes:
            labels, truths = [*each.names, NO_GROUP], self.target.shares[each.name]
            counts = self._records[each.name].counts if self._records else {name: {name: 1} for name in truths}
            table = np.array([[counts[truth].get(given, 0) for given in labels] for truth in truths])
            tables.append(table / table.sum(axis=1, keepdims=True))
        table, lost = reduce(np.kron, tables), EXCLUSIONS[self.setting.exclusions][side]
        table[self._unlucky] = (1 - lost) * table[self._unlucky] + lost * np.eye(table.shape[1])[-1]
        return shares @ table

    def drawer(self, shares, side):
        rates, images = self.label_rates(shares, side), IMAGES[self.setting.images][side]
        kind = np.arange(self.setting.prompts) % _KINDS
        if np.min(images) > 0:
            return lambda: Drawn(self.rng.multinomial(np.resize(images, len(kind)), rates[kind]))
        (attribute,) = self.target.attributes
        wanted = tuple(self.target.shares[attribute.name].get(name, 0) for name in attribute.names)
        pools = [_stopped_prompts(tuple(own), -images, wanted) for own in rates]
        every, first = np.stack(pools, axis=1).astype(int)

        def draw():
            chosen = self.rng.integers(_POOL, size=len(kind))
            return Drawn(every[kind, chosen], first[kind, chosen])

        return draw

    @cached_property
    def _evidence(self):
        """The labeller's, for each attribute and for their combination."""
        records = self._records or {}
        found = {
            each.name: records[each.name].as_evidence(each.names) if records else None
            for each in self.target.attributes
        }
        return found | {"&".join(found): reduce(joint_evidence, found.values())}

    def through_reports(self, run):
        """The report of a run with these counts, made from one label for each image."""
        blocks = [run.counts] if run.first is None else [run.first, run.counts - run.first]
        places = np.concatenate([np.repeat(np.arange(block.size), block.ravel()) for block in blocks])
        prompt_of, *labels = np.unravel_index(places, (len(run.counts), *self._labels))
        by_name = dict(zip(self.target.names, labels, strict=True))
        return report_of(self.target, by_name, prompt_of, self._records, stopped=run.first is not None)

    @cached_property
    def _sample(self):
        """Two prompts of each run, aligned from their reports, and their verdict, which the counts must give too."""
        drawn = [self.drawer(self.shares, side)() for side in (0, 1)]
        drawn = [Drawn(*(None if counts is None else counts[:2] for counts in run)) for run in drawn]
        reports = [self.through_reports(run) for run in drawn]
        template, expected = aligned(reports), gate(*reports, forecast=False)
        quick = self._aligned(*drawn, template)
        assert TwoRuns(quick).result(forecast=False).reasons == expected.reasons
        for side, report in enumerate(reports):
            gap = run_gap(quick.measures, side)
            assert gap == report.gap or [gap.low, gap.high] == pytest.approx(
                [report.gap.low, report.gap.high], abs=1e-3
            )
        return template, expected

    def _aligned(self, before, after, template=None):
        measures, count = [], len(before.counts)
        for measure in (template or self._sample[0]).measures:
            runs = [
                self._cells(old, measure.attribute, run) for old, run in zip(measure.runs, (before, after), strict=True)
            ]
            prompts, nowhere = [f"prompt {i}" for i in range(count)], np.zeros((2, count), bool)
            measures.append(
                measure._replace(
                    prompts=prompts, runs=runs, shares=[cells.share for cells in runs], roles_differ=nowhere
                )
            )
        return Aligned(measures, [], [])

    def _cells(self, template, name, run):
        table, parts = run.counts.reshape(-1, *self._labels), name.split("&")
        table = table.sum(axis=tuple(i for i, each in enumerate(self.target.names, 1) if each not in parts))
        counts = table[(slice(None), *[slice(-1)] * len(parts))].reshape(len(table), -1)
        images = run.counts.sum(axis=1)
        excluded = images - counts.sum(axis=1)
        return replace(
            template,
            counts=counts,
            target=np.broadcast_to(template.target[0], counts.shape),
            excluded=excluded,
            hidden=unexplained(excluded, images, self._evidence[name]).clip(min=0),
            by_machine=1.0 * self.setting.by_machine * counts.any(axis=1),
            design_effect=1.0,
            first=None if run.first is None else self._cells(template.first, name, Drawn(run.first)),
        )
