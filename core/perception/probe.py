"""The learned labeller: logistic regression on image embeddings, cross-fitted."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from evenhand.core.perception.labels import NOBODY, UNCLEAR, Label
from evenhand.core.targets.attributes import Attribute

FOLDS = 10
LABELS_PER_GROUP = 3
_REGULARISATION = 10.0
_REFERENCE_IMAGES = 1000


def can_learn(attribute: Attribute, truths: Sequence[str | None]) -> bool:
    counts = Counter(truths)
    return sum(counts[name] >= LABELS_PER_GROUP for name in attribute.names) >= 2


@threadpool_limits.wrap(limits=1)  # The problems are so small that threads only wait for each other.
def cross_fit(embeddings: np.ndarray, truths: Sequence[str | None], attribute: Attribute, seed: int = 0) -> list[Label]:
    """Label every image with a probe that never saw it.

    Unlabelled images are dealt into the folds too, so the probe errs alike on both kinds. Prediction-powered
    inference depends on that.
    """
    known = np.array([truth is not None for truth in truths])
    answers = np.array([truth or "" for truth in truths])
    order = np.lexsort((np.random.default_rng(seed).random(len(truths)), ~known))
    folds = np.empty(len(truths), dtype=int)
    folds[order] = np.arange(len(truths)) % FOLDS
    centred = embeddings - embeddings.mean(axis=0)
    centred /= np.sqrt(np.square(centred).sum(axis=1).mean()) or 1
    classes = np.unique(answers[known])
    chances = np.zeros((len(truths), len(classes)))
    for fold in np.unique(folds):
        train, test = known & (folds != fold), folds == fold
        present = np.searchsorted(classes, np.unique(answers[train]))
        if len(present) == 1:
            chances[test, present[0]] = 1
        else:
            probe = LogisticRegression(C=_REGULARISATION, max_iter=300).fit(centred[train], answers[train])
            chances[np.ix_(test, present)] = probe.predict_proba(centred[test])
    is_group = np.isin(classes, attribute.names)
    shows_a_group = chances[:, is_group].sum(axis=1) > 1 / 3
    values = classes[np.where(shows_a_group, (chances * is_group).argmax(1), chances.argmax(1))].astype(object)
    if attribute.about_people:
        strange = _unlike_any_person(embeddings, known & ~np.isin(answers, NOBODY), folds)
        values[strange & ~np.isin(values, NOBODY)] = UNCLEAR
    names, rows = classes[is_group].tolist(), chances[:, is_group].round(4).tolist()
    return [Label(str(value), dict(zip(names, row, strict=True))) for value, row in zip(values, rows, strict=True)]


def _unlike_any_person(embeddings: np.ndarray, people: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """A probe that has seen only people would give a landscape a gender, so it abstains far from what it knows."""
    reference = np.flatnonzero(people)[:_REFERENCE_IMAGES]
    nearest = np.zeros(len(embeddings))
    for fold in np.unique(folds):
        others = embeddings[reference[folds[reference] != fold]]
        nearest[folds == fold] = (embeddings[folds == fold] @ others.T).max(axis=1, initial=-1)
    return nearest < 0.6 * np.quantile(nearest[reference], 0.1)
