"""The log that a recipe writes: a line of JSON for each image that it planned."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core.errors import BadInput

_KEYS = {"time", "file_name", "prompt", "sent", "asked", "reason"}
_LINE_START = b'{"time": '
_LINES_TRIED = 3


class PlanLog(NamedTuple):
    """Each whole line's number and values, as a table's are read, and the numbers of the lines that are `torn`."""

    records: list[tuple[int, dict[str, str]]]
    torn: list[int]


def read_plan_log(path: Path) -> PlanLog | None:
    """None if the file is anything else. Any line may be torn, since a writer can be killed and started again."""
    found = PlanLog([], [])
    if not path.is_file():
        return None
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            if (plan := _parsed(text)) is None:
                found.torn.append(number)
                plan = _parsed(text[text.rfind(_LINE_START) :])  # the next writer went on in the same line
            if plan and not found.records and {"arm", "images"} <= plan.keys():
                raise BadInput(f"{path.name} is a gateway's log. Take it in with `evenhand live`, or under Live.")
            if plan and plan.keys() >= _KEYS:
                found.records.append((number, {name: _as_text(value) for name, value in plan.items()}))
            elif plan or (not found.records and len(found.torn) >= _LINES_TRIED):
                return None
    return found if found.records else None


def _parsed(text: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _as_text(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()
