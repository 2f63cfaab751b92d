"""The models that a rehearsal needs: the real ones where they can be had, and otherwise stand-ins."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.architectures import WITH_A_UNET, build, source_of
from benchmarks.rehearsal.original_layout import save_single_file
from evenhand.api import hosting
from evenhand.core.errors import ModelUnavailable
from evenhand.core.methods.tuned.handles import Adapter
from evenhand.core.runtime.devices import best_device
from evenhand.core.runtime.names import DETR, READER, SIGLIP, SMOLLM, snapshots_of
from evenhand.core.sources.diffusers.loading import load_pipeline
from tests import tiny

_LAYERS, _LAYERS_ON_A_CPU = 2, 1
_TOKENS_ON_A_CPU = 32  # at their own length, up to 512, padding would take most of the time
_STORED_IN_FLOAT32 = {"sana": "vae", "z-image": "transformer"}  # as their makers publish them
_SHARD = "1GB"  # so that the shallow transformers come in several files, as the real ones do


class Helpers(NamedTuple):
    """The labeller, reader and rewriter. Without their `folders` there are the practice CLIP and a tiny `adapter`."""

    folders: dict[str, Path]
    adapter: Path | None


def find_helpers(folder: Path, download: bool) -> Helpers:
    try:
        if download and not hosting.preload_shared_models():
            Adapter.at().preload()
            return Helpers({name: snapshots_of(name)[0] for name in (SIGLIP, DETR, READER, SMOLLM)}, None)
    except ModelUnavailable:
        pass
    return Helpers({}, tiny.adapter_with_shares(folder))


def fetch_real_weights(preset: str, single_file: Path) -> bool:
    """Download a preset, and return whether it could be had. A UNet is also written as a single file."""
    try:
        pipe = load_pipeline(source_of(preset).image_model).pipe
    except ModelUnavailable as error:
        print(error, flush=True)
        return False
    if preset in WITH_A_UNET:
        save_single_file(pipe, single_file)
    return True


def build_random_weights(preset: str, repository: Path, single_file: Path) -> None:
    """Write a preset's architecture as its repository is laid out. A UNet is also written as a single file."""
    with best_device():
        pipe = build(preset, _LAYERS_ON_A_CPU if best_device().type == "cpu" else _LAYERS)
    if preset in WITH_A_UNET:
        save_single_file(pipe, single_file)
        pipe.save_pretrained(repository, variant="fp16")
        return
    if best_device().type == "cpu":
        last_tokenizer = pipe.components[max(name for name in pipe.components if name.startswith("tokenizer"))]
        last_tokenizer.model_max_length = _TOKENS_ON_A_CPU
    if part := _STORED_IN_FLOAT32.get(preset):
        pipe.components[part].float()
    pipe.save_pretrained(repository, max_shard_size=_SHARD)
