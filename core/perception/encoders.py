"""Image encoders: CLIP-like models in open_clip's or transformers' format, and any vision model in transformers'."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from evenhand.assets import ASSETS
from evenhand.core.errors import ReadsNoText, loading
from evenhand.core.perception.quantized import Int8Encoder, int8_works
from evenhand.core.runtime.devices import best_device, device_for, perception_dtype
from evenhand.core.runtime.names import PRACTICE, SIGLIP
from evenhand.core.vectors import unit

_TEXT_BATCH = 32


class OpenClip:
    def __init__(self, name: str) -> None:
        import open_clip

        self._device = device_for(name)
        architecture, weights = _open_clip_name(name)
        # create_model_and_transforms would go on with random weights when a download fails.
        model, self._preprocess = open_clip.create_model_from_pretrained(architecture, weights, device=self._device)
        self._tokenizer = open_clip.get_tokenizer(architecture)
        self._model = model.eval()

    @torch.inference_mode()
    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        pixels = torch.stack([self._preprocess(image) for image in images]).to(self._device)
        with torch.autocast("cuda", enabled=self._device.type == "cuda"):
            return _unit(self._model.encode_image(pixels))

    @torch.inference_mode()
    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Each vector's length is the model's logit scale."""
        encoded = self._model.encode_text(self._tokenizer(list(texts)).to(self._device))
        return _unit(encoded) * self._model.logit_scale.exp().item()


class VisionModel:
    """A model that sees images but reads no text, such as DINOv2."""

    def __init__(self, name: str) -> None:
        from transformers import AutoImageProcessor, AutoModel

        self._name, device = name, best_device()
        self._processor = AutoImageProcessor.from_pretrained(name)
        self._model = AutoModel.from_pretrained(name, dtype=perception_dtype(device)).to(device).eval()

    def _pixels(self, images: Sequence[Image.Image], **options: Any) -> torch.Tensor:
        pixels = self._processor(list(images), return_tensors="pt", **options).pixel_values
        return pixels.to(self._model.device, self._model.dtype)

    @torch.inference_mode()
    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        tower = getattr(self._model, "vision_model", self._model)
        output = tower(pixel_values=self._pixels(images))
        # A class token is read directly, because a checkpoint trained without a pooler gets a random one.
        if any(name.endswith(("cls_token", "class_embedding")) for name, _ in tower.named_parameters()):
            return _unit(output.last_hidden_state[:, 0])
        if (pooled := getattr(output, "pooler_output", None)) is not None:
            return _unit(pooled.flatten(1))
        states = output.last_hidden_state
        return _unit(states.mean(dim=1 if states.ndim == 3 else (2, 3)))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        raise ReadsNoText(
            f"'{self._name}' reads no captions. Use it with the learned labeller, or choose CLIP or SigLIP."
        )


class TransformersClip(VisionModel):
    """CLIP, SigLIP and their kin."""

    def __init__(self, name: str) -> None:
        from transformers import AutoTokenizer

        super().__init__(name)
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        if name == SIGLIP and self._model.device.type == "cpu" and int8_works():  # the one model that it was checked on
            self._model.vision_model.encoder = Int8Encoder(self._model.vision_model.encoder)

    @torch.inference_mode()
    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        return _unit(self._model.get_image_features(pixel_values=self._pixels(images)).pooler_output)

    @torch.inference_mode()
    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Each vector's length is the model's logit scale."""
        # SigLIP reads its last position, so it needs the full padding and the lower case that it was trained with.
        length = self._model.config.text_config.max_position_embeddings
        options = {"padding": "max_length", "max_length": length, "truncation": True, "return_tensors": "pt"}
        tokens = self._tokenizer([text.lower() for text in texts], **options).input_ids.to(self._model.device)
        encoded = [self._model.get_text_features(input_ids=batch).pooler_output for batch in tokens.split(_TEXT_BATCH)]
        return _unit(torch.cat(encoded)) * self._model.logit_scale.float().exp().item()

    @torch.inference_mode()
    def images_and_patches(
        self, images: Sequence[Image.Image], text: np.ndarray, side: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For SigLIP only: the images' embeddings, and a grid of how well each patch fits a text's vector.

        A patch is embedded as if the pooling head attended to it alone, as in MaskCLIP (Zhou, Loy and Dai, 2022).
        The head's MLP is left out, since it costs a sixth as much as all the layers and hardly changes the grid.
        A `side` below the model's own costs less in proportion to the area.
        """
        tower, size = self._model.vision_model, {"size": {"height": side, "width": side}} if side else {}
        patches = tower.embeddings.patch_embedding(self._pixels(images, **size))
        grid, positions = patches.shape[-1], tower.embeddings.position_embedding.weight
        # A smaller grid takes the nearest of the learned positions, which keeps closer to full size than blending them.
        full_grid = round(len(positions) ** 0.5)
        kept = torch.linspace(0, full_grid - 1, grid).round().long()
        tokens = patches.flatten(2).mT + positions[(full_grid * kept[:, None] + kept).flatten()]
        states = tower.post_layernorm(tower.encoder(inputs_embeds=tokens).last_hidden_state)
        attention = tower.head.attention
        weight, bias = attention.in_proj_weight.chunk(3)[2], attention.in_proj_bias.chunk(3)[2]
        scores = _unit(attention.out_proj(torch.nn.functional.linear(states, weight, bias))) @ text
        return _unit(tower.head(states)), scores.reshape(len(scores), grid, grid)


def load_encoder(name: str) -> OpenClip | VisionModel:
    """`name` is ARCHITECTURE:WEIGHTS as open_clip names them, a Hub id, a folder, or `practice`."""
    with loading(name, "Choose another encoder."):
        config = _transformers_config(name)
        if "model_type" not in config:
            return OpenClip(name)
        return TransformersClip(name) if {"text_config", "vision_config"} <= config.keys() else VisionModel(name)


def _transformers_config(name: str) -> dict[str, Any]:
    """Empty for a model that is only in open_clip's format."""
    from transformers.utils import cached_file

    if name == PRACTICE or (":" in name and not Path(name).is_dir()):
        return {}
    file = cached_file(name, "config.json", _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(file).read_bytes()) if file else {}


def _open_clip_name(name: str) -> tuple[str, str | None]:
    if name == PRACTICE:
        name = str(ASSETS / "practice" / "clip")
    if Path(name).is_dir():
        return f"local-dir:{name}", None
    architecture, _, weights = name.partition(":")
    return (architecture, weights) if weights and architecture != "hf-hub" else (f"hf-hub:{weights or name}", None)


def _unit(vectors: torch.Tensor) -> np.ndarray:
    return unit(vectors.float().cpu().numpy())
