"""What only the dashboard's Start screen needs. Like `screens`, this is not public."""

from typing import TYPE_CHECKING

from evenhand.api import example
from evenhand.api.backend import raises_bad_input
from evenhand.api.evenhand import Evenhand
from evenhand.api.job import Job
from evenhand.api.study import Study
from evenhand.core import limits
from evenhand.tasks.importing.example import Example
from evenhand.tasks.importing.uploads import Files

if TYPE_CHECKING:
    from evenhand.core.formats.datasets.splits import Split
    from evenhand.tasks.importing.dataset_preview import DatasetPreview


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
