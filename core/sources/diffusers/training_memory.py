"""How much memory it takes to train a LoRA, worked out without importing torch or downloading the model."""

from typing import Any, NamedTuple

from evenhand.core.runtime.hardware import likely_device, likely_gigabytes
from evenhand.core.runtime.weights import count_weights
from evenhand.core.sources.features import TrainingMemory

PIXELS_AT_ONCE = 2 * 512 * 512  # smaller examples are trained on several at a time
_HALF_PRECISION_BYTES = 2
_CUDAS_OWN_GIGABYTES = 1.0  # an allowance for its context and for gaps between allocations
_DENOISERS = ("unet", "transformer")


class Counted(NamedTuple):
    """One published model, as `python -m benchmarks.memory` counts it.

    `denoiser` and `whole` are billions of weights. `working` is the gigabytes that a step takes besides them, on images
    of this `side`.
    """

    denoiser: float
    whole: float
    working: float
    side: int


COUNTED = {
    "StableDiffusionPipeline": Counted(0.86, 1.37, 0.52, 512),
    "StableDiffusionXLPipeline": Counted(2.57, 3.47, 0.88, 1024),
    "SanaPipeline": Counted(1.60, 4.53, 0.46, 1024),
    "StableDiffusion3Pipeline": Counted(2.24, 7.91, 0.81, 1024),
    "ZImagePipeline": Counted(6.15, 10.26, 2.70, 1024),
    "FluxPipeline": Counted(11.89, 16.86, 2.74, 1024),
}
Size = tuple[int | None, int | None]  # width and height, where they are not left to the model


def memory_for_files(pipeline_class: str | None, model: str, size: Size) -> TrainingMemory:
    """For a folder or a Hub id. Until it is downloaded, it is taken to be as large as its family's counted model."""
    if not (counted := COUNTED.get(pipeline_class or "")):
        return TrainingMemory()
    if not (denoiser := count_weights(model, _DENOISERS)):
        return _scaled(counted, counted.denoiser, counted.whole, size)
    return _scaled(counted, denoiser / 1e9, count_weights(model) / 1e9, size)


def memory_for_pipeline(pipe: Any, size: Size) -> TrainingMemory:
    """For one that is loaded."""
    if not (counted := COUNTED.get(type(pipe).__name__)):
        return TrainingMemory()
    parts = {name: part for name, part in pipe.components.items() if hasattr(part, "num_parameters")}
    billions = {name: part.num_parameters() / 1e9 for name, part in parts.items()}
    return _scaled(counted, sum(billions.get(name, 0) for name in _DENOISERS), sum(billions.values()), size)


def _scaled(counted: Counted, denoiser: float, whole: float, size: Size) -> TrainingMemory:
    """Activations grow with the pixels and with a model's width, and its weights with the square of that width."""
    pixels = (size[0] or counted.side) * (size[1] or counted.side)
    working = counted.working * max(pixels, PIXELS_AT_ONCE) / max(counted.side**2, PIXELS_AT_ONCE)
    working *= (denoiser / counted.denoiser) ** 0.5
    if (device := likely_device()) == "cuda":  # the other parts wait in main memory
        held, working = denoiser, working + _CUDAS_OWN_GIGABYTES
    else:  # a CPU computes in float32
        held, working = whole, 2 * working if device == "cpu" else working
    needed = _HALF_PRECISION_BYTES * held + working
    return TrainingMemory(needed=needed, working=working, available=likely_gigabytes(), on_a_card=device == "cuda")
