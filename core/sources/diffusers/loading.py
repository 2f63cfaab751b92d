"""Load a diffusers pipeline from a Hub id, a folder or a single file, in the precision that suits it."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import diffusers
import torch
from diffusers import DiffusionPipeline
from diffusers.loaders.single_file_utils import (
    SingleFileComponentError,
    fetch_diffusers_config,
    load_single_file_checkpoint,
)
from diffusers.utils.logging import disable_progress_bar
from huggingface_hub import list_repo_files, try_to_load_from_cache

from evenhand.core.errors import BadInput, loading
from evenhand.core.runtime.devices import device_for
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.runtime.weights import count_weights, stored_dtype
from evenhand.core.sources.diffusers.checkpoints import INDEX_FILE, is_single_file, scaled
from evenhand.core.sources.diffusers.precision import Precision, choose_precision, fingerprints, make_compact

_DENOISERS = ("unet", "transformer")
_SMALL_IMAGE = 256


class Loaded(NamedTuple):
    """A pipeline, and the fingerprints by which its weights are known."""

    pipe: Any
    fingerprints: tuple[str, ...]


def load_pipeline(name: str, loras: Sequence[str] = (), base: str | None = None) -> Loaded:
    """It is left in main memory. `base` is the pipeline whose settings and other parts go with a single file."""
    device = device_for(name)
    disable_progress_bar()
    with loading(name):
        pipe, precision = _from_single_file(name, base, device) if is_single_file(name) else _from_folder(name, device)
        if "prompt" not in inspect.signature(pipe.__call__).parameters:
            raise BadInput(f"{name} is a {type(pipe).__name__}, which does not draw from a prompt.")
    for number, lora in enumerate(loras):
        _add_lora(pipe, lora, f"lora{number}")
    if loras:
        pipe.set_adapters([f"lora{n}" for n in range(len(loras))], [scaled(lora)[1] for lora in loras])
    pipe.set_progress_bar_config(disable=True)
    loaded = Loaded(pipe, fingerprints(pipe, precision.half))
    if precision.compact:
        make_compact(pipe, precision.half)
    _make_lean(pipe, device)
    return loaded


def _add_lora(pipe: Any, lora: str, adapter: str) -> None:
    name = scaled(lora)[0]
    with loading(name, "A LoRA must be made for the same kind of model."):
        file = Path(name)
        where = {"weight_name": file.name} if file.is_file() else {}
        pipe.load_lora_weights(str(file.parent) if where else name, adapter_name=adapter, **where)
        # diffusers only warns about a file in which it finds nothing to load.
        if not any(adapter in names for names in pipe.get_list_adapters().values()):
            raise ValueError("it holds no weights that fit this model")


def _from_folder(name: str, device: torch.device) -> tuple[Any, Precision]:
    source = pipeline_source(name)
    variant = _variant(source)
    folder = Path(source if Path(source).is_dir() else DiffusionPipeline.download(source, variant=variant))
    files = (file for part in _DENOISERS for file in sorted(folder.glob(f"{part}/*.safetensors")))
    stored = next((stored_dtype(file) for file in files if (".fp16" in file.name) == bool(variant)), "F32")
    precision = choose_precision(device, stored, (folder / "unet").is_dir(), count_weights(str(folder)))
    pipe = DiffusionPipeline.from_pretrained(folder, dtype=precision.loaded, variant=variant)
    pipe.register_to_config(_name_or_path=source)
    return pipe, precision


def _variant(source: str) -> str | None:
    """Half-precision files halve a download. Weights that are here already are used as they are."""
    index = f"{source}/{INDEX_FILE}" if Path(source).is_dir() else try_to_load_from_cache(source, INDEX_FILE)
    here = Path(index).parent.glob("*/diffusion_pytorch_model*") if isinstance(index, str) else ()
    if names := [file.name for file in here if file.parent.name != "vae"]:
        return "fp16" if all(".fp16" in name for name in names) else None
    with suppress(Exception):  # the download itself will name the cause
        return "fp16" if any(".fp16." in name for name in list_repo_files(source)) else None
    return None


def _from_single_file(file: str, base: str | None, device: torch.device) -> tuple[Any, Precision]:
    if not Path(file).is_file():
        raise BadInput(f"There is no file {file}.")
    checkpoint = load_single_file_checkpoint(file)
    if any("lora" in name for name in checkpoint):
        raise BadInput(f"{Path(file).name} is a LoRA and not a whole model. Give it as the LoRA, with its model.")
    base = pipeline_source(base) if base else fetch_diffusers_config(checkpoint)["pretrained_model_name_or_path"]
    advice = f"{Path(file).name} takes its configuration from it. Name another model of its kind as the base model."
    with loading(base, advice):
        index = DiffusionPipeline.load_config(base)
    precision = choose_precision(device, stored_dtype(Path(file)), "unet" in index, count_weights(file))
    options = {"config": base, "dtype": precision.loaded}
    try:
        if "unet" in index:
            return getattr(diffusers, index["_class_name"]).from_single_file(file, **options), precision
        # The files of Flux, SD3 and their like hold only the transformer.
        kind = getattr(diffusers, index["transformer"][1])
        transformer = kind.from_single_file(checkpoint, subfolder="transformer", **options)
    except (NotImplementedError, SingleFileComponentError) as error:  # the first is from a tensor that was not filled
        raise BadInput(
            f"{Path(file).name} lacks some of the weights of a model like {base}. Choose a whole checkpoint, or name "
            "the model that it was made from as the base model."
        ) from error
    with loading(base, advice):
        return DiffusionPipeline.from_pretrained(base, transformer=transformer, dtype=precision.loaded), precision


def _make_lean(pipe: Any, device: torch.device) -> None:
    vae = pipe.components.get("vae")
    if hasattr(vae, "enable_slicing") and default_size(pipe) > _SMALL_IMAGE:
        vae.enable_slicing()  # decoding takes more memory an image than anything else
    if device.type == "cpu":
        # oneDNN's convolutions reorder any other layout on every call.
        for part in (vae, pipe.components["unet"]) if "unet" in pipe.components else ():
            part.to(memory_format=torch.channels_last)


def denoiser_of(pipe: Any) -> Any:
    return next((pipe.components[name] for name in _DENOISERS if name in pipe.components), None)


def default_size(pipe: Any) -> int:
    """The side of the images that a pipeline draws unless it is told otherwise."""
    side = getattr(pipe, "default_sample_size", None) or getattr(
        getattr(denoiser_of(pipe), "config", 0), "sample_size", 0
    )
    return side * getattr(pipe, "vae_scale_factor", 8) if isinstance(side, int) and side else 1024


def guidance_option(pipe: Any) -> str:
    """Qwen-Image takes a `guidance_scale` and ignores it."""
    options = inspect.signature(pipe.__call__).parameters
    ignored = "true_cfg_scale" in options and options["guidance_scale"].default is None
    return "true_cfg_scale" if ignored else "guidance_scale"
