"""Each preset's GPU memory, counted on the meta device: python -m benchmarks.memory

The parts are built from their published sizes with no weights, in half precision. The count is of the weights and of
the tensors that are alive at once while one image is denoised and decoded, with fused attention.
"""

import weakref
from collections.abc import Callable
from unittest.mock import patch

import diffusers as d
import torch
import transformers as t
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.common import show
from evenhand.core.sources.diffusers.placement import gigabytes_of, placement_for

Parts = tuple[dict[str, torch.nn.Module], Callable[[], object], tuple[int, ...]]


class Peak(TorchDispatchMode):
    """The most bytes that new tensors hold at once."""

    def __init__(self) -> None:
        super().__init__()
        self.alive, self.most = dict[int, int](), 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        given = {id(each.untyped_storage()) for each in tree_leaves(args) if isinstance(each, torch.Tensor)}
        for storage in (each.untyped_storage() for each in tree_leaves(result) if isinstance(each, torch.Tensor)):
            if id(storage) not in given | self.alive.keys():
                self.alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.alive.pop, id(storage))
        self.most = max(self.most, sum(self.alive.values()))
        return result


def _clip(width: int, layers: int) -> torch.nn.Module:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": width // 64}
    return t.CLIPTextModel(t.CLIPTextConfig(num_hidden_layers=layers, **sizes))


def _vae(channels: int, size: int) -> torch.nn.Module:
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    widths = (128, 256, 512, 512)
    return d.AutoencoderKL(
        block_out_channels=widths, layers_per_block=2, latent_channels=channels, sample_size=size, **blocks
    )


def _stable_diffusion(width: int, layers: int, **options: object) -> Parts:
    unet = d.UNet2DConditionModel(cross_attention_dim=width, **options)
    parts = {"unet": unet, "text": _clip(width, layers), "vae": _vae(4, 512)}
    return parts, lambda: unet(torch.empty(2, 4, 64, 64), 1, torch.empty(2, 77, width)), (1, 4, 64, 64)


def sd15() -> Parts:
    parts, *rest = _stable_diffusion(768, 12)
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
    return parts | {"safety checker": t.CLIPVisionModel(t.CLIPVisionConfig(patch_size=14, **sizes))}, *rest


def turbo() -> Parts:
    return _stable_diffusion(1024, 23, attention_head_dim=(5, 10, 20, 20), use_linear_projection=True)


def sdxl() -> Parts:
    unet = d.UNet2DConditionModel(
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(320, 640, 1280),
        transformer_layers_per_block=(1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
    )
    vae = _vae(4, 1024).float()  # SDXL decodes in full precision
    parts = {"unet": unet, "text": _clip(768, 12), "text 2": _clip(1280, 32), "vae": vae}
    return parts, lambda: unet(torch.empty(2, 4, 128, 128), 1, torch.empty(2, 77, 2048)), (1, 4, 128, 128)


def sana() -> Parts:
    model = d.SanaTransformer2DModel()
    kinds = ("ResBlock",) * 3 + ("EfficientViTBlock",) * 3
    vae = d.AutoencoderDC(encoder_block_types=kinds, decoder_block_types=kinds, upsample_block_type="interpolate")
    parts = {"transformer": model, "text": t.Gemma2Model(t.Gemma2Config()), "vae": vae}
    return parts, lambda: model(torch.empty(2, 32, 32, 32), torch.empty(2, 300, 2304), torch.empty(2)), (1, 32, 32, 32)


def flux() -> Parts:
    model = d.FluxTransformer2DModel()
    t5 = t.T5Config(d_model=4096, d_ff=10240, num_layers=24, num_heads=64, feed_forward_proj="gated-gelu")
    parts = {"transformer": model, "text": _clip(768, 12), "text 2": t.T5EncoderModel(t5), "vae": _vae(16, 1024)}
    shapes = (1, 4096, 64), (1, 512, 4096), (1, 768), (1,), (4096, 3), (512, 3)
    return parts, lambda: model(*map(torch.empty, shapes)), (1, 16, 128, 128)


def z_image() -> Parts:
    """Its forward pass reads values, which the meta device has none of, so only its layers are run."""
    model = d.ZImageTransformer2DModel()
    sizes = {"hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36, "num_key_value_heads": 8}
    parts = {"transformer": model, "text": t.Qwen3Model(t.Qwen3Config(**sizes)), "vae": _vae(16, 1024)}
    return (
        parts,
        lambda: model.layers[0](torch.empty(1, 4608, 3840), None, None, torch.empty(1, 256)),
        (1, 16, 128, 128),
    )


def _working_gigabytes(work: Callable[[], object]) -> float:
    fused = patch("torch.nn.functional.scaled_dot_product_attention", lambda query, *_, **__: torch.empty_like(query))
    with torch.no_grad(), fused, Peak() as peak:
        work()
    return peak.most / 1e9


def _row(build: Callable[[], Parts]) -> list[str]:
    parts, denoise, latents = build()
    vae, weights = parts["vae"], gigabytes_of(parts)
    denoiser, denoising = next(iter(weights.values())), _working_gigabytes(denoise)

    decoding = _working_gigabytes(lambda: vae.decode(torch.empty(latents, dtype=vae.dtype)))
    whole = sum(weights.values()) + max(denoising, decoding)
    by_part = max(denoiser + denoising, weights["vae"] + decoding, *weights.values())
    figures = sum(weights.values()), whole, by_part
    return [build.__name__.replace("_", "-"), *(f"{each:.1f}" for each in figures), placement_for(weights, 7.5)]


def main() -> None:
    torch.set_default_dtype(torch.float16)
    with torch.device("meta"):
        rows = [_row(build) for build in (turbo, sd15, sdxl, sana, z_image, flux)]
    show(["Preset", "Weights, GB", "Peak, whole", "Peak, one part at a time", "On an 8 GB card"], rows)


if __name__ == "__main__":
    main()
