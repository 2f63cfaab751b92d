"""Prompts from a file or from pasted text, in their order and with their repeats."""

import re
from collections.abc import Iterable
from pathlib import Path

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.sheets import read_sheets
from evenhand.core.formats.tables import read_records
from evenhand.core.formats.text import BLANK, header_key, read_bytes, read_text, with_plain_newlines
from evenhand.core.prompts.phrases import parse_phrases

_LINES_A_PROMPT = 5
_PHRASE_HEADERS = {"prompt", "phrase", "phrases", "word", "words", "term", "terms", "deny", "denylist"}
_TABLES = {".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".jsonl", ".ndjson", ".json"}


def read_prompts(path: str | Path) -> list[str]:
    """A table's `prompt` column, or the lines of any other file."""
    path = Path(path)
    if (
        lines := read_bytes(path).count(b"\n")
    ) > _LINES_A_PROMPT * limits.PROMPTS_PER_FILE:  # too many to be worth reading
        limits.at_most(lines, limits.PROMPTS_PER_FILE, "prompts")
    typed = [] if path.suffix.lower() in _TABLES else _lines(read_text(path))
    if path.suffix.lower() in _TABLES or _is_a_table(typed):
        return _checked(((line, values["prompt"]) for line, values in read_records(path, ["prompt"])), path.name)
    return _checked(typed, path.name)


def _is_a_table(lines: list[tuple[int, str]]) -> bool:
    """Whether a text file is a table as Excel saves one, with a tab between the cells of most lines."""
    with_tabs = [line for _, line in lines if "\t" in line.strip()]
    return len(with_tabs) > max(1, len(lines) / 2) or any(
        re.search(r"(?i)(^|\t)prompt(\t|$)", x) for x in with_tabs[:1]
    )


def parse_prompts(text: str) -> list[str]:
    """The prompts of pasted text, one a line."""
    return _checked(_lines(with_plain_newlines(text.removeprefix("\ufeff"))), "The text")


def _lines(text: str) -> list[tuple[int, str]]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    # A column copied from a spreadsheet brings its header along.
    return lines[1:] if len(lines) > 1 and lines[0][1].strip().casefold() == "prompt" else lines


def _checked(lines: Iterable[tuple[int, str]], source: str) -> list[str]:
    prompts = []
    for number, text in lines:
        try:
            if not BLANK.fullmatch(text):
                prompts.append(limits.checked_prompt(text))
        except BadInput as error:
            raise BadInput(f"{source}, line {number}: {error}") from error
    if not prompts:
        raise BadInput(f"{source} has no prompts. Write one on each line.")
    limits.at_most(len(prompts), limits.PROMPTS_PER_FILE, "prompts")
    return prompts


def read_phrases(path: str | Path) -> list[str]:
    """The phrases of a list as people type one, or those in the cells of a spreadsheet."""
    path = Path(path)
    is_text = path.suffix.lower() not in _TABLES - {".csv", ".tsv", ".tab"}
    lines = [line for line in read_text(path).split("\n") if not BLANK.fullmatch(line)] if is_text else _cells(path)
    has_a_header = len(lines) > 1 and header_key(lines[0]) in _PHRASE_HEADERS
    if not (phrases := parse_phrases(lines[has_a_header:])):
        raise BadInput(f"{path.name} has no words or phrases. Write one on each line.")
    limits.at_most(len(phrases), limits.PROMPTS_PER_FILE, "phrases")
    return list(phrases)


def _cells(path: Path) -> list[str]:
    sheets = read_sheets(path)
    if fault := next((sheet.fault for sheet in sheets if sheet.fault), None):
        raise fault
    return [cell for sheet in sheets for row in sheet.rows for cell in row.cells if cell]


def read_prompt_targets(path: str | Path, required: bool = True) -> dict[str, list[str]]:
    """A table's targets by prompt. A prompt may have several rows, which combine as repeated targets do.

    Unless they are `required`, a file of prompts that has no column `target` gives none.
    """
    if not required and Path(path).suffix.lower() not in _TABLES:
        return {}
    targets: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for _, row in read_records(path, ["prompt", "target"]) if required else read_records(path, ["prompt"], ["target"]):
        if row["target"]:
            prompt = spellings.setdefault(limits.prompt_key(row["prompt"]), row["prompt"])
            targets.setdefault(prompt, []).append(row["target"])
    return targets
