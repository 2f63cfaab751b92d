"""Labelling's time against the bare encoder, and its memory: python -m benchmarks.labelling_cost FOLDER_OF_IMAGES"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
import typer
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from benchmarks.common import ratio, scratch, show
from evenhand.api import Evenhand
from evenhand.core import limits
from evenhand.core.progress import chunks
from evenhand.core.runtime.devices import best_device, perception_dtype
from evenhand.core.runtime.names import SIGLIP

_PROMPT = "A photo of a person"
_LARGE = (("RGB", "jpg"), ("RGB", "png"), ("RGBA", "png"), ("RGBA", "webp"))


def speed(evenhand: Evenhand, files: list[Path], dtype: torch.dtype, repeats: int) -> float:
    """The bare encoder reads the same files, in this precision."""
    folder = evenhand.home / str(dtype)
    folder.mkdir()
    for number, file in enumerate(files):
        shutil.copy(file, folder / f"{number}{file.suffix}")
    studies = [f"{dtype} {number}" for number in range(repeats + 1)]
    for study in studies:
        evenhand.import_images(folder, study, _PROMPT)
    processor = AutoImageProcessor.from_pretrained(SIGLIP)
    model = AutoModel.from_pretrained(SIGLIP, dtype=dtype).to(best_device())

    @torch.inference_mode()
    def bare() -> None:
        for _, batch in chunks(files, 16):
            pixels = processor([Image.open(file).convert("RGB") for file in batch], return_tensors="pt").pixel_values
            model.get_image_features(pixel_values=pixels.to(model.device, dtype))

    return ratio(lambda: evenhand.label(studies.pop()), bare, repeats)


def memory(evenhand: Evenhand, file: Path, mode: str, suffix: str, count: int) -> float:
    """The peak, in GB, of `evenhand label` on images of the largest size allowed."""
    folder, side = evenhand.home / f"{mode}-{suffix}", int(limits.IMAGE_PIXELS**0.5)
    folder.mkdir()
    Image.open(file).convert(mode).resize((side, side)).save(folder / f"0.{suffix}", compress_level=1, method=0)
    for number in range(1, count):  # a few bytes past the end make each file a new image
        (folder / f"{number}.{suffix}").write_bytes((folder / f"0.{suffix}").read_bytes() + bytes(number))
    evenhand.import_images(folder, folder.name, _PROMPT)
    command = [sys.executable, "-m", "evenhand", "label", "--study", folder.name, "--json"]
    process = subprocess.Popen(
        command, env=os.environ | {"EVENHAND_HOME": str(evenhand.home)}, stdout=subprocess.DEVNULL
    )
    status = Path(f"/proc/{process.pid}/status")  # a child's rusage would start from this process's own peak
    peak = 0
    while process.poll() is None:
        peak = max([peak, *(int(line.split()[1]) for line in status.read_text().splitlines() if "VmHWM" in line)])
        try:
            process.wait(0.2)
        except subprocess.TimeoutExpired:
            continue
    assert process.returncode == 0
    return peak * 1024 / 1e9


def main(folder: Path, count: int = 96, repeats: int = 3, large: int = 20) -> None:
    files = sorted(folder.rglob("*.jpg"))
    files = files[:: max(1, len(files) // count)][:count]
    with scratch() as evenhand:
        rows = [
            [f"Time, against the bare encoder in {dtype}", f"{speed(evenhand, files, dtype, repeats):.2f}"]
            for dtype in dict.fromkeys((perception_dtype(best_device()), torch.float32) if repeats else ())
        ]
        rows += [
            [
                f"Memory, {large} {mode} .{suffix} files at the size limit",
                f"{memory(evenhand, files[0], mode, suffix, large):.2f} GB",
            ]
            for mode, suffix in (_LARGE if large else ())
        ]
    show(["Measure", "Result"], rows)


if __name__ == "__main__":
    typer.run(main)
