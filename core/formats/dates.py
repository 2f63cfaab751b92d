"""A column of dates, as spreadsheets, logs and people write them."""

import re
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime

from dateutil import parser

from evenhand.core.errors import BadInput

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_COMPACT_DAY = re.compile(r"(?:19|20)\d{6}")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_WITH_DOTS = re.compile(r"\d{1,2}\. ?\d{1,2}\. ?\d")
_LEADING_PAIR = re.compile(r"(?<![\d:])(\d{1,2})[/-](\d{1,2})[/-]\d")
_UNIX_SECONDS = range(10**9, 4 * 10**9)  # from 2001 to 2096
_MONTHS = 12
# dateutil fills in what a text leaves out, so a text is a whole date only if these two defaults give the same one.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


def read_times(cells: Mapping[str, str]) -> dict[str, float]:
    """The Unix time of each cell that is not empty. The keys say where the cells are, such as "Line 2 of log.csv".

    A date with no time zone is in UTC. A column with no date at all, such as one of durations, gives nothing.

    Raises:
        BadInput: Only some of the cells are dates, or nothing shows whether the day or the month comes first.
    """
    cells = {where: text for where, text in cells.items() if text}
    day_first = _day_comes_first(cells)
    times = {where: _time(text, day_first) for where, text in cells.items()}
    if not any(times.values()):
        return {}
    if where := next((where for where, time in times.items() if time is None), None):
        raise BadInput(f"{where}: '{cells[where][:50]}' is not a date. Write it as 2026-03-14, or leave it empty.")
    return {where: time for where, time in times.items() if time}


def _day_comes_first(cells: Mapping[str, str]) -> bool:
    """For dates such as 03/04/2026, as the whole column shows it."""
    pairs = {
        where: (int(pair[1]), int(pair[2])) for where, text in cells.items() if (pair := _LEADING_PAIR.search(text))
    }
    day_first = any(first > _MONTHS for first, _ in pairs.values())
    month_first = any(second > _MONTHS for _, second in pairs.values())
    doubtful = [where for where, (first, second) in pairs.items() if first != second]
    if doubtful and day_first == month_first:
        raise BadInput(
            f"{doubtful[0]}: it is not clear whether the day or the month comes first in dates such as "
            f"'{cells[doubtful[0]][:50]}'. Write them as 2026-03-14."
        )
    return day_first


def _time(text: str, day_first: bool) -> float | None:
    if _NUMBER.fullmatch(text) and not _COMPACT_DAY.fullmatch(text):
        number = float(text[:30].replace(",", "."))
        in_seconds = (number / per_second for per_second in (1, 10**3, 10**6, 10**9))
        return next((seconds for seconds in in_seconds if int(seconds) in _UNIX_SECONDS), None)
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        return _written_time(text, bool(_WITH_DOTS.match(text)) or (day_first and not _YEAR_FIRST.match(text)))
    return _timestamp(when)


def _written_time(text: str, day_first: bool) -> float | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # about abbreviations of time zones, which are read as UTC
            one, other = (parser.parse(text, default=default, dayfirst=day_first) for default in _DEFAULTS)
        return _timestamp(one) if one == other else None
    except (ValueError, OverflowError):
        return None


def _timestamp(when: datetime) -> float:
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
