"""A CSV of everything that a report was computed from. docs/statistics.md says how each figure follows from it."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TextIO

import numpy as np

from evenhand.analysis.run_data import ImageDetails, Observed
from evenhand.analysis.view import RunView
from evenhand.core.statistics.blind_sample import GRADES
from evenhand.core.statistics.observations import NONE
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Targets
from evenhand.render.table_formats import as_cell

_FIRST_COLUMNS = "prompt file_name sent seed attribute left_alone asked machine human random_sample".split()
_LAST_COLUMNS = "monk import doubt pace chance revised refusal".split()


class Labelled(NamedTuple):
    """A run's images, or its people, with what a report does not need of them.

    `details` are by id, and so are the `scores` of each group that a labeller gave on an attribute.
    """

    view: RunView
    details: Mapping[int, ImageDetails]
    scores: Callable[[str, str], Mapping[int, dict[str, float]]]


def write_labels(stream: TextIO, parts: Sequence[Labelled], targets: Targets) -> None:
    """Write a row for each image or person, and each attribute that is judged or has any labels."""
    view = parts[0].view
    labelled = {name for part in parts for name in part.view.data.labelled_attributes}
    attributes = [*view.judged, *(a for a in view.known if a.name in labelled and a.name not in view.attributes)]
    observed = [part.view.observed(attribute.name) for part, attribute in product(parts, attributes)]
    groups = list(dict.fromkeys(group for each in observed for group in each.groups))
    raters = sorted({rater for part in parts for _, _, rater, _, _ in part.view.data.human_labels})
    named = {"target": groups, "score": groups, "rater": raters, "labeller": sorted(view.data.labeller_ids)}
    header = [*_FIRST_COLUMNS, *(f"{kind}:{name}" for kind, names in named.items() for name in names), *_LAST_COLUMNS]
    writer = csv.DictWriter(stream, header, extrasaction="ignore")
    writer.writeheader()
    for part, attribute in product(parts, attributes):
        rows = _rows(part, attribute, targets)
        writer.writerows({column: as_cell(cell) for column, cell in row.items()} for row in rows)


def _rows(part: Labelled, attribute: Attribute, targets: Targets) -> Iterator[dict[str, Any]]:
    """One attribute's rows, prompt by prompt."""
    data, name, labeller = part.view.data, attribute.name, part.view.labeller_of(attribute)
    observed, answers = data.observe(attribute, labeller), data.answers.get(name, {})
    seen, scores = observed.seen, part.scores(labeller, name) if labeller else {}
    labels = {column: _named(observed, getattr(seen, column)) for column in ("asked", "machine", "human")}
    for short_name, labeller_id in data.labeller_ids.items():
        other = data.observe(attribute, labeller_id)
        labels[f"labeller:{short_name}"] = _named(other, other.seen.machine)

    sampled = seen.random.any()
    for prompt in data.prompts:
        target = targets.of(prompt.text)
        left_alone = prompt.left_alone([attribute]).get(name)
        shared = {"prompt": prompt.text, "attribute": name, "left_alone": left_alone}
        wanted = {f"target:{group}": share for group, share in (target.shares.get(name, {}) if target else {}).items()}
        rows = data.rows_of[prompt.text]
        for i, id in zip(rows.tolist(), data.ids[rows].tolist(), strict=True):
            chances = dict.fromkeys(observed.groups, 0.0) | scores.get(id, {})
            yield {
                **shared,
                **wanted,
                **part.details[id]._asdict(),
                **{column: values[i] for column, values in labels.items()},
                **{f"score:{group}": chance for group, chance in chances.items()},
                **{f"rater:{answer.rater}": answer.value for answer in answers.get(i, ())},
                "random_sample": int(seen.random[i]),
                "monk": None if observed.monk is None else observed.monk[i] or None,
                "import": seen.arrival[i] + 1,
                "doubt": GRADES[seen.doubt[i]],
                "pace": seen.pace[i],
                "chance": seen.chance[i] if sampled else None,
            }


def _named(observed: Observed, labels: np.ndarray) -> list[str | None]:
    values = observed.values
    return [None if label == NONE else values[label] for label in labels.tolist()]
