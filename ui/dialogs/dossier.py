"""Download a study's dossier."""

import shutil
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from evenhand.api import Option
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import answers, ask, field
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit

_ABOUT = (
    "A dossier holds a report to print and sign, a section for each model's card, and every label and setting of this "
    "study. With it, anyone can compute the figures again. It names the raters."
)


def _fields(visit: Visit) -> list[Option]:
    run = visit.study.run()
    own, of_study = run.targets.target, visit.study.setup.target
    target = of_study if not own or own.wants_the_same_as(of_study) else own
    return [
        field("source", "Source of the target", target.credit, "Who published its figures."),
        field(
            "why", "Why you chose this target", target.reason, "To keep these two for later, enter them under Targets."
        ),
        field("images", "Include the images, and not only their digests", True),
    ]


@Action
def ask_for_a_dossier(visit: Visit) -> None:
    ask(visit, "Dossier", download_dossier(), _fields(visit), "Download", _ABOUT)


@Action
def download_dossier(visit: Visit) -> None:
    fields, runs = _fields(visit), visit.study.runs()
    typed = answers(fields, visit.form)
    # What was only shown again is left out, or it would also be said of any other run's target.
    config: dict[str, Any] = {
        each.name: typed[each.name] or ""
        for each in fields
        if each.kind is str and (typed[each.name] or "") != each.value
    }
    target = None if any(run.targets.all for run in runs) else visit.study.setup.targets
    archive = visit.study_file("-dossier.zip")
    written = visit.study.dossier(archive.with_suffix(""), target, images=typed["images"], **config)
    with ZipFile(archive, "w") as zipped:
        for file in sorted(written.folder.rglob("*")):
            is_compressed = file.suffix in (".png", ".jpg", ".webp")
            zipped.write(file, file.relative_to(archive.parent), ZIP_STORED if is_compressed else ZIP_DEFLATED)
    shutil.rmtree(written.folder)
    visit.dialog = _HTML.written(written)


_HTML = Template("dialogs/dossier.html")
