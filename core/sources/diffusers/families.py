"""The kinds of pipeline whose insides Evenhand can reach. Any other kind can still draw, and be steered by words."""

from typing import NamedTuple

from evenhand.core.sources.features import Feature


class Family(NamedTuple):
    """`pooled` is the place of the pooled vector in what `encode_prompt` returns. `packs` is Flux's 2 x 2 packing."""

    offers: frozenset[Feature]
    pooled: int | None = None
    packs: bool = False


_UNET = Family(frozenset({"seeds", "latents", "embeddings", "weights"}))
_TRANSFORMER: frozenset[Feature] = frozenset({"seeds", "latents"})
_FAMILIES = {
    "StableDiffusionPipeline": _UNET,
    "StableDiffusionXLPipeline": _UNET,
    "StableDiffusion3Pipeline": Family(_TRANSFORMER, pooled=2),
    "FluxPipeline": Family(_TRANSFORMER, pooled=1, packs=True),
    "SanaPipeline": Family(_TRANSFORMER),
}
ANY_TRANSFORMER = Family(_TRANSFORMER)


def family_of(class_name: str | None) -> Family:
    """A pipeline that has yet to be downloaded gets the benefit of the doubt, and is checked when it loads."""
    return _FAMILIES.get(class_name, Family(frozenset({"seeds"}))) if class_name else _UNET
