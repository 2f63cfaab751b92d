"""Invitations to raters, each with the cards that it deals. A link's token is stored only as its digest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from evenhand.storage.database import Database, digest
from evenhand.storage.raters import rater_id
from evenhand.storage.tables import cards, human_labels, invitations, raters, subjects

_INVITATIONS = sa.select(invitations.c.id, raters.c.study_id, raters.c.name, invitations.c.returned).join(raters)
_ANSWERED = sa.exists().where(
    human_labels.c.subject_id == cards.c.subject_id,
    human_labels.c.attribute == cards.c.attribute,
    human_labels.c.rater_id == invitations.c.rater_id,
    human_labels.c.random,
)


class InvitationRow(NamedTuple):
    """`returned` is when the latest answers that were imported from its packet were saved, by the rater's clock."""

    id: int
    study_id: int
    rater: str
    returned: float | None


class CardRow(NamedTuple):
    """One question about one subject. The rater knows it only by its `place`, which says nothing about the image."""

    place: int
    subject: int
    attribute: str
    answered: bool = False


@dataclass
class Invitations:
    db: Database

    def add(
        self, study_id: int, rater: str, dealt: Sequence[CardRow], token: str | None = None, packet: str | None = None
    ) -> None:
        """Store an invitation: by a link with this `token`, or by the `packet` with this code."""
        with self.db.writing() as connection:
            row = {"rater_id": rater_id(self.db, connection, study_id, rater), "packet": packet}
            insert = sa.insert(invitations).values(token_digest=token and digest(token), **row)
            shared = {"invitation_id": connection.scalar(insert.returning(invitations.c.id))}
            rows = [shared | {"place": c.place, "subject_id": c.subject, "attribute": c.attribute} for c in dealt]
            connection.execute(sa.insert(cards), rows)

    def of_token(self, token: str) -> InvitationRow | None:
        """The invitation whose link has this token, unless that was revoked."""
        found = self.db.rows(_INVITATIONS.where(invitations.c.token_digest == digest(token)))
        return InvitationRow._make(found[0]) if found else None

    def of_packet(self, code: str) -> list[InvitationRow]:
        """A packet's invitation in each study that has it: its own, and any restored copies of that."""
        return list(map(InvitationRow._make, self.db.rows(_INVITATIONS.where(invitations.c.packet == code))))

    def cards(self, invitation_id: int) -> list[CardRow]:
        """An invitation's cards in order, without those of deleted subjects."""
        query = sa.select(*cards.c["place", "subject_id", "attribute"], _ANSWERED).join_from(cards, invitations)
        found = self.db.rows(query.where(invitations.c.id == invitation_id).order_by(cards.c.place))
        return list(map(CardRow._make, found))

    def asked(self, study_id: int) -> Sequence[tuple[str, int, str]]:
        """Each question that a study's raters have been dealt, once, as rater, subject and attribute."""
        query = sa.select(raters.c.name, cards.c.subject_id, cards.c.attribute).select_from(cards).distinct()
        return self.db.tuples(query.join(invitations).join(raters).where(raters.c.study_id == study_id))

    def dealt_subjects(self, run_id: int) -> set[int]:
        """The subjects of a run that are on any card."""
        query = sa.select(cards.c.subject_id).join(subjects).where(subjects.c.run_id == run_id)
        return {subject for (subject,) in self.db.tuples(query)}

    def note_return(self, invitation_id: int, saved: float) -> None:
        self.db.execute(sa.update(invitations).filter_by(id=invitation_id).values(returned=saved))

    def revoke(self, rater_id: int) -> int:
        """End all of a rater's links, and return how many there were."""
        live = sa.update(invitations).filter_by(rater_id=rater_id).where(invitations.c.token_digest.is_not(None))
        return self.db.execute(live.values(token_digest=None))
