"""A prompt x group grid of sample images, as in PreciseDebias's Table 3."""

from dataclasses import dataclass

from evenhand.pictures import Picture, pictures
from evenhand.reporting.report import Reporter
from evenhand.reporting.wording import spaced

_MOST_PROMPTS = 24


@dataclass(frozen=True)
class ImageGrid:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[list[Picture]]]]


def image_grid(reporter: Reporter, attribute: str, per_cell: int = 3) -> ImageGrid:
    """The first images of each group, never the best-looking ones."""
    observed, data = reporter.observed(attribute), reporter.data
    best = observed.seen.best
    shown = [code for code in range(len(observed.values)) if code < len(observed.groups) or (best == code).any()]
    rows = []
    for prompt, members in list(data.rows_of.items())[:_MOST_PROMPTS]:
        chosen = [data.ids[members[best[members] == code][:per_cell]].tolist() for code in shown]
        rows.append(
            (prompt, [pictures(reporter.workspace, reporter.workspace.store.images.get(ids), {}) for ids in chosen])
        )
    return ImageGrid(
        f"The first images seen as each group: {spaced(attribute)}",
        [spaced(observed.values[code]) for code in shown],
        rows,
    )
