"""Import a dataset of Parquet files, or a random sample of its rows."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pydantic import Field, TypeAdapter

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.files import write_whole
from evenhand.core.formats.file_names import is_absolute
from evenhand.core.formats.image_files import read_image_file
from evenhand.core.formats.image_folders import from_log
from evenhand.core.formats.label_tables import TableLabel
from evenhand.core.progress import Progress, Steps, finish
from evenhand.core.record import Record
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing import uploads
from evenhand.tasks.importing.matching import Offered
from evenhand.tasks.importing.parallel import in_parallel
from evenhand.tasks.importing.storing import Import, Imported, complete_runs, store
from evenhand.tasks.labelling.from_file import LabelImport
from evenhand.tasks.labelling.table_raters import Namesake
from evenhand.tasks.task import Cost, Task

if TYPE_CHECKING:  # pyarrow and the Hub's client take a while to import
    from evenhand.core.formats.datasets.dataset import Dataset
    from evenhand.core.formats.datasets.shards import Piece

_FOOTERS_AT_ONCE, _ROW_GROUPS_AT_ONCE = 8, 4
_LONGEST_NAME = 255
_OF_A_LOG = ("sent", "asked", "time")


class _Fetched(Record):
    """A row whose image, if it has one, lies in a file that is named by its number."""

    number: int
    cells: dict[str, str]
    path: str | None


_FETCHED = TypeAdapter(list[_Fetched])


class ImportDataset(Import, Task[Imported]):
    """Every choice is spelt out, and a `source` on the Hub names its commit, so that a resumed job reads the same rows.

    `labels` gives the attribute that each column of labels holds, and `values` what its words mean.
    """

    kind: str = "import dataset"
    source: str
    origin: str
    config: str
    split: str
    image_column: str
    prompt_column: str | None = None
    run_column: str | None = None
    labels: dict[str, str] = {}
    values: dict[str, str] = {}
    rater: str | None = None
    sample: int | None = Field(default=None, ge=1, le=limits.IMAGES_PER_RUN)
    seed: int = Field(default=0, ge=0, le=limits.LARGEST_SEED)
    most_bytes: int = limits.UNPACKED_BYTES
    result_type = Imported

    @property
    def title(self) -> str:
        return f"Import {self.origin}"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(kept=finish(self._choose_rows(self._open())).count)

    def require_clear_labels(self, workspace: Workspace, dataset: "Dataset") -> None:
        """Raise NeedsAnswers for the words that are no group's, before any image is downloaded."""
        words = {column: set(dataset.class_names.get(column, ())) for column in self.labels}
        if unknown := [column for column in self.labels if column not in dataset.class_names]:
            pieces = finish(self._choose_rows(dataset)).pieces
            reading = in_parallel(
                "Reading the labels", lambda piece: list(piece.read(unknown)), pieces, _FOOTERS_AT_ONCE
            )
            rows = [row for own in finish(reading) for row in own]
            words |= {column: {row.cells[column] for row in rows} for column in unknown}
        cells = [TableLabel(0, "", self.labels[column], word, "") for column in words for word in sorted(words[column])]
        self._gather_labels(workspace, cells, {}).require_answers()

    def steps(self, workspace: Workspace, job: str) -> Steps[Imported]:
        dataset = self._open()
        chosen = yield from self._choose_rows(dataset)
        folder = uploads.folder_for(workspace, job)
        rows = yield from self._fetch(dataset, chosen.pieces, folder)
        names, notes = _names_of(rows), [*self._notes(dataset, chosen)]
        offered, skipped = yield from self._check(rows, names, _times_of(rows, notes), folder)
        outcome, stored = yield from store(workspace, job, self, offered, skipped, self.origin.rpartition("/")[2])
        cells = [
            TableLabel(row.number, names[row.number], attribute, row.cells[column], "")
            for row in rows
            for column, attribute in self.labels.items()
            if names[row.number] in stored and row.cells[column]
        ]
        if cells:
            notes += self._gather_labels(workspace, cells, stored).store().lines
        elif self.labels:
            notes.append("No label was stored, because these rows have none.")
        yield from complete_runs(workspace, job, self)
        uploads.discard(workspace, folder)
        uploads.discard(workspace, Path(self.source))
        return outcome.model_copy(update={"notes": notes})

    def _open(self) -> "Dataset":
        from evenhand.core.formats.datasets.dataset import Dataset

        return Dataset.open(self.source, self.config, self.split)

    def _choose_rows(self, dataset: "Dataset") -> Steps["_Chosen"]:
        from evenhand.core.formats.datasets.shards import pieces_of, sample_of

        shards = yield from in_parallel("Counting the rows", dataset.shard, dataset.split.files, _FOOTERS_AT_ONCE)
        total = sum(shard.footer.num_rows for shard in shards)
        if not total:
            raise BadInput(f"{self.origin} has no rows.")
        if self.sample is None and total > limits.IMAGES_PER_RUN:
            raise BadInput(
                f"{self.origin} has {total:,} rows, and the limit is {limits.IMAGES_PER_RUN:,}. Take a random sample."
            )
        return _Chosen(pieces_of(shards, sample_of(total, self.sample, self.seed)), total)

    def _fetch(self, dataset: "Dataset", pieces: Sequence["Piece"], folder: Path) -> Steps[list[_Fetched]]:
        """Write the chosen rows' images into a folder, where they stay if the job stops and until it is done."""
        size = sum(piece.image_bytes for piece in pieces)
        limits.at_most(size, self.most_bytes, "bytes of images in one import")
        waiting = sum(file.stat().st_size for file in folder.iterdir())
        if 2 * size - waiting > shutil.disk_usage(folder).free:
            raise BadInput(
                f"The disk has no room for {size / 2**30:.1f} GB of images twice over. Take a smaller sample."
            )
        of_a_log = [column for column in _OF_A_LOG if column in dataset.text_columns]
        columns = [*filter(None, (self.prompt_column, self.run_column)), *self.labels, *of_a_log]
        download = _Download(columns, self.image_column, folder, self.most_bytes)
        try:
            fetched = yield from in_parallel("Reading the dataset", download.fetch, pieces, _ROW_GROUPS_AT_ONCE)
        finally:
            download.stopped = True
        return [row for own in fetched for row in own]

    def _check(
        self, rows: Sequence[_Fetched], names: Mapping[int, str], times: Mapping[str, float], folder: Path
    ) -> Steps[tuple[list[Offered], dict[str, str]]]:
        """The rows that can be used, and the reason for each of the others."""
        offered, skipped = [], {}
        for done, row in enumerate(rows):
            yield Progress("Checking the images", done, len(rows))
            name, file, cells = names[row.number], folder / str(row.number), row.cells
            try:
                if not file.exists():
                    raise BadInput("The dataset does not hold its image. Paths and addresses are never followed.")
                image = read_image_file(file)
                if not (prompt := cells.get(self.prompt_column or "") or image.prompt or self.prompt):
                    raise BadInput("It has no prompt. Choose a column of prompts, or give one prompt for all.")
                run = limits.checked_name(cells.get(self.run_column or "") or self.name, "run")
                listed = from_log(None, cells.get("sent", ""), cells.get("asked", ""), times.get(f"Row {row.number}"))
                offered.append(Offered.of(name, file, image, limits.checked_prompt(prompt), run, listed))
            except BadInput as error:
                skipped[name] = str(error)
        if not offered:
            shutil.rmtree(folder)
            raise BadInput("No image could be imported. {}: {}".format(*skipped.popitem()))
        return offered, skipped

    def _gather_labels(self, workspace: Workspace, cells: Sequence[TableLabel], ids: Mapping[str, int]) -> LabelImport:
        labels, cells = LabelImport(workspace, self.study, {}, self.values, self.rater), [c for c in cells if c.value]
        labels.learn_attributes(cells)
        labels.add(self.origin, cells, ids, Namesake(self.origin.rpartition("/")[2], self.split))
        return labels

    def _notes(self, dataset: "Dataset", chosen: "_Chosen") -> list[str]:
        rows = f"all {chosen.total:,} rows"
        if chosen.count < chosen.total:
            rows = f"{chosen.count:,} of the {chosen.total:,} rows, drawn at random with seed {self.seed},"
        notes = [f"Read {rows} of {self.origin}{dataset.about_the_split}."]
        used = {self.image_column, self.prompt_column, self.run_column, *self.labels, *_OF_A_LOG}
        if unread := [column for column in (*dataset.image_columns, *dataset.text_columns) if column not in used]:
            notes.append(f"Columns that were not read: {', '.join(unread)}.")
        return notes


@dataclass
class _Chosen:
    """The rows to import, out of a `total`."""

    pieces: list["Piece"]
    total: int

    @cached_property
    def count(self) -> int:
        return sum(len(piece.numbers) for piece in self.pieces)


@dataclass
class _Download:
    """Writes rows' images into a folder. Parquet stores a repeated value once, so they may outgrow any estimate."""

    columns: Sequence[str]
    image_column: str
    folder: Path
    most_bytes: int
    written: int = 0
    stopped: bool = False

    def fetch(self, piece: "Piece") -> list[_Fetched]:
        """The list of a piece's rows is written last, and so says that a resumed job need not read it again."""
        if (done := self.folder / f"{piece.first}.json").exists():
            return _FETCHED.validate_json(done.read_bytes())
        rows = []
        for row in piece.read(self.columns, self.image_column):
            if self.stopped:
                return []
            if row.image:
                self.written += len(row.image)
                limits.at_most(self.written, self.most_bytes, "bytes of images in one import")
                write_whole(self.folder / str(row.number), row.image)
            rows.append(_Fetched(number=row.number, cells=row.cells, path=row.path))
        write_whole(done, _FETCHED.dump_json(rows))
        return rows


def _names_of(rows: Sequence[_Fetched]) -> dict[int, str]:
    """By row number: the path of its image, with the number in front where that path is missing or not its alone."""
    paths = {row.number: _relative(row.path or "") for row in rows}
    uses = Counter(paths.values())
    return {
        number: path if path and uses[path] == 1 else f"row {number}/{path}".rstrip("/")
        for number, path in paths.items()
    }


def _relative(path: str) -> str:
    """A dataset may hold the whole path on its maker's machine, or in a zip there. Then only its file name is kept."""
    parts = PurePosixPath("".join(filter(str.isprintable, path)).partition("::")[0].replace("\\", "/")).parts
    kept = parts[-1:] if is_absolute(path) or ".." in parts else parts
    return "/".join(part for part in kept if part not in ("/", ".."))[-_LONGEST_NAME:].lstrip("/")


def _times_of(rows: Sequence[_Fetched], notes: list[str]) -> dict[str, float]:
    """By "Row NUMBER". A dataset is seldom its user's to correct, so dates that cannot be read only add a note."""
    from evenhand.core.formats.dates import read_times

    cells = {f"Row {row.number}": row.cells.get("time", "") for row in rows}
    try:
        times = read_times(cells)
    except BadInput as error:
        notes.append(f"The column 'time' was not read. {error}")
        return {}
    if not times and any(cells.values()):
        notes.append("The column 'time' holds no dates, and was not read.")
    return times
