"""A folder of images made elsewhere: which files are its images, and what its names and tables say about each."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.embedded_prompts import prompt_in_json
from evenhand.core.formats.file_names import FileNames, readable
from evenhand.core.formats.patterns import Pattern
from evenhand.core.formats.plan_logs import read_plan_log
from evenhand.core.formats.tables import read_records
from evenhand.core.formats.text import read_text
from evenhand.core.text import counted

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".avif"}
_METADATA = re.compile(r"metadata\.(csv|tsv|xlsx|jsonl|json)", re.IGNORECASE)
_CONTACT_SHEET = re.compile(r"(^|/)grid-\d+[^/]*$")
_SETTINGS = re.compile(r"^(?:Negative prompt:|Steps: \d+,).*", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Listed:
    """What is said about an image outside its file.

    A recipe's log also has what was `sent` and `asked` and when, any `reason` to leave it alone, and the id of the
    `recipe`, which is empty in an older log.
    """

    prompt: str | None = None
    run: str | None = None
    sent: str | None = None
    asked: dict[str, str] = field(default_factory=dict)
    time: float | None = None
    others: list[dict[str, str]] = field(default_factory=list)
    reason: str | None = None
    recipe: str | None = None


@dataclass
class Listing:
    """What is known of each image to import, the reason for each name that is left out, and what was not read."""

    images: dict[str, Listed] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class ImageFolder:
    """`images` are by name relative to the folder. Hidden files and macOS's zip litter are passed over."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise BadInput(f"{folder} is not a folder.")
        self._files: dict[str, Path] = {}
        for place, inner, names in os.walk(folder):
            inner[:] = sorted(name for name in inner if not name.startswith(".") and name != "__MACOSX")
            for file in (Path(place, name) for name in sorted(names) if not name.startswith(".")):
                name = file.relative_to(folder).as_posix()
                is_taken = readable(name) != name and (folder / readable(name)).exists()
                self._files[name.encode(errors="backslashreplace").decode() if is_taken else readable(name)] = file
        self.images = {
            name: file for name, file in sorted(self._files.items()) if file.suffix.lower() in _IMAGE_SUFFIXES
        }
        if not self.images:
            is_dataset = any(name.lower().endswith(".parquet") for name in self._files)
            hint = " Parquet files are imported as a dataset, with `evenhand import-dataset`." if is_dataset else ""
            raise BadInput(f"There are no JPEG, PNG or WebP images to import.{hint}")
        limits.at_most(len(self.images), limits.IMAGES_PER_RUN, "images in one run")

    def listed(self, pattern: str | None, metadata: Path | None) -> Listing:
        """A prompt comes from the pattern, else a table, else a .txt or .json file of the image's name."""
        in_tables = self._in_tables(metadata)
        listing = Listing({}, in_tables.skipped, in_tables.notes)
        names = [name for name in self.images if not _CONTACT_SHEET.search(name)]
        named: dict[str, dict[str, str]] = Pattern(pattern).read_all(names) if pattern else {name: {} for name in names}
        for name in self.images:
            if name in named:
                known = in_tables.images.get(name, Listed())
                prompt = named[name].get("prompt") or known.prompt or self._beside(name)
                listing.images[name] = replace(known, prompt=prompt, run=named[name].get("run"))
            elif _CONTACT_SHEET.search(name):
                listing.skipped[name] = "It is a contact sheet of other images."
            else:
                listing.skipped[name] = "It does not fit the pattern."
        return listing

    def _beside(self, name: str) -> str | None:
        """AUTOMATIC1111 can write its settings there too."""
        stem = name.rpartition(".")[0]
        file = self._files.get(f"{stem}.txt") or self._files.get(f"{stem}.TXT") or self._files.get(f"{name}.txt")
        if file:
            return _SETTINGS.sub("", read_text(file)).strip() or None
        file = self._files.get(f"{stem}.json") or self._files.get(f"{stem}.JSON") or self._files.get(f"{name}.json")
        return prompt_in_json(read_text(file)) if file else None

    def _in_tables(self, given: Path | None) -> Listing:
        """What the table that is given says, or else the metadata tables in the folder."""
        own = {name: file for name, file in self._files.items() if _METADATA.fullmatch(file.name)}
        tables, listing = {given.name: given} if given else own, Listing()
        names = FileNames((name, name) for name in self.images if tables)
        for table_name, table in tables.items():
            from evenhand.core.formats.dates import read_times

            log = read_plan_log(table)
            records = log.records if log else read_records(table, ["file_name", "prompt"], ["sent", "asked", "time"])
            if log and log.torn:
                listing.notes.append(
                    f"Passed over {counted(len(log.torn), 'torn line')} of {table.name}, first line {log.torn[0]}."
                )
            rows = {f"Line {line} of {table.name}": row for line, row in records}
            times = read_times({where: row["time"] for where, row in rows.items()})
            if not times and any(row["time"] for row in rows.values()):
                listing.notes.append(
                    f"The column 'time' of {table.name} holds no dates such as 2026-03-14, and was not read."
                )
            inside = table_name.rpartition("/")[0]
            for where, row in rows.items():
                if (name := names.find(f"{inside}/{row['file_name']}") or names.find(row["file_name"])) is None:
                    listing.skipped[row["file_name"]] = "It is in the metadata but not in the folder."
                    continue
                prompt = limits.checked_prompt(row["prompt"]) if row["prompt"] else None
                earlier = listing.images.get(name, Listed()).prompt
                if prompt and earlier and prompt != earlier:
                    raise BadInput(f"{where} gives {name} a second, different prompt.")
                if not earlier:
                    found = from_log(prompt, row["sent"], row["asked"], times.get(where))
                    listing.images[name] = _with_plan(found, row) if log else found
        return listing


def _with_plan(image: Listed, line: dict[str, str]) -> Listed:
    """With what only a line of a recipe's own log says."""
    others = json.loads(line.get("others") or "[]")
    return replace(image, others=others, reason=line["reason"] or None, recipe=line.get("recipe", ""))


def from_log(prompt: str | None, sent: str, asked: str, time: float | None) -> Listed:
    """From the columns of a recipe's log. Where `asked` holds no groups as JSON, it and `sent` mean something else."""
    try:
        groups = {name: str(group) for name, group in json.loads(asked).items()}
    except (ValueError, AttributeError):
        groups = {}
    return Listed(prompt, None, sent if groups else None, groups, time)
