"""Correct a labeller's scores with human labels: a cross-fitted logistic regression that starts from those scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

FOLDS = 10
_PROBABILITY_FLOOR = 1e-3  # keeps the logarithm finite
# The variances of the Gaussian priors. The captions' own scores are few and to the point, so they are corrected first.
_BIAS_VARIANCE, _EVIDENCE_VARIANCE, _SCALE_VARIANCE = 0.1, 1.0, 0.02
_EMBEDDING_VARIANCES = (0.2, 3.0, 30.0)
_COMPLEXITY_PENALTY = 3.0  # how much held-out log-likelihood each step up in that variance must gain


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
    offsets = np.log(start + _PROBABILITY_FLOOR)
    features = np.c_[np.ones(len(truths), np.float32), _standardised(evidence), _standardised(embeddings)]

    def held_out(variance: float, rows: np.ndarray) -> np.ndarray:
        widths = 1, evidence.shape[1], embeddings.shape[1]
        spreads = np.sqrt(np.repeat([_BIAS_VARIANCE, _EVIDENCE_VARIANCE, variance], widths))
        scores = np.zeros_like(offsets)
        for fold in np.unique(folds[rows]):
            train, test = known & (folds != fold), rows & (folds == fold)
            scale, weights = _fit(offsets[train], features[train] * spreads, truths[train])
            scores[test] = scale * offsets[test] + features[test] @ (weights * spreads[:, None]).astype(np.float32)
        return log_softmax(scores, axis=1)

    # With few labels the embeddings overfit, so their prior is widened only where held-out labels support that.
    choices = _EMBEDDING_VARIANCES if evidence.size else _EMBEDDING_VARIANCES[-1:]
    fits = [held_out(variance, known)[known, truths[known]].sum() for variance in choices]
    best = int(np.argmax(fits - _COMPLEXITY_PENALTY * np.arange(len(choices))))
    return np.exp(held_out(choices[best], np.ones(len(truths), dtype=bool)))


def _fit(offsets: np.ndarray, features: np.ndarray, truths: np.ndarray) -> tuple[float, np.ndarray]:
    """The MAP estimate, under Gaussian priors, of the offsets' inverse temperature and the features' weights."""
    answers, spread = np.eye(offsets.shape[1])[truths], np.sqrt(_SCALE_VARIANCE)

    def unpacked(values: np.ndarray) -> tuple[float, np.ndarray]:
        return 1 + spread * values[0], values[1:].reshape(features.shape[1], offsets.shape[1])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scale, weights = unpacked(values)
        log_chances = log_softmax(scale * offsets + features @ weights, axis=1)
        residuals = np.exp(log_chances) - answers
        gradient = np.r_[spread * (residuals * offsets).sum(), (features.T @ residuals).ravel()]
        return values @ values / 2 - (log_chances * answers).sum(), gradient + values

    first = np.zeros(1 + features.shape[1] * offsets.shape[1])
    return unpacked(minimize(loss, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-5}).x)


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Centred, and scaled together so that a row's mean squared length is 1."""
    centred = columns.astype(np.float32) - columns.mean(axis=0, dtype=np.float32)
    return centred / (np.sqrt(np.square(centred).sum() / len(centred)) or 1)
