"""The six presets and SD 3.5 Medium as pipelines with their published configurations and random weights.

`layers` caps the depth of the transformers of Sana, SD3, Flux and Z-Image, and leaves their widths as they are.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import diffusers as d
import torch
import transformers as t
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from open_clip.tokenizer import SimpleTokenizer

from evenhand.api import Evenhand, Source

WITH_A_UNET = ("turbo", "sd15", "sdxl")
_ALL_LAYERS = 99
_SD3 = "stabilityai/stable-diffusion-3.5-medium"
_NOISE_SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}
_CHAT_TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant:"


@cache
def _clip_vocabulary() -> dict[str, Any]:
    """CLIP's real vocabulary and merges, which open_clip ships."""
    source = SimpleTokenizer()
    special = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}
    return {"vocab": {special.get(w, w): i for w, i in source.encoder.items()}, "merges": list(source.bpe_ranks)}


def _clip_tokenizer(pad: str = "<|endoftext|>") -> t.CLIPTokenizer:
    return t.CLIPTokenizer(**_clip_vocabulary(), pad_token=pad, model_max_length=77)


def _other_tokenizer(vocabulary: int) -> t.PreTrainedTokenizerFast:
    """In place of the tokenizers of T5, Gemma and Qwen, which no package ships: CLIP's, cut to fit."""
    words = {word: i for word, i in _clip_vocabulary()["vocab"].items() if i < vocabulary - 2}
    merges = [pair for pair in _clip_vocabulary()["merges"] if "".join(pair) in words]
    pieces = t.CLIPTokenizer(vocab=words, merges=merges).backend_tokenizer
    special = dict.fromkeys(("pad_token", "eos_token"), "<|endoftext|>")
    return t.PreTrainedTokenizerFast(tokenizer_object=pieces, chat_template=_CHAT_TEMPLATE, **special)


def _clip_sizes(width: int, layers: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
        "num_hidden_layers": layers,
    }


def _clip_text(width: int, layers: int, activation: str) -> t.CLIPTextConfig:
    return t.CLIPTextConfig(**_clip_sizes(width, layers), projection_dim=width, hidden_act=activation)


def _clip_large() -> t.CLIPTextModel:
    return t.CLIPTextModel(_clip_text(768, 12, "quick_gelu"))


def _vae(size: int, **options: Any) -> d.AutoencoderKL:
    return d.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        sample_size=size,
        **options,
    )


def _wide_vae(scaling: float = 0.3611, shift: float = 0.1159) -> d.AutoencoderKL:
    """With 16 channels. The default values are those of Flux, whose VAE is also Z-Image's."""
    convolutions = {"use_quant_conv": False, "use_post_quant_conv": False}
    return _vae(1024, latent_channels=16, scaling_factor=scaling, shift_factor=shift, **convolutions)


def _scheduler(kind: Any, **config: Any) -> Any:
    """A scheduler reads its own values as it is made, so it cannot be on the meta device."""
    with torch.device("cpu"):
        return kind(**config)


def sd15() -> d.StableDiffusionPipeline:
    """Its safety checker's thresholds start at a cosine of 1, so it runs and blocks nothing."""
    checker = t.CLIPConfig(vision_config=_clip_sizes(1024, 24) | {"patch_size": 14}, projection_dim=768)
    return d.StableDiffusionPipeline(
        vae=_vae(512),
        text_encoder=_clip_large(),
        tokenizer=_clip_tokenizer(),
        unet=d.UNet2DConditionModel(sample_size=64, cross_attention_dim=768),
        scheduler=_scheduler(d.PNDMScheduler, skip_prk_steps=True, **_NOISE_SCHEDULE),
        safety_checker=StableDiffusionSafetyChecker(checker),
        feature_extractor=t.CLIPImageProcessor(),
    )


def turbo() -> d.StableDiffusionPipeline:
    unet = d.UNet2DConditionModel(
        sample_size=64, cross_attention_dim=1024, attention_head_dim=(5, 10, 20, 20), use_linear_projection=True
    )
    return d.StableDiffusionPipeline(
        vae=_vae(768),
        text_encoder=t.CLIPTextModel(_clip_text(1024, 23, "gelu")),
        tokenizer=_clip_tokenizer("!"),
        unet=unet,
        scheduler=_scheduler(d.EulerDiscreteScheduler, timestep_spacing="trailing", **_NOISE_SCHEDULE),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def sdxl() -> d.StableDiffusionXLPipeline:
    unet = d.UNet2DConditionModel(
        sample_size=128,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(320, 640, 1280),
        transformer_layers_per_block=(1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )
    return d.StableDiffusionXLPipeline(
        vae=_vae(1024, scaling_factor=0.13025),
        text_encoder=_clip_large(),
        text_encoder_2=t.CLIPTextModelWithProjection(_clip_text(1280, 32, "gelu")),
        tokenizer=_clip_tokenizer(),
        tokenizer_2=_clip_tokenizer("!"),
        unet=unet,
        scheduler=_scheduler(d.EulerDiscreteScheduler, timestep_spacing="leading", **_NOISE_SCHEDULE),
    )


def sana(layers: int) -> d.SanaPipeline:
    blocks = ("ResBlock",) * 3 + ("EfficientViTBlock",) * 3
    vae = d.AutoencoderDC(
        encoder_block_types=blocks,
        decoder_block_types=blocks,
        downsample_block_type="Conv",
        upsample_block_type="interpolate",
        scaling_factor=0.41407,
    )
    gemma = t.Gemma2Config(num_hidden_layers=min(layers, 26))
    return d.SanaPipeline(
        tokenizer=_other_tokenizer(gemma.vocab_size),
        text_encoder=t.Gemma2Model(gemma),
        vae=vae,
        transformer=d.SanaTransformer2DModel(num_layers=min(layers, 20), qk_norm="rms_norm_across_heads"),
        scheduler=_scheduler(
            d.DPMSolverMultistepScheduler, prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3
        ),
    )


def _t5_xxl(layers: int) -> t.T5Config:
    return t.T5Config(
        d_model=4096, d_ff=10240, num_layers=min(layers, 24), num_heads=64, feed_forward_proj="gated-gelu"
    )


def sd3(layers: int) -> d.StableDiffusion3Pipeline:
    """Its last block is of another kind than the rest, and it reads CLIP's last layer but one. Each keeps one more."""
    t5, blocks = _t5_xxl(layers), min(layers + 1, 24)
    transformer = d.SD3Transformer2DModel(
        num_layers=blocks,
        num_attention_heads=24,
        caption_projection_dim=1536,
        pos_embed_max_size=384,
        dual_attention_layers=tuple(range(min(blocks - 1, 13))),
        qk_norm="rms_norm",
    )
    return d.StableDiffusion3Pipeline(
        transformer=transformer,
        scheduler=_scheduler(d.FlowMatchEulerDiscreteScheduler, shift=3.0),
        vae=_wide_vae(1.5305, 0.0609),
        text_encoder=t.CLIPTextModelWithProjection(_clip_text(768, min(layers + 1, 12), "quick_gelu")),
        tokenizer=_clip_tokenizer(),
        text_encoder_2=t.CLIPTextModelWithProjection(_clip_text(1280, min(layers + 1, 32), "gelu")),
        tokenizer_2=_clip_tokenizer("!"),
        text_encoder_3=t.T5EncoderModel(t5),
        tokenizer_3=_other_tokenizer(t5.vocab_size),
    )


def flux(layers: int) -> d.FluxPipeline:
    t5 = _t5_xxl(layers)
    return d.FluxPipeline(
        scheduler=_scheduler(d.FlowMatchEulerDiscreteScheduler),
        vae=_wide_vae(),
        text_encoder=_clip_large(),
        tokenizer=_clip_tokenizer(),
        text_encoder_2=t.T5EncoderModel(t5),
        tokenizer_2=_other_tokenizer(t5.vocab_size),
        transformer=d.FluxTransformer2DModel(num_layers=min(layers, 19), num_single_layers=min(layers, 38)),
    )


def z_image(layers: int) -> d.ZImagePipeline:
    """It reads its text encoder's last layer but one, so that keeps one layer more."""
    qwen = t.Qwen3Config(
        hidden_size=2560, intermediate_size=9728, num_hidden_layers=min(layers + 1, 36), num_key_value_heads=8
    )
    return d.ZImagePipeline(
        scheduler=_scheduler(d.FlowMatchEulerDiscreteScheduler, shift=3.0),
        vae=_wide_vae(),
        text_encoder=t.Qwen3Model(qwen),
        tokenizer=_other_tokenizer(qwen.vocab_size),
        transformer=d.ZImageTransformer2DModel(n_layers=min(layers, 30), n_refiner_layers=min(layers, 2)),
    )


ARCHITECTURES: dict[str, Callable[..., Any]] = {
    "turbo": turbo,
    "sd15": sd15,
    "sdxl": sdxl,
    "sana": sana,
    "sd3": sd3,
    "z-image": z_image,
    "flux": flux,
}


def source_of(preset: str) -> Source:
    """The model with its usual settings. SD3 has no preset, so it gets those of its model card."""
    if preset != "sd3":
        return Evenhand.models(preset)
    return Evenhand.models(_SD3, steps=40, guidance=4.5, size=1024, options={"scheduler": "own", "prediction": "own"})


@contextmanager
def in_half_precision(preset: str) -> Iterator[None]:
    """Make new tensors in the 16-bit type that the preset is run in."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float16 if preset in WITH_A_UNET else torch.bfloat16)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def build(preset: str, layers: int = _ALL_LAYERS) -> Any:
    """A preset's pipeline in half precision, on torch's default device."""
    torch.manual_seed(0)
    with in_half_precision(preset):
        pipe = ARCHITECTURES[preset]() if preset in WITH_A_UNET else ARCHITECTURES[preset](layers)
    for part in pipe.components.values():
        if isinstance(part, torch.nn.Module):
            part.eval()
    return pipe
