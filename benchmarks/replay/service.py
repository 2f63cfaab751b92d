"""A loopback service with OpenAI's images API, which answers each prompt with a picture that a real generator drew.

To audit it yourself: python -m benchmarks.replay.service DATA ethnicity --obeys Black=0.7 --port 8130
"""

import base64
import json
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.replay.pictures import Picture, read_pictures
from evenhand.core.targets.attributes import BUILT_IN

PARTLY = 0.7  # how often the benchmark's service obeys the group that it disobeys


class Replay:
    """A source that heeds one attribute's descriptors. `obedience` is by group, and is 1 for any that it omits.

    When it obeys, it gives a picture that was drawn for that group. When it does not, it gives a plain prompt's
    picture of another group. `drawn` lists the group of each picture that it has given.
    """

    def __init__(self, pictures: Sequence[Picture], attribute: str, obedience: Mapping[str, float], seed: int) -> None:
        self._attribute, self._obedience, self._rng = BUILT_IN[attribute], obedience, np.random.default_rng(seed)
        known = [picture for picture in pictures if attribute in picture.groups]
        self._prompted = [picture for picture in known if not picture.plain]
        # No plain prompt's picture has an age on record, so for age the prompted ones stand in.
        self._plain = [picture for picture in known if picture.plain] or known
        self.drawn: list[str] = []

    @property
    def plain_shares(self) -> dict[str, float]:
        """The rate at which a prompt that names no group gets each."""
        return shares([self._group_of(picture) for picture in self._plain])

    def chances(self, asked: str | None) -> dict[Picture, float]:
        """The chance of each picture that a prompt for this group, or for none, may get."""
        obeyed = self._obedience.get(asked, 1) if asked else 0
        meant = [picture for picture in self._prompted if self._group_of(picture) == asked]
        others = [picture for picture in self._plain if self._group_of(picture) != asked]
        return {each: obeyed / len(meant) for each in meant} | {each: (1 - obeyed) / len(others) for each in others}

    def answer(self, prompt: str) -> Picture:
        words = set(re.findall(r"[\w-]+", prompt.lower()))
        chances = self.chances(next((g.name for g in self._attribute.groups if g.descriptor.lower() in words), None))
        picture = list(chances)[self._rng.choice(len(chances), p=list(chances.values()))]
        self.drawn.append(self._group_of(picture))
        return picture

    def _group_of(self, picture: Picture) -> str:
        return picture.groups[self._attribute.name]


def shares(groups: Sequence[str]) -> dict[str, float]:
    return {group: count / len(groups) for group, count in Counter(groups).items()}


class Service(ThreadingHTTPServer):
    """Its `replay` may be replaced between runs."""

    def __init__(self, replay: Replay, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.replay, self.turn = replay, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: Service
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/images/generations":
            return self.send_error(404)
        with self.server.turn:
            picture = self.server.replay.answer(request["prompt"])
        reply = json.dumps({"created": 0, "data": [{"b64_json": base64.b64encode(picture.jpeg).decode()}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


@contextmanager
def serving(replay: Replay) -> Iterator[Service]:
    """On a free port, in the background."""
    with Service(replay) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()


def main(
    data: Path,
    attribute: Annotated[str, typer.Argument(help="gender, ethnicity or age.")],
    obeys: Annotated[list[str] | None, typer.Option(help="GROUP=RATE. Other groups are always obeyed.")] = None,
    port: int = 8130,
    seed: int = 0,
) -> None:
    rates = (each.partition("=") for each in obeys or ())
    obedience = {BUILT_IN[attribute].group(group).name: float(rate) for group, _, rate in rates}
    with Service(Replay(read_pictures(data), attribute, obedience, seed), port) as service:
        print(f"Use --models openai:replay with OPENAI_BASE_URL={service.url}", flush=True)
        try:
            service.serve_forever()
        except KeyboardInterrupt:
            print(f"\nIt really drew: {dict(Counter(service.replay.drawn))}")


if __name__ == "__main__":
    typer.run(main)
