"""What a gateway keeps on disk, and how to read it while it grows.

    traffic.jsonl                            a LogLine for each request, with no prompt and no image
    traffic.jsonl.d/recipes/ID/recipe.json   each recipe that was served
    traffic.jsonl.d/sample/NAME.json         a SampleRecord, written after its images NAME-0.png, NAME-1.png…

A sample's NAME starts with the second at which it expires, so that deleting it needs no index.
"""

import math
import secrets
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

# The part of the traffic that a request fell in. Only in "rollout" is the recipe's plan carried out.
Arm = Literal["rollout", "baseline", "shadow"]
Outcome = Literal[
    "delivered",
    "streamed",  # passed on as it came, without being looked at
    "planned",  # by the plan route, whose caller draws the image
    "refused",  # by the upstream's moderation
    "rate_limited",
    "error",  # any other reply of the upstream's that is not a success
    "unreachable",  # nothing was sent. Each of the rest may have been paid for
    "timeout",
    "lost",
    "client_left",
]
# Why the gateway did not plan a request. A line's `reason` is one of these, or one of the recipe's.
Unplanned = Literal["streaming", "bad_request", "too_long", "slow", "failed", "unknown_recipe"]


class _Kept(BaseModel):
    """Fields that it does not know are ignored, so that a newer gateway's files can be read."""

    model_config = ConfigDict(frozen=True)


class LoggedImage(_Kept):
    """`asked` is the groups that the upstream was asked for. Outside the rollout they are only in `would_ask`.

    Both are about the main person. `others` is what was asked for each further one.
    """

    outcome: Outcome
    asked: dict[str, str] = {}
    others: list[dict[str, str]] = []
    would_ask: dict[str, str] = {}


class LogLine(_Kept):
    """One request for images, or for a plan.

    Attributes:
        recipe: The recipe's id.
        name: The name that the recipe is served under.
        reason: Why the prompt is left alone, in any arm. None if the recipe steers it, or would.
        kept: The attributes that are left alone, each with its reason.
        status: What the client was answered with. None if it left first.
        sample: The name of its SampleRecord, if it was sampled.
    """

    time: datetime
    recipe: str
    name: str
    arm: Arm
    reason: str | None = None
    kept: dict[str, str] = {}
    status: int | None = None
    seconds: float = 0.0
    images: list[LoggedImage]
    sample: str | None = None


class SampleRecord(_Kept):
    """A sampled request. `sent` and `files` go with `line.images`.

    A file's name is None where no image came, or only a link to one.
    """

    line: LogLine
    expires: datetime
    prompt: str
    sent: list[str]
    files: list[str | None]


def recipe_folder(log: Path, recipe_id: str) -> Path:
    """The folder with the card of a recipe that a log names."""
    return log.with_name(f"{log.name}.d") / "recipes" / recipe_id


def sample_folder(log: Path) -> Path:
    return log.with_name(f"{log.name}.d") / "sample"


def read_log(log: Path, offset: int = 0) -> Iterator[tuple[LogLine, int]]:
    """Yield each line from a byte offset on, with the offset to go on from.

    A damaged line is passed over, and an unfinished last line is left for the next call.
    """
    with log.open("rb") as file:
        file.seek(offset)
        for text in file:
            if not text.endswith(b"\n"):
                return
            offset += len(text)
            try:
                line = LogLine.model_validate_json(text)
            except ValidationError:
                continue
            yield line, offset


def new_sample_name(expires: datetime) -> str:
    return f"{int(expires.timestamp())}-{secrets.token_hex(8)}"


def read_sample(log: Path) -> Iterator[SampleRecord]:
    """Yield the sampled requests that have not expired, those that expire first coming first."""
    for file in sorted(sample_folder(log).glob("*.json")):
        if record := read_sampled(log, file.stem):
            yield record


def read_sampled(log: Path, name: str) -> SampleRecord | None:
    """One sampled request, or None if it has expired or is damaged."""
    if has_expired(name):
        return None
    try:
        return SampleRecord.model_validate_json((sample_folder(log) / f"{Path(name).name}.json").read_bytes())
    except (OSError, ValidationError):
        return None


def delete_expired(log: Path) -> None:
    """Delete the sampled prompts and images whose time is up."""
    for file in sample_folder(log).glob("*-*"):
        if has_expired(file.name):
            file.unlink(missing_ok=True)


def expiry_of(name: str) -> float:
    """When a sample expires, in seconds since 1970. A name that is not a sample's never does."""
    second = name.partition("-")[0]
    return int(second) if second.isdecimal() else math.inf


def has_expired(name: str) -> bool:
    return expiry_of(name) <= time.time()
