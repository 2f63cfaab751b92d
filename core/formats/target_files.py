"""A target in a JSON file: one that Evenhand saved, or shares that a user typed."""

import json
import re
from pathlib import Path
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.core.formats.text import read_text
from evenhand.core.targets.attributes import Catalogue, attribute_key
from evenhand.core.targets.specs import parse_target
from evenhand.core.targets.target import Target

_FORMS = 'Write {"female": 0.5, "male": 0.5}, {"White female": 0.3, …} or {"gender": {"female": 0.5, "male": 0.5}}.'
_PLURALS = {"women": "female", "woman": "female", "men": "male", "man": "male"}


def read_target_file(path: Path, catalogue: Catalogue) -> Target:
    try:
        found = json.loads(read_text(path))
    except ValueError as error:
        raise BadInput(f"{path.name} is not valid JSON ({error}). {_FORMS}") from error
    if not isinstance(found, dict) or not found:
        raise BadInput(f"{path.name} holds no target. {_FORMS}")
    if {"attributes", "shares", "given"} <= found.keys():
        return Target.model_validate(found)
    if all(isinstance(shares, dict) for shares in found.values()):
        return parse_target([_spec(name, shares) for name, shares in found.items()], catalogue)
    cells = {text: _groups_in(text, catalogue, path) for text in found}
    by_attributes: dict[str, dict[str, Any]] = {}
    for text, groups in cells.items():
        by_attributes.setdefault("&".join(groups), {})["&".join(groups.values())] = found[text]
    names = [name for joined in by_attributes for name in joined.split("&")]
    if len(names) > len(set(names)) or sum(map(len, by_attributes.values())) < len(found):
        raise BadInput(f"In {path.name}, some entries overlap. Name the same attributes in each, and each group once.")
    return parse_target([_spec(*entry) for entry in by_attributes.items()], catalogue)


def _spec(name: str, shares: dict[str, Any]) -> str:
    return f"{name}=" + ",".join(f"{group}:{share}" for group, share in shares.items())


def _groups_in(text: str, catalogue: Catalogue, path: Path) -> dict[str, str]:
    """By attribute, the groups that a key such as "White female" names."""
    rest = (
        "_" + "_".join(_PLURALS.get(word, word) for word in attribute_key(re.sub("[&,/]", " ", text)).split("_")) + "_"
    )
    groups = {}
    for attribute in catalogue.values():
        spellings = [
            (attribute_key(words), g.name) for g in attribute.groups for words in (g.descriptor, g.name) if words
        ]
        for words, group in sorted(spellings, key=lambda entry: -len(entry[0])):
            if f"_{words}_" in rest and attribute.name not in groups:
                groups[attribute.name], rest = group, rest.replace(f"_{words}_", "_", 1)
    if rest.strip("_") or not groups:
        raise BadInput(f"In {path.name}, '{text}' is not made of known groups. {_FORMS}")
    return groups
