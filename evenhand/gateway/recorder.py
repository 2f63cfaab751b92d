"""Writes the log and the sample in a thread of its own, so that a slow or full disk never delays a request."""

import base64
import errno
import logging
import os
import queue
import random
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.gateway import records
from evenhand.gateway.metrics import Metrics
from evenhand.gateway.options import Options
from evenhand.gateway.records import LogLine, SampleRecord
from evenhand.recipe import RECIPE_FILE, Recipe

_MOST_LINES, _MOST_SAMPLE_BYTES = 10_000, 256 * 2**20  # waiting to be written
_SECONDS_BETWEEN_SWEEPS, _SECONDS_TO_FINISH = 30.0, 10.0
_SUFFIXES = {b"\x89PNG": ".png", b"\xff\xd8": ".jpg", b"RIFF": ".webp"}
_STANDARD_OUTPUT = 1
_logger = logging.getLogger(__name__)


class Private(NamedTuple):
    """What only a sample may keep: the prompt, and for each image the text sent and its base64, if it came."""

    prompt: str
    sent: Sequence[str]
    images: Sequence[str | None]

    @property
    def size(self) -> int:
        return sum(len(image) for image in self.images if image)


class _Entry(NamedTuple):
    line: LogLine
    recipe: Recipe
    private: Private | None


class Recorder:
    """`problems` says what cannot be written just now. What is not written is counted, and never waited for."""

    def __init__(self, options: Options, metrics: Metrics) -> None:
        self._file, self._metrics = options.log_file, metrics
        self._is_on = options.log is not None or options.shadow
        self._sample, self._keep = options.sample, timedelta(days=options.keep_days or 0)
        self.problems: dict[str, str] = {}
        self._waiting: queue.SimpleQueue[_Entry | None] = queue.SimpleQueue()
        self._bytes_given = self._bytes_done = 0  # each is written by one thread only
        self._thread = threading.Thread(target=self._work, name="gateway-recorder", daemon=True)
        if self._file:
            _require_writable(self._file)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Write what is waiting, unless the disk hangs."""
        self._waiting.put(None)
        self._thread.join(_SECONDS_TO_FINISH)

    def record(self, line: LogLine, recipe: Recipe, private: Private | None) -> None:
        """Count a request and log it. `private` is thrown away unless the request is drawn for the sample."""
        self._metrics.count(line)
        if not self._is_on:
            return
        if self._waiting.qsize() >= _MOST_LINES:
            return self._drop("log", "it is not taking lines fast enough")
        if random.random() * 100 >= self._sample:
            private = None
        elif private and self._bytes_given - self._bytes_done > _MOST_SAMPLE_BYTES:
            self._drop("sample", "the disk is too slow")
            private = None
        self._bytes_given += private.size if private else 0
        self._waiting.put(_Entry(line, recipe, private))

    def _work(self) -> None:
        between_sweeps = min(_SECONDS_BETWEEN_SWEEPS, self._keep.total_seconds() or _SECONDS_BETWEEN_SWEEPS)
        next_sweep = 0.0
        while True:
            if time.monotonic() >= next_sweep:
                self._sweep()
                next_sweep = time.monotonic() + between_sweeps
            batch = []
            with suppress(queue.Empty):
                batch.append(self._waiting.get(timeout=between_sweeps))
                batch += [self._waiting.get() for _ in range(self._waiting.qsize())]
            if entries := [entry for entry in batch if entry]:
                self._keep_recipes(entry.recipe for entry in entries)
                self._write([self._sampled(entry) for entry in entries])
            if len(entries) < len(batch):
                return

    def _sweep(self) -> None:
        try:
            if self._file:
                records.delete_expired(self._file)
        except OSError as error:
            self._complain("expiry", f"An expired sample cannot be deleted: {error.strerror}.")
        else:
            self.problems.pop("expiry", None)

    def _keep_recipes(self, recipes: Iterable[Recipe]) -> None:
        """Keep each recipe's card beside the log, whose lines give only its id. A failure is tried again next time."""
        if not self._file or self._file.is_relative_to("/dev") or not self._file.is_file():
            return
        for recipe in set(recipes):
            with suppress(OSError):
                if not ((folder := records.recipe_folder(self._file, recipe.id)) / RECIPE_FILE).exists():
                    recipe.card.save(folder)

    def _sampled(self, entry: _Entry) -> LogLine:
        """The entry's line. If it has a private part, that is written first, and the line names it."""
        if not entry.private or not self._file:
            return entry.line
        expires = entry.line.time + self._keep
        line = entry.line.model_copy(update={"sample": records.new_sample_name(expires)})
        try:
            _write_sample(records.sample_folder(self._file), line, expires, entry.private)
        except OSError as error:
            self._drop("sample", error.strerror)
            return entry.line
        finally:
            self._bytes_done += entry.private.size
        self.problems.pop("sample", None)
        return line

    def _write(self, lines: Sequence[LogLine]) -> None:
        text = "".join(line.model_dump_json() + "\n" for line in lines).encode()
        try:
            if self._file:
                _append(self._file, text)
            else:
                _write_all(_STANDARD_OUTPUT, text)
        except OSError as error:
            self._drop("log", error.strerror, len(lines))
        else:
            self.problems.pop("log", None)

    def _drop(self, kind: str, cause: str | None, count: int = 1) -> None:
        self._metrics.dropped.labels(kind).inc(count)
        self._complain(kind, f"The {kind} cannot be written: {cause}. Requests are still served.")

    def _complain(self, kind: str, problem: str) -> None:
        if kind not in self.problems:
            _logger.warning("%s", problem)
        self.problems[kind] = problem


def _require_writable(log: Path) -> None:
    """A wrong path is refused at the start. A full disk is not, since a restart must still serve."""
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        _append(log, b"")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise BadInput(f"The log {log} cannot be written: {error.strerror}.") from error


def _append(log: Path, text: bytes) -> None:
    """Opened each time, so that a log can be rotated. A line that was torn is ended first, and spoils no other."""
    with log.open("a+b", buffering=0) as file:
        if os.fstat(file.fileno()).st_size and file.seekable():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                text = b"\n" + text
        _write_all(file.fileno(), text)


def _write_all(descriptor: int, text: bytes) -> None:
    while text:
        text = text[os.write(descriptor, text) :]


def _write_sample(folder: Path, line: LogLine, expires: datetime, private: Private) -> None:
    """Write a whole sample or none of it. Each file's name starts with the sample's, so a crash's files expire."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        files = [_write_image(folder / f"{line.sample}-{i}", image) for i, image in enumerate(private.images)]
        record = SampleRecord(line=line, expires=expires, prompt=private.prompt, sent=list(private.sent), files=files)
        (partial := folder / f"{line.sample}.partial").write_text(record.model_dump_json(), encoding="utf-8")
        partial.replace(partial.with_suffix(".json"))
    except OSError:
        for file in folder.glob(f"{line.sample}*"):
            file.unlink(missing_ok=True)
        raise


def _write_image(stem: Path, encoded: str | None) -> str | None:
    """The name of the file written, or None if there is no image."""
    try:
        content = base64.b64decode((encoded or "").rpartition(",")[2])  # some servers send a data: address
    except ValueError:
        return None
    if not content:
        return None
    file = stem.with_suffix(next((suffix for start, suffix in _SUFFIXES.items() if content.startswith(start)), ".bin"))
    file.write_bytes(content)
    return file.name
