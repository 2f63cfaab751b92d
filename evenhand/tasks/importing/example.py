"""Fetch the real example: what three generators drew for five occupations, with their authors' labels."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.formats.image_files import trusted_image_file
from evenhand.core.formats.image_folders import Listed
from evenhand.core.progress import Steps
from evenhand.core.record import Record
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing.matching import Offered
from evenhand.tasks.importing.parallel import in_parallel
from evenhand.tasks.importing.storing import Import, complete_runs, store
from evenhand.tasks.labelling.from_file import LabelImport
from evenhand.tasks.task import Cost, Task

MANIFEST = ASSETS / "example.json"
_DOWNLOADS_AT_ONCE, _RETRIES = 8, 1
_TIMEOUT_SECONDS = 5, 20  # to connect, and between two parts of a reply
_INSTEAD = "The practice example needs no download."


class Generator(Record):
    """One generator's files. `digests` holds the SHA-256 of each by its path in `folder`, and one is the `table`."""

    title: str
    folder: str
    table: str
    digests: dict[str, str]

    @property
    def images(self) -> list[str]:
        return [name for name in self.digests if name != self.table]


class Example(Record):
    """Where the example's files are, and what they hold.

    `prompts` are by the name of the folder that their images lie in, and each starts with an article and its person.
    `values` says what the words in the tables mean, where that is not obvious.
    """

    address: str
    credit: str
    rater: str
    prompts: dict[str, str]
    values: dict[str, str]
    generators: list[Generator]

    @classmethod
    def load(cls) -> "Example":
        return cls.model_validate_json(MANIFEST.read_bytes())


class ImportExample(Task[None]):
    """Gives a study a run for each of the example's generators, unless it has that run already."""

    kind: str = "example"
    study: int

    @property
    def title(self) -> str:
        return "Fetch the real audit"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(kept=sum(len(generator.images) for generator in self._missing(workspace, Example.load())))

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        example, request = Example.load(), Import(study=self.study)
        missing = self._missing(workspace, example)
        cache = yield from _fetch(example, missing)
        for generator in missing:
            folder = cache / generator.folder
            offered = [_offered(example, generator, folder, name) for name in generator.images]
            _, stored = yield from store(workspace, job, request, offered, {}, folder.name)
            run = workspace.runs.get(workspace.subjects.get([stored[generator.images[0]]])[0].image.run_id)
            workspace.runs.note(run, "credit", example.credit)
            labels = LabelImport(workspace, self.study, {}, example.values, example.rater)
            labels.read_files([folder / generator.table], run.number)
            labels.store()
            yield from complete_runs(workspace, job, request)

    def _missing(self, workspace: Workspace, example: Example) -> list[Generator]:
        complete = {run.title for run in workspace.runs.of_study(self.study) if run.complete}
        return [generator for generator in example.generators if generator.title not in complete]


def _offered(example: Example, generator: Generator, folder: Path, name: str) -> Offered:
    prompt = example.prompts[name.partition("/")[0]]
    return Offered.of(name, folder / name, trusted_image_file(folder / name), prompt, generator.title, Listed())


def _fetch(example: Example, generators: Sequence[Generator]) -> Steps[Path]:
    """Download the files that the user's cache lacks, each checked by its digest, and return the cache's folder."""
    import pooch
    import requests

    address = (os.environ.get("EVENHAND_EXAMPLE_URL") or example.address).rstrip("/") + "/"
    digests = {f"{each.folder}/{name}": digest for each in generators for name, digest in each.digests.items()}
    cache = user_cache_path("evenhand") / "example"
    files = pooch.create(
        cache, address.replace("{", "{{").replace("}", "}}"), registry=digests, retry_if_failed=_RETRIES
    )
    pooch.get_logger().setLevel(logging.WARNING)

    def fetch(name: str) -> None:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)  # pooch's own would fail in two threads at once
        try:
            files.fetch(name, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else "with an error"
            raise BadInput(f"The real audit's server answered {status} for {name}. {_INSTEAD}") from error
        except requests.RequestException as error:
            raise BadInput(
                f"The real audit could not be fetched, because there is no network connection to its server. {_INSTEAD}"
            ) from error
        except ValueError as error:
            raise BadInput(
                f"{name} is not the file that its authors published, since its digest differs. Nothing was imported. "
                f"A proxy or a sign-in page may have answered in its place. {_INSTEAD}"
            ) from error

    yield from in_parallel("Fetching the images", fetch, list(digests), _DOWNLOADS_AT_ONCE)
    return cache
