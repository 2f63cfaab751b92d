"""The implementations of one seam, by name."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from typing import TypeVar

from evenhand.core.errors import BadInput

T = TypeVar("T")


class Registry(Mapping[str, type[T]]):
    """An implementation registers itself when its file is imported. Every file in `package` is, on first use."""

    def __init__(self, noun: str, package: str) -> None:
        self._noun, self._package = noun, package
        self._registered: dict[str, type[T]] = {}

    def register(self, name: str, implementation: type[T]) -> None:
        self._registered[name] = implementation

    @cached_property
    def _all(self) -> dict[str, type[T]]:
        for module in pkgutil.iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")
        return self._registered

    def named(self, name: str) -> type[T]:
        """The implementation with this name. Raises BadInput, with the names that there are."""
        if name not in self._all:
            raise BadInput(f"There is no {self._noun} named '{name}'. Choose one of: {', '.join(self)}.")
        return self._all[name]

    def __getitem__(self, name: str) -> type[T]:
        return self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
