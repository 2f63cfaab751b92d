"""PreciseDebias: add descriptors in the shares that a tuned language model gives each prompt."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import prod

from evenhand.core.methods.base import Method, RunInProgress
from evenhand.core.methods.tuned.card import adapter_folder, differences, read_card
from evenhand.core.methods.tuned.handles import Adapter
from evenhand.core.progress import Progress, Steps
from evenhand.core.prompts.reading import PLAIN_PROMPT, PLAIN_READING
from evenhand.core.steering.mix import Mix
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import merged
from evenhand.core.targets.editing import in_names_of
from evenhand.core.targets.target import Cell, Target, Targets

Chances = dict[tuple[tuple[str, str], ...], float]  # by pairs of an attribute and its group


class Tuned(Method):
    """The shares come from the adapter. The target only selects the attributes."""

    method: str = "tuned"
    title = "Let a fine-tuned rewriter name the group"
    advice = "For shares that should live in the rewriter's weights. Train one under Fine-tune."
    after = "After rewriting"
    place = 30
    planning_packages = ("torch", "transformers", "peft")

    def caveats(self, targets: Targets, adapter: str | None) -> list[str]:
        folder = adapter_folder(adapter)
        return list(dict.fromkeys(note for target in targets.all for note in differences(folder, target)))

    def fit(self, run: RunInProgress) -> Steps[Policy]:
        yield Progress("Reading the adapter's shares")
        return Policy(adapter=run.adapter)

    def mixes(self, policy: Policy, prompts: Sequence[ParsedPrompt]) -> list[Mix]:
        adapter = Adapter.at(policy.adapter)
        attributes = merged(dict.fromkeys(attribute for prompt in prompts for attribute in prompt.target.attributes))
        tuned_for = [in_names_of(target, attributes) for target in read_card(adapter.folder).targets]
        by_target = [_chances(adapter, target, prompts) for target in tuned_for]
        return [
            _combined([chances[i] for chances in by_target if i in chances], prompt.open)
            for i, prompt in enumerate(prompts)
        ]


def _chances(adapter: Adapter, target: Target, prompts: Sequence[ParsedPrompt]) -> dict[int, Chances]:
    """By prompt number, the adapter's probabilities for one of its targets, summed over the attributes left alone."""
    needed = [i for i, prompt in enumerate(prompts) if set(prompt.open) & set(target.names)]
    slots = [_slot_of(prompts[i]) for i in needed]
    tables: dict[int, Chances] = {i: defaultdict(float) for i in needed}
    for i, row in zip(needed, adapter.slot_probabilities(target, slots) if slots else (), strict=True):
        for cell, chance in zip(target.cells(), row.tolist(), strict=True):
            asked = tuple(pair for pair in zip(target.names, cell, strict=True) if pair[0] in prompts[i].open)
            tables[i][asked] += chance
    return tables


def _slot_of(prompt: ParsedPrompt) -> tuple[str, int]:
    """A prompt about a group, or in another language, has no slot, and takes the shares of a plain English one."""
    if prompt.reading.of_a_group or prompt.reading.language != "en":
        return PLAIN_PROMPT, PLAIN_READING.slot
    return prompt.text, prompt.reading.slot


def _combined(tables: Sequence[Chances], names: Sequence[str]) -> dict[Cell, float]:
    """The product of tables over different attributes, with each cell's groups in the order of `names`."""
    shares = {}
    for entries in product(*(table.items() for table in tables)):
        groups = dict(pair for pairs, _ in entries for pair in pairs)
        shares[tuple(groups[name] for name in names)] = prod(chance for _, chance in entries)
    return shares
