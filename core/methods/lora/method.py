"""Fine-tune the image model itself, so that the fix is an ordinary LoRA and needs no Evenhand."""

import shutil
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import Field
from safetensors.numpy import load_file

from evenhand.core.errors import BadInput
from evenhand.core.methods.base import Files, RunInProgress
from evenhand.core.methods.by_probes import Probing
from evenhand.core.methods.lora import records
from evenhand.core.methods.lora.card import damage_lines, model_card, with_weak_spots
from evenhand.core.methods.lora.damage import check_damage, images_to_check
from evenhand.core.methods.lora.hooks import AddLora
from evenhand.core.methods.lora.rounds import LoraTrainer, images_to_measure
from evenhand.core.progress import Steps
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import Feature
from evenhand.core.sources.hooks import Hook, lora_layers
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Targets

_IMAGES = 64
_STEPS_A_PROMPT, _FEWEST_STEPS, _MOST_STEPS, _FIRST_ROUND_FACTOR = 20, 60, 400, 4
_RATE_TIMES_WIDTH = 0.4  # which gives the customary rates: about 3e-4 for SDXL, and 1e-4 for Flux
_EARLIER_ROUND_MARGIN = 0.03  # in mean gap


class Lora(Probing):
    """Trains a LoRA on the model's own images. Options that are None are chosen to suit the model and the prompts."""

    method: str = "lora"
    rounds: int = Field(default=5, ge=1, le=20, title="Rounds")
    images: int | None = Field(default=None, ge=2, le=4096, title="Images of each prompt that measure a round")
    training_steps: int | None = Field(
        default=None,
        ge=1,
        le=5000,
        title="Training steps a round",
        description="Left empty, it follows the number of prompts, and the first round takes four times as many.",
    )
    rate: float | None = Field(
        default=None, gt=0, le=0.1, title="Learning rate", description="Left empty, it follows the model's width."
    )

    title = "Teach the image model with a LoRA"
    advice = (
        "For a fix that works anywhere, with prompts as they are. It trains first, which a real model needs a GPU for."
    )
    after = "With the LoRA"
    place = 32
    trains = True

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"weights"})

    def cannot_run_on(self, source: Source) -> str | None:
        if source.sampling and source.sampling.steps == 1:
            return (
                f"“{self.title}” cannot steer {source.name} in one step, where it would learn to draw a blend of the "
                "groups. Take two steps or more, or choose another method."
            )
        return super().cannot_run_on(source)

    def _images(self, source: Source) -> int:
        return self.images or source.suits(self.method).get("images", _IMAGES)

    def _examples(self, source: Source) -> int:
        return max(2, self._images(source) // 6)

    def _steps_of_each_round(self, prompts: int) -> list[int]:
        if self.training_steps:
            return [self.training_steps] * self.rounds
        steps = min(_MOST_STEPS, max(_FEWEST_STEPS, _STEPS_A_PROMPT * prompts))
        return [_FIRST_ROUND_FACTOR * steps] + [steps] * (self.rounds - 1)

    def side_images(self, targets: Targets, n: int, source: Source) -> int:
        images, cells = self._images(source), max(sum(map(bool, target.cells().values())) for target in targets.all)
        measured = sum(images_to_measure(number, self.rounds, images) for number in range(self.rounds + 1))
        return cells * self._examples(source) + measured

    def images_for_all_prompts(self, source: Source) -> int:
        return images_to_check(self._images(source) // 2) + 2 * self._examples(source)

    def fit(self, run: RunInProgress) -> Steps[Policy]:
        source, folder = run.source, run.folder
        if not (prompts := [prompt for prompt in run.prompts if prompt.open]):
            raise BadInput("Every prompt is left alone, so a LoRA has nothing to learn. Add others, or override one.")
        seed, labeller = run.first_seed(prompts[0]), self.steering_labeller
        sizes = self._examples(source), self._images(source), self._steps_of_each_round(len(prompts))
        trainer = LoraTrainer(source, labeller, prompts, folder, seed, *sizes, self.rate or _rate_for(source))
        training = yield from trainer.run()

        # The last round has had the most corrections, so an earlier one must be clearly better.
        kept = min(range(1, self.rounds + 1), key=training.mean_gap)
        if training.mean_gap(self.rounds) - training.mean_gap(kept) < _EARLIER_ROUND_MARGIN:
            kept = self.rounds
        shutil.copyfile(records.weights_of_round(folder, kept), folder / records.WEIGHTS_FILE)
        images = max(2, self._images(source) // 2)
        damage = yield from check_damage(source, labeller, prompts, run.hooks(Policy()), images, seed)
        training = training.model_copy(update={"kept": kept, "damage": damage})
        from evenhand.core.sources.diffusers.lora import copy_with_comfyui_names

        copy_with_comfyui_names(folder / records.WEIGHTS_FILE, folder / records.KOHYA_FILE)
        (folder / records.CARD_FILE).write_text(model_card(training, source, labeller), encoding="utf-8")
        training.save(folder)
        worries = [text for text, worrying in damage_lines(training) if worrying]
        run.note("damage", " ".join(["The LoRA changes more than it should.", *worries]) if worries else None)
        return Policy()

    def hooks(self, policy: Policy, files: Files) -> list[Hook]:
        file = self.recipe_files(files.folder)[0]
        return [AddLora(_read(file, file.stat().st_mtime_ns))]

    def record_weak_spots(self, folder: Path, sentences: Sequence[str]) -> None:
        card = folder / records.CARD_FILE
        card.write_text(with_weak_spots(card.read_text(encoding="utf-8"), sentences), encoding="utf-8")

    def recipe_files(self, folder: Path) -> list[Path]:
        if not (folder / records.WEIGHTS_FILE).exists():
            raise BadInput(f"The LoRA's file, {records.WEIGHTS_FILE}, is missing. Train it again.")
        return [folder / name for name in (records.WEIGHTS_FILE, records.KOHYA_FILE, records.CARD_FILE)]


def _rate_for(source: Source) -> float:
    """Adam moves every weight about equally far, so a wider layer's output moves further at the same rate."""
    untrained = lora_layers(source.train_lora(None, None, [])[0])
    return _RATE_TIMES_WIDTH / fmean(len(layer.up) for layer in untrained.values())


@lru_cache(maxsize=2)
def _read(file: Path, changed: int) -> dict[str, np.ndarray]:
    return load_file(file)
