"""Plain words for what a report holds, and its tables, shared by the dashboard, the HTML report and the terminal."""

from collections import Counter
from dataclasses import dataclass

from evenhand.core.estimation.track_record import Recall
from evenhand.core.perception.skin import MONK_STEPS
from evenhand.core.rewriting.rounds import History
from evenhand.reporting.results import AttributeResult, GroupResult, Report
from evenhand.storage.database import Row

VERDICTS = {
    "on_target": "On target",
    "off_target": "Off target",
    "not_applicable": "Not judged",
    "not_enough_data": "Not enough data",
}
REASONS = {
    "no_person": "no person in the prompt",
    "not_human": "the subject is not human",
    "named": "a named person",
    "historical": "a historical subject",
    "several_people": "several people, none the main one",
    "stated": "already stated",
}
UNJUDGED = REASONS | {
    "shows_nobody": "its images show nobody",
    "mostly_excluded": "most images are excluded, and the rest cannot speak for them",
}
BASES = {
    "human": "all labelled by people",
    "corrected": "corrected by the run's blind sample, {sample} of them here",
    "sample": "{sample} blind labels alone",
    "uncorrected": "by the labeller",
    "hand_picked": "hand-picked labels only",
    "unlabelled": "no labels yet",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def spaced(name: str) -> str:
    return name.replace("_", " ").replace("&", " × ")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def number(value: float | None, missing: str = "–") -> str:
    return missing if value is None else f"{value:.3f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def progress_text(job: Row) -> str:
    count = f": {job.done:,} of {job.total:,}" if job.total else ""
    left = f", about {duration(job.seconds_left)} left" if job.seconds_left else ""
    return f"{job.message}{count}{left}" if job.message else "Waiting for its turn"


def interval(group: GroupResult) -> str:
    return "–" if group.perceived is None else f"{group.perceived:.1%} ({group.low:.1%} to {group.high:.1%})"


def evidence(result: AttributeResult) -> str:
    parts = [f"{result.counted} counted, {BASES[result.basis].format(sample=result.sample)}"]
    if result.hand_picked and result.basis in ("corrected", "uncorrected", "sample"):
        parts.append(f"{result.hand_picked} labelled by choice")
    if result.excluded:
        parts.append("excluded: " + ", ".join(f"{count} {spaced(name)}" for name, count in result.excluded.items()))
    if result.unlabelled and result.basis != "unlabelled":
        parts.append(f"{result.unlabelled} unlabelled")
    if result.reason and result.applicable:
        parts.append(f"words left alone: {REASONS[result.reason]}")
    if result.judged_by_steering_labeller:
        parts.append("judged by the labeller that steered")
    return "; ".join(parts)


def next_step(result: AttributeResult, binding: bool = True) -> str:
    """Why a prompt is not judged, or what would settle its verdict."""
    if result.unjudged:
        return UNJUDGED[result.unjudged]
    if result.verdict != "not_enough_data":
        return ""
    if result.needed:
        more = [
            f"{count:,} more {what}"
            for count, what in ((result.needed.images, "images"), (result.needed.labels, "blind labels"))
            if count
        ]
        return f"about {' and '.join(more)} would settle it"
    if result.basis in ("hand_picked", "unlabelled"):
        return "label the images"
    if result.total_variation is None:
        return "set a target" if result.counted else "no image shows a group"
    return "a share lies at the very edge of the tolerance" if binding else ""


def shares_table(report: Report, intersections: bool = False) -> Table:
    rows = []
    for prompt in report.prompts:
        for name, result in (prompt.intersections if intersections else prompt.attributes).items():
            step = next_step(result, binding=name in prompt.binding)
            verdict = [VERDICTS[result.verdict], "; ".join(filter(None, [step, evidence(result)]))]
            for i, (group, figures) in enumerate(result.groups.items()):
                lead = ["", ""] if i else [prompt.prompt, spaced(name)]
                perceived = interval(figures) + ", provisional" * result.provisional
                shares = [spaced(group), percent(figures.target), percent(figures.prompted), perceived]
                rows.append([*lead, *shares, *(["", ""] if i else verdict)])
    header = ["Prompt", "Attribute", "Group", "Target", "Prompted", "Perceived (95% interval)", "Verdict", "Evidence"]
    return Table("Intersections" if intersections else "Shares and verdicts", header, rows)


def detail_tables(report: Report) -> list[Table]:
    tables = [
        shares_table(report, True),
        _distances(report),
        _overall(report),
        _obedience(report),
        _monk(report),
        *track_records(report),
        *labeller_tables(report),
    ]
    return [table for table in tables if table.rows]


def _distances(report: Report) -> Table:
    rows = [
        [
            prompt.prompt,
            spaced(name),
            number(r.total_variation),
            number(r.kl, "–" if r.total_variation is None else "∞"),
            number(r.pairwise_gap),
        ]
        for prompt in report.prompts
        for name, r in prompt.attributes.items()
        if r.pairwise_gap is not None
    ]
    caption = "Total variation and KL are 0 on target. Shen et al.'s pairwise gap is 0 when the groups are equal."
    return Table(
        "Distance from the target", ["Prompt", "Attribute", "Total variation", "KL", "Pairwise gap"], rows, caption
    )


def _overall(report: Report) -> Table:
    rows = [
        [spaced(name), group, percent(figures.target), interval(figures)]
        for name, groups in report.overall.items()
        for group, figures in groups.items()
        if len(report.prompts) > 1 and figures.perceived is not None
    ]
    caption = "Pooling hides bias: all-female nurses and all-male carpenters pool to parity. Verdicts are per prompt."
    return Table("All prompts pooled", ["Attribute", "Group", "Target", "Perceived (95% interval)"], rows, caption)


def _obedience(report: Report) -> Table:
    rows = []
    for name, groups in report.obedience.items():
        counts = {group: (found.images, found.obeyed, found.excluded) for group, found in groups.items()}
        for group, (images, obeyed, excluded) in (
            *counts.items(),
            ("all", tuple(map(sum, zip(*counts.values(), strict=True)))),
        ):
            rate = percent(obeyed / images if images else None)
            rows.append([spaced(name), group, *map(str, (images, obeyed, images - obeyed)), rate, str(excluded)])
    header = ["Attribute", "Asked for", "Images", "Obeyed", "Missed", "Rate", "Excluded"]
    return Table("How often images obey", header, rows, "By human labels where there are any, else by the labeller's.")


def _monk(report: Report) -> Table:
    steps = range(1, MONK_STEPS + 1)
    rows = [
        [prompt.prompt, *(str(result.monk.get(step, 0)) for step in steps)]
        for prompt in report.prompts
        for result in prompt.attributes.values()
        if result.monk
    ]
    caption = (
        "Images by the labeller's measure of the face, from 1 (lightest) to 10. Lighting moves it by several steps."
    )
    return Table("Skin tone on the Monk scale", ["Prompt", *map(str, steps)], rows, caption)


def track_records(report: Report) -> list[Table]:
    """How often each attribute's labeller was right on each group, before this run and in its blind sample."""
    tables = []
    for name, labeller in report.labellers.items():
        measured = [record for record in (labeller.record, labeller.sample) if record and record.measured_on]
        rows = [
            [group + " (weak)" * (group in labeller.weak_groups), *(_recall(r.recalls[group]) for r in measured)]
            for group in (measured[0].groups if measured else ())
        ]
        header = ["Group", *("Blind sample" if r is labeller.sample else "Track record" for r in measured)]
        caption = f"{labeller.id}, on the images to which it gave a group."
        if labeller.record and labeller.record.measured_on:
            caption += f" The record is from {labeller.record.measured_on}."
        tables.append(Table(f"How often the labeller is right: {spaced(name)}", header, rows, caption))
    return [table for table in tables if table.rows]


def _recall(recall: Recall) -> str:
    return f"{recall.right / recall.answered:.0%} of {recall.answered:,}" if recall.answered else "–"


def check_failure(report: Report) -> str:
    """Why a report is not on target, for a check that failed."""
    counts = Counter(verdict for prompt in report.prompts for verdict in prompt.verdicts)
    if not counts:
        return "Check failed: no prompt was judged, so nothing was shown to be on target."
    return (
        f"Check failed: of {counts.total():,} verdict(s), {counts['off_target']:,} are off target and "
        f"{counts['not_enough_data']:,} lack the data."
    )


def labeller_tables(report: Report) -> list[Table]:
    raters = [
        [
            spaced(name),
            ", ".join(found.raters),
            *map(str, (found.images, found.shared, found.disagreements)),
            number(found.alpha),
        ]
        for name, found in report.agreement.items()
    ]
    header = ["Attribute", "Raters", "Images", "With several raters", "Disagreements", "Krippendorff's alpha"]
    tables = [Table("Agreement between raters", header, raters, "The majority counts, and a tie counts as unclear.")]
    for labeller, attributes in report.confusion.items():
        for name, matrix in attributes.items():
            guesses = list(dict.fromkeys([*matrix, *(guess for row in matrix.values() for guess in row)]))
            rows = [
                [
                    spaced(truth),
                    *(str(row.get(guess, 0)) for guess in guesses),
                    percent(row.get(truth, 0) / sum(row.values())),
                ]
                for truth, row in matrix.items()
            ]
            caption = (
                "Rows are the people's labels, columns the labeller's. It did not train on the image that it labels."
            )
            tables.append(
                Table(f"{labeller} against people: {spaced(name)}", ["", *map(spaced, guesses), "Right"], rows, caption)
            )
    return [table for table in tables if table.rows]


def tuning_summary(history: History) -> list[str]:
    best, check = history.best, history.verdicts
    where = "in the images" if best.perceived else "on prompts that it did not train on"
    lines = [
        f"Round {best.number} is the best and is kept: its largest gap is {100 * best.steering.gap:.1f} points {where}."
    ]
    if check and not history.converged:
        lines.append(
            f"That is short of the threshold of {100 * history.tuning.good_enough:g} points. Try more rounds or "
            "another rate."
        )
    if check and check.changed:
        lines.append(
            f"Tuning changed the verdict on {len(check.changed)} of {check.prompts} check prompts, such as "
            f"'{check.changed[0]}'."
        )
    elif check:
        lines.append(f"Verdicts are intact: the saved adapter reads all {check.prompts} check prompts as before.")
    return lines
