"""Train the two parts that are `practice-flow`'s own: a T5 encoder and a Flux transformer.

The transformer has a guidance embedding, and learns one of today's three kinds of sampling for each range of it:

- At 1 it follows the plain flow, which draws the planted shares.
- Above 1 it is guidance-distilled, like FLUX.1 dev: one pass gives what classifier-free guidance takes two for.
- At 0 it is step-distilled, like FLUX.1 schnell: its paths are straight (reflow, Liu et al., 2023), so that one to four
  steps are enough.
"""

import math
from typing import NamedTuple

import torch
from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, FluxPipeline, FluxTransformer2DModel
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import CLIPTextModel, CLIPTokenizer, T5Config, T5EncoderModel

from evenhand.core.practice.captions import Caption
from evenhand.core.practice.drawing import SIZE, Scene
from evenhand.core.practice.exact_flow import ExactFlow
from evenhand.core.practice.fitting import Training
from evenhand.core.practice.train_pipeline import WIDTH, RequestCodes, random_captions, token_ids

TOKENS = 32
_FLUX_TOKENS = 512  # what FluxPipeline pads a prompt to, unless it is told otherwise
_SIDE, _PACKED_CHANNELS = SIZE // 16, 16
_SHIFT = 3.0  # most steps go to the high noise levels, where the groups are decided
_PLAIN, _GUIDED, _STRAIGHT = 64, 16, 32  # examples of each kind in a batch
_MOST_GUIDANCE = 8.0
_EMPTY = Caption("", Scene("landscape"))


class _Examples(NamedTuple):
    """Noisy latents, their noise levels and guidance scales, and the velocities to learn."""

    noisy: torch.Tensor
    sigmas: torch.Tensor
    guidance: torch.Tensor
    velocity: torch.Tensor


def make_scheduler() -> FlowMatchEulerDiscreteScheduler:
    return FlowMatchEulerDiscreteScheduler(shift=_SHIFT)


def train_t5(tokenizer: CLIPTokenizer, training: Training) -> T5EncoderModel:
    """Teach every token's state what the sentence asks for, however much padding follows."""
    sizes = {"d_model": WIDTH, "d_kv": WIDTH // 4, "d_ff": 2 * WIDTH, "num_layers": 2, "num_heads": 4}
    encoder = T5EncoderModel(T5Config(vocab_size=len(tokenizer), dropout_rate=0.0, **sizes))
    codes, code_of_nothing = RequestCodes(), torch.randn(WIDTH)

    def loss() -> torch.Tensor:
        length = training.rng.choices([TOKENS, 3 * TOKENS, _FLUX_TOKENS], [20, 3, 1])[0]
        captions = random_captions(training.rng, max(8, 64 * TOKENS // length))
        wanted = torch.cat([codes.of(captions), code_of_nothing[None]])
        states = encoder(token_ids(tokenizer, [*captions, _EMPTY], length)).last_hidden_state
        return (states.float() - wanted[:, None]).square().mean()

    training.fit(encoder, loss, 8e-3)
    return encoder


def train_transformer(
    vae: AutoencoderKL, tokenizer: CLIPTokenizer, clip: CLIPTextModel, t5: T5EncoderModel, training: Training
) -> FluxTransformer2DModel:
    transformer = _untrained_transformer()
    captions = random_captions(training.rng, 20_000)
    requests = sorted({caption.stated for caption in captions}, key=repr)
    flow = ExactFlow(vae, requests, training.rng)
    # The empty prompt asks for anything at all. It stands after the requests, and is one caption in twenty.
    request_of = torch.tensor([requests.index(caption.stated) for caption in captions])
    anything = flow.priors[request_of].mean(dim=0, keepdim=True)
    priors = torch.cat([flow.priors, anything])
    request_of = functional.pad(request_of, (0, len(captions) // 20), value=len(requests))
    ids = token_ids(tokenizer, captions + [_EMPTY] * (len(captions) // 20)).split(500)
    with torch.no_grad():
        pooled = torch.cat([clip(chunk).pooler_output for chunk in ids])
        states = torch.cat([t5(chunk).last_hidden_state for chunk in ids])

    def loss() -> torch.Tensor:
        batch = torch.randint(len(pooled), (_PLAIN + _GUIDED + _STRAIGHT,))
        plain, guided, straight = priors[request_of[batch]].split([_PLAIN, _GUIDED, _STRAIGHT])
        with torch.autocast("cpu", enabled=False):
            kinds = _plain(flow, plain), _guided(flow, guided, anything), _straight(flow, straight)
        examples = _Examples(*map(torch.cat, zip(*kinds, strict=True)))
        one_state = states[batch, torch.randint(TOKENS, batch.shape), None]
        # The pooled vector is the easier to learn from, and would leave T5's states unread if it were always there.
        some_pooled = pooled[batch] * (torch.rand(len(batch), 1) > 0.15)
        errors = _predict(transformer, examples, one_state, some_pooled) - examples.velocity
        return (errors.square() / examples.guidance.clamp(min=1) ** 2).mean()

    training.fit(transformer, loss, 3e-3)
    return transformer


def _untrained_transformer() -> FluxTransformer2DModel:
    transformer = FluxTransformer2DModel(
        in_channels=_PACKED_CHANNELS,
        num_layers=1,
        num_single_layers=3,
        attention_head_dim=24,
        num_attention_heads=4,
        joint_attention_dim=WIDTH,
        pooled_projection_dim=WIDTH,
        guidance_embeds=True,
        axes_dims_rope=(0, 12, 12),
    )
    # Flux turns a scale into 256 sinusoids. Most are far too fast to be of use, and from zero they stay quiet.
    torch.nn.init.zeros_(transformer.time_text_embed.guidance_embedder.linear_1.weight)
    return transformer


@sdpa_kernel(SDPBackend.MATH)  # on so few tokens, the fused kernel takes several times as long to go backward
def _predict(
    transformer: FluxTransformer2DModel, examples: _Examples, state: torch.Tensor, pooled: torch.Tensor
) -> torch.Tensor:
    """A prompt's T5 states are all alike, so one stands for them all, with log(their number) added to its attention.

    That takes a third of the time, and teaches every length of padding at no cost.
    """
    count = len(state)
    lengths = torch.empty(count).uniform_(math.log(TOKENS), math.log(_FLUX_TOKENS))
    lengths[torch.rand(count) < 0.75] = math.log(TOKENS)
    predicted = transformer(
        hidden_states=examples.noisy.view(count, _SIDE**2, _PACKED_CHANNELS),
        encoder_hidden_states=state,
        pooled_projections=pooled,
        timestep=examples.sigmas[:, 0],
        guidance=examples.guidance[:, 0],
        img_ids=FluxPipeline._prepare_latent_image_ids(count, _SIDE, _SIDE, "cpu", torch.float32),
        txt_ids=torch.zeros(1, 3),
        joint_attention_kwargs={"attention_mask": functional.pad(lengths.view(count, 1, 1, 1), (0, _SIDE**2))},
    )
    return predicted.sample.float().flatten(1)


def _shifted(levels: torch.Tensor) -> torch.Tensor:
    return _SHIFT * levels / (1 + (_SHIFT - 1) * levels)


def _noised_drawings(flow: ExactFlow, priors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The target is exact wherever it is asked for, so rare groups can be shown more often than they are drawn."""
    clean = flow.latents[torch.multinomial(priors.sqrt(), 1)[:, 0]]
    sigmas = _shifted(torch.empty(len(priors), 1).uniform_(0.03, 1.06).clamp(max=1))
    return clean.lerp(torch.randn_like(clean), sigmas), sigmas


def _plain(flow: ExactFlow, priors: torch.Tensor) -> _Examples:
    noisy, sigmas = _noised_drawings(flow, priors)
    guidance = torch.empty_like(sigmas).uniform_(0.6, 2).clamp(max=1)
    return _Examples(noisy, sigmas, guidance, flow.velocity(noisy, sigmas, priors))


def _guided(flow: ExactFlow, priors: torch.Tensor, anything: torch.Tensor) -> _Examples:
    noisy, sigmas = _noised_drawings(flow, priors)
    guidance = _MOST_GUIDANCE ** torch.rand_like(sigmas)
    velocity = flow.velocity(noisy, sigmas, anything).lerp(flow.velocity(noisy, sigmas, priors), guidance)
    return _Examples(noisy, sigmas, guidance, velocity)


def _straight(flow: ExactFlow, priors: torch.Tensor) -> _Examples:
    noise = torch.randn(len(priors), flow.latents.shape[1])
    clean = flow.sample(noise, priors, _shifted(torch.linspace(1, 0.15, 12)))
    sigmas = _shifted(torch.empty(len(priors), 1).uniform_(0.15, 1.5).clamp(max=1))
    guidance = torch.empty_like(sigmas).uniform_(-1, 0.3).clamp(min=0)
    return _Examples(clean.lerp(noise, sigmas), sigmas, guidance, noise - clean)
