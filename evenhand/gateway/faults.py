"""Reporting a fault without quoting the request that met it."""

import logging
import traceback

_reported: set[tuple[str, str]] = set()


def report_fault(logger: logging.Logger, what: str, error: BaseException) -> None:
    """Log where an error was raised, once for each place. Its message may hold a prompt or a key, and is left out."""
    where = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    if (what, where) not in _reported:
        _reported.add((what, where))
        logger.error("%s:\n%s", what, where)
