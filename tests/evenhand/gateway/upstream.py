"""A loopback service that speaks OpenAI's images API. Each of its images is the text that it was drawn from."""

import asyncio
import base64
import json
import threading
from collections import deque
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web


class Seen(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def fields(self):
        return json.loads(self.body)


def drawn(fields):
    images = [{"b64_json": base64.b64encode(fields["prompt"].encode()).decode()}] * (fields.get("n") or 1)
    usage = {"total_tokens": 10 * len(images), "input_tokens_details": {"text_tokens": 3}}
    return {"created": 1, "data": images, "usage": usage}


def shown(image):
    """The text that an image of a reply was drawn from."""
    return base64.b64decode(image["b64_json"] if isinstance(image, dict) else image.b64_json).decode()


def error(status, code=None, **headers):
    content = {"error": {"message": "No.", "type": "upstream", "code": code}}
    return web.json_response(content, status=status, headers={k.replace("_", "-"): v for k, v in headers.items()})


async def draw(request):
    return web.json_response(drawn(await request.json())) if request.body_exists else error(404)


class Upstream:
    """Replace `answer` to change how it behaves. `left` counts the requests whose caller hung up."""

    def __init__(self, remembered):
        self.answer, self.seen, self.left, self.url = draw, deque(maxlen=remembered), 0, None

    @property
    def prompts(self):
        return [each.fields["prompt"] for each in self.seen]

    async def handle(self, request):
        self.seen.append(Seen(request.method, request.raw_path, request.headers, await request.read()))
        try:
            return await self.answer(request)
        except asyncio.CancelledError:
            self.left += 1
            raise


@contextmanager
def running_upstream(remembered=None):
    upstream, loop = Upstream(remembered), asyncio.new_event_loop()
    application = web.Application(client_max_size=2**30)
    application.router.add_route("*", r"/{path:[\s\S]*}", upstream.handle)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.01, max_field_size=2**16)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start())
    upstream.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield upstream
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
