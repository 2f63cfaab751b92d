"""Have a real ComfyUI place each family's LoRA in a model of full size: python -m benchmarks.comfyui_names FOLDER

FOLDER holds ComfyUI's main.py. The models have no weights, so this checks names and shapes and draws nothing. The exit
status is 1 if a layer is not placed.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import torch
import typer
from safetensors.numpy import save_file

from benchmarks.architectures import build
from benchmarks.common import show
from evenhand.core.sources.diffusers.loading import denoiser_of
from evenhand.core.sources.diffusers.lora import copy_with_comfyui_names, untrained

# Run by ComfyUI's interpreter. It prints how many of a LoRA's layers meet a weight, or part of one, of their shape.
_PLACE = """
import json, sys, torch
import comfy.cli_args
comfy.cli_args.args.cpu = True
import comfy.model_management, comfy.sd, comfy.utils
comfy.model_management.unet_offload_device = lambda: torch.device("meta")
for stem in sys.argv[1:]:
    with torch.device("meta"):
        shapes = json.load(open(stem + ".json"))
        model = comfy.sd.load_diffusion_model_state_dict({name: torch.empty(shape) for name, shape in shapes.items()})
    lora = comfy.utils.load_torch_file(stem + ".safetensors")
    patched, weights, placed = comfy.sd.load_lora_for_models(model, None, lora, 1, 0)[0], model.model.state_dict(), 0
    for name, patches in patched.patches.items():
        for _, adapter, _, part, _ in patches:
            up, down = adapter.weights[:2]
            placed += (weights[name].narrow(*part) if part else weights[name]).shape == (len(up), down.shape[1])
    print(placed)
"""


def _write(preset: str, stem: Path) -> int:
    """Save the denoiser's shapes, and its LoRA as Evenhand exports it. Returns the number of the LoRA's layers."""
    with torch.device("meta"):
        denoiser = denoiser_of(build(preset))
    stem.with_suffix(".json").write_text(json.dumps({name: w.shape for name, w in denoiser.state_dict().items()}))
    save_file(weights := untrained(denoiser), stem.with_suffix(".own"))
    copy_with_comfyui_names(stem.with_suffix(".own"), stem.with_suffix(".safetensors"))
    return len(weights) // 2


def main(
    folder: Path,
    presets: Annotated[list[str] | None, typer.Argument(help="By default those that ComfyUI 0.3.64 runs.")] = None,
    python: Annotated[str, typer.Option(help="The interpreter that runs ComfyUI.")] = sys.executable,
    packages: Annotated[Path | None, typer.Option(help="A folder of further packages that ComfyUI needs.")] = None,
) -> None:
    presets = presets or ["sd15", "sdxl", "sd3", "flux"]
    with TemporaryDirectory() as temporary:
        stems = [Path(temporary, preset) for preset in presets]
        layers = list(map(_write, presets, stems))
        environment = os.environ | {"PYTHONPATH": str(packages.resolve() if packages else "")}
        printed = subprocess.check_output([python, "-c", _PLACE, *stems], cwd=folder, env=environment, text=True)
    placed = list(map(int, printed.split()[-len(presets) :]))
    show(["Preset", "Layers", "Placed"], [list(map(str, row)) for row in zip(presets, layers, placed, strict=True)])
    raise typer.Exit(int(placed != layers))


if __name__ == "__main__":
    typer.run(main)
