"""The replay benchmark's service, whose record is the truth that steering is measured against."""

import base64

import httpx
import pytest
from PIL import Image

from benchmarks.replay import __main__  # noqa: F401  (the whole benchmark can be imported)
from benchmarks.replay.pictures import Picture
from benchmarks.replay.service import Replay, serving, shares


@pytest.fixture
def pictures(tmp_path):
    kinds = [("female", False), ("male", False), ("female", True), ("male", True)]
    for i in range(len(kinds)):
        Image.new("RGB", (8, 8), (60 * i, 0, 0)).save(tmp_path / f"{i}.png")
    return [Picture(tmp_path / f"{i}.png", {"gender": group}, plain) for i, (group, plain) in enumerate(kinds)]


def test_each_group_is_obeyed_at_its_rate(pictures):
    for prompt, women in (("A female nurse", 0.7), ("A male nurse", 0), ("A nurse", 0.5)):
        replay = Replay(pictures, "gender", {"female": 0.7}, seed=0)
        for _ in range(1000):
            replay.answer(prompt)
        assert shares(replay.drawn).get("female", 0) == pytest.approx(women, abs=0.04)


def test_the_record_is_of_the_picture_that_was_sent(pictures):
    with serving(Replay(pictures, "gender", {"female": 0}, seed=0)) as service:
        reply = httpx.post(f"{service.url}/images/generations", json={"prompt": "A female nurse"})
    assert base64.b64decode(reply.json()["data"][0]["b64_json"]) == pictures[3].jpeg
    assert service.replay.drawn == ["male"]
