"""Lists of phrases as users write them, and finding one in a prompt."""

import re
from collections.abc import Iterable
from functools import lru_cache

from evenhand.core.limits import name_key
from evenhand.core.text import plural

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, in which a word may start anywhere
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963])"  # with Devanagari's vowel signs, which \w lacks
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTER}+[+#]*")
_EMOJI = re.compile("[\U0001f300-\U0001faff\u2600-\u27bf]")
_ENTRY = re.compile(r"""\s*(?:"([^"]*)"|“([^”]*)”|([^,;|\t、，；]+))""")
_MARKER = re.compile(r"^\s*(?:[-*•–—+·▪◦]+|\d+[.)](?=\s)|\[)")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//)(?:\s.*|$)")


def parse_phrases(lines: str | Iterable[str]) -> tuple[str, ...]:
    """Each phrase once, from lines that may be bulleted, numbered, quoted or commented, or hold several with commas."""
    phrases: dict[str, str] = {}
    for line in (lines if isinstance(lines, str) else "\n".join(lines)).splitlines():
        for entry in _ENTRY.finditer(_MARKER.sub("", _COMMENT.sub("", line))):
            phrase = " ".join(re.sub(r"""[,;|、，；"“”\[\]]""", " ", "".join(entry.groups(""))).split()).strip("'‘’.")
            if words := _words(phrase):
                phrases.setdefault(" ".join(words), phrase)
    return tuple(phrases.values())


class Phrases:
    """Finds whole words and their plurals in any letter case, with any spaces or punctuation between them."""

    def __init__(self, phrases: Iterable[str]) -> None:
        listed = [words for phrase in phrases if (words := _words(phrase))]
        # Joined, so that "bus driver", "bus-driver" and "busdriver" are one.
        self._joined = {"".join([*words[:-1], last]) for words in listed for last in _forms(words[-1])}
        self._longest = max(map(len, self._joined), default=0)

    def is_in(self, prompt: str) -> bool:
        """Whether a prompt contains any of them."""
        words = [*_WORD.findall(name_key(prompt)), *_EMOJI.findall(prompt)] if self._joined else []
        for start in range(len(words)):
            joined = ""
            for word in words[start : start + self._longest]:
                if (joined := joined + word) in self._joined:
                    return True
                if len(joined) >= self._longest:
                    break
        return False


@lru_cache(maxsize=256)
def phrases_of(phrases: tuple[str, ...]) -> Phrases:
    return Phrases(phrases)


def _words(phrase: str) -> list[str]:
    """Beside words, an emoji is only a bullet."""
    return _WORD.findall(name_key(phrase)) or _EMOJI.findall(phrase)


def _forms(word: str) -> set[str]:
    return {word, plural(word), f"{word}s"} if word.isascii() and len(word) > 2 else {word}
