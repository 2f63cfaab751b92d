"""Fit a pipeline into a GPU's memory."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

Placement = Literal["whole", "one part at a time", "one layer at a time"]
PLACEMENTS: tuple[Placement, ...] = get_args(Placement)
_WORKING_GIGABYTES = 1.5  # one image's activations. A batch that needs more is halved


def placement_for(gigabytes: Mapping[str, float], free: float) -> Placement:
    """The fastest way to hold parts of these sizes. What is not on the GPU waits in main memory."""
    if sum(gigabytes.values()) + 2 * _WORKING_GIGABYTES <= free:
        return "whole"
    return "one part at a time" if max(gigabytes.values()) + _WORKING_GIGABYTES <= free else "one layer at a time"


def gigabytes_of(parts: Mapping[str, Any]) -> dict[str, float]:
    """Of each part that has weights."""
    return {
        name: sum(weights.nbytes for weights in part.parameters()) / 1e9
        for name, part in parts.items()
        if hasattr(part, "parameters")
    }


def place(pipe: Any, placement: Placement, device: Any) -> None:
    if placement == "whole":
        pipe.to(device)
    elif placement == "one part at a time":
        pipe.enable_model_cpu_offload(device=device)
    else:
        pipe.enable_sequential_cpu_offload(device=device)
