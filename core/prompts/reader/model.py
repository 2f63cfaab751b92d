"""Read prompts with a multilingual encoder and the shipped LoRA, on the CPU and without torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from evenhand.core.errors import loading
from evenhand.core.prompts.reader import tokens
from evenhand.core.prompts.reader.chances import VERDICTS, Chances
from evenhand.core.prompts.reader.encoder import EARLY_LAYERS, LAYERS, Encoder, gelu, sigmoid, softmax
from evenhand.core.prompts.reader.tokens import MOST_TOKENS, Tokens
from evenhand.core.prompts.reader.weights import WordEmbeddings, merged_weights
from evenhand.core.prompts.reading import Reading
from evenhand.core.runtime.names import READER

WEIGHTS_FILE = "reader.safetensors"
_TOKENS_AT_ONCE = 512


class PromptReader:
    """Reads prompts. `folder` holds what training added to the encoder."""

    def __init__(self, folder: Path) -> None:
        with loading(READER, "Reading prompts needs this model once; after that it works offline."):
            weights, tokenizer = map(_file_of_the_encoder, ("model.safetensors", "tokenizer.json"))
            self.tokenizer = tokens.prepared(Tokenizer.from_file(str(tokenizer)))
            self._words = WordEmbeddings(weights)
            self._encoder = Encoder(merged_weights(weights, folder / WEIGHTS_FILE))

    def read(self, prompts: Sequence[str]) -> list[Reading]:
        """Each prompt's reading, in order."""
        encoded, readings = [tokens.encoded(self.tokenizer, prompt) for prompt in prompts], {}
        for i, (ids, starts) in enumerate(encoded):
            if max(starts) < 0:
                readings[i] = Reading(reason="no_person")
            elif len(ids) == MOST_TOKENS:  # what was cut off could state anything
                readings[i] = Reading(reason="unsure")
        rest = [i for i in range(len(prompts)) if i not in readings]
        for members, batch in tokens.batches([encoded[i] for i in rest], _TOKENS_AT_ONCE):
            for member, chances, starts in zip(members, self.chances(batch), batch.starts, strict=True):
                readings[rest[member]] = chances.reading(starts)
        return [readings[i] for i in range(len(prompts))]

    def chances(self, batch: Tokens) -> list[Chances]:
        """Each prompt's probabilities. `Head` in train.py is the same computation in torch."""
        linear, present = self._encoder.linear, batch.present[..., None]
        embedded = self._encoder.embedded(self._words.of(batch.ids))
        early = self._encoder.through(range(EARLY_LAYERS), embedded, batch.present)
        states = self._encoder.through(range(EARLY_LAYERS, LAYERS), early, batch.present)
        slot, role = np.where(batch.starts < 0, -1e4, np.moveaxis(linear("head.slots", states), -1, 0))
        mean, strongest = states.sum(axis=1) / present.sum(axis=1), np.where(present, states, -1e4).max(axis=1)
        whole = gelu(linear("head.whole", np.hstack([states[:, 0], mean, strongest], dtype=np.float32)))
        verdict, language = np.hsplit(linear("head.summary", whole), [len(VERDICTS)])
        language = language + linear("head.spelling", early.sum(axis=1) / np.sqrt(present.sum(axis=1)))
        stated = linear("head.stated", gelu(linear("head.person", states) + linear("head.context", whole)[:, None]))
        return list(map(Chances, softmax(slot), sigmoid(role), sigmoid(stated), softmax(verdict), softmax(language)))


def _file_of_the_encoder(name: str) -> Path:
    """One of the encoder's files: the cached copy if there is one, so that a start needs no network."""
    try:
        return Path(hf_hub_download(READER, name, local_files_only=True))
    except FileNotFoundError:
        return Path(hf_hub_download(READER, name))
