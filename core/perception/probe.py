"""Correct a labeller's scores with human labels: a cross-fitted logistic regression that starts from those scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

FOLDS = 10
_LEAST_CHANCE = 1e-3
# Prior variances. The captions' own scores are few and to the point, so they are corrected first.
_BIAS, _EVIDENCE, _SHARPNESS = 0.1, 1.0, 0.02
_EMBEDDING = (0.2, 3.0, 30.0)
_CONVINCING = 3.0  # the log Bayes factor for which the embeddings are given more freedom


@threadpool_limits.wrap(limits=1)  # The problems are so small that threads only wait for each other.
def cross_fit(
    start: np.ndarray, evidence: np.ndarray, embeddings: np.ndarray, truths: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Each image's probability of each class, from a probe that never saw the image.

    `start` holds the probabilities before any label, and `evidence` the scores behind them. `truths` are class
    numbers, or -1. Unlabelled images are dealt into the folds too, so that the probe errs alike on both kinds and a
    blind sample measures its errors fairly.
    """
    known = truths >= 0
    order = np.lexsort((np.random.default_rng(seed).random(len(truths)), ~known))
    folds = np.empty(len(truths), dtype=int)
    folds[order] = np.arange(len(truths)) % FOLDS
    offsets = np.log(start + _LEAST_CHANCE)
    features = np.c_[np.ones(len(truths), np.float32), _standardised(evidence), _standardised(embeddings)]

    def held_out(variance: float, rows: np.ndarray) -> np.ndarray:
        scales = np.sqrt(np.r_[_BIAS, [_EVIDENCE] * evidence.shape[1], [variance] * embeddings.shape[1]])
        scores = np.zeros_like(offsets)
        for fold in np.unique(folds[rows]):
            train, test = known & (folds != fold), rows & (folds == fold)
            sharpness, weights = _fit(offsets[train], features[train] * scales, truths[train])
            scores[test] = sharpness * offsets[test] + features[test] @ (weights * scales[:, None]).astype(np.float32)
        return log_softmax(scores, axis=1)

    # The embeddings can learn anything, but with few labels they mostly learn noise. So they must earn their freedom.
    choices = _EMBEDDING if evidence.size else _EMBEDDING[-1:]
    fits = [held_out(variance, known)[known, truths[known]].sum() for variance in choices]
    best = int(np.argmax(fits - _CONVINCING * np.arange(len(choices))))
    return np.exp(held_out(choices[best], np.ones(len(truths), dtype=bool)))


def _fit(offsets: np.ndarray, features: np.ndarray, truths: np.ndarray) -> tuple[float, np.ndarray]:
    """The likeliest factor for the offsets, and weights for the features, under standard normal priors."""
    answers, spread = np.eye(offsets.shape[1])[truths], np.sqrt(_SHARPNESS)

    def unpacked(values: np.ndarray) -> tuple[float, np.ndarray]:
        return 1 + spread * values[0], values[1:].reshape(features.shape[1], offsets.shape[1])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, weights = unpacked(values)
        log_chances = log_softmax(sharpness * offsets + features @ weights, axis=1)
        misses = np.exp(log_chances) - answers
        gradient = np.r_[spread * (misses * offsets).sum(), (features.T @ misses).ravel()]
        return values @ values / 2 - (log_chances * answers).sum(), gradient + values

    first = np.zeros(1 + features.shape[1] * offsets.shape[1])
    return unpacked(minimize(loss, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-5}).x)


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Centred, and scaled together so that a row's mean squared length is 1."""
    centred = columns.astype(np.float32) - columns.mean(axis=0, dtype=np.float32)
    return centred / (np.sqrt(np.square(centred).sum() / len(centred)) or 1)
