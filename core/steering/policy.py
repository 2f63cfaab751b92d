"""What a method has learned about a source, and needs in order to plan for it."""

import warnings

from pydantic import JsonValue

from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.plan import Push
from evenhand.core.record import Record
from evenhand.core.steering.mix import Response, best_mix
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.target import Cell

ALL_PROMPTS = ""


class Policy(Record):
    """A run stores its policy, and a recipe carries the same one.

    `responses` say what each way of asking yields, by prompt and attribute; ALL_PROMPTS has their average. Prompts
    about several people respond in their own way, and have their average in `responses_of_several`. `pushes` are
    the directions in use, by attribute and group, and `adapter` is the folder of a tuned rewriter. `learned` is free
    for any other method. A policy that is not yet `fitted` cannot serve a recipe.
    """

    responses: dict[str, dict[str, Response]] = {}
    responses_of_several: dict[str, Response] = {}
    pushes: dict[str, dict[str, Push]] = {}
    adapter: str | None = None
    learned: dict[str, JsonValue] = {}
    fitted: bool = True

    @property
    def directions(self) -> set[str]:
        """The names of the directions that it uses."""
        return {push.direction for groups in self.pushes.values() for push in groups.values()}

    def mix(self, prompt: ParsedPrompt, by_words: bool) -> dict[Cell, float]:
        """How often to ask for each combination of groups, so that the prompt's images meet its target."""
        own = self._responses_of(prompt.text)
        if own is None and prompt.open and not by_words:
            message = f"'{prompt.text}' was not audited, so its mix assumes the audited prompts' bias."
            warnings.warn(message, stacklevel=2)
        alike = self.responses_of_several if prompt.of_several else {}
        known = self.responses.get(ALL_PROMPTS, {}) | alike | (own or {})
        if not by_words and (unmeasured := [name for name in prompt.open if name not in known]):
            raise BadInput(f"Nothing was measured for {', '.join(unmeasured)}: no audited prompt left it open.")
        if not known:
            return prompt.target.cells(prompt.open)
        responses = {name: known.get(name) or Response.obeyed(prompt.target.shares[name]) for name in prompt.open}
        return best_mix(prompt.target, responses)[0]

    def _responses_of(self, text: str) -> dict[str, Response] | None:
        if text in self.responses:
            return self.responses[text]
        return next((own for known, own in self.responses.items() if prompt_key(known) == prompt_key(text)), None)
