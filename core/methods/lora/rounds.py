"""PreciseDebias's loop, applied to the image model: train on a mix, look at the images, and correct the mix."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

from evenhand.core.files import replacing, round_folder
from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.lora import examples
from evenhand.core.methods.lora.hooks import AddLora, MirrorNoise
from evenhand.core.methods.lora.records import (
    SAMPLE_FILE,
    ByPrompt,
    LoraRound,
    LoraTraining,
    read_training,
    weights_of_round,
)
from evenhand.core.plan import ImageSpec, first_seed
from evenhand.core.progress import Progress, Steps
from evenhand.core.sources.base import Source
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.probes import probe
from evenhand.core.targets.attributes import merged
from evenhand.core.targets.target import Shares

_STEPS_A_CALL = 10
_SAMPLE_SIDE = 128
_LATER_RATE_FACTOR = 0.4
_LARGEST_EXCESS = 6.0
_PRIOR_IMAGES = 150  # the weight of the prior that there is no excess, so that the mix does not chase noise
_FIRST_ROUND_WEIGHT = 0.2


@dataclass(frozen=True)
class LoraTrainer:
    """Trains a LoRA in rounds.

    `examples` are drawn of each prompt and group, and up to `images` of each prompt measure a round. `steps` has the
    number of training steps in each round.
    """

    source: Source
    labeller: Labeller
    prompts: Sequence[ParsedPrompt]
    folder: Path
    seed: int
    examples: int
    images: int
    steps: Sequence[int]
    rate: float

    @property
    def rounds(self) -> int:
        return len(self.steps)

    def run(self) -> Steps[LoraTraining]:
        """Train, measure and save each round, going on from any that are in the folder."""
        wanted = {p.text: {name: p.target.shares[name] for name in p.open} for p in self.prompts}
        attributes = merged(attribute for prompt in self.prompts for attribute in prompt.target.attributes)
        training = (read_training(self.folder) or LoraTraining(wanted=wanted)).renamed(attributes)
        while (number := len(training.rounds)) <= self.rounds:
            began, mix = time.perf_counter(), corrected_mix(training)
            weights = (yield from self._train(number, mix)) if number else {}
            images = images_to_measure(number, self.rounds, self.images)
            perceived = yield from self._measure(number, weights, images)
            done = LoraRound(
                number=number, mix=mix, perceived=perceived, images=images, seconds=time.perf_counter() - began
            )
            training = training.model_copy(update={"rounds": (*training.rounds, done)})
            training.save(self.folder)
        shutil.rmtree(self.folder / "examples", ignore_errors=True)
        return training

    def _train(self, number: int, mix: ByPrompt) -> Steps[dict[str, np.ndarray]]:
        mixes = {prompt.text: _by_text(prompt, mix[prompt.text]) for prompt in self.prompts}
        counts = {sent: self.examples for own in mixes.values() for sent in own}
        counts |= dict.fromkeys(examples.KEPT_AS_THEY_ARE, max(2, self.examples // 4))
        latents = yield from examples.draw_examples(self.source, counts, self.seed, self.folder / "examples")
        steps, peak = self.steps[number - 1], self.rate if number == 1 else _LATER_RATE_FACTOR * self.rate
        rates = peak * np.interp(np.arange(steps) + 0.5, [0, 0.1 * steps, steps], [0, 1, 0])
        batches = examples.batches(latents, mixes, rates.tolist(), first_seed(self.seed, "batches", number == 1))
        weights, optimiser = load_file(weights_of_round(self.folder, number - 1)) if number > 1 else None, None
        for done in range(0, steps, _STEPS_A_CALL):
            yield Progress(f"Round {number} of {self.rounds}: training", done, steps)
            weights, optimiser = self.source.train_lora(weights, optimiser, list(islice(batches, _STEPS_A_CALL)))
        assert weights
        with replacing(weights_of_round(self.folder, number)) as partial:
            save_file(weights, partial, {"format": "pt"})
        return weights

    def _measure(self, number: int, weights: Mapping[str, np.ndarray], images: int) -> Steps[ByPrompt]:
        """Each prompt's perceived shares, by antithetic sampling: opposite noise tends to give opposite groups."""
        perceived = {}
        for i, prompt in enumerate(self.prompts):
            first = first_seed(self.seed, "round", number, prompt.text)
            specs = [
                ImageSpec(prompt=prompt.text, sent=prompt.text, seed=first + j // 2, steering={"mirrored": j % 2 == 1})
                for j in range(images)
            ]
            progress = Progress(f"Round {number} of {self.rounds}: measuring", i * images, len(self.prompts) * images)
            attributes = [prompt.target.attribute(name) for name in prompt.open]
            hooks = [MirrorNoise(), AddLora(weights)]
            seen = yield from probe(self.source, specs, hooks, attributes, progress, self.labeller)
            perceived[prompt.text] = {attribute.name: seen.shares_of_shown(attribute) for attribute in attributes}
            if not i:
                _save_samples(seen.first, round_folder(self.folder, number) / SAMPLE_FILE)
        return perceived


def images_to_measure(number: int, rounds: int, most: int) -> int:
    """How many images of each prompt measure a round. One that a correction follows needs the most."""
    return max(2, 2 * round(most * {0: 0.25, rounds: 0.5}.get(number, 1) / 2))


def corrected_mix(training: LoraTraining) -> ByPrompt:
    """Each group's share in the next round's examples: its target, less the excess that the rounds have shown.

    The excess is how many times more often a group is seen than it was trained on. Rounds after the first train on the
    same noise, so they share one excess and their mean measures it best. The first round's counts only until then.
    """
    if len(training.rounds) < 2:
        return training.wanted
    rounds = training.rounds[2:] or training.rounds[1:]
    images = sum(done.images for done in rounds)
    weight = images / (images + _PRIOR_IMAGES) if len(training.rounds) > 2 else _FIRST_ROUND_WEIGHT

    def excess(done: LoraRound, prompt: str, name: str, group: str) -> float:
        seen, taught = (shares[prompt][name][group] + 1 / done.images for shares in (done.perceived, done.mix))
        return float(np.clip(seen / taught, 1 / _LARGEST_EXCESS, _LARGEST_EXCESS))

    def corrected(prompt: str, name: str, wanted: Shares) -> Shares:
        mix = {
            group: share / prod(excess(done, prompt, name, group) ** (weight * done.images / images) for done in rounds)
            for group, share in wanted.items()
        }
        return {group: share / sum(mix.values()) for group, share in mix.items()}

    return {
        prompt: {name: corrected(prompt, name, own) for name, own in wanted.items()}
        for prompt, wanted in training.wanted.items()
    }


def _by_text(prompt: ParsedPrompt, mix: Mapping[str, Shares]) -> dict[str, float]:
    """Each rewrite's share: its cell's in the target, moved as far as the mix has moved each of its groups."""
    shares: dict[str, float] = {}
    for cell, share in prompt.target.cells(prompt.open).items():
        if share:
            moved = prod(
                mix[name][g] / prompt.target.shares[name][g] for name, g in zip(prompt.open, cell, strict=True)
            )
            sent = prompt.rewritten(cell).rewritten
            shares[sent] = shares.get(sent, 0) + share * moved
    return {sent: share / sum(shares.values()) for sent, share in shares.items()}


def _save_samples(images: Sequence[Image.Image], file: Path) -> None:
    side = min(_SAMPLE_SIDE, *images[0].size)
    with replacing(file) as partial:
        Image.fromarray(np.hstack([np.asarray(image.resize((side, side))) for image in images])).save(partial, "PNG")
