"""Read prompts, remember the user's overrides, and rewrite."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from evenhand.core import compute, limits
from evenhand.core.errors import BadInput
from evenhand.core.imaging.token_limit import truncation_warning
from evenhand.core.presets import Models
from evenhand.core.progress import Progress, Working, chunks, finish
from evenhand.core.rewriting.card import SHIPPED_ADAPTER, adapter_fingerprint, differences, read_card
from evenhand.core.rewriting.insertion import Rewrite
from evenhand.core.rewriting.reading import WORD_START, Reading
from evenhand.core.steering.subject import Subject
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell
from evenhand.records import Aim
from evenhand.tuned import tuned_cells
from evenhand.workspace import Workspace

RewriteMethod = Literal["quota", "tuned"]
_UNSTEERED = ("none", "imported")


@dataclass(frozen=True)
class Rewrites:
    """`batches` holds one list of rewrites for each of `subjects`."""

    subjects: list[Subject]
    batches: list[list[Rewrite]]
    notes: list[str]


def adapter_folder(adapter: str | None) -> Path:
    return Path(adapter) if adapter else SHIPPED_ADAPTER


def read(workspace: Workspace, prompts: Sequence[str], adapter: str | None = None) -> Working[dict[str, Reading]]:
    """The user's reading where there is one, else the model's, which is computed once per prompt."""
    folder, memory = adapter_folder(adapter), workspace.store.memory
    kind, unique = f"reading {adapter_fingerprint(folder)}", list(dict.fromkeys(prompts))
    known = {
        text: Reading(**saved)
        for text, saved in (memory.recall(kind, unique) | memory.recall("override", unique)).items()
    }
    unread = sorted((prompt for prompt in unique if prompt not in known), key=len)
    for done, chunk in chunks(unread, 256):
        yield Progress("Reading prompts", done, len(unread))
        new = dict(zip(chunk, compute.read_prompts(folder, chunk), strict=True))
        memory.save(kind, {prompt: reading.model_dump(mode="json") for prompt, reading in new.items()})
        known |= new
    return {prompt: known[prompt] for prompt in unique}


def override(workspace: Workspace, prompt: str, reading: Reading | None) -> None:
    """Remember the user's reading of a prompt, in every study. None goes back to the model's."""
    if reading is None:
        workspace.store.memory.forget("override", prompt)
        reading = finish(read(workspace, [prompt]))[prompt]
    else:
        if not reading.reason and not WORD_START.match(prompt, reading.slot):
            raise BadInput("Choose the word that the descriptor goes in front of.")
        reading = reading.model_copy(update={"by_user": True})
        workspace.store.memory.save("override", {prompt: reading.model_dump(mode="json")})
    # A steered run keeps the reading that it was planned with.
    workspace.store.runs.reread(prompt, reading.model_dump(mode="json"), _UNSTEERED)


def subjects_of(prompts: Sequence[str], readings: dict[str, Reading], aim: Aim) -> list[Subject]:
    subjects = []
    for prompt in prompts:
        if not (target := aim.of(prompt)):
            raise BadInput(f"There is no target for '{prompt}'. Set one first.")
        subjects.append(Subject(prompt, readings[prompt], target))
    return subjects


def rewrite(
    workspace: Workspace,
    prompts: Sequence[str],
    aim: Aim,
    n: int = 1,
    method: RewriteMethod = "quota",
    adapter: str | None = None,
    seed: int | None = None,
) -> Rewrites:
    """With no seed, each call draws afresh, so that over many small batches every group gets its share."""
    prompts = [limits.checked_prompt(prompt) for prompt in prompts]
    limits.at_most(len(prompts) * n, limits.REWRITES, "rewrites")
    notes = adapter_notes(aim, adapter) if method == "tuned" else []
    subjects = subjects_of(prompts, finish(read(workspace, prompts, adapter)), aim)
    rng = np.random.default_rng(seed)
    cells = (
        quota_cells(subjects, n, rng) if method == "quota" else tuned_cells(subjects, n, rng, adapter_folder(adapter))
    )
    batches = []
    for subject, batch in zip(subjects, cells, strict=True):
        written = {cell: subject.rewritten(cell) for cell in set(batch)}
        batches.append([written[cell] for cell in batch])
    return Rewrites(subjects, batches, notes)


def adapter_notes(aim: Aim, adapter: str | None) -> list[str]:
    card = read_card(adapter_folder(adapter))
    return list(dict.fromkeys(note for target in aim.targets for note in differences(card, target)))


def quota_cells(subjects: Sequence[Subject], n: int, rng: np.random.Generator) -> list[list[Cell]]:
    """Each prompt's batch meets its target, and so do all the prompts with one target together."""
    alike = defaultdict(list)
    for i, subject in enumerate(subjects):
        alike[id(subject.target), tuple(subject.open)].append(i)
    result: dict[int, list[Cell]] = {}
    for members in alike.values():
        first = subjects[members[0]]
        result.update(zip(members, allocate(first.target.cells(first.open), n, rng, len(members)), strict=True))
    return [result[i] for i in range(len(subjects))]


def token_warnings(models: Models, subjects: Sequence[Subject]) -> dict[str, str]:
    """By prompt, the words that the image model would not see once the longest descriptors are in."""
    warnings = {}
    for subject in subjects:
        longest = (
            max(subject.target.attribute(name).groups, key=lambda group: len(group.descriptor)) for name in subject.open
        )
        rewritten = subject.rewritten(tuple(group.name for group in longest))
        # A token is at least a byte, so short prompts need no tokenizer, and so no download.
        too_short = len(rewritten.rewritten.encode().replace(b" ", b"")) <= (40 if models.is_practice else 75)
        if not too_short and (warning := truncation_warning(compute.image_tokenizer(models.image_model), rewritten)):
            warnings[subject.prompt] = warning
    return warnings
