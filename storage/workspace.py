"""A workspace: one folder of images, adapters and directions, and the database that describes them."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_data_path

from evenhand.core.errors import BadInput
from evenhand.storage.computed import Computed
from evenhand.storage.corrections import Corrections
from evenhand.storage.database import Database
from evenhand.storage.directions import DirectionLibrary
from evenhand.storage.image_files import ImageFiles
from evenhand.storage.images import ImageRows
from evenhand.storage.invitations import Invitations
from evenhand.storage.labels import Labels
from evenhand.storage.library import LibraryRows
from evenhand.storage.migrations import UnusableWorkspace
from evenhand.storage.raters import Raters
from evenhand.storage.records import RunRecord
from evenhand.storage.runs import Runs
from evenhand.storage.scratch import Scratch
from evenhand.storage.studies import Studies
from evenhand.storage.subjects import Subjects
from evenhand.storage.traffic import TrafficRows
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
        self.shared, self.read_only = self.database.shared, self.database.read_only
        self.files = ImageFiles(self.home)
        self.studies = Studies(self.database)
        self.runs = Runs(self.database, self.studies)
        self.images = ImageRows(self.database)
        self.subjects = Subjects(self.database)
        self.raters = Raters(self.database)
        self.invitations = Invitations(self.database)
        self.labels = Labels(self.database)
        self.corrections = Corrections(self.database, self.studies, self.runs)
        self.computed = Computed(self.database)
        self.library = LibraryRows(self.database)
        self.traffic = TrafficRows(self.database, self.studies, self.runs)
        self.workers = Workers(self.database)
        self.scratch = Scratch(self.home, self.runs, self.read_only)
        if not self.read_only:
            self.scratch.sweep()
        self.directions = DirectionLibrary(self.home / "directions")
        self.worker = secrets.token_hex(6)
        # While a job runs on a shared queue, this offers a number of a run's batches to the other workers.
        self.ask_for_help: Callable[[str, int, int], None] = lambda job_id, run_id, batches: None

    def close(self) -> None:
        """Let go of the database's connections. They are opened again on the next use."""
        self.database.engine.dispose()

    @property
    def jobs_url(self) -> str:
        """The database in which DBOS keeps the jobs. It may hold a password."""
        url = self.database.url if self.shared else self.database.url.set(database=str(self.home / "jobs.sqlite"))
        return url.render_as_string(hide_password=False)

    def method_folder(self, run: RunRecord) -> Path:
        """Where a run's method keeps files of its own."""
        return self.files.method_folder(run.folder)
