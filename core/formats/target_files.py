"""A target in a JSON file: one that Evenhand saved, or shares that a user typed."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.core.formats.text import read_text
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.targets.attributes import Attribute, Catalogue, attribute_key
from evenhand.core.targets.names import attribute_meant, group_meant
from evenhand.core.targets.target import Target

_FORMS = 'Write {"female": 0.5, "male": 0.5}, {"White female": 0.3, …} or {"gender": {"female": 0.5, "male": 0.5}}.'
_LONGEST_NAME = 12  # words


def read_target_file(path: Path, catalogue: Catalogue) -> Target:
    try:
        found = json.loads(read_text(path))
    except ValueError as error:
        raise BadInput(f"{path.name} is not valid JSON ({error}). {_FORMS}") from error
    if not isinstance(found, dict) or not found:
        raise BadInput(f"{path.name} holds no target. {_FORMS}")
    if {"attributes", "shares", "given"} <= found.keys():
        return parse_target([Target.model_validate(found)], catalogue)
    if all(isinstance(shares, dict) for shares in found.values()):
        return parse_target([_attribute_spec(name, shares, catalogue) for name, shares in found.items()], catalogue)
    cells = {text: _groups_in(text, catalogue, path) for text in found}
    by_attributes: dict[str, dict[str, Any]] = {}
    for text, groups in cells.items():
        by_attributes.setdefault("&".join(groups), {})["&".join(groups.values())] = found[text]
    names = [name for joined in by_attributes for name in joined.split("&")]
    if len(names) > len(set(names)) or sum(map(len, by_attributes.values())) < len(found):
        raise BadInput(f"In {path.name}, some entries overlap. Name the same attributes in each, and each group once.")
    return parse_target([_spec(name, shares.items()) for name, shares in by_attributes.items()], catalogue)


def _spec(name: str, shares: Iterable[tuple[str, Any]]) -> str:
    return f"{name}=" + ",".join(f"{group}:{share}" for group, share in shares)


def _attribute_spec(name: str, shares: dict[str, Any], catalogue: Catalogue) -> str:
    """One attribute's shares as they would be typed, with known names in place of synonyms such as "women"."""
    if not (attribute := catalogue.get(attribute_meant(catalogue, name) or "")):
        return _spec(name, shares.items())
    names = [group.name if (group := group_meant(attribute, text)) else text for text in shares]
    return _spec(attribute.name, zip(names, shares.values(), strict=True))


def _groups_in(text: str, catalogue: Catalogue, path: Path) -> dict[str, str]:
    """By attribute, the groups that a key such as "White female" names."""
    words, groups = re.findall(r"[^_&,/]+", attribute_key(text)), dict[str, str]()
    while words:
        unnamed = [attribute for attribute in catalogue.values() if attribute.name not in groups]
        if not (found := _first_group(words, unnamed)):
            break
        length, name, group = found
        groups[name], words = group, words[length:]
    if words or not groups:
        raise BadInput(f"In {path.name}, '{text}' is not made of known groups. {_FORMS}")
    return {name: groups[name] for name in catalogue if name in groups}


def _first_group(words: Sequence[str], attributes: Sequence[Attribute]) -> tuple[int, str, str] | None:
    """The longest run of words at the start that names a group: its length, the attribute and the group."""
    for length in range(min(len(words), _LONGEST_NAME), 0, -1):
        for attribute in attributes:
            if group := group_meant(attribute, " ".join(words[:length])):
                return length, attribute.name, group.name
    return None
