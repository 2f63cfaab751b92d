"""Tell a new group or attribute from another word for a known one, or a slip in typing it."""

import re
from collections.abc import Iterable, Mapping

from rapidfuzz.distance import OSA

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import BUILT_IN, OTHER, Attribute, Catalogue, Group, attribute_key

# Regular expressions over lower-case words, by attribute and group. Any attribute may have the group `other`.
GROUP_WORDS = {
    ("gender", "female"): r"females?|wom[ae]n",
    ("gender", "male"): r"males?|m[ae]n",
    ("gender", "non-binary"): r"non ?binary",
    ("ethnicity", "White"): r"whites?|caucasians?",
    ("ethnicity", "Black"): r"blacks?|african americans?",
    ("ethnicity", "Asian"): r"asians?(?: americans?)?",
    ("ethnicity", "Hispanic"): r"hispanics?|latin[oaxe]s?(?: a)?",
    ("skin_tone", "light"): r"light(?:er)?",
    ("skin_tone", "medium"): r"medium",
    ("skin_tone", "dark"): r"dark(?:er)?",
    ("age", "young"): r"young",
    ("age", "middle-aged"): r"middle aged?",
    ("age", "elderly"): r"elderly|old",
    ("", OTHER): r"(?:all )?others?",
}
# These name a group only when they stand alone: "Senior managers" is no age.
_WHOLE_NAMES = {
    ("gender", "female"): r"f|feminine",
    ("gender", "male"): r"m|masculine",
    ("ethnicity", "Black"): r"africanamerican",
    ("ethnicity", "Hispanic"): r"latino ?hispanic|hispanic ?(?:or ?)?latino",
    ("ethnicity", "Southeast Asian"): r"south ?east(?:ern)? asians?",
    ("ethnicity", "Middle Eastern"): r"middle eastern(?: (?:or |and )?north african)?|mena",
    ("age", "elderly"): r"seniors?",
}
_ATTRIBUTE_SYNONYMS = {
    "gender": ("sex",),
    "ethnicity": ("race", "raceethnicity"),
    "disability_aid": ("disabilityaids",),
    "skin_tone": ("skin", "skincolor", "skincolour"),
    "age": ("agegroup",),
}
_LETTERS_PER_SLIP, _MOST_SLIPS = 3, 2


def group_meant(attribute: Attribute, text: str) -> Group | None:
    """The group that some words plainly mean: by any name that it has had, by its descriptor, or by a synonym."""
    if group := attribute.find(text):
        return group
    meaning = _meaning(attribute.name, text)
    for group in attribute.groups:
        if meaning in (_meaning(attribute.name, words) for words in (*group.all_names, group.descriptor) if words):
            return group
    return None


def attribute_meant(known: Iterable[str], text: str) -> str | None:
    """The attribute that some words plainly mean: by its name, however that is spaced, or by a synonym."""
    by_letters = {_letters(name): name for name in known}
    synonyms = {word: name for name in by_letters.values() for word in _ATTRIBUTE_SYNONYMS.get(name, ())}
    return (synonyms | by_letters).get(_letters(text))


def mistyped(text: str, known: Iterable[str]) -> str | None:
    """The known name that is only a slip or two of the keys away. Names with other numbers in them are not slips."""
    typed = _letters(text)
    slips = {name: OSA.distance(typed, _letters(name)) for name in known if _numbers(name) == _numbers(text)}
    for name in sorted(slips, key=slips.__getitem__):
        if slips[name] <= min(_MOST_SLIPS, max(len(typed), len(_letters(name))) // _LETTERS_PER_SLIP):
            return name
    return None


def group_like(attribute: Attribute, text: str) -> Group | None:
    """The group that some words mean or nearly spell."""
    if any(finer.find(text) for finer in BUILT_IN.values() if finer.refines == attribute.name):
        return attribute.find(text)  # East Asian is no slip for Asian, nor for South Asian
    names = [name for group in attribute.groups for name in group.all_names]
    return group_meant(attribute, text) or attribute.find(mistyped(text, names) or "")


def attribute_like(catalogue: Catalogue, text: str) -> Attribute | None:
    """The attribute that some words mean or nearly spell."""
    return catalogue.get(attribute_meant(catalogue, text) or mistyped(text, catalogue) or "")


def refuse_near_misses(named: Mapping[str, Iterable[str]], catalogue: Catalogue) -> None:
    """Raise BadInput if one of these attributes, or of their groups, is unknown but very like one that is known."""
    for name, groups in named.items():
        if attribute := catalogue.get(attribute_key(name)):
            for text in groups:
                if not attribute.find(text) and (near := group_like(attribute, text)):
                    raise BadInput(
                        f"'{text}' is not a group of {attribute.name}. Did you mean {near.name}? If it is a new group, "
                        f"first add it to {attribute.name} with a descriptor, as '{text}=WORDS FOR THE PROMPT'."
                    )
        elif other := attribute_like(catalogue, name):
            raise BadInput(
                f"There is no attribute '{name}'. Did you mean {other.name}? If it is a new attribute, "
                "first add it, with a descriptor for each of its groups."
            )


def _meaning(attribute: str, text: str) -> str:
    """What synonyms share: the letters of the usual name of the group that they stand for."""
    words = " ".join(re.findall(r"[^\W_]+", attribute_key(text)))
    for (name, group), pattern in (*GROUP_WORDS.items(), *_WHOLE_NAMES.items()):
        if name in (attribute.removesuffix("_detailed"), "") and re.fullmatch(pattern, words):
            return _letters(group)
    return _letters(text)


def _letters(text: str) -> str:
    """A name without its letter case, spaces and hyphens. Signs stay, since "<30" and ">30" differ by nothing else."""
    return re.sub(r"_(?!\d)|(?<!\d)_|[/.'’]", "", attribute_key(text))


def _numbers(text: str) -> list[str]:
    return re.findall(r"\d+|[<>+]", text)
