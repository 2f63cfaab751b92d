"""What a workspace remembers across studies, by kind and key: attributes, readings of prompts, overrides."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evenhand.storage.database import Database
from evenhand.storage.tables import memory


@dataclass
class Memory:
    db: Database

    def save(self, kind: str, values: Mapping[str, Any]) -> None:
        self.db.upsert(memory, [{"kind": kind, "digest": digest(k), "key": k, "value": v} for k, v in values.items()])

    def recall(self, kind: str, keys: Sequence[str] | None = None) -> dict[str, Any]:
        query = sa.select(memory.c.key, memory.c.value).where(memory.c.kind == kind).order_by(memory.c.key)
        if keys is None:
            return {row.key: row.value for row in self.db.rows(query)}
        chunks = (query.where(memory.c.digest.in_(map(digest, keys[i : i + 5000]))) for i in range(0, len(keys), 5000))
        return {key: value for chunk in chunks for key, value in self.db.rows(chunk)}

    def forget(self, kind: str, key: str) -> None:
        self.db.execute(sa.delete(memory).filter_by(kind=kind, digest=digest(key)))


def digest(key: str) -> str:
    """A long prompt would not fit in a PostgreSQL index."""
    return hashlib.sha256(key.encode()).hexdigest()
