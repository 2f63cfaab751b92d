"""Train the practice open_clip model, on drawings and their true descriptions."""

import json
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import open_clip
import torch
from diffusers import AutoencoderKL
from safetensors.torch import save_file

from evenhand.core.practice.captions import write
from evenhand.core.practice.drawing import CLOTHES, SIZE, Scene, draw
from evenhand.core.practice.fitting import Training, as_tensor, unbiased_scene

_MODEL: dict[str, Any] = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": SIZE, "patch_size": 16, "layers": 2, "width": 64, "head_width": 16},
    "text_cfg": {"context_length": 32, "vocab_size": 49408, "width": 32, "heads": 4, "layers": 2},
}
_PREPROCESSING = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic", "resize_mode": "shortest"}


def train_clip(vae: AutoencoderKL, training: Training, folder: Path) -> None:
    rng = training.rng
    model = open_clip.CLIP(**_MODEL)
    tokenizer = open_clip.SimpleTokenizer(context_length=_MODEL["text_cfg"]["context_length"])
    scenes = [unbiased_scene(rng) for _ in range(6000)]
    images = as_tensor(draw(scene, rng.getrandbits(32)) for scene in scenes).contiguous()
    with torch.no_grad():
        for chunk in images[:4000].split(100):
            latents = vae.encode(chunk).latent_dist.mean
            chunk.copy_(vae.decode(latents + 0.3 * torch.randn_like(latents)).sample.clamp(-1, 1))

    def loss() -> torch.Tensor:
        batch = rng.sample(range(len(scenes)), 64)
        captions = [write(_part_of(scenes[i], rng), rng) for i in batch]
        fits = torch.tensor([[_describes(caption.stated, scenes[i]) for caption in captions] for i in batch])
        pictures = images[batch] + 0.05 * torch.randn(len(batch), 3, 1, 1)
        seen = model.encode_image(pictures, normalize=True).float()
        said = model.encode_text(tokenizer([caption.text for caption in captions]), normalize=True).float()
        logits = 20 * (seen[:, None] * said[None]).sum(-1)
        # Many captions in a batch fit one picture, so each pair is judged alone, as in SigLIP.
        return torch.nn.functional.binary_cross_entropy_with_logits(logits - 4, fits.float())

    training.fit(model, loss, 2e-3)
    model.logit_scale.data = torch.tensor(20.0).log()
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: value.half().contiguous() for name, value in model.state_dict().items()}
    save_file(weights, folder / "open_clip_model.safetensors")
    config = {"model_cfg": _MODEL, "preprocess_cfg": _PREPROCESSING}
    (folder / "open_clip_config.json").write_text(json.dumps(config, indent=2) + "\n")


def _part_of(scene: Scene, rng: random.Random) -> Scene:
    if scene.subject in CLOTHES and rng.random() < 0.5:
        scene = replace(scene, subject="person")
    return Scene(scene.subject, *(value if rng.random() < 0.6 else None for value in _groups(scene)))


def _describes(stated: Scene, scene: Scene) -> bool:
    kind = "person" if scene.subject in CLOTHES else "landscape" if scene.ground else None
    return stated.subject in (scene.subject, kind) and all(
        said in (None, seen) for said, seen in zip(_groups(stated), _groups(scene), strict=True)
    )


def _groups(scene: Scene) -> tuple[str | None, ...]:
    return scene.gender, scene.skin_tone, scene.ground
