"""What choosing the blind sample gains, and whether its intervals cover: python -m benchmarks.blind_sample COMMAND"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import typer

from benchmarks import rated
from benchmarks.common import scratch, show
from evenhand.core.perception.labels import Label
from evenhand.core.statistics.blind_sample import Strata
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.core.targets.attributes import BUILT_IN
from tests.simulated_sampling import WORLDS, performance

app = typer.Typer()
# A simple random sample is `graded` if the estimator is told each image's grade of doubt, which narrows its intervals.
Way = Literal["chosen", "graded", "plain"]
_SIZES, _PLAIN_SIZES = (30, 60, 80, 100, 150, 200), (30, 45, 60, 90, 120, 150, 180, 225, 260, 300, 400)


@dataclass(frozen=True)
class Faces:
    """The labeller's answers with its `confidence` and `record`, and each face's highest rated group as its `truth`."""

    seen: Observations
    confidence: np.ndarray
    record: np.ndarray | None
    truth: np.ndarray

    def resampled(self, labels: int, way: Way, rng: np.random.Generator) -> Observations:
        """The faces drawn again with replacement, as a new run would draw them, and then a blind sample of those."""
        size = len(self.truth)
        rows, lots = rng.integers(size, size=size), rng.random(size)
        seen, strata, nobody = self.seen[rows], Strata.single(size), np.zeros(size, dtype=bool)
        if way != "plain":
            strata = strata.graded(self.confidence[rows])
        places = strata.places(lots, seen.machine, "a rater", nobody) if way == "chosen" else lots
        blind = places.argsort().argsort() < labels
        return replace(seen, human=np.where(blind, self.truth[rows], NONE), random=blind).drawn_from(strata, ~nobody)

    def measured(self, labels: int, way: Way, repeats: int) -> tuple[float, np.ndarray]:
        """The mean width in points, and each group's coverage. Every way gets the same resamples."""
        rng, rates = np.random.default_rng(0), np.bincount(self.truth) / len(self.truth)
        tallies = (Tally.of(self.resampled(labels, way, rng), 0 * self.truth, 1) for _ in range(repeats))
        _, low, high = np.stack([estimate(tally, self.record) for tally in tallies], axis=1)[:, :, 0, : len(rates)]
        return 100 * np.mean(high - low), np.mean((low <= rates) & (rates <= high), axis=0)


def _faces(folder: Path, home: Path | None) -> Faces:
    with scratch(home) as evenhand:
        found = rated.faces(evenhand, folder)
        labeller = found.data.labeller_id("clip")
        observed = found.data.observe(BUILT_IN["ethnicity"], labeller)
        scores = found.workspace.labels.probabilities(found.data.key, False, labeller, "ethnicity")
    answers = zip(found.data.ids.tolist(), observed.seen.machine.tolist(), strict=True)
    confidence = np.array([Label(observed.values[said], scores[id]).confidence for id, said in answers], dtype=float)
    truth = found.truths.highest_ethnicity.map(observed.groups.index).to_numpy()
    return Faces(observed.seen, confidence, observed.evidence, truth)


@app.command()
def faces(data: Path, repeats: int = 1000, home: Path | None = None) -> None:
    """Ethnicity on the rated faces, against a simple random sample with and without the best estimator."""
    rated_faces, ways = _faces(data, home), ("graded", "plain")
    widths = {way: np.array([rated_faces.measured(n, way, repeats)[0] for n in _PLAIN_SIZES]) for way in ways}
    rows = []
    for labels in _SIZES:
        width, covered = rated_faces.measured(labels, "chosen", repeats)
        rows.append([labels, f"{width:.2f}", f"{covered.mean():.1%}", f"{covered.min():.1%}"])
        for own in widths.values():
            as_narrow = np.exp(np.interp(-width, -own, np.log(_PLAIN_SIZES)))
            rows[-1] += [f"{own[_PLAIN_SIZES.index(round(1.5 * labels))]:.2f}", f"{as_narrow / labels:.2f}"]
    against = [f"{way}: {what}" for way in ways for what in ("width with 1.5 times", "times as many to match")]
    show(["Chosen labels", "Width", "Covered", "Worst group", *against], rows)


@app.command()
def shapes(repeats: int = 200, labels: int = 100, most_prompts: int = 100) -> None:
    """Simulated runs of other shapes, with so many labels, or with 0, as many as are said to be enough."""
    rows = [
        [name, "chosen" if chosen else "plain", f"{found.labels:.0f}", f"{100 * found.width:.1f}"]
        + [f"{part:.1%}" for part in (found.covered, found.worst, found.pooled, found.gap)]
        for name, world in WORLDS.items()
        if len(world.rates) <= most_prompts
        for chosen in ((True, False) if labels else (True,))
        for found in [performance(world, labels, repeats, chosen)]
    ]
    show(["Run", "Sample", "Labels", "Width", "Covered", "Worst share", "Pooled", "Gap"], rows)


if __name__ == "__main__":
    app()
