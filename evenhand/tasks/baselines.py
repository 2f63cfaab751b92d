"""Find the run of the untouched prompts that a steered run can share, so that it is drawn only once."""

from collections.abc import Collection
from typing import NamedTuple

from evenhand.storage.records import RunRecord, Settings
from evenhand.storage.workspace import Workspace


class BaselineToShare(NamedTuple):
    """The run to use, if the study has one, and at most how many images must still be drawn."""

    run: RunRecord | None
    missing: int


def find_baseline(
    workspace: Workspace, study_id: int, settings: Settings, prompts: Collection[str], weights: str | None
) -> BaselineToShare:
    """Of the study's runs that drew these prompts untouched and alike, the one that lacks the fewest images.

    `weights` is the model's fingerprint, or None if it has none or is not loaded. Only a preset is then trusted to be
    unchanged, since a forecast must not count on a run that the job will reject.
    """
    images = len(prompts) * settings.n
    unchanged = weights is None and settings.source.is_preset
    found = [
        BaselineToShare(run, 0 if run.complete else images - workspace.images.counts(run.id)[0])
        for run in reversed(workspace.runs.of_study(study_id))
        if run.settings
        and not run.steered
        and not run.state.deleted
        and (run.complete or not run.state.drawn_further)  # finishing it could take more images than `n` allows
        and what_decides_the_images(run.settings) == what_decides_the_images(settings)
        and (unchanged or run.state.weights in (None, weights))
        and {row.text for row in workspace.runs.prompts(run.id)} == set(prompts)
    ]
    return min(found, key=lambda baseline: baseline.missing, default=BaselineToShare(None, images))


def what_decides_the_images(settings: Settings) -> tuple[object, ...]:
    """The target has no part in a baseline, so runs with different targets share one."""
    return settings.source.identity, settings.n, settings.seed, settings.until_settled, settings.precision
