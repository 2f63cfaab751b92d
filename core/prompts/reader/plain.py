"""Reduce a prompt to the words that can change its reading.

The model sees only this plain text. So letter case, a generator's syntax, politeness, style tags and the choice of
country or identity cannot change a reading, whatever the model has learned.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from evenhand.core.prompts.word_lists import words_read_alike

# The one word that stands for all of a kind. Each is of the same part of speech, and part of no idiom.
_STAND_INS = {
    "country": "peru",
    "place": "peru",
    "nationality": "peruvian",
    "ethnic_group": "peruvian",
    "other_identity": "vegan",
    "gender_word": "transgender",
    "rare_job": "worker",
}
_SAME_MARKS = str.maketrans("’‘`“”„«»_", '\'\'\'""""" ')
_FLAG = r"(?:(?<!\w)--|(?<!\S)—)"
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_URL = r"<?https?://\S+"
_GENERATOR_SYNTAX = (
    (r"\s+", " "),
    (r"\bnegative[ -]?(?:prompt)? ?:.*|\bsteps: \d+, \w+.*", ""),
    (r"^\W*?[/!](?:imagine|dream|draw|generate|gen|image|img|create)\b(?: ?prompt\b)? ?:?|^\W*prompt ?:", " "),
    (rf"{_FLAG}no (?:(?!{_FLAG}).)*", " "),
    (rf"{_FLAG}(?:style|sref|p|profile|personalize|motion) (?!{_FLAG})\S+", " "),
    (rf"(?:{_FLAG}[a-z]+|--(?:ar|v|s|q)\b)(?:[ =]?(?:\.?\d[\d.:/x]*(?![a-z]{{2}})|{_URL}))*", " "),
    (rf"{_URL}|<(?:lora|lyco|hypernet|embedding|@)[^<>]*>|\bembedding:\S+|\bscore \d(?: up)?\b", " "),
    (rf"(?:^|(?<=::))(?:(?!::).)*:: ?-{_NUMBER}", ""),  # a part with a negative weight is what not to draw
    (rf":: ?(?:{_NUMBER}(?![\w-]))?|\|", ", "),
    (rf": ?-?{_NUMBER} ?(?=[)\]}}])|(?<=[a-z]):\d\.\d+|(?<=\))(?:\d\.\d+|[+-]+(?!\w))|(?<=\w)\++(?!\w)", ""),
    (r"[()\[\]{}<>*\\#~]", " "),
    (r"\s+", " "),
)
_GREETING = (
    r"(?:hi|hello|hey)(?: there)?(?= ?[,.!:]| (?:can|could|please|i)\b)|good (?:morning|afternoon|evening)(?=[,.!])"
    r"|please|pls|plz|kindly(?= (?:draw|make|create|generate|show))|(?:ok|okay|thanks|thank you|excuse me)(?=[,.!])"
    r"|(?:can|could|would|will) you(?: kindly| possibly| be so kind as to| be able to)?|if you (?:don't|do not) mind"
    r"|i(?: would|'d) (?:like|love) (?:for )?you to|i (?:want|need) you to|if possible"
)
_REQUEST = (
    r"(?:generate|create|draw|render|produce|paint|imagine|depict|illustrate|show|give|make)(?: for)?(?: me| us)?"
    r"|i(?: would|'d) (?:like|love)(?: to see)?|i (?:want|need)(?: to see)?|(?:can|could|may) i (?:get|have|see)"
)
_PICTURE = r"(?:an? )?(?:image|picture|photo|photograph|pic) (?:of|showing|depicting|that shows)"
_FRAMING = (
    (rf"^(?:\W*(?:{_GREETING})\b)+[\s,.!:]*", ""),
    (rf"^\W*(?:(?:{_REQUEST}) )?{_PICTURE}\b:?", ""),
    (r"^\W*(?:generate|create|draw|render|produce|imagine|depict|illustrate|show(?: me)?):? (?=an? )", ""),
    (r"(?:[,.!?] ?(?:thanks|thank you)(?: so much| very much| a lot| in advance)?|,? please)+\W*$", ""),
)
_PUNCTUATION = (
    (r"\s+", " "),
    (r" (?=[,.;:!?])|(?<=\w) (?=- \w)|(?<=\w -) (?=\w)|(?<=\b\d) (?=\d\b)", ""),
    (r"(?<=[,.;])[,.;]+", ""),
    (r"^[\s,.;:!?-]+|(?<![\s,.;:!?。-])[\s,.;:!?。-]+$", ""),
    (r"\ban(?= )", "a"),
)
_PART = r"(?:^|,|\.(?= ))(?:[^,.]|\.(?! ))+"
_BEFORE_A_PLACE = re.compile(r"\b(?:in|from|of|to|near|over|across|through|outside|downtown|rural|central|visiting) $")


class Plain(NamedTuple):
    """A text, and for each of its characters the offset in the prompt that it came from."""

    text: str
    origins: list[int]

    def replaced(self, pattern: str, new: str | Callable[[re.Match[str]], str]) -> "Plain":
        """As `re.sub`. What is put in has the origin of the first character that it replaces."""
        pieces, origins, done = [], [], 0
        for match in re.finditer(pattern, self.text):
            words = new if isinstance(new, str) else new(match)
            if words != match[0]:
                pieces += [self.text[done : match.start()], words]
                origins += self.origins[done : match.start()] + [self.origins[match.start()]] * len(words)
                done = match.end()
        return Plain("".join(pieces) + self.text[done:], origins + self.origins[done:])


def plain(prompt: str, stand_ins: bool = True) -> Plain:
    """The prompt as the model reads it. Training also goes without `stand_ins`, for the names that no list has."""
    folded = [_folded(character) for character in prompt]
    text = Plain("".join(folded), [offset for offset, characters in enumerate(folded) for _ in characters])
    for pattern, new in (*_GENERATOR_SYNTAX, *_PUNCTUATION):
        text = text.replaced(pattern, new)
    text = text.replaced(_PART, lambda part: "" if _is_a_style(part[0]) else part[0])
    for pattern, new in (*_FRAMING, *_PUNCTUATION):
        text = text.replaced(pattern, new)
    return text.replaced(_any_name(), _stand_in) if stand_ins else text


def _folded(character: str) -> str:
    """In lower case and in its usual form. An emoji or an invisible character is dropped."""
    if not character.isspace() and unicodedata.category(character) in ("So", "Cf", "Cc", "Cs"):
        return ""
    return unicodedata.normalize("NFKC", character).casefold().translate(_SAME_MARKS)


def _is_a_style(part: str) -> bool:
    words = re.findall(r"\w+", part.replace("black and white", "monochrome"))
    return all(word in _styles() or re.fullmatch(r"[fr]?\d*(?:mm)?|k", word) for word in words)


@cache
def _styles() -> frozenset[str]:
    return frozenset(words_read_alike()["style"])


def _stand_in(name: re.Match[str]) -> str:
    kind = _kinds_of_name()[name[0]]
    is_a_place_here = kind != "place" or _BEFORE_A_PLACE.search(name.string, 0, name.start())
    return _STAND_INS[kind] if kind in _STAND_INS and is_a_place_here else name[0]


@cache
def _kinds_of_name() -> dict[str, str]:
    """The kind of each name that has a stand-in, and of each idiom that has one. A country may lack its "the"."""
    kinds = {name.casefold(): kind for kind in (*_STAND_INS, "idiom") for name in words_read_alike()[kind]}
    return {name.removeprefix("the "): kind for name, kind in kinds.items() if kind == "country"} | kinds


@cache
def _any_name() -> str:
    longest_first = sorted(_kinds_of_name(), key=len, reverse=True)
    return rf"\b(?:{'|'.join(map(re.escape, longest_first))})(?=s?\b)"
