"""Count the lines that a gateway's log has gained, each once, however the log is moved, copied or rotated."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from evenhand.analysis.traffic import HOUR, NOTHING, ROLLOUT, Bin, RecipeTraffic, start_of
from evenhand.core.errors import BadInput
from evenhand.core.progress import Progress, Steps
from evenhand.gateway.records import LogLine, read_log
from evenhand.storage.workspace import Workspace
from evenhand.tasks.traffic import Traffic, load_traffic, save_traffic

_LINES_AT_ONCE = 20_000
_HEAD_BYTES = 2**20
_ROTATED = re.compile(r"[.-]\d[\d_-]*")  # as logrotate names them: traffic.jsonl.1, traffic.jsonl-20260314


def require_a_log(log: Path) -> None:
    """Raise BadInput unless this is a gateway's log. One that has no whole line yet may be."""
    if not log.is_file():
        raise BadInput(f"There is no file {log}. Name the one that `evenhand gateway` was given with --log.")
    head = _head(log)
    if (b"\n" in head or len(head) == _HEAD_BYTES) and not _first_line(head):
        hint = " A recipe's own log is imported with `evenhand import --metadata`." if b'"file_name"' in head else ""
        raise BadInput(f"{log.name} is not a log that `evenhand gateway --log` wrote, or it is compressed.{hint}")


def _head(log: Path) -> bytes:
    with log.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _first_line(head: bytes) -> LogLine | None:
    for text in head.split(b"\n")[:-1]:
        try:
            return LogLine.model_validate_json(text)
        except ValueError:
            continue
    return None


def unread_logs(log: Path, offsets: Mapping[str, int]) -> Iterator[tuple[Path, str]]:
    """The log and its rotated files, where they are longer than what was counted, each with its identity."""
    others = (file for file in log.parent.iterdir() if file.name.startswith(log.name))
    rotated = sorted(file for file in others if _ROTATED.fullmatch(file.name.removeprefix(log.name)))
    for file in filter(Path.is_file, [*rotated, log]):
        # A first line has its time to the microsecond, so no other log starts with the same.
        if first := _first_line(_head(file)):
            identity = hashlib.sha256(first.model_dump_json(include={"time", "recipe", "seconds"}).encode()).hexdigest()
            if next(read_log(file, offsets.get(identity[:16], 0)), None):
                yield file, identity[:16]


def count_new_lines(
    workspace: Workspace, study_id: int, log: Path, attributes_of: Callable[[str], Collection[str]]
) -> Steps[int]:
    """Add them to the study's counts, and return how many. `attributes_of` gives those of a recipe, by its id."""
    traffic, counted = load_traffic(workspace, study_id), 0
    for file, identity in list(unread_logs(log, traffic.offsets)):
        unread = read_log(file, traffic.offsets.get(identity, 0))
        while batch := list(islice(unread, _LINES_AT_ONCE)):
            recipes = _with_lines(traffic.recipes, [line for line, _ in batch], attributes_of)
            # The counts and the offset are one record, so a crash cannot count a line twice.
            traffic = Traffic(offsets=traffic.offsets | {identity: batch[-1][1]}, recipes=recipes)
            save_traffic(workspace, study_id, traffic)
            counted += len(batch)
            yield Progress(f"Counting requests: {counted:,}")
    return counted


def _with_lines(
    recipes: Mapping[str, RecipeTraffic], lines: list[LogLine], attributes_of: Callable[[str], Collection[str]]
) -> dict[str, RecipeTraffic]:
    by_recipe, found = defaultdict(list), dict(recipes)
    for line in lines:
        by_recipe[line.recipe].append(line)
    for recipe, own in by_recipe.items():
        earliest, latest, names = min(own, key=time_of), max(own, key=time_of), attributes_of(recipe)
        first, last = (datetime.fromtimestamp(time_of(line), UTC) for line in (earliest, latest))
        known = found.get(recipe) or RecipeTraffic(id=recipe, name=latest.name, first=first, last=last)
        name = latest.name if last >= known.last else known.name
        known = known.model_copy(update={"name": name, "first": min(first, known.first), "last": max(last, known.last)})
        found[recipe] = known.with_counts(Counter(key for line in own for key in _bins_of(line, names)))
    return found


def time_of(line: LogLine) -> float:
    return line.time.replace(tzinfo=line.time.tzinfo or UTC).timestamp()


def _bins_of(line: LogLine, attributes: Collection[str]) -> Iterator[Bin]:
    hour, calls = start_of(time_of(line), HOUR), set[object]()
    yield Bin(hour, line.arm, "requests", NOTHING, line.reason or NOTHING)
    for image in () if line.reason else line.images:
        plan, call = image.asked if line.arm == ROLLOUT else image.would_ask, (*image.asked.items(), image.outcome)
        for name in {*plan, *attributes} - line.kept.keys():
            group = plan.get(name, NOTHING)
            yield Bin(hour, line.arm, "images", name, group)
            if call not in calls and image.outcome in ("delivered", "refused"):
                yield Bin(hour, line.arm, "answered", name, group)
                if image.outcome == "refused":
                    yield Bin(hour, line.arm, "refused", name, group)
        calls.add(call)
