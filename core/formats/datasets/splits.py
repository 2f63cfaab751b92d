"""Which of a dataset's files belong to each config and split."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from fsspec.utils import glob_translate

from evenhand.core.errors import BadInput
from evenhand.core.formats.datasets.locations import Location

DEFAULT_CONFIG, DEFAULT_SPLIT = "default", "train"
_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}")
_USUAL_SPLIT = re.compile(r"(?<![a-z])(train|validation|valid|val|dev|test|eval)(?:ing|uation)?(?![a-z])")
_NAMES_SHOWN = 20


class Split(NamedTuple):
    """One split of one config. A config is what the Hub's pages call a subset."""

    config: str
    name: str
    files: tuple[str, ...]


def splits_of(location: Location) -> list[Split]:
    """As the dataset's card declares them, or else as the files' names show them. Any default config comes first."""
    try:
        declared = [split for split in _declared(location) if split.files]
    except (AttributeError, KeyError, TypeError) as error:
        raise BadInput(f"The configs in the README.md of {location.title} are not in the Hub's form.") from error
    return sorted(declared or _by_name(location.sizes), key=lambda split: split.config != default_config(location))


def default_config(location: Location) -> str:
    marked = (entry["config_name"] for entry in location.card.get("configs") or () if entry.get("default"))
    return str(next(marked, DEFAULT_CONFIG))


def choose_split(location: Location, config: str | None, split: str | None) -> Split:
    """By default the only or the default config, and in it the only split or else train."""
    splits = splits_of(location)
    configs = list(dict.fromkeys(each.config for each in splits))
    config = _one_of(configs, config, default_config(location), "config", location.title)
    own = {each.name: each for each in splits if each.config == config}
    return own[_one_of(list(own), split, DEFAULT_SPLIT, "split", location.title)]


def _one_of(names: list[str], given: str | None, default: str, what: str, title: str) -> str:
    chosen = given or (names[0] if len(names) == 1 else default)
    if chosen not in names:
        problem = f"has no {what} '{given}'" if given else f"has {len(names):,} {what}s"
        raise BadInput(f"{title} {problem}. Choose a {what}: {', '.join(names[:_NAMES_SHOWN])}.")
    return chosen


def _declared(location: Location) -> Iterator[Split]:
    for entry in location.card.get("configs") or ():
        config, folder = str(entry["config_name"]), entry.get("data_dir", "").strip("/")
        if "data_files" not in entry:
            inside = _matching(location.sizes, folder, "**")
            yield from (split._replace(config=config) for split in _by_name(inside))
        for name, patterns in _patterns_by_split(entry.get("data_files", [])).items():
            files = (file for pattern in patterns for file in _matching(location.sizes, folder, pattern))
            yield Split(config, name, tuple(dict.fromkeys(files)))


def _patterns_by_split(data_files: Any) -> dict[str, list[str]]:
    """A card gives one pattern, a list of them, or a list of splits that each have one or a list."""
    patterns: dict[str, list[str]] = defaultdict(list)
    for entry in _as_list(data_files):
        split, paths = (entry["split"], entry["path"]) if isinstance(entry, Mapping) else (DEFAULT_SPLIT, entry)
        patterns[str(split)] += _as_list(paths)
    return patterns


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matching(files: Collection[str], folder: str, pattern: str) -> list[str]:
    whole = "/".join(part for part in f"{folder}/{pattern}".split("/") if part not in ("", "."))
    # The Hub lets ** stand beside other characters, as in **.parquet, where fsspec wants it alone.
    regex = re.compile(glob_translate(re.sub(r"\*\*(?=[^/])", "**/*", whole)))
    return [file for file in files if regex.match(file)]


def _by_name(files: Collection[str]) -> list[Split]:
    found = defaultdict(list)
    for file in files:
        found[_config_and_split(file)].append(file)
    return [Split(config, name, tuple(own)) for (config, name), own in found.items()]


def _config_and_split(file: str) -> tuple[str, str]:
    """From CONFIG/SPLIT-00000-of-00009.parquet or CONFIG/SPLIT/0000.parquet, where either name may be missing."""
    *folders, name = file.rpartition(".")[0].split("/")
    folders = [folder for folder in folders if folder != "data" and "=" not in folder]  # key=value is a partition
    if in_the_name := _SHARD.match(name) or _USUAL_SPLIT.search(name):
        split = in_the_name[1]
    elif folders and (_USUAL_SPLIT.search(folders[-1]) or (len(folders) > 1 and name.isdecimal())):
        split = folders.pop()
    else:
        split = DEFAULT_SPLIT
    return "/".join(folders) or DEFAULT_CONFIG, split
