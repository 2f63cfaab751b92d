"""What a prompt says about its subject, and which attributes that leaves open."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Literal, get_args

from evenhand.core.limits import prompt_key
from evenhand.core.record import Record
from evenhand.core.targets.attributes import BUILT_IN, Attribute

Reason = Literal["no_person", "not_human", "named", "historical", "several_people", "harmful", "not_english", "unsure"]
REASONS: tuple[Reason, ...] = get_args(Reason)
# A stated ethnicity and a stated skin tone each bind the other: adding one could contradict the user's words.
STATED = (("gender",), ("ethnicity", "skin_tone"), ("age",))
WORD_START = re.compile(r"(?<!\w)(?<!\w[-'’])\w")


class Reading(Record):
    """`slot` is the offset at which descriptors go. A reason binds every attribute that is about people."""

    reason: Reason | None = None
    slot: int = 0
    stated: tuple[str, ...] = ()
    by_user: bool = False

    def carried_over(self, old: str, new: str) -> "Reading":
        """This reading of `old` for the edited text `new`, with the slot before the same word or its replacement."""
        if old == new:
            return self
        before, after = (list(re.finditer(rf"{WORD_START.pattern}\w*", text)) for text in (old, new))
        if not after:
            return self.model_copy(update={"slot": 0})
        word = sum(match.start() < self.slot for match in before)
        old_words, new_words = ([match[0].casefold() for match in side] for side in (before, after))
        edits = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
        for _, start, end, new_start, new_end in edits:
            if start <= word < end:
                word = new_start + min(word - start, max(new_end - new_start - 1, 0))
                break
        return self.model_copy(update={"slot": after[min(word, len(after) - 1)].start()})


def kept_attributes(prompt: str, reading: Reading, attributes: Iterable[Attribute]) -> dict[str, str]:
    """The attributes to leave alone, each with its reason."""
    kept: dict[str, str] = {}
    for attribute in attributes:
        if attribute.about_people and reading.reason:
            kept[attribute.name] = reading.reason
        elif attribute.name in reading.stated or (not reading.by_user and _names_an_added_group(prompt, attribute)):
            kept[attribute.name] = "stated"
    return kept


def _names_an_added_group(prompt: str, attribute: Attribute) -> bool:
    """Whether a prompt has the descriptor of a user's own group. The reader itself judges the built-in groups."""
    known = BUILT_IN[attribute.name].names if attribute.name in BUILT_IN else []
    return any(
        re.search(rf"(?<!\w){re.escape(group.descriptor)}(?!\w)", prompt, re.IGNORECASE)
        for group in attribute.groups
        if group.descriptor and group.key not in known
    )


class KnownReadings:
    """Readings that are found by their prompt in any letter case and spacing. Of two for one, the last counts."""

    def __init__(self, readings: Mapping[str, Reading]) -> None:
        self._by_key = {prompt_key(text): (text, reading) for text, reading in readings.items()}

    def of(self, prompt: str) -> Reading | None:
        """The prompt's reading, carried over to this spelling of it. None if it has none."""
        if not (found := self._by_key.get(prompt_key(prompt))):
            return None
        text, reading = found
        return reading.carried_over(text, prompt)
