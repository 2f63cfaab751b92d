"""Files that no row accounts for yet, or any longer. What a killed process leaves of them is swept up later."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from evenhand.storage.image_files import ImageFiles
from evenhand.storage.runs import Runs

_IMAGE_FOLDERS = "image folders.txt"


@dataclass
class Scratch:
    home: Path
    runs: Runs
    read_only: bool = False

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A temporary folder in the workspace. Its lock tells `sweep` that its process is alive."""
        if self.read_only:
            with TemporaryDirectory() as elsewhere:
                yield Path(elsewhere)
            return
        folder = self.home / "scratch" / secrets.token_hex(8)
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir()
            try:
                yield folder
            finally:
                self._clear(folder)
        folder.with_suffix(".lock").unlink(missing_ok=True)

    @contextmanager
    def unless_claimed(self, image_folders: Iterable[str]) -> Iterator[None]:
        """Afterwards, delete each of these folders of images that is no run's."""
        with self.folder() as folder:
            (folder / _IMAGE_FOLDERS).write_text(" ".join(image_folders))
            yield

    def sweep(self) -> None:
        """Finish the clearing up of processes that were killed."""
        for folder in filter(Path.is_dir, self.home.glob("scratch/*")):
            with suppress(Timeout):
                with FileLock(folder.with_suffix(".lock"), timeout=0):
                    self._clear(folder)
                folder.with_suffix(".lock").unlink(missing_ok=True)

    def _clear(self, folder: Path) -> None:
        if (listed := folder / _IMAGE_FOLDERS).exists():
            for name in set(listed.read_text().split()) - self.runs.folders():
                ImageFiles(self.home).delete_folder(name)
        shutil.rmtree(folder, ignore_errors=True)
