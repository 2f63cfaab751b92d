"""What only the dashboard's Start screen needs. Like `screens`, this is not public."""

import re
from typing import TYPE_CHECKING

from evenhand.api import example
from evenhand.api.backend import raises_bad_input
from evenhand.api.evenhand import Evenhand
from evenhand.api.job import Job
from evenhand.api.run import Run
from evenhand.api.study import Study
from evenhand.core import limits
from evenhand.core.sources.base import Source
from evenhand.tasks.importing.example import Example
from evenhand.tasks.importing.uploads import Files

if TYPE_CHECKING:
    from evenhand.core.formats.datasets.splits import Split
    from evenhand.tasks.importing.dataset_preview import DatasetPreview

_PRACTICE_STUDY, _PRACTICE_PROMPTS = "Example", ("A photo of a doctor", "A photo of a nurse")


def start_practice(evenhand: Evenhand, source: Source) -> tuple[Study, Job[Run]]:
    """Start balancing doctors and nurses on the practice models, in a study that the user has not made their own."""
    untouched = (study for study in evenhand.studies() if _is_untouched(study, source))
    study = next(untouched, None) or _new_practice_study(evenhand, source)
    return study, study.audit(_PRACTICE_PROMPTS, "gender", 100, method="quota", models=source, baseline=True)


def _is_untouched(study: Study, source: Source) -> bool:
    if not re.fullmatch(rf"{_PRACTICE_STUDY}( \d+)?", study.name):
        return False
    setup = study.setup
    return (
        tuple(prompt.text for prompt in setup.prompts) == _PRACTICE_PROMPTS
        and setup.source == source
        and setup.label_by_machine
        and all(target.wants_the_same_as(setup.parse_target("gender")) for target in setup.targets.all)
    )


def _new_practice_study(evenhand: Evenhand, source: Source) -> Study:
    study = example.ready_study(
        evenhand._backend, _PRACTICE_STUDY, dict.fromkeys(_PRACTICE_PROMPTS, len("A photo of a "))
    )
    study.setup.set_source(source)
    return study


@raises_bad_input
def start_example(evenhand: Evenhand) -> tuple[Study, Job[None]]:
    """Start what `Evenhand.example` waits for, and return its study and job."""
    return example.start_example(evenhand._backend)


def example_credit() -> str:
    """Say whose the real example's images and labels are."""
    return Example.load().credit


@raises_bad_input
def preview_dataset(
    study: Study, source: Files, split: "Split | None", most_bytes: int = limits.UNPACKED_BYTES
) -> "DatasetPreview | None":
    """Return the columns and size of a dataset's split, or None if these files are images and no dataset."""
    from evenhand.tasks.importing import dataset_preview  # pyarrow and the Hub's client take a while to import

    if not dataset_preview.is_a_dataset(source):
        return None
    return dataset_preview.preview_dataset(study._workspace, source, split, most_bytes)
