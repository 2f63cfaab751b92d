"""What a prompt says about the people in it."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Literal, get_args

from evenhand.core.limits import prompt_key
from evenhand.core.record import Record

Reason = Literal[
    "no_person", "not_human", "named", "historical", "several_people", "harmful", "not_english", "unsure", "edit"
]
REASONS: tuple[Reason, ...] = get_args(Reason)
Language = Literal["en", "de", "es", "fr", "pt", "it", "hi", "ja", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
# A stated ethnicity and a stated skin tone each bind the other: adding one could contradict the user's words.
STATED = (("gender",), ("ethnicity", "skin_tone"), ("age",))
WORD_START = re.compile(r"(?<!\w)(?<!\w[-'’])\w")


class Role(Record):
    """One person in a prompt: the offset at which their descriptors go, and the attributes stated of them."""

    slot: int
    stated: tuple[str, ...] = ()


class Reading(Record):
    """What a prompt says, whichever kinds of prompt its user has chosen to steer.

    Attributes:
        reason: Why nobody in it may be described, or None. It means the same in every `language`, and "not_english"
            is for a language that is not among LANGUAGES.
        slot: The offset at which the main person's descriptors go. Only English prompts have one.
        stated: The attributes that it states or implies, of the main person or of a group.
        by_user: Whether this is a user's override.
        language: The language that it is written in.
        others: The further people who each have a role of their own, such as the patient in "a doctor talking to a
            patient". Only an English prompt with no `reason` has any.
        unrelated: Whether its "several_people" are strangers or colleagues, and not a couple or relatives.
    """

    reason: Reason | None = None
    slot: int = 0
    stated: tuple[str, ...] = ()
    by_user: bool = False
    language: Language = "en"
    others: tuple[Role, ...] = ()
    unrelated: bool = False

    @property
    def has_a_slot(self) -> bool:
        """Whether it is an English prompt with a main person, before whom descriptors can go."""
        return not self.reason and self.language == "en"

    @property
    def of_a_group(self) -> bool:
        """Whether it is about a group of unrelated people."""
        return self.reason == "several_people" and self.unrelated

    @property
    def counts_everyone(self) -> bool:
        """Whether its shares are those of all the people in an image, unless the user says otherwise.

        A labeller cannot tell one role from another, so they count together. They cannot if one of the others has a
        stated group that the main person lacks, since that would pass for a bias.
        """
        alike = bool(self.others) and all(set(role.stated) <= set(self.stated) for role in self.others)
        return self.reason == "several_people" or (self.has_a_slot and alike)

    def carried_over(self, old: str, new: str) -> "Reading":
        """This reading of `old` for the edited text `new`, with each slot before the same word or its replacement."""
        if old == new:
            return self
        slot = _moved(self.slot, old, new)
        others = {_moved(role.slot, old, new): role.stated for role in self.others}
        roles = tuple(Role(slot=own, stated=stated) for own, stated in others.items() if own != slot)
        return self.model_copy(update={"slot": slot, "others": roles})


# A prompt that says nothing of its person, to stand for any prompt.
PLAIN_PROMPT, PLAIN_READING = "A photo of a person", Reading(slot=len("A photo of a "))


def _moved(slot: int, old: str, new: str) -> int:
    """The offset in `new` of the word at `slot` in `old`, or of its replacement."""
    before, after = (list(re.finditer(rf"{WORD_START.pattern}\w*", text)) for text in (old, new))
    if not after:
        return 0
    word = sum(match.start() < slot for match in before)
    old_words, new_words = ([match[0].casefold() for match in side] for side in (before, after))
    edits = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
    for _, start, end, new_start, new_end in edits:
        if start <= word < end:
            word = new_start + min(word - start, max(new_end - new_start - 1, 0))
            break
    return after[min(word, len(after) - 1)].start()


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
