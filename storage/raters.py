"""The people who label a study."""

from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, name_key
from evenhand.core.text import counted
from evenhand.storage.database import Database
from evenhand.storage.tables import human_labels, invitations, raters


class RaterRow(NamedTuple):
    """A rater, with how many `labels` they have given, how many `links` of theirs work, and why they are `left_out`."""

    id: int
    name: str
    labels: int
    links: int
    left_out: str | None


@dataclass
class Raters:
    """Names such as Cy and cy are one rater's, who goes by the spelling that came first."""

    db: Database

    def of_study(self, study_id: int) -> list[RaterRow]:
        """Those who have given a label, or have been invited or left out, the earliest first."""
        invited = invitations.c.rater_id == raters.c.id
        labels = sa.select(sa.func.count()).where(human_labels.c.rater_id == raters.c.id).scalar_subquery()
        links = sa.select(sa.func.count(invitations.c.token_digest)).where(invited).scalar_subquery()
        known = (labels > 0) | sa.exists().where(invited) | raters.c.left_out.is_not(None)
        query = sa.select(raters.c.id, raters.c.name, labels, links, raters.c.left_out).order_by(raters.c.id)
        return list(map(RaterRow._make, self.db.rows(query.where(raters.c.study_id == study_id, known))))

    def spelling(self, study_id: int, name: str) -> str:
        """A typed name as the study has it, or as it would be stored if it is new."""
        with self.db.engine.connect() as connection:
            found = _find(connection, study_id, name)
        return found.name if found else checked_name(name, "rater")

    def rename(self, study_id: int, rater_id: int, name: str) -> int:
        """Change a rater's name, and return their id.

        If another rater has that name the two become that one, unless any of their answers differ.
        """
        with self.db.writing() as connection:
            other = _find(connection, study_id, name)
            if other and other.id != rater_id:
                _merge(connection, rater_id, other)
                return other.id
            connection.execute(sa.update(raters).filter_by(id=rater_id).values(name=checked_name(name, "rater")))
            return rater_id

    def leave_out(self, rater_id: int, reason: str | None) -> None:
        """Have a rater's labels not count, for a reason. With None they count again."""
        self.db.execute(sa.update(raters).filter_by(id=rater_id).values(left_out=reason))

    def delete(self, rater_id: int) -> None:
        """Delete a rater with all their labels and invitations."""
        self.db.execute(sa.delete(raters).filter_by(id=rater_id))


def rater_id(db: Database, connection: sa.Connection, study_id: int, name: str) -> int:
    """The id of the study's rater with this name, who is added if they are new."""
    while not (found := _find(connection, study_id, name)):
        row = {"study_id": study_id, "name": checked_name(name, "rater")}
        connection.execute(db.insert(raters).values(row).on_conflict_do_nothing())
    return found.id


def _merge(connection: sa.Connection, rater_id: int, other: sa.Row) -> None:
    if (connection.scalar(sa.select(raters.c.left_out).filter_by(id=rater_id)) is None) != (other.left_out is None):
        raise BadInput(
            f"'{other.name}' is another rater, and only one of the two is left out. Take that one back first, or "
            "choose another name."
        )
    own, twin = human_labels.c, human_labels.alias().c
    same_question = sa.exists().where(twin.subject_id == own.subject_id, twin.attribute == own.attribute)
    answered = same_question.where(twin.rater_id == other.id)
    differing = sa.select(sa.func.count()).where(own.rater_id == rater_id, answered.where(twin.value != own.value))
    if count := connection.scalar(differing):
        raise BadInput(
            f"'{other.name}' is another rater, who gave {counted(count, 'different answer')} about the same images. "
            "Settle those first, or choose another name."
        )
    was_blind = same_question.where(twin.rater_id == rater_id, twin.random)
    connection.execute(sa.update(human_labels).where(own.rater_id == other.id, was_blind).values(random=True))
    connection.execute(sa.update(human_labels).where(own.rater_id == rater_id, ~answered).values(rater_id=other.id))
    connection.execute(sa.update(invitations).filter_by(rater_id=rater_id).values(rater_id=other.id))
    connection.execute(sa.delete(raters).filter_by(id=rater_id))


def _find(connection: sa.Connection, study_id: int, name: str) -> sa.Row | None:
    """Format 1 told "Cy" from "cy", so an exact match comes first."""
    name = checked_name(name, "rater")
    known = connection.execute(sa.select(raters).filter_by(study_id=study_id).order_by(raters.c.id))
    alike = [rater for rater in known if name_key(rater.name) == name_key(name)]
    return min(alike, key=lambda rater: rater.name != name, default=None)
