"""The implementations of one seam, by name."""

import os
import pkgutil
import sys
import threading
from collections.abc import Iterator, Mapping
from importlib import import_module, util
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator

from evenhand.core.errors import PLUGIN_MODULES, BadInput

T = TypeVar("T", bound=BaseModel)
_finding = threading.RLock()
_plugins_run: set[Path] = set()


class Registry(Mapping[str, type[T]]):
    """Finds the implementations of a seam, each of which registers itself when its file is run.

    On first use, that is every file in `package`, and every .py file in the folder that EVENHAND_PLUGINS names.
    `noun` is also the field in which an implementation keeps its name.
    """

    def __init__(self, noun: str, package: str) -> None:
        self._noun, self._package = noun, package
        self._registered: dict[str, type[T]] = {}
        self._searched = False

    def register(self, implementation: type[T]) -> None:
        """Add a class under the default of its name field. One with no default is only a base for others."""
        if isinstance(name := implementation.model_fields[self._noun].default, str):
            self._registered[name] = implementation

    def named(self, name: str) -> type[T]:
        """The implementation with this name. Raises BadInput, with the names that there are."""
        if name not in self:
            raise BadInput(f"There is no {self._noun} named '{name}'. Choose one of: {', '.join(self)}.")
        return self[name]

    def not_installed(self, name: str) -> BadInput:
        return BadInput(f"The {self._noun} '{name}' is not installed. Put its plug-in in the folder EVENHAND_PLUGINS.")

    def make(self, name: str, **options: Any) -> T:
        """An instance of the named implementation. Options that are None were not given, and keep their defaults."""
        return self.named(name)(**{option: value for option, value in options.items() if value is not None})

    def parser(self, absent: type[T] | None = None) -> BeforeValidator:
        """Lets a field hold any implementation, given as an instance, as its stored options or by name.

        `absent` holds the stored options of a plug-in that is not installed, so that what it made can still be read.
        """

        def parse(value: Any) -> Any:
            if isinstance(value, dict):
                name = value.get(self._noun, "")
                return (absent if absent and name and name not in self else self.named(name)).model_validate(value)
            return self.make(value) if isinstance(value, str) else value

        return BeforeValidator(parse)

    def _all(self) -> dict[str, type[T]]:
        with _finding:
            if not self._searched:
                self._searched = True
                for module in pkgutil.iter_modules(import_module(self._package).__path__):
                    import_module(f"{self._package}.{module.name}")
                _run_plugins()
        return self._registered

    def __getitem__(self, name: str) -> type[T]:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


def is_built_in(implementation: BaseModel) -> bool:
    """Whether every installation has its class, as opposed to a plug-in's or a program's own."""
    return type(implementation).__module__.startswith("evenhand.core.")


def _run_plugins() -> None:
    if not (folder := os.environ.get("EVENHAND_PLUGINS")):
        return
    if not Path(folder).is_dir():
        raise BadInput(f"EVENHAND_PLUGINS names {folder}, which is not a folder.")
    for file in sorted(set(Path(folder).glob("*.py")) - _plugins_run):
        _plugins_run.add(file)
        spec = util.spec_from_file_location(PLUGIN_MODULES + file.stem, file)
        assert spec and spec.loader
        sys.modules[spec.name] = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[spec.name])
        except SyntaxError as error:
            raise BadInput(f"The plug-in {file} is not valid Python: {error}.") from error
