"""Bring images made elsewhere into a study."""

import hashlib
import secrets
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.image_files import read_image_file
from evenhand.core.formats.image_folders import ImageFolder, Listed
from evenhand.core.formats.patterns import proposed_pattern
from evenhand.core.formats.zips import open_zip
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.prompts.reading import Reading
from evenhand.core.record import Record
from evenhand.core.text import counted
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord, RunState, StudyPrompt
from evenhand.storage.setups import add_to_set, each_once
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.by_machine import label_runs
from evenhand.tasks.labelling.people import follow_images
from evenhand.tasks.readings import read_if_possible
from evenhand.tasks.task import Cost, Task

DEFAULT_RUN = "imported"
_NO_PROMPT = "It has no prompt. Give a pattern, a metadata.csv (file_name,prompt), or one prompt for all."
_AT_ONCE, _MOST_RUNS, _LINES_SHOWN = 64, 500, 20


class Imported(Record):
    """What an import did. `corrected` images got a new prompt, `restored` ones their lost file, and `skipped` gives
    the reason for each file that could not be used."""

    added: int
    already_there: list[str]
    corrected: list[str] = []
    restored: list[str] = []
    skipped: dict[str, str]

    @property
    def lines(self) -> list[str]:
        there, skipped = len(self.already_there), len(self.skipped)
        lines = [f"Added {self.added:,} images; {there:,} were already there; {skipped:,} were skipped."]
        if self.corrected:
            lines.append(f"{len(self.corrected):,} that were there under another prompt now have this one.")
        if self.restored:
            lines.append(f"Put back {counted(len(self.restored), 'lost or damaged file')}. Label the study again.")
        by_reason = defaultdict(list)
        for name, reason in self.skipped.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            alike = [f"{names[0]} and {len(names) - 1:,} more"] if len(names) > _LINES_SHOWN else names
            lines += [f"{name}: {reason}" for name in alike]
        return lines


class Offered(NamedTuple):
    """A file that can be imported. `name` is relative to the folder, and `digest` is of its content."""

    name: str
    file: Path
    prompt: str
    digest: str
    listed: Listed


class ImportImages(Task[Imported]):
    """`prompt` is for the images that have none of their own. Imports with one `name` go into one run.

    A `pattern` may name the run instead. `metadata` is a table of prompts outside the folder, and `pool` the name of
    a set that the prompts join.
    """

    kind: str = "import"
    study: int
    folder: Path
    prompt: str | None = None
    name: str = DEFAULT_RUN
    labeller: AnyLabeller | None = None
    pattern: str | None = None
    metadata: Path | None = None
    pool: str | None = None
    result_type = Imported

    @property
    def title(self) -> str:
        return "Import images"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(kept=len(ImageFolder(self.folder).images))

    def steps(self, workspace: Workspace, job: str) -> Steps[Imported]:
        offered, skipped = yield from self._check()
        study = workspace.studies.get(self.study)
        read, unread = yield from read_if_possible(workspace, [each.prompt for each in offered], study)
        # One import at a time, from looking at what is there until the last row is written.
        with FileLock(workspace.home / ".import.lock", thread_local=False):
            matches = yield from _match(workspace, self.study, offered)
            new = [each for each in offered if each.name not in matches]
            corrected = _correct_prompts(workspace, offered, matches, read)
            restored = _restore_files(workspace, offered, matches)
            by_run = defaultdict(list)
            for each in new:
                by_run[each.listed.run or self.name].append(each)
            limits.at_most(len(by_run), _MOST_RUNS, "runs in one import")
            for title, own in by_run.items():
                run = self._run(workspace, job, title)
                workspace.runs.add_prompts(run.id, {e.prompt: read[e.prompt] for e in own})
                workspace.runs.note(run, "unread", unread)
                yield from _copy(workspace, run, own, None if self._is_an_upload(workspace) else self.folder.name)
        if self.pool:
            add_to_set(workspace, self.study, self.pool, list(read))
        self._add_to_setup(workspace, list(read))
        for run in filter(lambda run: run.job == job and not run.complete, workspace.runs.of_study(self.study)):
            if self.labeller:
                yield from label_runs(workspace, [run], self.labeller, only_new=True)
            workspace.runs.finish(run.id)
        if self._is_an_upload(workspace):
            shutil.rmtree(self.folder)
        changed = {*corrected, *restored}
        there = [name for name in matches if name not in changed]
        return Imported(added=len(new), already_there=[*there], corrected=corrected, restored=restored, skipped=skipped)

    def _is_an_upload(self, workspace: Workspace) -> bool:
        return self.folder.parent == workspace.home / "uploads"

    def _check(self) -> Steps[tuple[list[Offered], dict[str, str]]]:
        """The files that can be used, and the reason for each of the others."""
        folder, offered = ImageFolder(self.folder), []
        listed, skipped = folder.listed(self.pattern, self.metadata)
        for done, (name, known) in enumerate(listed.items()):
            yield Progress("Checking the images", done, len(listed))
            try:
                image = read_image_file(file := folder.images[name])
                if not (prompt := known.prompt or image.prompt or self.prompt):
                    raise BadInput(_NO_PROMPT)
                digest = _digest(name, image.content, image.blacked_out)
                offered.append(Offered(name, file, limits.checked_prompt(prompt), digest, known))
            except BadInput as error:
                skipped[name] = str(error)
        if not offered:
            proposed = proposed_pattern(folder.images)
            hint = f" The pattern {proposed} fits these folders." if proposed and proposed != self.pattern else ""
            raise BadInput("No image could be imported. {}: {}".format(*list(skipped.items())[-1]) + hint)
        return offered, skipped

    def _run(self, workspace: Workspace, job: str, name: str) -> RunRecord:
        title, runs = limits.checked_name(name, "run"), workspace.runs
        earlier = (run for run in workspace.runs.of_study(self.study) if not run.settings and run.title == title)
        row = runs.ensure(
            self.study,
            next((run.key for run in earlier), f"{job} import {title}"),
            title,
            None,
            RunState(),
        )
        runs.start(row.id, job)
        return workspace.runs.get(row.id)

    def _add_to_setup(self, workspace: Workspace, texts: Sequence[str]) -> None:
        """So that each can be given a target of its own. A study that lists no prompts shows its latest run's."""
        added = [StudyPrompt(text=text) for text in texts]
        workspace.studies.change_setup(
            self.study, lambda setup: {} if setup.prompts is None else {"prompts": each_once([*setup.prompts, *added])}
        )


def _digest(name: str, content: bytes, blacked_out: bool) -> str:
    """Every blackout has the same bytes, yet each is an image that the model refused, so its name counts too."""
    return hashlib.sha256(content + (name.encode() if blacked_out else b"")).hexdigest()


def _match(workspace: Workspace, study: int, offered: Sequence[Offered]) -> Steps[dict[str, ImageRow | None]]:
    """By name, the files that the study has already: each with its row, or with None if it repeats another file.

    A file is there if its content is, under the same prompt and in any run that a pattern names. Under another
    prompt it is the same image only if it has the same name too, and then
    the prompt is taken to be a correction.
    """
    by_digest: dict[str | None, list[ImageRow]] = defaultdict(list)
    titles = {run.id: run.title for run in workspace.runs.of_study(study)}
    for run in filter(lambda run: not run.settings, workspace.runs.of_study(study)):
        for row in (yield from _with_digests(workspace, run)):
            by_digest[row.digest].append(row)
    lost = {row.name: row for row in by_digest[None]}
    wanted = {(each.digest, each.prompt) for each in offered}
    matches: dict[str, ImageRow | None] = {}
    seen = set()
    for each in offered:
        copies = [
            row
            for row in by_digest[each.digest]
            if each.listed.run in (None, titles[row.run_id]) or row.name == each.name
        ]
        same = [row for row in copies if row.prompt == each.prompt]
        misfiled = [
            row
            for row in copies
            if PurePosixPath(row.name).name == PurePosixPath(each.name).name and (row.digest, row.prompt) not in wanted
        ]
        if (each.digest, each.prompt, each.listed.run) in seen:
            matches[each.name] = None
        elif found := next(iter(same + misfiled), lost.get(each.name)):
            matches[each.name] = found
            wanted.add((each.digest, found.prompt))
        seen.add((each.digest, each.prompt, each.listed.run))
    return matches


def _with_digests(workspace: Workspace, run: RunRecord) -> Steps[list[ImageRow]]:
    """A run's rows. Those from an earlier format get their digest from their file, unless that is lost."""
    rows, filled = workspace.images.of_run(run.id), []
    for i, row in enumerate(rows):
        if row.digest is None and workspace.files.is_intact(row.file):
            yield Progress("Checking the images that are there", i, len(rows))
            rows[i] = row._replace(digest=_digest(row.name, workspace.files.content(row.file), row.blocked))
            filled.append({"image": row.id, "digest": rows[i].digest})
    workspace.images.change(run.id, filled)
    return rows


def _correct_prompts(
    workspace: Workspace,
    offered: Sequence[Offered],
    matches: Mapping[str, ImageRow | None],
    read: Mapping[str, Reading | None],
) -> list[str]:
    """Move the images that are there under another prompt, with their labels. Returns their names."""
    moved: dict[int, list[tuple[ImageRow, Offered]]] = defaultdict(list)
    for each in offered:
        if (row := matches.get(each.name)) and row.prompt != each.prompt:
            moved[row.run_id].append((row, each))
    for run_id, pairs in moved.items():
        workspace.runs.add_prompts(run_id, {each.prompt: read[each.prompt] for _, each in pairs})
        prompt_ids = {row.text: row.id for row in workspace.runs.prompts(run_id)}
        changes = [{"image": row.id, "prompt_id": prompt_ids[each.prompt], "sent": each.prompt} for row, each in pairs]
        workspace.images.change(run_id, changes)
        follow_images(workspace, workspace.runs.get(run_id))
    return [each.name for pairs in moved.values() for _, each in pairs]


def _restore_files(
    workspace: Workspace, offered: Sequence[Offered], matches: Mapping[str, ImageRow | None]
) -> list[str]:
    """Put back the stored files that are lost or damaged. Returns their names."""
    restored = []
    for each in offered:
        if (row := matches.get(each.name)) and _digest(
            row.name, workspace.files.content(row.file), row.blocked
        ) != row.digest:
            image, folder = read_image_file(each.file), workspace.runs.get(row.run_id).folder
            file = workspace.files.save(folder, row.position, image.content, image.suffix)
            workspace.images.change(row.run_id, [{"image": row.id, "file": file, "digest": each.digest}])
            restored.append(each.name)
    return restored


def _copy(workspace: Workspace, run: RunRecord, new: Sequence[Offered], origin: str | None) -> Steps[None]:
    arrival = workspace.images.next_position(run.id)
    limits.at_most(workspace.images.counts(run.id)[1] + len(new), limits.IMAGES_PER_RUN, "images in one run")
    prompt_ids = {row.text: row.id for row in workspace.runs.prompts(run.id)}
    for done, chunk in chunks(new, _AT_ONCE):
        yield Progress("Copying the images", done, len(new))
        rows = []
        for position, each in enumerate(chunk, arrival + done):
            image = read_image_file(each.file)
            row = {"position": position, "name": each.name, "digest": each.digest, "blocked": image.blacked_out}
            row |= {"prompt_id": prompt_ids[each.prompt], "sent": each.listed.sent or each.prompt, "steering": {}}
            row |= {"asked": each.listed.asked, "time": each.listed.time, "origin": origin}
            file = workspace.files.save(run.folder, position, image.content, image.suffix)
            rows.append(row | {"arrival": arrival, "file": file})
        workspace.images.add(run.id, rows)


@dataclass(frozen=True)
class ImportPreview:
    """What a `pattern` makes of a folder: the images of each prompt, by run, and how many it leaves out."""

    pattern: str | None
    runs: dict[str, Counter[str]]
    left_out: int


def preview(folder: Path, pattern: str | None) -> ImportPreview:
    """With no pattern, one is proposed if the first images have no prompt of their own."""
    found = ImageFolder(folder)
    if pattern is None:
        for name, known in islice(found.listed(None, None)[0].items(), _LINES_SHOWN):
            with suppress(BadInput):
                if known.prompt or read_image_file(found.images[name]).prompt:
                    break
        else:
            pattern = proposed_pattern(found.images)
    listed, runs = found.listed(pattern, None)[0], defaultdict[str, Counter[str]](Counter)
    for known in listed.values():
        runs[known.run or DEFAULT_RUN][known.prompt or ""] += 1
    return ImportPreview(pattern, dict(runs), len(found.images) - len(listed))


def staged(workspace: Workspace, uploads: Sequence[Path], most_bytes: int = limits.UNPACKED_BYTES) -> Path:
    """Gather uploaded files and zips into a folder that outlives the upload, and is removed once imported."""
    folder = workspace.home / "uploads" / secrets.token_hex(8)
    folder.mkdir(parents=True)
    try:
        for number, file in enumerate(uploads):
            # Files from different folders can share a name.
            place = folder / str(number) if (folder / file.name).exists() else folder
            if file.suffix.lower() == ".zip":
                with open_zip(file, folder, most_bytes // len(uploads)) as archive:
                    # zipfile drops any ".." and root from a member's name.
                    archive.extractall(folder / file.stem.strip(".") if len(uploads) > 1 else folder)
            else:
                place.mkdir(exist_ok=True)
                shutil.copyfile(file, place / file.name)
        ImageFolder(folder)
    except Exception:
        shutil.rmtree(folder)
        raise
    return folder
