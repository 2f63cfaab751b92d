"""Where a dataset's Parquet files are: in one file, in a folder, or on the Hub."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import yaml
from huggingface_hub import HfApi, HfFileSystem, constants, errors, metadata_load
from huggingface_hub.utils import httpx

from evenhand.core.errors import BadInput
from evenhand.core.formats.file_names import readable

_ON_THE_HUB = re.compile(
    r"(?:hf://datasets/|https://(?:huggingface\.co|hf\.co)/datasets/)?"
    r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?/?"
)
_CONVERTED = "refs/convert/parquet"  # where the Hub keeps a Parquet copy of a dataset that came in another format


@dataclass(frozen=True)
class Location:
    """A dataset's files.

    Attributes:
        source: Finds the same files again. For the Hub it names a commit.
        title: What to call the dataset.
        sizes: The bytes in each Parquet file, by its path in the dataset.
        folder: Where those paths start, or None on the Hub.
        card: The header of the dataset's README.
    """

    source: str
    title: str
    sizes: Mapping[str, int]
    folder: Path | None
    card: Mapping[str, Any] = field(default_factory=dict)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        """On the Hub, only the bytes that are read are downloaded."""
        if self.folder:
            with (self.folder / path).open("rb") as file:
                yield file
        else:
            address = f"datasets/{self.source}/{path}"
            with (
                _hub_errors(self.title),
                HfFileSystem().open(address, size=self.sizes[path], cache_type="none") as file,
            ):
                yield file


def locate(source: str) -> Location:
    """From a path if there is such a file or folder, and otherwise from a Hub id such as OWNER/NAME[@REVISION]."""
    if (path := Path(source).expanduser()).exists():
        return _on_this_machine(path.resolve())
    if source.lower().endswith(".parquet") or not (named := _ON_THE_HUB.fullmatch(source.strip())):
        raise BadInput(f"'{source}' is no file or folder here, and no Hub id of the form OWNER/NAME.")
    with _hub_errors(named["id"]):
        found = _on_the_hub(named["id"], named["revision"])
        if not found.sizes and not named["revision"]:
            with suppress(errors.RevisionNotFoundError):
                found = _on_the_hub(named["id"], _CONVERTED)
    if not found.sizes:
        raise BadInput(f"{named['id']} has no Parquet files. Download it, and import its folder of images.")
    return found


def holds_rows(path: str) -> bool:
    """Whether a path names a Parquet file of a dataset's own. A metadata.parquet only lists image files beside it."""
    *folders, name = path.lower().split("/")
    is_hidden = any(part.startswith((".", "__")) for part in (*folders, name))
    return name.endswith(".parquet") and name != "metadata.parquet" and not is_hidden


def _on_this_machine(path: Path) -> Location:
    if path.is_file():
        return Location(str(path), readable(path.stem), {path.name: path.stat().st_size}, path.parent)
    files = {file.relative_to(path).as_posix(): file for file in sorted(path.rglob("*"))}
    sizes = {name: file.stat().st_size for name, file in files.items() if holds_rows(name) and file.is_file()}
    if not sizes:
        raise BadInput(f"There are no Parquet files in {path.name}. A folder of images is read by `evenhand import`.")
    try:
        card = metadata_load(path / "README.md") if "README.md" in files else None
    except (ValueError, yaml.YAMLError) as error:
        raise BadInput("The header of the dataset's README.md is not valid YAML. Correct or remove it.") from error
    return Location(str(path), readable(path.name), sizes, path, card or {})


def _on_the_hub(name: str, revision: str | None) -> Location:
    info = HfApi().dataset_info(name, revision=revision, files_metadata=True, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or () if holds_rows(file.rfilename)}
    card = info.card_data.to_dict() if info.card_data else {}
    return Location(f"{name}@{info.sha}", name, dict(sorted(sizes.items())), None, card)


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise BadInput(f"{name} is gated. Accept its terms on Hugging Face and log in with `hf auth login`.") from error
    except errors.RevisionNotFoundError as error:
        raise BadInput(f"The dataset {name} has no such revision.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise BadInput(
            f"'{name}' is neither a folder here nor a dataset on Hugging Face. For a private one, run `hf auth login`."
        ) from error
    except errors.HfHubHTTPError as error:
        raise BadInput(f"Hugging Face answered {error.response.status_code} for {name}. Try again later.") from error
    except (httpx.TransportError, errors.OfflineModeIsEnabled) as error:
        raise BadInput(f"'{name}' is no folder here, and there is no network connection to Hugging Face.") from error
