"""A report as files to hand over: one self-contained HTML page, and a CSV of everything that it was computed from."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from evenhand.core.estimation.observations import NONE
from evenhand.core.files import replacing
from evenhand.markup import templates
from evenhand.reporting import wording
from evenhand.reporting.charts import MOST_PROMPTS, heat_map, shares_chart
from evenhand.reporting.image_grid import image_grid
from evenhand.reporting.report import Reporter
from evenhand.reporting.results import Report

_MOST_CHARTED = 4 * MOST_PROMPTS


def headline(report: Report) -> str:
    counts = Counter(result.verdict for prompt in report.prompts for result in prompt.attributes.values())
    verdicts = ", ".join(f"{count} {wording.VERDICTS[verdict].lower()}" for verdict, count in counts.most_common())
    stored = f"{report.images:,}" + (f" of {report.planned:,}" if report.images < report.planned else "")
    return f"{stored} images of {len(report.prompts):,} prompt(s). Verdicts: {verdicts or 'none'}."


def write_html(reporter: Reporter, file: Path, before: Report | None = None) -> None:
    report, figures = reporter.report(), []
    for name in report.attributes:
        for first in range(0, min(len(report.prompts), _MOST_CHARTED), MOST_PROMPTS):
            figures.append(
                (f"Shares: {wording.spaced(name)}", shares_chart([before, report] if before else [report], name, first))
            )
        if len(report.prompts) > 1:
            figures.append((f"Prompts by group: {wording.spaced(name)}", heat_map(report, name)))
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displayModeBar": False}}
    page = templates.get_template("report.html").render(
        report=report,
        headline=headline(report),
        plotly=Markup(get_plotlyjs()),
        charts=[
            (title, Markup(figure.to_html(div_id=f"chart-{i}", **options))) for i, (title, figure) in enumerate(figures)
        ],
        tables=[wording.shares_table(report), *wording.detail_tables(report)],
        grids=[image_grid(reporter, name) for name in report.attributes],
        setup=_setup(reporter, report),
    )
    with replacing(file) as partial:
        partial.write_text(page, encoding="utf-8")


def _setup(reporter: Reporter, report: Report) -> wording.Table:
    rows = {"Method": report.method, "Started": report.created, "Images": f"{report.images:,}"}
    if models := report.models:
        rows["Image model"] = models.image_model
        rows["Sampling"] = (
            f"{models.steps} steps, guidance {models.guidance:g}, size {models.size or 'default'}, seed "
            f"{reporter.run.settings.seed}"
        )
    rows |= {f"Labeller of {wording.spaced(name)}": labeller.id for name, labeller in report.labellers.items()}
    rows["Targets from"] = "; ".join(dict.fromkeys(filter(None, (prompt.target_source for prompt in report.prompts))))
    rows["Versions"] = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    return wording.Table("", ["Setting", "Value"], [[name, value] for name, value in rows.items() if value])


def write_csv(reporter: Reporter, file: Path) -> None:
    """A row per image and attribute. docs/statistics.md says how each figure follows from the columns."""
    data, run = reporter.data, reporter.run
    images = reporter.workspace.store.images.columns(run.id, "id", "name", "sent", "seed")
    details = {row.id: row[1:] for row in images}
    groups = list(dict.fromkeys(group for name in reporter.attributes for group in reporter.observed(name).groups))
    raters = sorted({rater for by_row in data.answers.values() for given in by_row.values() for rater, _, _ in given})
    labellers = sorted(run.labellers)
    named: dict[str, Sequence[str]] = {"target": groups, "score": groups, "rater": raters, "labeller": labellers}
    header = ["prompt", "file_name", "sent", "seed", "attribute", "left_alone", "asked", "machine", "human"]
    header += [
        "random_sample",
        *(f"{kind}:{name}" for kind, names in named.items() for name in names),
        "monk",
        "import",
    ]
    with replacing(file) as partial, partial.open("w", newline="", encoding="utf-8-sig") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        for name, attribute in reporter.attributes.items():
            observed, answers = reporter.observed(name), data.answers.get(name, {})
            others = [data.observe(attribute, run.labellers[labeller]) for labeller in labellers]
            scores = reporter.workspace.store.labels.probabilities(run.id, reporter.labellers[name] or "", name)
            for prompt in data.prompts:
                target, kept = reporter.aim.of(prompt.text), reporter.kept(prompt.text, prompt.reading).get(name)
                wanted = target.shares.get(name, {}) if target else {}
                for i in data.rows_of[prompt.text].tolist():
                    given = {rater: value for rater, value, _ in answers.get(i, ())}
                    chances = dict.fromkeys(observed.groups, 0.0) | scores.get(data.ids[i], {})
                    labels = [
                        None if c[i] == NONE else observed.values[c[i]]
                        for c in (observed.seen.asked, observed.seen.machine, observed.seen.human)
                    ]
                    row = [prompt.text, *details[data.ids[i]], name, kept, *labels, int(observed.seen.random[i])]
                    row += [*map(wanted.get, groups), *map(chances.get, groups), *map(given.get, raters)]
                    row += [None if o.seen.machine[i] == NONE else o.values[o.seen.machine[i]] for o in others]
                    row += [(observed.monk is not None and observed.monk[i]) or None, observed.seen.arrival[i] + 1]
                    writer.writerow(map(as_text, row))


def as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
