"""The schema. A change here needs a migration in migrations/versions and a new REVISION."""

from typing import Any

import sqlalchemy as sa

REVISION = "0005"
metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def _column(name: str, kind: Any = sa.Text, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=nullable, **options)


def _key(name: str) -> sa.Column[Any]:
    return _column(name, primary_key=True)


def _parent(name: str, table: str, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=nullable, **options)


def _numbered(name: str, *items: Any) -> sa.Table:
    """A table whose rows have ids, none of which is ever given twice."""
    return sa.Table(name, metadata, _column("id", sa.Integer, primary_key=True), *items, sqlite_autoincrement=True)


# What a study owns

studies = _numbered(
    "studies",
    _column("name", unique=True),
    _column("setup", sa.JSON),
    _column("used", sa.Double),
    _column("last_run", sa.Integer, server_default="0"),  # so that a deleted run's number is never given again
    _column("version", sa.Integer, server_default="0"),  # rises with every change to its name, setup or prompts
)

prompts = _numbered(
    "prompts",
    _parent("study_id", "studies", index=True),
    _column("text"),
    _column("target", sa.JSON),  # JSON's null where it takes the study's
    _column("override", sa.JSON),
)

raters = _numbered(
    "raters",
    _parent("study_id", "studies"),
    _column("name"),
    _column("left_out", nullable=True),  # why their labels do not count, if they do not
    sa.UniqueConstraint("study_id", "name"),
)

findings = _numbered(
    "findings",
    _parent("study_id", "studies"),
    _column("kind"),
    _column("key"),
    _column("data", sa.JSON),
    sa.UniqueConstraint("study_id", "kind", "key"),
)

runs = _numbered(
    "runs",
    _parent("study_id", "studies"),
    _column("key"),  # made by the job that owns the run, so that a resumed job finds it again
    _column("number", sa.Integer),
    _column("title"),
    _column("folder"),
    _column("settings", sa.JSON),  # JSON's null for imported images
    _column("state", sa.JSON),
    _column("job", nullable=True),  # the last one that worked on its images
    _column("complete", sa.Boolean, server_default=sa.false()),
    _column("version", sa.Integer, server_default="0"),  # rises with every change but a rater's label
    _column("seconds", sa.Double, default=0.0),
    _column("created", sa.Double),
    sa.UniqueConstraint("study_id", "key"),
    sa.UniqueConstraint("study_id", "number"),
)

# A run is a record, so it has its own copy of each prompt, which no edit of the study's prompts reaches.
run_prompts = _numbered(
    "run_prompts", _parent("run_id", "runs", index=True), _column("text"), _column("reading", sa.JSON, nullable=True)
)

images = _numbered(
    "images",
    _parent("run_id", "runs"),
    _parent("prompt_id", "run_prompts", index=True),
    _column("position", sa.Integer),
    _column("name"),
    _column("sent"),
    _column("seed", sa.BigInteger, nullable=True),
    _column("asked", sa.JSON),  # the groups of its main person, or of the first who is named in a group
    _column("others", sa.JSON, server_default="[]"),  # a list of the same, for each further person
    _column("steering", sa.JSON),
    _column("file", nullable=True),  # null while the image is only planned
    _column("digest", nullable=True),
    _column("blocked", sa.Boolean, default=False),
    _column("refusal", nullable=True),  # why a service drew nothing. Such an image is also blocked
    _column("revised", nullable=True),  # the prompt as a service rewrote it
    _column("origin", nullable=True),  # the name of its folder, or of its request in a gateway's sample
    _column("time", sa.Double, nullable=True),  # when an imported image was made, if its table said
    _column("worker", nullable=True),
    _column("arrival", sa.Integer, server_default="0"),  # the same for the images that one import added
    _column("searched_by", nullable=True),  # the detector that looked for everyone in it
    _column("people_deleted", sa.Integer, server_default="0"),  # of those that it found
    sa.UniqueConstraint("run_id", "position"),
)
sa.Index(
    "ix_images_planned",
    images.c.run_id,
    images.c.position,
    sqlite_where=images.c.file.is_(None),
    postgresql_where=images.c.file.is_(None),
)

# Whoever a label is about. Every stored image has its main subject, and where everyone counts, one for each person.
subjects = _numbered(
    "subjects",
    _parent("run_id", "runs"),
    _parent("image_id", "images"),
    _column("place", sa.Integer),  # 0 for the main subject. People count from 1
    _column("origin"),  # main, detected or added
    _column("box", sa.JSON),  # JSON's null for the main subject
    _column("lot", sa.Double),  # a random number: it orders each stratum of the blind sample
    sa.UniqueConstraint("image_id", "place"),
    sa.Index(None, "run_id", "place"),
    sa.Index(None, "run_id", "lot"),
)

human_labels = _numbered(
    "human_labels",
    _parent("subject_id", "subjects"),
    _parent("rater_id", "raters", index=True),
    _column("attribute"),
    _column("value"),
    _column("random", sa.Boolean),  # whether it is in the blind sample
    _column("created", sa.Double),
    _column("way", server_default="unrecorded"),  # link, packet, dashboard or file
    sa.UniqueConstraint("subject_id", "attribute", "rater_id"),
)

invitations = _numbered(
    "invitations",
    _parent("rater_id", "raters"),
    _column("token_digest", nullable=True, unique=True),  # null for a packet, a revoked link, and in an export
    _column("packet", nullable=True),  # the code by which a packet's answers name it. It opens nothing
    _column("returned", sa.Double, nullable=True),  # when the latest answers imported from a packet were saved
)

# What an invitation asks, in order.
cards = sa.Table(
    "cards",
    metadata,
    _parent("invitation_id", "invitations", primary_key=True),
    _column("place", sa.Integer, primary_key=True),
    _parent("subject_id", "subjects", index=True),
    _column("attribute"),
)

# The stratum from which the blind sample of an attribute draws a subject.
strata = sa.Table(
    "strata",
    metadata,
    _parent("subject_id", "subjects", primary_key=True),
    _key("attribute"),
    _column("doubt", sa.Integer),
    _column("pace", sa.Integer),
)

machine_labels = sa.Table(
    "machine_labels",
    metadata,
    _parent("subject_id", "subjects", primary_key=True),
    _key("labeller"),
    _key("attribute"),
    _column("value"),
    _column("probabilities", sa.JSON),
    _column("monk", sa.Integer, nullable=True),
    _column("doubt", nullable=True),
    sqlite_with_rowid=False,
)

# The objects in an image, which an explanation counts.
detections = sa.Table(
    "detections",
    metadata,
    _parent("subject_id", "subjects", primary_key=True),
    _key("detector"),
    _column("objects", sa.JSON),
)

# What changes no result

preferences = sa.Table(
    "preferences", metadata, _parent("study_id", "studies", primary_key=True), _key("name"), _column("value", sa.JSON)
)

# What a model computed from a subject, or from the text with this digest. It may be emptied at any time.
cache = _numbered(
    "cache",
    _column("kind"),
    _parent("subject_id", "subjects", nullable=True),
    _column("digest", nullable=True),
    _column("value", sa.LargeBinary),
    sa.UniqueConstraint("subject_id", "kind"),
    sa.UniqueConstraint("digest", "kind"),
)

# What all studies share. A long text would not fit in a PostgreSQL index, so its digest is the key.

default_attributes = sa.Table("default_attributes", metadata, _key("name"), _column("attribute", sa.JSON))

overrides = sa.Table("overrides", metadata, _key("digest"), _column("prompt"), _column("reading", sa.JSON))

training_prompts = sa.Table("training_prompts", metadata, _key("digest"), _column("text"), _column("reading", sa.JSON))

drafts = _numbered("drafts", _column("text"))

tuning_runs = sa.Table("tuning_runs", metadata, _key("digest"), _column("folder"), _column("title", nullable=True))

# The unfinished jobs of format 1, which wait here until DBOS's own database is next opened.
handed_over_jobs = sa.Table("handed_over_jobs", metadata, _key("id"), _column("job", sa.JSON))

workers = sa.Table(
    "workers", metadata, _key("id"), _column("host"), _column("pid", sa.Integer), _column("seen", sa.Double)
)
