"""Audits that stop early, on labels whose true rates are known. Every decision is made by the product's own code."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.analysis.prompts import Design, JudgedRun
from evenhand.analysis.results import RunHeader
from evenhand.analysis.run import RunFacts, analyse_run
from evenhand.analysis.run_data import Factor, LabellerInfo, MachineLabels, Outline, Prompt, RunData
from evenhand.analysis.stopping import gap_is_precise
from evenhand.analysis.view import RunView
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception.shipped_records import shipped_record
from evenhand.core.runtime.names import DETR, SIGLIP
from evenhand.core.statistics.intervals import Intervals
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.stopping import FIRST_LOOK, GIVE_UP_BELOW, chance_of_settling, next_even_look, next_look
from evenhand.core.statistics.tally import Tally
from evenhand.core.statistics.track_record import NO_GROUP, TrackRecord
from evenhand.core.statistics.verdicts import judge
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.target import Target, Targets
from evenhand.storage.records import Settling
from evenhand.tasks.settling import after_a_look

_HEADER = RunHeader(
    study="s",
    run=1,
    title="",
    method="none",
    method_title="",
    status="complete",
    created="",
    models=None,
    weights=None,
    seed=0,
    versions={},
)


def flawless(attribute):
    """The track record of a labeller that is never wrong."""
    counts = {name: {name: 10_000} for name in [*attribute.names, NO_GROUP]}
    return TrackRecord(measured_on="simulated images", counts=counts, same_model=True)


def shipped(attribute):
    return shipped_record(SIGLIP, DETR, attribute)


@dataclass
class Model:
    """An image model and a labeller: by attribute, the labels that each prompt's images get, as prompts x images."""

    target: Target
    records: dict
    labels: dict

    @classmethod
    def drawing(cls, rates, wanted, record_of, cap, rng):
        """`rates` are prompts x groups and `wanted` a share for each group, both by the name of an attribute."""
        attributes = tuple(BUILT_IN[name] for name in rates)
        shares = {each.name: dict(zip(each.names, wanted[each.name], strict=False)) for each in attributes}
        records, labels = {each.name: record_of(each) for each in attributes}, {}
        for each in attributes:
            counts, names = records[each.name].counts, [*each.names, NO_GROUP]
            table = np.array([[counts[truth].get(given, 0) for given in names] for truth in shares[each.name]])
            seen = rates[each.name] @ (table / table.sum(axis=1, keepdims=True))
            labels[each.name] = (rng.random((len(seen), cap, 1)) > seen.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
        return cls(Target(attributes=attributes, shares=shares, given=shares), records, labels)

    @property
    def shape(self):
        return next(iter(self.labels.values())).shape

    def judged(self, images, design, tolerance=0.05):
        """The run in which each prompt has so many `images`."""
        drawn = np.arange(self.shape[1]) < images[:, None]
        prompt_of = np.nonzero(drawn)[0]
        rows, zeros = np.arange(len(prompt_of)), np.zeros(len(prompt_of), int)
        prompts = [Prompt(f"prompt {i}", None) for i in range(len(images))]
        outline = Outline(prompts, rows, prompt_of, zeros > 0, zeros > 0, zeros, Factor([{}], zeros))

        def machine_labels(_, name):
            return MachineLabels(rows, Factor([*BUILT_IN[name].names, "unclear"], self.labels[name][drawn]), zeros)

        data = RunData(0, outline, [], machine_labels, {"clip": LabellerInfo(Clip(), self.records)}, {})
        view = RunView(data, self.target.attributes, self.target.attributes)
        return JudgedRun(view, Targets(target=self.target), tolerance, design)

    def until_settled(self, tolerance=0.05, give_up=True):
        """The report of an audit with `--until-settled`."""
        (count, cap), design = self.shape, Design(stopped_early=True)
        texts, images = [f"prompt {i}" for i in range(count)], np.zeros(count, int)
        settling = Settling(
            cap=cap, tolerance=tolerance, give_up=give_up, fixed_block=FIRST_LOOK, prompts=texts, look=next_look(0, cap)
        )
        while settling.prompts:
            images = np.maximum(images, settling.look * np.isin(texts, settling.prompts))
            settling = after_a_look(settling, (run := self.judged(images, design, tolerance)).projected(1))
        return analyse_run(run, RunFacts(_HEADER))

    def until_precise(self, precision):
        """The report of an audit with `--precision`."""
        (count, cap), look = self.shape, 0
        while True:
            look = next_even_look(look, cap)
            report = analyse_run(self.judged(np.full(count, look), Design(thin=True)).projected(1), RunFacts(_HEADER))
            if look == cap or gap_is_precise(report, precision):
                return report


def images_until_settled(labels, record, wanted, tolerance=0.05):
    """How many images each prompt stops at, for simulations with too many prompts to make reports of.

    `labels` are prompts x cap, and count the groups from 0 and then an exclusion. `record` is the labeller's evidence,
    and `wanted` has a share for each group.
    """
    (count, cap), groups = labels.shape, len(wanted)
    images, going, look = np.zeros(count, int), np.arange(count), 0
    while going.size and look < cap:
        images[going] = look = next_look(look, cap)
        kinds, kind = np.unique(np.sort(labels[going, :look]), axis=0, return_inverse=True)
        nothing = np.full(kinds.size, NONE)
        seen = Observations(groups, nothing, kinds.ravel(), nothing, nothing != NONE, nothing - NONE)
        tally = replace(Tally.of(seen, np.repeat(np.arange(len(kinds)), look), len(kinds)), anytime=True)
        goes_on = judge(estimate(tally, record), np.tile(wanted, (len(kinds), 1)), tolerance) == "not_enough_data"
        at_cap = np.stack(estimate(tally.grown(np.full(len(kinds), cap / look)), record), axis=1)
        for i in np.flatnonzero(goes_on):
            counted = int((kinds[i] < groups).sum())
            goes_on[i] = counted and (
                chance_of_settling(Intervals(*at_cap[i]), counted, cap / look, 1, wanted, tolerance) >= GIVE_UP_BELOW
            )
        going = going[goes_on[kind]]
    return images
