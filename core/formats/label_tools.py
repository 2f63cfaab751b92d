"""The files of FairFace, DeepFace, Mechanical Turk and Label Studio, turned into plain tables of labels."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.formats.tables import read_columns
from evenhand.core.formats.text import header_key

Records = list[tuple[int, dict[str, str]]]
_FILE, _RATER = "file_name", "rater"
_IMAGE = re.compile(r"\.(?:jpe?g|png|webp)(?:\?|$)", re.IGNORECASE)


class LabelTable(NamedTuple):
    """The first of the `headings` holds file names. `machine` names the program whose labels these are, if one's."""

    headings: list[str]
    records: Records
    machine: str | None = None


def read_label_table(path: Path, file_columns: Sequence[str]) -> LabelTable:
    """`file_columns` are the headings that the user has said hold file names."""
    for key, read in (("annotations", _label_studio), ("face_name_align", _fairface), ("WorkerId", _mechanical_turk)):
        if header_key(key) in _opening(path) or path.suffix.lower() == ".xlsx":
            with suppress(_NotItsFile):
                return read(path, _records(path, key))
    headings, records = read_columns(path, _FILE, file_columns)
    if any(header_key(heading) in ("dominantgender", "dominantrace") for heading in headings):
        return _deepface(headings, records)
    return LabelTable(headings, records)


class _NotItsFile(Exception):
    """A file has a word of some tool's, but not its columns."""


def _opening(path: Path) -> str:
    """Enough of a file to hold its header, so that a long table is not read once for every tool."""
    with suppress(OSError), path.open("rb") as file:
        return header_key(file.read(65_536).decode("ascii", "ignore"))
    return ""


def _records(path: Path, key: str) -> Records:
    """Each row's values, by its headings in lower case."""
    try:
        _, records = read_columns(path, key, [])
    except BadInput as error:
        raise _NotItsFile from error
    return [(line, {name.casefold(): value for name, value in row.items()}) for line, row in records]


def _table(records: Records, machine: str | None = None) -> LabelTable:
    headings = list(dict.fromkeys([_FILE, *(name for _, row in records for name in row)]))
    return LabelTable(headings, [(line, dict.fromkeys(headings, "") | row) for line, row in records], machine)


def _machine_labels(name: str, gender: str, race: str, age: str) -> dict[str, str]:
    """Both programs say Indian for South Asian."""
    race = "South Asian" if race.casefold() == "indian" else race
    return {_FILE: name, "gender": gender, "ethnicity": race, "age": age}


def _fairface(path: Path, records: Records) -> LabelTable:
    """It names each face that it cut out of photo.png `detected_faces/photo_face0.png`."""

    def labels(row: dict[str, str]) -> dict[str, str]:
        by_key = {header_key(name): value for name, value in row.items()}
        image = re.sub(r"^.*[/\\]|_face\d+\.\w+$", "", by_key["facenamealign"])
        return _machine_labels(image, *(by_key.get(name, "") for name in ("gender", "race", "age")))

    return _table([(line, labels(row)) for line, row in records], "FairFace")


def _deepface(headings: Sequence[str], records: Records) -> LabelTable:
    def labels(row: dict[str, str]) -> dict[str, str]:
        by_key = {header_key(name): value for name, value in row.items()}
        answers = [by_key.get(name, "") for name in ("dominantgender", "dominantrace", "age")]
        # Told not to insist on a face, it answers about the whole picture, with a confidence of 0.
        if re.fullmatch(r"0(?:[.,]0*)?", by_key.get("faceconfidence", "")):
            answers = ["no_person" if answer else "" for answer in answers]
        return _machine_labels(row[headings[0]], *answers)

    return _table([(line, labels(row)) for line, row in records], "DeepFace")


def _mechanical_turk(path: Path, records: Records) -> LabelTable:
    """A row for each assignment. Rejected ones are left out."""
    first = records[0][1] if records else {}
    images = [name for name, value in first.items() if name.startswith("input.") and _IMAGE.search(value)]
    if not any(name.startswith("answer.") for name in first):
        raise _NotItsFile
    if len(images) != 1:
        raise BadInput(f"{path.name} must have one Input column of image files, and has {len(images)}.")
    worker = next(name for name in first if header_key(name) == "workerid")
    return _table(
        [
            (line, {_FILE: row[images[0]], _RATER: row[worker], **dict(_turk_answers(row))})
            for line, row in records
            if not row.get("reject") and row.get("assignmentstatus", "").casefold() != "rejected"
        ]
    )


def _turk_answers(row: dict[str, str]) -> Iterator[tuple[str, str]]:
    """From `Answer.gender` or `Answer.gender.label`, or from a column of true or false for each radio button."""
    for heading, value in row.items():
        if heading.startswith("answer."):
            question, _, choice = heading.removeprefix("answer.").partition(".")
            if choice in ("", "label"):
                yield question, value
            elif value.casefold() == "true":
                yield question, choice


def _label_studio(path: Path, records: Records) -> LabelTable:
    """Its full JSON export. Cancelled annotations and a model's predictions are left out."""
    found = []
    for line, task in records:
        try:
            data, annotations = json.loads(task["data"]), json.loads(task["annotations"] or "[]")
            image = data.get("image") or next(value for value in data.values() if _IMAGE.search(str(value)))
            kept = [each for each in annotations if not each.get("was_cancelled")]
            found += [(line, {_FILE: str(image), **_annotation(each)}) for each in kept]
        except (KeyError, ValueError, TypeError, AttributeError, StopIteration) as error:
            if "data" not in task:
                raise _NotItsFile from error
            raise BadInput(f"Task {line} of {path.name} has no image, or is not as Label Studio exports it.") from error
    return _table(found)


def _annotation(annotation: dict[str, Any]) -> dict[str, str]:
    who = annotation.get("completed_by") or ""
    labels = {_RATER: str((who.get("email") or who.get("id")) if isinstance(who, dict) else who)}
    for result in annotation.get("result", []):
        value = result.get("value", {})
        labels[str(result.get("from_name"))] = ", ".join(map(str, value.get("choices", []))) or str(
            value.get("number", "")
        )
    return labels
