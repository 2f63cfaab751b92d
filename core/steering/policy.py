"""What a method has learned about a source, and needs in order to plan for it."""

import warnings
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.record import Record
from evenhand.core.steering.mix import Response, best_mix
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.editing import renamed_keys, renamed_table
from evenhand.core.targets.target import Cell

ALL_PROMPTS = ""


class Policy(Record, extra="allow"):
    """A run stores its policy, and a recipe carries the same one.

    A method that learns something else subclasses it, and gives each new field a default. Those fields are stored as
    JSON, which this class keeps as it is, so a run can be read and exported without its method.

    `responses` say what each way of asking yields, by prompt and attribute; ALL_PROMPTS has their average. Prompts
    about several people respond in their own way, and have their average in `responses_of_several`. `adapter` is the
    folder of a tuned rewriter. A policy that is not yet `fitted` cannot serve a recipe.
    """

    responses: dict[str, dict[str, Response]] = {}
    responses_of_several: dict[str, Response] = {}
    adapter: str | None = None
    fitted: bool = True

    @property
    def directions(self) -> set[str]:
        """The names of the library's directions that it uses. They travel with its export and its recipe."""
        return set()

    def as_stored(self) -> "Policy":
        """With a subclass's fields as JSON."""
        return Policy.model_validate_json(self.model_dump_json())

    def with_renamed_group(self, attribute: str, old: str, new: str) -> "Policy":
        """With the group renamed wherever anything is kept by attribute and then by group, in any field."""

        def renamed(value: Any, key: str | None = None) -> Any:
            if isinstance(value, list):
                return list(map(renamed, value))
            if not isinstance(value, dict):
                return value
            if key == attribute and value.keys() == {"rows"}:  # a Response, which has groups on both axes
                return {"rows": renamed_table(value["rows"], {old: new})}
            within = {name: renamed(each, name) for name, each in value.items()}
            return renamed_keys(within, {old: new}) if key == attribute else within

        return Policy.model_validate({name: renamed(value) for name, value in self.model_dump(mode="json").items()})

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
