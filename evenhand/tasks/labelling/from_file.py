"""Bring in labels from files: tables of people's or another program's, and the answers to raters' packets."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evenhand.core.errors import BadInput, NeedsAnswers
from evenhand.core.formats.file_names import readable
from evenhand.core.formats.label_tables import LabelReader, TableLabel
from evenhand.core.formats.packet_answers import read_packet_answers
from evenhand.core.labellers.base import LABELLERS
from evenhand.core.limits import checked_name, name_key
from evenhand.core.targets.attributes import Attribute, attribute_key
from evenhand.core.targets.names import refuse_near_misses
from evenhand.core.text import counted
from evenhand.storage.labels import HumanLabel, Way
from evenhand.storage.records import Setup
from evenhand.storage.setups import attributes_of, save_attribute
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.other_tools import store_tool_labels
from evenhand.tasks.labelling.packets import Returned, returned_packets
from evenhand.tasks.labelling.table_images import StudyImages
from evenhand.tasks.labelling.table_raters import Namesake, TableRaters

_NAMES_SHOWN = 10


class WouldReplace(BadInput):
    """Nothing was stored, because a table gives other labels than its rater gave before."""


@dataclass(frozen=True)
class ImportedLabels:
    """What an import of labels did.

    Attributes:
        labels: How many the tables gave.
        unknown_files: The files in the tables that the study does not have.
        notes: How columns and words were read.
        raters: How many of the labels are each rater's.
        already_there: How many of them the study had, from the same rater.
        replaced: How many of them replaced a different label by the same rater.
        machines: How many of the labels are each program's. They are stored as a machine's, and never as a person's.
    """

    labels: int
    unknown_files: list[str]
    notes: list[str]
    raters: dict[str, int] = field(default_factory=dict)
    already_there: int = 0
    replaced: int = 0
    machines: dict[str, int] = field(default_factory=dict)

    @property
    def lines(self) -> list[str]:
        """All of it in sentences."""
        whose = f"from {', '.join(list(self.raters)[:_NAMES_SHOWN])}"
        if len(self.raters) > _NAMES_SHOWN:
            whose = f"from {len(self.raters):,} raters"
        by_people = sum(self.raters.values())
        lines = [
            f"Stored {counted(count, 'machine label')} from {name}. Reports call it {name_key(name)}."
            for name, count in self.machines.items()
        ]
        if by_people > self.already_there:
            lines.append(f"Stored {counted(by_people - self.already_there, 'label')} {whose}.")
        elif by_people:
            lines.append(f"No label was added. The study has all {by_people:,} {whose} already.")
        if 0 < self.already_there < by_people:
            lines.append(f"The study had {self.already_there:,} more already.")
        if self.replaced:
            lines.append(f"That replaced {counted(self.replaced, 'earlier label')} by the same rater.")
        if self.unknown_files:
            some = ", ".join(self.unknown_files[:_NAMES_SHOWN])
            lines.append(f"Skipped {counted(len(self.unknown_files), 'file')} not in the study: {some}.")
        return [*lines, *self.notes]


class LabelImport:
    """Gathers the labels of some tables, and then stores all of them, or none if a line is wrong or in question.

    `columns` and `values` say what headings and words mean. The study remembers them, so that nothing is asked twice.
    `rater` is for the labels whose table names none. With `machine`, all of them are that program's.
    """

    def __init__(
        self,
        workspace: Workspace,
        study_id: int,
        columns: Mapping[str, str],
        values: Mapping[str, str],
        rater: str | None = None,
        machine: str | None = None,
    ) -> None:
        self._machine = None if machine is None else checked_name(machine, "machine")
        if self._machine and name_key(self._machine) in LABELLERS:
            raise BadInput(f"'{self._machine}' is one of Evenhand's own labellers. Give the other tool another name.")
        self._workspace, self._study = workspace, workspace.studies.get(study_id)
        self._runs = workspace.runs.of_study(study_id)
        self._rater = None if rater is None else checked_name(rater, "rater")
        self._known = {attribute.name: attribute for attribute in attributes_of(self._study, self._runs)}
        setup, self._columns, self._values = self._study.setup, columns, values
        self.reader = LabelReader(
            self._known, _updated(setup.label_columns, columns), _updated(setup.label_values, values)
        )
        self._raters = TableRaters(workspace, study_id)
        self._new: dict[str, Attribute] = {}
        self._labels: dict[tuple[str, int, str], str] = {}
        self._by_machine: dict[str, dict[tuple[int, str], str]] = defaultdict(dict)
        self._returned: list[Returned] = []
        self._tables: list[str] = []
        self._unknown: dict[str, None] = {}
        self._notes: list[str] = []

    def read_files(self, files: Sequence[Path], run: int | Mapping[str, int] | None) -> None:
        """Add tables about one run, or about any. A mapping gives each table's run by its title or its path."""
        self._workspace.runs.numbered(self._study.id, None)
        titles = dict(zip(dict.fromkeys(files), _titles(list(dict.fromkeys(files))), strict=True))
        answers = {title: given for file, title in titles.items() if (given := read_packet_answers(file))}
        if answers and self._machine:
            raise BadInput(f"{next(iter(answers))} holds a rater's answers to a packet, and not a program's labels.")
        self._returned = returned_packets(self._workspace, self._study.id, answers)
        images = StudyImages(self._workspace, self._runs)
        tables = {file: self.reader.labels(file) for file, title in titles.items() if title not in answers}
        self.learn_attributes([cell for cells in tables.values() for cell in cells])
        for file, cells in tables.items():
            title = titles[file]
            number = run.get(title, run.get(str(file), run.get(file.name))) if isinstance(run, Mapping) else run
            self._workspace.runs.numbered(self._study.id, number)
            found = images.find(file, title, dict.fromkeys(cell.file_name for cell in cells), number)
            if found.question:
                self.reader.questions[title] = found.question
            self._notes += found.notes
            self.add(title, cells, found.ids, Namesake.of_file(file))

    def learn_attributes(self, cells: Sequence[TableLabel]) -> None:
        """Make ready the attributes that the study lacks: the workspace's, or else ones made from these cells."""
        defaults, values = self._workspace.library.catalogue(), defaultdict[str, list[str]](list)
        for cell in cells:
            if (name := attribute_key(cell.attribute)) and name not in self._known:
                values[name].append(cell.value)
        refuse_near_misses(dict.fromkeys(values, ()), defaults | self._known)
        self._new = {name: defaults.get(name) or self.reader.new_attribute(name, own) for name, own in values.items()}

    def add(self, title: str, cells: Sequence[TableLabel], ids: Mapping[str, int], namesake: Namesake) -> None:
        """Add one table's cells. `ids` are its images by name. An unnamed rater is named after `namesake`."""
        self._tables.append(title)
        self.reader.note_codes(cells)
        read, answers = [], defaultdict[str, dict[tuple[int, str], str]](dict)
        of_machines = defaultdict[tuple[str, int, str], list[str]](list)
        for cell in self.reader.with_finer_labels(cells):
            try:
                attribute = (self._known | self._new)[attribute_key(checked_name(cell.attribute, "attribute"))]
                rater = cell.rater and checked_name(cell.rater, "rater")
            except BadInput as error:
                raise BadInput(f"Line {cell.line} of {title}: {error}") from error
            # Only words about images that are there need a meaning, unless it is still open which those are.
            value = self.reader.value(attribute, cell.value) if cell.file_name in ids or not ids else None
            if cell.file_name not in ids:
                self._unknown[cell.file_name] = None
            elif value and (cell.by_machine or self._machine):
                of_machines[self._machine or rater, ids[cell.file_name], attribute.name].append(value)
            elif value:
                answers[rater][ids[cell.file_name], attribute.name] = value
                read.append(cell._replace(attribute=attribute.name, value=value, rater=rater))
        for (machine, image, attribute_name), values in of_machines.items():  # a program gives a row for each face
            self._by_machine[machine][image, attribute_name] = values[0] if len(values) == 1 else "several_people"
        raters = self._raters.of_table(answers, self._rater, namesake)
        for line, name, attribute_name, value, rater, _ in read:
            if self._labels.setdefault((raters[rater], ids[name], attribute_name), value) != value:
                raise BadInput(
                    f"Line {line} of {title}: '{raters[rater]}' gave {name} two different labels. "
                    "Name each rater in a 'rater' column."
                )

    def require_answers(self) -> None:
        """Raises NeedsAnswers if anything that was read is ambiguous."""
        if self.reader.questions:
            raise NeedsAnswers(list(self.reader.questions.values()))

    def store(self, random_sample: bool = False, replace: bool = True) -> ImportedLabels:
        """Without `replace`, it raises WouldReplace rather than change a named rater's earlier label."""
        self.require_answers()
        if self._by_machine and random_sample:
            raise BadInput(f"These are {next(iter(self._by_machine))}'s labels. Only people's can be a blind sample.")
        if not self._labels and not self._by_machine and not self._returned:
            unknown = next(iter(self._unknown), None)
            cause = f"None of its files, such as '{unknown}', is in the study" if unknown else "It holds no labels"
            raise BadInput(f"Nothing was read from {', '.join(self._tables)}. {cause}.")
        given = self._given(random_sample)
        rows, unchanged, replaced = defaultdict[Way, list[HumanLabel]](list), 0, Counter[str]()
        for label, way in given:
            old = self._raters.stored.get(label.rater, {}).get((label.subject, label.attribute))
            is_the_same = old is not None and old.value == label.value
            unchanged += is_the_same
            if old and not is_the_same:
                replaced[label.rater] += 1
            # A label that is only repeated keeps its place in the blind sample, and the way that it first came.
            if not old or not is_the_same or (label.blind and not old.blind):
                rows[way].append(label)
        if replaced and not replace:
            whose = ", ".join(f"{counted(number, 'label')} by {rater}" for rater, number in replaced.items())
            advice = " If the table is someone else's, give their name." if self._labels else ""
            raise WouldReplace(f"This would replace {whose}.{advice}")

        for new in self._new.values():
            save_attribute(self._workspace, self._study, new)
        self._workspace.studies.change_setup(self._study.id, self._remembered)
        for way, by_people in rows.items():
            self._workspace.labels.save_human(self._study.id, by_people, way)
        for packet in self._returned:
            self._workspace.invitations.note_return(packet.invitation, packet.saved)
        for machine, labels in self._by_machine.items():
            store_tool_labels(self._workspace, machine, labels, self._known | self._new)
        notes = [*self.reader.mapped, *self._notes, *(note for packet in self._returned for note in packet.notes)]
        notes += [
            f"New attribute {a.name} in this study, with the groups {', '.join(a.names)}." for a in self._new.values()
        ]
        raters = dict(Counter(label.rater for label, _ in given))
        machines = {machine: len(labels) for machine, labels in self._by_machine.items()}
        total = len(given) + sum(machines.values())
        return ImportedLabels(total, list(self._unknown), notes, raters, unchanged, replaced.total(), machines)

    def _given(self, random_sample: bool) -> list[tuple[HumanLabel, Way]]:
        """Each person's label with the way that it came. A packet's stands in place of the same rater's in a table."""
        given: list[tuple[HumanLabel, Way]] = [
            (HumanLabel(image, attribute, rater, value, random_sample), "file")
            for (rater, image, attribute), value in self._labels.items()
        ]
        given += [(label, "packet") for packet in self._returned for label in packet.labels]
        return list({(label.subject, label.attribute, label.rater): (label, way) for label, way in given}.values())

    def _remembered(self, setup: Setup) -> dict[str, object]:
        """What this import was told and found, added to whatever the study has learned meanwhile."""
        return {
            "label_columns": _updated(setup.label_columns, self._columns),
            "label_values": _updated(setup.label_values, self._values),
            "label_places": setup.label_places | self._raters.new_places,
        }


def _titles(files: Sequence[Path]) -> list[str]:
    """What messages call each table: its name, and its place in the list if another has that name too."""
    names = [readable(file.name) for file in files]
    return [name if names.count(name) == 1 else f"{name} (file {i})" for i, name in enumerate(names, 1)]


def _updated(remembered: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A new answer replaces an old one about the same words, for whichever attribute that was."""
    answered = {attribute_key(text) for text in given}
    keys = {text: {attribute_key(text), attribute_key(text.partition(":")[2])} for text in remembered}
    return {text: meaning for text, meaning in remembered.items() if not keys[text] & answered} | dict(given)
