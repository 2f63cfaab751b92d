"""Failures that the user can do something about. Their text is shown as it is, with no traceback."""

import errno
import logging
import traceback
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from pydantic import ValidationError

MOST_QUESTIONS = 20
PLUGIN_MODULES = "evenhand_plugin_"  # how the name of each starts
# What users know each option as, where its name in the code would not tell them.
_OPTION_NAMES = {
    "n": "the number of images",
    "rate": "the learning rate",
    "rounds": "the round cap",
    "count": "the number of prompts",
    "clip": "the labeller's encoder",
    "threshold": "the gap to stop at",
}
_OUT_OF_MEMORY = (
    "out of memory",  # MPS, and CUDA's driver
    "Invalid buffer size",  # MPS, for one tensor that is larger than a buffer can be
    "_STATUS_ALLOC_FAILED",  # cuBLAS and cuDNN
    "DefaultCPUAllocator",
)
_DISK_FULL = "The disk is full. Free some space, then resume: everything stored so far is kept."
_READ_ONLY = "The workspace is read-only, so it can be read but not changed. Copy it to a folder of your own."
_SQLITE_FAULTS = {
    "SQLITE_FULL": _DISK_FULL,
    "SQLITE_READONLY": _READ_ONLY,
    "SQLITE_CORRUPT": "The workspace's database is damaged. Put back a copy of it, or restore your exported studies.",
    "SQLITE_IOERR": "The workspace's database could not be read or written. Check that its disk is there and not full.",
    "SQLITE_BUSY": "Another program has held the workspace's database for a minute. Close it, then try again.",
}


class BadInput(Exception):
    """The request cannot be met as given."""


class ModelUnavailable(BadInput):
    """A model could not be downloaded or loaded."""


class ReadsNoText(BadInput):
    """Captions were given to an encoder that sees only images."""


class NameTaken(BadInput):
    """A study cannot be restored under its own name, because another has it."""


class NeedsLabels(BadInput):
    """A job waits until people have labelled some images, and can then be resumed.

    `lacking` is how many more blind labels each attribute needs. It is known only inside the job.
    """

    def __init__(self, message: str, lacking: Mapping[str, int] | None = None) -> None:
        super().__init__(message)
        self.lacking = dict(lacking or {})


class Question(NamedTuple):
    """What a table leaves open: the meaning of a `column` or a `value`, or which `run` it is about."""

    kind: Literal["column", "value", "run"]
    subject: str
    text: str
    choices: tuple[str, ...]


class NeedsAnswers(BadInput):
    """Nothing was stored, because a table is ambiguous. The same call succeeds with an answer to each question."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = list(questions)
        flags = {"column": "--column '{}=…'", "value": "--value '{}=…'", "run": "--run and its number"}
        lines = [
            f"{each.text} Give {flags[each.kind].format(each.subject)}, with one of: {', '.join(each.choices)}."
            for each in questions[:MOST_QUESTIONS]
        ]
        if unlisted := len(questions) - len(lines):
            lines.append(f"There are {unlisted:,} more such questions.")
        super().__init__("\n".join(["Nothing was stored.", *lines]))


class TryAgain(BadInput):
    """A service failed in a way that may pass. It may have said how many `seconds` to wait."""

    def __init__(self, message: str, seconds: float | None = None, rate_limit: bool = False) -> None:
        super().__init__(message)
        self.seconds, self.rate_limit = seconds, rate_limit


class InternalError(Exception):
    """A job failed through a fault of Evenhand's own, and not through anything that the user gave it."""


@contextmanager
def loading(name: str, advice: str = "The practice models need no download: choose 'practice'.") -> Iterator[None]:
    """Turn whatever a model library raises while it loads into a message with the cause."""
    # Sound checkpoints load with pages of warnings about unused weights, which would hide our own messages.
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "diffusers"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        raise ModelUnavailable(f"Could not load '{name}': {_loading_cause(error)} {advice}") from error
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _loading_cause(error: Exception) -> str:
    kinds = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in _causes(error)}
    if "GatedRepoError" in kinds:
        return "it is gated. Accept its terms on Hugging Face and log in with `hf auth login`."
    if kinds & {"RepositoryNotFoundError", "HFValidationError"} or 404 in statuses:
        return "it is neither a model on Hugging Face nor a local folder."
    if statuses & {401, 403}:
        return "Hugging Face refused the download. Check the name and your access to it."
    if kinds & {"OfflineModeIsEnabled", "TransportError", "ConnectionError", "LocalEntryNotFoundError"}:
        return "it is not on this computer, and there is no network connection to Hugging Face."
    return plain_cause(error) or f"{str(error).strip().partition(chr(10))[0].rstrip('.')}."


def plain_cause(error: BaseException) -> str | None:
    """The message for a failure that is the user's or the machine's, or None for a fault of the program."""
    for cause in _causes(error):
        if isinstance(cause, InternalError):
            return None
        if isinstance(cause, BadInput):
            return str(cause)
        if isinstance(cause, ValidationError):
            return _bad_value(cause)
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return _DISK_FULL
        for code, message in _SQLITE_FAULTS.items():
            if getattr(cause, "sqlite_errorname", "").startswith(code):
                return message
        if isinstance(cause, zlib.error):
            return "A compressed file is damaged."
        if is_out_of_memory(cause):
            return "The model ran out of memory. Close other programs, or choose a smaller model or size."
        if isinstance(cause, OSError) and cause.filename:
            return f"{cause.strerror}: {cause.filename}"
    return _fault_of_a_plugin(error)


def _fault_of_a_plugin(error: BaseException) -> str | None:
    """Where a plug-in failed, if its code and not Evenhand's was the last to run."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(PLUGIN_MODULES):
            return f"The plug-in {frame.f_code.co_filename} failed at line {line}. {type(error).__name__}: {error}"
        if module.startswith("evenhand."):
            break
    return None


def is_disk_full(error: BaseException) -> bool:
    return plain_cause(error) == _DISK_FULL


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error says that memory ran out. Only CUDA's allocator has a type of error for that."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)


def _bad_value(error: ValidationError) -> str:
    first = error.errors()[0]
    field = next((part for part in reversed(first["loc"]) if isinstance(part, str)), error.title)
    if first["type"] == "extra_forbidden":
        return f"There is no option '{field}' for {error.title.lower()}."
    return f"Bad value for {_OPTION_NAMES.get(field, field.replace('_', ' '))}: {first['msg'].lower()}."
