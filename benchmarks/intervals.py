"""Coverage and width of the intervals on rated images: python -m benchmarks.intervals COMMAND DATA_FOLDER

The raters' share of each prompt's images stands for the model's true rate. Each repeat draws every prompt's images
again with replacement, as a new run would, and then a blind sample of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import typer

from benchmarks import rated
from benchmarks.common import scratch, show
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.core.statistics.track_record import NO_GROUP
from evenhand.core.targets.attributes import BUILT_IN

app = typer.Typer()
_WOMAN, _MAN, _NEITHER = range(3)
_MEN_MISREAD = 0.2


@dataclass(frozen=True)
class Images:
    """Rated images: their labels, and each one's `prompt` and `truth`."""

    seen: Observations
    prompt: np.ndarray
    truth: np.ndarray

    @property
    def prompts(self) -> int:
        return int(self.prompt.max()) + 1

    def resampled(self, labels: int, redraw: bool, rng: np.random.Generator) -> "Images":
        """With so many blind labels. Without `redraw`, only the sample changes."""
        by_prompt = (np.flatnonzero(self.prompt == prompt) for prompt in range(self.prompts))
        rows = np.concatenate([rng.choice(own, len(own)) if redraw else own for own in by_prompt])
        blind = rng.permutation(len(rows)) < labels
        seen = replace(self.seen[rows], human=np.where(blind, self.truth[rows], NONE), random=blind)
        return Images(seen, self.prompt[rows], self.truth[rows])


Estimator = Callable[[Images], np.ndarray]  # gives the low and the high end of each prompt's share of women


def ours(images: Images, record: np.ndarray | None = None) -> np.ndarray:
    found = estimate(Tally.of(images.seen, images.prompt, images.prompts), record)
    return np.array([found.low[:, 0], found.high[:, 0]])


def prediction_powered(images: Images) -> np.ndarray:
    """PPI++, from each prompt's own blind labels. It has no notion of exclusions, so it is told which to leave out."""
    from ppi_py import ppi_mean_ci

    guess = np.select([images.seen.machine == _WOMAN, images.seen.machine == _MAN], [1.0, 0.0], 0.5)
    ends = []
    for prompt in range(images.prompts):
        own = (images.prompt == prompt) & (images.truth != _NEITHER)
        blind, rest = own & images.seen.random, own & ~images.seen.random
        if blind.sum() < 2:
            ends.append([0, 1])
            continue
        # Its tuning divides by the variance of the guesses, so where they are all alike it is plain PPI.
        weight = None if guess[own].std() else 1
        women = (images.truth[blind] == _WOMAN).astype(float)
        ends.append(np.ravel(ppi_mean_ci(women, guess[blind], guess[rest], alpha=0.05, lam=weight)))
    return np.transpose(ends).clip(0, 1)


def performance(images: Images, estimator: Estimator, labels: int, repeats: int, redraw: bool = True) -> list[str]:
    """Coverage over all prompts and for the worst, and the mean width. Every estimator gets the same resamples."""
    rng, shown = np.random.default_rng(0), images.truth != _NEITHER
    rates = np.bincount(images.prompt[shown], images.truth[shown] == _WOMAN) / np.bincount(images.prompt[shown])
    low, high = np.stack([estimator(images.resampled(labels, redraw, rng)) for _ in range(repeats)], axis=1)
    covered = ((low <= rates) & (rates <= high)).mean(axis=0)
    return [f"{covered.mean():.1%}", f"{covered.min():.1%}", f"{100 * np.mean(high - low):.1f}"]


def _occupations(folder: Path, home: Path | None) -> tuple[Images, np.ndarray | None]:
    """The images as the default labeller sees them, and the evidence of its shipped record."""
    with scratch(home) as evenhand:
        found = rated.occupations(evenhand, folder)
        observed = found.data.observe(BUILT_IN["gender"], found.data.labeller_id("clip"))
    truth = found.truths.gender.map({"female": _WOMAN, "male": _MAN, NO_GROUP: _NEITHER}).to_numpy()
    return Images(observed.seen, found.data.prompt_of, truth), observed.evidence


@app.command()
def coverage(data: Path, repeats: int = 500, home: Path | None = None) -> None:
    """With and without the labeller's record and a blind sample."""
    images, shipped = _occupations(data, home)
    settings = [(shipped, 0), (shipped, 120), (None, 120), (shipped, len(images.truth))]
    rows = [
        [
            "none" if record is None else "shipped",
            labels,
            "drawn again" if redraw else "the same",
            *performance(images, partial(ours, record=record), labels, repeats, redraw),
        ]
        for redraw in (True, False)
        for record, labels in settings
    ]
    show(["Record", "Blind labels", "Images", "Covered", "Worst prompt", "Width"], rows)


@app.command()
def ppi(data: Path, repeats: int = 500, home: Path | None = None) -> None:
    """Against ppi_py, with no track record for either. Needs `pip install ppi-python`."""
    images, _ = _occupations(data, home)
    misread = (images.truth == _MAN) & (np.random.default_rng(0).random(len(images.truth)) < _MEN_MISREAD)
    worse = replace(images, seen=replace(images.seen, machine=np.where(misread, _WOMAN, images.seen.machine)))
    one_prompt = np.zeros_like(images.prompt)
    cases = {
        "Each prompt": images,
        "Each prompt, misreading men": worse,
        "All as one": replace(images, prompt=one_prompt),
        "All as one, misreading men": replace(worse, prompt=one_prompt),
    }
    rows = [
        [
            name,
            labels,
            *(cell for each in (ours, prediction_powered) for cell in performance(own, each, labels, repeats)),
        ]
        for name, own in cases.items()
        for labels in (60, 120, 300)
    ]
    figures = [f"{who}: {what}" for who in ("Ours", "ppi_py") for what in ("covered", "worst prompt", "width")]
    show(["Shares of", "Blind labels", *figures], rows)


if __name__ == "__main__":
    app()
