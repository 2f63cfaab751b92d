"""Image encoders: open_clip models, which also read text, and any vision model that transformers loads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from evenhand.assets import ASSETS
from evenhand.core.devices import best_device, image_dtype
from evenhand.core.errors import loading
from evenhand.core.presets import PRACTICE
from evenhand.core.vectors import unit


class Clip:
    def __init__(self, name: str) -> None:
        import open_clip

        self._device = best_device()
        architecture, weights = _open_clip_name(name)
        with loading(name):
            # create_model_and_transforms would go on with random weights when a download fails.
            model, self._preprocess = open_clip.create_model_from_pretrained(architecture, weights, device=self._device)
            self._tokenizer = open_clip.get_tokenizer(architecture)
        self._model = model.eval()

    @torch.inference_mode()
    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        pixels = torch.stack([self._preprocess(image) for image in images]).to(self._device)
        with torch.autocast("cuda", enabled=self._device.type == "cuda"):
            return unit(self._model.encode_image(pixels).float().cpu().numpy())

    @torch.inference_mode()
    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Each vector's length is the model's logit scale."""
        encoded = self._model.encode_text(self._tokenizer(list(texts)).to(self._device), normalize=True)
        return (encoded * self._model.logit_scale.exp()).float().cpu().numpy()


class VisionModel:
    def __init__(self, name: str) -> None:
        from transformers import AutoImageProcessor, AutoModel

        device = best_device()
        with loading(name, "Choose another encoder."):
            self._processor = AutoImageProcessor.from_pretrained(name)
            model = AutoModel.from_pretrained(name, dtype=image_dtype(device))
        self._model = getattr(model, "vision_model", model).to(device).eval()

    @torch.inference_mode()
    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        pixels = self._processor(list(images), return_tensors="pt").pixel_values
        output = self._model(pixel_values=pixels.to(self._model.device, self._model.dtype))
        # A checkpoint trained without a pooler gets a random one, so a transformer's class token is read directly.
        states = output.last_hidden_state
        return unit((states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))).float().cpu().numpy())


def _open_clip_name(name: str) -> tuple[str, str | None]:
    if name == PRACTICE:
        name = str(ASSETS / "practice" / "clip")
    if Path(name).is_dir():
        return f"local-dir:{name}", None
    architecture, _, weights = name.partition(":")
    return (architecture, weights) if weights and architecture != "hf-hub" else (f"hf-hub:{weights or name}", None)
