"""The one service that a gateway calls. It follows no redirect, keeps no cookie and retries nothing that costs."""

import asyncio
import gzip
import json
import re
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import aiohttp
import brotli
from multidict import CIMultiDict
from pydantic_core import from_json, to_json
from yarl import URL

from evenhand.core.errors import BadInput
from evenhand.core.sources.remote.openai import REFUSALS
from evenhand.gateway.records import Outcome

Headers = CIMultiDict[str]
API_PREFIX = "/v1"
# These are about one connection, and not about the message (RFC 9110, section 7.6.1).
_HOP_BY_HOP = frozenset(
    "connection expect host keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    "transfer-encoding upgrade".split()
)
_ABOUT_THE_BYTES = ("Content-Length", "Content-Encoding", "Content-MD5", "Content-Digest", "Digest", "ETag")
_CONNECT_SECONDS = 10
# Less than common servers wait. A paid request cannot be sent again if its connection closes under it.
_IDLE_SECONDS = 1.5
_UNQUOTINGS = 4
LONGEST_HEADER = 2**16  # in bytes. A token or a cookie can pass aiohttp's own limit
_UNREACHABLE = {
    aiohttp.ClientConnectorDNSError: "its name was not found",
    aiohttp.ClientConnectorCertificateError: "its certificate is not trusted",
    aiohttp.ClientSSLError: "TLS failed",
}


def _inflate(body: bytes) -> bytes:
    """Servers send "deflate" both with and without zlib's header."""
    try:
        return zlib.decompress(body)
    except zlib.error:
        return zlib.decompress(body, -zlib.MAX_WBITS)


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": gzip.decompress,
    "deflate": _inflate,
    "br": brotli.decompress,
}


def _parsed(body: bytes) -> Any:
    """Pydantic's JSON is several times faster on an image, but only Python's own takes half of a surrogate pair."""
    try:
        return from_json(body)
    except ValueError:
        return json.loads(body)


def _dumped(content: object) -> bytes:
    try:
        return to_json(content)
    except ValueError:
        return json.dumps(content).encode()


@dataclass
class Reply:
    """A whole reply, with its body as it came. One that stands in for the upstream's says why in `failure`."""

    status: int
    headers: Headers
    body: bytes
    failure: Outcome | None = None

    @classmethod
    def of(cls, content: object, status: int = 200, headers: Headers | None = None) -> "Reply":
        """A reply in JSON. `headers` may be those of another body."""
        headers = for_a_new_body(headers or Headers())
        headers["Content-Type"] = "application/json"
        return cls(status, headers, _dumped(content))

    @classmethod
    def error(cls, status: int, code: str, message: str) -> "Reply":
        """An error of the gateway's own, in the form that OpenAI's clients read."""
        return cls.of({"error": {"message": message, "type": "evenhand_gateway", "param": None, "code": code}}, status)

    @cached_property
    def content(self) -> dict[str, Any]:
        """The body's JSON object, or an empty one if it has none."""
        body = self.body
        try:
            for coding in reversed(_listed(self.headers, "Content-Encoding")):
                body = _DECODERS[coding](body)
            content = _parsed(body)
        except (ValueError, KeyError, OSError, EOFError, RecursionError, zlib.error, brotli.error):
            return {}
        return content if isinstance(content, dict) else {}

    @property
    def images(self) -> list[dict[str, Any]]:
        data = self.content.get("data") if self.is_success else None
        return [image for image in data if isinstance(image, dict)] if isinstance(data, list) else []

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def shortfall(self) -> Outcome:
        """What became of an image that this reply should hold and does not."""
        if self.failure:
            return self.failure
        if self.is_success:
            return "lost"
        error = self.content.get("error")
        if isinstance(error, dict) and error.get("code") in REFUSALS:
            return "refused"
        return "rate_limited" if self.status == 429 else "error"


def no_reply(error: Exception) -> Reply:
    """What the client gets when the upstream gave no whole reply.

    Once a request has gone out it may have been paid for, so OpenAI's clients are told not to send it again.
    """
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        cause = next(
            (words for kind, words in _UNREACHABLE.items() if isinstance(error, kind)), "no connection was made"
        )
        reply = Reply.error(502, "upstream_unreachable", f"Nothing was sent to the gateway's upstream: {cause}.")
        reply.failure = "unreachable"
        return reply
    paid = "The request may have been paid for, so it was not sent again."
    if isinstance(error, TimeoutError):
        reply = Reply.error(504, "upstream_timeout", f"The upstream did not answer in time. {paid}")
        reply.failure = "timeout"
    else:
        reply = Reply.error(502, "upstream_lost", f"The upstream's reply broke off. {paid}")
        reply.failure = "lost"
    reply.headers["X-Should-Retry"] = "false"
    return reply


class Upstream:
    """Make it inside the event loop that will use it, and close it there."""

    def __init__(self, address: URL, timeout: float) -> None:
        self._base, self._timeout = str(address).rstrip("/"), timeout
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=LONGEST_HEADER,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=timeout),
        )

    async def close(self) -> None:
        await self._session.close()

    def url_of(self, asked: URL) -> URL | None:
        """Where a client's path and query lie at the upstream, or None if that would be outside its address."""
        if not f"{asked.raw_path}/".startswith(f"{API_PREFIX}/") or _climbs(asked.raw_path):
            return None
        return URL(self._base + asked.raw_path_qs.removeprefix(API_PREFIX), encoded=True)

    @asynccontextmanager
    async def opened(
        self, method: str, url: URL, headers: Headers, body: bytes
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and yield its reply once that has begun. Raises TimeoutError or a ClientError."""
        async with asyncio.timeout(self._timeout):
            response = await self._session.request(
                method, url, headers=headers, data=body or None, allow_redirects=False
            )
        async with response:
            yield response

    async def post(self, url: URL, headers: Headers, body: bytes) -> Reply:
        """Send a request once, and return its whole reply, or one that says why there is none."""
        try:
            async with asyncio.timeout(self._timeout), self.opened("POST", url, headers, body) as response:
                return Reply(response.status, end_to_end(response.headers), await response.read())
        except (TimeoutError, aiohttp.ClientError) as error:
            return no_reply(error)


def checked_address(text: str) -> URL:
    """The upstream's address. Raises BadInput, with a message that repeats no secret, if it is not one."""
    advice = "Give the address that your client uses now, such as https://api.openai.com/v1."
    try:
        address = URL(text.strip())
    except ValueError:
        raise BadInput(f"The upstream is not an address. {advice}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise BadInput(f"The upstream must start with http:// or https:// and a host. {advice}")
    if address.user or address.password or address.query_string or address.fragment:
        raise BadInput("The upstream's address cannot hold a login or a query. Each client sends its own key.")
    if address.path.rstrip("/").endswith("/images/generations"):
        raise BadInput(f"Leave /images/generations out of the upstream. {advice}")
    return address


def end_to_end(headers: Mapping[str, str]) -> Headers:
    """The headers that a proxy passes on."""
    dropped = _HOP_BY_HOP.union(_listed(headers, "Connection"))
    return Headers((name, value) for name, value in headers.items() if name.lower() not in dropped)


def for_a_new_body(headers: Headers) -> Headers:
    """A copy without the headers that describe the old body's bytes."""
    headers = headers.copy()
    for name in _ABOUT_THE_BYTES:
        headers.popall(name, None)
    return headers


def accept_only_readable(headers: Headers) -> None:
    """Stop asking for any compression that the gateway could not undo, since it has to read the reply."""
    accepted = _listed(headers, "Accept-Encoding")
    readable = [coding for coding in accepted if coding.partition(";")[0].strip() in _DECODERS]
    if readable != accepted:
        headers["Accept-Encoding"] = ", ".join(readable) or "identity"


def _listed(headers: Mapping[str, str], name: str) -> list[str]:
    return [item.strip() for item in headers.get(name, "").lower().split(",") if item.strip()]


def _climbs(path: str) -> bool:
    """Whether any server could read a segment as "..". Some decode twice, split at a backslash or drop ";x"."""
    for _ in range(_UNQUOTINGS):
        path = unquote(path)
    return unquote(path) != path or bool(re.search(r"[/\\]\s*\.\s*\.[\s.]*(?:[/\\;?#\0]|$)", path))
