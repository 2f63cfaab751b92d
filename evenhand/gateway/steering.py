"""The two routes that use a recipe: a generation, which is carried out, and a plan, which is handed back."""

import asyncio
import hashlib
import random
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache
from yarl import URL

from evenhand.core import limits
from evenhand.gateway import streams
from evenhand.gateway.exchange import Exchange, Refused
from evenhand.gateway.generation import IDEMPOTENCY_KEY, MOST_IMAGES, Generation, joined, results, send_parts
from evenhand.gateway.metrics import Metrics
from evenhand.gateway.options import Options
from evenhand.gateway.planning import Decision, Planner
from evenhand.gateway.recorder import Private, Recorder
from evenhand.gateway.records import Arm, LoggedImage, LogLine, Outcome, Unplanned
from evenhand.gateway.upstream import Reply, Upstream, accept_only_readable
from evenhand.recipe import Recipe

_KEYS_REMEMBERED = 2_000
_PLAN_USAGE = f'Send JSON such as {{"prompt": "a nurse", "n": 4}}, with n from 1 to {MOST_IMAGES}.'


@dataclass(frozen=True)
class _Course:
    """The arm that a request is in, and its recipe's decision, which only the rollout waits for."""

    recipe: Recipe
    arm: Arm
    decision: asyncio.Task[Decision]

    async def ready(self) -> None:
        if self.arm == "rollout":
            await asyncio.shield(self.decision)

    def carried_out(self, generation: Generation) -> Decision:
        """What is really sent, once it is `ready`."""
        if self.arm == "rollout":
            return self.decision.result()
        return Decision.as_written(generation.prompt or "", generation.n, self.arm)


class Steering:
    """`deciding` holds the decisions under way, each of which has a request yet to be recorded."""

    def __init__(self, options: Options, upstream: Upstream, recorder: Recorder, metrics: Metrics) -> None:
        self._options, self._upstream, self._recorder, self._metrics = options, upstream, recorder, metrics
        self._planner = Planner(options.read_timeout)
        self._by_key: LRUCache[bytes, _Course] = LRUCache(_KEYS_REMEMBERED)
        self.deciding: set[asyncio.Task[Decision]] = set()

    def close(self) -> None:
        self._planner.close()

    async def generate(self, exchange: Exchange, url: URL, body: bytes, unplanned: Unplanned | None) -> None:
        """Carry out a request for images. `unplanned` is any reason, already known, to leave it as it is."""
        generation = Generation.parse(body)
        course = self._course(exchange, generation, unplanned or self._why_unplanned(generation))
        outcomes: list[Outcome] = ["client_left"] * generation.n  # unless this runs to its end
        images: list[str | None] = [None] * generation.n
        try:
            await course.ready()
            texts, headers = course.carried_out(generation).texts, exchange.headers_to_pass_on()
            accept_only_readable(headers)
            if generation.prompt is None or generation.is_streamed:
                edit = None
                if generation.prompt not in (None, texts[0]):
                    headers, body = generation.asking(texts[0], generation.n, headers)
                    headers["Accept-Encoding"], edit = "identity", partial(streams.telling, texts[0])
                outcomes = [await exchange.relay(self._upstream, url, headers, body, edit)] * generation.n
                return
            is_off = course.arm == "shadow" or (course.arm == "baseline" and not exchange.served.percent)
            parts = await send_parts(generation, texts, headers, partial(self._upstream.post, url), exchange.seconds)
            await exchange.answer(parts[0].reply if is_off else joined(parts))
            found = results(parts)
            outcomes, images = [outcome for outcome, _ in found], [_encoded(image) for _, image in found]
        finally:
            self._record(exchange, generation, course, outcomes, images)

    async def plan(self, exchange: Exchange, body: bytes, unplanned: Unplanned | None) -> None:
        """Say what to send for each image, to a backend that calls its model itself."""
        generation = Generation.parse(body)
        if generation.prompt is None:
            raise Refused(400, "bad_request", _PLAN_USAGE)
        course = self._course(exchange, generation, unplanned or self._why_unplanned(generation, is_plan=True))
        try:
            decision, done = await asyncio.shield(course.decision), course.carried_out(generation)
            images = zip(done.texts, done.asked, done.others, strict=True)
            plan = {
                "recipe": course.recipe.id,
                "name": exchange.served.name,
                "arm": course.arm,
                "reason": decision.reason,
                "kept": decision.kept,
                "images": [{"sent": text, "asked": asked, "others": others} for text, asked, others in images],
            }
            await exchange.answer(Reply.of(plan))
        finally:
            self._record(exchange, generation, course, ["planned"] * generation.n, None)

    def _why_unplanned(self, generation: Generation, is_plan: bool = False) -> Unplanned | None:
        if generation.prompt is None:
            return "bad_request"
        if len(generation.prompt) > limits.PROMPT_CHARACTERS:
            return "too_long"
        if not is_plan and generation.is_streamed and not (self._options.steer_streams and generation.n == 1):
            return "streaming"
        return None

    def _course(self, exchange: Exchange, generation: Generation, unplanned: Unplanned | None) -> _Course:
        """Draw the request's arm and start on its decision.

        A request that is sent again under its idempotency key takes the same course. The upstream then sees the same
        parts under the same keys, and charges once.
        """
        key = None if unplanned else exchange.request.headers.get(IDEMPOTENCY_KEY)
        digest = hashlib.sha256(ascii((exchange.served.name, key)).encode() + generation.body).digest() if key else None
        if digest and (course := self._by_key.get(digest)):
            exchange.recipe = course.recipe
            return course
        arm: Arm = "rollout" if random.random() * 100 < exchange.served.percent else "baseline"
        if self._options.shadow:
            arm = "shadow"
        decision = asyncio.create_task(self._decide(exchange.recipe, generation, arm, unplanned))
        self.deciding.add(decision)
        decision.add_done_callback(self.deciding.discard)
        course = _Course(exchange.recipe, arm, decision)
        if digest:
            self._by_key[digest] = course
        return course

    async def _decide(self, recipe: Recipe, generation: Generation, arm: Arm, unplanned: Unplanned | None) -> Decision:
        prompt = generation.prompt or ""
        if unplanned:
            return Decision.as_written(prompt, generation.n, unplanned)
        with self._metrics.planning.time():
            return await self._planner.decide(recipe, prompt, generation.n, arm)

    def _record(
        self,
        exchange: Exchange,
        generation: Generation,
        course: _Course,
        outcomes: list[Outcome],
        images: list[str | None] | None,
    ) -> None:
        """Record a request as soon as its decision is made. With no `images` it cannot be sampled."""
        status = None if exchange.response is None else exchange.response.status
        seconds, is_steered = round(exchange.seconds, 3), course.arm == "rollout"

        def record(decided: asyncio.Task[Decision]) -> None:
            decision, done = decided.result(), course.carried_out(generation)
            line = LogLine(
                time=exchange.time,
                recipe=course.recipe.id,
                name=exchange.served.name,
                arm=course.arm,
                reason=decision.reason,
                kept=decision.kept,
                status=status,
                seconds=seconds,
                images=[
                    LoggedImage(outcome=outcome, asked=asked, others=list(others), would_ask={} if is_steered else plan)
                    for outcome, asked, others, plan in zip(
                        outcomes, done.asked, done.others, decision.asked, strict=True
                    )
                ],
            )
            private = Private(generation.prompt, done.texts, images) if images and generation.prompt else None
            self._recorder.record(line, course.recipe, private)

        if course.decision.done():
            record(course.decision)
        else:
            course.decision.add_done_callback(record)


def _encoded(image: dict[str, object] | None) -> str | None:
    """An image's base64. A link is never followed, since it may lead anywhere."""
    image = image or {}
    if isinstance(encoded := image.get("b64_json"), str) and encoded:
        return encoded
    return link if isinstance(link := image.get("url"), str) and link.startswith("data:") else None
