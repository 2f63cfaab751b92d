"""Export a whole study to one file, and restore it."""

import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from sqlalchemy.exc import DataError, IntegrityError

from evenhand.core.errors import BadInput
from evenhand.core.files import replacing
from evenhand.core.limits import checked_name
from evenhand.core.record import Record
from evenhand.core.rewriting.reading import Reading
from evenhand.core.targets.attributes import Attribute
from evenhand.core.zips import open_zip
from evenhand.drawing import direction_file
from evenhand.records import Study
from evenhand.storage.archive import read_study, write_study
from evenhand.storage.tables import REVISION
from evenhand.workspace import Workspace

_MANIFEST = "study.json"


class Manifest(Record):
    """Besides the study's own rows: what it needs from the workspace around it."""

    format: str
    name: str
    attributes: dict[str, Attribute]
    overrides: dict[str, Reading]
    directions: list[str]


def export_study(workspace: Workspace, study: Study, file: Path) -> list[str]:
    """Returns the names of images whose files were missing."""
    runs, memory = workspace.runs(study), workspace.store.memory
    prompts = [*study.setup.prompts, *(row.text for run in runs for row in workspace.store.runs.prompts(run.id))]
    used = {push.direction for run in runs for groups in run.facts.pushes.values() for push in groups.values()}
    manifest = Manifest(
        format=REVISION,
        name=study.name,
        attributes=memory.recall("attribute"),
        overrides=memory.recall("override", prompts),
        directions=sorted(name for name in used if direction_file(workspace, name).exists()),
    )
    with replacing(file) as partial, ZipFile(partial, "w") as archive:
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
        for name in manifest.directions:
            archive.write(direction_file(workspace, name), f"directions/{name}.safetensors")
        return write_study(workspace.store, study.id, archive)


def restore_study(workspace: Workspace, file: Path, name: str | None = None) -> Study:
    """Never replaces anything: a study of the same name is refused, and the workspace's own attributes stay."""
    with open_zip(file, workspace.home) as archive:
        try:
            manifest = _manifest(archive, file)
            name = checked_name(name or manifest.name, "study")
            if workspace.store.studies.find(name):
                raise BadInput(f"There is already a study named '{name}'. Restore this one under another name.")
            for direction in manifest.directions:
                if not direction_file(workspace, direction).exists():
                    with replacing(direction_file(workspace, direction)) as partial:
                        partial.write_bytes(archive.read(f"directions/{direction}.safetensors"))
            read_study(workspace.store, archive, name, manifest.format, manifest.attributes)
        except (KeyError, TypeError, ValueError, IntegrityError, DataError) as error:
            raise BadInput(f"{file.name} is not a study that Evenhand exported, or is damaged.") from error
    own: Any
    for kind, own in (("attribute", manifest.attributes), ("override", manifest.overrides)):
        present = workspace.store.memory.recall(kind, list(own))
        workspace.store.memory.save(
            kind, {key: value.model_dump(mode="json") for key, value in own.items() if key not in present}
        )
    return workspace.study(name)


def _manifest(archive: ZipFile, file: Path) -> Manifest:
    fields = json.loads(archive.read(_MANIFEST))
    if not fields["format"].isdigit() or int(fields["format"]) < 1:
        raise ValueError("no such format")
    if fields["format"] > REVISION:
        raise BadInput(
            f"{file.name} was exported by a newer Evenhand (format {fields['format']}). Upgrade to restore it."
        )
    return Manifest(**fields)
