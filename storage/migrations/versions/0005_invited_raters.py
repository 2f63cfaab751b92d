"""Raters can be invited and left out, a label records the way that it came, and a blind sample has strata."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("raters", sa.Column("left_out", sa.Text, nullable=True))
    op.add_column("human_labels", sa.Column("way", sa.Text, nullable=False, server_default="unrecorded"))
    op.create_table(
        "invitations",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("rater_id", sa.Integer, nullable=False),
        sa.Column("token_digest", sa.Text, nullable=True),
        sa.Column("packet", sa.Text, nullable=True),
        sa.Column("returned", sa.Double, nullable=True),
        _belongs_to("invitations", "rater_id", "raters"),
        sa.PrimaryKeyConstraint("id", name="pk_invitations"),
        sa.UniqueConstraint("token_digest", name="uq_invitations_token_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "cards",
        sa.Column("invitation_id", sa.Integer, nullable=False),
        sa.Column("place", sa.Integer, nullable=False),
        sa.Column("subject_id", sa.Integer, nullable=False),
        sa.Column("attribute", sa.Text, nullable=False),
        _belongs_to("cards", "invitation_id", "invitations"),
        _belongs_to("cards", "subject_id", "subjects"),
        sa.PrimaryKeyConstraint("invitation_id", "place", name="pk_cards"),
    )
    op.create_index("ix_cards_subject_id", "cards", ["subject_id"])
    op.create_table(
        "strata",
        sa.Column("subject_id", sa.Integer, nullable=False),
        sa.Column("attribute", sa.Text, nullable=False),
        sa.Column("doubt", sa.Integer, nullable=False),
        sa.Column("pace", sa.Integer, nullable=False),
        _belongs_to("strata", "subject_id", "subjects"),
        sa.PrimaryKeyConstraint("subject_id", "attribute", name="pk_strata"),
    )


def _belongs_to(table: str, column: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE")
