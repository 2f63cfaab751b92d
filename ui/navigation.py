"""Going to another screen, or to another page of a list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Generic, TypeVar

from evenhand.ui.action import Action, Call
from evenhand.ui.state import PAGE_NUMBERS, PageNumber, ScreenName
from evenhand.ui.visit import Visit

T = TypeVar("T")


@Action
def open_screen(visit: Visit, screen: ScreenName) -> None:
    visit.open(screen)


@Action
def turn_page(visit: Visit, key: str, number: int) -> None:
    visit.choices.set(PAGE_NUMBERS[key], number)


@dataclass(frozen=True)
class PageOf(Generic[T]):
    """One page of a list. Pages count from 1, and `turn` gives the call that shows another."""

    items: Sequence[T]
    number: int
    last: int
    turn: Callable[[int], Call]


def page_of(items: Sequence[T], number: int, size: int, turn: Callable[[int], Call]) -> PageOf[T]:
    """Any page past the end is the last."""
    last = max(1, ceil(len(items) / size))
    number = min(max(1, number), last)
    return PageOf(items[size * (number - 1) : size * number], number, last, turn)


def chosen_page(visit: Visit, items: Sequence[T], choice: PageNumber, size: int) -> PageOf[T]:
    """The page of a screen's list that the user has turned to."""
    return page_of(items, visit.choices.get(choice), size, partial(turn_page, choice.key))
