"""Saying what was sent, in a reply that comes as server-sent events."""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress


async def telling(text: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The stream line by line, with `revised_prompt` added to the event that holds the finished image."""
    pending = bytearray()
    async for chunk in chunks:
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield b"".join(_told(text, bytes(line)) + b"\n" for line in lines)
    if pending:
        yield _told(text, bytes(pending))


def _told(text: str, line: bytes) -> bytes:
    if line.startswith(b"data:") and re.search(rb'"type"\s*:\s*"image_generation\.completed"', line):
        with suppress(ValueError, TypeError):
            event = {"revised_prompt": text} | json.loads(line.removeprefix(b"data:"))
            return b"data: " + json.dumps(event).encode() + line[len(line.rstrip()) :]
    return line
