"""Coverage and width of the intervals on rated images: python -m benchmarks.intervals DATA_FOLDER

The raters' share of each prompt's images stands for the model's true rate. Each repeat draws every prompt's images
again with replacement, as a new run would, and then a blind sample of them.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks import rated
from benchmarks.common import scratch, show
from benchmarks.rated import RatedSet
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.core.statistics.track_record import NO_GROUP, TrackRecord
from evenhand.core.targets.attributes import BUILT_IN


def resampled(images: RatedSet, record: TrackRecord | None, labels: int, repeats: int, redraw: bool) -> list[str]:
    """Coverage over all prompts and for the worst, and the mean width. Without `redraw`, only the sample changes."""
    data, rng = images.data, np.random.default_rng(0)
    observed = data.observe(BUILT_IN["gender"], data.labeller_id("clip"))
    truth = images.truths.gender.map({"female": 0, "male": 1, NO_GROUP: 2}).to_numpy()
    rates = pd.Series(truth[truth < 2] == 0).groupby(data.prompt_of[truth < 2]).mean().to_numpy()
    evidence, covered, widths = record.as_evidence(observed.groups) if record else None, [], []
    for _ in range(repeats):
        rows = np.concatenate([rng.choice(own, len(own)) if redraw else own for own in data.rows_of.values()])
        blind = rng.permutation(len(rows)) < labels
        seen = replace(observed.seen[rows], human=np.where(blind, truth[rows], NONE), random=blind)
        found = estimate(Tally.of(seen, data.prompt_of[rows], len(rates)), evidence)
        covered.append((found.low[:, 0] <= rates) & (rates <= found.high[:, 0]))
        widths.append(found.high[:, 0] - found.low[:, 0])
    by_prompt = np.mean(covered, axis=0)
    return [f"{by_prompt.mean():.1%}", f"{by_prompt.min():.1%}", f"{100 * np.mean(widths):.1f}"]


def main(data: Path, repeats: int = 500, home: Path | None = None) -> None:
    with scratch(home) as evenhand:
        images = rated.occupations(evenhand, data)
        shipped = images.data.track_record(BUILT_IN["gender"], images.data.labeller_id("clip"))
        settings = [(shipped, 0), (shipped, 120), (None, 120), (shipped, len(images.truths))]
        rows = [
            [
                "shipped" if record else "none",
                labels,
                "drawn again" if redraw else "the same",
                *resampled(images, record, labels, repeats, redraw),
            ]
            for redraw in (True, False)
            for record, labels in settings
        ]
    show(["Record", "Blind labels", "Images", "Covered", "Worst prompt", "Width"], rows)


if __name__ == "__main__":
    typer.run(main)
