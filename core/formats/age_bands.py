"""Ages as tables give them, in years or in bands, and the groups that they fall in."""

import re
from typing import NamedTuple

_FIRST_AGES = {"young": 0, "middle-aged": 35, "elderly": 65}
_OLDEST, _OPEN_WIDTH = 120, 20
_EVERYONE_FROM = 55  # an open band that starts below this, such as '16 years and over', is no one group
AGES_NOTE = "under 35 is young, 35 to 64 middle-aged, and 65 and over elderly"
_YEARS = r"(?: ?(?:years?(?: old)?|yrs|jahren?|anos|ans|anni|वर्ष|[歳岁]))?"
_LEAD = r"(?:(?:aged?|from|von|de|da|y) ?)*"
_CLOSED = re.compile(rf"{_LEAD}(\d+){_YEARS} (?:(?:to|t|bis|a|से) )?(unter )?(\d+){_YEARS}")
_FROM = re.compile(
    rf"{_LEAD}(?:(?:ge|over|more than|ab) (\d+){_YEARS}|(\d+){_YEARS} ?"
    rf"(?:plus|(?:and|or) (?:over|older|more|above)|und (?:mehr|[aä]lter)|"
    rf"[yo] m[aá]s|(?:et|ou) plus|ou mais|e pi[uù]|以上){_YEARS})"
)
_BELOW = re.compile(rf"{_LEAD}(?:lt|under|less than|unter|menos de|moins de) (\d+){_YEARS}")


class AgeBand(NamedTuple):
    """Ages from `first` to `last`, both included."""

    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"

    @property
    def groups(self) -> list[str]:
        """The groups that it has an age in."""
        return list(dict.fromkeys(map(group_of_age, range(self.first, self.last + 1))))

    @property
    def by_middle(self) -> str:
        last = self.first + _OPEN_WIDTH if self.last == _OLDEST else self.last
        return group_of_age((self.first + last) / 2)

    @property
    def is_a_part(self) -> bool:
        """False for a band that stands for nearly everyone."""
        return self.last < _OLDEST or self.first >= _EVERYONE_FROM

    def contains(self, other: "AgeBand") -> bool:
        return self != other and self.first <= other.first and other.last <= self.last


def group_of_age(years: float) -> str:
    return [group for group, first in _FIRST_AGES.items() if years >= first][-1]


def age_band(text: str) -> AgeBand | None:
    """Read '20-29', '70+', 'From 15 to 24 years', 'Y_GE65' or 'under 18'."""
    spelt = text.casefold().replace("+", " plus ").replace("<", " under ").replace(">", " over ")
    words = " ".join(re.findall(r"(?:[^\W\d_]|[\u0900-\u0963])+|\d+", spelt))
    if match := _CLOSED.fullmatch(words):
        band = AgeBand(int(match[1]), int(match[3]) - bool(match[2]))
    elif match := _FROM.fullmatch(words):
        band = AgeBand(int(match[1] or match[2]), _OLDEST)
    elif match := _BELOW.fullmatch(words):
        band = AgeBand(0, int(match[1]) - 1)
    else:
        return None
    return band if 0 <= band.first <= band.last <= _OLDEST else None
