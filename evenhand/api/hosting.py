"""What a program needs in order to host Evenhand: the device, loading models ahead of time, and stopping."""

import sys
from collections.abc import Callable
from typing import Any

from evenhand.core.errors import ModelUnavailable
from evenhand.core.limits import UPLOAD_BYTES
from evenhand.core.models.names import DETR, KOSMOS, SIGLIP, SMOLLM, likely_device
from evenhand.core.models.pool import POOL, ModelCall, PooledModel
from evenhand.core.perception.models import Encoder, ObjectFinder, PeopleFinder
from evenhand.core.rewriting.models import Adapter
from evenhand.core.sources.base import Source

__all__ = [
    "DETR",
    "KOSMOS",
    "SMOLLM",
    "UPLOAD_BYTES",
    "ModelCall",
    "device",
    "has_run_jobs",
    "preload",
    "preload_shared_models",
    "route_model_calls",
]
_DEVICES = {"cuda": "NVIDIA GPU", "mps": "Apple GPU", "cpu": "CPU"}


def device() -> str:
    """Say where models run. Until one has been loaded this is a guess, which spares importing torch."""
    if best := getattr(sys.modules.get("evenhand.core.models.devices"), "best_device", None):
        return _DEVICES[best().type]
    return _DEVICES[likely_device()]


def preload(source: Source) -> None:
    """Load an image model and its labeller's encoder now. Raises BadInput if either cannot be loaded."""
    source.load()
    Encoder(source.clip).preload()


def preload_shared_models() -> list[str]:
    """Load the prompt reader, the labeller and the object detector now. Returns the message for any that failed."""
    failures = []
    handles: list[PooledModel[Any]] = [Adapter.at(), Encoder(SIGLIP), ObjectFinder(DETR), PeopleFinder(DETR)]
    for handle in handles:
        try:
            handle.preload()
        except ModelUnavailable as error:
            failures.append(str(error))
    return failures


def route_model_calls(runner: Callable[[ModelCall], Any]) -> None:
    """Have every call into a model made by `runner`, which must return what the call's `run` does."""
    POOL.runner = runner


def has_run_jobs() -> bool:
    """Whether this process is a worker, whose threads Python would wait for on the way out."""
    worker = sys.modules.get("evenhand.jobs.worker")
    return bool(worker and worker.Worker.current)
