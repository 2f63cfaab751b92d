"""SQLAlchemy tables, Alembic migrations and image files. Knows no torch, and stores records as plain JSON."""

from pathlib import Path

from evenhand.storage.database import Database
from evenhand.storage.image_files import ImageFiles
from evenhand.storage.images import Images
from evenhand.storage.jobs import Jobs
from evenhand.storage.labels import Labels
from evenhand.storage.memory import Memory
from evenhand.storage.runs import Runs
from evenhand.storage.studies import Studies


class Store:
    def __init__(self, home: Path, url: str | None = None) -> None:
        self.database = Database(home, url)
        self.files = ImageFiles(home)
        self.studies = Studies(self.database)
        self.runs = Runs(self.database)
        self.images = Images(self.database)
        self.labels = Labels(self.database)
        self.memory = Memory(self.database)
        self.jobs = Jobs(self.database)
