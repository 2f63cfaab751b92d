"""The recipes that a gateway serves, each of which follows its folder."""

import logging
import re
import time
from pathlib import Path

from evenhand.core.errors import BadInput, plain_cause
from evenhand.gateway.options import Options
from evenhand.gateway.rollout import ROLLOUT_FILE, servable, stored_percent
from evenhand.recipe import RECIPE_FILE, Recipe

DEFAULT = "default"
_TRIAL_PROMPT = "a glazier who tries a new window"  # no recipe has a reading of it stored, so it loads the reader
_SECONDS_TO_RETRY = 5  # a failure may pass with no change to the file, as when an adapter is still being copied
_logger = logging.getLogger(__name__)
_Version = tuple[int, int, int] | None


class ServedRecipe:
    """The latest good `recipe` of a folder, and the `percent` of its traffic to steer.

    A request keeps the recipe that it began with, so a swap disturbs none. `problems` says what could not be followed.
    """

    def __init__(self, name: str, source: str | Path | Recipe, percent: float) -> None:
        self.name, self.percent = name, percent
        self.problems: dict[str, str] = {}
        self._path: Path | None = None
        self._retry_at = 0.0
        if isinstance(source, Recipe):
            self.recipe = _tried(source)
            return
        self._path = Path(source).absolute()  # not resolved, so that a link can be pointed elsewhere
        if self._path.name == RECIPE_FILE:
            self._path = self._path.parent
        self._versions = _versions_in(self._path)
        self.recipe = _tried(Recipe.load(self._path))
        if (stored := stored_percent(self._path)) is not None:
            self.percent = min(percent, stored)  # a restart must not bring back a fix that was taken back

    def refresh(self) -> None:
        """Take in any change to the folder. This blocks while a recipe loads, and never raises."""
        if not self._path:
            return
        is_retry_due = time.monotonic() >= self._retry_at
        for file, version in _versions_in(self._path).items():
            if version == self._versions[file] and not (is_retry_due and file in self.problems):
                continue
            try:
                self._follow(self._path, file)
            except Exception as error:  # whatever is wrong with the new one, the old one goes on
                self._complain(file, plain_cause(error) or f"Loading it raised {type(error).__name__}.")
            else:
                self.problems.pop(file, None)
            self._versions[file] = version

    def _follow(self, path: Path, file: str) -> None:
        if file == RECIPE_FILE:
            self.recipe = _tried(Recipe.load(path))
        elif (stored := stored_percent(path)) is not None:
            self.percent = stored
        _logger.info("%s", self)

    def _complain(self, file: str, cause: str) -> None:
        if self.problems.get(file) != cause:
            _logger.warning("%s Recipe %s goes on as it was.", cause, self.recipe.id)
        self.problems[file], self._retry_at = cause, time.monotonic() + _SECONDS_TO_RETRY

    def __str__(self) -> str:
        return f"'{self.name}' is recipe {self.recipe.id}, rolled out to {self.percent:g}%."


def open_recipes(options: Options) -> dict[str, ServedRecipe]:
    """Load every recipe, by its name in lower case. Raises BadInput if any cannot be served."""
    sources = {DEFAULT: options.recipe}
    for name, source in options.recipes.items():
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            raise BadInput(f"'{name}' cannot go in a header. Name a recipe with letters, digits and hyphens.")
        if name.lower() in sources:
            raise BadInput(f"There is already a recipe named '{name.lower()}'.")
        sources[name.lower()] = source
    return {name: ServedRecipe(name, source, options.rollout) for name, source in sources.items()}


def _tried(recipe: Recipe) -> Recipe:
    """The recipe, once it has made a plan. That loads its models, and shows a fault before any request meets it."""
    servable(recipe).plan(_TRIAL_PROMPT, seed=0)
    return recipe


def _versions_in(path: Path) -> dict[str, _Version]:
    card = path if path.suffix.lower() == ".zip" else path / RECIPE_FILE
    return {RECIPE_FILE: _version_of(card), ROLLOUT_FILE: _version_of(path / ROLLOUT_FILE)}


def _version_of(file: Path) -> _Version:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size
