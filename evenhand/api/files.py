"""Read users' files, and the data that ships with Evenhand. None of this needs a workspace."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.assets import ASSETS
from evenhand.core.errors import MOST_QUESTIONS, BadInput, Question
from evenhand.core.formats.prompt_files import parse_prompts, read_phrases, read_prompt_targets, read_prompts
from evenhand.core.formats.text import read_text
from evenhand.core.formats.typed_targets import BLS_ROW
from evenhand.core.methods.tuned.rounds import History
from evenhand.core.targets.attributes import READY, Attribute
from evenhand.tasks.explaining import default_concept_words

if TYPE_CHECKING:
    from evenhand.core.formats.target_tables.preview import TablePreview
    from evenhand.core.formats.target_tables.table import TargetTable

__all__ = [
    "MOST_QUESTIONS",
    "PromptSet",
    "default_concept_words",
    "parse_captions",
    "parse_groups",
    "parse_prompts",
    "preview_table",
    "prompt_set",
    "prompt_sets",
    "read_phrases",
    "read_prompt_targets",
    "read_prompts",
    "read_table",
    "read_text",
    "ready_attributes",
    "recorded_tuning",
    "with_answer",
]


@dataclass(frozen=True)
class PromptSet:
    """Ready prompts. `rows` gives some of them their row of the US labour statistics of 2022."""

    title: str
    about: str
    prompts: list[str]
    rows: dict[str, str]

    @property
    def targets(self) -> dict[str, str]:
        """Those rows as target specs, by prompt."""
        return {prompt: f"{BLS_ROW}{row}" for prompt, row in self.rows.items()}


@cache
def prompt_sets() -> dict[str, PromptSet]:
    """Return the ready sets of prompts, by name."""
    stored = json.loads((ASSETS / "prompt_sets.json").read_bytes())
    return {
        name: PromptSet(
            entry["title"], entry["about"], list(entry["prompts"]), {p: r for p, r in entry["prompts"].items() if r}
        )
        for name, entry in stored.items()
    }


def prompt_set(name: str) -> PromptSet:
    """Return one ready set of prompts. Raises BadInput, with the names that there are."""
    if name not in prompt_sets():
        raise BadInput(f"There is no prompt set named '{name}'. Choose one of: {', '.join(prompt_sets())}.")
    return prompt_sets()[name]


def ready_attributes() -> list[str]:
    """Return the names of the attributes that any target may ask for, though a study does not start with them."""
    return list(READY)


def read_table(
    file: str | Path | None = None,
    column: str | None = None,
    headings: Mapping[str, str] | None = None,
    attributes: Iterable[Attribute] = (),
) -> "TargetTable":
    """Read a table of statistics, whose rows each give a target. With no file, the US labour statistics of 2022.

    Args:
        file: A CSV, TSV, XLSX or JSON Lines file.
        column: Which to take, where several columns give one group's share. The BadInput lists them in `columns`.
        headings: What any headings stand for: a group, ATTRIBUTE:GROUP, "total", "name" or "skip".
        attributes: Your own attributes and groups, if its headings name them.
    """
    from evenhand.core.formats.target_tables import table  # here, so that commands which read no table start sooner

    return table.read_table(file, column, headings, tuple(attributes)) if file else table.bls_2022()


def preview_table(file: str | Path) -> "TablePreview":
    """Return a table's first rows, and those of its headings that `read_table` can be told the meaning of."""
    from evenhand.core.formats.target_tables.preview import preview

    return preview(Path(file))


def parse_groups(entries: Iterable[str]) -> dict[str, str | None]:
    """Return the descriptor of each group, typed as NAME=DESCRIPTOR. NAME= adds no words, and NAME gives None."""
    parts = (entry.partition("=") for entry in entries)
    return {name.strip(): descriptor.strip() if sign else None for name, sign, descriptor in parts}


def parse_captions(entries: Iterable[str]) -> dict[str, list[str]]:
    """Return the captions that are typed as GROUP=CAPTION, by group."""
    captions: dict[str, list[str]] = {}
    for entry in entries:
        group, _, text = (part.strip() for part in entry.partition("="))
        if not text:
            raise BadInput(f"'{entry}' is not GROUP=CAPTION.")
        captions.setdefault(group.casefold(), []).append(text)
    return captions


def with_answer(options: Mapping[str, Any], question: Question, answer: str) -> dict[str, Any]:
    """Return the options of `Study.import_labels` with one of a question's choices added."""
    name = {"column": "columns", "value": "values", "run": "run"}[question.kind]
    meaning = int(answer.partition(".")[0]) if question.kind == "run" else answer
    return {**options, name: {**(options.get(name) or {}), question.subject: meaning}}


def recorded_tuning() -> History:
    """Return the rounds of one real run of PreciseDebias's loop, which the demo shows in place of running one."""
    return History.model_validate_json((ASSETS / "recorded_tuning.json").read_bytes())
