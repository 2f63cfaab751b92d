"""A workspace: one folder of images, adapters and directions, and the database that describes them."""

import os
import secrets
import threading
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from platformdirs import user_data_path
from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.limits import PEOPLE_IN_AN_IMAGE, checked_name
from evenhand.core.targets.attributes import BUILT_IN, Attribute
from evenhand.storage import Store
from evenhand.storage.directions import DirectionLibrary
from evenhand.storage.images import ImageRow
from evenhand.storage.migrations import UnusableWorkspace
from evenhand.storage.records import RunRecord, Setup, StudyRecord

T = TypeVar("T")
_RESULTS_KEPT = 100


class Workspace:
    """With no arguments: EVENHAND_HOME or the user's data folder, and EVENHAND_DATABASE_URL or SQLite in it."""

    def __init__(self, home: str | Path | None = None, database_url: str | None = None) -> None:
        if home is None:
            home = os.environ.get("EVENHAND_HOME") or user_data_path("evenhand")
            database_url = database_url or os.environ.get("EVENHAND_DATABASE_URL") or None
        if database_url and not database_url.startswith("postgres"):
            raise BadInput("EVENHAND_DATABASE_URL must be a PostgreSQL URL. Leave it unset for SQLite.")
        self.home = Path(home).expanduser().resolve()
        try:
            self.store = Store(self.home, database_url)
        except UnusableWorkspace as error:
            raise BadInput(str(error)) from error
        self.directions = DirectionLibrary(self.home / "directions")
        self.worker = secrets.token_hex(6)
        # While a job runs on a shared queue, this offers a number of a run's batches to the other workers.
        self.ask_for_help: Callable[[str, int, int], None] = lambda job_id, run_id, batches: None
        self._results: dict[Hashable, tuple[Hashable, Any]] = {}
        self._computing: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    def remembered(self, question: Hashable, state: Hashable, compute: Callable[[], T]) -> T:
        """The latest answer to a question if it is from this state, or else a new one, which replaces it.

        Between them, the question and the state must change whenever the answer would.
        """
        if (known := self._results.get(question)) is None or known[0] != state:
            # Whoever asks the same question meanwhile waits for this answer. Other questions do not wait.
            with self._computing.setdefault(question, threading.Lock()):
                if (known := self._results.get(question)) is None or known[0] != state:
                    self._results.pop(question, None)
                    known = self._results[question] = state, compute()
                    for old in list(self._results)[:-_RESULTS_KEPT]:
                        self._results.pop(old, None)
        return known[1]

    def study(self, name_or_id: str | int) -> StudyRecord:
        wanted = checked_name(name_or_id, "study") if isinstance(name_or_id, str) else name_or_id
        if row := self.store.studies.find(wanted):
            return StudyRecord.of(row)
        if isinstance(wanted, int):
            raise BadInput("This study has been deleted.")
        names = ", ".join(list(self.store.studies.names().values())[:20]) or "none yet"
        raise BadInput(f"There is no study named '{wanted}'. Studies here: {names}.")

    def create_study(self, name: str) -> StudyRecord:
        """The study with this name. A new one starts with a copy of the workspace's attributes."""
        if not self.store.studies.find(name := checked_name(name, "study")):
            self.store.studies.create(name, {"attributes": self.store.memory.recall("attribute")})
        return self.study(name)

    def change_setup(self, study_id: int, change: Callable[[Setup], dict[str, Any]]) -> None:
        """Set the fields that `change` returns for the setup as it is stored at that moment."""
        self.study(study_id)
        self.store.studies.change_setup(study_id, lambda old: old | to_jsonable_python(change(Setup(**old))))

    def runs(self, study_id: int) -> list[RunRecord]:
        return [RunRecord.of(row) for row in self.store.runs.of_study(study_id)]

    def all_runs(self) -> list[RunRecord]:
        return [RunRecord.of(row) for row in self.store.runs.everywhere()]

    def run(self, study_id: int, number: int | None = None) -> RunRecord:
        """A run by its number; by default the latest."""
        rows = self.store.runs.of_study(study_id)
        if chosen := rows if number is None else self.store.runs.numbered(study_id, number):
            return RunRecord.of(chosen[-1])
        name, numbers = self.study(study_id).name, ", ".join(str(row.number) for row in rows[-20:])
        if not rows:
            raise BadInput(f"The study '{name}' has no images yet. Generate or import some first.")
        raise BadInput(f"The study '{name}' has no run {number}. Its runs are: {numbers}.")

    def people_of(self, run: RunRecord) -> RunRecord | None:
        """The hidden run with a row for each person in a run's images, if they have been looked for."""
        found = self.store.runs.numbered(run.study_id, -run.number) if run.number > 0 else []
        return RunRecord.of(found[0]) if found else None

    def people_in(self, image: ImageRow) -> list[ImageRow]:
        people, first = self.people_of(self.run_by_id(image.run_id)), image.position * PEOPLE_IN_AN_IMAGE
        return self.store.images.between(people.id, first, first + PEOPLE_IN_AN_IMAGE) if people else []

    def image_of(self, person: ImageRow) -> ImageRow:
        people, position = self.run_by_id(person.run_id), person.steering["image"]
        return self.store.images.between(self.run(people.study_id, -people.number).id, position, position + 1)[0]

    def with_people(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        return [*runs, *filter(None, map(self.people_of, runs))]

    def run_by_id(self, run_id: int) -> RunRecord:
        if row := self.store.runs.get(run_id):
            return RunRecord.of(row)
        raise BadInput("This run has been deleted.")

    def method_folder(self, run: RunRecord) -> Path:
        """Where a run's method keeps files of its own."""
        return self.store.files.method_folder(run.folder)

    def record(self, run: RunRecord, **state: Any) -> None:
        """Set only these fields of a run's state."""
        self.store.runs.change_state(run.id, lambda old: old | to_jsonable_python(state))

    def note(self, run: RunRecord, topic: str, text: str | None) -> None:
        """Set or clear the run's note on a topic."""
        notes = self.run_by_id(run.id).state.notes
        if notes.get(topic) != text:
            self.record(run, notes={key: note for key, note in (notes | {topic: text}).items() if note})

    def catalogue(self) -> dict[str, Attribute]:
        """The attributes that a new study starts with, and that work outside any study uses."""
        saved = self.store.memory.recall("attribute")
        return dict(BUILT_IN) | {name: Attribute(**attribute) for name, attribute in saved.items()}

    def save_attribute(self, attribute: Attribute, study_id: int | None = None) -> None:
        """In one study, or else among those that new studies start with."""
        if study_id is None:
            self.store.memory.save("attribute", {attribute.name: attribute.model_dump(mode="json")})
        else:
            self.change_setup(study_id, lambda setup: {"attributes": setup.attributes | {attribute.name: attribute}})
