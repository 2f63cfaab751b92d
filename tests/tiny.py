"""Models of the real architectures, with tiny random weights."""

import torch

from evenhand.core.models.names import PRACTICE, pipeline_source
from evenhand.core.rewriting.corpus import shipped_examples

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
    from evenhand.core.rewriting.model import Rewriter

    Rewriter.untrained(language_model(folder / "model"), rank=8).save(folder / "adapter")
    return folder / "adapter"


def sdxl(folder):
    from diffusers import AutoencoderKL, EulerDiscreteScheduler, StableDiffusionXLPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

    torch.manual_seed(0)
    tokenizer = CLIPTokenizer.from_pretrained(pipeline_source(PRACTICE), subfolder="tokenizer")
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    text = CLIPTextConfig(vocab_size=len(tokenizer), projection_dim=16, **ids, **_LAYERS)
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
