"""PreciseDebias's section 3.2.2: an instruction-following model writes more prompts like the user's."""

import random
import re
from collections.abc import Sequence

import torch
from transformers import AutoTokenizer

from evenhand.core.errors import loading
from evenhand.core.methods.tuned.model import load_base
from evenhand.core.runtime.devices import best_device

_INSTRUCTION = (
    "Write one new prompt for a text-to-image model. In one vivid sentence, it shows one person in a specific "
    "occupation, and does not say their ethnicity or gender. The occupation: {role}."
)
_LONGEST_TOKENS = 48


class PromptWriter:
    """The paper has the model name an ethnicity and then deletes it by regex, which breaks sentences ("A Asian").

    Here the model writes the generic prompt, and the specific ones are made from it by insertion.
    """

    def __init__(self, name: str) -> None:
        self._model = load_base(name).to(best_device()).eval()
        with loading(name, "Choose an instruction-following model."):
            self._tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
            if not self._tokenizer.chat_template:
                raise ValueError("it has no chat template, so it does not follow instructions")
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    @torch.inference_mode()
    def write(self, examples: Sequence[tuple[str, str]], roles: Sequence[str], seed: int) -> list[str]:
        """One sentence per role. Examples are (role, prompt), and are shown as the model's own earlier answers."""
        rng, chats = random.Random(seed), []
        for role in roles:
            turns = []
            for shown, prompt in rng.sample(list(examples), min(4, len(examples))):
                turns += [
                    {"role": "user", "content": _INSTRUCTION.format(role=shown)},
                    {"role": "assistant", "content": prompt},
                ]
            chats.append([*turns, {"role": "user", "content": _INSTRUCTION.format(role=role)}])
        inputs = self._tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            written = self._model.generate(
                **inputs.to(self._model.device),
                do_sample=True,
                temperature=0.7,
                top_p=0.9,
                top_k=0,
                max_new_tokens=_LONGEST_TOKENS,
            )
        texts = self._tokenizer.batch_decode(written[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [re.split(r"(?<=[.!?])\s|\n", text.strip())[0].strip('"“” ') for text in texts]
