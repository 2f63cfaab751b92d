"""Measure who a text-to-image model depicts, steer it, and check the images."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.api import Comparison, Evenhand, ImageFilter, Job, Reading, Report, Role, Run, Study
    from evenhand.core.errors import BadInput, InternalError, NeedsAnswers, NeedsLabels
    from evenhand.dossier.sealing import verify
    from evenhand.gateway.rollout import roll_out
    from evenhand.gateway.server import Gateway
    from evenhand.recipe import Recipe

__all__ = [
    "BadInput",
    "Comparison",
    "Evenhand",
    "Gateway",
    "ImageFilter",
    "InternalError",
    "Job",
    "NeedsAnswers",
    "NeedsLabels",
    "Reading",
    "Recipe",
    "Report",
    "Role",
    "Run",
    "Study",
    "roll_out",
    "verify",
]
_WITHOUT_A_DATABASE = {
    "BadInput": "core.errors",
    "Gateway": "gateway.server",
    "InternalError": "core.errors",
    "NeedsAnswers": "core.errors",
    "NeedsLabels": "core.errors",
    "Recipe": "recipe",
    "roll_out": "gateway.rollout",
    "verify": "dossier.sealing",
}

# Installed, core/, storage/, ui/ and assets/ are inside this package. In a checkout they are beside it.
if not (Path(__file__).parent / "core").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Nothing but model downloads leaves the machine.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")


def __getattr__(name: str) -> Any:
    """Imported on first use, so that a program which only loads a recipe never imports the database."""
    if name not in __all__:
        raise AttributeError(f"module 'evenhand' has no attribute '{name}'")
    return getattr(import_module(f"evenhand.{_WITHOUT_A_DATABASE.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
