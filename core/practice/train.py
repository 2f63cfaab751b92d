"""Rebuild the practice models, for `evenhand train practice`.

A part already in the folder is kept, and an interrupted one goes on from its checkpoint.
"""

import random
from collections.abc import Callable
from pathlib import Path

import torch
from diffusers import AutoencoderKL, FluxPipeline, FluxTransformer2DModel, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextModel, CLIPTokenizer, T5EncoderModel

from evenhand.core.practice import train_flow
from evenhand.core.practice import train_pipeline as parts
from evenhand.core.practice.fitting import Training
from evenhand.core.practice.train_clip import train_clip

STEPS = {"vae": 2400, "text_encoder": 2400, "unet": 6000, "clip": 2400, "t5": 2000, "transformer": 10_000}


def train_practice_models(folder: Path, effort: float, seed: int) -> None:
    """Train both practice pipelines and their CLIP into a folder. `effort` scales the number of steps."""
    images = folder / "pipeline"

    def start(part: str) -> Training:
        torch.manual_seed(seed)
        return Training(random.Random(f"{seed} {part}"), max(1, round(STEPS[part] * effort)), folder / f"{part}.pt")

    if not (images / "vae").exists():
        parts.train_vae(start("vae")).save_pretrained(images / "vae")
    vae = AutoencoderKL.from_pretrained(images / "vae")
    if not (images / "text_encoder").exists():
        tokenizer = parts.train_tokenizer(random.Random(seed))
        tokenizer.save_pretrained(images / "tokenizer")
        parts.train_text_encoder(tokenizer, start("text_encoder")).save_pretrained(images / "text_encoder")
    tokenizer = CLIPTokenizer.from_pretrained(images / "tokenizer")
    encoder = CLIPTextModel.from_pretrained(images / "text_encoder")
    if not (images / "unet").exists():
        parts.train_unet(vae, tokenizer, encoder, start("unet")).save_pretrained(images / "unet")
    unet = UNet2DConditionModel.from_pretrained(images / "unet")
    pipeline = StableDiffusionPipeline(vae, encoder, tokenizer, unet, parts.make_scheduler(), None, None, None, False)
    pipeline.scheduler.save_pretrained(images / "scheduler")
    pipeline.save_config(images)
    if not (folder / "clip").exists():
        train_clip(vae, start("clip"), folder / "clip")
    _train_flow_pipeline(images, folder / "flow", start)


def _train_flow_pipeline(first: Path, folder: Path, start: Callable[[str], Training]) -> None:
    """`practice-flow` borrows the VAE, the tokenizer and the CLIP text encoder of the first pipeline."""
    vae = AutoencoderKL.from_pretrained(first / "vae", shift_factor=0.0)
    tokenizer = CLIPTokenizer.from_pretrained(first / "tokenizer", model_max_length=train_flow.TOKENS)
    clip = CLIPTextModel.from_pretrained(first / "text_encoder")
    if not (folder / "text_encoder_2").exists():
        train_flow.train_t5(tokenizer, start("t5")).save_pretrained(folder / "text_encoder_2")
    t5 = T5EncoderModel.from_pretrained(folder / "text_encoder_2")
    if not (folder / "transformer").exists():
        trained = train_flow.train_transformer(vae, tokenizer, clip, t5, start("transformer"))
        trained.half().save_pretrained(folder / "transformer")
    transformer = FluxTransformer2DModel.from_pretrained(folder / "transformer")
    pipeline = FluxPipeline(train_flow.make_scheduler(), vae.half(), clip, tokenizer, t5, tokenizer, transformer)
    for part in ("scheduler", "vae", "text_encoder", "tokenizer", "tokenizer_2"):
        pipeline.components[part].save_pretrained(folder / part)
    pipeline.save_config(folder)
