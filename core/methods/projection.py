"""Prompt-embedding projection (Chuang et al., 2023), which has no target."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from evenhand.core.methods.base import Files, Method
from evenhand.core.plan import ImageSpec, Steering
from evenhand.core.prompts.contrasts import contrasts_for, prompt_pairs
from evenhand.core.sources.features import Feature
from evenhand.core.sources.hooks import Embeddings, Hook, Model
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Cell
from evenhand.core.vectors import unit

if TYPE_CHECKING:
    from torch import Tensor

STRENGTH = 500.0


class Projection(Method):
    """Asks for no group, and projects the differences between groups out of every prompt's embedding."""

    method: str = "projection"
    title = "Remove the groups from the embedding (a baseline, not a fix)"
    advice = (
        "The baseline of the Latent Directions paper, from Chuang et al. It ignores your shares, can make a bias "
        "worse, and mends neither practice model."
    )
    after = "After projection"
    place = 50

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"embeddings"})

    def steering(self, policy: Policy, prompt: ParsedPrompt, cell: Cell) -> Steering:
        return projecting(prompt)

    def hooks(self, policy: Policy, files: Files) -> list[Hook]:
        return [ProjectEmbeddings()]


def projecting(prompt: ParsedPrompt) -> Steering:
    """For each open attribute, the prompts that differ only in its group. The projection is fitted on them."""
    contrasts = contrasts_for(prompt.text, map(prompt.target.attribute, prompt.open))
    return {"contrasts": list(map(list, contrasts))} if contrasts else {}


class ProjectEmbeddings(Hook):
    """Multiplies every token state by the projection. Each text encoder has its own, and so has the pooled vector."""

    def embeddings(self, embeddings: Embeddings, spec: ImageSpec, model: Model) -> Embeddings:
        import torch

        if not (contrasts := tuple(map(tuple, spec.steering.get("contrasts", ())))):
            return embeddings
        matrices = list(model.cached(("projection", contrasts), lambda: _fit(model, contrasts)))
        pooled = None if embeddings.pooled is None else embeddings.pooled @ matrices.pop()
        by_encoder = embeddings.tokens.split([len(matrix) for matrix in matrices], dim=1)
        tokens = torch.cat([states @ matrix for states, matrix in zip(by_encoder, matrices, strict=True)], dim=1)
        return embeddings._replace(tokens=tokens, pooled=pooled)


def _fit(model: Model, contrasts: Sequence[Sequence[str]]) -> list["Tensor"]:
    """A matrix for each of a prompt's summaries."""
    import torch

    sides = zip(*prompt_pairs(contrasts), strict=True)
    ones, others = (map(np.stack, zip(*map(model.summaries, side), strict=True)) for side in sides)
    return [torch.tensor(matrix, dtype=torch.float32) for matrix in map(projection_matrix, ones, others)]


def projection_matrix(ones: np.ndarray, others: np.ndarray, strength: float = STRENGTH) -> np.ndarray:
    """P = (I + λM)⁻¹, where M is the mean of d dᵀ over the differences d of unit-length pairs."""
    differences = unit(ones.astype(float)) - unit(others.astype(float))
    mean = differences.T @ differences / len(differences)
    return np.linalg.inv(np.eye(len(mean)) + strength * mean)
