"""Sample images: by prompt and group, as in PreciseDebias's Table 3, and before and after steering."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.analysis.view import RunView
from evenhand.core.limits import prompt_key
from evenhand.render.pictures import Picture
from evenhand.render.wording import spaced

Pictures = Callable[[Sequence[int]], list[Picture]]  # reads the images with these ids
_PER_GROUP = 3


@dataclass(frozen=True)
class ImageGrid:
    """A table of pictures: each row has a name, and a list of pictures for each column."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[list[Picture]]]]


def by_group(view: RunView, attribute: str, prompts: Sequence[str], pictures: Pictures) -> ImageGrid:
    """The first images seen as each group, never the best-looking ones."""
    if not prompts:  # a run whose last image was deleted has no attribute either
        return ImageGrid("", [], [])
    observed = view.observed(attribute)
    shown = [
        code
        for code in range(len(observed.values))
        if code < len(observed.groups) or (observed.seen.best == code).any()
    ]
    rows = []
    for prompt in prompts:
        counted = view.counting(prompt)
        members, best = counted.rows_of[prompt], counted.observed(attribute).seen.best
        chosen = [counted.data.ids[members[best[members] == code][:_PER_GROUP]].tolist() for code in shown]
        rows.append((prompt, list(map(pictures, chosen))))
    title = f"The first images seen as each group: {spaced(attribute)}"
    return ImageGrid(title, [spaced(observed.values[code]) for code in shown], rows)


def side_by_side(runs: Sequence[tuple[str, RunView, Pictures]], prompts: Sequence[str], per_cell: int) -> ImageGrid:
    """A column for each named run, with each prompt's first images in it."""

    def first_images(view: RunView, prompt: str) -> list[int]:
        same = (rows for text, rows in view.rows_of.items() if prompt_key(text) == prompt_key(prompt))
        rows = view.rows_of[prompt] if prompt in view.rows_of else next(same, np.zeros(0, dtype=int))
        return view.data.ids[rows[:per_cell]].tolist()

    rows = [(prompt, [pictures(first_images(view, prompt)) for _, view, pictures in runs]) for prompt in prompts]
    return ImageGrid("", [name for name, _, _ in runs], rows)
