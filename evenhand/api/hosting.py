"""What a program needs in order to host Evenhand: the device, loading models ahead, raters' links, and stopping."""

import logging
import os
import platform
import sys
import threading
import time
from collections.abc import Callable
from importlib import metadata
from itertools import islice
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from evenhand.api.evenhand import Evenhand
from evenhand.api.live import delete_expired
from evenhand.api.raters import ADDRESS_FILE, RATER_PORT, rater_address
from evenhand.core.errors import ModelUnavailable
from evenhand.core.files import write_whole
from evenhand.core.limits import UPLOAD_BYTES
from evenhand.core.perception.handles import Encoder, ObjectFinder, PeopleFinder
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.runtime.hardware import Hardware, likely_hardware, without_kernels
from evenhand.core.runtime.names import DETR, KOSMOS, READER, SIGLIP, SMOLLM, downloads_for
from evenhand.core.runtime.pool import POOL, ModelCall, PooledModel
from evenhand.core.sources.base import SOURCES, Source, all_presets, choose_source
from evenhand.core.sources.remote.base import RemoteSource
from evenhand.tasks.labelling import invitations
from evenhand.tasks.labelling.invitations import Deck, StaleCard

__all__ = [
    "DETR",
    "KOSMOS",
    "RATER_PORT",
    "SMOLLM",
    "UPLOAD_BYTES",
    "Deck",
    "ModelCall",
    "StaleCard",
    "announce_links",
    "checkup",
    "claim_links",
    "deck_of_link",
    "hardware",
    "has_run_jobs",
    "keep_deleting_expired",
    "preload",
    "preload_shared_models",
    "route_model_calls",
]
_SECONDS_BETWEEN_SWEEPS = 30


def hardware() -> Hardware:
    """Say where models run, and why. Until one has been loaded, that is worked out without importing torch."""
    likely = likely_hardware()
    devices = sys.modules.get("evenhand.core.runtime.devices")
    if not devices or not hasattr(devices, "has_kernels") or (device := devices.best_device().type) == likely.device:
        return likely
    if device == "cpu" and devices.torch.cuda.is_available():
        return without_kernels(likely.name)
    if device == "cpu":
        return Hardware(
            "cpu", "CPU", f"PyTorch cannot use the {likely.name}. Update its driver, and check CUDA_VISIBLE_DEVICES."
        )
    return Hardware(device, "GPU", "PyTorch found it.")


def checkup() -> dict[str, str]:
    """Return what decides whether and how fast Evenhand runs here, as text by heading. It imports torch."""
    from evenhand.core.runtime import devices

    free, found = devices.free_gigabytes_on(devices.best_device()), hardware()
    names = ("evenhand", "torch", "diffusers", "transformers", "gradio")
    needed = {model: downloads_for(model) for model in (SIGLIP, DETR, READER, SMOLLM)}
    needed |= {name: preset.downloads() for name, preset in all_presets().items()}
    return {
        "Device": found.name,
        "Why": found.why,
        "Free memory on it": f"{free:.1f} GB",
        "Default model": choose_source(None).name,
        "Models that are here": ", ".join(name for name, lacking in needed.items() if not lacking),
        "Models still to download": ", ".join(name for name, lacking in needed.items() if lacking) or "none",
        "Keys that are set": ", ".join(
            kind.key_variable
            for kind in SOURCES.values()
            if issubclass(kind, RemoteSource) and os.environ.get(kind.key_variable)
        )
        or "none",
        "Versions": ", ".join(
            [
                f"Python {platform.python_version()}",
                *(f"{n} {d.version}" for n in names for d in islice(metadata.distributions(name=n), 1)),
            ]
        ),
    }


def preload(source: Source) -> None:
    """Load an image model and its labeller's encoder now. Raises BadInput if either cannot be loaded."""
    source.load()
    Encoder(source.clip).preload()


def preload_shared_models() -> list[str]:
    """Load the prompt reader, the labeller and the object detector now. Returns the message for any that failed."""
    failures = []
    handles: list[PooledModel[Any]] = [Reader(), Encoder(SIGLIP), ObjectFinder(DETR), PeopleFinder(DETR)]
    for handle in handles:
        try:
            handle.preload()
        except ModelUnavailable as error:
            failures.append(str(error))
    return failures


def route_model_calls(runner: Callable[[ModelCall], Any]) -> None:
    """Have every call into a model made by `runner`, which must return what the call's `run` does.

    The practice models then stay on the CPU. Call this before any model is loaded.
    """
    POOL.runner, POOL.practice_on_the_cpu = runner, True


def keep_deleting_expired(evenhand: Evenhand) -> None:
    """Delete a gateway's sampled images as their time comes, in the background, even while nobody is looking."""

    def sweep() -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_SWEEPS)
            try:
                delete_expired(evenhand._backend)
            except Exception:
                logging.getLogger(__name__).exception("Deleting an expired sample failed")

    threading.Thread(target=sweep, daemon=True).start()


def claim_links(evenhand: Evenhand) -> BaseFileLock | None:
    """Take the lock that lets one process serve a workspace's links. None if another has it, or if it is read-only."""
    if evenhand._workspace.read_only:
        return None
    lock = FileLock(evenhand.home / "locks" / "links.lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    return lock


def announce_links(evenhand: Evenhand, address: str) -> str:
    """Note where links are served, for any process that makes one, and return what they will begin with."""
    write_whole(evenhand.home / ADDRESS_FILE, address)
    return rater_address(evenhand._workspace)


def deck_of_link(evenhand: Evenhand, token: str) -> Deck | None:
    """Return all that a rater's link opens, or None if it was revoked or never made."""
    return invitations.deck_of_link(evenhand._workspace, token)


def has_run_jobs() -> bool:
    """Whether this process is a worker, whose threads Python would wait for on the way out."""
    worker = sys.modules.get("evenhand.jobs.worker")
    return bool(worker and worker.Worker.current)
