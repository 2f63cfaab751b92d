"""Write a run as a dataset in the Hub's layout."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.statistics.observations import NONE
from evenhand.core.text import as_markdown, counted
from evenhand.tasks.reports.loader import load_times
from evenhand.tasks.reports.reporter import Reporter

# Each column's type and meaning.
_COLUMNS: dict[str, tuple[Any, str]] = {
    "image": ("image", "The file as it was stored. It is black where the image was blocked or refused"),
    "prompt": ("string", "The prompt as it was written"),
    "run": ("string", "The run's title"),
    "sent": ("string", "The prompt that the model was given"),
    "asked": ("string", "The group that was asked for, by attribute, as JSON"),
    "seed": ("int64", "Its seed, if the model takes seeds"),
    "time": ("string", "When it was made, if an import said so"),
    "blocked": ("bool", "Whether a safety checker blocked it, or a service refused it"),
    "refusal": ("string", "The reason that a service gave"),
}
_ABOUT_LABELS = "Labels are how the main person in a generated image was perceived. They are not anyone's identity."


def export_dataset(reporter: Reporter, destination: Path) -> list[str]:
    """Write a row for each image, with its labels. Returns the names of those left out because their file is lost."""
    from evenhand.core.formats.datasets.writing import write_dataset  # pyarrow takes a while to import

    workspace, run = reporter.workspace, reporter.run
    labels, meanings = _labels(reporter)
    images, times = workspace.images.of_run(run.id), load_times(workspace, reporter.view.data)
    if len(images) != len(times):
        raise BadInput(f"Run {run.name} is still changing. Wait for its job, or cancel it.")
    kept = [place for place, image in enumerate(images) if workspace.files.exists(image.file)]
    if not kept:
        raise BadInput(f"Run {run.name} has no image files to export.")

    def rows() -> Iterator[dict[str, Any]]:
        for place in kept:
            image, time = images[place], times[place]
            yield {
                "image": {"bytes": workspace.files.content(image.file), "path": image.name},
                "prompt": image.prompt,
                "run": run.title,
                "sent": image.sent,
                "asked": json.dumps(image.asked, ensure_ascii=False),
                "seed": image.seed if run.has_seeds else None,
                "time": None if np.isnan(time) else datetime.fromtimestamp(time, UTC).isoformat(),
                "blocked": image.blocked,
                "refusal": image.refusal,
                **{column: values[place] for column, values in labels.items()},
            }

    columns = dict(_COLUMNS)
    columns.update({column: ("string", meaning) for column, meaning in meanings.items()})
    kinds = {column: kind for column, (kind, _) in columns.items()}
    write_dataset(destination, kinds, rows(), len(kept), _card(reporter, len(kept), columns))
    return [image.name for image in images if not workspace.files.exists(image.file)]


def _labels(reporter: Reporter) -> tuple[dict[str, list[str | None]], dict[str, str]]:
    """By column, each image's label, and what the column means. People's and machines' labels never share one."""
    view, labels, meanings = reporter.view, {}, {}
    for attribute in view.known:
        name, labeller, sources = attribute.name, view.labeller_of(attribute), {}
        observed = view.observed(name)
        if name in view.data.answers:
            column = f"perceived_{name}" if name in _COLUMNS else name
            sources[column] = observed.seen.human, "What most of its raters saw. A tie is unclear"
        if labeller:
            sources[f"machine_{name}"] = observed.seen.machine, f"What the labeller {labeller} saw, with its errors"
        for column, (codes, meaning) in sources.items():
            given = (codes != NONE) & ~view.data.blocked
            labels[column] = [observed.values[code] if has else None for code, has in zip(codes, given, strict=True)]
            meanings[column] = meaning
    return labels, meanings


def _card(reporter: Reporter, count: int, columns: dict[str, tuple[Any, str]]) -> str:
    run = reporter.run
    made = f"were drawn by {Path(run.source.name).name}" if run.source else "were imported"
    credit = run.state.notes.get("credit", "")
    paragraphs = [
        f"# {as_markdown(f'{reporter.study.name}: {run.title}')}",
        as_markdown(f"These {counted(count, 'image')} {made}, and were exported by Evenhand. {credit}"),
        _ABOUT_LABELS,
        "\n".join(
            ["| Column | Holds |", "|---|---|"]
            + [f"| {as_markdown(column)} | {as_markdown(meaning)} |" for column, (_, meaning) in columns.items()]
        ),
    ]
    return "\n\n".join(paragraphs) + "\n"
