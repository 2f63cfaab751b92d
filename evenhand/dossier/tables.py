"""The tables of a dossier's method that span its runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evenhand.analysis.raters import Question, matches_with_the_rest
from evenhand.dossier.chapters import Chapter, RunPart, runs_named
from evenhand.dossier.evidence import Evidence
from evenhand.dossier.labels import RaterRow
from evenhand.render import tables
from evenhand.render.raters import WAYS, agreement_cell
from evenhand.render.wording import UNJUDGED, Table, listing, spaced


def targets_tables(chapters: Sequence[Chapter]) -> list[Table]:
    of_runs = ((run.entry.run, replace(each.targets, title="Target")) for each in chapters for run in each.runs)
    return _each_once(of_runs)


def accuracy_tables(runs: Sequence[RunPart]) -> list[Table]:
    return _each_once((run.entry.run, table) for run in runs for table in tables.track_records(run.report))


def _each_once(of_runs: Iterable[tuple[int, Table]]) -> list[Table]:
    """A table that several runs share is shown once, under all their numbers."""
    sharing: dict[str, tuple[Table, list[int]]] = {}
    for run, table in of_runs:
        sharing.setdefault(repr(table), (table, []))[1].append(run)
    shown = (entry for entry in sharing.values() if entry[0].rows)
    return [replace(table, title=f"{table.title}, in {runs_named(runs)}") for table, runs in shown]


def unmeasured_labellers(runs: Sequence[RunPart]) -> list[str]:
    """A note on each labeller whose labels count, and for which there is no table of accuracy."""
    notes = (
        f"The accuracy of {labeller.id} on {spaced(name)} has not been measured, and "
        + ("it is taken to make no errors." if labeller.record else "its shares are provisional.")
        for run in runs
        for name, labeller in run.report.labellers.items()
        if not labeller.sample and not (labeller.record and labeller.record.measured_on)
    )
    return list(dict.fromkeys(notes))


def prompts_table(runs: Sequence[RunPart]) -> Table:
    """Each prompt with its number of images in each run, and whatever sets it apart."""
    images: dict[str, dict[int, int]] = defaultdict(dict)
    remarks: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        for name, members in run.stated.sets.items():
            for text in members:
                remarks[text].append(f"judged in the set “{name}”")
        for prompt in run.report.prompts:
            images[prompt.prompt][run.entry.run] = prompt.images
            remarks[prompt.prompt] += ["everyone in an image counts"] if prompt.people else []
            remarks[prompt.prompt] += [
                f"not judged on {spaced(name)} ({UNJUDGED[result.unjudged]})"
                for name, result in prompt.attributes.items()
                if result.unjudged
            ]
    rows = [
        [
            text,
            "; ".join(f"{count:,} in {runs_named(numbers)}" for count, numbers in _by_count(own).items()),
            "; ".join(dict.fromkeys(remarks[text])),
        ]
        for text, own in images.items()
    ]
    width = 3 if any(remarks.values()) else 2
    return Table("", ["Prompt", "Images", "Remarks"][:width], [row[:width] for row in rows])


def _by_count(images: dict[int, int]) -> dict[int, list[int]]:
    return {count: [run for run, own in images.items() if own == count] for count in images.values()}


def raters_table(evidence: Evidence) -> Table:
    """Each rater's labels of the dossier's runs, and how often they agree with the others."""
    parts = [part for data in evidence.data.values() for part in (data, data.people) if part]
    labels = [*(RaterRow(*label) for part in parts for label in part.human_labels), *evidence.left_out]
    answers: dict[str, dict[Question, str]] = defaultdict(dict)
    for label in labels:
        answers[label.rater][label.id, label.attribute] = label.value
    blind, left_out = (
        Counter(label.rater for label in labels if label.blind),
        {each.rater for each in evidence.left_out},
    )
    rows = [
        [
            name,
            f"{len(answers[name]):,}",
            f"{blind[name]:,}",
            listing([WAYS.get(way, way) for way in stated.ways]),
            agreement_cell(found),
            f"Left out: {stated.left_out}" if name in left_out else "Counted",
        ]
        for name, found in matches_with_the_rest(answers, left_out).items()
        for stated in [evidence.study.raters[name]]
    ]
    caption = (
        "A blind label is of an image that was drawn at random, and shown without its prompt or any other label. Only "
        "a link or a packet enforces that. Agreement is with the majority of the other raters who count."
    )
    return Table("", ["Rater", "Labels", "Blind", "Given by", "Agrees with the others", "Status"], rows, caption)


def agreement_table(runs: Sequence[RunPart]) -> Table:
    """The runs' tables of agreement between raters, as one. It has no rows if no image had two raters."""
    own = [(run, tables.agreement_table(run.report)) for run in runs]
    shared = (each for each in own if any(found.shared for found in each[0].report.agreement.values()))
    rows = [[str(run.entry.run), *row] for run, table in shared for row in table.rows]
    return replace(first := own[0][1], header=["Run", *first.header], rows=rows)
