"""A CSV of everything that a report was computed from. docs/statistics.md says how each figure follows from it."""

import csv
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.analysis.run_data import Observed
from evenhand.core.files import replacing
from evenhand.core.statistics.observations import NONE
from evenhand.tasks.reports.reporter import Reporter

_IMAGE = [
    "prompt",
    "file_name",
    "sent",
    "seed",
    "attribute",
    "left_alone",
    "asked",
    "machine",
    "human",
    "random_sample",
]


def write_csv(reporter: Reporter, file: Path) -> None:
    """A row per image and attribute. Where everyone counts, each person has rows too, named as IMAGE#NUMBER."""
    reporters = list(filter(None, (reporter, reporter.people)))
    groups = list(dict.fromkeys(group for name in reporter.attributes for group in reporter.observed(name).groups))
    raters = sorted({label.rater for each in reporters for label in each.data.human_labels})
    named = {"target": groups, "score": groups, "rater": raters, "labeller": sorted(reporter.run.labellers)}
    header = [
        *_IMAGE,
        *(f"{kind}:{name}" for kind, names in named.items() for name in names),
        "monk",
        "import",
        "revised",
        "refusal",
    ]
    with replacing(file) as partial, partial.open("w", newline="", encoding="utf-8-sig") as stream:
        writer = csv.DictWriter(stream, header, extrasaction="ignore")
        writer.writeheader()
        for each, name in product(reporters, reporter.attributes):
            writer.writerows({column: as_text(cell) for column, cell in row.items()} for row in _rows(each, name))


def _rows(reporter: Reporter, name: str) -> Iterator[dict[str, Any]]:
    """One attribute's rows, prompt by prompt."""
    data, run, workspace = reporter.data, reporter.run, reporter.workspace
    observed, answers = reporter.observed(name), data.answers.get(name, {})
    images = {
        row.id: row for row in workspace.images.columns(run.id, "id", "name", "sent", "seed", "revised", "refusal")
    }
    scores = workspace.labels.probabilities(run.id, reporter.labellers[name] or "", name)
    seen = observed.seen
    labels = {column: _named(observed, getattr(seen, column)) for column in ("asked", "machine", "human")}
    for labeller, labeller_id in run.labellers.items():
        other = data.observe(reporter.attributes[name], labeller_id)
        labels[f"labeller:{labeller}"] = _named(other, other.seen.machine)

    for prompt in data.prompts:
        target = reporter.targets.of(prompt.text)
        shared = {"prompt": prompt.text, "attribute": name, "left_alone": reporter.kept(prompt).get(name)}
        wanted = {f"target:{group}": share for group, share in (target.shares.get(name, {}) if target else {}).items()}
        for i in data.rows_of[prompt.text].tolist():
            image = images[data.ids[i]]
            chances = dict.fromkeys(observed.groups, 0.0) | scores.get(image.id, {})
            yield {
                **shared,
                **wanted,
                **{column: values[i] for column, values in labels.items()},
                **{f"score:{group}": chance for group, chance in chances.items()},
                **{f"rater:{rater}": value for rater, value, _ in answers.get(i, ())},
                "file_name": image.name,
                "sent": image.sent,
                "seed": image.seed if run.has_seeds else None,
                "revised": image.revised,
                "refusal": image.refusal,
                "random_sample": int(seen.random[i]),
                "monk": None if observed.monk is None else observed.monk[i] or None,
                "import": seen.arrival[i] + 1,
            }


def _named(observed: Observed, labels: np.ndarray) -> list[str | None]:
    values = observed.values
    return [None if label == NONE else values[label] for label in labels.tolist()]


def as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
