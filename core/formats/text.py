"""A user's file as bytes and as text, within the limits."""

import re
from pathlib import Path

from striprtf.striprtf import rtf_to_text

from evenhand.core import limits
from evenhand.core.errors import BadInput

BLANK = re.compile(r"\s*(?:```\w*\s*)?")  # what is copied from a chat comes in a code fence
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_bytes(path: Path, first: int = -1) -> bytes:
    """A whole file, or its `first` so many bytes."""
    try:
        limits.at_most(path.stat().st_size, limits.TABLE_BYTES, f"bytes in {path.name}")
        with path.open("rb") as file:
            data = file.read(first)
    except OSError as error:
        raise BadInput(f"Could not read {path}: {error.strerror}.") from error
    if data.startswith(_OLD_EXCEL):
        raise BadInput(f"{path.name} is an old or password-protected Office file. Save it as plain .xlsx or CSV UTF-8.")
    return data


def decode(path: Path, data: bytes) -> str:
    """The text of a file in any of the encodings that Excel and Notepad save."""
    from bs4 import UnicodeDammit  # here, so that a program which reads no file starts sooner

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise BadInput(f"{path.name} is not text. Save it as UTF-8 (in Excel: 'CSV UTF-8' or .xlsx).")
    return with_plain_newlines(rtf_to_text(text) if text.startswith("{\\rtf") else text)


def read_text(path: Path) -> str:
    return decode(path, read_bytes(path))


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def header_key(name: str) -> str:
    """The key by which headers are compared: 'File Name', 'filename' and 'file_name' have the same."""
    return re.sub(r"[\W_]+", "", name.casefold())
