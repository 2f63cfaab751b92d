"""Attributes and their groups are data: users add their own."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping

from pydantic import TypeAdapter

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.core.record import Record

OTHER = "other"
EXCLUSIONS = ("no_person", "several_people", "unclear", "blocked", "refused")


class Group(Record):
    """A descriptor goes into prompts, and each caption describes a sub-group to the labeller.

    A group with no descriptor cannot be asked for. One that was renamed still answers to its `former_names`.
    """

    name: str
    descriptor: str
    captions: tuple[str, ...]
    former_names: tuple[str, ...] = ()

    @property
    def all_names(self) -> tuple[str, ...]:
        """Every name that it has had, the earliest first."""
        return (*self.former_names, self.name)

    @property
    def key(self) -> str:
        """Its first name, which identifies it however it is renamed."""
        return self.all_names[0]

    def renamed(self, name: str) -> "Group":
        """The same group under another name. Going back to its first name undoes every renaming."""
        former = () if name == self.key else tuple(old for old in self.all_names if old != name)
        return self.model_copy(update={"name": name, "former_names": former})


class Attribute(Record):
    """Something that images differ in, such as gender, and its groups. One of a scene is not `about_people`.

    `question` is what a vision-language model is asked about it.
    """

    name: str
    groups: tuple[Group, ...] = ()
    about_people: bool = True
    question: str | None = None

    @property
    def names(self) -> list[str]:
        return [group.name for group in self.groups]

    @property
    def keys(self) -> list[str]:
        return [group.key for group in self.groups]

    @property
    def new_names(self) -> dict[str, str]:
        """What each renamed group is called now, by each name that it had."""
        return {old: group.name for group in self.groups for old in group.former_names if self.find(old) is group}

    @property
    def captions(self) -> list[str]:
        return [caption for group in self.groups for caption in group.captions]

    @property
    def definition(self) -> str:
        """A digest of all that a labeller is told about the attribute. Renaming a group does not change it."""
        told = [self.name, self.about_people, [[group.key, group.captions] for group in self.groups]]
        told += [self.question] if self.question else []
        return hashlib.sha256(json.dumps(told).encode()).hexdigest()[:16]

    def find(self, name: str) -> Group | None:
        """A group by its name in any letter case, or else by a name that it had."""
        named = (group for group in self.groups if same_name(group.name, name))
        renamed = (group for group in self.groups for old in group.former_names if same_name(old, name))
        return next(named, None) or next(renamed, None)

    def group(self, name: str) -> Group:
        if found := self.find(name):
            return found
        raise BadInput(f"'{name}' is not a group of {self.name}. Its groups are: {', '.join(self.names)}.")

    def with_group(self, name: str, descriptor: str = "", captions: Iterable[str] = ()) -> "Attribute":
        """Add a group, or change the words of one that exists."""
        name = checked_group_name(name)
        old = self.find(name)
        descriptor = " ".join(descriptor.split()) or (old.descriptor if old else "" if name == OTHER else name)
        usual = f"a photo of a {descriptor} person" if self.about_people else f"a photo, {descriptor}"
        new = Group(
            name=old.name if old else name,
            descriptor=descriptor,
            captions=tuple(captions) or (old.captions if old else (usual,)),
            former_names=old.former_names if old else (),
        )
        groups = tuple(new if group is old else group for group in self.groups) if old else (*self.groups, new)
        return self.model_copy(update={"groups": groups})


Catalogue = Mapping[str, Attribute]
BUILT_IN: Catalogue = {
    attribute.name: attribute
    for attribute in TypeAdapter(list[Attribute]).validate_json((ASSETS / "attributes.json").read_bytes())
}


def same_name(one: str, other: str) -> bool:
    return attribute_key(one) == attribute_key(other)


def attribute_key(name: str) -> str:
    """The key by which attributes and groups are compared: 'Skin tone', 'skin-tone' and 'skin_tone' have the same."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def checked_group_name(text: str) -> str:
    name = _usable_name(text, "group")
    if any(same_name(name, exclusion) for exclusion in EXCLUSIONS):
        raise BadInput(f"'{name}' is a reason to exclude an image, so it cannot name a group.")
    return name


def new_attribute(name: str, about_people: bool = True) -> Attribute:
    return Attribute(name=attribute_key(_usable_name(name, "attribute")), about_people=about_people)


def in_word_order(attributes: Iterable[Attribute]) -> tuple[Attribute, ...]:
    """The order of descriptors in a prompt: the user's own, then 'young dark-skinned Hispanic female'."""
    rank = {name: place for place, name in enumerate(BUILT_IN)}
    return tuple(sorted(attributes, key=lambda attribute: (rank.get(attribute.name, -1), attribute.name)))


def merged(attributes: Iterable[Attribute]) -> dict[str, Attribute]:
    """Each attribute once, as it first appears, with the groups that only its later appearances have."""
    result: dict[str, Attribute] = {}
    for attribute in attributes:
        known = result.setdefault(attribute.name, attribute)
        if extra := tuple(group for group in attribute.groups if not known.find(group.name)):
            result[attribute.name] = known.model_copy(update={"groups": known.groups + extra})
    return result


def _usable_name(text: str, what: str) -> str:
    name = checked_name(text, what)
    if re.search(r"[=,:&]", name):
        raise BadInput(f"The {what} '{name}' contains one of = , : & and these separate the parts of a target.")
    return name
