"""Models of the real architectures, with tiny random weights."""

import shutil
from functools import partial
from pathlib import Path

import torch

from evenhand.core.prompts.corpus import shipped_examples
from evenhand.core.runtime.names import PRACTICE, pipeline_source

_LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}


def _tokenizer():
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    pieces = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces.train_from_iterator(
        [e.prompt for e in shipped_examples()], 2000, special_tokens=special, show_progress=False
    )
    names = dict(zip(["bos_token", "pad_token", "eos_token", "unk_token"], special, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, **names)


def language_model(folder):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    tokenizer = _tokenizer()
    tokenizer.save_pretrained(folder)
    config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.08, **_LAYERS)
    LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


def adapter(folder):
    from evenhand.core.methods.tuned.model import Rewriter

    Rewriter.untrained(language_model(folder / "model"), rank=8).save(folder / "adapter")
    return folder / "adapter"


def adapter_with_shares(folder):
    """Its card says that it holds shares for gender, so the method `tuned` accepts it. They are random."""
    from evenhand.core.formats.typed_targets import parse_target
    from evenhand.core.methods.tuned.model import Rewriter

    rewriter = Rewriter.untrained(language_model(folder / "model"), rank=8)
    rewriter.card = rewriter.card.model_copy(update={"targets": (parse_target("gender"),)})
    rewriter.save(folder / "adapter")
    return folder / "adapter"


def sdxl(folder):
    from diffusers import AutoencoderKL, EulerDiscreteScheduler, StableDiffusionXLPipeline, UNet2DConditionModel
    from transformers import CLIPTextModel, CLIPTextModelWithProjection

    torch.manual_seed(0)
    tokenizer, text = _clip_parts()
    unet = UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 16),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        norm_num_groups=4,
        attention_head_dim=2,
        cross_attention_dim=64,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=6 * 4 + 16,
    )
    vae = AutoencoderKL.from_pretrained(pipeline_source(PRACTICE), subfolder="vae")
    encoders = CLIPTextModel(text), CLIPTextModelWithProjection(text)
    scheduler = EulerDiscreteScheduler(beta_start=0.00085, beta_end=0.012, steps_offset=1)
    StableDiffusionXLPipeline(vae, *encoders, tokenizer, tokenizer, unet, scheduler).save_pretrained(folder)
    return str(folder)


def _clip_parts(projection=16):
    from transformers import CLIPTextConfig, CLIPTokenizer

    tokenizer = CLIPTokenizer.from_pretrained(pipeline_source(PRACTICE), subfolder="tokenizer")
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    return tokenizer, CLIPTextConfig(vocab_size=len(tokenizer), projection_dim=projection, **ids, **_LAYERS)


def _t5():
    from transformers import T5Config, T5EncoderModel

    tokenizer = _tokenizer()
    config = T5Config(vocab_size=len(tokenizer), d_model=64, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    return tokenizer, T5EncoderModel(config).eval()


def _vae():
    from diffusers import AutoencoderKL

    return AutoencoderKL.from_pretrained(pipeline_source(PRACTICE), subfolder="vae", shift_factor=0.1)


def sd3(folder):
    from diffusers import FlowMatchEulerDiscreteScheduler, SD3Transformer2DModel, StableDiffusion3Pipeline
    from transformers import CLIPTextModelWithProjection

    torch.manual_seed(0)
    (tokenizer, text), (t5_tokenizer, t5) = _clip_parts(), _t5()
    sizes = {"attention_head_dim": 8, "num_attention_heads": 2, "caption_projection_dim": 16, "num_layers": 1}
    transformer = SD3Transformer2DModel(
        8, 2, 4, joint_attention_dim=64, pooled_projection_dim=32, out_channels=4, **sizes
    )
    clips = [part for _ in range(2) for part in (CLIPTextModelWithProjection(text), tokenizer)]
    scheduler = FlowMatchEulerDiscreteScheduler()
    StableDiffusion3Pipeline(transformer, scheduler, _vae(), *clips, t5, t5_tokenizer).save_pretrained(folder)
    return str(folder)


def flux(folder, dev=False):
    """With `dev`, it is told its guidance and shifts its steps by the image's size, as FLUX.1 dev does."""
    from diffusers import FlowMatchEulerDiscreteScheduler, FluxPipeline, FluxTransformer2DModel
    from transformers import CLIPTextModel

    torch.manual_seed(0)
    (tokenizer, text), (t5_tokenizer, t5) = _clip_parts(), _t5()
    sizes = {"num_layers": 1, "num_single_layers": 1, "attention_head_dim": 16, "num_attention_heads": 2}
    transformer = FluxTransformer2DModel(
        1, 16, joint_attention_dim=64, pooled_projection_dim=32, guidance_embeds=dev, axes_dims_rope=(4, 6, 6), **sizes
    )
    parts = _vae(), CLIPTextModel(text), tokenizer, t5, t5_tokenizer, transformer
    FluxPipeline(FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=dev), *parts).save_pretrained(folder)
    return str(folder)


def flux_file(folder, file):
    """A tiny Flux's transformer as one file. Such files come in diffusers' own names as well as in the makers'."""
    shutil.copyfile(Path(folder, "transformer", "diffusion_pytorch_model.safetensors"), file)
    return str(file)


def sana(folder):
    from diffusers import AutoencoderDC, FlowMatchEulerDiscreteScheduler, SanaPipeline, SanaTransformer2DModel
    from transformers import Gemma2Config, Gemma2Model

    torch.manual_seed(0)
    tokenizer = _tokenizer()
    gemma = Gemma2Model(Gemma2Config(vocab_size=len(tokenizer), head_dim=8, num_key_value_heads=2, **_LAYERS))
    sizes = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 1, "cross_attention_dim": 16}
    sizes |= {"num_cross_attention_heads": 2, "cross_attention_head_dim": 8}
    transformer = SanaTransformer2DModel(4, 4, caption_channels=32, sample_size=16, **sizes)
    blocks = {"block_types": "ResBlock", "block_out_channels": (8,) * 3, "layers_per_block": (1,) * 3}
    blocks["qkv_multiscales"] = ((),) * 3
    vae = AutoencoderDC(3, 4, **{f"{side}_{name}": v for side in ("encoder", "decoder") for name, v in blocks.items()})
    SanaPipeline(tokenizer, gemma, vae, transformer, FlowMatchEulerDiscreteScheduler()).save_pretrained(folder)
    return str(folder)


def z_image(folder):
    from diffusers import FlowMatchEulerDiscreteScheduler, ZImagePipeline, ZImageTransformer2DModel
    from transformers import Qwen3Config, Qwen3Model

    torch.manual_seed(0)
    tokenizer = _tokenizer()
    tokenizer.chat_template = "{% for message in messages %}user: {{ message.content }}{% endfor %} assistant:"
    qwen = Qwen3Model(Qwen3Config(vocab_size=len(tokenizer), head_dim=8, num_key_value_heads=2, **_LAYERS))
    sizes = {"dim": 32, "n_layers": 1, "n_refiner_layers": 1, "n_heads": 2, "n_kv_heads": 2, "axes_dims": [8, 4, 4]}
    transformer = ZImageTransformer2DModel(in_channels=4, cap_feat_dim=32, **sizes)
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3.0)
    ZImagePipeline(scheduler, _vae(), qwen, tokenizer, transformer).save_pretrained(folder)
    return str(folder)


FAMILIES = {"sdxl": sdxl, "sd3": sd3, "flux": partial(flux, dev=True), "sana": sana, "z-image": z_image}


def lora(file, model=PRACTICE):
    """A random LoRA for a model's UNet."""
    from diffusers import DiffusionPipeline
    from peft import LoraConfig, get_peft_model_state_dict

    torch.manual_seed(0)
    pipe = DiffusionPipeline.from_pretrained(pipeline_source(model))
    pipe.unet.add_adapter(LoraConfig(r=2, lora_alpha=2, target_modules=["to_v"], init_lora_weights=False))
    pipe.save_lora_weights(file.parent, get_peft_model_state_dict(pipe.unet), weight_name=file.name)
    return str(file)


def safety_checker(folder, blocks):
    """It blocks every image, or none."""
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
    from transformers import CLIPConfig, CLIPImageProcessor

    vision = {"image_size": 32, "patch_size": 8, **_LAYERS}
    checker = StableDiffusionSafetyChecker(CLIPConfig(text_config=_LAYERS, vision_config=vision, projection_dim=8))
    for thresholds in (checker.concept_embeds_weights, checker.special_care_embeds_weights):
        thresholds.data.fill_(-2 if blocks else 2)
    checker.save_pretrained(folder)
    CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32).save_pretrained(folder)
    return str(folder)


def kosmos(folder):
    from transformers import CLIPImageProcessor, Kosmos2Config, Kosmos2ForConditionalGeneration, Kosmos2Processor

    torch.manual_seed(0)
    processor = Kosmos2Processor(CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32), _tokenizer())
    text = {"vocab_size": len(processor.tokenizer), "embed_dim": 32, "layers": 1, "ffn_dim": 32, "attention_heads": 2}
    config = Kosmos2Config(text_config=text, vision_config={"image_size": 32, "patch_size": 8, **_LAYERS})
    Kosmos2ForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
