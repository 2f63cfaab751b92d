"""Write reports to files. A file is replaced only once the new one is whole."""

from functools import partial
from pathlib import Path

from evenhand.core.files import replacing, write_whole
from evenhand.render import pages
from evenhand.render.labels_csv import Labelled, write_labels
from evenhand.render.stereotypes import Stereotypes
from evenhand.tasks.reports.loader import load_details, load_scores
from evenhand.tasks.reports.pictures import by_group, pictures, side_by_side
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reports.stereotypes import strongest

_BESIDE_A_BASELINE = 6  # images of each prompt


def write_html(reporter: Reporter, file: Path, earlier: Reporter | None = None) -> None:
    """`earlier` is the run to show beside it, such as its baseline."""
    report, before = reporter.report(), earlier.report() if earlier else None
    pictured = [row.prompt.prompt for row in report.finding(before=before).rows[: pages.MOST_PICTURED]]
    grids = [side_by_side([earlier, reporter], pictured, _BESIDE_A_BASELINE)] if earlier else []
    grids += [by_group(reporter, name, pictured) for name in report.attributes]
    stereotypes = strongest(reporter) or []
    read_pictures = partial(pictures, reporter.workspace)
    write_whole(file, pages.report_page(report, before, reporter.targets, grids, stereotypes, read_pictures))


def write_stereotypes(reporter: Reporter, found: Stereotypes, file: Path) -> None:
    write_whole(file, pages.stereotypes_page(found, partial(pictures, reporter.workspace)))


def write_csv(reporter: Reporter, file: Path) -> None:
    """Every label of a run's images and, where everyone counts, of its people."""
    workspace = reporter.workspace
    parts = [
        Labelled(view, load_details(workspace, view.data), partial(load_scores, workspace, view.data))
        for view in filter(None, (reporter.view, reporter.view.people))
    ]
    with replacing(file) as new, new.open("w", newline="", encoding="utf-8-sig") as stream:
        write_labels(stream, parts, reporter.targets)
