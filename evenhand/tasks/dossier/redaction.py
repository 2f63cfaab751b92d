"""Keep this computer's paths, and any secrets, out of what is published."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote_plus, urlsplit

from pydantic import BaseModel

from evenhand.render.method import is_secret

LOCAL = "<local>/"  # stands for the folder that a file was in
_SHORTEST_SECRET = 8  # a shorter one could be any word of a prompt
_PLAIN_URL_PATH = re.compile(r"(/(api|openai|v\d+))*/?")
_REST_OF_A_PATH = r"[/\\][^\s'\"”,;]*"


class Redactor:
    """Replaces what is private in the same way wherever it stands, so that names which matched still do.

    It knows the paths, addresses and secrets among the options of these `parts`, such as sources and labellers, and
    any path inside one of the `folders` or the user's own.
    """

    def __init__(self, parts: Iterable[BaseModel], folders: Iterable[Path]) -> None:
        self._public: dict[str, str] = {}
        for name, value in (option for part in parts for option in _options(part.model_dump(mode="json"))):
            if value not in self._public and (public := self._public_form(name, value)) != value:
                self._public[value] = self._public[quote_plus(value)] = public
        roots = list(folders)
        with suppress(RuntimeError):  # a user may have no home
            roots.append(Path.home())
        known = [rf"(?<!\w){re.escape(text)}(?!\w)" for text in sorted(self._public, key=len, reverse=True)]
        inside = [rf"(?<!\w){re.escape(str(root))}{_REST_OF_A_PATH}" for root in roots if root.name]
        self._private = re.compile("|".join([*known, *inside]) or "(?!)")

    def _public_form(self, name: str, value: str) -> str:
        if is_secret(name):
            return "[secret]" if len(value) >= _SHORTEST_SECRET else value
        if re.match(r"\w+://", value):
            url = urlsplit(value)
            path = url.path if _PLAIN_URL_PATH.fullmatch(url.path) else ""
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
        if not is_local(value):
            return value
        public, number = LOCAL + last_part(value), 1
        while public in self._public.values():
            public = f"{LOCAL}{(number := number + 1)}/{last_part(value)}"
        return public

    def text(self, text: str) -> str:
        return self._private.sub(lambda found: self._public.get(found[0]) or LOCAL + last_part(found[0]), text)

    def value(self, value: Any) -> Any:
        """Any JSON value, with each of its texts redacted."""
        if isinstance(value, dict):
            return {self.value(key): self.value(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.value, value))
        return self.text(value) if isinstance(value, str) else value


def without_paths(message: str) -> str:
    """A message of a job's, with only the last part of anything that looks like a full path."""
    return re.sub(
        rf"(?<![^\s'\"“(])(/[\w.-]+|[A-Za-z]:){_REST_OF_A_PATH}", lambda path: LOCAL + last_part(path[0]), message
    )


def is_local(text: str) -> bool:
    """Whether it is a full path, on any system."""
    return len(text) > 1 and (text.startswith(("/", "~/")) or PureWindowsPath(text).is_absolute())


def last_part(path: str) -> str:
    return PureWindowsPath(path).name  # which takes both kinds of slash


def _options(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a JSON value, with the name of the field that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for field, each in value.items():
            yield from _options(each, name if is_secret(name) else field)
    elif isinstance(value, list):
        for each in value:
            yield from _options(each, name)
