"""A report as one self-contained page, which has no script and prints well."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evenhand.analysis.results import Report
from evenhand.core.files import replacing
from evenhand.render import tables
from evenhand.render.findings import finding_of
from evenhand.render.image_grid import by_group, side_by_side
from evenhand.render.markup import templates
from evenhand.render.pictures import Picture, pictures
from evenhand.render.ranking import Ranking, ranking_table
from evenhand.render.stereotypes import Difference, Stereotypes, strongest
from evenhand.tasks.reports.reporter import Reporter

_PROMPTS_PICTURED = 24
_IMAGES_SIDE_BY_SIDE = 6


def write_html(reporter: Reporter, file: Path, earlier: Reporter | None = None) -> None:
    """`earlier` is the run to show beside it, such as its baseline."""
    report, before = reporter.report(), earlier.report() if earlier else None
    first = finding_of(report, before)
    others = [finding_of(report, before, name) for name in report.attributes if name != first.attribute]
    pictured = [row.prompt.prompt for row in first.rows[:_PROMPTS_PICTURED]]
    grids = [side_by_side([earlier, reporter], pictured, _IMAGES_SIDE_BY_SIDE)] if earlier else []
    _write_page(
        file,
        "report.html",
        title=report.study,
        report=report,
        before=before,
        findings=[first, *others],
        tables=[tables.shares_table(report), *tables.detail_tables(report)],
        grids=[*grids, *(by_group(reporter, name, pictured) for name in report.attributes)],
        stereotypes=_with_examples(reporter, strongest(reporter) or ()),
        setup=tables.setup_table(report),
    )


def _write_page(file: Path, template: str, **values: object) -> None:
    page = templates.get_template(template).render(**values)
    with replacing(file) as partial:
        partial.write_text(page, encoding="utf-8")


def _with_examples(
    reporter: Reporter, found: Sequence[Difference]
) -> list[tuple[Difference, dict[str, list[Picture]]]]:
    return [(each, {side: pictures(reporter.workspace, ids) for side, ids in each.examples.items()}) for each in found]


def write_stereotypes(reporter: Reporter, found: Stereotypes, file: Path) -> None:
    cards = _with_examples(reporter, [*found.differences, *found.steering][:_PROMPTS_PICTURED])
    _write_page(file, "stereotypes_report.html", title=f"{found.study}, run {found.run}", found=found, cards=cards)


def write_ranking(ranking: Ranking, reporters: Sequence[Reporter], file: Path) -> None:
    by_run = {(reporter.study.name, reporter.run.number): reporter for reporter in reporters}
    grid = side_by_side([by_run[run.study, run.run] for run in ranking.runs], ranking.prompts[:_PROMPTS_PICTURED], 2)
    _write_page(
        file,
        "ranking_report.html",
        title=f"Ranking of {len(ranking.runs)} runs",
        rankings=[(each, ranking_table(each)) for each in (ranking, *ranking.others)],
        grid=replace(grid, columns=[run.name for run in ranking.runs]),
    )


def notebook_html(report: Report) -> str:
    """The finding and its chart for each attribute, with the styles that they need."""
    findings = [finding_of(report, None, name) for name in report.attributes]
    return templates.get_template("notebook.html").render(report=report, findings=findings)
