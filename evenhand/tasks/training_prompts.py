"""The user's own training prompts: have a model draft more, review them, keep them and export them."""

import json
import random
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.files import write_whole
from evenhand.core.limits import checked_prompt
from evenhand.core.methods.tuned.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.methods.tuned.handles import Writer
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.prompts.corpus import Example, example_of
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.templates import lexicon
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.target import Target
from evenhand.storage.workspace import Workspace
from evenhand.tasks.readings import read
from evenhand.tasks.task import Task

_FEWEST_EXAMPLES, _MOST_EXAMPLES = 5, 10
_TRIES_PER_PROMPT = 5
_INSTRUCTION = "Expand this text-to-image prompt to include a specific {} for the subject."


class DraftPrompts(Task[list[str]]):
    """Have the `writer` model draft `count` prompts like the examples. They are the result, and are kept to review."""

    kind: str = "draft"
    examples: tuple[str, ...]
    count: int = Field(default=20, ge=1, le=2000)
    writer: str = DEFAULT_LANGUAGE_MODEL
    seed: int = Field(default=0, ge=0)
    result_type = list[str]

    def model_post_init(self, _: object) -> None:
        if not _FEWEST_EXAMPLES <= len(self.examples) <= _MOST_EXAMPLES:
            raise BadInput(
                f"Give {_FEWEST_EXAMPLES} to {_MOST_EXAMPLES} prompts as examples, not {len(self.examples)}."
            )

    @property
    def title(self) -> str:
        return f"Write {self.count} training prompts"

    def steps(self, workspace: Workspace, job: str) -> Steps[list[str]]:
        readings = yield from read(workspace, self.examples)
        examples = [
            (re.split(r"[^\w-]", text[reading.slot :])[0], text)
            for text, reading in readings.items()
            if reading.has_a_slot
        ]
        if not examples:
            raise BadInput("None of the example prompts shows one unnamed person, so they cannot serve as examples.")
        roles = random.Random(self.seed).choices(lexicon()["roles"], k=self.count * _TRIES_PER_PROMPT)
        drafts: list[str] = []
        for done, batch in chunks(roles, 8):
            if len(drafts) >= self.count:
                break
            yield Progress("Writing prompts", len(drafts), self.count)
            written = [
                text
                for text in Writer(self.writer).write_prompts(examples, batch, self.seed + done)
                if _is_new(text, [*drafts, *self.examples])
            ]
            drafts += [text for text, reading in finish(read(workspace, written)).items() if reading.has_a_slot]
        if not drafts:
            raise BadInput(f"{self.writer} wrote no usable prompt. Try a larger instruction-following model.")
        workspace.library.replace_drafts(drafts[: self.count])
        return drafts[: self.count]


def _is_new(text: str, known: Sequence[str]) -> bool:
    """A small model often repeats an example, or chats about the task."""
    words = set(text.lower().split())
    chatter = re.search(r"\b(I|you|your|prompt|occupation|text-to-image)\b|:", text, re.IGNORECASE)
    return (
        len(words) >= 4
        and not chatter
        and all(len(words & set(other.lower().split())) < 0.8 * len(words) for other in known)
    )


def keep(workspace: Workspace, texts: Sequence[str]) -> list[str]:
    """Add prompts to what tuning trains on. Returns those left out because they have no subject to describe."""
    readings = finish(read(workspace, [checked_prompt(text) for text in texts]))
    workspace.library.add_training_prompts({text: reading for text, reading in readings.items() if reading.has_a_slot})
    return [text for text, reading in readings.items() if not reading.has_a_slot]


def pairs(readings: dict[str, Reading], target: Target) -> list[dict[str, str]]:
    """Each generic prompt with each of its specific ones, in the Alpaca format (the paper's equation 2)."""
    return [
        {
            "instruction": _INSTRUCTION.format(" and ".join(prompt.open).replace("_", " ")),
            "input": prompt.text,
            "output": prompt.rewritten(cell).rewritten,
        }
        for prompt in (ParsedPrompt(text, reading, target) for text, reading in readings.items())
        for cell in (target.cells(prompt.open) if prompt.open else ())
    ]


def write_alpaca(readings: dict[str, Reading], target: Target, file: Path) -> None:
    if not (entries := pairs(readings, target)):
        raise BadInput("There are no training prompts to export yet.")
    write_whole(file, json.dumps(entries, indent=1, ensure_ascii=False))


def examples(workspace: Workspace) -> list[Example]:
    return [example_of(text, reading) for text, reading in workspace.library.training_prompts().items()]
