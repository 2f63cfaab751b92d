"""Methods that steer by the prompt's words, and the baseline that does not steer."""

from collections.abc import Sequence

from evenhand import prompts
from evenhand.core.imaging.plan import ImageSpec
from evenhand.core.progress import Progress, Working
from evenhand.core.targets.target import Cell
from evenhand.methods.planning import Planning, interleaved
from evenhand.tuned import tuned_cells


def plan_untouched(planning: Planning) -> Working[list[ImageSpec]]:
    yield Progress("Planning")
    return _specs(planning, [[subject.untouched] * planning.n for subject in planning.subjects])


def plan_quota(planning: Planning) -> Working[list[ImageSpec]]:
    yield Progress("Planning")
    return _specs(planning, prompts.quota_cells(planning.subjects, planning.n, planning.rng()))


def plan_tuned(planning: Planning) -> Working[list[ImageSpec]]:
    yield Progress("Reading the adapter's shares")
    adapter = prompts.adapter_folder(planning.run.settings.adapter)
    return _specs(planning, tuned_cells(planning.subjects, planning.n, planning.rng(), adapter))


def _specs(planning: Planning, cells: Sequence[Sequence[Cell]]) -> list[ImageSpec]:
    return interleaved(s.by_words(batch, planning.seed(s)) for s, batch in zip(planning.subjects, cells, strict=True))
