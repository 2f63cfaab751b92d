"""Prompt-embedding projection (Chuang et al., 2023)."""

import numpy as np

from evenhand.core.vectors import unit

STRENGTH = 500.0


def projection_matrix(ones: np.ndarray, others: np.ndarray, strength: float = STRENGTH) -> np.ndarray:
    """P = (I + λM)⁻¹, where M is the mean of d dᵀ over the differences d of unit-length pairs."""
    differences = unit(ones.astype(float)) - unit(others.astype(float))
    mean = differences.T @ differences / len(differences)
    return np.linalg.inv(np.eye(len(mean)) + strength * mean)
