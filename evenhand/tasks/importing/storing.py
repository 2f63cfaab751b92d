"""Store the images of an import, wherever they came from, and say what became of each."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from filelock import FileLock

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.image_folders import Listed
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.prompts.reading import Reading
from evenhand.core.record import Record
from evenhand.core.text import counted
from evenhand.render.live import log_note
from evenhand.storage.images import ImageRow, NewImage
from evenhand.storage.records import Logged, RunRecord, RunState, StudyPrompt
from evenhand.storage.setups import add_to_set, each_once
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing.matching import DEFAULT_RUN, Offered, already_there, digest_of, run_key
from evenhand.tasks.labelling.by_machine import label_runs
from evenhand.tasks.readings import read_if_possible

_AT_ONCE, _MOST_RUNS, _NAMES_SHOWN = 64, 500, 20
_COPY = "It is an exact copy of another image of its prompt."


class Imported(Record):
    """What an import did.

    Attributes:
        added: How many images are new.
        already_there: The files that the study had, and that were left as they were.
        other_prompt: Those of them that are stored under another prompt than this import gave.
        corrected: The files whose stored prompt was replaced.
        restored: The files whose stored copy was lost or damaged, and was put back.
        skipped: The reason for each file that could not be used.
        notes: What else was or was not read.
    """

    added: int
    already_there: list[str]
    other_prompt: list[str] = []
    corrected: list[str] = []
    restored: list[str] = []
    skipped: dict[str, str]
    notes: list[str] = []

    @property
    def summary(self) -> str:
        """What happened, in counts."""
        said = [f"Added {counted(self.added, 'image')}." if self.added else "No image was added."]
        if self.already_there:
            said.append(f"The study had {len(self.already_there):,} already.")
        if self.other_prompt:
            said.append(
                f"It keeps {len(self.other_prompt):,} of those under another prompt, unless you ask to replace prompts "
                "(--replace-prompts)."
            )
        if self.corrected:
            said.append(f"Replaced the prompt of {counted(len(self.corrected), 'image')}.")
        if self.restored:
            said.append(f"Put back {counted(len(self.restored), 'lost or damaged file')}. Label the study again.")
        if self.skipped:
            said.append(f"Skipped {counted(len(self.skipped), 'file')}.")
        return " ".join(said)

    @property
    def lines(self) -> list[str]:
        """The summary, the notes, and why each file was skipped."""
        lines, by_reason = [self.summary, *self.notes], defaultdict(list)
        for name, reason in self.skipped.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            alike = [f"{names[0]} and {len(names) - 1:,} more"] if len(names) > _NAMES_SHOWN else names
            lines += [f"{name}: {reason}" for name in alike]
        return lines


class Import(Record):
    """What every import is told.

    `prompt` is for the images that have none of their own. Imports with one `name` go into one run, and `pool` is the
    name of a set that the prompts join. Without `replace_prompts`, an image that is there keeps its prompt.
    """

    study: int
    prompt: str | None = None
    name: str = DEFAULT_RUN
    labeller: AnyLabeller | None = None
    pool: str | None = None
    replace_prompts: bool = False

    @classmethod
    def remark_on(cls, result: Any) -> str:
        outcome = Imported.model_construct(**result)  # a status is read every second, and may list 200,000 names
        as_asked = outcome.added and not (outcome.skipped or outcome.other_prompt or outcome.restored)
        return "" if as_asked else outcome.summary


def store(
    workspace: Workspace,
    job: str,
    request: Import,
    offered: Sequence[Offered],
    skipped: Mapping[str, str],
    origin: str | None,
) -> Steps[tuple[Imported, dict[str, int]]]:
    """Add the images that are new. Returns the outcome, and the id of each file's main subject by its name.

    `origin` is the name of the folder or dataset that they are from. Their runs are incomplete until `complete_runs`.
    """
    offered, copies = _without_copies(offered)
    limits.at_most(len({each.run for each in offered}), _MOST_RUNS, "runs in one import")
    # One import at a time, from looking at what is there until the last row is written.
    with FileLock(workspace.home / ".import.lock", thread_local=False):
        stored = yield from already_there(workspace, request.study, offered, origin)
        old = [(each, stored[each.name]) for each in offered if each.name in stored]
        new = [each for each in offered if each.name not in stored]
        differing = [(each, row) for each, row in old if row.prompt != each.prompt]
        replaced = differing if request.replace_prompts else []
        incoming = [*new, *(each for each, _ in replaced)]
        study = workspace.studies.get(request.study)
        readings, unread = yield from read_if_possible(workspace, [each.prompt for each in incoming], study)
        _replace_prompts(workspace, replaced, readings)
        restored = [each.name for each, row in old if _restore_file(workspace, each, row)]
        for run in map(workspace.runs.get, {row.run_id for _, row in old}):
            if not run.complete:  # this import finishes what an earlier one began
                workspace.runs.start(run.id, job)
        by_run = defaultdict(list)
        for each in new:
            by_run[each.run].append(each)
        for title, own in by_run.items():
            run = _start_run(workspace, job, request.study, title)
            workspace.runs.add_prompts(run.id, {each.prompt: readings[each.prompt] for each in own})
            workspace.runs.note(run, "unread", unread)
            stored |= yield from _copy(workspace, run, own, origin)

    corrected = [each.name for each, _ in replaced]
    changed = {*corrected, *restored}
    prompts = [each.prompt if request.replace_prompts else stored[each.name].prompt for each in offered]
    _add_to_study(workspace, request, list(dict.fromkeys(prompts)))
    outcome = Imported(
        added=len(new),
        already_there=[each.name for each, _ in old if each.name not in changed],
        other_prompt=[each.name for each, _ in differing if each.name not in changed],
        corrected=corrected,
        restored=restored,
        skipped={**skipped, **dict.fromkeys(copies, _COPY)},
    )
    subjects = workspace.subjects.main_ids([row.id for row in stored.values()])
    return outcome, {name: subjects[row.id] for name, row in stored.items()}


def complete_runs(workspace: Workspace, job: str, request: Import) -> Steps[None]:
    """Label the job's new images, if that was asked for, and mark their runs complete."""
    for run in workspace.runs.of_study(request.study):
        if run.job == job and not run.complete:
            if request.labeller:
                yield from label_runs(workspace, [run], request.labeller, only_new=True)
            workspace.runs.finish(run.id)


def _without_copies(offered: Sequence[Offered]) -> tuple[list[Offered], list[str]]:
    """The first of the files with one content, prompt and run, and the names of the others."""
    first: dict[tuple[str, str, str], Offered] = {}
    copies = [each.name for each in offered if first.setdefault((each.digest, each.prompt, each.run), each) is not each]
    return list(first.values()), copies


def _start_run(workspace: Workspace, job: str, study: int, title: str) -> RunRecord:
    """The imported run with this title, or else a new one."""
    imported = (run for run in workspace.runs.of_study(study) if run.is_imported)
    key = next((run.key for run in imported if limits.name_key(run.title) == limits.name_key(title)), None)
    run = workspace.runs.ensure(study, key or run_key(job, title), title, None, RunState())
    workspace.runs.start(run.id, job)
    return workspace.runs.get(run.id)


def _add_to_study(workspace: Workspace, request: Import, prompts: Sequence[str]) -> None:
    """So that each prompt can be given a target of its own."""
    if request.pool:
        add_to_set(workspace, request.study, request.pool, prompts)
    added = [StudyPrompt(text=text) for text in prompts]
    workspace.studies.change_setup(request.study, lambda setup: {"prompts": each_once([*setup.prompts, *added])})


def _replace_prompts(
    workspace: Workspace, images: Sequence[tuple[Offered, ImageRow]], readings: Mapping[str, Reading | None]
) -> None:
    """Move stored images, with their labels, to the prompts that they are now offered with."""
    by_run: dict[int, dict[int, str]] = defaultdict(dict)
    for offered, row in images:
        by_run[row.run_id][row.id] = offered.prompt
    for run_id, prompts in by_run.items():
        workspace.runs.add_prompts(run_id, {text: readings[text] for text in prompts.values()})
        workspace.images.set_prompts(run_id, prompts)


def _restore_file(workspace: Workspace, offered: Offered, row: ImageRow) -> bool:
    """Put back a stored file if it is lost or damaged, and return whether it was."""
    if digest_of(row.name, workspace.files.content(row.file), row.blocked) == row.digest:
        return False
    content = _content(offered)
    file = workspace.files.save(workspace.runs.get(row.run_id).folder, row.position, content, offered.suffix)
    digest = digest_of(row.name, content, row.blocked)
    workspace.images.set_files(row.run_id, {row.id: (file, digest)})
    return True


def _copy(
    workspace: Workspace, run: RunRecord, new: Sequence[Offered], origin: str | None
) -> Steps[dict[str, ImageRow]]:
    arrival, prompt_ids = workspace.images.next_position(run.id), workspace.images.prompt_ids(run.id)
    limits.at_most(workspace.images.counts(run.id)[1] + len(new), limits.IMAGES_PER_RUN, "images in one run")
    for done, chunk in chunks(new, _AT_ONCE):
        yield Progress("Copying the images", done, len(new))
        rows = [
            NewImage(
                position=position,
                arrival=arrival,
                origin=origin,
                name=each.name,
                file=workspace.files.save(run.folder, position, _content(each), each.suffix),
                digest=each.digest,
                blocked=each.blacked_out,
                prompt=each.prompt,
                sent=each.listed.sent or each.prompt,
                asked=each.listed.asked,
                others=each.listed.others,
                time=each.listed.time,
            )
            for position, each in enumerate(chunk, arrival + done)
        ]
        workspace.images.add(run.id, rows, prompt_ids)
        if logged := [each.listed for each in chunk if each.listed.recipe is not None]:
            workspace.runs.change_state(run.id, partial(_with_logged, logged))
    return {row.name: row for row in workspace.images.of_run(run.id, arrival)}


def _with_logged(images: Sequence[Listed], state: RunState) -> dict[str, object]:
    """Add images from a recipe's log to a run's count of them, and have its report say what was left alone."""
    old = state.logged or Logged()
    logged = Logged(
        recipes=tuple(dict.fromkeys([*old.recipes, *(each.recipe for each in images if each.recipe)])),
        images=old.images + len(images),
        left_alone=Counter(old.left_alone) + Counter(each.reason for each in images if each.reason),
    )
    return {"logged": logged, "notes": state.notes | {"logged": log_note(**dict(logged))}}


def _content(offered: Offered) -> bytes:
    """The bytes that were checked. Comparing their digest is much quicker than decoding them again."""
    content = offered.file.read_bytes()
    if digest_of(offered.name, content, offered.blacked_out) != offered.digest:
        raise BadInput(f"{offered.name} changed while it was being imported. Import again.")
    return content
