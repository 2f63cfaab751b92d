"""How far a run's labels can be trusted: the labeller against people, and the raters against each other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from evenhand.analysis.caveats import Caveat, Flag, Provisional, UnevenErrors
from evenhand.analysis.results import Agreement, Confusion, LabellerResult, PromptResult, SampleProgress
from evenhand.analysis.run_data import Observed
from evenhand.analysis.view import RunView
from evenhand.core.statistics.intervals import ratio
from evenhand.core.statistics.metrics import krippendorff_alpha
from evenhand.core.statistics.observations import NONE, whole_counts
from evenhand.core.statistics.track_record import NO_GROUP, TrackRecord


def labeller_results(view: RunView, samples: Mapping[str, SampleProgress]) -> dict[str, LabellerResult]:
    """By attribute, the labeller whose labels count, with its errors."""
    return {name: _labeller_result(view, name, id, samples[name]) for name, id in view.labellers.items() if id}


def _labeller_result(view: RunView, name: str, labeller: str, progress: SampleProgress) -> LabellerResult:
    observed = view.observed(name)
    record = view.data.track_record(view.attributes[name], labeller) if observed.evidence is not None else None
    sample = _blind_record(observed)
    weak_in_sample = sample.weak_groups() if sample else []
    return LabellerResult(
        id=labeller,
        options=view.data.labellers[labeller].options,
        record=record,
        sample=sample,
        weak_groups=weak_in_sample or (record.weak_groups() if record else []),
        weak_in_sample=bool(weak_in_sample),
        labels_needed=progress.to_settle,
        unfamiliar=observed.unfamiliar,
    )


def _blind_record(observed: Observed) -> TrackRecord | None:
    """The labeller's answers on the blind sample, weighted within each true group. None if there is none."""
    seen, labels = observed.seen, [*observed.groups, NO_GROUP]
    checked = seen[seen.random & (seen.machine != NONE)]
    weighted, sizes = seen.confusion(), np.bincount(np.minimum(checked.human, seen.groups), minlength=len(labels))
    table = whole_counts(weighted * ratio(sizes, weighted.sum(axis=1))[:, None]).tolist()
    counts = {
        truth: {given: count for given, count in zip(labels, row, strict=True) if count}
        for truth, row in zip(labels, table, strict=True)
    }
    return TrackRecord(measured_on="the blind sample", counts=counts) if len(checked) else None


def confusion(view: RunView) -> dict[str, dict[str, Confusion]]:
    """Each labeller against people. One that learns is cross-fitted, so it never saw the image that it labels."""
    data = view.data
    rated = [attribute for attribute in view.judged if attribute.name in data.answers]
    tables = {
        name: {a.name: table for a in rated if (table := _against_people(data.observe(a, id), data.blocked))}
        for name, id in sorted(data.labeller_ids.items())
    }
    return {name: by_attribute for name, by_attribute in tables.items() if by_attribute}


def _against_people(observed: Observed, blocked: np.ndarray) -> Confusion:
    """The images that both have labelled, counted by the people's label and then by the labeller's."""
    both = observed.seen[(observed.seen.human != NONE) & (observed.seen.machine != NONE) & ~blocked]
    counts = Counter(zip(both.human.tolist(), both.machine.tolist(), strict=True))
    table: Confusion = {}
    for (truth, guess), count in sorted(counts.items()):
        table.setdefault(observed.values[truth], {})[observed.values[guess]] = count
    return table


def agreement(view: RunView) -> dict[str, Agreement]:
    """By attribute, how well the raters agree with each other."""
    found = {}
    for name in view.attributes:
        if tallies := view.data.tallies(name):
            found[name] = Agreement(
                raters=sorted({answer.rater for given in view.data.answers[name].values() for answer in given}),
                images=len(tallies),
                shared=sum(tally.total() > 1 for tally in tallies),
                disagreements=sum(len(tally) > 1 for tally in tallies),
                alpha=krippendorff_alpha(tallies),
            )
    return found


def label_caveats(labellers: Mapping[str, LabellerResult], judged: Sequence[PromptResult]) -> Iterator[Caveat]:
    """The weaknesses of the labels on which these results rest."""
    for name, labeller in labellers.items():
        results = [prompt.attributes[name] for prompt in judged if name in prompt.attributes]
        if any(result.provisional for result in results):
            yield _provisional(name, labeller, judged)
        measured = labeller.sample if labeller.weak_in_sample else labeller.record
        if measured and labeller.weak_groups and any(r.basis in ("uncorrected", "corrected") for r in results):
            yield _uneven_errors(name, labeller, measured)
    results = [result for prompt in judged for result in prompt.attributes.values()]
    if any(result.basis == "hand_picked" and not result.unjudged for result in results):
        yield Flag(kind="only_hand_picked")
    if any(result.basis == "unlabelled" and not result.unjudged for result in results):
        yield Flag(kind="unlabelled")
    if any(result.judged_by_steering_labeller for result in results):
        yield Flag(kind="self_judged")
    if any(result.basis == "corrected" and result.hand_picked for result in results):
        yield Flag(kind="hand_picked")


def _provisional(name: str, labeller: LabellerResult, judged: Sequence[PromptResult]) -> Provisional:
    results = {prompt.prompt: prompt.attributes[name] for prompt in judged if name in prompt.attributes}
    trusted = any(
        result.basis == "uncorrected" and result.counted and not result.provisional for result in results.values()
    )
    return Provisional(
        attribute=name,
        accuracy=labeller.record.accuracy if labeller.record else None,
        labels_needed=labeller.labels_needed,
        unfamiliar=labeller.unfamiliar,
        prompts=[prompt for prompt, result in results.items() if result.provisional and trusted],
    )


def _uneven_errors(name: str, labeller: LabellerResult, measured: TrackRecord) -> UnevenErrors:
    recalls = measured.recalls
    others = [recall for group, recall in recalls.items() if group not in labeller.weak_groups]
    return UnevenErrors(
        attribute=name,
        weak={group: recalls[group].right / recalls[group].answered for group in labeller.weak_groups},
        others=sum(recall.right for recall in others) / max(1, sum(recall.answered for recall in others)),
        in_sample=labeller.weak_in_sample,
    )
