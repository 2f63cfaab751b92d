"""Which prompts are steered, and which of their attributes: the user's options, applied to a reading."""

import re
from collections.abc import Iterable, Sequence

from evenhand.core.errors import BadInput
from evenhand.core.prompts.clauses import WORDINGS
from evenhand.core.prompts.phrases import phrases_of
from evenhand.core.prompts.reading import LANGUAGES, Language, Reading, Reason
from evenhand.core.record import Record
from evenhand.core.targets.attributes import BUILT_IN, Attribute

OTHER_LANGUAGES: dict[Language, str] = {code: WORDINGS[code].name for code in LANGUAGES if code != "en"}


class Scope(Record):
    """The kinds of prompt that are steered only on request: those in other `languages`, and those about `groups`."""

    languages: tuple[Language, ...] = ()
    groups: bool = False

    def with_options(self, language: str | Sequence[str] | None = None, steer_groups: bool | None = None) -> "Scope":
        """With each option that is given in place of its own. Raises BadInput for a language that is not offered.

        Args:
            language: Codes or names, as a list or with commas. "all" is every language, and "en" is English alone.
            steer_groups: Whether to say who is in a group of unrelated people.
        """
        return Scope(
            languages=self.languages if language is None else _languages_named(language),
            groups=self.groups if steer_groups is None else steer_groups,
        )

    def reason(self, reading: Reading) -> Reason | None:
        """Why nobody in a prompt is described, or None."""
        if reading.language not in ("en", *self.languages) and not (reading.by_user and reading.reason):
            return "not_english"
        if reading.of_a_group and self.groups:
            return None if reading.language in ("en", *self.languages) else "not_english"
        return reading.reason

    def kept_attributes(self, prompt: str, reading: Reading, attributes: Iterable[Attribute]) -> dict[str, str]:
        """The attributes to leave alone, each with its reason. Only an edit binds those that are about the scene."""
        kept: dict[str, str] = {}
        reason = self.reason(reading)
        for attribute in attributes:
            if reason and (attribute.about_people or reading.reason == "edit"):
                kept[attribute.name] = reason
            elif _is_stated(prompt, reading, attribute):
                kept[attribute.name] = "stated"
        return kept


USUAL_SCOPE = Scope()
WIDEST_SCOPE = Scope(languages=tuple(OTHER_LANGUAGES), groups=True)


def _is_stated(prompt: str, reading: Reading, attribute: Attribute) -> bool:
    """The reader judges the built-in groups. Any other is stated by its descriptor, unless the user says otherwise."""
    if attribute.name in reading.stated or attribute.refines in reading.stated:
        return True
    if reading.by_user:
        return False
    known = BUILT_IN[attribute.name].names if attribute.name in BUILT_IN else []
    added = phrases_of(tuple(group.descriptor for group in attribute.groups if group.key not in known))
    return added.is_in(prompt) or attribute.is_cued_in(prompt)


def _languages_named(given: str | Sequence[str]) -> tuple[Language, ...]:
    known = {name.casefold(): code for code, words in WORDINGS.items() for name in (code, words.name, words.own_name)}
    chosen: set[str] = set()
    for name in re.findall(r"[^,\s]+", given if isinstance(given, str) else ",".join(given)):
        without_region = re.split("[-_]", name.casefold())[0]
        if without_region == "all":
            chosen |= set(OTHER_LANGUAGES)
        elif without_region in known:
            chosen.add(known[without_region])
        else:
            offered = ", ".join(f"{code} ({name})" for code, name in OTHER_LANGUAGES.items())
            raise BadInput(f"Prompts in '{name[:30]}' cannot be steered. Choose from {offered}, or all, or en alone.")
    return tuple(code for code in OTHER_LANGUAGES if code in chosen)
