"""A dossier's results with their words, which its report and its model cards share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evenhand.analysis.fidelity import MEASURES
from evenhand.core.statistics.verdicts import Verdict
from evenhand.core.text import counted
from evenhand.dossier.evidence import Assessment, Entry, Evidence, StatedRun
from evenhand.dossier.results import Assessed
from evenhand.render import method
from evenhand.render.comparison import Comparison
from evenhand.render.comparison_words import CHANGES, gap_cell
from evenhand.render.fidelity import ABOUT_THE_MEASURES, MEASURE_NAMES, score_cell
from evenhand.render.findings import Finding
from evenhand.render.report import Report
from evenhand.render.wording import VERDICTS, Table, listing, number, percent

COUNTED_VERDICTS: tuple[Verdict, ...] = ("on_target", "off_target", "not_enough_data")


@dataclass(frozen=True)
class RunPart:
    """One run in a chapter. A fix has the report of its baseline as `before`.

    A baseline that is in several chapters is told apart by the run that it is `judged_like`.
    """

    entry: Entry
    stated: StatedRun
    report: Report
    before: Report | None
    judged_like: int | None

    @property
    def name(self) -> str:
        against = f", against the target of run {self.judged_like}" if self.judged_like else ""
        return f"{self.report.run}. {self.report.title}{against}"

    @property
    def heading(self) -> str:
        return f"Run {self.name}"

    @cached_property
    def findings(self) -> list[Finding]:
        """One for each attribute, the furthest from its target first."""
        first = self.report.finding(before=self.before)
        others = (name for name in self.report.attributes if name != first.attribute)
        return [first, *(self.report.finding(name, self.before) for name in others)]

    @property
    def setup(self) -> Table:
        return method.setup_table(self.report, self.stated.settings, self.heading)


@dataclass(frozen=True)
class Chapter:
    """One assessment in words. It has no `comparison` unless several of its runs have a gap."""

    assessment: Assessment
    runs: list[RunPart]
    comparison: Comparison | None

    @property
    def name(self) -> str:
        return runs_named([run.entry.run for run in self.runs]).capitalize()

    @cached_property
    def targets(self) -> Table:
        prompts = dict.fromkeys(prompt.prompt for run in self.runs for prompt in run.report.prompts)
        return method.targets_table(self.assessment.targets, list(prompts))

    @property
    def comparison_notes(self) -> list[str]:
        """Those that no run has of its own."""
        of_runs = {note for run in self.runs for note in run.report.notes}
        return [note for note in (self.comparison.notes if self.comparison else ()) if note not in of_runs]

    @cached_property
    def costs(self) -> Table:
        """What each fix gained and what it cost, beside its baseline."""
        compared = self.comparison.as_given if self.comparison else []
        if not any(run.is_fix for run in compared):
            return Table("", [], [])
        measures = MEASURES if any(run.match for run in compared) else ()
        rows = [
            [
                run.name,
                gap_cell(run) + (f", {CHANGES[run.change.verdict]}" if run.change else ""),
                *(score_cell(getattr(run, measure)) for measure in measures),
                percent(run.excluded),
                number(part.stated.seconds),
            ]
            for run, part in zip(compared, self.runs, strict=True)
            if run.is_fix or not run.place
        ]
        header = ["Run", "Gap in points", *(MEASURE_NAMES[each] for each in measures), "Excluded", "Seconds an image"]
        unmeasured = "Prompt match, image quality and variety were not measured, so a loss in them is not ruled out."
        return Table("", header, rows, ABOUT_THE_MEASURES if measures else unmeasured)


def runs_named(numbers: Sequence[int]) -> str:
    """Such as "run 2" or "runs 1, 2 and 4"."""
    distinct = list(map(str, sorted(set(numbers))))
    return f"{'runs' if len(distinct) > 1 else 'run'} {listing(distinct, 20)}"


def chapters_of(evidence: Evidence, assessed: Sequence[Assessed]) -> list[Chapter]:
    chapters, appearances = [], Counter(entry.run for each in evidence.study.assessments for entry in each.entries)
    for assessment, found in zip(evidence.study.assessments, assessed, strict=True):
        reports = [Report.of(report, assessment.targets) for report in found.reports]
        runs = [
            RunPart(
                entry,
                evidence.runs[entry.run],
                report,
                reports[0] if entry.is_fix else None,
                reports[-1].run if appearances[entry.run] > 1 else None,
            )
            for entry, report in zip(assessment.entries, reports, strict=True)
        ]
        compared = found.comparison if found.comparison and len(found.comparison.with_gaps) > 1 else None
        chapters.append(Chapter(assessment, runs, Comparison.of(compared, assessment.targets) if compared else None))
    return chapters


def summary_table(runs: Sequence[RunPart]) -> Table:
    """Each run's gap, and how many of its verdicts are of each kind."""
    rows = [
        [
            run.name,
            run.stated.model or "imported",
            f"{run.report.images:,}",
            gap_cell(run.report.gap),
            *(f"{run.report.verdicts[verdict]:,}" for verdict in COUNTED_VERDICTS),
        ]
        for run in runs
    ]
    caption = (
        "The gap is how far a run's shares typically are from the target, in points, less what chance adds. There is "
        "a verdict for each attribute of each prompt or set that is judged."
    )
    header = ["Run", "Model", "Images", "Gap (95% interval)", *(VERDICTS[verdict] for verdict in COUNTED_VERDICTS)]
    return Table("", header, rows, caption)


def conclusion(runs: Sequence[RunPart]) -> str:
    """In one sentence, which runs the images show to be on target, which off it, and which they leave open."""
    kinds: dict[str, list[int]] = {}
    for run in runs:
        verdicts = run.report.verdicts
        kind = "not judged" if not verdicts else "on target" if run.report.on_target else "not yet settled"
        kinds.setdefault("off target" if verdicts["off_target"] else kind, []).append(run.report.run)
    parts = [f"{runs_named(own)} {'are' if len(set(own)) > 1 else 'is'} {kind}" for kind, own in kinds.items()]
    return f"{listing(parts).capitalize()}."


def limits_of(evidence: Evidence) -> list[str]:
    """Those of this dossier, beyond what holds for any report."""
    omitted: dict[str, list[int]] = {}
    for run, why in evidence.study.omitted.items():
        omitted.setdefault(why, []).append(run)
    limits = [
        f"This dossier lacks {runs_named(runs)} of the study ({why}). Choosing which runs to show can move a finding."
        for why, runs in omitted.items()
    ]
    if lost := sum(not row.sha256 for rows in evidence.images.values() for row in rows):
        limits.append(f"The study has lost the files of {counted(lost, 'image')}, whose labels count all the same.")
    if not evidence.study.has_images:
        limits.append("It holds only the digests of the images, so nobody can check a label without the images.")
    return limits
