"""Object detectors: where the people in an image are, and which objects it shows."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.fusion import fuse_conv_bn_weights
from transformers import AutoConfig, AutoModelForObjectDetection, AutoProcessor, Kosmos2ForConditionalGeneration
from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

from evenhand.core.errors import BadInput, loading
from evenhand.core.runtime.devices import best_device, perception_dtype

_CONFIDENCE, _FAINT = 0.7, 0.15
_PERSON_SIDE = 256
_BATCH_NORM_EPSILON = 1e-5
_KOSMOS_PROMPT = "<grounding> An image of"


class PersonDetector:
    """Any detector in transformers' format that has a class named "person", such as DETR."""

    def __init__(self, name: str) -> None:
        device = best_device()
        with loading(name, "Choose another detector, or none."):
            model = AutoModelForObjectDetection.from_pretrained(name)
            self._processor = AutoProcessor.from_pretrained(name)
        _fold_batch_norms(model)
        self._model = model.to(device, perception_dtype(device), memory_format=torch.channels_last).eval()
        self._person = [number for number, label in model.config.id2label.items() if label.lower() == "person"]
        if not self._person:
            raise BadInput(f"'{name}' does not detect people. Choose another detector, or none.")

    def boxes(self, images: Sequence[Image.Image]) -> list[np.ndarray]:
        """Each image's people, the surest first: left, top, right and bottom, as parts of its width and height."""
        return [sure for sure, _ in self.sure_and_faint(images, _PERSON_SIDE)]

    @torch.inference_mode()
    def sure_and_faint(self, images: Sequence[Image.Image], side: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The same at another size, each with the boxes that the detector only suspects."""
        by_shape, boxes = defaultdict(list), {}
        for i, image in enumerate(images):
            by_shape[_detection_shape(image, side)].append(i)
        for (width, height), members in by_shape.items():
            size = {"width": width, "height": height}
            pixels = self._processor(images=[images[i] for i in members], size=size, return_tensors="pt").pixel_values
            output = self._model(pixels.to(self._model.device, self._model.dtype, memory_format=torch.channels_last))
            output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
            for i, found in zip(members, self._processor.post_process_object_detection(output, _FAINT), strict=True):
                order = found["scores"].argsort(descending=True)
                people = np.isin(found["labels"][order].cpu(), self._person)
                corners, sure = found["boxes"][order].cpu().numpy().clip(0, 1), found["scores"][order].cpu().numpy()
                boxes[i] = corners[people & (sure > _CONFIDENCE)], corners[people & (sure <= _CONFIDENCE)]
        return [boxes[i] for i in range(len(images))]


def _fold_batch_norms(model: torch.nn.Module) -> None:
    """Fold each of DETR's frozen batch norms into the convolution before it. Left apart, they take a third as long."""
    for module in list(model.modules()):
        for (_, convolution), (name, norm) in pairwise(list(module.named_children())):
            if isinstance(convolution, torch.nn.Conv2d) and isinstance(norm, DetrFrozenBatchNorm2d):
                statistics = norm.running_mean, norm.running_var, _BATCH_NORM_EPSILON, norm.weight, norm.bias
                convolution.weight, convolution.bias = fuse_conv_bn_weights(
                    convolution.weight, convolution.bias, *statistics
                )
                setattr(module, name, torch.nn.Identity())


def _detection_shape(image: Image.Image, side: int) -> tuple[int, int]:
    """About the image's own shape. DETR's usual 800 pixels would cost ten times as much, to find only bystanders."""
    stretch = math.sqrt(min(4, max(1 / 4, image.width / image.height)))
    return 32 * round(side * stretch / 32), 32 * round(side / stretch / 32)


class Detector:
    """Names the objects in an image, by Kosmos-2's grounded description or by a detector such as DETR."""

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
