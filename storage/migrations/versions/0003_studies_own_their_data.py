"""Studies own their attributes and prompts, runs name their source and method, and DBOS alone keeps the jobs."""

import hashlib
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Json = dict[str, Any]
_FITTED_ON_IMAGES = ("adaptive", "direction", "direction+projection")
_KINDS = {
    "Audit": "audit",
    "Compare": "compare",
    "DraftPrompts": "draft",
    "Explain": "explain",
    "ImportImages": "import",
    "LabelStudy": "label",
    "LearnDirection": "direction",
    "Tune": "tune",
}


def upgrade() -> None:
    op.alter_column("runs", "facts", new_column_name="state")
    op.add_column("runs", sa.Column("job", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("complete", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("version", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("images", sa.Column("refusal", sa.Text(), nullable=True))
    op.add_column("images", sa.Column("revised", sa.Text(), nullable=True))
    op.add_column("images", sa.Column("origin", sa.Text(), nullable=True))
    op.add_column("images", sa.Column("time", sa.Double(), nullable=True))
    op.add_column("studies", sa.Column("last_run", sa.Integer(), nullable=False, server_default="0"))
    connection, metadata = op.get_bind(), sa.MetaData()
    metadata.reflect(connection)
    tables = metadata.tables
    unfinished = _hand_over_jobs(connection, tables)
    _upgrade_studies(connection, tables)
    _upgrade_runs(connection, tables, unfinished)
    _upgrade_memory(connection, tables["memory"])
    findings = tables["findings"]
    for row in connection.execute(sa.select(findings).where(findings.c.kind == "explanation")).all():
        connection.execute(findings.update().where(findings.c.id == row.id).values(data=_with_source(row.data)))
    # A digest no longer covers the prompt. The next import computes it again from the file.
    connection.execute(tables["images"].update().where(tables["images"].c.digest.is_not(None)).values(digest=None))
    op.drop_table("jobs")


def _key(prompt: str) -> str:
    return " ".join(prompt.casefold().split()).removesuffix(".").rstrip()


def _remember(connection: sa.Connection, memory: sa.Table, kind: str, key: str, value: Any) -> None:
    digest = hashlib.sha256(key.encode()).hexdigest()
    connection.execute(memory.delete().where(memory.c.kind == kind, memory.c.digest == digest))
    connection.execute(memory.insert().values(kind=kind, digest=digest, key=key, value=value))


def _with_source(fields: Json) -> Json:
    """Every image model of the earlier formats was a diffusers one."""
    source = fields.get("models") and {"source": "diffusers"} | fields["models"]
    return {name: value for name, value in fields.items() if name != "models"} | {"source": source}


def _settings(old: Json) -> Json | None:
    if old["method"] == "imported":
        return None
    options = {name: old[name] for name in ("steer_by", "steer_with") if old["method"] == "adaptive"}
    kept = {name: old[name] for name in ("n", "seed", "adapter", "models")}
    return _with_source(kept) | {"method": {"method": old["method"]} | options, "targets": old["aim"]}


def _upgrade_studies(connection: sa.Connection, tables: Any) -> None:
    studies, runs, prompts, memory = (tables[name] for name in ("studies", "runs", "prompts", "memory"))
    attributes = {row.key: row.value for row in connection.execute(memory.select().filter_by(kind="attribute"))}
    for study in connection.execute(studies.select()).all():
        old, own_runs = study.setup, runs.c.study_id == study.id
        last_run = connection.scalar(sa.select(sa.func.max(runs.c.number)).where(own_runs)) or 0
        drawn = connection.execute(
            sa.select(prompts.c.text, runs.c.number).join(runs).where(own_runs).order_by(prompts.c.id)
        ).all()
        setup = _with_source({name: old.get(name) for name in ("models", "adapter", "labeller")})
        setup |= {"attributes": attributes, "target": old.get("aim", {}).get("target")}
        setup["prompts"] = _study_prompts(old, [row.text for row in drawn], [t for t, n in drawn if n == last_run])
        connection.execute(studies.update().where(studies.c.id == study.id).values(setup=setup, last_run=last_run))


def _study_prompts(old: Json, ever_drawn: list[str], last_drawn: list[str]) -> list[Json] | None:
    """The listed prompts with their targets, and any other prompt with images and a target of its own."""
    targets = {_key(text): target for text, target in old.get("aim", {}).get("prompt_targets", {}).items()}
    if "prompts" not in old and not targets:
        return None
    texts: dict[str, str] = {}
    for text in (*old.get("prompts", last_drawn), *(text for text in ever_drawn if _key(text) in targets)):
        texts.setdefault(_key(text), text)
    return [{"text": text, "target": targets.get(key)} for key, text in texts.items()]


def _upgrade_runs(connection: sa.Connection, tables: Any, unfinished: set[str]) -> None:
    runs, prompts, images = (tables[name] for name in ("runs", "prompts", "images"))
    rows = connection.execute(runs.select()).all()
    numbers = {(run.study_id, run.key): run.number for run in rows}
    for run in rows:
        old, state = run.settings, dict(run.state)
        learned = {name: state.pop(name, {}) for name in ("responses", "pushes")}
        fitted = bool(learned["responses"]) or old["method"] not in _FITTED_ON_IMAGES
        state["policy"] = learned | {"fitted": fitted, "adapter": old["adapter"] if old["method"] == "tuned" else None}
        state["baseline"] = numbers.get((run.study_id, state.get("baseline")))
        planned, stored = (
            connection.scalar(sa.select(sa.func.count(column)).where(column.table.c.run_id == run.id))
            for column in (prompts.c.id, images.c.file)
        )
        complete = old["method"] == "imported" or (fitted and stored >= planned * old["n"])
        job = next((job for job in unfinished if run.key.startswith(job)), None)
        values = {"settings": _settings(old), "state": state, "complete": complete, "job": job}
        connection.execute(runs.update().where(runs.c.id == run.id).values(**values))


def _upgrade_memory(connection: sa.Connection, memory: sa.Table) -> None:
    overrides = connection.execute(memory.select().filter_by(kind="override")).all()
    # The last three held jobs' results and a measured speed.
    connection.execute(memory.delete().where(memory.c.kind.in_(("override", "import", "direction", "speed"))))
    for row in overrides:
        _remember(connection, memory, "override", _key(row.key), {"prompt": row.key, "reading": row.value})


def _hand_over_jobs(connection: sa.Connection, tables: Any) -> set[str]:
    """DBOS has a database of its own, so unfinished jobs wait in `memory` until the queue is next opened."""
    jobs, studies = tables["jobs"], tables["studies"]

    def study_id(name: str) -> int:
        find = sa.select(studies.c.id).where(studies.c.name == " ".join(name.split()))
        if connection.scalar(find) is None:
            connection.execute(studies.insert().values(name=" ".join(name.split()), setup={}, used=time.time()))
        return connection.execute(find).scalar_one()

    def upgraded(request: Json) -> Json:
        new = _with_source(request) if "models" in request else dict(request)
        for name in ("audit", "feedback"):
            if new.get(name):
                new[name] = upgraded(new[name])
        if "settings" in new:
            new["settings"] = _settings(new["settings"])
        if "study" in new:
            new["study"] = study_id(new["study"])
        if "labelling" in new:
            new["labeller"] = new.pop("labelling")
        if "methods" in new:
            shared = request["audit"]["settings"]
            new["methods"] = [(_settings(shared | {"method": name}) or {})["method"] for name in new["methods"]]
        return new

    # A job that only timed the image model made nothing, and has no successor.
    wanted = jobs.c.state.not_in(("done", "dismissed")) & (jobs.c.kind != "TimeModels")
    unfinished = connection.execute(jobs.select().where(wanted)).all()
    for job in unfinished:
        waiting = {"kind": _KINDS[job.kind], "task": upgraded(job.request), "created": job.created}
        waiting["stopped"] = None if job.state in ("queued", "running") else job.message
        _remember(connection, tables["memory"], "job to queue", job.id, waiting)
    return {job.id for job in unfinished}
