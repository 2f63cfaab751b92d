"""The schema. A change here needs a migration in migrations/versions and a new REVISION."""

from typing import Any

import sqlalchemy as sa

REVISION = "0003"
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


def _parent(table: str, **options: Any) -> sa.Column[Any]:
    name = {"studies": "study_id", "runs": "run_id", "prompts": "prompt_id", "images": "image_id"}[table]
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


def _numbered(name: str, *items: Any) -> sa.Table:
    return sa.Table(name, metadata, _column("id", sa.Integer, primary_key=True), *items, sqlite_autoincrement=True)


studies = _numbered(
    "studies",
    _column("name", unique=True),
    _column("setup", sa.JSON),
    _column("used", sa.Double),
    _column("last_run", sa.Integer, server_default="0"),  # so that a deleted run's number is never given again
)
runs = _numbered(
    "runs",
    _parent("studies"),
    _column("key"),  # made by the job that owns the run, so that a resumed job finds it again
    _column("number", sa.Integer),  # negative for the people who were found in the run with that number
    _column("title"),
    _column("folder"),
    _column("settings", sa.JSON),  # JSON's null for imported images
    _column("state", sa.JSON),
    _column("job", nullable=True),  # the last one that worked on its images
    _column("complete", sa.Boolean, server_default=sa.false()),
    _column("version", sa.Integer, server_default="0"),  # rises with every change but a person's label
    _column("seconds", sa.Double, default=0.0),
    _column("created", sa.Double),
    sa.UniqueConstraint("study_id", "key"),
    sa.UniqueConstraint("study_id", "number"),
)
prompts = _numbered("prompts", _parent("runs", index=True), _column("text"), _column("reading", sa.JSON, nullable=True))
images = _numbered(
    "images",
    _parent("runs"),
    _parent("prompts", index=True),
    _column("position", sa.Integer),
    _column("name"),
    _column("sent"),
    _column("seed", sa.BigInteger, nullable=True),
    _column("asked", sa.JSON),
    _column("steering", sa.JSON),  # for a person: the position of their image, and their box in it
    _column("file", nullable=True),  # null while the image is only planned
    _column("digest", nullable=True),
    _column("blocked", sa.Boolean, default=False),
    _column("refusal", nullable=True),  # why a service drew nothing. Such an image is also blocked
    _column("revised", nullable=True),  # the prompt as a service rewrote it
    _column("origin", nullable=True),  # the name of the folder that it was imported from
    _column("time", sa.Double, nullable=True),  # when an imported image was made, if its table said
    _column("worker", nullable=True),
    _column("lot", sa.Double),  # a random number: the blind sample takes images in its order
    _column("arrival", sa.Integer, server_default="0"),  # the same for the images that one import added
    sa.UniqueConstraint("run_id", "position"),
    sa.Index(None, "run_id", "lot"),
)
sa.Index(
    "ix_images_planned",
    images.c.run_id,
    images.c.position,
    sqlite_where=images.c.file.is_(None),
    postgresql_where=images.c.file.is_(None),
)
machine_labels = sa.Table(
    "machine_labels",
    metadata,
    _parent("images", primary_key=True),
    _key("labeller"),
    _key("attribute"),
    _column("value"),
    _column("probabilities", sa.JSON),
    _column("monk", sa.Integer, nullable=True),
    sqlite_with_rowid=False,
)
human_labels = sa.Table(
    "human_labels",
    metadata,
    _parent("images", primary_key=True),
    _key("attribute"),
    _key("rater"),
    _column("value"),
    _column("random", sa.Boolean),
    _column("created", sa.Double),
)
embeddings = sa.Table(
    "embeddings", metadata, _parent("images", primary_key=True), _key("encoder"), _column("vector", sa.LargeBinary)
)
detections = sa.Table(
    "detections", metadata, _parent("images", primary_key=True), _key("detector"), _column("objects", sa.JSON)
)
sightings = sa.Table(
    "sightings", metadata, _parent("images", primary_key=True), _key("detector"), _column("people", sa.JSON)
)
findings = _numbered(
    "findings",
    _parent("studies"),
    _column("kind"),
    _column("key"),
    _column("data", sa.JSON),
    sa.UniqueConstraint("study_id", "kind", "key"),
)
memory = sa.Table("memory", metadata, _key("kind"), _key("digest"), _column("key"), _column("value", sa.JSON))
workers = sa.Table(
    "workers", metadata, _key("id"), _column("host"), _column("pid", sa.Integer), _column("seen", sa.Double)
)
