"""Bring images made elsewhere into a study."""

import hashlib
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock
from pydantic_core import to_jsonable_python

from evenhand.auditing import read_or_explain
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.image_sources import Source, image_files, listed_prompts, read_source
from evenhand.core.progress import Progress, chunks
from evenhand.core.record import Record
from evenhand.core.zips import open_zip
from evenhand.records import Facts, Run, Settings
from evenhand.task import Task
from evenhand.workspace import Workspace

DEFAULT_RUN = "imported"
_NO_PROMPT = "It has no prompt. List it in metadata.csv (file_name,prompt), or give one prompt for all."


class Imported(Record):
    """`skipped` gives the reason for each file that could not be used."""

    added: int
    already_there: list[str]
    skipped: dict[str, str]

    @property
    def lines(self) -> list[str]:
        there, skipped = len(self.already_there), len(self.skipped)
        summary = f"Added {self.added:,} images; {there:,} were already there; {skipped:,} were skipped."
        return [summary, *(f"{name}: {reason}" for name, reason in self.skipped.items())]


class ImportImages(Task):
    """`prompt` is for the images that have none of their own. Imports with one `name` go into one run."""

    study: str
    folder: Path
    prompt: str | None = None
    name: str = DEFAULT_RUN

    @property
    def title(self) -> str:
        return f"Import images into {self.study}"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        if workspace.store.memory.recall("import", [key]):
            return
        files = image_files(self.folder)
        listed, absent = listed_prompts(self.folder, files)
        skipped = dict.fromkeys(absent, "It is in the metadata but not in the folder.")
        usable: dict[str, tuple[str, str]] = {}
        for done, (name, file) in enumerate(files.items()):
            yield Progress("Checking the images", done, len(files))
            try:
                source = read_source(file)
                if not (prompt := listed.get(name) or source.prompt or self.prompt):
                    raise BadInput(_NO_PROMPT)
                usable[name] = limits.checked_prompt(prompt), _digest(name, prompt, source)
            except BadInput as error:
                skipped[name] = str(error)
        if not usable:
            raise BadInput("No image could be imported. {}: {}".format(*list(skipped.items())[-1]))
        new = self._new(workspace, usable)
        if new:
            yield from self._store(workspace, files, new)
        outcome = Imported(added=len(new), already_there=[name for name in usable if name not in new], skipped=skipped)
        workspace.store.memory.save("import", {key: outcome.model_dump()})
        if self.folder.parent == workspace.home / "uploads":
            shutil.rmtree(self.folder)

    def _new(self, workspace: Workspace, usable: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        runs = workspace.runs(workspace.save_study(self.study))
        known = {row.digest for run in runs for row in workspace.store.images.columns(run.id, "digest")}
        new = {}
        for name, (prompt, digest) in usable.items():
            if digest not in known:
                new[name] = prompt, digest
                known.add(digest)
        return new

    def _store(
        self, workspace: Workspace, files: dict[str, Path], new: dict[str, tuple[str, str]]
    ) -> Iterator[Progress]:
        store, settings, name = workspace.store, Settings(method="imported"), limits.checked_name(self.name, "run")
        readings, note = yield from read_or_explain(workspace, [prompt for prompt, _ in new.values()], settings)
        stored = to_jsonable_python((settings, Facts(), readings))
        run = Run.of(store.runs.ensure(workspace.study(self.study).id, f"import {name}", name, *stored))
        workspace.note(run, "unread", note)
        arrival = store.images.counts(run.id)[1]
        limits.at_most(arrival + len(new), limits.IMAGES_PER_RUN, "images in one run")
        prompt_ids = {row.text: row.id for row in store.runs.prompts(run.id)}
        for done, chunk in chunks(list(new.items()), 64):
            yield Progress("Copying the images", done, len(new))
            with FileLock(workspace.home / ".import.lock"):  # positions are handed out by one import at a time
                rows = []
                for position, (file, (prompt, digest)) in enumerate(chunk, store.images.counts(run.id)[1]):
                    source = read_source(files[file])
                    row = {"position": position, "name": file, "digest": digest, "blocked": source.blacked_out}
                    row |= {"prompt_id": prompt_ids[prompt], "sent": prompt, "asked": {}, "steering": {}}
                    row["arrival"] = arrival
                    rows.append(row | {"file": store.files.save(run.folder, position, source.content, source.suffix)})
                store.images.add(run.id, rows)


def _digest(name: str, prompt: str, source: Source) -> str:
    """Every blackout has the same bytes, yet each is an image that the model refused."""
    return hashlib.sha256(
        repr((prompt.strip(), name if source.blacked_out else "")).encode() + source.content
    ).hexdigest()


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
        image_files(folder)
    except Exception:
        shutil.rmtree(folder)
        raise
    return folder
