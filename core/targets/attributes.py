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
# A group with such a name adds no words unless it is given some: nobody wants "a none doctor".
_WORDLESS_NAMES = (OTHER, "none", "no", "yes", "neither", "n/a", "none visible", "without")
_FOLLOWS_A_NOUN = re.compile(r"(?:in|on|of|with|without|who|using|wearing|holding|\w+ing (?:an?|the|in|on|with)) ")


class Group(Record):
    """A descriptor goes into prompts, and each caption describes a sub-group to the labeller.

    A group with no descriptor adds no words. One that was renamed still answers to its `former_names`. `parent` is the
    key of the group that it is a part of: in the attribute that its own refines, or else in its own.
    """

    name: str
    descriptor: str
    captions: tuple[str, ...]
    former_names: tuple[str, ...] = ()
    parent: str | None = None

    @property
    def after(self) -> bool:
        """Whether its descriptor is a phrase that follows the person, as "using a wheelchair" does."""
        return bool(_FOLLOWS_A_NOUN.match(self.descriptor))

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

    `question` is what a vision-language model is asked about it. It `refines` another attribute if each of its groups
    is a part of one of that attribute's. A prompt that has one of its `cues` as a word already states it.
    """

    name: str
    groups: tuple[Group, ...] = ()
    about_people: bool = True
    question: str | None = None
    refines: str | None = None
    cues: tuple[str, ...] = ()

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

    def by_key(self, key: str | None) -> Group | None:
        return next((group for group in self.groups if group.key == key), None)

    def is_cued_in(self, prompt: str) -> bool:
        """Whether a prompt has one of its cues, and so must not be given a group of it."""
        cues = "|".join(map(re.escape, self.cues))
        return bool(cues and re.search(rf"(?<!\w)(?:{cues})(?:e?s)?(?!\w)", prompt, re.IGNORECASE))

    def with_group(self, name: str, descriptor: str | None = None, captions: Iterable[str] = ()) -> "Attribute":
        """Add a group, or change the words of one that exists. An empty descriptor adds no words to a prompt.

        A new group that is a part of a known one, as South Asian is of Asian, takes its captions out of that one.
        """
        name = checked_group_name(name)
        groups, old = self.groups, self.find(name)
        if not old:
            old, groups = self._split_off(name, descriptor)
        new = old.model_copy(
            update={
                "descriptor": old.descriptor if descriptor is None else " ".join(descriptor.split()),
                "captions": tuple(captions) or old.captions,
            }
        )
        return self.model_copy(update={"groups": tuple(new if group is old else group for group in groups)})

    def without_group(self, name: str) -> "Attribute":
        """Remove a group. One that was split off another gives its captions back."""
        gone = self.group(name)
        whole = None if self.refines else self.by_key(gone.parent)
        if whole:
            whole = whole.model_copy(update={"captions": self._in_first_order({*whole.captions, *gone.captions})})
        groups = (whole if whole and group.key == whole.key else group for group in self.groups if group is not gone)
        return self.model_copy(update={"groups": tuple(groups)})

    def _in_first_order(self, captions: set[str]) -> tuple[str, ...]:
        """As the built-in attribute orders them, so that undoing a split restores its definition and track record."""
        order = [*(BUILT_IN[self.name].captions if self.name in BUILT_IN else ()), *self.captions]
        return tuple(sorted(captions, key=order.index))

    def _split_off(self, name: str, descriptor: str | None) -> tuple[Group, tuple[Group, ...]]:
        """A new group, and all the groups once it has taken the captions that are about it."""
        finer = (each.find(name) for each in BUILT_IN.values() if each.refines == self.name)
        known = next(filter(None, finer), None)
        wordless = any(same_name(name, each) for each in _WORDLESS_NAMES)
        words = " ".join(descriptor.split()) if descriptor is not None else "" if wordless else name
        # Only built-in captions are moved by their words. A user's own may say "without a hat" of the other group.
        shipped = BUILT_IN[self.name].captions if self.name in BUILT_IN else ()
        naming = re.compile(rf"\ban? {re.escape(name)}(?: (?:wom[ae]n|m[ae]n|person))?$", re.IGNORECASE)
        about_it = {*filter(naming.search, shipped), *(known.captions if known else ())}
        whole = next((group for group in self.groups if about_it & set(group.captions)), None)
        new = Group(name=name, descriptor=words, captions=())
        if not whole:
            captions = (self._usual_caption(new),) if self.captions or not self.groups else ()
            return (new := new.model_copy(update={"captions": captions})), (*self.groups, new)
        taken = tuple(caption for caption in whole.captions if caption in about_it)
        left = tuple(caption for caption in whole.captions if caption not in about_it)
        new = new.model_copy(update={"captions": taken, "parent": whole.parent if self.refines else whole.key})
        rest = whole.model_copy(update={"captions": left or (self._usual_caption(whole),)})
        return new, (*(rest if group is whole else group for group in self.groups), new)

    def _usual_caption(self, group: Group) -> str:
        if not self.about_people:
            return f"a photo, {group.descriptor}".removesuffix(", ")
        if group.after or not group.descriptor:
            return f"a photo of a person {group.descriptor}".rstrip()
        return f"a photo of a {group.descriptor} person"


def _shipped(file: str) -> dict[str, Attribute]:
    attributes = TypeAdapter(list[Attribute]).validate_json((ASSETS / file).read_bytes())
    return {attribute.name: attribute for attribute in attributes}


Catalogue = Mapping[str, Attribute]
BUILT_IN: Catalogue = _shipped("attributes.json")
# A study has one of these only once it asks for it. They have no captions, so only people and `question` label them.
READY: Catalogue = _shipped("ready_attributes.json")
SHIPPED: Catalogue = {**BUILT_IN, **READY}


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
