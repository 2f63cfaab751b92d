"""The file that a rater's packet gives back. assets/web/rating.js writes it."""

import re
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from evenhand.core.errors import BadInput
from evenhand.core.formats.text import BLANK, read_bytes, read_text

_MARK = re.compile(rb'"evenhand_packet"\s*:')
_MARK_OF_THE_PAGE = b'<meta name="generator" content="Evenhand packet">'
_MARKED_WITHIN_BYTES = 2**20


class PacketAnswers(BaseModel):
    """The `answers` by their cards' places, with the packet's code, and the Unix time when they were `saved`."""

    evenhand_packet: str
    saved: FiniteFloat
    answers: dict[int, str]


def read_packet_answers(path: Path) -> PacketAnswers | None:
    """The answers in a file, whatever it is called, or None if it is some other kind of file."""
    start = read_bytes(path, _MARKED_WITHIN_BYTES).replace(b"\0", b"")  # Notepad may have saved it as UTF-16
    if _MARK_OF_THE_PAGE in start:
        raise BadInput(
            f"{path.name} is the packet itself, which holds no answers. The rater opens it in a browser, presses "
            "“Save my answers”, and sends back the file that this saves."
        )
    if not _MARK.search(start):
        return None
    try:
        return PacketAnswers.model_validate_json(BLANK.sub("", read_text(path), count=1).rstrip().rstrip("`"))
    except ValidationError as error:
        raise BadInput(
            f"{path.name} holds a packet's answers, but is cut short or was edited. Ask the rater to save it again."
        ) from error
