"""Put a question about an image to a vision-language model, and read each answer's probability."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from evenhand.core.errors import BadInput, loading
from evenhand.core.runtime.devices import best_device, has_fast_bfloat16

_SIDE = 512


class VisionLanguageModel:
    """Any model in transformers' format that chats about images."""

    def __init__(self, name: str) -> None:
        dtype = torch.bfloat16 if has_fast_bfloat16(best_device()) else torch.float32
        with loading(name, "Choose another vision-language model."):
            self._processor = AutoProcessor.from_pretrained(name)
            self._model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(best_device()).eval()
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = False  # seventeen tiles would show no more

    def chances(self, image: Image.Image, question: str, answers: Sequence[str]) -> np.ndarray:
        """Each answer's probability, from its first token."""
        logits = [self._logits(image, text, replies) for text, replies in self._wordings(question, answers)]
        return torch.stack(logits).mean(0).softmax(0).cpu().numpy()

    def _wordings(self, question: str, answers: Sequence[str]) -> list[tuple[str, Sequence[str]]]:
        """The texts to ask, each with the reply that stands for every answer.

        A list of answers sways a small model, so one is given only where it must be, and then in both orders.
        """
        orders, starts = (answers, answers[::-1]), [self._first_tokens(answer) for answer in answers]
        if len(set().union(*starts)) < sum(map(len, starts)):
            return [_with_letters(question, order, answers) for order in orders]
        if {answer.casefold() for answer in answers} == {"yes", "no"}:
            return [(f"{question} Answer yes or no.", answers)]
        if all(re.search(rf"\b{re.escape(answer)}\b", question, re.IGNORECASE) for answer in answers):
            return [(question, answers)]
        return [(f"{question} Answer with one of: {', '.join(order)}.", answers) for order in orders]

    @torch.inference_mode()
    def _logits(self, image: Image.Image, text: str, replies: Sequence[str]) -> torch.Tensor:
        for special in self._processor.tokenizer.added_tokens_encoder:
            text = text.replace(special, " ")
        (image := image.copy()).thumbnail((_SIDE, _SIDE))
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
        prompt = self._processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = self._processor(text=[prompt], images=[image], return_tensors="pt").to(
            self._model.device, self._model.dtype
        )
        logits = self._model(**inputs, use_cache=False, logits_to_keep=1).logits[0, -1].float()
        return torch.stack([logits[sorted(self._first_tokens(reply))].logsumexp(0) for reply in replies])

    def _first_tokens(self, answer: str) -> set[int]:
        tokenizer, cases = self._processor.tokenizer, {answer, answer.capitalize()}
        firsts = {tokenizer.encode(space + text, add_special_tokens=False)[0] for text in cases for space in ("", " ")}
        return {token for token in firsts if tokenizer.decode(token).strip()}


def _with_letters(question: str, order: Sequence[str], answers: Sequence[str]) -> tuple[str, list[str]]:
    """A multiple-choice question, for answers that start alike, and the letter of each answer."""
    if len(answers) > len(ascii_uppercase):
        raise BadInput(f"A question can have up to {len(ascii_uppercase)} answers that start alike.")
    letters = dict(zip(order, ascii_uppercase, strict=False))
    options = (f"{letter}. {answer}" for answer, letter in letters.items())
    return "\n".join([question, *options, "Answer with the letter."]), [letters[answer] for answer in answers]
