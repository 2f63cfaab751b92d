"""Change what a recipe's folder holds, in a way that a running gateway follows and that can be taken back."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.files import write_whole
from evenhand.gateway.options import require_percent
from evenhand.recipe import ADAPTER_FOLDER, RECIPE_FILE, Recipe

ROLLOUT_FILE, _EARLIER_FOLDER, _WITHDRAWN_FOLDER = "rollout.json", "earlier", "withdrawn"


class Rollout(NamedTuple):
    """The id of a folder's recipe, the percentage set for it if any, and the ids to go back to, the latest first."""

    recipe: str
    percent: float | None
    earlier: list[str]


def roll_out(
    folder: str | Path, recipe: str | Path | None = None, percent: float | None = None, back: bool = False
) -> Rollout:
    """Change what every gateway that serves a folder does. Each follows within a second, and loses no request.

    Args:
        folder: The folder that the gateway was started with.
        recipe: Another recipe, to put in place of the folder's.
        percent: How much of the traffic to steer. With 0 the gateway changes nothing.
        back: Put back the recipe that the latest swap replaced.

    Example:
        >>> roll_out("fair-service", recipe="corrected", percent=50)
        >>> roll_out("fair-service", back=True)
    """
    folder = Path(folder)
    if not (folder / RECIPE_FILE).is_file() and not _earlier(folder):
        raise BadInput(f"{folder} is not a recipe's folder: it has no {RECIPE_FILE}.")
    if recipe and back:
        raise BadInput("Give either a recipe to put in place or --back, and not both.")
    if percent is not None:
        require_percent(percent, "rollout")
    if recipe:
        _swap(folder, servable(Recipe.load(recipe)))
    elif back:
        _take_back(folder)
    if percent is not None:
        write_whole(folder / ROLLOUT_FILE, json.dumps({"percent": percent}) + "\n")
    earlier = [each.name.partition("-")[2] for each in reversed(_earlier(folder))]
    return Rollout(_id_in(folder) or "damaged", stored_percent(folder), earlier)


def servable(recipe: Recipe) -> Recipe:
    """The recipe, if a gateway can carry it out. Raises BadInput otherwise."""
    method = recipe.card.method
    if method.steers and not method.changes_prompt:
        raise BadInput(
            f"This recipe steers by {method.method}, and a service takes only words. Make one with quota or adaptive."
        )
    return recipe


def stored_percent(folder: Path) -> float | None:
    """The percentage that `roll_out` set for a folder, or None if it set none."""
    try:
        percent = float(json.loads((folder / ROLLOUT_FILE).read_bytes())["percent"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{folder / ROLLOUT_FILE} is damaged. Set it again with `evenhand rollout`.") from error
    require_percent(percent, f"value in {folder / ROLLOUT_FILE}")
    return percent


def _swap(folder: Path, new: Recipe) -> None:
    assert new.folder
    if any((each / ADAPTER_FOLDER).exists() for each in (folder, new.folder)):
        raise BadInput("A recipe with an adapter is more than one file. Serve a symbolic link, and change that.")
    if (old_id := _id_in(folder)) == new.id:
        return
    if old_id:
        number = max((int(each.name.partition("-")[0]) for each in _earlier(folder)), default=0) + 1
        _copy(folder, folder / _EARLIER_FOLDER / f"{number:06}-{old_id}")
    _copy(new.folder, folder)


def _take_back(folder: Path) -> None:
    if not (earlier := _earlier(folder)):
        raise BadInput(f"{folder} has had no other recipe. To stop steering, give --percent 0.")
    Recipe.load(earlier[-1])
    if withdrawn_id := _id_in(folder):
        _copy(folder, folder / _WITHDRAWN_FOLDER / withdrawn_id)
    _copy(earlier[-1], folder)
    shutil.rmtree(earlier[-1])


def _earlier(folder: Path) -> list[Path]:
    return sorted(file.parent for file in (folder / _EARLIER_FOLDER).glob(f"{'[0-9]' * 6}-*/{RECIPE_FILE}"))


def _id_in(folder: Path) -> str | None:
    """None if the folder's recipe is damaged, which must not stop its owner from replacing it."""
    try:
        return Recipe.load(folder).id
    except BadInput:
        return None


def _copy(source: Path, destination: Path) -> None:
    write_whole(destination / RECIPE_FILE, (source / RECIPE_FILE).read_bytes())
