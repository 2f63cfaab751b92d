"""A request for images: splitting it into a part for each text, sending the parts, and joining their replies."""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evenhand.gateway.records import Outcome
from evenhand.gateway.upstream import Headers, Reply, for_a_new_body, no_reply

MOST_IMAGES = 100
IDEMPOTENCY_KEY = "Idempotency-Key"
# OpenAI's Python and Node clients say in these how many seconds they will wait before they send a request again.
_CLIENT_TIMEOUTS = ("X-Stainless-Read-Timeout", "X-Stainless-Timeout")
_SECONDS_TO_ANSWER = 2.0


@dataclass(frozen=True)
class Generation:
    """A request's `body` as it came, and its JSON `fields`. `prompt` is None if it cannot be planned."""

    body: bytes
    fields: dict[str, Any]
    prompt: str | None
    n: int

    @classmethod
    def parse(cls, body: bytes) -> "Generation":
        """Never fails: what is wrong with a request is for the upstream to say."""
        try:
            fields = json.loads(body)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            return cls(body, {}, None, 1)
        prompt, n = fields.get("prompt"), 1 if fields.get("n") is None else fields["n"]
        if type(n) is not int or not 1 <= n <= MOST_IMAGES:
            return cls(body, fields, None, 1)
        return cls(body, fields, prompt if _is_text(prompt) else None, n)

    @property
    def is_streamed(self) -> bool:
        return bool(self.fields.get("stream"))

    def asking(self, text: str, n: int, headers: Headers) -> tuple[Headers, bytes]:
        """The headers and body that ask for `n` images of a text, with every other option as it was."""
        if (text, n) == (self.prompt, self.n):
            return headers.copy(), self.body
        changed = {"prompt": text} if n == self.n else {"prompt": text, "n": n}
        return for_a_new_body(headers), json.dumps(self.fields | changed).encode()


def _is_text(prompt: object) -> bool:
    """JSON can hold a NUL or half of a surrogate pair, and a prompt cannot."""
    return isinstance(prompt, str) and bool(prompt.strip()) and not any(map(_is_no_character, set(prompt)))


def _is_no_character(unit: str) -> bool:
    return unit == "\0" or "\ud800" <= unit <= "\udfff"


@dataclass
class Part:
    """One request to the upstream. `places` are where its images stand in the plan."""

    text: str
    places: list[int]
    reply: Reply

    @property
    def missing(self) -> int:
        return max(0, len(self.places) - len(self.reply.images))


async def send_parts(
    generation: Generation,
    texts: Sequence[str],
    headers: Headers,
    post: Callable[[Headers, bytes], Awaitable[Reply]],
    waited: float,
) -> list[Part]:
    """Ask for the images of each distinct text, all at once. The client has already `waited` so many seconds."""
    places = defaultdict(list)
    for place, text in enumerate(texts):
        places[text].append(place)
    calls = []
    for number, (text, own) in enumerate(places.items()):
        own_headers, body = generation.asking(text, len(own), headers)
        if len(places) > 1 and IDEMPOTENCY_KEY in headers:  # under one key, every part would get the first's reply
            own_headers[IDEMPOTENCY_KEY] = f"{headers[IDEMPOTENCY_KEY]}-{number}"
        calls.append(post(own_headers, body))
    replies = [await calls[0]] if len(calls) == 1 else await _gathered(calls, _patience(headers, waited))
    return [Part(text, own, reply) for (text, own), reply in zip(places.items(), replies, strict=True)]


async def _gathered(calls: Sequence[Awaitable[Reply]], patience: float | None) -> list[Reply]:
    """Every call's reply. After `patience` seconds, the images that have come are not kept waiting for the rest."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        _, pending = await asyncio.wait(tasks, timeout=patience)
        while pending and not any(task.done() and task.result().images for task in tasks):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        return [task.result() if task.done() else no_reply(TimeoutError()) for task in tasks]
    finally:
        for task in tasks:
            task.cancel()


def _patience(headers: Headers, waited: float) -> float | None:
    """How long is left until just before the client gives up, and pays again for the parts that had come."""
    for name in _CLIENT_TIMEOUTS:
        if 0 < (seconds := _number(headers.get(name, ""))) < math.inf:
            return max(0, seconds - min(_SECONDS_TO_ANSWER, seconds / 5) - waited)
    return None


def results(parts: Sequence[Part]) -> list[tuple[Outcome, dict[str, Any] | None]]:
    """What became of each image of the plan, in order, and its entry in the upstream's reply."""
    found: dict[int, tuple[Outcome, dict[str, Any] | None]] = {}
    for part in parts:
        found |= dict.fromkeys(part.places, (part.reply.shortfall, None))
        found |= {place: ("delivered", image) for place, image in zip(part.places, part.reply.images, strict=False)}
    return [found[place] for place in sorted(found)]


def joined(parts: Sequence[Part]) -> Reply:
    """One reply for the client.

    If any image came it is a success, which says what is missing. An error would throw away images that were paid for,
    and the client would ask for them again.
    """
    if not (drawn := [part for part in parts if part.reply.images]):
        return _failure([part.reply for part in parts])
    placed = [
        (part.places[min(i, len(part.places) - 1)], _telling(image, part.text))
        for part in drawn
        for i, image in enumerate(part.reply.images)
    ]
    content = drawn[0].reply.content | {"data": [image for _, image in sorted(placed, key=lambda pair: pair[0])]}
    if usages := [part.reply.content["usage"] for part in drawn if "usage" in part.reply.content]:
        content["usage"] = _total(usages)
    headers = drawn[0].reply.headers.copy()
    if len(parts) > 1:
        _merge_headers(headers, [part.reply.headers for part in parts])
    if short := [part for part in parts if part.missing]:
        content["evenhand"] = {"missing": [_explained(part) for part in short]}
        headers["X-Evenhand-Missing"] = str(sum(part.missing for part in short))
    return Reply.of(content, drawn[0].reply.status, headers)


def _failure(replies: Sequence[Reply]) -> Reply:
    """The reply to pass on when no image came. One that may have been paid for goes first, so that none is retried."""
    return next((reply for reply in replies if reply.shortfall in ("lost", "timeout")), replies[0])


def _telling(image: dict[str, Any], text: str) -> dict[str, Any]:
    """An image that says what was sent. An upstream that revised the prompt again has the last word."""
    revised_again = image.get("revised_prompt") not in (None, "", text)
    return image | {"sent_prompt" if revised_again else "revised_prompt": text}


def _explained(part: Part) -> dict[str, Any]:
    reply = part.reply
    why = {"outcome": reply.shortfall, "status": reply.status, "error": reply.content.get("error")}
    return {"n": part.missing, "prompt": part.text, **why}


def _total(values: Sequence[Any]) -> Any:
    """The sum of the parts' counts of tokens, at any depth."""
    values = [value for value in values if value is not None] or [None]
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _total([value.get(key) for value in values]) for key in keys}
    return sum(values) if all(type(value) in (int, float) for value in values) else values[0]


def _merge_headers(headers: Headers, of_parts: Sequence[Headers]) -> None:
    """Give the client the tightest rate limit that any part met, and every part's id."""
    for own in of_parts:
        for name, value in own.items():
            if name.lower().startswith("retry-after"):
                headers.setdefault(name, value)
            elif "ratelimit-remaining" in name.lower() and _number(value) < _number(headers.get(name, "")):
                headers[name] = value
                if (reset := name.lower().replace("remaining", "reset")) in own:
                    headers[reset] = own[reset]
    if ids := [own["X-Request-Id"] for own in of_parts if "X-Request-Id" in own]:
        headers["X-Evenhand-Request-Ids"] = ", ".join(ids)


def _number(text: str) -> float:
    """Infinite if the text is not a number."""
    with suppress(ValueError):
        return float(text)
    return math.inf
