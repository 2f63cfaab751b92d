"""Write reports to files. A file is replaced only once the new one is whole."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from evenhand.core.files import replacing, write_whole
from evenhand.render import pages
from evenhand.render.labels_csv import Labelled, write_labels
from evenhand.render.ranking import Ranking
from evenhand.render.stereotypes import Stereotypes
from evenhand.tasks.reports.loader import load_details, load_scores
from evenhand.tasks.reports.pictures import by_group, pictures, side_by_side
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reports.stereotypes import strongest

_BESIDE_A_BASELINE, _IN_A_RANKING = 6, 2  # images of each prompt


def write_html(reporter: Reporter, file: Path, earlier: Reporter | None = None) -> None:
    """`earlier` is the run to show beside it, such as its baseline."""
    report, before = reporter.report(), earlier.report() if earlier else None
    pictured = [row.prompt.prompt for row in report.finding(before=before).rows[: pages.MOST_PICTURED]]
    grids = [side_by_side([earlier, reporter], pictured, _BESIDE_A_BASELINE)] if earlier else []
    grids += [by_group(reporter, name, pictured) for name in report.attributes]
    stereotypes = strongest(reporter) or []
    write_whole(file, pages.report_page(report, before, grids, stereotypes, partial(pictures, reporter.workspace)))


def write_stereotypes(reporter: Reporter, found: Stereotypes, file: Path) -> None:
    write_whole(file, pages.stereotypes_page(found, partial(pictures, reporter.workspace)))


def write_ranking(ranking: Ranking, reporters: Sequence[Reporter], file: Path) -> None:
    by_run = {(reporter.study.name, reporter.run.number): reporter for reporter in reporters}
    in_order = [by_run[run.study, run.run] for run in ranking.runs]
    grid = side_by_side(in_order, ranking.prompts[: pages.MOST_PICTURED], _IN_A_RANKING)
    write_whole(file, pages.ranking_page(ranking, grid))


def write_csv(reporter: Reporter, file: Path) -> None:
    """Every label of a run's images and, where everyone counts, of its people."""
    workspace = reporter.workspace
    parts = [
        Labelled(view, load_details(workspace, view.data), partial(load_scores, workspace, view.data))
        for view in filter(None, (reporter.view, reporter.view.people))
    ]
    with replacing(file) as new, new.open("w", newline="", encoding="utf-8-sig") as stream:
        write_labels(stream, parts, reporter.targets)
