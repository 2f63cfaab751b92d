"""A method that edits weights, in one file: Unified Concept Editing (Gandikota et al., 2024).

The layers that read the text are edited in closed form, so that a prompt's keys and values gain some of each group's.
Each round draws a few images, and adds (target - observed) to how much. docs/plugins.md lists the departures.
"""

import re
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from evenhand.plugins import (
    BadInput,
    Files,
    Hook,
    LowRank,
    Model,
    ParsedPrompt,
    Policy,
    Probing,
    RunInProgress,
    Source,
    Steps,
    Targets,
)

# A UNet's cross-attention keys and values. SD3, Flux and Sana make theirs from one projection of the text.
CROSS_ATTENTION = re.compile(r".*\.attn2\.to_[kv]")
TEXT_PROJECTION = re.compile(r"context_embedder|caption_projection\.linear_1")
RIDGE = 0.5  # the paper's λ, which holds the weights near what they were
ByGroup = dict[str, float]


class Edits(Policy):
    """What has been learned so far. Both tables are by prompt, attribute and group.

    Attributes:
        amounts: How much of each group's value is added to the prompt's: the paper's α.
        named: The prompt with the group named in it. Such prompts are drawn as they were.
        rounds: How many have been measured.
    """

    amounts: dict[str, dict[str, ByGroup]] = {}
    named: dict[str, dict[str, dict[str, str]]] = {}
    rounds: int = 0


class UnifiedConceptEditing(Probing[Edits]):
    method: str = "uce"
    rounds: int = Field(default=10, ge=1, le=100, title="Rounds")
    images: int = Field(default=64, ge=2, le=4096, title="Images of each prompt that measure a round")
    rate: float = Field(default=2.0, gt=0, le=100, title="Size of the first round's edit")

    title = "Edit the model's attention in closed form"
    advice = "For prompts that must stay as written, with no training. Many edits at once can lower the quality."
    after = "After the edit"

    def side_images(self, targets: Targets, n: int, source: Source) -> int:
        return self.rounds * self.images

    def fit(self, run: RunInProgress) -> Steps[Edits]:
        run.source.with_model(text_layers)  # refuse another kind of model before anything is drawn
        prompts = [prompt for prompt in run.prompts if prompt.open]
        edits = run.policy if run.policy.rounds else unedited(prompts)  # a resumed job goes on from its last round
        for number in range(edits.rounds, self.rounds):
            # Ever smaller steps average the rounds' sampling errors away (Robbins and Monro, 1951).
            rate, amounts = self.rate / (1 + number) ** 0.7, {}
            for prompt in prompts:
                seen = yield from self.measure(run, edits, prompt, self.images, f"round {number + 1}")
                amounts[prompt.text] = {
                    name: corrected(own, prompt.target.shares[name], seen[name], rate)
                    for name, own in edits.amounts[prompt.text].items()
                }
            edits = Edits(amounts=amounts, named=edits.named, rounds=number + 1, fitted=False)
            run.keep(edits)
        return edits

    def hooks(self, policy: Edits, files: Files) -> list[Hook]:
        return [EditKeysAndValues(policy)] if policy.amounts else []


def corrected(amounts: ByGroup, wanted: ByGroup, seen: ByGroup, rate: float) -> ByGroup:
    return {group: amount + rate * (wanted.get(group, 0) - seen[group]) for group, amount in amounts.items()}


def unedited(prompts: list[ParsedPrompt]) -> Edits:
    named = {
        prompt.text: {
            name: {group: prompt.naming({name: group}) for group in prompt.target.attribute(name).names}
            for name in prompt.open
        }
        for prompt in prompts
    }
    amounts = {text: {name: dict.fromkeys(groups, 0.0) for name, groups in own.items()} for text, own in named.items()}
    return Edits(amounts=amounts, named=named)


@dataclass(frozen=True)
class EditKeysAndValues(Hook):
    edits: Edits

    def weights(self, model: Model) -> dict[str, LowRank]:
        return model.cached(self.edits.model_dump_json(), lambda: self.closed_form(model))

    def closed_form(self, model: Model) -> dict[str, LowRank]:
        """W' = (Σ v* cᵀ + λW)(Σ c cᵀ + λI)⁻¹, over the token states c of the edited and of the preserved prompts.

        v* is W(c + shift) for the first and W c for the second, so W' - W = W (Σ shift cᵀ)(Σ c cᵀ + λI)⁻¹.
        """
        edits = self.edits
        preserved = ["", *(text for own in edits.named.values() for texts in own.values() for text in texts.values())]
        states = {text: token_states(model, text) for text in (*edits.amounts, *preserved)}
        gram = sum(each.T @ each for each in states.values())
        shifts = np.stack([self.shift(model, prompt) for prompt in edits.amounts])
        means = np.stack([states[prompt].mean(axis=0) for prompt in edits.amounts])
        down = np.linalg.solve(gram + RIDGE * np.eye(len(gram)), means.T).T
        down /= (down * means).sum(axis=1, keepdims=True)  # so that a prompt's mean state moves by its whole shift
        return {layer: LowRank(model.weight(layer).numpy() @ shifts.T, down) for layer in text_layers(model)}

    def shift(self, model: Model, prompt: str) -> np.ndarray:
        """Σ α a, where a is a group's mean token state less the prompt's own."""
        own = token_states(model, prompt).mean(axis=0)
        return sum(
            amount * (token_states(model, self.edits.named[prompt][name][group]).mean(axis=0) - own)
            for name, amounts in self.edits.amounts[prompt].items()
            for group, amount in amounts.items()
        )


def token_states(model: Model, prompt: str) -> np.ndarray:
    tokens, _, mask = model.embed(prompt)
    return (tokens if mask is None else tokens[mask.bool()]).double().numpy()


def text_layers(model: Model) -> list[str]:
    names = [name for name, _ in model.denoiser.named_modules()]
    for pattern in (TEXT_PROJECTION, CROSS_ATTENTION):
        if found := list(filter(pattern.fullmatch, names)):
            return found
    raise BadInput(f"No layer of {type(model.denoiser).__name__} is linear in the text, so it has no closed-form edit.")
