"""A list of files with their SHA-256 digests, in the form that `sha256sum --check` reads."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from zipfile import ZipFile

MANIFEST = "manifest.sha256"
NOT_A_FILE = "not a file"  # stands for the digest of a link, a pipe or a device, none of which is ever read
Digests = Mapping[str, str]  # by each file's path within its folder, with forward slashes
_LINE = re.compile(r"^([0-9a-f]{64})  (.+)$", re.MULTILINE)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def manifest_of(digests: Digests) -> bytes:
    """The manifest of these files. They have no other, so its own digest stands for them all."""
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode(errors="replace")


def digests_in_folder(folder: Path) -> dict[str, str]:
    """The digest of each file in a folder, at any depth, apart from its manifest. Links are not followed."""
    return {name: digest for name, digest in _walk(folder, "") if name != MANIFEST}


def _walk(folder: str | Path, prefix: str) -> Iterator[tuple[str, str]]:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            with open(entry.path, "rb") as file:
                yield prefix + entry.name, hashlib.file_digest(file, "sha256").hexdigest()
        else:
            yield prefix + entry.name, NOT_A_FILE


def digests_in_zip(archive: ZipFile) -> dict[str, str]:
    """The digest of each file in a zip, apart from its manifest and from what macOS adds when it zips a folder."""
    digests = {}
    for name in archive.namelist():
        if name != MANIFEST and not name.startswith("__MACOSX/") and not name.endswith(("/", ".DS_Store")):
            with archive.open(name) as member:
                digests[name] = hashlib.file_digest(member, "sha256").hexdigest()  # type: ignore[call-overload]
    return digests


def differences(manifest: bytes, found: Digests) -> list[str]:
    """A sentence for each way in which the files that were `found` are not those of a manifest."""
    listed = {name: digest for digest, name in _LINE.findall(manifest.decode(errors="replace"))}
    problems = [] if manifest == manifest_of(listed) else [f"{MANIFEST} has been edited, or is damaged."]
    for name in sorted(listed.keys() | found.keys()):
        if found.get(name) == NOT_A_FILE:
            problems.append(f"{name} is a link or a device, and not a file.")
        elif name not in listed:
            problems.append(f"{name} is not in the manifest.")
        elif name.startswith("/") or ".." in re.split(r"[/\\]", name):
            problems.append(f"The manifest names {name}, which lies outside its folder.")
        elif name not in found:
            problems.append(f"{name} is missing.")
        elif found[name] != listed[name]:
            problems.append(f"{name} has changed.")
    return problems
