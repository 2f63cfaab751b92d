"""Export a whole study to one file, and restore it."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.files import replacing, write_whole
from evenhand.core.formats.zips import open_zip
from evenhand.core.limits import checked_name, prompt_key
from evenhand.core.manifest import MANIFEST, differences, digests_in_zip, manifest_of
from evenhand.core.prompts.reading import KnownReadings, Reading
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.core.text import itemised
from evenhand.storage.adapters import pack_adapters, places_for_adapters
from evenhand.storage.archive import FORMAT, SIGNS_OF_DAMAGE, read_study, write_study
from evenhand.storage.directions import directions_of
from evenhand.storage.records import StudyPrompt, StudyRecord
from evenhand.storage.workspace import Workspace

_CONTENTS = "study.json"
_FIRST_FORMAT_WITH_A_MANIFEST = "0005"


class Contents(Record):
    """Besides the study's own rows: what it needs from the workspace around it.

    Only formats 1 and 2 have `attributes` here. Later ones keep them in the study. `adapters` gives the place in the
    archive of each tuned adapter, by the folder that it had.
    """

    format: str
    name: str
    attributes: dict[str, Attribute] = {}
    overrides: dict[str, Reading]
    directions: list[str]
    adapters: dict[str, str] = {}


def export_study(workspace: Workspace, study: StudyRecord, file: Path) -> list[str]:
    """Write the zip file whole or not at all. Returns the names of images whose files were missing."""
    runs, library = workspace.runs.of_study(study.id), workspace.directions
    prompts = {prompt_key(prompt.text) for prompt in study.setup.prompts}
    prompts |= {prompt_key(prompt.text) for run in runs for prompt in workspace.runs.prompts(run.id)}
    directions = sorted({name for run in runs for name in directions_of(run) if library.file(name).exists()})
    adapters = [study.setup.adapter, *(run.settings.adapter for run in runs if run.settings)]
    # It is built in the scratch folder, which is swept, so that a killed export leaves nothing beside `file`.
    with workspace.scratch.folder() as scratch:
        with ZipFile(scratch / "study.zip", "w") as archive:
            contents = Contents(
                format=FORMAT,
                name=study.name,
                overrides={text: r for text, r in workspace.library.overrides().items() if prompt_key(text) in prompts},
                directions=directions,
                adapters=pack_adapters(archive, filter(None, adapters)),
            )
            archive.writestr(_CONTENTS, contents.model_dump_json(indent=1, exclude={"attributes"}))
            for name in directions:
                archive.write(library.file(name), f"directions/{name}.safetensors")
            missing = write_study(workspace, study.id, archive)
            archive.writestr(MANIFEST, manifest_of(digests_in_zip(archive)))
        with replacing(file) as partial:
            shutil.move(scratch / "study.zip", partial)
    return missing


def restore_study(workspace: Workspace, file: Path, name: str | None = None) -> StudyRecord:
    """Add an exported study. It changes no other: one of the same name is refused, unless that is still empty."""
    with open_zip(file, workspace.home) as archive:
        try:
            contents = _contents(archive, file)
            _require_unchanged(archive, file, contents.format)
            name = checked_name(name or contents.name, "study")
            directions = {workspace.directions.file(d): f"directions/{d}.safetensors" for d in contents.directions}
            adapters, adapter_files = places_for_adapters(archive, contents.adapters, workspace.home / "adapters")
            for member in (shared_files := directions | adapter_files).values():
                archive.read(member)  # a damaged one is found before anything is stored
            read_study(workspace, archive, name, contents.format, to_jsonable_python(contents.attributes), adapters)
        except SIGNS_OF_DAMAGE as error:
            raise BadInput(f"{file.name} is not a study that Evenhand exported, or is damaged.") from error
        for path, member in shared_files.items():
            if not path.exists():
                write_whole(path, archive.read(member))
    _adopt_overrides(workspace, workspace.studies.get(name), contents.overrides)
    return workspace.studies.get(name)


def _adopt_overrides(workspace: Workspace, study: StudyRecord, overrides: dict[str, Reading]) -> None:
    """What its old workspace overrode for all studies becomes this study's own, so that no other is changed."""
    here = workspace.library.overrides()
    differing = {text: reading for text, reading in overrides.items() if here.get(text) != reading}
    known = KnownReadings(differing)

    def adopted(prompt: StudyPrompt) -> StudyPrompt:
        return prompt.model_copy(update={"override": prompt.override or known.of(prompt.text)})

    if differing:
        workspace.studies.change_prompts(study.id, lambda prompts: map(adopted, prompts))


def _contents(archive: ZipFile, file: Path) -> Contents:
    fields = json.loads(archive.read(_CONTENTS))
    if not fields["format"].isdigit() or int(fields["format"]) < 1:
        raise ValueError("no such format")
    if fields["format"] > FORMAT:
        raise BadInput(
            f"{file.name} was exported by a newer Evenhand (format {fields['format']}). Upgrade to restore it."
        )
    return Contents(**fields)


def _require_unchanged(archive: ZipFile, file: Path, format: str) -> None:
    """Raise BadInput unless its files are those of its manifest. The earliest formats have none."""
    if MANIFEST in archive.namelist():
        problems = differences(archive.read(MANIFEST), digests_in_zip(archive))
    else:
        problems = [f"{MANIFEST} is missing."] if format >= _FIRST_FORMAT_WITH_A_MANIFEST else []
    if problems:
        named = itemised([problem.removesuffix(".") for problem in problems], most=5)
        raise BadInput(f"{file.name} was edited or damaged after it was exported, so nothing was restored: {named}.")
