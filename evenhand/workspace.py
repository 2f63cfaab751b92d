"""A workspace: one folder of images, adapters and directions, and the database that describes them."""

import os
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.core.targets.attributes import BUILT_IN, Attribute, in_word_order, merged
from evenhand.records import Run, Setup, Study
from evenhand.storage import Store
from evenhand.storage.migrations import UnusableWorkspace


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
        self.worker = secrets.token_hex(6)
        # While a job runs on a shared queue, this offers a number of a run's batches to the other workers.
        self.ask_for_help: Callable[[int, int], None] = lambda run_id, batches: None

    def study(self, name: str) -> Study:
        if row := self.store.studies.find(" ".join(name.split())):
            return Study(row.id, row.name, Setup(**row.setup))
        names = ", ".join(self.store.studies.names()[:20]) or "none yet"
        raise BadInput(f"There is no study named '{name}'. Studies here: {names}.")

    def save_study(self, name: str, **setup: Any) -> Study:
        """Create the study if it is new, and change the given fields of its Setup."""
        self.store.studies.save(name := checked_name(name, "study"), to_jsonable_python(setup))
        return self.study(name)

    def runs(self, study: Study) -> list[Run]:
        return [Run.of(row) for row in self.store.runs.of_study(study.id)]

    def run(self, study: Study, number: int | None = None) -> Run:
        """A run by its number; by default the latest."""
        rows = self.store.runs.of_study(study.id)
        if not rows:
            raise BadInput(f"The study '{study.name}' has no images yet. Generate or import some first.")
        if chosen := [row for row in rows if number in (None, row.number)]:
            return Run.of(chosen[-1])
        raise BadInput(f"The study '{study.name}' has no run {number}. Its runs are 1 to {rows[-1].number}.")

    def run_with_key(self, study_id: int, key: str) -> Run | None:
        row = self.store.runs.find(study_id, key)
        return Run.of(row) if row else None

    def fresh(self, run: Run) -> Run:
        return Run.of(self.store.runs.get(run.id))

    def record(self, run: Run, **facts: Any) -> None:
        self.store.runs.note(run.id, to_jsonable_python(facts))

    def note(self, run: Run, topic: str, text: str | None) -> None:
        """Set or clear the run's note on a topic."""
        notes = self.fresh(run).facts.notes
        if notes.get(topic) != text:
            self.record(run, notes={key: note for key, note in (notes | {topic: text}).items() if note})

    def catalogue(self) -> dict[str, Attribute]:
        """The built-in attributes with the user's changes, and the user's own."""
        return dict(BUILT_IN) | {
            name: Attribute(**saved) for name, saved in self.store.memory.recall("attribute").items()
        }

    def save_attribute(self, attribute: Attribute) -> None:
        self.store.memory.save("attribute", {attribute.name: attribute.model_dump(mode="json")})

    def attributes_with(self, others: Iterable[Attribute]) -> tuple[Attribute, ...]:
        """The catalogue, plus whatever attributes and groups only these know."""
        return in_word_order(merged([*self.catalogue().values(), *others]).values())
