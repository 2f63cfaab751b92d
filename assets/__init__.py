"""Presets, training prompts, the shipped adapter, the practice models, CSS and JS."""

from pathlib import Path

ASSETS = Path(__file__).parent
