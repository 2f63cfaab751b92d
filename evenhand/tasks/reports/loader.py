"""Read a run from storage into the plain data that `evenhand.analysis` takes. No report reads labels any other way."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from evenhand.analysis.caveats import Noted, RaterLeftOut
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
from evenhand.core.statistics.blind_sample import UNGRADED, Strata
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.storage.labels import HumanLabel
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import with_coarser_labels
from evenhand.storage.stored_images import StoredImages
from evenhand.storage.strata import StoredStrata, sampled_as
from evenhand.storage.workspace import Workspace


def load_run(workspace: Workspace, run: RunRecord) -> RunData:
    """A run's images and labels as they are now, with its people wherever everyone counts.

    It is the same object until they change, so whatever was computed from it stays in the cache.
    """
    return load_as_read(workspace, workspace.runs.get(run.id))


def load_as_read(workspace: Workspace, run: RunRecord, of_people: bool = False) -> RunData:
    """Like `load_run`, for a run that has only just been read."""
    outline = workspace.cache.call(
        ("outline", run.id, of_people), _read_outline, workspace, run.id, of_people, run.version
    )
    people = load_as_read(workspace, run, of_people=True) if outline.counts_everyone else None
    # A rater's label does not raise the run's version, so these are read every time.
    human = with_coarser_labels(workspace, run.study_id, workspace.labels.human(run.id, of_people))
    return workspace.cache.call(("run", run.id, of_people), _run_data, workspace, run, outline, human, people)


def _run_data(
    workspace: Workspace, run: RunRecord, outline: Outline, human: Sequence[HumanLabel], people: RunData | None
) -> RunData:
    def machine_labels(labeller: str, attribute: str) -> MachineLabels:
        slot = "machine labels", run.id, outline.of_people, labeller, attribute
        return workspace.cache.call(slot, _read_machine_labels, workspace, run.id, outline, labeller, attribute)

    # A labeller that worked on the run before everyone counted has not seen its people.
    of_people = workspace.labels.labellers_of_people(run.id) if outline.of_people else None
    labellers = {}
    for id, done in run.state.labellings.items():
        if names := [name for name in done.definitions if of_people is None or (id, name) in of_people]:
            labellers[id] = LabellerInfo(done.labeller, {name: done.records.get(name) for name in names}, done.revision)
    short_names = {name: id for name, id in run.labellers.items() if id in labellers}
    found = people if people and len(people.ids) else None
    return RunData(run.id, outline, human, machine_labels, labellers, short_names, found)


def _read_outline(workspace: Workspace, run_id: int, of_people: bool, version: int) -> Outline:
    """The slow part to read. It is the same for as long as the run has this `version`."""
    # Prompts are stored before their images, so in this order no image lacks its prompt.
    stored = workspace.subjects.columns(run_id, of_people)
    run, prompts = workspace.runs.get(run_id), workspace.runs.prompts(run_id)
    return Outline(
        prompts=[Prompt(prompt.text, prompt.reading, run.scope) for prompt in prompts],
        ids=np.array(stored.ids, dtype=int),
        prompt_of=np.searchsorted([prompt.id for prompt in prompts], stored.prompt_ids),
        blocked=np.array(stored.blocked, dtype=bool),
        refused=np.array(stored.refused, dtype=bool),
        arrival=np.unique(np.array(stored.arrival, dtype=int), return_inverse=True)[1],
        asked=Factor.of_json(stored.asked),
        others=Factor.of_json(stored.others),
        counts_everyone=frozenset(() if of_people else run.counts_everyone(prompts)),
        places=_read_places(workspace, run_id, stored.ids) if of_people else None,
        strata=_read_strata(workspace, run_id, of_people, stored.ids),
    )


def _read_strata(workspace: Workspace, run_id: int, of_people: bool, ids: Sequence[int]) -> dict[str, Strata]:
    stored: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
    for subject, attribute, doubt, pace in StoredStrata(workspace.database).of_run(run_id, of_people):
        stored[attribute][subject] = doubt, pace
    found = {
        name: Strata(*np.array([own.get(id, (UNGRADED, 0)) for id in ids], dtype=int).reshape(-1, 2).T)
        for name, own in stored.items()
    }
    return found | {name: found[sampled_as(name)] for name in BUILT_IN if sampled_as(name) in found}


def _read_places(workspace: Workspace, run_id: int, ids: Sequence[int]) -> Places:
    stored = workspace.subjects.boxes(run_id)
    found = [stored.get(person, (0, None)) for person in ids]  # one may have been deleted a moment ago
    boxes = np.array([box or [np.nan] * 4 for _, box in found]).reshape(-1, 4)
    return Places(np.unique([image for image, _ in found], return_inverse=True)[1], boxes)


def _read_machine_labels(
    workspace: Workspace, run_id: int, outline: Outline, labeller: str, attribute: str
) -> MachineLabels:
    """They are the same for as long as the `outline` is, since a machine's label raises the run's version."""
    row_of = outline.row_of
    stored = [
        row for row in workspace.labels.machine(run_id, outline.of_people, labeller, attribute) if row[0] in row_of
    ]
    rows = np.array([row_of[row[0]] for row in stored], dtype=int)
    monk, doubts = np.array([row[2] or 0 for row in stored], int), np.array([row[3] or "" for row in stored], str)
    return MachineLabels(rows, Factor.of([row[1] for row in stored]), monk, doubts)


def load_facts(workspace: Workspace, run: RunRecord, data: RunData, study: str) -> RunFacts:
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
    cap = run.state.settling.cap if run.state.settling else settings.n if settings else None
    return RunFacts(
        header,
        per_prompt=cap if not run.complete else None,
        deleted=run.state.deleted,
        people_deleted=workspace.subjects.count_deleted_people(run.id) if data.outline.counts_everyone else 0,
        noted=tuple(Noted(kind="job", text=text) for text in run.state.notes.values()),
        left_out=tuple(
            RaterLeftOut(rater=rater, reason=reason, labels=labels)
            for rater, reason, labels in workspace.labels.left_out(run.id)
        ),
    )


def load_times(workspace: Workspace, data: RunData) -> np.ndarray:
    """When each image was made, or NaN where its import did not say."""
    times = workspace.subjects.times(data.key)
    return np.array([times.get(id) or np.nan for id in data.ids.tolist()], dtype=float)


def load_seeds(workspace: Workspace, run: RunRecord, data: RunData) -> np.ndarray:
    """Each image's seed, or 0 where seeds do not say which image it is."""
    seeds = workspace.subjects.seeds(run.id) if run.has_seeds else {}
    return np.array([seeds.get(id) or 0 for id in data.ids.tolist()])


def load_details(workspace: Workspace, data: RunData) -> dict[int, ImageDetails]:
    """By the id of each image or person. A person is named as IMAGE#NUMBER."""
    has_seeds = workspace.runs.get(data.key).has_seeds
    return {
        subject.id: ImageDetails(
            subject.name, image.sent, image.seed if has_seeds else None, image.revised, image.refusal
        )
        for subject in workspace.subjects.of_run(data.key, data.outline.of_people)
        for image in [subject.image]
    }


def load_scores(workspace: Workspace, data: RunData, labeller: str, attribute: str) -> dict[int, dict[str, float]]:
    """By the id of each image or person, the probability that a labeller gave to each group."""
    return workspace.labels.probabilities(data.key, data.outline.of_people, labeller, attribute)


def load_embeddings(workspace: Workspace, data: RunData, encoder: str) -> dict[int, np.ndarray]:
    """By image id, those that are stored."""
    return StoredImages(workspace).embeddings(encoder, data.ids.tolist())


def embeddings_version(workspace: Workspace, data: RunData, encoder: str) -> int:
    """Changes whenever an image of the run gets an embedding, which does not raise the run's version."""
    return len(StoredImages(workspace).without_embedding(data.key, encoder))
