"""Pipelines that run on this computer, and the steering of their noise, embeddings and weights."""

from evenhand.core.sources.diffusers import source  # noqa: F401  (importing registers it)
