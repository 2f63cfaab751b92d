"""Starting and stopping a gateway."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Self

from aiohttp import web
from yarl import URL

from evenhand.core.errors import BadInput
from evenhand.gateway.metrics import Metrics
from evenhand.gateway.options import Options
from evenhand.gateway.recipes import ServedRecipe, open_recipes
from evenhand.gateway.recorder import Recorder
from evenhand.gateway.routes import Routes
from evenhand.gateway.upstream import API_PREFIX, LONGEST_HEADER, Upstream, checked_address

_SECONDS_BETWEEN_LOOKS, _SECONDS_WHILE_DRAINING = 0.25, 0.01
_BACKLOG = 2048
_THIS_COMPUTER = {"127.0.0.1", "localhost", "::1", "0.0.0.0", "::"}
_logger = logging.getLogger(__name__)
# aiohttp logs the raw lines of a malformed request, and one of them may be a key.
_silence = logging.Logger("silence", logging.CRITICAL + 1)


class Gateway(Options):
    """A server that speaks OpenAI's images API, and steers what it passes on to `upstream`.

    Args:
        recipe: A recipe's folder or zip, whose changes are followed, or a `Recipe`.
        upstream: The address that clients use now, such as "https://api.openai.com/v1".
        port: With 0, any free one.
        host: The address to listen on.
        recipes: More recipes by name, which a request chooses with the header X-Evenhand-Recipe.
        shadow: Log what the recipe would do, and change nothing.
        rollout: The percentage of requests to steer. The rest are a baseline.
        log: A file that gets a line for each request, with no prompt and no image. "-" is standard output.
        sample: The percentage of requests whose prompts and images are kept beside the log.
        keep_days: How long the sample is kept.
        steer_streams: Also steer a streamed request for one image.
        timeout: The seconds to wait for the upstream.
        read_timeout: The seconds to wait for a prompt's plan, after which it goes on as written.
        max_megabytes: The largest request. By default 2 for a generation or a plan, and 64 for any other.

    Example:
        >>> with Gateway("fair-service", "https://api.openai.com/v1", port=0) as gateway:
        ...     OpenAI(base_url=gateway.url).images.generate(model="gpt-image-1", prompt="a nurse", n=4)
    """

    _thread: threading.Thread | None = None

    @property
    def url(self) -> str:
        """The address to give clients in place of the upstream's, once it has started."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return str(URL.build(scheme="http", host=host, port=self.port, path=API_PREFIX))

    def start(self) -> Self:
        """Serve in a thread of its own. Returns once it is listening, and raises BadInput if it cannot."""
        if self._thread:
            raise BadInput("This gateway has already started.")
        address = checked_address(self.upstream)
        if address.port == self.port and (address.host == self.host or {address.host, self.host} <= _THIS_COMPUTER):
            raise BadInput("The upstream is the gateway's own address. Choose another port.")
        recipes = open_recipes(self)
        started: Future[None] = Future()
        self._stopping = threading.Event()
        serving = self._serve(address, recipes, started)
        thread = threading.Thread(target=asyncio.run, args=(serving,), name="gateway", daemon=True)
        thread.start()
        started.result()
        self._thread = thread
        for served in recipes.values():
            _logger.info("%s", served)
        return self

    def stop(self) -> None:
        """Take no more connections, finish the requests in flight, and write what is left of the log."""
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._thread = None

    def __enter__(self) -> Self:
        return self if self._thread else self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _serve(self, address: URL, recipes: dict[str, ServedRecipe], started: Future[None]) -> None:
        try:
            async with AsyncExitStack() as stack:
                metrics = Metrics()
                recorder = Recorder(self, metrics)
                recorder.start()
                stack.callback(recorder.close)
                upstream = Upstream(address, self.timeout)
                stack.push_async_callback(upstream.close)
                routes = Routes(self, recipes, upstream, recorder, metrics)
                stack.callback(routes.close)
                await stack.enter_async_context(self._listening(routes))
                started.set_result(None)
                await self._follow_until_stopped(recipes.values())
        except Exception as error:
            if not started.done():
                started.set_exception(error)
            elif threading.main_thread().is_alive():  # otherwise the program has ended without stopping it
                raise

    async def _follow_until_stopped(self, recipes: Iterable[ServedRecipe]) -> None:
        while not await asyncio.to_thread(self._stopping.wait, _SECONDS_BETWEEN_LOOKS):
            for served in recipes:
                await asyncio.to_thread(served.refresh)

    @asynccontextmanager
    async def _listening(self, routes: Routes) -> AsyncIterator[None]:
        application = web.Application()
        application.router.add_route("*", r"/{path:[\s\S]*}", routes.handle)
        runner = web.AppRunner(
            application,
            handler_cancellation=True,
            auto_decompress=False,
            max_field_size=LONGEST_HEADER,
            access_log=None,
            logger=_silence,
            shutdown_timeout=1,
        )
        await runner.setup()
        try:
            site = web.TCPSite(runner, self.host, self.port, backlog=_BACKLOG)
            try:
                await site.start()
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise BadInput(f"Cannot listen on {self.host}, port {self.port}: {cause}.") from None
            self.port = runner.addresses[0][1]
            yield
            # aiohttp's own shutdown stops reading, which would lose a request whose body is still arriving.
            routes.is_stopping = True
            await site.stop()
            with suppress(TimeoutError):
                async with asyncio.timeout(self.timeout + self.read_timeout):
                    await asyncio.sleep(_SECONDS_WHILE_DRAINING)
                    while routes.is_busy:
                        await asyncio.sleep(_SECONDS_WHILE_DRAINING)
        finally:
            await runner.cleanup()
