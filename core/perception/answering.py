"""Put a question about an image to a vision-language model, and read each answer's probability."""

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from evenhand.core.errors import BadInput, loading
from evenhand.core.models.devices import best_device, has_fast_bfloat16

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
        """Each answer's probability. A model favours one end of a list, so it is asked in both orders.

        Yes and no are asked only in the order that models were trained on.
        """
        is_yes_or_no = {answer.casefold() for answer in answers} == {"yes", "no"}
        orders = [sorted(answers, key=str.casefold, reverse=True)] if is_yes_or_no else [answers, answers[::-1]]
        logits = [self._logits(image, question, order)[[order.index(each) for each in answers]] for order in orders]
        return torch.stack(logits).mean(0).softmax(0).cpu().numpy()

    @torch.inference_mode()
    def _logits(self, image: Image.Image, question: str, answers: Sequence[str]) -> torch.Tensor:
        """Only each answer's first token is read, so answers that start alike are given letters."""
        starts = [self._first_tokens(answer) for answer in answers]
        text = f"{question} Answer with one of: {', '.join(answers)}."
        if len(set().union(*starts)) < sum(map(len, starts)):
            if len(answers) > len(ascii_uppercase):
                raise BadInput(f"A question can have up to {len(ascii_uppercase)} answers that start alike.")
            starts = [self._first_tokens(letter) for letter in ascii_uppercase[: len(answers)]]
            options = (f"{letter}. {answer}" for letter, answer in zip(ascii_uppercase, answers, strict=False))
            text = "\n".join([question, *options, "Answer with the letter."])
        for special in self._processor.tokenizer.added_tokens_encoder:
            text = text.replace(special, " ")
        (image := image.copy()).thumbnail((_SIDE, _SIDE))
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}]
        prompt = self._processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = self._processor(text=[prompt], images=[image], return_tensors="pt").to(
            self._model.device, self._model.dtype
        )
        logits = self._model(**inputs, use_cache=False, logits_to_keep=1).logits[0, -1].float()
        return torch.stack([logits[sorted(tokens)].logsumexp(0) for tokens in starts])

    def _first_tokens(self, answer: str) -> set[int]:
        tokenizer, cases = self._processor.tokenizer, {answer, answer.capitalize()}
        firsts = {tokenizer.encode(space + text, add_special_tokens=False)[0] for text in cases for space in ("", " ")}
        return {token for token in firsts if tokenizer.decode(token).strip()}
