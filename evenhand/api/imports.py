"""Turn the options of a dataset's import into a job in which every choice is spelt out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.api.backend import Backend, listed
from evenhand.api.config import DatasetConfig
from evenhand.api.job import Job
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.label_tables import LabelReader
from evenhand.core.labellers.base import Labeller
from evenhand.core.targets.attributes import attribute_key
from evenhand.tasks.importing import ImportDataset, Imported, uploads

if TYPE_CHECKING:
    from evenhand.core.formats.datasets.dataset import Dataset


def start_dataset(
    backend: Backend,
    study: int,
    source: uploads.Files,
    labeller: Labeller | None,
    most_bytes: int,
    given: DatasetConfig,
) -> Job[Imported]:
    """Everything that can be refused without downloading an image is refused here."""
    if isinstance(source, str | Path):
        return _start(backend, study, str(source), None, labeller, most_bytes, given)
    with uploads.gathered(backend.workspace, source, most_bytes) as folder:
        return _start(backend, study, str(folder), uploads.title_of(source), labeller, most_bytes, given)


def _start(
    backend: Backend,
    study: int,
    source: str,
    title: str | None,
    labeller: Labeller | None,
    most_bytes: int,
    given: DatasetConfig,
) -> Job[Imported]:
    from evenhand.core.formats.datasets.dataset import Dataset  # pyarrow and the Hub's client take a while to import

    dataset = Dataset.open(source, given.get("config"), given.get("split"))
    title, rater, pool = title or dataset.location.title, given.get("rater"), given.get("into_set")
    task = ImportDataset(
        study=study,
        source=dataset.location.source,
        origin=title,
        config=dataset.split.config,
        split=dataset.split.name,
        image_column=dataset.image_column(given.get("image_column")),
        prompt_column=_prompt_column(dataset, given),
        run_column=_column(
            dataset, given.get("run_column"), None if given.get("name") else dataset.usual_column("run")
        ),
        labels=_attributes(backend, study, dataset, given.get("labels") or {}),
        values=dict(given.get("values") or {}),
        rater=rater and limits.checked_name(rater, "rater"),
        sample=given.get("sample"),
        seed=given["seed"],
        prompt=given.get("prompt"),
        name=limits.checked_name(given.get("name") or _run_name(title, dataset), "run"),
        labeller=labeller,
        most_bytes=most_bytes,
        pool=pool and limits.checked_name(pool, "set"),
        replace_prompts=given["replace_prompts"],
    )
    if task.rater and not task.labels:
        raise BadInput("A rater was named, but no column of labels. Choose one with --label.")
    task.require_clear_labels(backend.workspace, dataset)
    return Job[Imported]._start(backend, task)


def _column(dataset: "Dataset", given: str | None, usual: str | None) -> str | None:
    """An empty name means none."""
    if given is None:
        return usual
    return dataset.text_column(given) if given else None


def _prompt_column(dataset: "Dataset", given: DatasetConfig) -> str | None:
    column = _column(dataset, given.get("prompt_column"), dataset.usual_column("prompt"))
    if not (column or given.get("prompt") or given.get("prompt_column") == ""):
        choices = f"Choose the column that holds them ({', '.join(dataset.text_columns[:30])}), or give"
        raise BadInput(
            f"The dataset has no column named prompt, text or caption. {choices if dataset.text_columns else 'Give'} "
            "one prompt for all."
        )
    return column


def _attributes(
    backend: Backend, study: int, dataset: "Dataset", labels: str | Sequence[str] | Mapping[str, str]
) -> dict[str, str]:
    """The attribute that each column of labels holds, from COLUMN or COLUMN=ATTRIBUTE."""
    named = labels if isinstance(labels, Mapping) else dict(entry.partition("=")[::2] for entry in listed(labels))
    headings, attributes = LabelReader(backend.workspace.studies.get(study).catalogue, {}, {}), dict[str, str]()
    for given, attribute in named.items():
        column = dataset.text_column(given.strip())
        if not (meaning := headings.meaning(attribute or column) or attribute_key(attribute)):
            raise BadInput(f"Say which attribute the column '{column}' holds, as in --label '{column}=gender'.")
        if meaning in attributes.values():
            raise BadInput(f"Two columns were chosen for {meaning}. Import one at a time, each with its own rater.")
        attributes[column] = meaning
    return attributes


def _run_name(title: str, dataset: "Dataset") -> str:
    """The dataset's name, with any config and split but the usual ones."""
    unusual = [name for name in (dataset.split.config, dataset.split.name) if name not in ("default", "train")]
    return ", ".join(dict.fromkeys([title.rpartition("/")[2], *unusual]))[: limits.NAME_CHARACTERS]
