"""A workspace: one folder of images, adapters and directions, and the database that describes them."""

import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from platformdirs import user_data_path

from evenhand.core.errors import BadInput
from evenhand.core.limits import PEOPLE_IN_AN_IMAGE
from evenhand.core.targets.attributes import BUILT_IN, Attribute
from evenhand.storage.database import Database
from evenhand.storage.directions import DirectionLibrary
from evenhand.storage.image_files import ImageFiles
from evenhand.storage.images import ImageRow, Images
from evenhand.storage.labels import Labels
from evenhand.storage.memory import Memory
from evenhand.storage.migrations import UnusableWorkspace
from evenhand.storage.records import RunRecord
from evenhand.storage.runs import Runs
from evenhand.storage.scratch import Scratch
from evenhand.storage.studies import Studies
from evenhand.storage.workers import Workers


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
            self.database = Database(self.home, database_url)
        except UnusableWorkspace as error:
            raise BadInput(str(error)) from error
        self.cache = self.database.cache
        self.files = ImageFiles(self.home)
        self.studies = Studies(self.database)
        self.runs = Runs(self.database)
        self.images = Images(self.database)
        self.labels = Labels(self.database)
        self.memory = Memory(self.database)
        self.workers = Workers(self.database)
        self.scratch = Scratch(self.home, self.runs, self.database.read_only)
        if not self.database.read_only:
            self.scratch.sweep()
        self.directions = DirectionLibrary(self.home / "directions")
        self.worker = secrets.token_hex(6)
        # While a job runs on a shared queue, this offers a number of a run's batches to the other workers.
        self.ask_for_help: Callable[[str, int, int], None] = lambda job_id, run_id, batches: None

    def people_in(self, image: ImageRow) -> list[ImageRow]:
        people, first = self.runs.people_of(self.runs.get(image.run_id)), image.position * PEOPLE_IN_AN_IMAGE
        return self.images.between(people.id, first, first + PEOPLE_IN_AN_IMAGE) if people else []

    def image_of(self, person: ImageRow) -> ImageRow:
        people, position = self.runs.get(person.run_id), person.steering["image"]
        return self.images.between(self.runs.numbered(people.study_id, -people.number).id, position, position + 1)[0]

    def with_people(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        return [*runs, *filter(None, map(self.runs.people_of, runs))]

    def method_folder(self, run: RunRecord) -> Path:
        """Where a run's method keeps files of its own."""
        return self.files.method_folder(run.folder)

    def catalogue(self) -> dict[str, Attribute]:
        """The attributes that a new study starts with, and that work outside any study uses."""
        saved = self.memory.recall("attribute")
        return dict(BUILT_IN) | {name: Attribute(**attribute) for name, attribute in saved.items()}

    def save_attribute(self, attribute: Attribute, study_id: int | None = None) -> None:
        """In one study, or else among those that new studies start with."""
        if study_id is None:
            self.memory.save("attribute", {attribute.name: attribute.model_dump(mode="json")})
        else:
            self.studies.change_setup(
                study_id, lambda setup: {"attributes": setup.attributes | {attribute.name: attribute}}
            )
