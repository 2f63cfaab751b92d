"""Which request goes where, and the routes that the gateway answers itself."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from evenhand.gateway.exchange import RECIPE_HEADER, Exchange, Refused
from evenhand.gateway.faults import report_fault
from evenhand.gateway.metrics import Metrics
from evenhand.gateway.options import Options
from evenhand.gateway.recipes import DEFAULT, ServedRecipe
from evenhand.gateway.recorder import Recorder
from evenhand.gateway.records import Unplanned
from evenhand.gateway.steering import Steering
from evenhand.gateway.upstream import API_PREFIX, Headers, Reply, Upstream

_OWN_ROUTES = {"/health": ("GET", "HEAD"), "/metrics": ("GET", "HEAD"), "/plan": ("POST",)}
_GENERATIONS = re.compile(rf"{API_PREFIX}/+images/+generations/*", re.IGNORECASE)
_logger = logging.getLogger(__name__)


class Routes:
    """Answers every request. Once it `is_stopping`, each reply closes its connection."""

    def __init__(
        self,
        options: Options,
        recipes: Mapping[str, ServedRecipe],
        upstream: Upstream,
        recorder: Recorder,
        metrics: Metrics,
    ) -> None:
        self._options, self._recipes, self._upstream = options, recipes, upstream
        self._recorder, self._metrics = recorder, metrics
        self._steering = Steering(options, upstream, recorder, metrics)
        self._in_flight, self.is_stopping = 0, False

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight or self._steering.deciding)

    def close(self) -> None:
        self._steering.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Answer any request. It is cancelled if its client leaves, which hangs up on the upstream too."""
        named = self._recipes.get(request.headers.get(RECIPE_HEADER, "").strip().lower() or DEFAULT)
        exchange = Exchange(request, named or self._recipes[DEFAULT], self._options.timeout)
        exchange.keep_alive, route = not self.is_stopping, _route_of(request)
        self._in_flight += 1
        try:
            await self._answer(exchange, route, is_known=bool(named))
        except ConnectionError:
            pass  # the client has left
        except Exception as error:
            with suppress(ConnectionError):
                await exchange.fail(error.reply if isinstance(error, Refused) else _our_fault(error))
        finally:
            self._in_flight -= 1
            status = "client_left" if exchange.response is None else exchange.response.status
            self._metrics.replies.labels(route, status).inc()
        return web.Response() if exchange.response is None else exchange.response

    async def _answer(self, exchange: Exchange, route: str, is_known: bool) -> None:
        request = exchange.request
        if (methods := _OWN_ROUTES.get(request.path)) and request.method not in methods:
            raise Refused(405, "method_not_allowed", f"{request.path} takes {methods[0]}.")
        if route == "health":
            return await exchange.answer(self._health())
        if route == "metrics":
            return await exchange.answer(self._exposition())
        if route != "other" and not is_known and not self._options.shadow:
            raise Refused(400, "unknown_recipe", f"{RECIPE_HEADER} must be one of: {', '.join(self._recipes)}.")
        unplanned: Unplanned | None = None if is_known else "unknown_recipe"
        most_bytes = self._options.most_bytes(route != "other")
        if route == "plan":
            return await self._steering.plan(exchange, await exchange.read(most_bytes), unplanned)
        if not (url := self._upstream.url_of(request.rel_url)):
            raise Refused(404, "not_found", f"The gateway passes on only what lies under {API_PREFIX}/.")
        body = await exchange.read(most_bytes)
        if route == "generations":
            await self._steering.generate(exchange, url, body, unplanned)
        else:
            await exchange.relay(self._upstream, url, exchange.headers_to_pass_on(), body)

    def _problems(self) -> list[str]:
        """The dictionaries are copied, since other threads change them."""
        known = [*(served.problems for served in self._recipes.values()), self._recorder.problems]
        return [problem for problems in known for problem in problems.copy().values()]

    def _health(self) -> Reply:
        """Always 200 while requests are served. A restart would mend neither a full disk nor a broken recipe."""
        problems = self._problems()
        recipes = {name: {"id": each.recipe.id, "rollout": each.percent} for name, each in self._recipes.items()}
        status = "degraded" if problems else "ok"
        return Reply.of({"status": status, "problems": problems, "shadow": self._options.shadow, "recipes": recipes})

    def _exposition(self) -> Reply:
        metrics = self._metrics
        metrics.in_flight.set(self._in_flight - 1)  # less this request
        metrics.problems.set(len(self._problems()))
        metrics.rollout.clear()
        for name, served in self._recipes.items():
            metrics.rollout.labels(name, served.recipe.id).set(0 if self._options.shadow else served.percent)
        return Reply(200, Headers({"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}), generate_latest(metrics.registry))


def _route_of(request: web.Request) -> str:
    if request.path in _OWN_ROUTES:
        return request.path.removeprefix("/")
    return "generations" if request.method == "POST" and _GENERATIONS.fullmatch(request.path) else "other"


def _our_fault(error: Exception) -> Reply:
    report_fault(_logger, "The gateway failed on a request", error)
    reply = Reply.error(500, "gateway_fault", "The gateway failed. The request may have been paid for.")
    reply.headers["X-Should-Retry"] = "false"
    return reply
