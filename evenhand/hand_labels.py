"""Labels given by people: one at a time, blind or not, many at once, or from a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.file_names import FileNames
from evenhand.core.limits import checked_name
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute, attribute_key, new_attribute, same_name
from evenhand.labelling import attributes_of
from evenhand.observations import RunData
from evenhand.records import Run, Study
from evenhand.workspace import Workspace

DEFAULT_RATER = "me"


@dataclass(frozen=True)
class ImportedLabels:
    labels: int
    unknown_files: list[str]
    notes: list[str]

    @property
    def lines(self) -> list[str]:
        some = ", ".join(self.unknown_files[:10])
        unknown = f"Skipped {len(self.unknown_files):,} file(s) that are not in the study: {some}."
        return [f"Stored {self.labels:,} labels.", *([unknown] if self.unknown_files else []), *self.notes]


def checked_value(attribute: Attribute, value: str) -> str:
    if group := attribute.find(value):
        return group.name
    if exclusion := next((name for name in EXCLUSIONS if same_name(name, value)), None):
        return exclusion
    raise BadInput(
        f"'{value}' is not a label for {attribute.name}. Use one of: {', '.join([*attribute.names, *EXCLUSIONS])}."
    )


def give(
    workspace: Workspace, images: Sequence[int], attribute: Attribute, value: str, rater: str, random: bool = False
) -> None:
    """`random` is for images that came up in the blind order, never for ones that the rater chose."""
    label = {
        "attribute": attribute.name,
        "value": checked_value(attribute, value),
        "rater": checked_name(rater, "rater"),
    }
    workspace.store.labels.save_human([{"image_id": image, "random": random, **label} for image in images])


def disagreements(workspace: Workspace, run: Run, attribute: str) -> dict[int, list[tuple[str, str]]]:
    """By image id, each rater and their answer."""
    data = RunData(workspace, run)
    return {
        int(data.ids[row]): [(rater, value) for rater, value, _ in given]
        for row, given in data.answers.get(attribute, {}).items()
        if len({value for _, value, _ in given}) > 1
    }


def import_labels(
    workspace: Workspace, study: Study, file: Path, random_sample: bool = False, run: int | None = None
) -> ImportedLabels:
    """Read file_name,attribute,value,rater. The file is stored whole, or not at all if any line is wrong."""
    from evenhand.core.tables import read_records

    records = [
        (line, row)
        for line, row in read_records(file, ["file_name", "attribute", "value"], ["rater"])
        if row["value"].strip()
    ]
    latest = workspace.run(study, run)
    runs = [latest] if run else workspace.runs(study)
    images = FileNames(
        (row.name, row.id) for run in runs for row in workspace.store.images.columns(run.id, "id", "name")
    )
    attributes = {attribute.name: attribute for attribute in attributes_of(workspace, study, runs)}
    new = _new_attributes([row for _, row in records], attributes)
    labels: dict[tuple[int, str, str], str] = {}
    unknown = []
    for line, row in records:
        try:
            attribute = (attributes | new)[attribute_key(checked_name(row["attribute"], "attribute"))]
            value, rater = (
                checked_value(attribute, row["value"]),
                checked_name(row.get("rater", "").strip() or DEFAULT_RATER, "rater"),
            )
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
        workspace.save_attribute(attribute)
    workspace.store.labels.save_human(
        [
            {"image_id": image, "attribute": name, "rater": rater, "value": value, "random": random_sample}
            for (image, name, rater), value in labels.items()
        ]
    )
    notes = [f"New attribute {name}, with the groups {', '.join(attribute.names)}." for name, attribute in new.items()]
    return ImportedLabels(len(labels), list(dict.fromkeys(unknown)), notes)


def _new_attributes(rows: Sequence[dict[str, str]], known: dict[str, Attribute]) -> dict[str, Attribute]:
    new: dict[str, Attribute] = {}
    for row in rows:
        if (name := attribute_key(row["attribute"])) and name not in known:
            new.setdefault(name, new_attribute(name))
            if attribute_key(row["value"]) not in EXCLUSIONS:
                new[name] = new[name].with_group(row["value"])
    return new
