"""A folder of images made elsewhere: which files are its images, and what its names and tables say about each."""

import json
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.file_names import FileNames
from evenhand.core.formats.patterns import Pattern
from evenhand.core.formats.text import read_text

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".avif"}
_METADATA = re.compile(r"metadata\.(csv|tsv|xlsx|jsonl|json)", re.IGNORECASE)
_CONTACT_SHEET = re.compile(r"(^|/)grid-\d+[^/]*$")
_SETTINGS = re.compile(r"^(?:Negative prompt:|Steps: \d+,).*", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Listed:
    """What is said about an image outside its file. A recipe's log also has what was `sent` and `asked`, and when."""

    prompt: str | None = None
    run: str | None = None
    sent: str | None = None
    asked: dict[str, str] = field(default_factory=dict)
    time: float | None = None


class ImageFolder:
    """`images` are by name relative to the folder. Hidden files and macOS's zip litter are passed over."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise BadInput(f"{folder} is not a folder.")
        self._folder, self._files = folder, dict[str, Path]()
        for place, inner, names in os.walk(folder):
            inner[:] = sorted(name for name in inner if not name.startswith(".") and name != "__MACOSX")
            for file in (Path(place, name) for name in sorted(names) if not name.startswith(".")):
                self._files[file.relative_to(folder).as_posix()] = file
        self.images = {
            name: file for name, file in sorted(self._files.items()) if file.suffix.lower() in _IMAGE_SUFFIXES
        }
        if not self.images:
            raise BadInput("There are no JPEG, PNG or WebP images to import.")
        limits.at_most(len(self.images), limits.IMAGES_PER_RUN, "images in one run")

    def listed(self, pattern: str | None, metadata: Path | None) -> tuple[dict[str, Listed], dict[str, str]]:
        """What is known of each image to import, and the reason for each name that is left out.

        A prompt comes from the pattern, else a table, else a .txt file of the image's name.
        """
        in_tables, absent = self._in_tables(metadata)
        found, skipped = {}, dict.fromkeys(absent, "It is in the metadata but not in the folder.")
        from_name = Pattern(pattern).read if pattern else lambda name: {}
        for name in self.images:
            if _CONTACT_SHEET.search(name):
                skipped[name] = "It is a contact sheet of other images."
            elif (named := from_name(name)) is None:
                skipped[name] = "It does not fit the pattern."
            else:
                known = in_tables.get(name, Listed())
                prompt = named.get("prompt") or known.prompt or self._beside(name)
                found[name] = Listed(prompt, named.get("run"), known.sent, known.asked, known.time)
        return found, skipped

    def _beside(self, name: str) -> str | None:
        """AUTOMATIC1111 can write its settings there too."""
        stem = name.rpartition(".")[0]
        file = self._files.get(f"{stem}.txt") or self._files.get(f"{stem}.TXT") or self._files.get(f"{name}.txt")
        return _SETTINGS.sub("", read_text(file)).strip() or None if file else None

    def _in_tables(self, given: Path | None) -> tuple[dict[str, Listed], list[str]]:
        tables = [given] if given else [file for file in self._files.values() if _METADATA.fullmatch(file.name)]
        names, listed, absent = FileNames((name, name) for name in self.images if tables), dict[str, Listed](), []
        for table in tables:
            from evenhand.core.formats.tables import read_records  # pandas takes a while to import

            inside = "." if given else table.parent.relative_to(self._folder).as_posix()
            for line, row in read_records(table, ["file_name", "prompt"], ["sent", "asked", "time"]):
                if (name := names.find(f"{inside}/{row['file_name']}") or names.find(row["file_name"])) is None:
                    absent.append(row["file_name"])
                elif row["prompt"] and listed.setdefault(name, _listed(row)).prompt != limits.checked_prompt(
                    row["prompt"]
                ):
                    raise BadInput(f"Line {line} of {table.name} gives {name} a second, different prompt.")
        return listed, absent


def _listed(row: dict[str, str]) -> Listed:
    """A column `time` that holds no dates, or `asked` that holds no groups, is about something else."""
    try:
        when = datetime.fromisoformat(row["time"])
        time = when.replace(tzinfo=when.tzinfo or UTC).timestamp()
    except ValueError:
        time = None
    try:
        asked = {name: str(group) for name, group in json.loads(row["asked"]).items()}
    except (ValueError, AttributeError):
        asked = {}
    return Listed(limits.checked_prompt(row["prompt"]), None, row["sent"] if asked else None, asked, time)
