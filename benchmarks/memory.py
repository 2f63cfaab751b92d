"""Each preset's GPU memory, counted on the meta device: python -m benchmarks.memory

The parts are built from their published sizes with no weights, in half precision. The count is of the weights and of
the tensors that are alive at once while one image is denoised and decoded, or one step of a LoRA is trained, with fused
attention. The exit status is 1 if the figures from which Evenhand forecasts training are out of date. On a CUDA card
with room for it, each preset is also built with random weights and all its layers, and measured as it draws.
"""

import sys
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import empty
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.architectures import ARCHITECTURES, build, in_half_precision, source_of
from benchmarks.common import photo, show
from evenhand.core.methods.lora.examples import batches
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.runtime.devices import free_gigabytes_on, release_memory
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.loading import denoiser_of
from evenhand.core.sources.diffusers.lora import untrained
from evenhand.core.sources.diffusers.lora_training import add_gradients
from evenhand.core.sources.diffusers.placement import gigabytes_of, place, placement_for
from evenhand.core.sources.diffusers.training_memory import COUNTED
from evenhand.core.sources.hooks import Embeddings

_FREE_ON_A_SMALL_CARD = 7.5
_ADAMS_COPIES = 3  # two moments, and one more while it steps
_CARD = torch.device("cuda")
_SDXL_EXTRAS = {"text_embeds": (2, 1280), "time_ids": (2, 6)}
_FLUX_INPUTS = (1, 4096, 64), (1, 512, 4096), (1, 768), (1,), (4096, 3), (512, 3)
_SD3_INPUTS = (2, 16, 128, 128), (2, 333, 4096), (2, 2048), (2,)
# The shapes of the longest prompt's tokens, pooled vector and mask.
_EMBEDDINGS = {
    "turbo": [(77, 1024)],
    "sd15": [(77, 768)],
    "sdxl": [(77, 2048), (1280,)],
    "sana": [(300, 2304), None, (300,)],
    "sd3": [(333, 4096), (2048,)],
    "z-image": [(512, 2560)],
    "flux": [(512, 4096), (768,)],
}
# One step of each denoiser on one image, and the shape of that image's latents.
_WORK: dict[str, tuple[Callable[[Any], object], tuple[int, ...]]] = {
    "turbo": (lambda unet: unet(empty(2, 4, 64, 64), 1, empty(2, 77, 1024)), (1, 4, 64, 64)),
    "sd15": (lambda unet: unet(empty(2, 4, 64, 64), 1, empty(2, 77, 768)), (1, 4, 64, 64)),
    "sdxl": (
        lambda unet: unet(
            empty(2, 4, 128, 128),
            1,
            empty(2, 77, 2048),
            added_cond_kwargs={name: empty(shape) for name, shape in _SDXL_EXTRAS.items()},
        ),
        (1, 4, 128, 128),
    ),
    "sana": (lambda model: model(empty(2, 32, 32, 32), empty(2, 300, 2304), empty(2)), (1, 32, 32, 32)),
    "sd3": (lambda model: model(*map(empty, _SD3_INPUTS)), (1, 16, 128, 128)),
    # Its forward pass reads values, which the meta device has none of, so only a layer is run.
    "z-image": (lambda model: model.layers[0](empty(1, 4608, 3840), None, None, empty(1, 256)), (1, 16, 128, 128)),
    "flux": (lambda model: model(*map(empty, _FLUX_INPUTS)), (1, 16, 128, 128)),
}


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


class _FusedAttention(torch.autograd.Function):
    """Takes the memory that FlashAttention does: it keeps its inputs and output, and no matrix of scores."""

    @staticmethod
    def forward(context: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(query, key, value, output := torch.empty_like(query))
        return output

    @staticmethod
    def backward(context: Any, _: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(torch.empty_like, context.saved_tensors[:3]))


def _working_gigabytes(work: Callable[[], object]) -> float:
    def attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return _FusedAttention.apply(query, key, value)

    no_autocast = patch("torch.amp.autocast", lambda *_, **__: nullcontext())  # the meta device has none
    with patch("torch.nn.functional.scaled_dot_product_attention", attend), no_autocast, Peak() as peak:
        work()
    return peak.most / 1e9


def _sampling(preset: str) -> Sampling:
    sampling = source_of(preset).sampling
    assert sampling
    return sampling


def _training(preset: str) -> tuple[list[str], bool]:
    """A row for the code that trains, at the preset's size. Also whether Evenhand's forecast is within 2% of it."""
    with torch.device("meta"):
        pipe = build(preset)
    examples = {text: np.zeros(_WORK[preset][1], np.float32) for text in ("a man", "a woman")}
    [batch] = batches(examples, {photo("doctor"): dict.fromkeys(examples, 0.5)}, [0.0], 0)
    embeddings = Embeddings(*(shape and torch.zeros(shape) for shape in _EMBEDDINGS[preset]))

    def step() -> None:
        start = untrained(denoiser_of(pipe))
        weights = {name: empty(each.shape, device="meta", requires_grad=True) for name, each in start.items()}
        _adams = [torch.empty_like(each) for each in weights.values() for _ in range(_ADAMS_COPIES)]
        add_gradients(pipe, weights, batch, defaultdict(lambda: embeddings), _sampling(preset))

    weights, working = gigabytes_of(pipe.components), _working_gigabytes(step)
    denoiser, whole = weights.get("unet") or weights["transformer"], sum(weights.values())
    known = COUNTED[type(pipe).__name__]
    is_known = preset == "turbo" or np.allclose(known[:3], (denoiser / 2, whole / 2, working), rtol=0.02)
    return [preset, f"{working:.2f}", f"{whole + working:.1f}", f"{denoiser + working:.1f}"], is_known


def _counted(preset: str) -> list[str]:
    with torch.device("meta"), in_half_precision(preset), torch.no_grad():
        pipe, (denoise, latents) = build(preset), _WORK[preset]
        if preset == "sdxl":
            pipe.vae.float()  # it decodes in full precision
        denoising = _working_gigabytes(lambda: denoise(denoiser_of(pipe)))
        decoding = _working_gigabytes(lambda: pipe.vae.decode(empty(latents, dtype=pipe.vae.dtype)))
    weights = gigabytes_of(pipe.components)
    whole = sum(weights.values()) + max(denoising, decoding)
    by_part = max(
        weights.get("unet", weights.get("transformer", 0)) + denoising, weights["vae"] + decoding, *weights.values()
    )
    figures = sum(weights.values()), whole, by_part
    return [preset, *(f"{each:.1f}" for each in figures), placement_for(weights, _FREE_ON_A_SMALL_CARD)]


def _measured(preset: str) -> list[str]:
    """PyTorch's own peak for one image, and then how the preset's batch is drawn with most of the card taken."""
    release_memory()
    with _CARD:
        pipe = build(preset)
    pipe.set_progress_bar_config(disable=True)
    pipe.vae.enable_slicing()
    sampling, peaks = _sampling(preset)._replace(steps=2), []
    for placement in ("whole", "one part at a time"):
        place(pipe, placement, _CARD)
        release_memory()
        torch.cuda.reset_peak_memory_stats()
        Generator(pipe).draw(plain_specs(photo("doctor"), 0, 1), sampling)
        peaks.append(f"{torch.cuda.max_memory_allocated() / 1e9:.1f}")
    pipe.remove_all_hooks()
    pipe.to("cpu", silence_dtype_warnings=True)
    release_memory()
    _taken = empty(int((free_gigabytes_on(_CARD) - _FREE_ON_A_SMALL_CARD) * 1e9), dtype=torch.uint8, device=_CARD)
    generator = Generator(pipe, device=_CARD)
    generator.draw(plain_specs(photo("doctor"), 0, sampling.batch), sampling)
    return [preset, *peaks, f"{generator.placement}, {min(sampling.batch, generator.fits_in_memory)} at once"]


def main() -> None:
    header = ["Peak, whole", "Peak, one part at a time", "On an 8 GB card"]
    show(["Preset", "Weights, GB", *header], [_counted(preset) for preset in ARCHITECTURES])
    rows, are_known = zip(*map(_training, ARCHITECTURES), strict=True)
    show(["Training a LoRA", "Working memory, GB", "Peak, whole", "Peak, the denoiser alone"], rows)
    if torch.cuda.is_available():
        print(f"Measured on an {torch.cuda.get_device_name()}:")
        show(["Preset", *header], [_measured(preset) for preset in ARCHITECTURES])
    if not all(are_known):
        sys.exit("COUNTED in core/sources/diffusers/training_memory.py differs from these figures.")


if __name__ == "__main__":
    main()
