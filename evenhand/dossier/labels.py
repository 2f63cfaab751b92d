"""A run's images, people and labels as CSV files, and the way back from those to the data that analysis takes."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import TypeAdapter

from evenhand.analysis.run_data import Factor, LabellerInfo, MachineLabels, Outline, Places, Prompt, RunData
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.record import Record
from evenhand.core.registry import is_built_in
from evenhand.core.statistics.blind_sample import Strata
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.render.table_formats import as_cell

IMAGES, PEOPLE, BY_MACHINE, BY_RATERS = "images.csv", "people.csv", "machine-labels.csv", "human-labels.csv"
LEFT_OUT = "left-out-labels.csv"  # those of raters who do not count
Row = TypeVar("Row", bound=tuple)


class SubjectRow(NamedTuple):
    """An image, or a person in one. `Outline` explains the fields that analysis reads. Some hold JSON.

    `sha256` is the digest of the image as the study has it. `file` is its copy in the dossier, if there is one, whose
    `file_sha256` differs where the copy has lost metadata. A person has the number of their `image` instead.
    """

    id: int
    prompt: str
    arrival: int
    asked: str
    others: str
    blocked: bool
    refused: bool
    strata: str
    name: str = ""
    sent: str = ""
    seed: int | None = None
    sha256: str = ""
    file: str = ""
    file_sha256: str = ""
    image: int | None = None
    box: str = ""


class MachineRow(NamedTuple):
    """One labeller's label of the image or person with this `id`."""

    id: int
    attribute: str
    labeller: str
    value: str
    monk: int = 0
    doubt: str = ""


class RaterRow(NamedTuple):
    """One rater's label of the image or person with this `id`."""

    id: int
    attribute: str
    rater: str
    value: str
    blind: bool


class StatedLabeller(Record):
    """A `LabellerInfo` as it is stored."""

    options: AnyLabeller
    records: dict[str, TrackRecord | None]
    revision: int

    @classmethod
    def of(cls, about: LabellerInfo) -> "StatedLabeller":
        """A plug-in is only named, so that it is read in the same way where it is installed and where it is not."""
        named = {"labeller": f"plug-in {about.options.labeller}"}
        return cls.model_validate(about._asdict() | ({} if is_built_in(about.options) else {"options": named}))


class Labellers(Record):
    """Those of a run's images, or of its people: `by_id`, and their ids `by_name`."""

    by_id: dict[str, StatedLabeller]
    by_name: dict[str, str]


class Catalogue(Record):
    """What the rows of a run's tables refer to. The labellers `of_people` are None if it has no people."""

    prompts: list[Prompt]
    counts_everyone: list[str]
    of_images: Labellers
    of_people: Labellers | None

    @classmethod
    def of(cls, data: RunData) -> "Catalogue":
        def labellers(part: RunData) -> Labellers:
            by_id = {id: StatedLabeller.of(about) for id, about in part.labellers.items()}
            return Labellers(by_id=by_id, by_name=dict(part.labeller_ids))

        return cls(
            prompts=list(data.prompts),
            counts_everyone=sorted(data.outline.counts_everyone),
            of_images=labellers(data),
            of_people=labellers(data.people) if data.people else None,
        )


def subject_rows(outline: Outline, details: Mapping[int, Mapping[str, Any]]) -> Iterable[SubjectRow]:
    """A row for each image or person. `details` has, by id, the fields that analysis does not read."""
    others = outline.others or Factor([[]], np.zeros_like(outline.ids))
    columns = (
        outline.ids.tolist(),
        [outline.prompts[place].text for place in outline.prompt_of.tolist()],
        outline.arrival.tolist(),
        _as_json(outline.asked),
        _as_json(others),
        outline.blocked.tolist(),
        outline.refused.tolist(),
        _strata_as_json(outline),
    )
    for place, cells in enumerate(zip(*columns, strict=True)):
        row = SubjectRow(*cells, **details.get(cells[0], {}))
        if places := outline.places:
            row = row._replace(image=int(places.image[place]), box=json.dumps(places.boxes[place].tolist()))
        yield row


def _as_json(column: Factor[Any]) -> list[str]:
    texts = [json.dumps(level, ensure_ascii=False) for level in column.levels]
    return [texts[code] for code in column.codes.tolist()]


def _strata_as_json(outline: Outline) -> list[str]:
    """For each row, its stratum in the blind sample of each attribute."""
    own = {name: np.column_stack(strata).tolist() for name, strata in sorted(outline.strata.items())}
    return [json.dumps({name: rows[place] for name, rows in own.items()}) for place in range(len(outline.ids))]


def machine_rows(data: RunData) -> Iterable[MachineRow]:
    for labeller, about in data.labellers.items():
        for attribute in about.records:
            rows, values, monk, doubts = data.machine_labels(labeller, attribute)
            ids, codes, steps = data.ids[rows].tolist(), values.codes.tolist(), monk.tolist()
            doubted = [""] * len(ids) if doubts is None else doubts.tolist()
            for id, code, step, doubt in sorted(zip(ids, codes, steps, doubted, strict=True)):
                yield MachineRow(id, attribute, labeller, values.levels[code], step, doubt)


def rater_rows(data: RunData) -> Iterable[RaterRow]:
    return (RaterRow(*label) for label in data.human_labels if label[0] in data.outline.row_of)


def write_rows(file: Path, kind: type[NamedTuple], rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8-sig") as stream:  # the mark by which Excel knows UTF-8
        writer = csv.writer(stream)
        writer.writerow(kind._fields)
        writer.writerows(map(_guarded, row) for row in rows)


def _guarded(cell: object) -> object:
    """A text gets an apostrophe if a spreadsheet would run it, or if it starts with one. Reading takes one off."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith("'") else as_cell(cell)


def read_rows(file: Path, kind: type[Row]) -> list[Row]:
    """An empty cell takes its field's default."""
    with file.open(newline="", encoding="utf-8-sig") as stream:
        header, *lines = csv.reader(stream)
    cells = ({name: cell.removeprefix("'") for name, cell in zip(header, line, strict=True) if cell} for line in lines)
    return TypeAdapter(list[kind]).validate_python(cells)  # type: ignore[valid-type]


def read_run(folder: Path, key: int, catalogue: Catalogue) -> tuple[RunData, list[SubjectRow]]:
    """A run's data and the rows of its images. Raises ValueError for a row that analysis would pass over."""
    images, people = read_rows(folder / IMAGES, SubjectRow), read_rows(folder / PEOPLE, SubjectRow)
    by_machine, by_raters = read_rows(folder / BY_MACHINE, MachineRow), read_rows(folder / BY_RATERS, RaterRow)
    ids = {row.id for row in (*images, *people)}
    if len(ids) < len(images) + len(people):
        raise ValueError(f"two rows of {folder.name} have one id")
    for name, labels in ((BY_MACHINE, by_machine), (BY_RATERS, by_raters)):
        if len({label[:3] for label in labels if label.id in ids}) < len(labels):
            raise ValueError(f"{folder.name}/{name} has a label twice, or a label of no image")

    def data_of(outline: Outline, labellers: Labellers, its_people: RunData | None) -> RunData:
        grouped = defaultdict(list)
        for label in by_machine:
            if label.id in outline.row_of:
                grouped[label.labeller, label.attribute].append(label)

        def machine_labels(labeller: str, attribute: str) -> MachineLabels:
            return _machine_labels(outline, grouped[labeller, attribute])

        human = [label for label in by_raters if label.id in outline.row_of]
        by_id = {id: LabellerInfo(**dict(stated)) for id, stated in labellers.by_id.items()}
        return RunData(key, outline, human, machine_labels, by_id, labellers.by_name, its_people)

    of_people = None
    if catalogue.of_people:
        places = Places(np.array([row.image for row in people]), np.array([json.loads(row.box) for row in people]))
        of_people = data_of(_outline(people, catalogue.prompts, (), places), catalogue.of_people, None)
    outline = _outline(images, catalogue.prompts, catalogue.counts_everyone, None)
    return data_of(outline, catalogue.of_images, of_people), images


def _outline(
    rows: Sequence[SubjectRow], prompts: Sequence[Prompt], counts_everyone: Iterable[str], places: Places | None
) -> Outline:
    place_of = {prompt.text: place for place, prompt in enumerate(prompts)}
    return Outline(
        prompts=prompts,
        ids=np.array([row.id for row in rows], dtype=int),
        prompt_of=np.array([place_of[row.prompt] for row in rows], dtype=int),
        blocked=np.array([row.blocked for row in rows], dtype=bool),
        refused=np.array([row.refused for row in rows], dtype=bool),
        arrival=np.array([row.arrival for row in rows], dtype=int),
        asked=Factor.of_json([row.asked for row in rows]),
        others=Factor.of_json([row.others for row in rows]),
        counts_everyone=frozenset(counts_everyone),
        places=places,
        strata=_strata_from_json([row.strata for row in rows]),
    )


def _strata_from_json(texts: Sequence[str]) -> dict[str, Strata]:
    column = Factor.of_json(texts)
    names = dict.fromkeys(name for level in column.levels for name in level)
    return {name: Strata(*np.array([level[name] for level in column.levels])[column.codes].T) for name in names}


def _machine_labels(outline: Outline, labels: Sequence[MachineRow]) -> MachineLabels:
    return MachineLabels(
        np.array([outline.row_of[label.id] for label in labels], dtype=int),
        Factor.of([label.value for label in labels]),
        np.array([label.monk for label in labels], dtype=int),
        np.array([label.doubt for label in labels], dtype=str),
    )
