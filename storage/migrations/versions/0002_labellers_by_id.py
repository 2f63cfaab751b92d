"""Labels are stored by their labeller's id, people's boxes are kept, and each import into a run is told apart."""

from collections import defaultdict
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SIGLIP = "google/siglip-base-patch16-224"
_OLD_ENCODERS = ("ViT-B-32:laion2b_s34b_b79k", "ViT-L-14-quickgelu:openai")
_NEW_DOWNLOADS = {5.8: 5.2, 7.2: 5.5, 15.6: 13.9}
_OLD_CONFIDENCE = 0.6
_GROUPS = {"gender": ("female", "male"), "skin_tone": ("light", "medium", "dark")}
# The practice CLIP with format 1's captions, against pixels.
_PRACTICE_RECORDS = {
    "gender": {
        "measured_on": "1,600 images by the practice models, against pixels",
        "counts": {"excluded": {"excluded": 64}, "female": {"female": 734}, "male": {"male": 802}},
        "same_model": True,
    },
    "skin_tone": {
        "measured_on": "1,600 images by the practice models, against pixels",
        "counts": {
            "dark": {"dark": 614, "medium": 1},
            "excluded": {"excluded": 64},
            "light": {"light": 425},
            "medium": {"medium": 496},
        },
        "same_model": True,
    },
}


def upgrade() -> None:
    op.add_column("machine_labels", sa.Column("monk", sa.Integer(), nullable=True))
    op.add_column("images", sa.Column("arrival", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "sightings",
        sa.Column("image_id", sa.Integer(), nullable=False),
        sa.Column("detector", sa.Text(), nullable=False),
        sa.Column("people", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name=op.f("fk_sightings_image_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("image_id", "detector", name=op.f("pk_sightings")),
    )
    connection, metadata = op.get_bind(), sa.MetaData()
    metadata.reflect(connection)
    tables = metadata.tables
    _number_the_imports(connection, tables)
    _rename_labellers(connection, tables)
    for name, column in (("studies", "setup"), ("runs", "settings"), ("jobs", "request")):
        table = tables[name]
        for key, value in connection.execute(sa.select(table.c.id, table.c[column])).all():
            connection.execute(table.update().where(table.c.id == key).values({column: _with_new_defaults(value)}))
    # Encoders in transformers' format were read at their first token, which is wrong for some. These are only a cache.
    encoder = tables["embeddings"].c.encoder
    connection.execute(tables["embeddings"].delete().where(encoder != "practice", ~encoder.contains(":")))


def _number_the_imports(connection: sa.Connection, tables: Any) -> None:
    """Each import's job remembers how many images it added."""
    jobs, memory, runs, studies, images = (tables[name] for name in ("jobs", "memory", "runs", "studies", "images"))
    outcomes = jobs.join(memory, (memory.c.kind == "import") & (memory.c.key == jobs.c.id))
    imports = sa.select(jobs.c.request, memory.c.value).select_from(outcomes).order_by(jobs.c.created)
    stored: dict[int | None, int] = defaultdict(int)
    for request, outcome in connection.execute(imports).all():
        study, name = (" ".join(request[field].split()) for field in ("study", "name"))
        run = connection.scalar(
            sa.select(runs.c.id).join(studies).where(studies.c.name == study, runs.c.key == f"import {name}")
        )
        later = (images.c.run_id == run) & (images.c.position >= stored[run])
        connection.execute(images.update().where(later).values(arrival=stored[run]))
        stored[run] += outcome["added"]


def _rename_labellers(connection: sa.Connection, tables: Any) -> None:
    runs, images, labels, memory = (tables[name] for name in ("runs", "images", "machine_labels", "memory"))
    edited = set(connection.scalars(sa.select(memory.c.key).where(memory.c.kind == "attribute")))
    for run in connection.execute(sa.select(runs)).all():
        facts, labellings = dict(run.facts), {}
        latest, practice = (
            facts.pop("labeller", None),
            (run.settings.get("models") or {}).get("image_model") == "practice",
        )
        for kind, old in sorted(facts.get("labellings", {}).items(), key=lambda entry: entry[0] == latest):
            own = (labels.c.labeller == kind) & labels.c.image_id.in_(sa.select(images.c.id).filter_by(run_id=run.id))
            values = defaultdict(set)
            for attribute, value in connection.execute(
                sa.select(labels.c.attribute, labels.c.value).where(own).distinct()
            ):
                values[attribute].add(value)
            name, labeller = _identified(old)
            connection.execute(labels.update().where(own).values(labeller=name))
            records = {}
            if practice and kind == "pixels":
                records = {attribute: _exact(attribute, seen) for attribute, seen in values.items()}
            elif practice and (kind, old["encoder"]) == ("clip", "practice"):
                records = {name: record for name, record in _PRACTICE_RECORDS.items() if name not in edited}
            labellings[name] = {"labeller": labeller, "definitions": dict.fromkeys(values, ""), "records": records}
        connection.execute(runs.update().where(runs.c.id == run.id).values(facts=facts | {"labellings": labellings}))


def _identified(old: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A labeller's id and options. Format 1 had no detector."""
    if old["labeller"] == "pixels":
        return "pixels", {"labeller": "pixels"}
    options = {"confidence": old["confidence"], "detector": "none"}
    return f"{old['labeller']}:{old['encoder']}?{urlencode(options)}", old | options


def _exact(attribute: str, seen: set[str]) -> dict[str, Any]:
    groups = _GROUPS.get(attribute) or sorted(seen - {"no_person", "several_people", "unclear"})
    return {"measured_on": "", "counts": {name: {name: 10_000} for name in (*groups, "excluded")}, "same_model": True}


def _with_new_defaults(value: Any) -> Any:
    """Wherever stored settings name an old default of the labeller, they now name the new one."""
    if isinstance(value, list):
        return [_with_new_defaults(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"labeller", "encoder", "confidence"} and isinstance(value["confidence"], float):
        if value["labeller"] == "pixels":
            return {"labeller": "pixels"}
        return value | {"confidence": None} if value["confidence"] == _OLD_CONFIDENCE else value
    if "image_model" in value and value.get("clip") in _OLD_ENCODERS:
        return value | {"clip": _SIGLIP, "download_gb": _NEW_DOWNLOADS.get(value["download_gb"])}
    return {key: _with_new_defaults(item) for key, item in value.items()}
