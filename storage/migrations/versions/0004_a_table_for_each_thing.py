"""Prompts, subjects and raters get tables, what can be computed again goes to one cache, and `memory` is split up."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0004"
down_revision = "0003"

Json = dict[str, Any]
_PEOPLE_IN_AN_IMAGE = 100  # format 3 kept a person at the position of their image times this, plus their place
_SEARCHED = "everyone"  # the "detector" with which format 3 marked an image as searched for people
_BY_IMAGE = ("human_labels", "machine_labels", "detections", "embeddings", "sightings")
_LABELLERS = ("clip", "learned", "pixels", "question")


def upgrade() -> None:
    connection = op.get_bind()
    _set_old_tables_aside(connection)
    _create_tables()
    metadata = sa.MetaData()
    metadata.reflect(connection)
    tables = metadata.tables
    _make_subjects(connection, tables)
    _move_labels(connection, tables)
    _drop_runs_of_people(connection, tables)
    preferences = _split_memory(connection, tables)
    for study in connection.execute(tables["studies"].select()).all():
        _upgrade_study(connection, tables, study, preferences.get(str(study.id), {}))
    for name in ("memory", *(f"old_{name}" for name in _BY_IMAGE)):
        op.drop_table(name)
    op.drop_index("ix_images_run_id_lot", "images")
    op.drop_column("images", "lot")


def _set_old_tables_aside(connection: sa.Connection) -> None:
    """Free the names of the tables that are made anew, and of their keys."""
    for name in _BY_IMAGE:
        op.execute(f"CREATE TABLE old_{name} AS SELECT * FROM {name}")
        op.drop_table(name)
    op.drop_index("ix_prompts_run_id", "prompts")
    op.rename_table("prompts", "run_prompts")
    op.create_index("ix_run_prompts_run_id", "run_prompts", ["run_id"])
    if connection.dialect.name == "postgresql":
        op.execute("ALTER TABLE run_prompts RENAME CONSTRAINT pk_prompts TO pk_run_prompts")
        op.execute("ALTER SEQUENCE prompts_id_seq RENAME TO run_prompts_id_seq")


def _create_tables() -> None:
    op.add_column("studies", sa.Column("version", sa.Integer, nullable=False, server_default="0"))
    op.add_column("images", sa.Column("others", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("images", sa.Column("searched_by", sa.Text, nullable=True))
    op.add_column("images", sa.Column("people_deleted", sa.Integer, nullable=False, server_default="0"))
    study, subject, text, as_json = "studies.id", "subjects.id", sa.Text, sa.JSON
    _create("prompts", study_id=study, text=text, target=as_json, override=as_json, indexes=[["study_id"]])
    _create("raters", study_id=study, name=text, unique=[["study_id", "name"]])
    _create(
        "subjects",
        run_id="runs.id",
        image_id="images.id",
        place=sa.Integer,
        origin=text,
        box=as_json,
        lot=sa.Double,
        unique=[["image_id", "place"]],
        indexes=[["run_id", "place"], ["run_id", "lot"]],
    )
    _create(
        "human_labels",
        subject_id=subject,
        rater_id="raters.id",
        attribute=text,
        value=text,
        random=sa.Boolean,
        created=sa.Double,
        unique=[["subject_id", "attribute", "rater_id"]],
        indexes=[["rater_id"]],
    )
    _create(
        "machine_labels",
        subject_id=subject,
        labeller=text,
        attribute=text,
        value=text,
        probabilities=as_json,
        monk=sa.Integer,
        doubt=text,
        key=["subject_id", "labeller", "attribute"],
        nullable=["monk", "doubt"],
    )
    _create("detections", subject_id=subject, detector=text, objects=as_json, key=["subject_id", "detector"])
    _create("preferences", study_id=study, name=text, value=as_json, key=["study_id", "name"])
    _create(
        "cache",
        kind=text,
        subject_id=subject,
        digest=text,
        value=sa.LargeBinary,
        nullable=["subject_id", "digest"],
        unique=[["subject_id", "kind"], ["digest", "kind"]],
    )
    _create("default_attributes", name=text, attribute=as_json, key=["name"])
    _create("overrides", digest=text, prompt=text, reading=as_json, key=["digest"])
    _create("training_prompts", digest=text, text=text, reading=as_json, key=["digest"])
    _create("drafts", text=text)
    _create("tuning_runs", digest=text, folder=text, title=text, key=["digest"], nullable=["title"])
    _create("handed_over_jobs", id=text, job=as_json, key=["id"])


def _create(
    table: str,
    /,
    key: Sequence[str] = (),
    nullable: Sequence[str] = (),
    unique: Sequence[list[str]] = (),
    indexes: Sequence[list[str]] = (),
    **columns: Any,
) -> None:
    """Create a table. A column is given by its type or by the parent's id, and with no `key` the rows get ids."""
    items: list[Any] = [] if key else [sa.Column("id", sa.Integer, nullable=False)]
    for name, kind in columns.items():
        items.append(sa.Column(name, sa.Integer if isinstance(kind, str) else kind, nullable=name in nullable))
        if isinstance(kind, str):
            items.append(sa.ForeignKeyConstraint([name], [kind], name=f"fk_{table}_{name}", ondelete="CASCADE"))
    items.append(sa.PrimaryKeyConstraint(*key or ["id"], name=f"pk_{table}"))
    items += [sa.UniqueConstraint(*names, name="_".join(["uq", table, *names])) for names in unique]
    op.create_table(table, *items, sqlite_autoincrement=not key, sqlite_with_rowid=table != "machine_labels")
    for names in indexes:
        op.create_index("_".join(["ix", table, *names]), table, names)


def _make_subjects(connection: sa.Connection, tables: Any) -> None:
    """Each subject takes the id of the row that stood for it, so its labels and its embeddings still name it."""
    runs, images, subjects, detections = (tables[name] for name in ("runs", "images", "subjects", "old_detections"))
    op.execute(
        "INSERT INTO subjects (id, run_id, image_id, place, origin, box, lot) "
        "SELECT images.id, run_id, images.id, 0, 'main', 'null', lot FROM images JOIN runs ON runs.id = run_id "
        "WHERE number > 0 AND file IS NOT NULL"
    )
    # Which detector searched was not kept, so the next labelling searches again, and keeps the people that it matches.
    searched = sa.select(detections.c.image_id).where(detections.c.detector == _SEARCHED)
    connection.execute(images.update().where(images.c.id.in_(searched)).values(searched_by=""))
    for people in connection.execute(runs.select().where(runs.c.number < 0)).all():
        run = connection.scalar(sa.select(runs.c.id).filter_by(study_id=people.study_id, number=-people.number))
        at = {row.position: row.id for row in connection.execute(images.select().where(images.c.run_id == run))}
        rows = [
            {"id": person.id, "run_id": run, "image_id": at[person.steering["image"]], "lot": person.lot}
            | {"place": person.position % _PEOPLE_IN_AN_IMAGE + 1, "box": person.steering["box"]}
            | {"origin": "detected" if person.steering["box"] else "added"}
            for person in connection.execute(images.select().where(images.c.run_id == people.id))
            if person.steering["image"] in at
        ]
        _insert(connection, subjects, rows)
        # Which images had lost people was not kept either, so the first one carries the run's count.
        first = connection.scalar(sa.select(sa.func.min(images.c.id)).filter_by(run_id=run, searched_by=""))
        deleted = people.state.get("deleted", 0)
        connection.execute(images.update().where(images.c.id == first).values(people_deleted=deleted))
    if connection.dialect.name == "postgresql":
        op.execute("SELECT setval(pg_get_serial_sequence('subjects', 'id'), max(id)) FROM subjects")


def _move_labels(connection: sa.Connection, tables: Any) -> None:
    of_subjects = "AS old JOIN subjects ON subjects.id = old.image_id"
    of_runs = f"old_human_labels {of_subjects} JOIN runs ON runs.id = subjects.run_id"
    op.execute(
        f"INSERT INTO raters (study_id, name) SELECT study_id, rater FROM {of_runs} "
        "GROUP BY study_id, rater ORDER BY min(old.created)"
    )
    op.execute(
        "INSERT INTO human_labels (subject_id, rater_id, attribute, value, random, created) "
        f"SELECT subjects.id, raters.id, attribute, value, old.random, old.created FROM {of_runs} "
        "JOIN raters ON raters.study_id = runs.study_id AND raters.name = rater ORDER BY old.created"
    )
    op.execute(
        "INSERT INTO machine_labels (subject_id, labeller, attribute, value, probabilities, monk) "
        f"SELECT subjects.id, labeller, attribute, value, probabilities, monk FROM old_machine_labels {of_subjects}"
    )
    op.execute(
        f"INSERT INTO detections SELECT subjects.id, detector, objects FROM old_detections {of_subjects} "
        f"WHERE detector != '{_SEARCHED}'"
    )
    op.execute(
        "INSERT INTO cache (kind, subject_id, value) "
        f"SELECT 'vector ' || encoder, subjects.id, vector FROM old_embeddings {of_subjects}"
    )
    sightings, subjects = tables["old_sightings"], tables["subjects"]
    found = sa.select(sightings.c.detector, subjects.c.id, sa.cast(sightings.c.people, sa.Text))
    rows = [
        {"kind": f"sighting {detector}", "subject_id": subject, "value": people.encode()}
        for detector, subject, people in connection.execute(found.join(subjects, subjects.c.id == sightings.c.image_id))
    ]
    _insert(connection, tables["cache"], rows)


def _drop_runs_of_people(connection: sa.Connection, tables: Any) -> None:
    """People are now cut out of their image when they are needed, so their files are listed for the next sweep."""
    runs = tables["runs"]
    of_people = sa.select(runs.c.id).where(runs.c.number < 0)
    if folders := connection.scalars(of_people.with_only_columns(runs.c.folder)).all():
        note = Path(context.config.attributes["home"], "scratch", "format-4", "image folders.txt")
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(" ".join(folders))
    for table in (tables["images"], tables["run_prompts"]):
        connection.execute(table.delete().where(table.c.run_id.in_(of_people)))
    connection.execute(runs.delete().where(runs.c.number < 0))


def _split_memory(connection: sa.Connection, tables: Any) -> dict[str, Json]:
    """Move each kind to its table, and return the preferences by study id. Trial images can be drawn again."""
    rows, preferences = defaultdict[str, list[Json]](list), {}
    for kind, digest, key, value in connection.execute(
        sa.select(*tables["memory"].c["kind", "digest", "key", "value"])
    ):
        match kind.partition(" ")[0]:
            case "attribute":
                rows["default_attributes"].append({"name": key, "attribute": value})
            case "override":
                rows["overrides"].append({"digest": digest, "prompt": value["prompt"], "reading": value["reading"]})
            case "training":
                rows["training_prompts"].append({"digest": digest, "text": key, "reading": value})
            case "drafts":
                rows["drafts"] += [{"text": text} for text in value]
            case "adapter":
                rows["tuning_runs"].append({"digest": digest, "folder": key, "title": value.get("title")})
            case "job":
                rows["handed_over_jobs"].append({"id": key, "job": value})
            case "preferences":
                preferences[key] = value
            case "text":
                rows["cache"].append({"kind": kind, "digest": digest, "value": base64.b64decode(value)})
            case "reading":
                rows["cache"].append({"kind": kind, "digest": digest, "value": json.dumps(value).encode()})
    for name, values in rows.items():
        _insert(connection, tables[name], values)
    return preferences


def _upgrade_study(connection: sa.Connection, tables: Any, study: Any, preferences: Json) -> None:
    studies, runs, run_prompts = (tables[name] for name in ("studies", "runs", "run_prompts"))
    own_runs = connection.execute(runs.select().filter_by(study_id=study.id).order_by(runs.c.number)).all()
    setup = dict(study.setup)
    prompts = setup.pop("prompts", None)
    setup["own_prompts"] = prompts is not None
    if prompts is None and own_runs:
        latest = own_runs[-1]
        targets = latest.settings["targets"].get("prompt_targets", {}) if latest.settings else {}
        texts = sa.select(run_prompts.c.text).filter_by(run_id=latest.id).order_by(run_prompts.c.id)
        first_spellings: dict[str, str] = {}
        for text in connection.scalars(texts):
            first_spellings.setdefault(" ".join(text.casefold().split()).removesuffix(".").rstrip(), text)
        prompts = [{"text": text, "target": targets.get(text)} for text in first_spellings.values()]
    rows = [{"study_id": study.id, "target": None, "override": None} | prompt for prompt in prompts or ()]
    _insert(connection, tables["prompts"], rows)

    # Whatever changes a report is the study's data now, and no longer one of the dashboard's preferences.
    left = dict(preferences)
    setup |= _judging(left)
    if left.pop("present target", False) and setup.get("target") and own_runs:
        shown = next((run for run in own_runs if run.number == left.get("run")), own_runs[-1])
        own = {row["text"]: row["target"] for row in rows if row["target"]}
        state = shown.state | {"report_targets": {"target": setup["target"], "prompt_targets": own}}
        connection.execute(runs.update().where(runs.c.id == shown.id).values(state=state))
    connection.execute(studies.update().where(studies.c.id == study.id).values(setup=setup))
    kept = [{"study_id": study.id, "name": name, "value": value} for name, value in left.items()]
    _insert(connection, tables["preferences"], kept)


def _judging(preferences: Json) -> Json:
    """Take the tolerance and the choice of labeller out of the preferences, and return them as fields of the setup."""
    fields: Json = {}
    if 0 < (points := preferences.pop("tolerance", None) or 0) < 100:
        fields["tolerance"] = points / 100
    if labels_from := preferences.pop("labels from", None):
        fields["labels_from"] = labels_from
    if (judge := preferences.pop("judge", None)) == "":
        fields["label_by_machine"] = False
    elif judge in _LABELLERS:
        options = preferences.get(f"options of labeller {judge}") or {}
        fields["labeller"] = {name: value for name, value in options.items() if value is not None} | {"labeller": judge}
    return fields


def _insert(connection: sa.Connection, table: sa.Table, rows: Sequence[Json]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
