"""Sample images: by prompt and group, as in PreciseDebias's Table 3, and before and after steering."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.limits import prompt_key
from evenhand.render.pictures import Picture, pictures
from evenhand.render.wording import spaced
from evenhand.tasks.reports.reporter import Reporter


@dataclass(frozen=True)
class ImageGrid:
    """A table of pictures: each row has a name, and a list of pictures for each column."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[list[Picture]]]]

    def turned(self, title: str) -> "ImageGrid":
        """With its columns as rows."""
        rows = [(name, [cells[i] for _, cells in self.rows]) for i, name in enumerate(self.columns)]
        return ImageGrid(title, [name for name, _ in self.rows], rows)


def by_group(reporter: Reporter, attribute: str, prompts: Sequence[str], per_cell: int = 3) -> ImageGrid:
    """The first images seen as each group, never the best-looking ones."""
    observed = reporter.observed(attribute)
    shown = [
        code
        for code in range(len(observed.values))
        if code < len(observed.groups) or (observed.seen.best == code).any()
    ]
    rows = []
    for prompt in prompts:
        counted = reporter.counting(prompt)
        members, best = counted.rows_of[prompt], counted.observed(attribute).seen.best
        chosen = [counted.data.ids[members[best[members] == code][:per_cell]].tolist() for code in shown]
        rows.append((prompt, [pictures(reporter.workspace, ids) for ids in chosen]))
    title = f"The first images seen as each group: {spaced(attribute)}"
    return ImageGrid(title, [spaced(observed.values[code]) for code in shown], rows)


def side_by_side(reporters: Sequence[Reporter], prompts: Sequence[str], per_cell: int) -> ImageGrid:
    """Each prompt's first images in each run. Runs that share their seeds show the same seeds."""

    def first_images(reporter: Reporter, prompt: str) -> list[Picture]:
        same = (rows for text, rows in reporter.rows_of.items() if prompt_key(text) == prompt_key(prompt))
        rows = reporter.rows_of[prompt] if prompt in reporter.rows_of else next(same, np.zeros(0, dtype=int))
        return pictures(reporter.workspace, reporter.data.ids[rows[:per_cell]].tolist())

    rows = [(prompt, [first_images(reporter, prompt) for reporter in reporters]) for prompt in prompts]
    return ImageGrid("", [f"Run {reporter.run.name}" for reporter in reporters], rows)
