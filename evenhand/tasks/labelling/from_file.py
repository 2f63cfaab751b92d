"""Bring in people's labels from tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.core.errors import BadInput, NeedsAnswers, Question
from evenhand.core.formats.file_names import FileNames
from evenhand.core.limits import checked_name
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute, attribute_key, new_attribute
from evenhand.core.text import counted
from evenhand.storage.records import RunRecord, StudyRecord
from evenhand.storage.setups import attributes_of
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.by_hand import DEFAULT_RATER, Raters

if TYPE_CHECKING:
    from evenhand.core.formats.label_tables import TableLabel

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
        unknown = f"Skipped {counted(len(self.unknown_files), 'file')} not in the study: {some}."
        return [f"Stored {self.labels:,} labels.", *([unknown] if self.unknown_files else []), *self.notes]


class _Images:
    """Finds a table's images among a study's runs."""

    def __init__(self, workspace: Workspace, runs: Sequence[RunRecord]) -> None:
        rows = [(run, row) for run in runs for row in workspace.images.columns(run.id, "id", "name", "origin")]
        self._runs = runs
        self._by_name = FileNames((row.name, (abs(run.number), row.id)) for run, row in rows)
        self._by_path = FileNames((f"{row.origin or ''}/{row.name}", (abs(run.number), row.id)) for run, row in rows)

    def matches(self, table: Path, name: str, run: int | None) -> list[tuple[int, int]]:
        """Each run's number with an image's id. Where a name fits several, the folders around it may say which."""
        beside_the_table = f"{table.resolve().parent.as_posix()}/{name}"
        tries = (
            (self._by_name, name),
            (self._by_path, name),
            *((known, beside_the_table) for known in (self._by_name, self._by_path)),
        )
        found: list[tuple[int, int]] = []
        for known, text in tries:
            fitting = [entry for entry in known.matches(text) if run in (None, entry[0])]
            if len(fitting) == 1:
                return fitting
            found = found or fitting
        return found

    def question(self, table: Path, candidates: Counter[int]) -> Question:
        """The run whose title is most like the table's name is offered first."""
        runs = [run for run in self._runs if run.number in candidates]
        runs.sort(key=lambda run: (table.stem.casefold() not in run.title.casefold(), -candidates[run.number]))
        return Question("run", table.name, f"Which run is {table.name} about?", tuple(run.name for run in runs))


def import_labels(
    workspace: Workspace,
    study: StudyRecord,
    files: Mapping[Path, int | None],
    random_sample: bool,
    columns: Mapping[str, str],
    values: Mapping[str, str],
) -> ImportedLabels:
    """Store these tables, each about one run or any: all of them, or none if a line is wrong or in question.

    The study remembers the answers in `columns` and `values`, so that nothing is asked twice.
    """
    from evenhand.core.formats.label_tables import LabelReader  # pandas takes a while to import

    for run in files.values():
        workspace.runs.numbered(study.id, run)
    runs, raters = workspace.runs.of_study(study.id), Raters(workspace, study.id)
    known, images = (
        {attribute.name: attribute for attribute in attributes_of(study, runs)},
        _Images(workspace, workspace.with_people(runs)),
    )
    reader = LabelReader(
        known, _updated(study.setup.label_columns, columns), _updated(study.setup.label_values, values)
    )
    tables = {file: reader.labels(file) for file in files}
    new = _new_attributes([cell for cells in tables.values() for cell in cells], known, workspace.catalogue())

    labels: dict[tuple[int, str, str], str] = {}
    unknown = []
    for file, cells in tables.items():
        found = {name: images.matches(file, name, files[file]) for name in {cell.file_name for cell in cells}}
        in_several_runs = Counter(run for each in found.values() if len(dict(each)) > 1 for run in dict(each))
        if in_several_runs:
            reader.questions[str(file)] = images.question(file, in_several_runs)
        for cell in cells:
            try:
                attribute = (known | new)[attribute_key(checked_name(cell.attribute, "attribute"))]
                value, rater = reader.value(attribute, cell.value), raters.spelling(cell.rater or DEFAULT_RATER)
                if not (fitting := found[cell.file_name]):
                    unknown.append(cell.file_name)
                elif len(fitting) > 1 and not in_several_runs:
                    raise BadInput(f"'{cell.file_name}' fits {len(fitting)} images. Give its folder too.")
                elif (
                    value
                    and not in_several_runs
                    and labels.setdefault((fitting[0][1], attribute.name, rater), value) != value
                ):
                    raise BadInput(
                        f"'{rater}' gave {cell.file_name} two different labels. Name each rater in a 'rater' column."
                    )
            except BadInput as error:
                raise BadInput(f"Line {cell.line} of {file.name}: {error}") from error
    if reader.questions:
        raise NeedsAnswers(list(reader.questions.values()))
    if not labels:
        cause = f"None of its files, such as '{unknown[0]}', is in the study" if unknown else "It holds no labels"
        raise BadInput(f"Nothing was read from {', '.join(file.name for file in files)}. {cause}.")

    for attribute in new.values():
        workspace.save_attribute(attribute, study.id)
    workspace.studies.change_setup(study.id, lambda _: {"label_columns": reader.columns, "label_values": reader.values})
    workspace.labels.save_human(
        [
            {"image_id": image, "attribute": name, "rater": rater, "value": value, "random": random_sample}
            for (image, name, rater), value in labels.items()
        ]
    )
    notes = [f"New attribute {name} in this study, with the groups {', '.join(a.names)}." for name, a in new.items()]
    return ImportedLabels(len(labels), list(dict.fromkeys(unknown)), [*reader.mapped, *notes])


def _updated(remembered: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A new answer replaces an old one about the same words, for whichever attribute that was."""
    answered = {attribute_key(text) for text in given}
    keys = {text: {attribute_key(text), attribute_key(text.partition(":")[2])} for text in remembered}
    return {text: meaning for text, meaning in remembered.items() if not keys[text] & answered} | dict(given)


def _new_attributes(
    cells: Sequence["TableLabel"], known: dict[str, Attribute], defaults: dict[str, Attribute]
) -> dict[str, Attribute]:
    """Those that the study lacks: the workspace's where it has them, and otherwise made from their values."""
    new: dict[str, Attribute] = {}
    for cell in cells:
        if (name := attribute_key(cell.attribute)) and name not in known:
            new.setdefault(name, defaults.get(name) or new_attribute(name))
            if name not in defaults and attribute_key(cell.value) not in EXCLUSIONS:
                new[name] = new[name].with_group(cell.value)
    for name, attribute in new.items():
        for near in get_close_matches(name, known, 1, _A_TYPING_MISTAKE):
            if name not in defaults and all(map(known[near].find, attribute.names)):
                raise BadInput(
                    f"There is no attribute '{name}'. Did you mean {near}? If not, add '{name}' to the study first."
                )
    return new
