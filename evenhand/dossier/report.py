"""A dossier's report, which reads from the finding to the method."""

from collections.abc import Iterator, Sequence
from functools import partial

from evenhand.dossier import tables as own_tables
from evenhand.dossier.chapters import Chapter, chapters_of, conclusion, limits_of, summary_table
from evenhand.dossier.evidence import SCRIPT, Evidence, sample_file
from evenhand.dossier.results import Assessed
from evenhand.render import image_grid, method, tables
from evenhand.render.image_grid import ImageGrid, Pictures
from evenhand.render.markup import templates
from evenhand.render.pictures import Picture, data_uri

REPORT_FILE = "report.html"
_CHARTED, _CELLS_COMPARED = 12, 24  # prompts of a run that is alone, and rows of runs side by side
_PICTURED, _SIDE_BY_SIDE, _COLUMNS = 3, 3, 6  # prompts, images of each in each run, and runs
_COMMANDS_SHOWN = 60


def _grids(evidence: Evidence, chapter: Chapter, pictures: Pictures) -> Iterator[tuple[str, ImageGrid]]:
    """The first images of the prompts that are furthest from their target, each grid with its heading."""
    views = [evidence.view(run.entry) for run in chapter.runs]
    prompts = [[row.prompt.prompt for row in run.findings[0].rows[:_PICTURED]] for run in chapter.runs]
    if len(views) > 1:
        columns = [(run.entry.name, view, pictures) for run, view in zip(chapter.runs, views, strict=True)]
        yield (
            f"{chapter.name}: the first images",
            image_grid.side_by_side(columns[:_COLUMNS], prompts[0], _SIDE_BY_SIDE),
        )
    for run, view, own in zip(chapter.runs, views, prompts, strict=True):
        yield run.heading, image_grid.by_group(view, run.findings[0].attribute, own, pictures)


def pictured(evidence: Evidence, assessed: Sequence[Assessed]) -> list[int]:
    """The ids of the images and people that the report shows."""
    wanted: set[int] = set()

    def note(ids: Sequence[int]) -> list[Picture]:
        wanted.update(ids)
        return []

    for chapter in chapters_of(evidence, assessed) if evidence.study.has_images else ():
        list(_grids(evidence, chapter, note))
    return sorted(wanted)


def _samples(evidence: Evidence, ids: Sequence[int]) -> list[Picture]:
    files = {id: evidence.folder / sample_file(id) for id in ids}
    return [
        Picture(data_uri(file.read_bytes()) if file.exists() else "", title=f"Id {id}", why_empty="No image")
        for id, file in files.items()
    ]


def report_page(evidence: Evidence, chapters: Sequence[Chapter], digest: str) -> str:
    """One self-contained page. `digest` is that of the evidence."""
    runs = [run for chapter in chapters for run in chapter.runs]
    once = sorted({run.entry.run: run for run in runs}.values(), key=lambda run: run.entry.run)
    script = (evidence.folder / SCRIPT).read_bytes().decode().partition("\n\n")[2].strip().split("\n")
    with_pictures = chapters if evidence.study.has_images else ()
    return templates.get_template("dossier.html").render(
        title=evidence.study.name,
        study=evidence.study,
        digest=digest,
        chapters=chapters,
        runs=once,
        conclusion=conclusion(runs),
        summary=summary_table(runs),
        charted=_CHARTED,
        cells_compared=_CELLS_COMPARED,
        grids=[grid for chapter in with_pictures for grid in _grids(evidence, chapter, partial(_samples, evidence))],
        targets=own_tables.targets_tables(chapters),
        target_notes=dict.fromkeys(note for each in chapters for note in method.target_notes(each.assessment.targets)),
        prompts=own_tables.prompts_table(once),
        accuracy=own_tables.accuracy_tables(once),
        unmeasured=own_tables.unmeasured_labellers(once),
        raters=own_tables.raters_table(evidence),
        agreement=own_tables.agreement_table(once),
        exclusions=method.exclusions_table([run.report for run in once]),
        limits=limits_of(evidence),
        commands="\n".join([*script[:_COMMANDS_SHOWN], *(["…"] if script[_COMMANDS_SHOWN:] else [])]),
        figures=[(run, [tables.shares_table(run.report), *tables.model_behaviour(run.report)]) for run in runs],
    )
