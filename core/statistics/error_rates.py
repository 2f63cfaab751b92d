"""How often the labeller is wrong in each cell: from its record, the run's blind sample, and the cell's own labels.

Evidence from elsewhere is shared as a confusion table, the chance of each machine label given the truth, because
that changes little with a prompt's shares. It counts only as far as the labels nearer to hand bear it out. The
blind sample draws doubtful images more often, so each grade of doubt has cells and a table of its own.

For one cell and one wrong label, with e such errors among n blind labels of its own, the rate's posterior mean is

    (e + w * b + a) / (n + w + m)

where b is the borrowed rate, w its weight in labels, and a and m are the prior's imagined errors and labels. This is a
power prior (Ibrahim and Chen, 2000). The constants are tuned, not derived: docs/statistics.md lists them, and the
simulations in the tests check the coverage that they give.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.core.statistics.blind_sample import GRADES, SURE, risks
from evenhand.core.statistics.intervals import ratio
from evenhand.core.statistics.tally import Tally, sum_by

# The Dirichlet prior, in imagined labels per cell: ones that agree with the labeller, as many as Jeffreys's prior has,
# ones that show some other group, and ones that show no group.
_PRIOR_AGREEING, _PRIOR_OTHER_GROUP, _PRIOR_NO_GROUP = 0.5, 0.7, 0.1
_JEFFREYS = 0.5
# The most agreeing labels that the prior gains from the labeller's being right where it gave other labels.
_MOST_AGREEING_EARNED = 2.0
# A blind sample of n labels has the credibility n / (n + k) (Bühlmann, 1967), and this is k.
_LABELS_FOR_HALF_CREDIBILITY = 30
# The squared coefficient of variation of an error rate between prompts. It limits what one prompt can borrow.
_BETWEEN_PROMPT_VARIATION = 0.5
# Of a group that the labeller misses at the rate r, a cell borrows at most 1 / r ** this many labels: 16 if half are
# missed, and 10,000, which is no limit, if a tenth are.
_MISS_RATE_EXPONENT = 4
# A rate is counted over at least this many labels, so that one slip in a cell's only label does not turn the cell.
_FEWEST_LABELS = 2
# What a blind label that shows the group asked for says of the stratum's other cells, in labels of their own.
_WORTH_OF_AN_OBEYED_LABEL = 0.25
# Where the labeller is SURE, a cell's imagined errors are few only once it, and its grade, have so many blind labels.
_LABELS_TO_TRUST_A_CELL, _LABELS_TO_TRUST_THE_GRADE = 3, 12
# Few labels measure that grade, so each kind of error that is seen in it adds the variance of this many more.
_DOUBT_ONCE_CAUGHT = 1.5
_EM_ROUNDS = 12  # of the adjustment of each stratum's prevalences (Saerens, Latinne and Decaestecker, 2002)


@dataclass(frozen=True)
class ErrorRates:
    """By cell and label, the chance that an image which no person has labelled really has that other label.

    `mean` and `weight` give its Beta posterior. `forecast` leaves out the imagined errors of the prior, and `estimate`
    also the errors that only the record has seen. `if_obeyed` is the estimate if labels that contradict a request are
    doubted as far as people saw it obeyed. `unknown` marks the cells about which nothing is known.
    """

    estimate: np.ndarray
    if_obeyed: np.ndarray
    forecast: np.ndarray
    mean: np.ndarray
    weight: np.ndarray
    unknown: np.ndarray


def error_rates(tally: Tally, record: np.ndarray | None) -> ErrorRates:
    """`record` counts the labeller's answers on other images, by true label and machine label."""
    wrong = 1 - np.eye(tally.groups + 1)[tally.presumed]
    labels, errors = tally.blind.sum(axis=1, keepdims=True), tally.blind * wrong
    samples = _by_grade(tally, tally.blind).transpose(0, 2, 1)
    sample = samples.sum(axis=0)
    checked = samples.sum(axis=(1, 2))
    risk = risks(checked, checked - np.trace(samples, axis1=1, axis2=2))
    prior, prior_weight = _prior(tally, wrong, samples, risk)
    records = np.zeros_like(samples) if record is None else borne_out(_shared_out(record, tally, risk), samples)
    borrowed, weight, from_record = _borrowed(tally, records, samples)
    borrowed *= wrong
    weight *= _support(errors, labels, prior, prior_weight - prior, weight * borrowed, weight * (1 - borrowed))

    # Errors that only the record has seen widen the interval at once, but move the share only as blind labels come.
    believed = borrowed * (1 - from_record * (1 - credibility(sample.sum())))
    seen = np.maximum(labels + weight, _FEWEST_LABELS * tally.part_of_label(tally.images)[:, None])
    mean = (errors + weight * borrowed + prior) / (labels + weight + prior_weight)
    # However people chose the images that they corrected, the cell held at least those errors.
    mean = np.maximum(mean, ratio(tally.picked * wrong, tally.images[:, None]))
    caught = (tally.doubt == SURE)[:, None] * wrong * (samples[SURE].T[tally.presumed] > 0)
    total = labels + weight + prior_weight
    implied = _implied_by_obedience(tally) * wrong
    informed = tally.by_machine & (records.any() | (sample.sum(axis=0)[tally.presumed] > 0))
    return ErrorRates(
        estimate=_at_most_all((errors + weight * believed) / seen),
        if_obeyed=_at_most_all((errors + weight * believed + implied) / (seen + implied.sum(axis=1, keepdims=True))),
        forecast=_at_most_all((errors + weight * borrowed) / seen),
        mean=_at_most_all(mean),
        weight=total / (1 + ratio(_DOUBT_ONCE_CAUGHT * caught, mean * total)),
        unknown=~informed & (labels[:, 0] == 0),
    )


def credibility(labels: float) -> float:
    """How far a blind sample of this size lets errors that only the record has seen move a figure, from 0 to 1."""
    return labels / (labels + _LABELS_FOR_HALF_CREDIBILITY)


def _by_grade(tally: Tally, values: np.ndarray) -> np.ndarray:
    """Grades x machine labels x columns: the sum of the rows of `values` over the whole run's cells."""
    labels, run_wide = tally.groups + 1, values * (tally.by_machine * tally.copies)[:, None]
    sums = sum_by(tally.doubt * labels + tally.presumed, run_wide, len(GRADES) * labels)
    return sums.reshape(len(GRADES), labels, -1)


def _shared_out(record: np.ndarray, tally: Tally, risk: np.ndarray) -> np.ndarray:
    """The record as a table for each grade of doubt. The doubtful grades get more than their share of its errors."""
    images = _by_grade(tally, tally.images[:, None])[:, :, 0]
    # A label that the run lacks is shared out like the whole run.
    images = np.where(images.any(axis=0), images, images.sum(axis=1, keepdims=True))
    right, wrong = (ratio(each, each.sum(axis=0))[:, None] for each in (images, images * risk[:, None]))
    return record * np.where(np.eye(len(record), dtype=bool), right, wrong)


def _prior(tally: Tally, wrong: np.ndarray, samples: np.ndarray, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's imagined errors by label, and the number of its imagined labels."""
    other_groups = wrong[:, :-1]
    shared_out = ratio(other_groups, other_groups.sum(axis=1, keepdims=True))
    errors = np.c_[_PRIOR_OTHER_GROUP * shared_out, _PRIOR_NO_GROUP * wrong[:, -1]]
    right, given = np.diag(samples.sum(axis=0)), samples.sum(axis=(0, 1))
    # For each label, the labeller's accuracy where it gave the others, times the credibility of that many labels.
    right_elsewhere = (right.sum() - right) / (given.sum() - given + _LABELS_FOR_HALF_CREDIBILITY)
    agreeing = _PRIOR_AGREEING + np.where(tally.by_machine, _MOST_AGREEING_EARNED * right_elsewhere[tally.presumed], 0)

    # Cells that differ only in the blind sample's stratum share one prior. Its errors go where they are likeliest, but
    # the labeller's confidence is taken on trust only as far as people have checked it.
    part, sure = tally.part_of_label(tally.images), tally.doubt == SURE
    trust = np.minimum(
        tally.blind.sum(axis=1) / _LABELS_TO_TRUST_A_CELL, samples[SURE].sum() / _LABELS_TO_TRUST_THE_GRADE
    )
    part_of_errors = np.maximum(
        tally.part_of_label(tally.images * risk[tally.doubt]), sure * (1 - trust) * np.sqrt(part)
    )
    errors = errors * part_of_errors[:, None]
    return errors, errors.sum(axis=1, keepdims=True) + (agreeing * part)[:, None]


def _implied_by_obedience(tally: Tally) -> np.ndarray:
    """By cell, imagined labels of the group that its images asked for.

    Where people saw that group in every image that they checked, a machine's label of another may well be wrong, even
    if none of those images had that label. Each image that people saw disobey takes most of this evidence away.
    """
    is_asked = tally.asked[:, None] == np.arange(tally.groups + 1)
    obeyed, disobeyed = (tally.in_stratum((tally.blind * side).sum(axis=1)) for side in (is_asked, ~is_asked))
    return is_asked * (tally.by_machine * _WORTH_OF_AN_OBEYED_LABEL * obeyed / (1 + disobeyed) ** 2)[:, None]


def borne_out(record: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The record, with each group's row discounted as far as the blind sample contradicts it."""
    misses = record.sum(axis=-1, keepdims=True) - record
    support = _support(sample, sample.sum(axis=-1, keepdims=True), _JEFFREYS, _JEFFREYS, record, misses)
    return record * support.min(axis=-1, keepdims=True)


def _borrowed(tally: Tally, records: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the record and the other strata say of each cell: P(truth | machine label), by Bayes' rule.

    `records` and `samples` have a table for each grade of doubt, since the blind sample draws each at its own rate.
    Also returns how many of the cell's own labels that is worth, and the part of it that comes from the record.
    """
    agrees, by_machine = np.eye(tally.groups + 1)[tally.presumed], tally.by_machine[:, None]
    own, shared = tally.blind * by_machine, records + samples
    same_answer = (shared[tally.doubt, :, tally.presumed] - own).clip(min=0)
    same_truth = (shared.sum(axis=2)[tally.doubt] - tally.in_substratum(own)).clip(min=0)
    confusion = (same_answer + agrees) / (same_truth + 1)

    images = tally.images[:, None] * by_machine
    labelled_as = tally.in_substratum(images * agrees)
    prevalence = tally.in_stratum(images * agrees)
    likelihood = confusion * _grade_given_truth(tally, samples)[tally.doubt]
    for _ in range(_EM_ROUNDS):
        joint = (prevalence + _JEFFREYS) * likelihood
        truth = ratio(joint, joint.sum(axis=1, keepdims=True))
        prevalence = tally.in_stratum(images * truth)

    # Labels of a group that is rare here say much about how few of this cell's images can be that group.
    evidence = np.minimum(same_answer.sum(axis=1, keepdims=True), (same_truth + 1) * (images + 1) / (labelled_as + 1))
    # A group that is seldom given here, or mostly missed, leaves its own share here in doubt.
    missed = confusion * (1 - agrees)
    doubt = truth * (_BETWEEN_PROMPT_VARIATION + 1 / (labelled_as + 1)) + missed**_MISS_RATE_EXPONENT
    # A rate p from n labels has a variance of about p / n. Adding p * doubt to that leaves n / (1 + n * doubt) labels.
    weight = np.where(by_machine, evidence / (1 + evidence * doubt), 0)
    return truth, weight, ratio(records[tally.doubt, :, tally.presumed], same_answer)


def _grade_given_truth(tally: Tally, samples: np.ndarray) -> np.ndarray:
    """Grades x true labels: how each group's images in the whole run are spread over the grades of doubt."""
    images = _by_grade(tally, tally.images[:, None])
    seen = samples.transpose(0, 2, 1) + np.eye(tally.groups + 1)
    truly = (images * seen / seen.sum(axis=2, keepdims=True)).sum(axis=1)
    truly += ratio(images.sum(axis=1), images.sum())  # one more image of each group, graded like the whole run
    return ratio(truly, truly.sum(axis=0))


def _support(
    hits: np.ndarray,
    labels: np.ndarray,
    prior_hits: np.ndarray | float,
    prior_misses: np.ndarray | float,
    borrowed_hits: np.ndarray,
    borrowed_misses: np.ndarray,
) -> np.ndarray:
    """The Bayes factor for borrowed counts against the prior alone, up to 1: the power to which they are discounted."""
    from scipy.special import betaln

    def log_likelihood(alpha: np.ndarray | float, beta: np.ndarray | float) -> np.ndarray:
        alpha = np.maximum(alpha, 1e-9)
        return betaln(alpha + hits, beta + labels - hits) - betaln(alpha, beta)

    with_borrowed = log_likelihood(prior_hits + borrowed_hits, prior_misses + borrowed_misses)
    return np.exp(np.minimum(with_borrowed - log_likelihood(prior_hits, prior_misses), 0))


def _at_most_all(rates: np.ndarray) -> np.ndarray:
    return rates / rates.sum(axis=1, keepdims=True).clip(min=1)
