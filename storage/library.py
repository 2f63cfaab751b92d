"""What all of a workspace's studies share: default attributes, overrides, training prompts and tuning runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from evenhand.core.limits import prompt_key
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.attributes import SHIPPED, Attribute
from evenhand.storage import tables
from evenhand.storage.database import Database, digest


@dataclass
class LibraryRows:
    db: Database

    def attributes(self) -> dict[str, Attribute]:
        """Those that the user has defined or changed for new studies, by name."""
        query = sa.select(tables.default_attributes).order_by(tables.default_attributes.c.name)
        return {name: Attribute(**attribute) for name, attribute in self.db.rows(query)}

    def catalogue(self) -> dict[str, Attribute]:
        """All the attributes that a study may ask for, and that work outside any study uses."""
        return dict(SHIPPED) | self.attributes()

    def save_attribute(self, attribute: Attribute) -> None:
        row = {"name": attribute.name, "attribute": attribute.model_dump(mode="json")}
        self.db.upsert(tables.default_attributes, [row])

    def delete_attribute(self, name: str) -> bool:
        """Returns whether there was one of that name."""
        return bool(self.db.execute(sa.delete(tables.default_attributes).filter_by(name=name)))

    def overrides(self) -> dict[str, Reading]:
        """By prompt, the readings that hold in every study without one of its own."""
        query = sa.select(tables.overrides).order_by(tables.overrides.c.prompt)
        return {row.prompt: Reading(**row.reading) for row in self.db.rows(query)}

    def set_override(self, prompt: str, reading: Reading | None) -> None:
        """Set the reading of a prompt in any of its spellings, or with None remove it."""
        key = digest(prompt_key(prompt))
        if reading:
            row = {"digest": key, "prompt": prompt, "reading": reading.model_dump(mode="json")}
            self.db.upsert(tables.overrides, [row])
        else:
            self.db.execute(sa.delete(tables.overrides).filter_by(digest=key))

    def training_prompts(self) -> dict[str, Reading]:
        query = sa.select(tables.training_prompts).order_by(tables.training_prompts.c.text)
        return {row.text: Reading(**row.reading) for row in self.db.rows(query)}

    def add_training_prompts(self, readings: Mapping[str, Reading]) -> None:
        rows = [
            {"digest": digest(text), "text": text, "reading": reading.model_dump(mode="json")}
            for text, reading in readings.items()
        ]
        self.db.upsert(tables.training_prompts, rows)

    def delete_training_prompt(self, text: str) -> None:
        self.db.execute(sa.delete(tables.training_prompts).filter_by(digest=digest(text)))

    def drafts(self) -> list[str]:
        """The training prompts that a model last wrote, which wait to be reviewed."""
        return [row.text for row in self.db.rows(sa.select(tables.drafts).order_by(tables.drafts.c.id))]

    def replace_drafts(self, texts: Sequence[str]) -> None:
        with self.db.writing() as connection:
            connection.execute(sa.delete(tables.drafts))
            connection.execute(sa.insert(tables.drafts), [{"text": text} for text in texts])

    def tuning_runs(self) -> dict[Path, str | None]:
        """The folders of the tuning runs that lie outside the workspace or were renamed, each with any new title."""
        return {Path(row.folder): row.title for row in self.db.rows(sa.select(tables.tuning_runs))}

    def save_tuning_run(self, folder: Path, title: str | None = None) -> None:
        self.db.upsert(tables.tuning_runs, [{"digest": digest(str(folder)), "folder": str(folder), "title": title}])

    def delete_tuning_run(self, folder: Path) -> None:
        self.db.execute(sa.delete(tables.tuning_runs).filter_by(digest=digest(str(folder))))
