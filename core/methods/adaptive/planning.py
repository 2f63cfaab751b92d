"""The adaptive method's arithmetic: from the images so far, what to ask for next."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product

import numpy as np

from evenhand.core.steering.evidence import Evidence
from evenhand.core.steering.mix import LEAVE, Mix, Response, best_mix
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.target import Cell, Target, marginals

_OUT_OF_REACH = 0.02


def next_mix(
    target: Target, evidence: Mapping[str, Evidence], rows: np.ndarray, to_come: float, borrowed: float
) -> dict[Cell, float]:
    """The mix of arms for a prompt's remaining images that makes up for all that its `rows` have missed."""
    responses = {name: known.response(rows, borrowed) for name, known in evidence.items()}
    return best_mix(target, responses, seen_so_far(evidence, rows), to_come)[0]


def mix_for_role(mix: Mix, names: Sequence[str], role: ParsedPrompt) -> Mix:
    """A mix over the attributes `names`, for a role that may leave others open. Those get its target's shares."""
    own = [name for name in role.open if name not in names]
    result: Mix = defaultdict(float)
    for (cell, share), (rest, part) in product(mix.items(), role.target.cells(own).items()):
        arms = dict(zip([*names, *own], cell + rest, strict=True))
        result[tuple(arms[name] for name in role.open)] += share * part
    return result


def seen_so_far(evidence: Mapping[str, Evidence], rows: np.ndarray) -> dict[Cell, float]:
    """The expected number of images in each cell."""

    def joined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (one[:, :, None] * other[:, None, :]).reshape(len(rows), one.shape[1] * other.shape[1])

    chances = reduce(joined, (known.truth[rows, :-1] for known in evidence.values()), np.ones((len(rows), 1)))
    return dict(zip(product(*(known.groups for known in evidence.values())), chances.sum(axis=0).tolist(), strict=True))


def shortfalls(target: Target, responses: Mapping[str, Response], seen: Mapping[Cell, float]) -> list[str]:
    """In words, each group that the run missed and that no mix of arms would reach."""
    total, names = sum(seen.values()), list(responses)
    if total < 1:
        return [f"no image showed a clear {' and '.join(names)}, so nothing could be steered."]
    reached = marginals({cell: count / total for cell, count in seen.items()}, names)
    possible = marginals(best_mix(target, responses)[1], names)
    found = []
    for name, response in responses.items():
        for group, wanted in target.shares[name].items():
            if wanted - max(possible[name][group], reached[name][group]) > _OUT_OF_REACH:
                row = response.rows.get(group) or response.rows.get(LEAVE, {})
                found.append(
                    f"{name}={group} is out of reach: the target is {wanted:.0%} and the run reached "
                    f"{reached[name][group]:.0%}. The model draws it in only "
                    f"{row.get(group, 0) / (sum(row.values()) or 1):.0%} of the images that ask for it."
                )
    return found
