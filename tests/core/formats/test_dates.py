"""Columns of dates."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.formats.dates import read_times

_TELLING = datetime(2026, 3, 25, 14, 5)  # no month has its day's number


def column(*texts):
    return list(read_times({f"Line {line}": text for line, text in enumerate(texts, 2)}).values())


@given(
    st.datetimes(datetime(2002, 1, 1), datetime(2040, 1, 1)),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%MZ",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%H:%M %d-%m-%Y",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y %H:%M",
            "%b %d, %Y %H:%M",
            "%a, %d %B %Y %H:%M:00 GMT",
        ]
    ),
)
def test_each_way_of_writing_a_date_gives_the_same_time(when, form):
    when = when.replace(second=0, microsecond=0, tzinfo=UTC)
    assert column(when.strftime(form), "", _TELLING.strftime(form))[0] == when.timestamp()


def test_unix_times_and_compact_days_are_dates_and_durations_are_not():
    assert column("1772409600", "1772409600000", "20260302", "02.03.2026") == [1772409600] * 4
    assert column("3.2", "12", "4,5", "00:03", "14s", "night", "May") == []


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["03/04/2026", "05/04/2026"], "Line 2: it is not clear whether the day or the month"),
        (["13/04/2026", "04/13/2026"], "not clear whether the day or the month"),
        (["2026-03-02", "yesterday"], "Line 3: 'yesterday' is not a date"),
        (["2026-03-02", "2026-02-30"], "Line 3"),
    ],
)
def test_a_date_is_never_guessed_or_dropped(texts, message):
    with pytest.raises(BadInput, match=message):
        column(*texts)
