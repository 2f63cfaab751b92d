"""Failures that the user can do something about. Their text is shown as it is, with no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class BadInput(Exception):
    """The request cannot be met as given."""


class ModelUnavailable(BadInput):
    """A model could not be downloaded or loaded."""


class ReadsNoText(BadInput):
    """Captions were given to an encoder that sees only images."""


@contextmanager
def loading(name: str, advice: str = "The practice models need no download: choose 'practice'.") -> Iterator[None]:
    """Turn whatever a model library raises while it loads into a message with the cause."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        raise ModelUnavailable(f"Could not load '{name}': {_loading_cause(error)} {advice}") from error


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
        if isinstance(cause, BadInput):
            return str(cause)
        if isinstance(cause, ValidationError):
            first = cause.errors()[0]
            return f"Bad value for {first['loc'][-1] if first['loc'] else cause.title}: {first['msg'].lower()}."
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk is full" in str(cause):
            return "The disk is full. Free some space, then resume: everything stored so far is kept."
        if type(cause).__name__ == "OutOfMemoryError":
            return "The GPU is out of memory. Close other programs that use it, or choose a smaller model or size."
        if isinstance(cause, OSError) and cause.filename:
            return f"{cause.strerror}: {cause.filename}"
    return None
