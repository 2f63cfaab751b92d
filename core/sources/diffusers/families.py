"""The kinds of pipeline whose insides Evenhand can reach. Any other kind can still draw, and be steered by words."""

from typing import NamedTuple

from evenhand.core.sources.features import HOOKS, Feature

FAMILY_NAMES = "Stable Diffusion, SDXL, SD3, Flux, Sana or Z-Image"


class Family(NamedTuple):
    """What differs between them.

    Attributes:
        encoded: The names, as the pipeline's arguments, of the tensors that `encode_prompt` returns, in order.
        only_clip: Whether all its text encoders are CLIP's, which are cheap and sum a prompt up at its end.
        packs: Flux's 2 x 2 packing of latents.
        ragged: Z-Image takes a list of embeddings with no padding, and its noise in float32.
    """

    encoded: tuple[str, ...] = ()
    only_clip: bool = False
    packs: bool = False
    ragged: bool = False

    @property
    def offers(self) -> frozenset[Feature]:
        return HOOKS | {"seeds"} if self.encoded else frozenset({"seeds"})


_TOKENS = ("prompt_embeds", "negative_prompt_embeds")
_AND_POOLED = (*_TOKENS, "pooled_prompt_embeds", "negative_pooled_prompt_embeds")
_FAMILIES = {
    "StableDiffusionPipeline": Family(_TOKENS, only_clip=True),
    "StableDiffusionXLPipeline": Family(_AND_POOLED, only_clip=True),
    "StableDiffusion3Pipeline": Family(_AND_POOLED),
    "FluxPipeline": Family(("prompt_embeds", "pooled_prompt_embeds"), packs=True),
    "SanaPipeline": Family(
        ("prompt_embeds", "prompt_attention_mask", "negative_prompt_embeds", "negative_prompt_attention_mask")
    ),
    "ZImagePipeline": Family(_TOKENS, ragged=True),
}


def family_of(class_name: str | None) -> Family:
    """A pipeline that has yet to be loaded gets the benefit of the doubt, and is checked when it loads."""
    return _FAMILIES.get(class_name or "StableDiffusionPipeline", Family())
