"""The strata from which a run's blind sample is drawn. A subject with no row is ungraded, and has the first pace."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evenhand.core.targets.attributes import BUILT_IN
from evenhand.storage.database import Database
from evenhand.storage.runs import mark_changed
from evenhand.storage.subjects import in_run
from evenhand.storage.tables import cards, human_labels, strata, subjects


def sampled_as(attribute: str) -> str:
    """The name under which an attribute's strata are kept. A finer one has the coarser's, whose labels it implies."""
    return BUILT_IN[attribute].refines or attribute if attribute in BUILT_IN else attribute


@dataclass
class StoredStrata:
    """A row is a subject, an attribute, a grade of doubt and a pace."""

    db: Database

    def of_run(self, run_id: int, people: bool) -> Sequence[tuple[int, str, int, int]]:
        return self.db.tuples(sa.select(strata).join(subjects).where(in_run(run_id, people)))

    def save(self, run_id: int, rows: Sequence[tuple[int, str, int, int]]) -> None:
        with self.db.writing() as connection:
            mark_changed(connection, run_id)
            self.db.upsert_tuples(connection, strata, rows)

    def dealt(self, run_id: int, attribute: str) -> list[int]:
        """The subjects about which any link or packet asks this attribute."""
        query = sa.select(cards.c.subject_id).join(subjects).where(subjects.c.run_id == run_id)
        return [subject for (subject,) in self.db.tuples(query.where(cards.c.attribute == attribute))]

    def attributes_asked(self, run_id: int, people: bool) -> set[str]:
        """Those that have a blind label, whether or not it counts, or a card of a link or packet."""
        labelled, dealt = (
            sa.select(table.c.attribute).where(
                sa.exists().where(subjects.c.id == table.c.subject_id, in_run(run_id, people))
            )
            for table in (human_labels, cards)
        )
        return {name for (name,) in self.db.tuples(sa.union(labelled.where(human_labels.c.random), dealt))}

    def lots(self, run_id: int, people: bool) -> dict[int, float]:
        """Each subject's random number."""
        return dict(self.db.tuples(sa.select(subjects.c.id, subjects.c.lot).where(in_run(run_id, people))))
