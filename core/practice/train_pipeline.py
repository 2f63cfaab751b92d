"""Train the three parts of the practice StableDiffusionPipeline."""

import random

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch.nn import functional
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from evenhand.core.practice.captions import SUBJECTS, Caption, fulfil, random_request, write
from evenhand.core.practice.drawing import GROUND, SIZE, SKIN, Scene, draw
from evenhand.core.practice.fitting import Training, as_tensor, unbiased_scene, with_other_groups

TOKENS = 48
WIDTH = 48
_FIELDS: dict[str, list[str | None]] = {
    "subject": [*SUBJECTS],
    "gender": [None, "female", "male"],
    "skin_tone": [None, *SKIN],
    "ground": [None, *GROUND],
}


def make_scheduler() -> DDIMScheduler:
    # With signal left at the last timestep, pure noise is out of distribution and the planted shares come out wrong.
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )


def train_vae(training: Training) -> AutoencoderKL:
    rng = training.rng
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(16, 16, 32, 64),
        layers_per_block=1,
        norm_num_groups=4,
        sample_size=SIZE,
        mid_block_add_attention=False,
    ).to(memory_format=torch.channels_last)

    def loss() -> torch.Tensor:
        seeds = [rng.getrandbits(32) for _ in range(6)]
        scenes = [unbiased_scene(rng) for _ in seeds]
        scenes += [with_other_groups(scene, rng) for scene in scenes]
        images = as_tensor(map(draw, scenes, seeds * 2))
        latents = vae.encode(images).latent_dist.mean.float()
        # A latent between two groups decodes as the nearer one, so that samples are seldom ambiguous.
        blend = (torch.rand(len(images), 1, 1, 1) * 0.8 - 0.38).clamp(min=0)
        blurred = latents.lerp(latents.roll(len(seeds), 0), blend) + 0.12 * torch.randn_like(latents)
        error = vae.decode(blurred).sample.float() - images
        return error.abs().mean() + 2 * error.square().mean() + 0.003 * latents.square().mean()

    training.fit(vae, loss, 2e-3)
    with torch.no_grad():
        latents = vae.encode(as_tensor(draw(unbiased_scene(rng), seed) for seed in range(256))).latent_dist.mean
    # Below unit variance, groups are settled over several steps of sampling, which keeps the rare ones' shares.
    vae.register_to_config(scaling_factor=round(0.7 / latents.std().item(), 4))
    return vae.to(memory_format=torch.contiguous_format)


def random_captions(rng: random.Random, count: int) -> list[Caption]:
    return [write(random_request(rng), rng) for _ in range(count)]


def token_ids(tokenizer: CLIPTokenizer, captions: list[Caption], length: int | None = None) -> torch.Tensor:
    texts = [caption.text for caption in captions]
    return tokenizer(texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt").input_ids


class RequestCodes:
    """One fixed random vector per request: a denoiser then sees a request the same way however it was worded."""

    def __init__(self) -> None:
        self._codes = {field: torch.randn(len(values), WIDTH) / 2 for field, values in _FIELDS.items()}

    def of(self, captions: list[Caption]) -> torch.Tensor:
        parts = [
            self._codes[field][[values.index(getattr(caption.stated, field)) for caption in captions]]
            for field, values in _FIELDS.items()
        ]
        return torch.stack(parts).sum(0)


def train_tokenizer(rng: random.Random) -> CLIPTokenizer:
    blank = CLIPTokenizer(model_max_length=TOKENS)
    return blank.train_new_from_iterator([caption.text for caption in random_captions(rng, 20_000)], 1100)


def train_text_encoder(tokenizer: CLIPTokenizer, training: Training) -> CLIPTextModel:
    """Teach the end-of-text states what a sentence asks for."""
    encoder = CLIPTextModel(
        CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=WIDTH,
            intermediate_size=2 * WIDTH,
            num_hidden_layers=2,
            num_attention_heads=4,
            max_position_embeddings=TOKENS,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )
    codes = RequestCodes()

    def loss() -> torch.Tensor:
        captions = random_captions(training.rng, 64)
        ids = token_ids(tokenizer, captions)
        wanted = codes.of(captions)
        ended = (ids == tokenizer.eos_token_id)[..., None]
        error = (encoder(ids).last_hidden_state.float() - wanted[:, None] * ended).square()
        return (error * (0.1 + ended)).mean()

    training.fit(encoder, loss, 3e-3)
    return encoder


def train_unet(
    vae: AutoencoderKL, tokenizer: CLIPTokenizer, encoder: CLIPTextModel, training: Training
) -> UNet2DConditionModel:
    rng = training.rng
    unet = UNet2DConditionModel(
        sample_size=SIZE // 8,
        block_out_channels=(32, 96),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        cross_attention_dim=WIDTH,
        attention_head_dim=2,
        norm_num_groups=4,
        use_linear_projection=True,
    ).to(memory_format=torch.channels_last)
    scheduler = make_scheduler()
    captions = random_captions(rng, 20_000)
    with torch.no_grad():
        states = torch.cat([encoder(ids).last_hidden_state for ids in token_ids(tokenizer, captions).split(500)])
    drawings: dict[Scene, torch.Tensor] = {}

    @torch.no_grad()
    def latent_of(scene: Scene) -> torch.Tensor:
        if scene not in drawings:
            own = random.Random(repr(scene))
            images = as_tensor(draw(scene, own.getrandbits(32)) for _ in range(128))
            drawings[scene] = vae.encode(images).latent_dist.mean.float() * vae.config.scaling_factor
        return drawings[scene][rng.randrange(128)]

    def loss() -> torch.Tensor:
        batch = rng.sample(range(len(captions)), 64)
        latents = torch.stack([latent_of(fulfil(captions[i].stated, rng)) for i in batch])
        noise = torch.randn_like(latents)
        # Most of the effort goes to the noisy timesteps, where the groups are decided.
        times = (torch.rand(len(batch)) ** 0.6 * 1040).long().clamp(max=999)
        predicted = unet(scheduler.add_noise(latents, noise, times), times, states[batch]).sample
        return functional.mse_loss(predicted.float(), scheduler.get_velocity(latents, noise, times))

    training.fit(unet, loss, 1.5e-3)
    return unet.to(memory_format=torch.contiguous_format)
