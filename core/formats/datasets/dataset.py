"""One split of a dataset: what its first file shows of it, and which columns are meant when none is named."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from evenhand.core.errors import BadInput
from evenhand.core.formats.datasets.locations import Location, locate
from evenhand.core.formats.datasets.shards import Shard, pieces_of
from evenhand.core.formats.datasets.splits import Split, choose_split, splits_of
from evenhand.core.formats.text import header_key

# The usual names of each kind of column, the likeliest first.
_USUAL_NAMES = {
    "image": ("image", "img", "jpg", "png", "webp"),
    "prompt": ("prompt", "prompts", "text", "caption", "captions"),
    "run": ("run", "generator", "model", "modelname"),
}
_NAMES_SHOWN = 30


@dataclass(frozen=True)
class Dataset:
    """Opening one reads the list of its files and the footer of the first."""

    location: Location
    split: Split
    first: Shard

    @classmethod
    def open(cls, source: str, config: str | None = None, split: str | None = None) -> "Dataset":
        """From a file, a folder or a Hub id. Raises BadInput, with the choices, if the config or split is unclear."""
        location = locate(source)
        return cls.of(location, choose_split(location, config, split))

    @classmethod
    def of(cls, location: Location, split: Split) -> "Dataset":
        return cls(location, split, Shard.open(location, split.files[0]))

    def shard(self, path: str) -> Shard:
        return self.first if path == self.first.path else Shard.open(self.location, path)

    @property
    def image_columns(self) -> list[str]:
        return self.first.image_columns

    @property
    def text_columns(self) -> list[str]:
        return self.first.text_columns

    @property
    def class_names(self) -> dict[str, list[str]]:
        return self.first.class_names

    @property
    def size(self) -> int:
        """The bytes in its files."""
        return sum(self.location.sizes[path] for path in self.split.files)

    @property
    def rough_rows(self) -> int:
        """How many rows it has if its other files are like the first."""
        return round(self.first.footer.num_rows * self.size / self.location.sizes[self.first.path])

    def bytes_read_for(self, sample: int) -> int:
        """About how much of its files a random sample reads: the row groups that hold a chosen row."""
        groups = max(1, self.first.footer.num_row_groups * self.size / self.location.sizes[self.first.path])
        share_chosen = min(1, sample / max(1, self.rough_rows))
        return round(self.size * (1 - (1 - share_chosen) ** (self.rough_rows / groups)))

    @property
    def about_the_split(self) -> str:
        """Words to follow its title, which are empty if it is all of its dataset."""
        if (count := len(splits_of(self.location))) == 1 and not self.split.name.startswith("partial"):
            return ""
        return f" (config {self.split.config}, split {self.split.name}; it has {count:,} in all)"

    def first_row(self) -> dict[str, str]:
        """The text in each column of its first row, if it has one."""
        rows = (row for piece in pieces_of([self.first], [0]) for row in piece.read(self.text_columns))
        return next((row.cells for row in islice(rows, 1)), {})

    def usual_column(self, kind: str) -> str | None:
        """The column of images, of prompts or of runs, if its name says so. The only one of images needs no name."""
        columns = self.image_columns if kind == "image" else self.text_columns
        by_key = {header_key(column): column for column in reversed(columns)}
        only = columns[0] if kind == "image" and len(columns) == 1 else None
        return next((by_key[name] for name in _USUAL_NAMES[kind] if name in by_key), only)

    def require_images(self) -> None:
        if not self.image_columns:
            raise BadInput(
                f"The dataset has no column of images, only {_listed(self.text_columns)}. Paths and addresses are "
                "never followed, so download its images and import their folder."
            )

    def image_column(self, given: str | None) -> str:
        """The one that is given, or else the usual one. Raises BadInput, with the choices."""
        self.require_images()
        if not (column := given or self.usual_column("image")):
            raise BadInput(f"Choose one of the dataset's columns of images: {_listed(self.image_columns)}.")
        return _among(column, self.image_columns, "images")

    def text_column(self, given: str) -> str:
        """Its name as the dataset spells it. Raises BadInput, with the choices."""
        return _among(given, self.text_columns, "text")


def _among(given: str, columns: Sequence[str], kind: str) -> str:
    alike = [column for column in columns if header_key(column) == header_key(given)]
    if given in columns or len(alike) == 1:
        return given if given in columns else alike[0]
    raise BadInput(f"The dataset has no column of {kind} named '{given}'. It has: {_listed(columns)}.")


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(columns[:_NAMES_SHOWN]) or "none"
