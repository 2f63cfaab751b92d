"""Distances between embeddings."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def kernel_distance(ones: np.ndarray, others: np.ndarray) -> float:
    """Unbiased squared MMD with KID's cubic kernel, on unit vectors. Zero: both sets come from one distribution."""

    def within(vectors: np.ndarray) -> float:
        kernel = (vectors @ vectors.T + 1) ** 3
        return float((kernel.sum() - kernel.trace()) / (len(vectors) * (len(vectors) - 1)))

    return within(ones) + within(others) - 2 * float(((ones @ others.T + 1) ** 3).mean())
