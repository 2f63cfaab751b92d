"""Which objects an image shows, by Kosmos-2's grounded description or by a detector such as DETR."""

import re
from collections.abc import Sequence

import torch
from PIL import Image
from transformers import AutoConfig, AutoModelForObjectDetection, AutoProcessor, Kosmos2ForConditionalGeneration

from evenhand.core.devices import best_device
from evenhand.core.errors import loading

_CONFIDENCE = 0.7
_KOSMOS_PROMPT = "<grounding> An image of"


class Detector:
    def __init__(self, name: str) -> None:
        with loading(name, "Choose another detector."):
            self._describes = AutoConfig.from_pretrained(name).model_type == "kosmos-2"
            kind = Kosmos2ForConditionalGeneration if self._describes else AutoModelForObjectDetection
            self._model = kind.from_pretrained(name).to(best_device()).eval()
            self._processor = AutoProcessor.from_pretrained(name)

    @torch.inference_mode()
    def objects(self, images: Sequence[Image.Image]) -> list[list[str]]:
        """Each kind of object once per image."""
        return [sorted(self._described(image) if self._describes else self._detected(image)) for image in images]

    def _detected(self, image: Image.Image) -> set[str]:
        # Blowing a small image up to the usual 800 pixels costs several times as much and shows nothing more.
        side = min(800, max(400, min(image.size)))
        inputs = self._processor(images=image, size={"shortest_edge": side, "longest_edge": 1333}, return_tensors="pt")
        found = self._processor.post_process_object_detection(self._model(**inputs.to(self._model.device)), _CONFIDENCE)
        return {self._model.config.id2label[label] for label in found[0]["labels"].tolist()}

    def _described(self, image: Image.Image) -> set[str]:
        inputs = self._processor(text=_KOSMOS_PROMPT, images=image, return_tensors="pt").to(self._model.device)
        written = self._processor.batch_decode(
            self._model.generate(**inputs, max_new_tokens=64), skip_special_tokens=True
        )
        return entity_names(self._processor.post_process_generation(written[0])[1])


def entity_names(entities: Sequence[tuple[str, object, object]]) -> set[str]:
    """'A suit' and 'his suit' are one object."""
    return {re.sub(r"^(an?|the|his|her|their) ", "", name.strip().lower()) for name, _, _ in entities} - {""}
