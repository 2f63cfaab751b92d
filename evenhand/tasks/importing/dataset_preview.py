"""What a dataset holds, so that its user can choose what to import."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from evenhand.core.errors import BadInput
from evenhand.core.formats.datasets.dataset import Dataset
from evenhand.core.formats.datasets.locations import holds_rows, locate
from evenhand.core.formats.datasets.splits import DEFAULT_SPLIT, Split, splits_of
from evenhand.core.formats.image_folders import ImageFolder
from evenhand.core.text import counted
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing import uploads

_SAMPLES = 100, 1000


@dataclass(frozen=True)
class DatasetPreview:
    """One of a dataset's `splits`, with the text in each column of its first row. Its files are not read again."""

    title: str
    dataset: Dataset
    splits: list[Split]
    first_row: dict[str, str]

    @property
    def forecast(self) -> str:
        """How large it is, and how much of it a sample would read."""
        dataset, rows = self.dataset, self.dataset.rough_rows
        about = "about " if len(dataset.split.files) > 1 else ""
        verb = "reads" if dataset.location.folder else "downloads"
        samples = [
            f"A sample of {size:,} {verb} about {_size(dataset.bytes_read_for(size))}."
            for size in _SAMPLES
            if size < rows
        ]
        return " ".join([f"It has {about}{counted(rows, 'row')} in {_size(dataset.size)}.", *samples])


def is_a_dataset(source: uploads.Files) -> bool:
    """Whether it has Parquet files, or does not exist here and so may be a Hub id. Only names are read."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        names = (file.relative_to(path).as_posix() for file in path.rglob("*")) if path.is_dir() else [path.name]
        return not path.exists() or any(map(holds_rows, names))
    return any(holds_rows(name) for file in map(Path, source) for name in _names_in(file))


def preview_dataset(
    workspace: Workspace, source: uploads.Files, split: Split | None, most_bytes: int
) -> DatasetPreview | None:
    """One split, or by default the likeliest. None if it is a folder of images with some Parquet table beside them."""
    if isinstance(source, str | Path):
        return _preview(str(source), None, split)
    with uploads.gathered(workspace, source, most_bytes) as folder:
        found = _preview(str(folder), uploads.title_of(source), split)
    uploads.discard(workspace, folder)
    return found


def _preview(source: str, title: str | None, split: Split | None) -> DatasetPreview | None:
    location = locate(source)
    splits = splits_of(location)
    likeliest = min(splits, key=lambda each: (each.config != splits[0].config, each.name != DEFAULT_SPLIT))
    dataset = Dataset.of(location, split if split and split in splits else likeliest)
    if not dataset.image_columns and _holds_images(Path(location.source)):
        return None
    dataset.require_images()
    return DatasetPreview(title or location.title, dataset, splits, dataset.first_row())


def _holds_images(folder: Path) -> bool:
    try:
        return bool(ImageFolder(folder).images)
    except BadInput:
        return False


def _names_in(file: Path) -> list[str]:
    if file.suffix.lower() != ".zip" or not is_zipfile(file):
        return [file.name]
    with ZipFile(file) as archive:
        return archive.namelist()


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):.1f} MB"
