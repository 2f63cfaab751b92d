"""Read a run from storage into the plain data that `evenhand.analysis` takes. No report reads labels any other way."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from evenhand.analysis.caveats import Noted
from evenhand.analysis.results import RunHeader
from evenhand.analysis.run import RunFacts
from evenhand.analysis.run_data import (
    Factor,
    ImageDetails,
    LabellerInfo,
    MachineLabels,
    Outline,
    Places,
    Prompt,
    RunData,
)
from evenhand.storage.records import RunRecord
from evenhand.storage.stored_images import StoredImages
from evenhand.storage.workspace import Workspace


def load_run(workspace: Workspace, run: RunRecord) -> RunData:
    """A run's images and labels as they are now, with its people wherever everyone counts.

    It is the same object until they change, so whatever was computed from it stays in the cache.
    """
    run = workspace.runs.get(run.id)
    outline = workspace.cache.call(("outline", run.id), _read_outline, workspace, run.id, run.version)
    found = workspace.runs.people_of(run) if outline.counts_everyone else None
    people = load_run(workspace, found) if found else None
    # A rater's label does not raise the run's version, so these are read every time.
    human = [row[:5] for row in workspace.labels.human(run.id)]
    return workspace.cache.call(("run", run.id), _run_data, workspace, run, outline, human, people)


def _run_data(
    workspace: Workspace,
    run: RunRecord,
    outline: Outline,
    human: Sequence[tuple[int, str, str, str, bool]],
    people: RunData | None,
) -> RunData:
    def machine_labels(labeller: str, attribute: str) -> MachineLabels:
        slot = "machine labels", run.id, labeller, attribute
        return workspace.cache.call(slot, _read_machine_labels, workspace, run.id, outline, labeller, attribute)

    labellers = {
        id: LabellerInfo(each.labeller, {name: each.records.get(name) for name in each.definitions})
        for id, each in run.state.labellings.items()
    }
    return RunData(run.id, outline, human, machine_labels, labellers, run.labellers, people)


def _read_outline(workspace: Workspace, run_id: int, version: int) -> Outline:
    """The slow part to read. It is the same for as long as the run has this `version`."""
    # Prompts are stored before their images, so in this order no image lacks its prompt.
    ids, prompt_ids, asked, blocked, arrivals, refused = workspace.images.outline(run_id)
    run, prompts, ways_of_asking = workspace.runs.get(run_id), workspace.runs.prompts(run_id), _factor(asked)
    return Outline(
        prompts=[Prompt(prompt.text, prompt.reading) for prompt in prompts],
        ids=np.array(ids, dtype=int),
        prompt_of=np.searchsorted([prompt.id for prompt in prompts], prompt_ids),
        blocked=np.array(blocked, dtype=bool),
        refused=np.array(refused, dtype=bool),
        arrival=np.unique(np.array(arrivals, dtype=int), return_inverse=True)[1],
        asked=Factor(list(map(json.loads, ways_of_asking.levels)), ways_of_asking.codes),
        counts_everyone=frozenset(run.counts_everyone(prompts)),
        places=_read_places(workspace, run_id, ids) if run.number < 0 else None,
    )


def _read_places(workspace: Workspace, run_id: int, ids: Sequence[int]) -> Places:
    stored = {row.id: row.steering for row in workspace.images.columns(run_id, "id", "steering")}
    found = [stored[person] for person in ids]
    boxes = np.array([each["box"] or [np.nan] * 4 for each in found]).reshape(-1, 4)
    return Places(np.unique([each["image"] for each in found], return_inverse=True)[1], boxes)


def _read_machine_labels(
    workspace: Workspace, run_id: int, outline: Outline, labeller: str, attribute: str
) -> MachineLabels:
    """They are the same for as long as the `outline` is, since a machine's label raises the run's version."""
    row_of = outline.row_of
    stored = [row for row in workspace.labels.machine(run_id, labeller, attribute) if row[0] in row_of]
    rows = np.array([row_of[row[0]] for row in stored], dtype=int)
    return MachineLabels(rows, _factor([row[1] for row in stored]), np.array([row[2] or 0 for row in stored], int))


def _factor(values: Sequence[str]) -> Factor[str]:
    places = {value: i for i, value in enumerate(dict.fromkeys(values))}
    return Factor(list(places), np.fromiter(map(places.__getitem__, values), int, len(values)))


def load_facts(run: RunRecord, study: str) -> RunFacts:
    """What a report says of a run besides its labels."""
    settings = run.settings
    header = RunHeader(
        study=study,
        run=run.number,
        title=run.title,
        method=settings.method.method if settings else "imported",
        method_title=settings.method.title if settings else "Imported images",
        status="complete" if run.complete else "stopped",
        created=datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds"),
        models=run.source,
        weights=run.state.weights,
        seed=settings.seed if settings and run.has_seeds else None,
        versions=run.state.versions,
    )
    return RunFacts(
        header,
        per_prompt=settings.n if settings and not run.complete else None,
        deleted=run.state.deleted,
        noted=tuple(Noted(kind="job", text=text) for text in run.state.notes.values()),
    )


def load_times(workspace: Workspace, data: RunData) -> np.ndarray:
    """When each image was made, or NaN where its import did not say."""
    times = dict(map(tuple, workspace.images.columns(data.key, "id", "time")))
    return np.array([times.get(id) or np.nan for id in data.ids.tolist()], dtype=float)


def load_seeds(workspace: Workspace, run: RunRecord, data: RunData) -> np.ndarray:
    """Each image's seed, or 0 where seeds do not say which image it is."""
    seeds = dict(map(tuple, workspace.images.columns(run.id, "id", "seed"))) if run.has_seeds else {}
    return np.array([seeds.get(id) or 0 for id in data.ids.tolist()])


def load_details(workspace: Workspace, data: RunData) -> dict[int, ImageDetails]:
    """By the id of each image or person. A person is named as IMAGE#NUMBER."""
    has_seeds = workspace.runs.get(data.key).has_seeds
    return {
        row.id: ImageDetails(row.name, row.sent, row.seed if has_seeds else None, row.revised, row.refusal)
        for row in workspace.images.columns(data.key, "id", "name", "sent", "seed", "revised", "refusal")
    }


def load_scores(workspace: Workspace, data: RunData, labeller: str, attribute: str) -> dict[int, dict[str, float]]:
    """By the id of each image or person, the probability that a labeller gave to each group."""
    return workspace.labels.probabilities(data.key, labeller, attribute)


def load_embeddings(workspace: Workspace, data: RunData, encoder: str) -> dict[int, np.ndarray]:
    """By image id, those that are stored."""
    return StoredImages(workspace).embeddings(encoder, data.ids.tolist())


def embeddings_version(workspace: Workspace, data: RunData, encoder: str) -> int:
    """Changes whenever an image of the run gets an embedding, which does not raise the run's version."""
    return len(workspace.labels.without_embedding(data.key, encoder))
