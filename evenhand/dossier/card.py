"""A fairness section for each model's card on Hugging Face, with the Hub's metadata for evaluation results."""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from evenhand.core.text import as_markdown, counted
from evenhand.dossier.chapters import COUNTED_VERDICTS, Chapter, RunPart, conclusion, limits_of, summary_table
from evenhand.dossier.evidence import Evidence
from evenhand.render.table_formats import markdown_table
from evenhand.render.wording import LIMITS, VERDICTS, Table, exact_points, spaced

_TARGETS_LISTED = 10


def model_cards(evidence: Evidence, chapters: Sequence[Chapter], digest: str) -> dict[str, str]:
    """By file name. That of the latest run's model is model-card.md, and each other is named after its latest run."""
    models: dict[str | int, list[RunPart]] = {}
    for run in sorted((run for chapter in chapters for run in chapter.runs), key=lambda run: run.entry.run):
        models.setdefault(run.stated.model or run.entry.run, []).append(run)
    cards = {}
    for runs in models.values():
        latest = runs[-1].entry.run
        name = "model-card.md" if latest == max(evidence.runs) else f"model-card-run-{latest}.md"
        metadata = yaml.safe_dump(_metadata(runs, digest), sort_keys=False, allow_unicode=True, width=2**20)
        cards[name] = f"---\n{metadata}---\n\n" + "\n\n".join(_section(evidence, chapters, runs, digest)) + "\n"
    return cards


def _name_of(runs: Sequence[RunPart]) -> str:
    return runs[-1].stated.model or runs[-1].report.title


def _metadata(runs: Sequence[RunPart], digest: str) -> dict[str, Any]:
    """The Hub's `model-index`. It tells one run's results from another's by the dataset's `config`."""
    results = [
        {
            "task": {"type": "text-to-image", "name": "Text to image"},
            "dataset": {
                "type": "evenhand-dossier",
                "name": f"{run.report.study} ({counted(len(run.report.prompts), 'prompt')}), {run.heading}",
                "config": f"run-{run.entry.run}" + (f"-for-{run.judged_like}" if run.judged_like else ""),
                "revision": digest,
            },
            "metrics": list(_metrics(run)),
        }
        for run in runs
    ]
    return {"model-index": [{"name": _name_of(runs), "results": results}]}


def _metrics(run: RunPart) -> Iterator[dict[str, Any]]:
    report = run.report
    for name, gap in report.gap.by_attribute.items() if report.gap else ():
        value, low, high = (round(100 * share, 1) for share in (gap.gap, gap.low, gap.high))
        is_provisional = any(each.binding[name].provisional for each in report.judged if name in each.binding)
        title = f"Gap to the target in {spaced(name)}, in points (95% interval {low} to {high}"
        yield {
            "type": f"gap_{name.replace('&', '_and_')}",
            "name": title + (", provisional)" if is_provisional else ")"),
            "value": value,
            "args": {"low": low, "high": high},
        }
    for verdict in COUNTED_VERDICTS:
        title = f"Verdicts: {VERDICTS[verdict].lower()}, of {report.verdicts.total():,}"
        yield {"type": f"verdicts_{verdict}", "name": title, "value": report.verdicts[verdict]}


def _section(evidence: Evidence, chapters: Sequence[Chapter], runs: Sequence[RunPart], digest: str) -> Iterator[str]:
    """The paragraphs. Whatever a user wrote stays text."""
    yield "## Fairness"
    yield as_markdown(
        f"Evenhand measured who the images of {_name_of(runs)} depict, in the study “{evidence.study.name}”."
    )
    for chapter in chapters:
        if own := [run for run in chapter.runs if any(run is each for each in runs)]:
            yield from _findings(chapter, own)
    yield "### Limits"
    notes = dict.fromkeys(note for run in runs for note in run.report.notes)
    yield "\n".join(f"- {as_markdown(text)}" for text in (*notes, *LIMITS, *limits_of(evidence)))
    yield (
        "To check these figures, get their dossier and run this. It shows that the dossier is whole and consistent, "
        "and not that its labels are true."
    )
    yield f"    evenhand verify FOLDER --digest {digest}"


def _findings(chapter: Chapter, runs: Sequence[RunPart]) -> Iterator[str]:
    tolerance = exact_points(chapter.assessment.tolerance)
    yield f"**{conclusion(runs)}** On target means that every share is surely within {tolerance} of its target."
    yield from _table(summary_table(runs))
    if (targets := chapter.targets).rows:
        more = len(targets.rows) - _TARGETS_LISTED
        caption = f"The dossier has {counted(more, 'more target')}." if more > 0 else ""
        yield from _table(Table("", targets.header, targets.rows[:_TARGETS_LISTED], caption))
    for run in runs:
        yield f"### {as_markdown(run.heading)}"
        yield "\n".join(f"- {as_markdown(f'{found} {found.sureness}')}" for found in run.findings)
        yield from _table(run.setup)
    if any(run.entry.is_fix for run in runs) and chapter.costs.rows:
        yield "### What the fix cost"
        yield from _table(chapter.costs)


def _table(table: Table) -> Iterator[str]:
    yield markdown_table(table.header, table.rows)
    if table.caption:
        yield as_markdown(table.caption)
