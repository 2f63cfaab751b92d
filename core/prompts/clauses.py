"""A sentence that says who is in a picture, in each language. Its words are in assets/clauses.json.

It follows the user's words, so it never has to agree with them.
"""

import re
from collections import Counter
from collections.abc import Sequence

from pydantic import TypeAdapter

from evenhand.assets import ASSETS
from evenhand.core.prompts.reading import Language
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Group

_VOWEL_SOUND = re.compile(
    r"(?!eu|uk|ug|uni(?![nmd])|u[rst][aeiou]|one\b)[aeiou]|hono|hour|heir|8|1[18]\b", re.IGNORECASE
)
_ANY_GENDER = "any"

Forms = str | dict[str, str]  # one for every noun, or by what the noun `agrees` with, and with "+" for its plural


class Noun(Record):
    """The words for one, two and three people of a gender, with {} where adjectives go before the noun.

    `alone` is for a person who is not one of a group, in a language that counts only those.
    """

    agrees: str
    counted: tuple[str, str, str]
    alone: str | None = None


class Wording(Record):
    """How one language says who is in a picture.

    Attributes:
        gendered: The sentence for one person whose gender is asked for. `ungendered` is for any other.
        group: The sentence for several people.
        two: A pattern for the words that say that a group has just two people.
        nouns: By the descriptors "female" and "male", and for "any" gender.
        before: Translations of descriptors that go before the noun, in their order. Those in `after` follow it.
    """

    name: str
    own_name: str
    gendered: str
    ungendered: str
    group: str
    conjunction: str
    comma: str = ", "
    stop: str = "."
    space: str = " "
    two: str
    nouns: dict[str, Noun]
    before: dict[str, Forms] = {}
    after: dict[str, Forms] = {}

    def says_two(self, prompt: str) -> bool:
        if not self.space:
            return bool(re.search(rf"(?<![\d十])(?:{self.two})", prompt))
        return bool(re.search(rf"(?<![^\s(\"“«])(?:2|{self.two})(?=\s)", prompt, re.IGNORECASE))

    def about_one(self, groups: Sequence[Group]) -> str:
        """The sentence that gives one person these groups."""
        noun = self._noun(groups)
        sentence = self.ungendered if noun is self.nouns[_ANY_GENDER] else self.gendered
        return sentence.format(self._phrase(groups, noun.alone or noun.counted[0], noun.agrees)) + self.stop

    def about_several(self, people: Sequence[Sequence[Group]]) -> str:
        """The sentence that names up to three people of a group. Those who are alike are counted together."""
        phrases = []
        for groups, count in Counter(map(tuple, people)).items():
            noun = self._noun(groups)
            phrases.append(self._phrase(groups, noun.counted[count - 1], noun.agrees + ("+" if count > 1 else "")))
        listed = self.conjunction.join(filter(None, [self.comma.join(phrases[:-1]), phrases[-1]]))
        return self.group.format(listed) + self.stop

    def _noun(self, groups: Sequence[Group]) -> Noun:
        gender = next((group.descriptor for group in groups if group.descriptor in self.nouns), _ANY_GENDER)
        return self.nouns[gender]

    def _phrase(self, groups: Sequence[Group], template: str, form: str) -> str:
        """The noun with its descriptors. One that has no translation is added in brackets, as it was typed."""
        described = [group for group in groups if group.descriptor not in self.nouns]
        if not self.before and not self.after:
            return _in_english(described, template)
        asked = {group.descriptor.casefold(): group.descriptor for group in described}
        before, after = (
            [_inflected(forms, form) for english, forms in table.items() if asked.pop(english.casefold(), None)]
            for table in (self.before, self.after)
        )
        own = [f"({', '.join(asked.values())})"] if asked else []
        return " ".join(self.space.join([template.format(self.space.join(before)), *after, *own]).split())


def _inflected(forms: Forms, form: str) -> str:
    return forms if isinstance(forms, str) else forms.get(form) or forms[form.removesuffix("+")]


def _in_english(groups: Sequence[Group], template: str) -> str:
    before, after = ([group.descriptor for group in groups if group.after is side] for side in (False, True))
    count, *words = " ".join([template.format(" ".join(before)), *after]).split()
    return " ".join(["an" if count == "a" and starts_with_a_vowel_sound(words[0]) else count, *words])


def starts_with_a_vowel_sound(words: str) -> bool:
    """Whether English words take "an"."""
    return bool(_VOWEL_SOUND.match(words))


WORDINGS = TypeAdapter(dict[Language, Wording]).validate_json((ASSETS / "clauses.json").read_bytes())
