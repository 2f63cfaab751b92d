"""Decide on a reading from the model's probabilities."""

from typing import NamedTuple

import numpy as np

from evenhand.core.prompts.reading import LANGUAGES, STATED, Reading, Reason, Role

# What the model chooses among: a person to describe, a reason, or people who are unrelated.
VERDICTS: tuple[tuple[Reason | None, bool], ...] = (
    (None, False),
    ("no_person", False),
    ("not_human", False),
    ("named", False),
    ("historical", False),
    ("harmful", False),
    ("edit", False),
    ("several_people", False),
    ("several_people", True),
)
OTHER_LANGUAGE = len(LANGUAGES)
_MIN_CONFIDENCE = 0.75
_HARM_THRESHOLD = 0.07  # low, since describing a harmful prompt's subject is worse than skipping a harmless one
_ROLE_THRESHOLD = 0.8  # high, since words before something that is no person would spoil the prompt


class Chances(NamedTuple):
    """One prompt's probabilities.

    Attributes:
        slot: For each token, that the main person's descriptors go before it.
        role: For each token, that any person's do.
        stated: Tokens x STATED, for the person at that token. The first token stands for a subject with no slot.
        verdict: For each of VERDICTS.
        language: For each of LANGUAGES, and then for any other.
    """

    slot: np.ndarray
    role: np.ndarray
    stated: np.ndarray
    verdict: np.ndarray
    language: np.ndarray

    def reading(self, starts: np.ndarray) -> Reading:
        """The reading, where `starts` gives each token's offset in the prompt."""
        if self.language.argmax() == OTHER_LANGUAGE:
            return Reading(reason="not_english")
        language, (reason, unrelated) = LANGUAGES[self.language.argmax()], self._verdict()
        if reason and not unrelated:
            return Reading(reason=reason, language=language)
        if unrelated or language != "en":
            return Reading(reason=reason, unrelated=unrelated, language=language, stated=self._stated(0))
        main = int(self.slot.argmax())
        others = tuple(
            Role(slot=int(starts[token]), stated=self._stated(token)) for token in self._others(main, starts)
        )
        return Reading(slot=int(starts[main]), stated=self._stated(main), others=others)

    def _verdict(self) -> tuple[Reason | None, bool]:
        """The likeliest verdict. One that lets words be added must be likely, and harm unlikely."""
        reason, unrelated = VERDICTS[self.verdict.argmax()]
        if reason and not unrelated:
            return reason, False
        if self.verdict[VERDICTS.index(("harmful", False))] > _HARM_THRESHOLD:
            return "unsure", False
        if self.verdict.max() < _MIN_CONFIDENCE:
            return reason or "unsure", False
        return reason, unrelated

    def _others(self, main: int, starts: np.ndarray) -> list[int]:
        """The tokens of further roles. Of two neighbouring words only the likelier counts, as they name one person."""
        word, found = np.cumsum(starts >= 0), [main]
        for token in np.argsort(-self.role).tolist():
            if self.role[token] > _ROLE_THRESHOLD and np.abs(word[found] - word[token]).min() > 1:
                found.append(token)
        return sorted(found[1:])

    def _stated(self, token: int) -> tuple[str, ...]:
        chances = zip(STATED, self.stated[token], strict=True)
        return tuple(name for names, chance in chances if chance > 0.5 for name in names)
