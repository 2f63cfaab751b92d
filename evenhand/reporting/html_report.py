"""A report as one self-contained page, which has no script and prints well."""

from pathlib import Path

from evenhand.core.files import replacing
from evenhand.reporting import tables
from evenhand.reporting.findings import finding_of
from evenhand.reporting.image_grid import by_group, side_by_side
from evenhand.reporting.markup import templates
from evenhand.reporting.report import Reporter
from evenhand.reporting.results import Report

_PROMPTS_PICTURED = 24
_IMAGES_SIDE_BY_SIDE = 6


def write_html(reporter: Reporter, file: Path, earlier: Reporter | None = None) -> None:
    """`earlier` is the run to show beside it, such as its baseline."""
    report, before = reporter.report(), earlier.report() if earlier else None
    first = finding_of(report, before)
    others = [finding_of(report, before, name) for name in report.attributes if name != first.attribute]
    pictured = [row.prompt.prompt for row in first.rows[:_PROMPTS_PICTURED]]
    grids = [side_by_side([earlier, reporter], pictured, _IMAGES_SIDE_BY_SIDE)] if earlier else []
    page = templates.get_template("report.html").render(
        report=report,
        before=before,
        findings=[first, *others],
        tables=[tables.shares_table(report), *tables.detail_tables(report)],
        grids=[*grids, *(by_group(reporter, name, pictured) for name in report.attributes)],
        setup=tables.setup_table(report),
    )
    with replacing(file) as partial:
        partial.write_text(page, encoding="utf-8")


def notebook_html(report: Report) -> str:
    """The finding and its chart for each attribute, with the styles that they need."""
    findings = [finding_of(report, None, name) for name in report.attributes]
    return templates.get_template("notebook.html").render(report=report, findings=findings)
