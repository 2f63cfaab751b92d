"""One client's request, and the ways of answering it."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from datetime import UTC, datetime

import aiohttp
from aiohttp import web
from yarl import URL

from evenhand.gateway.recipes import ServedRecipe
from evenhand.gateway.records import Outcome
from evenhand.gateway.upstream import Headers, Reply, Upstream, end_to_end, no_reply

RECIPE_HEADER, RECIPE_ID_HEADER = "X-Evenhand-Recipe", "X-Evenhand-Recipe-Id"
Chunks = AsyncIterable[bytes]


class Refused(Exception):
    """The gateway answers a request itself, with this error, and sends nothing upstream."""

    def __init__(self, status: int, code: str, message: str) -> None:
        self.reply = Reply.error(status, code, message)


class Exchange:
    """`recipe` is fixed as the request comes in, and every reply gives its id. `response` is set once one has begun."""

    def __init__(self, request: web.Request, served: ServedRecipe, timeout: float) -> None:
        self.request, self.served, self.recipe = request, served, served.recipe
        self.time, self._began, self._timeout = datetime.now(UTC), time.monotonic(), timeout
        self.response: web.StreamResponse | None = None
        self.keep_alive = True

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def headers_to_pass_on(self) -> Headers:
        headers = end_to_end(self.request.headers)
        headers.popall(RECIPE_HEADER, None)
        return headers

    async def read(self, most_bytes: int) -> bytes:
        """The request's whole body. Raises Refused if it is too large, which its stated length may show at once."""
        too_large = f"The gateway takes at most {most_bytes:,} bytes in such a request."
        if (self.request.content_length or 0) > most_bytes:
            raise Refused(413, "request_too_large", too_large)
        body = bytearray()
        try:
            async with asyncio.timeout(self._timeout):
                async for chunk in self.request.content.iter_any():
                    body += chunk
                    if len(body) > most_bytes:
                        raise Refused(413, "request_too_large", too_large)
        except TimeoutError:
            raise Refused(408, "request_timeout", "The request's body did not arrive in time.") from None
        except web.RequestPayloadError:
            raise Refused(400, "bad_request", "The request's body is damaged.") from None
        return bytes(body)

    async def answer(self, reply: Reply) -> None:
        """Send a whole reply. Raises ConnectionError if the client has left."""
        reply.headers["Content-Length"] = str(len(reply.body))
        response = await self._begin(reply.status, reply.headers)
        await self._write(response, reply.body)
        await response.write_eof()

    async def relay(
        self,
        upstream: Upstream,
        url: URL,
        headers: Headers,
        body: bytes,
        edit: Callable[[Chunks], AsyncIterator[bytes]] | None = None,
    ) -> Outcome:
        """Send a request on, and pass its reply back piece by piece as it comes. `edit` may change an event stream."""
        try:
            async with upstream.opened(self.request.method, url, headers, body) as source:
                headers = end_to_end(source.headers)
                if source.status >= 300 and self.request.method != "HEAD":
                    failed = Reply(source.status, headers, await source.read())
                    await self.answer(failed)
                    return failed.shortfall
                chunks: Chunks = source.content.iter_any()
                if edit and source.content_type == "text/event-stream":
                    headers.popall("Content-Length", None)
                    chunks = edit(chunks)
                response = await self._begin(source.status, headers)
                async for chunk in chunks:
                    await self._write(response, chunk)
                await response.write_eof()
                return "streamed"
        except (TimeoutError, aiohttp.ClientError) as error:
            if self._has_left:
                raise ConnectionResetError from None
            failed = no_reply(error)
            await self.fail(failed)
            return failed.shortfall

    async def fail(self, error: Reply) -> None:
        """Answer with an error. If a reply has begun, break it off, so that the client cannot take it for whole."""
        if self.response is None:
            await self.answer(error)
        elif self.request.transport:
            self.request.transport.close()

    @property
    def _has_left(self) -> bool:
        return not self.request.transport or self.request.transport.is_closing()

    async def _begin(self, status: int, headers: Headers) -> web.StreamResponse:
        headers[RECIPE_ID_HEADER] = self.recipe.id
        self.response = web.StreamResponse(status=status, headers=headers)
        if not self.keep_alive:
            self.response.force_close()
        await self.response.prepare(self.request)
        return self.response

    async def _write(self, response: web.StreamResponse, chunk: bytes) -> None:
        """A client that stops reading counts as gone."""
        if self.request.method == "HEAD":
            return
        try:
            async with asyncio.timeout(self._timeout):
                await response.write(chunk)
        except TimeoutError:
            if self.request.transport:
                self.request.transport.abort()
            raise ConnectionResetError from None
