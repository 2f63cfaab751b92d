"""SQLAlchemy tables, Alembic migrations and image files. Knows no torch, and stores records as plain JSON."""

from pathlib import Path

from evenhand.storage.database import Database
from evenhand.storage.image_files import ImageFiles
from evenhand.storage.images import Images
from evenhand.storage.labels import Labels
from evenhand.storage.memory import Memory
from evenhand.storage.runs import Runs
from evenhand.storage.scratch import Scratch
from evenhand.storage.studies import Studies
from evenhand.storage.workers import Workers


class Store:
    """Everything in one workspace. With no `url`, the database is SQLite in `home`."""

    def __init__(self, home: Path, url: str | None = None) -> None:
        self.database = Database(home, url)
        self.files = ImageFiles(home)
        self.studies = Studies(self.database)
        self.runs = Runs(self.database)
        self.images = Images(self.database)
        self.labels = Labels(self.database)
        self.memory = Memory(self.database)
        self.workers = Workers(self.database)
        self.scratch = Scratch(home, self.runs, self.database.read_only)
        if not self.database.read_only:
            self.scratch.sweep()
