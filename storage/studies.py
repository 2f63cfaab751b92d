"""Studies, with their setup, prompts, preferences and findings."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, name_key
from evenhand.core.targets.target import Target
from evenhand.storage.database import Database, in_batches
from evenhand.storage.library import LibraryRows
from evenhand.storage.records import Setup, StudyPrompt, StudyRecord
from evenhand.storage.tables import findings, preferences, prompts, studies

Json = dict[str, Any]
SetupChange = Callable[[Setup], Mapping[str, Any]]
_NAMES_SHOWN = 20
_DELETED = "This study has been deleted."
_TARGET = TypeAdapter[Target | None](Target | None)


@dataclass
class Studies:
    """Names that differ only in letter case or spacing are one name."""

    db: Database

    def names(self) -> dict[int, str]:
        """Every study's name by its id, the most recently changed first."""
        query = sa.select(studies.c.id, studies.c.name).order_by(studies.c.used.desc())
        return {row.id: row.name for row in self.db.rows(query)}

    def find(self, name_or_id: str | int) -> StudyRecord | None:
        with self.db.engine.connect() as connection:
            study_id = id_of_study(connection, name_or_id) if isinstance(name_or_id, str) else name_or_id
            return self._read(connection, study_id) if study_id else None

    def get(self, name_or_id: str | int) -> StudyRecord:
        """The study with this name or id. Raises BadInput if there is none."""
        wanted = checked_name(name_or_id, "study") if isinstance(name_or_id, str) else name_or_id
        if study := self.find(wanted):
            return study
        if isinstance(wanted, int):
            raise BadInput(_DELETED)
        names = ", ".join(list(self.names().values())[:_NAMES_SHOWN]) or "none yet"
        raise BadInput(f"There is no study named '{wanted}'. Studies here: {names}.")

    def _read(self, connection: sa.Connection, study_id: int) -> StudyRecord | None:
        """With a target for each of a thousand prompts a study is megabytes of JSON, so each version is parsed once."""
        if (version := connection.scalar(sa.select(studies.c.version).filter_by(id=study_id))) is None:
            return None
        return self.db.cache.call(("study", study_id), _parse, self.db, study_id, version, size=0.5)

    def create(self, name: str) -> StudyRecord:
        """The study with this name. A new one starts with a copy of the workspace's attributes."""
        if not self.find(name := checked_name(name, "study")):
            setup = to_jsonable_python({"attributes": LibraryRows(self.db).attributes()})
            with self.db.writing() as connection:
                if not id_of_study(connection, name):
                    row = {"name": name, "setup": setup, "used": time.time()}
                    connection.execute(self.db.insert(studies).values(row).on_conflict_do_nothing())
        return self.get(name)

    def change_setup(self, study_id: int, change: SetupChange) -> None:
        """Set the fields that `change` returns for the setup as it is stored, with no other writer in between."""
        with self.db.writing() as connection:
            self.change_setup_within(connection, study_id, change)

    def change_prompts(self, study_id: int, change: Callable[[Sequence[StudyPrompt]], Iterable[StudyPrompt]]) -> None:
        """Replace the prompts by what `change` makes of them. From then on they no longer follow the latest run."""
        self.change_setup(study_id, lambda setup: {"prompts": tuple(change(setup.prompts)), "own_prompts": True})

    def change_setup_within(self, connection: sa.Connection, study_id: int, change: SetupChange) -> None:
        """As `change_setup`, as the first step of a larger transaction."""
        this = studies.c.id == study_id
        stored = connection.scalar(sa.select(studies.c.setup).where(this).with_for_update())
        if not (study := self._read(connection, study_id)):
            raise BadInput(_DELETED)
        if not (changes := dict(change(study.setup))):
            return
        if "prompts" in changes:
            _save_prompts(connection, study, changes.pop("prompts"))
        setup = stored | to_jsonable_python(changes)
        Setup.model_validate(setup)  # what could not be read back must not be stored
        connection.execute(
            sa.update(studies).where(this).values(setup=setup, used=time.time(), version=study.version + 1)
        )

    def rename(self, study_id: int, name: str) -> None:
        """Raises BadInput if another study has the name."""
        with self.db.writing() as connection:
            if id_of_study(connection, name := checked_name(name, "study")) not in (None, study_id):
                raise BadInput(f"There is already a study named '{name}'.")
            if not connection.execute(
                sa.update(studies).filter_by(id=study_id).values(name=name, version=studies.c.version + 1)
            ).rowcount:
                raise BadInput(_DELETED)

    def delete(self, study_id: int) -> None:
        """Delete a study's row. All that it owns goes with it."""
        self.db.execute(sa.delete(studies).where(studies.c.id == study_id))

    def preferences(self, study_id: int) -> Json:
        return {row.name: row.value for row in self.db.rows(sa.select(preferences).filter_by(study_id=study_id))}

    def save_preferences(self, study_id: int, changes: Mapping[str, Any]) -> None:
        """Keep these values, which must be JSON, beside the other preferences. A read-only workspace drops them."""
        if not self.db.read_only:
            self.get(study_id)
            self.db.upsert(preferences, [{"study_id": study_id, "name": n, "value": v} for n, v in changes.items()])

    def save_finding(self, study_id: int, kind: str, key: str, data: Json) -> None:
        self.db.upsert(
            findings, [{"study_id": study_id, "kind": kind, "key": key, "data": data}], ["study_id", "kind", "key"]
        )

    def finding(self, study_id: int, kind: str, key: str) -> Json | None:
        found = self.db.rows(sa.select(findings.c.data).filter_by(study_id=study_id, kind=kind, key=key))
        return found[0].data if found else None

    def findings(self, study_id: int, kind: str) -> list[Json]:
        """A study's findings of one kind, the newest first."""
        query = sa.select(findings.c.data).where(findings.c.study_id == study_id, findings.c.kind == kind)
        return [row.data for row in self.db.rows(query.order_by(findings.c.id.desc()))]


def id_of_study(connection: sa.Connection, name: str) -> int | None:
    """Earlier formats told "Six" from "six", so an exact match comes first."""
    if exact := connection.scalar(sa.select(studies.c.id).filter_by(name=name)):
        return exact
    known = connection.execute(sa.select(studies.c.id, studies.c.name).order_by(studies.c.id)).all()
    return next((row.id for row in known if name_key(row.name) == name_key(name)), None)


def _parse(db: Database, study_id: int, version: int) -> StudyRecord | None:
    with db.engine.connect() as connection:
        query = sa.select(studies.c.name, sa.cast(studies.c.setup, sa.Text)).filter_by(id=study_id)
        for name, stored in connection.execute(query).all():
            setup = Setup.model_validate_json(stored).model_copy(update={"prompts": _prompts(connection, study_id)})
            return StudyRecord(study_id, name, version, setup)
    return None


def _prompts(connection: sa.Connection, study_id: int) -> tuple[StudyPrompt, ...]:
    columns = prompts.c.id, prompts.c.text, sa.cast(prompts.c.target, sa.Text), prompts.c.override
    rows = connection.execute(sa.select(*columns).filter_by(study_id=study_id).order_by(prompts.c.id))
    parse_target = cache(_TARGET.validate_json)  # many prompts share one
    return tuple(
        StudyPrompt(id=id, text=text, target=parse_target(target), override=override)
        for id, text, target, override in rows
    )


def _save_prompts(connection: sa.Connection, study: StudyRecord, wanted: Sequence[StudyPrompt]) -> None:
    """Write only what differs. A prompt with no id is new, and comes after the others."""
    stored = {prompt.id: prompt for prompt in study.setup.prompts}
    for gone in in_batches(list(stored.keys() - {prompt.id for prompt in wanted})):
        connection.execute(sa.delete(prompts).where(prompts.c.id.in_(gone)))
    changed = [
        prompt.model_dump(mode="json", exclude={"id"}) | {"prompt": prompt.id}
        for prompt in wanted
        if prompt.id in stored and prompt != stored[prompt.id]
    ]
    if changed:
        connection.execute(sa.update(prompts).where(prompts.c.id == sa.bindparam("prompt")), changed)
    if new := [prompt.model_dump(mode="json", exclude={"id"}) for prompt in wanted if prompt.id not in stored]:
        connection.execute(sa.insert(prompts).values(study_id=study.id), new)
