"""A custom node for `benchmarks.comfyui`: it fetches an avatar from the tests' stand-in.

Random weights draw nobody, so this gives a real ComfyUI images whose verdict is known. It runs inside ComfyUI, which
need not have Evenhand.
"""

import io
import json
from typing import Any
from urllib.request import urlopen


class Avatar:
    RETURN_TYPES, FUNCTION = ("IMAGE",), "draw"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"text": ("STRING", {}), "seed": ("INT", {"max": 2**63}), "url": ("STRING", {})}}

    def draw(self, text: str, seed: int, url: str) -> tuple[Any]:
        import numpy as np
        import torch
        from PIL import Image

        with urlopen(url, json.dumps({"inputs": text, "parameters": {"seed": seed}}).encode()) as reply:
            pixels = np.array(Image.open(io.BytesIO(reply.read())))
        return (torch.from_numpy(pixels)[None] / 255,)


NODE_CLASS_MAPPINGS = {"EvenhandAvatar": Avatar}
