"""Bring in people's labels from a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.core.readers.file_names import FileNames
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute, attribute_key, new_attribute
from evenhand.workflows.labelling.by_hand import DEFAULT_RATER, Raters, checked_value
from evenhand.workspace.records import StudyRecord
from evenhand.workspace.setups import attributes_of
from evenhand.workspace.workspace import Workspace

_A_TYPING_MISTAKE = 0.8  # how alike two names must be


@dataclass(frozen=True)
class ImportedLabels:
    """How many `labels` were stored, and the files in the table that the study does not have."""

    labels: int
    unknown_files: list[str]
    notes: list[str]

    @property
    def lines(self) -> list[str]:
        some = ", ".join(self.unknown_files[:10])
        unknown = f"Skipped {len(self.unknown_files):,} file(s) that are not in the study: {some}."
        return [f"Stored {self.labels:,} labels.", *([unknown] if self.unknown_files else []), *self.notes]


def import_labels(
    workspace: Workspace, study: StudyRecord, file: Path, random_sample: bool, run: int | None
) -> ImportedLabels:
    """Read file_name,attribute,value,rater. The file is stored whole, or not at all if any line is wrong."""
    from evenhand.core.readers.tables import read_records  # pandas takes a while to import

    table = read_records(file, ["file_name", "attribute", "value"], ["rater"])
    records = [(line, row) for line, row in table if row["value"]]
    chosen = workspace.run(study.id, run)
    runs = [chosen] if run else workspace.runs(study.id)
    images = FileNames(
        (row.name, row.id) for run in runs for row in workspace.store.images.columns(run.id, "id", "name")
    )
    known = {attribute.name: attribute for attribute in attributes_of(study, runs)}
    new = _new_attributes([row for _, row in records], known, workspace.catalogue())
    attributes, raters = known | new, Raters(workspace, study.id)

    labels: dict[tuple[int, str, str], str] = {}
    unknown = []
    for line, row in records:
        try:
            attribute = attributes[attribute_key(checked_name(row["attribute"], "attribute"))]
            value, rater = checked_value(attribute, row["value"]), raters.spelling(row["rater"] or DEFAULT_RATER)
            if (image := images.find(row["file_name"])) is None:
                unknown.append(row["file_name"])
            elif labels.setdefault((image, attribute.name, rater), value) != value:
                raise BadInput(
                    f"'{rater}' gave {row['file_name']} two different labels. Name each rater in a 'rater' column."
                )
        except BadInput as error:
            raise BadInput(f"Line {line} of {file.name}: {error}") from error
    if not labels:
        cause = f"None of its files, such as '{unknown[0]}', is in the study" if unknown else "It holds no labels"
        raise BadInput(f"Nothing was read from {file.name}. {cause}.")

    for attribute in new.values():
        workspace.save_attribute(attribute, study.id)
    workspace.store.labels.save_human(
        [
            {"image_id": image, "attribute": name, "rater": rater, "value": value, "random": random_sample}
            for (image, name, rater), value in labels.items()
        ]
    )
    notes = [f"New attribute {name} in this study, with the groups {', '.join(a.names)}." for name, a in new.items()]
    return ImportedLabels(len(labels), list(dict.fromkeys(unknown)), notes)


def _new_attributes(
    rows: Sequence[dict[str, str]], known: dict[str, Attribute], defaults: dict[str, Attribute]
) -> dict[str, Attribute]:
    """Those that the study lacks: the workspace's where it has them, and otherwise made from their values."""
    new: dict[str, Attribute] = {}
    for row in rows:
        if (name := attribute_key(row["attribute"])) and name not in known:
            new.setdefault(name, defaults.get(name) or new_attribute(name))
            if name not in defaults and attribute_key(row["value"]) not in EXCLUSIONS:
                new[name] = new[name].with_group(row["value"])
    for name, attribute in new.items():
        for near in get_close_matches(name, known, 1, _A_TYPING_MISTAKE):
            if name not in defaults and all(map(known[near].find, attribute.names)):
                raise BadInput(
                    f"There is no attribute '{name}'. Did you mean {near}? If not, add '{name}' to the study first."
                )
    return new
