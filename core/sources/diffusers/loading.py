"""Load a diffusers pipeline from a Hub id, a folder or a single file, in the precision that suits it."""

import hashlib
import inspect
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers import DiffusionPipeline
from diffusers.loaders.single_file_utils import fetch_diffusers_config, load_single_file_checkpoint
from diffusers.utils.logging import disable_progress_bar
from huggingface_hub import list_repo_files, try_to_load_from_cache
from safetensors import safe_open

from evenhand.core.errors import BadInput, loading
from evenhand.core.runtime.devices import device_for, free_gigabytes_on
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.diffusers.checkpoints import INDEX_FILE, Settings, is_single_file, scaled

_DENOISERS = ("unet", "transformer")
_SMALL_IMAGE = 256


def load_pipeline(name: str, loras: Sequence[str] = (), base: str | None = None) -> Any:
    """It is left in main memory. `base` is the pipeline whose settings and other parts go with a single file."""
    device = device_for(name)
    disable_progress_bar()
    with loading(name):
        pipe = _from_single_file(name, base, device) if is_single_file(name) else _from_folder(name, device)
        if "prompt" not in inspect.signature(pipe.__call__).parameters:
            raise BadInput(f"{name} is a {type(pipe).__name__}, which does not draw from a prompt.")
    for number, lora in enumerate(loras):
        _add_lora(pipe, lora, f"lora{number}")
    if loras:
        pipe.set_adapters([f"lora{n}" for n in range(len(loras))], [scaled(lora)[1] for lora in loras])
    pipe.set_progress_bar_config(disable=True)
    _make_lean(pipe, device)
    return pipe


def _add_lora(pipe: Any, lora: str, adapter: str) -> None:
    name = scaled(lora)[0]
    with loading(name, "A LoRA must be made for the same kind of model."):
        file = Path(name)
        where = {"weight_name": file.name} if file.is_file() else {}
        pipe.load_lora_weights(str(file.parent) if where else name, adapter_name=adapter, **where)
        # diffusers only warns about a file in which it finds nothing to load.
        if not any(adapter in names for names in pipe.get_list_adapters().values()):
            raise ValueError("it holds no weights that fit this model")


def _from_folder(name: str, device: torch.device) -> Any:
    source = pipeline_source(name)
    variant = _variant(source)
    folder = Path(source if Path(source).is_dir() else DiffusionPipeline.download(source, variant=variant))
    files = [file for file in folder.glob("*/*.safetensors") if (".fp16" in file.name) == bool(variant)]
    denoiser = next((file for file in files if file.parent.name in _DENOISERS), None)
    dtype = choose_dtype(device, _stored_dtype(denoiser), (folder / "unet").is_dir(), _gigabytes(files, denoiser))
    pipe = DiffusionPipeline.from_pretrained(folder, dtype=dtype, variant=variant)
    pipe.register_to_config(_name_or_path=source)
    return pipe


def _variant(source: str) -> str | None:
    """Half-precision files halve a download. Weights that are here already are used as they are."""
    index = f"{source}/{INDEX_FILE}" if Path(source).is_dir() else try_to_load_from_cache(source, INDEX_FILE)
    here = Path(index).parent.glob("*/diffusion_pytorch_model*") if isinstance(index, str) else ()
    if names := [file.name for file in here if file.parent.name != "vae"]:
        return "fp16" if all(".fp16" in name for name in names) else None
    with suppress(Exception):  # the download itself will name the cause
        return "fp16" if any(".fp16." in name for name in list_repo_files(source)) else None
    return None


def _from_single_file(file: str, base: str | None, device: torch.device) -> Any:
    if not Path(file).is_file():
        raise BadInput(f"There is no file {file}.")
    checkpoint = load_single_file_checkpoint(file)
    if any("lora" in name for name in checkpoint):
        raise BadInput(f"{Path(file).name} is a LoRA and not a whole model. Give it as the LoRA, with its model.")
    base = pipeline_source(base) if base else fetch_diffusers_config(checkpoint)["pretrained_model_name_or_path"]
    index = DiffusionPipeline.load_config(base)
    dtype = choose_dtype(device, _stored_dtype(Path(file)), "unet" in index, _gigabytes([Path(file)], Path(file)))
    if "unet" in index:
        return getattr(diffusers, index["_class_name"]).from_single_file(file, config=base, dtype=dtype)
    # The files of Flux, SD3 and their like hold only the transformer.
    kind = getattr(diffusers, index["transformer"][1])
    transformer = kind.from_single_file(checkpoint, config=base, subfolder="transformer", dtype=dtype)
    return DiffusionPipeline.from_pretrained(base, transformer=transformer, dtype=dtype)


def _stored_dtype(file: Path | None) -> str:
    """As safetensors names it, of the largest part of the file's weights."""
    if not file:
        return "F32"
    with safe_open(file, "pt") as tensors:
        kinds = [tensors.get_slice(name).get_dtype() for name in tensors.keys()]  # noqa: SIM118
    return max(set(kinds), key=kinds.count)


def _gigabytes(files: Sequence[Path], denoiser: Path | None) -> float:
    """In float32."""
    return sum(file.stat().st_size for file in files) / 1e9 * (1 if _stored_dtype(denoiser) == "F32" else 2)


def choose_dtype(device: torch.device, stored: str, has_unet: bool, gigabytes: float) -> torch.dtype:
    """Transformers that were trained in bfloat16 overflow in float16. A CPU is fastest in float32, if that fits."""
    if device.type == "cpu":
        return torch.float32 if gigabytes < 0.8 * free_gigabytes_on(device) else torch.bfloat16
    return torch.float16 if has_unet and stored != "BF16" else torch.bfloat16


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


def own_settings(pipe: Any) -> Settings:
    """A distilled model's, where its configuration gives it away, and otherwise the pipeline's defaults."""
    config, scheduler = getattr(denoiser_of(pipe), "config", {}), type(pipe.scheduler).__name__
    if config.get("time_cond_proj_dim"):
        return Settings(4, 8.0, "a latent consistency model's")
    if scheduler in ("LCMScheduler", "TCDScheduler"):
        return Settings(4, 1.0, f"those that suit its {scheduler}")
    if type(pipe).__name__ == "FluxPipeline" and not config.get("guidance_embeds"):
        return Settings(4, 0.0, "those of FLUX.1 schnell, which it resembles")
    if scheduler.startswith("Euler") and pipe.scheduler.config.get("timestep_spacing") == "trailing":
        return Settings(4, 0.0, "those of a turbo model, which its scheduler suggests", sure=False)
    defaults = {name: given.default for name, given in inspect.signature(pipe.__call__).parameters.items()}
    guidance = defaults.get(guidance_option(pipe)) or 0.0
    return Settings(
        defaults.get("num_inference_steps") or 30, guidance, f"{type(pipe).__name__}'s defaults", sure=False
    )


def guidance_option(pipe: Any) -> str:
    """Qwen-Image takes a `guidance_scale` and ignores it."""
    options = inspect.signature(pipe.__call__).parameters
    ignored = "true_cfg_scale" in options and options["guidance_scale"].default is None
    return "true_cfg_scale" if ignored else "guidance_scale"


def fingerprint(pipe: Any) -> str:
    """A digest of a pipeline's scheduler, any LoRA scales, and a sample of every weight tensor.

    Training moves every value of a tensor, so a few of each tell checkpoints apart. They are rounded to half precision,
    so that one checkpoint has one fingerprint on a CPU and on a GPU.
    """
    digest = hashlib.sha256(type(pipe.scheduler).__name__.encode())
    for _, part in sorted(pipe.components.items()):
        if isinstance(part, torch.nn.Module):
            loras = [layer for layer in part.modules() if hasattr(layer, "lora_A")]
            digest.update(repr([(x.scaling, x.active_adapters, x.disable_adapters) for x in loras]).encode())
            for weights in filter(lambda weights: not weights.is_meta, part.parameters()):
                values = weights.detach().reshape(-1)
                digest.update(values[:: max(1, len(values) // 16)].half().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
