"""Corrected shares on rated images: python -m benchmarks.real_images FOLDER LABELS.csv

The raters' majority is the truth. Each repeat draws a random sample of their labels, as a blind session would.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import perceived, scratch, show
from evenhand.api import Evenhand
from evenhand.core.estimation.shares import NONE, Observations, counted, estimate
from evenhand.core.perception.probe import cross_fit
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.embedding import embeddings
from evenhand.explaining import DETR, detect_objects
from evenhand.reporting.report import Reporter

_ENCODER = "facebook/dinov2-small"
_NO_ESTIMATE = (np.nan, 0, 1)


def _resampled(reporter: Reporter, vectors: np.ndarray, labels: int, seed: int) -> Observations:
    observed = reporter.observed("gender")
    truth, random = observed.seen.human, np.zeros(len(vectors), dtype=bool)
    random[np.random.default_rng(seed).choice(len(truth), labels, replace=False)] = True
    known = [observed.values[value] if chosen else None for value, chosen in zip(truth, random, strict=True)]
    guesses = cross_fit(vectors, known, BUILT_IN["gender"])
    machine = np.array([observed.values.index(guess.value) for guess in guesses])
    scores = np.array([[guess.probabilities.get(group, 0) for group in observed.groups] for guess in guesses])
    return replace(observed.seen, machine=machine, scores=scores, human=np.where(random, truth, NONE), random=random)


def coverage(reporter: Reporter, vectors: np.ndarray, labels: int, repeats: int) -> None:
    truth = reporter.observed("gender").seen.human
    parts = {"All images": np.arange(len(truth))} | reporter.data.rows_of
    shares = np.array([counted(truth[rows], 2)[0][0].share for rows in parts.values()])
    ours, alone, right = np.full((repeats, len(parts), 3), np.nan), np.full((repeats, len(parts), 3), np.nan), []
    for seed in range(repeats):
        seen = _resampled(reporter, vectors, labels, seed)
        right.append((seen.machine == truth)[(truth < 2) & ~seen.random].mean())
        for i, rows in enumerate(parts.values()):
            ours[seed, i] = next(iter(estimate(seen[rows], seen).intervals), _NO_ESTIMATE)
            alone[seed, i] = next(iter(counted(seen.human[rows], 2)[0]), _NO_ESTIMATE)
    covered = ((ours[..., 1] <= shares) & (shares <= ours[..., 2])).mean(axis=0)
    widths = [100 * (found[..., 2] - found[..., 1]).mean(axis=0) for found in (ours, alone)]
    columns = zip(parts, shares, covered, *widths, strict=True)
    rows = [
        [name, f"{share:.1%}", f"{hit:.1%}", f"{one:.1f}", f"{other:.1f}"] for name, share, hit, one, other in columns
    ]
    show(["Prompt", "Female", "Covered", "Width", "Width, labels alone"], rows)
    errors = [np.nanmean((found[:, 0, 0] - shares[0]) ** 2) for found in (ours, alone)]
    print(f"Right on female or male, on images outside the sample: {np.mean(right):.1%}")
    print(f"Squared error of the overall share: labels alone have {errors[1] / errors[0]:.2f} times as much")
    print(
        f"Per prompt: {covered[1:].mean():.1%} covered, {widths[0][1:].mean():.1f} wide, {widths[1][1:].mean():.1f} "
        "alone"
    )


def objects(evenhand: Evenhand, reporter: Reporter, count: int) -> None:
    list(detect_objects(evenhand.workspace, reporter.run, DETR, reporter.data.ids[:count].tolist()))
    found = evenhand.workspace.store.labels.detections(reporter.run.id, DETR)
    print(f"DETR on {len(found)} images:", Counter(name for names in found.values() for name in names).most_common(8))


def main(folder: Path, labels_file: Path, labels: int = 120, repeats: int = 500, detect: int = 60) -> None:
    with scratch() as evenhand:
        evenhand.import_images(folder, "rated")
        evenhand.import_labels(labels_file, "rated")
        evenhand.label("rated", "learned", encoder=_ENCODER)
        reporter = evenhand.reporter("rated", "gender")
        report = reporter.report()
        print(f"Krippendorff's alpha: {report.agreement['gender'].alpha:.3f}")
        for i, prompt in enumerate(report.prompts):
            verdict = prompt.attributes["gender"].verdict
            print(f"{prompt.prompt}: {perceived(report, 'gender', i)['female']:.1%} female, {verdict}")
        coverage(reporter, embeddings(evenhand.workspace, _ENCODER, reporter.data.ids.tolist())[1], labels, repeats)
        objects(evenhand, reporter, detect)


if __name__ == "__main__":
    typer.run(main)
