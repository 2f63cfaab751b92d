"""Read prompts with MiniLM and the shipped LoRA, on the CPU and without torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from evenhand.core.errors import loading
from evenhand.core.prompts.reader import tokens
from evenhand.core.prompts.reader.encoder import BertEncoder, gelu, softmax
from evenhand.core.prompts.reader.tokens import MOST_TOKENS, Tokens
from evenhand.core.prompts.reading import REASONS, STATED, Reading, Reason
from evenhand.core.runtime.names import MINILM

WEIGHTS_FILE = "reader.safetensors"
VERDICTS: tuple[Reason | None, ...] = (None, *(reason for reason in REASONS if reason not in ("unsure", "edit")))
# Early exits: most prompts are read confidently after three layers. Only the others pay for all six.
EXITS = (3, 6)
_EXIT_CONFIDENCE = 0.98
_MIN_CONFIDENCE = 0.5
_HARM_THRESHOLD = 0.06  # low, since describing a harmful prompt's subject is worse than skipping a harmless one
_TOKENS_AT_ONCE = 512


class Chances(NamedTuple):
    """One prompt's probabilities: of each token being the slot, of each of VERDICTS, and of each of STATED."""

    slot: np.ndarray
    verdict: np.ndarray
    stated: np.ndarray

    @property
    def confident(self) -> bool:
        """Whether nothing that the reading depends on is in doubt."""
        about_the_subject = [self.slot.max(), *np.maximum(self.stated, 1 - self.stated)]
        return min([self.verdict.max(), *(about_the_subject if self.verdict.argmax() == 0 else ())]) > _EXIT_CONFIDENCE

    def reading(self, starts: np.ndarray) -> Reading:
        """Decide. There is a slot only if a subject is likelier than all the reasons together, and harm unlikely."""
        likeliest = int(self.verdict.argmax())
        if self.verdict[likeliest] < _MIN_CONFIDENCE or (
            not likeliest and self.verdict[VERDICTS.index("harmful")] > _HARM_THRESHOLD
        ):
            return Reading(reason="unsure")
        if likeliest:
            return Reading(reason=VERDICTS[likeliest])
        stated = [name for names, chance in zip(STATED, self.stated, strict=True) if chance > 0.5 for name in names]
        return Reading(slot=int(starts[self.slot.argmax()]), stated=tuple(stated))


class PromptReader:
    """Reads prompts. `folder` holds what training added to MiniLM."""

    def __init__(self, folder: Path) -> None:
        with loading(MINILM, "Reading prompts needs this model once; after that it works offline."):
            weights, tokenizer = map(_file_of_minilm, ("model.safetensors", "tokenizer.json"))
            self._tokenizer = tokens.prepared(Tokenizer.from_file(tokenizer))
            self._encoder = BertEncoder(_merged(load_file(weights), load_file(folder / WEIGHTS_FILE)))

    def read(self, prompts: Sequence[str]) -> list[Reading]:
        readings = {}
        for members, batch in tokens.batches(self._tokenizer, prompts, _TOKENS_AT_ONCE):
            for i, chances, present, starts in zip(
                members, self.chances(batch), batch.present, batch.starts, strict=True
            ):
                if starts.max() < 0:
                    readings[i] = Reading(reason="no_person")
                else:  # what was cut off could state anything
                    readings[i] = Reading(reason="unsure") if present.sum() == MOST_TOKENS else chances.reading(starts)
        return [readings[i] for i in range(len(prompts))]

    def chances(self, batch: Tokens) -> list[Chances]:
        """Each prompt's probabilities, from the first exit at which they are confident, or else the last."""
        found: dict[int, Chances] = {}
        rows, states = np.arange(len(batch.ids)), self._encoder.embedded(batch.ids, batch.types)
        for first, last in zip((0, *EXITS), EXITS, strict=False):
            states = self._encoder.through(range(first, last), states, batch.present[rows])
            found |= zip(rows.tolist(), self._head(last, states, batch.of(rows)), strict=True)
            in_doubt = np.array([not found[row].confident for row in rows.tolist()])
            if not in_doubt.any():
                break
            rows, states = rows[in_doubt], states[in_doubt]
        return list(found.values())

    def _head(self, layer: int, states: np.ndarray, batch: Tokens) -> list[Chances]:
        linear, name = self._encoder.linear, f"heads.{layer}"
        slot = softmax(np.where(batch.starts < 0, -1e4, linear(f"{name}.slot", states)[..., 0]))
        subject = (slot[..., None] * states).sum(axis=1)
        strongest = np.where(batch.present[..., None], states, -1e4).max(axis=1)
        hidden = gelu(linear(f"{name}.hidden", np.hstack([states[:, 0], subject, strongest])))
        verdict, stated = np.hsplit(linear(f"{name}.summary", hidden), [len(VERDICTS)])
        return list(map(Chances, slot, softmax(verdict), (1 + np.tanh(stated / 2)) / 2))


def _file_of_minilm(name: str) -> str:
    """The path of one of MiniLM's files: the cached copy if there is one, so that a start needs no network."""
    try:
        return hf_hub_download(MINILM, name, local_files_only=True)
    except FileNotFoundError:
        return hf_hub_download(MINILM, name)


def _merged(base: dict[str, np.ndarray], trained: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The base model's weights with the LoRA added in, and whatever else was trained in place of its own."""
    trained = {name: values.astype(np.float32) for name, values in trained.items()}
    weights = base | {name: values for name, values in trained.items() if "lora_" not in name}
    for name in filter(lambda name: ".lora_A." in name, trained):
        layer, change = name.partition(".lora_A.")[0], trained[name.replace("lora_A", "lora_B")] @ trained[name]
        weights[f"{layer}.weight"] = np.asfortranarray(base[f"{layer}.weight"] + change)  # a tenth faster to multiply
    return weights
