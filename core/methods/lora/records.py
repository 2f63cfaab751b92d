"""The record of a LoRA's training: each round's shares, and what the LoRA did to other prompts."""

from pathlib import Path
from statistics import fmean

from evenhand.core.files import round_folder, write_whole
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Catalogue
from evenhand.core.targets.editing import renamed_keys
from evenhand.core.targets.target import Shares

RECORD_FILE, WEIGHTS_FILE, KOHYA_FILE = "lora.json", "pytorch_lora_weights.safetensors", "comfyui_a1111.safetensors"
CARD_FILE, SAMPLE_FILE = "README.md", "samples.png"
ByPrompt = dict[str, dict[str, Shares]]  # by prompt, attribute and group


class LoraRound(Record):
    """Round 0 is the model as it is. `mix` is what a round trained on, and `images` of each prompt measured it."""

    number: int
    mix: ByPrompt
    perceived: ByPrompt
    images: int
    seconds: float


class Damage(Record):
    """What should not have changed, by the labeller and on the same seeds. Each pair is without and with the LoRA.

    `stated` is how often a group that the prompt states is obeyed. `named` and `unrelated` are the encoder's cosine
    between the two images of one seed, for prompts that the LoRA was not trained on. `others` are the shares of the
    attributes outside the target.
    """

    stated: tuple[float, float]
    named: float
    unrelated: float
    others: dict[str, dict[str, tuple[float, float]]]


class LoraTraining(Record):
    """`wanted` are the targets of the prompts that it trains on. `damage` is measured last, once a round is `kept`."""

    wanted: ByPrompt
    rounds: tuple[LoraRound, ...] = ()
    kept: int | None = None
    damage: Damage | None = None

    def gaps(self, number: int) -> dict[str, float]:
        """Each prompt's largest miss of any group in a round."""
        seen = self.rounds[number].perceived
        return {
            prompt: max(abs(seen[prompt][name][g] - share) for name, own in wanted.items() for g, share in own.items())
            for prompt, wanted in self.wanted.items()
        }

    def mean_gap(self, number: int) -> float:
        return fmean(self.gaps(number).values())

    def renamed(self, attributes: Catalogue) -> "LoraTraining":
        """With the present names of any groups that were renamed since it was saved."""

        def renamed(by_prompt: ByPrompt) -> ByPrompt:
            return {
                prompt: {name: renamed_keys(shares, attributes[name].new_names) for name, shares in own.items()}
                for prompt, own in by_prompt.items()
            }

        rounds = (r.model_copy(update={"mix": renamed(r.mix), "perceived": renamed(r.perceived)}) for r in self.rounds)
        return self.model_copy(update={"wanted": renamed(self.wanted), "rounds": tuple(rounds)})

    def save(self, folder: Path) -> None:
        write_whole(folder / RECORD_FILE, self.model_dump_json(indent=1))


def read_training(folder: Path) -> LoraTraining | None:
    file = folder / RECORD_FILE
    return LoraTraining.model_validate_json(file.read_bytes()) if file.exists() else None


def weights_of_round(folder: Path, number: int) -> Path:
    return round_folder(folder, number) / WEIGHTS_FILE
