"""The counts of several reports, laid out over the prompts that they all have."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from evenhand.analysis.results import AttributeResult, Counts, LabellerErrors, RunResult
from evenhand.analysis.several_people import ROLES_DIFFER
from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.statistics.cells import Cells
from evenhand.core.statistics.confusion import Confusion
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.core.targets.target import Target, Targets


class _Group(BaseModel):
    target: float | None
    perceived: float | None
    variance: float | None = None


class _Result(BaseModel):
    verdict: str
    groups: dict[str, _Group]
    counted: int
    basis: str
    excluded: dict[str, int] = {}
    unlabelled: int = 0
    unjudged: str | None = None
    provisional: bool = False
    counts: Counts | None = None
    first_counts: Counts | None = None


class _Prompt(BaseModel):
    prompt: str
    attributes: dict[str, _Result]
    intersections: dict[str, _Result] = {}
    joint_target: bool = False
    in_a_set: bool = False


class _Labeller(BaseModel):
    id: str = ""
    record: TrackRecord | None = None
    sample: TrackRecord | None = None


class SavedReport(BaseModel):
    """What a comparison needs of a report's JSON. The JSON that any release printed has it."""

    study: str
    run: int
    title: str = ""
    prompts: list[_Prompt]
    sets: list[_Prompt] = []
    until_settled: bool = False
    first_names: dict[str, dict[str, str]] = {}
    labellers: dict[str, _Labeller] = {}
    errors: dict[str, LabellerErrors] | None = None

    @property
    def judged(self) -> list[_Prompt]:
        return [*self.sets, *(prompt for prompt in self.prompts if not prompt.in_a_set)]


Comparable = RunResult | SavedReport
Shares = AttributeResult | _Result


class Measure(NamedTuple):
    """One attribute, or one combination of attributes, in each report.

    `runs` has each report's counts, and `shares` its perceived shares or NaN, as `prompts` x `groups`. `errors` is what
    each knows of its labeller, and `roles_differ` marks the prompts whose pooled people hide a difference of roles.
    """

    attribute: str
    prompts: list[str]
    groups: list[str]
    runs: list[Cells]
    shares: list[np.ndarray]
    errors: list[LabellerErrors | None]
    roles_differ: list[np.ndarray]


class Aligned(NamedTuple):
    """Prompts that some report lacks, if only on one attribute, are `left_out`. The first has those `missing`."""

    measures: list[Measure]
    left_out: list[str]
    missing: list[str]


class _Entry(NamedTuple):
    """One attribute of one prompt in one report. `binds` is whether the report's own verdict rests on it."""

    prompt: str
    result: Shares
    binds: bool


class _Row(NamedTuple):
    """One prompt of a measure. For each report, `names` gives the measure's name for each of its groups."""

    prompt: str
    wanted: dict[str, float]
    results: list[Shares]
    names: list[dict[str, str]]


def aligned(reports: Sequence[Comparable], targets: Targets | None = None) -> Aligned:
    """Hold all the reports to one target for each prompt: that in `targets`, or else the last report's that has one.

    A prompt counts if any report judges it, so one whose images now show nobody does not drop out. Groups are named as
    in the last report, however they have been renamed in it or in the others.
    """
    by_report = list(map(_entries, reports))
    in_first = {key for key, _ in by_report[0]}
    rows, left_out, missing, untargeted = defaultdict(list), dict[str, str](), dict[str, str](), False
    for key, attribute in dict.fromkeys(key for entries in reversed(by_report) for key in entries):
        found = [
            (report, own[key, attribute])
            for report, own in zip(reports, by_report, strict=True)
            if (key, attribute) in own
        ]
        if all(entry.result.verdict == "not_applicable" for _, entry in found):
            continue
        row = _row(found, attribute, targets)
        if not row.wanted:
            untargeted = True
        elif len(found) == len(reports):
            rows[attribute].append(row)
        else:
            left_out[key] = row.prompt
            missing |= {key: row.prompt} if key in in_first else {}
    if targets:
        lacking = _lacking_an_attribute(reports[-1], targets)
        left_out, missing = left_out | lacking, missing | lacking
    if untargeted and not rows and not left_out and len(reports) > 1:
        raise BadInput("There is no target for the attributes that these runs were judged on. Give one.")
    measures = [_measure(attribute, own, reports) for attribute, own in rows.items()]
    return Aligned(measures, list(left_out.values()), list(missing.values()))


def _lacking_an_attribute(report: Comparable, targets: Targets) -> dict[str, str]:
    """By key, the report's prompts that lack some attribute of their target, as a saved report may."""
    lacking = {}
    for prompt in report.judged:
        if target := targets.of(prompt.prompt):
            tied = [name for name in target.names if target.joint and name in target.joint[0].groups]
            if not {*target.names, "&".join(tied)} - {""} <= {*prompt.attributes, *prompt.intersections}:
                lacking[prompt_key(prompt.prompt)] = prompt.prompt
    return lacking


def _entries(report: Comparable) -> dict[tuple[str, str], _Entry]:
    return {
        (key, name): _Entry(prompt.prompt, result, prompt.joint_target or name in prompt.attributes)
        for prompt in report.judged
        for key in [prompt_key(prompt.prompt)]
        for name, result in (*prompt.attributes.items(), *prompt.intersections.items())
    }


def _row(found: Sequence[tuple[Comparable, _Entry]], attribute: str, targets: Targets | None) -> _Row:
    results, (last_report, last) = [entry.result for _, entry in found], found[-1]
    naming = _first_names(last.result.groups, attribute, last_report.first_names)
    names = [
        _matched(_first_names(entry.result.groups, attribute, report.first_names), naming) for report, entry in found
    ]
    if target := targets and targets.of(last.prompt):
        return _Row(last.prompt, _given(target, attribute, naming), results, names)
    for (_, entry), own in zip(reversed(found), reversed(names), strict=True):
        if wanted := {own[name]: each.target for name, each in entry.result.groups.items() if each.target is not None}:
            return _Row(last.prompt, wanted if entry.binds else {}, results, names)
    return _Row(last.prompt, {}, results, names)


def _first_names(
    groups: Mapping[str, object], attribute: str, renamed: Mapping[str, Mapping[str, str]]
) -> dict[str, str]:
    """The name that each group had at first, by its present name."""
    if not any(parts := [renamed.get(part, {}) for part in attribute.split("&")]):
        return {name: name for name in groups}
    if len(parts) == 1:
        return {name: parts[0].get(name, name) for name in groups}
    return {
        name: "&".join(own.get(each, each) for own, each in zip(parts, name.split("&"), strict=False))
        for name in groups
    }


def _matched(theirs: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    """Our name for each of their groups: its namesake's, or else that of the one with the same first name."""
    unmatched = {first: name for name, first in ours.items() if name not in theirs}
    return {name: name if name in ours else unmatched.get(first, name) for name, first in theirs.items()}


def _given(target: Target, attribute: str, naming: Mapping[str, str]) -> dict[str, float]:
    """A target's shares for an attribute, or for a combination if that is what it ties together."""
    parts = attribute.split("&")
    tied = set(target.joint[0].groups) if target.joint else set()
    if not set(parts) <= set(target.shares) or (len(parts) > 1 and set(parts) != tied):
        return {}
    shares = {"&".join(cell): share for cell, share in target.cells(parts).items()}
    renamed = {part: {group.name: group.key for group in target.attribute(part).groups} for part in parts}
    names = _matched(_first_names(shares, attribute, renamed), naming)
    return {names[name]: share for name, share in shares.items()}


def _measure(attribute: str, rows: Sequence[_Row], reports: Sequence[Comparable]) -> Measure:
    groups = list(
        dict.fromkeys(
            name for row in rows for own in (*(n.values() for n in row.names[::-1]), row.wanted) for name in own
        )
    )
    column = {name: i for i, name in enumerate(groups)}

    def laid_out(by_row: Sequence[Mapping[str, float | None]], report: int | None = None) -> np.ndarray:
        table = np.zeros((len(rows), len(groups)))
        for line, row, values in zip(table, rows, by_row, strict=True):
            for name, value in values.items():
                line[column[name if report is None else row.names[report][name]]] = np.nan if value is None else value
        return table

    def cells_of(counts: Sequence[Counts], report: int) -> Cells:
        figures = np.array([(each.excluded, each.hidden, each.by_machine) for each in counts])
        return Cells(laid_out([each.groups for each in counts], report), target, *figures.T)

    target, runs, shares, errors = laid_out([row.wanted for row in rows]), [], [], []
    for i, report in enumerate(reports):
        results = [row.results[i] for row in rows]
        errors.append(known := _errors(report, attribute))
        places = {name: column[ours] for row in rows for name, ours in row.names[i].items()}
        common = {
            "confusion": known and _confusion(known, places, len(groups)),
            "design_effect": np.array(list(map(_design_effect, results))),
        }
        first = [result.first_counts for result in results if result.first_counts]
        cells = cells_of([result.counts or _counts_from_shares(result, known) for result in results], i)
        early = replace(cells_of(first, i), **common) if len(first) == len(rows) else None  # type: ignore[arg-type]
        runs.append(replace(cells, **common, stopped_early=report.until_settled, first=early))  # type: ignore[arg-type]
        shares.append(laid_out([{name: each.perceived for name, each in r.groups.items()} for r in results], i))
    roles_differ = [np.array([row.results[i].unjudged == ROLES_DIFFER for row in rows]) for i in range(len(reports))]
    return Measure(attribute, [row.prompt for row in rows], groups, runs, shares, errors, roles_differ)


def _design_effect(result: Shares) -> float:
    known = [(each.perceived, each.variance) for each in result.groups.values()]
    if result.basis == "sample" or any(share is None or variance is None for share, variance in known):
        return 1.0
    independent = sum(share * (1 - share) for share, _ in known if share) / max(result.counted - 1, 1)
    return sum(variance for _, variance in known if variance) / independent if independent > 1e-12 else 1.0


def _confusion(errors: LabellerErrors, places: Mapping[str, int], size: int) -> Confusion:
    """In the measure's order of groups, in which each of the report's has its place."""
    moved = np.array([np.arange(size) == places.get(name, -1) for name in errors.groups], dtype=float)
    record, sample = (moved.T @ np.array(table) @ moved for table in (errors.record, errors.sample))
    return Confusion(record, (sample,))


def _errors(report: Comparable, attribute: str) -> LabellerErrors | None:
    if report.errors is not None:
        return report.errors.get(attribute)
    # A report of an earlier release has the labeller's tables. Its shares are corrected already, so the sample only
    # adds to the record.
    if not (labeller := report.labellers.get(attribute)) or not (known := labeller.record or labeller.sample):
        return None
    groups, nothing = known.groups, np.zeros((len(known.groups),) * 2)
    record = labeller.record.as_evidence(groups) if labeller.record else None
    counts = labeller.sample.counts if labeller.sample else {}
    sample = np.array([[counts.get(truth, {}).get(given, 0) for given in groups] for truth in groups])
    table = sample + (nothing if record is None else record[:-1, :-1])
    return LabellerErrors(labeller=labeller.id, groups=groups, record=table.tolist(), sample=nothing.tolist())


def _counts_from_shares(result: Shares, errors: LabellerErrors | None) -> Counts:
    """For a report of an earlier release, which has no counts."""
    excluded = sum(result.excluded.values()) + (0 if result.basis == "sample" else result.unlabelled)
    in_doubt = result.basis in ("uncorrected", "corrected") and (errors or result.provisional)
    return Counts(
        groups={name: round((each.perceived or 0) * result.counted) for name, each in result.groups.items()},
        by_machine=1 if in_doubt else 0,
        excluded=excluded,
        hidden=excluded,
    )
