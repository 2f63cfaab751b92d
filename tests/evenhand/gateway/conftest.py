"""These tests are about serving, so a rule reads their prompts. test_shipping.py has the real reader."""

import re
from contextlib import ExitStack

import httpx
import openai
import pytest

from evenhand import Gateway, Recipe
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.prompts.reading import Reading
from evenhand.gateway.records import read_log
from tests.evenhand.gateway.upstream import running_upstream

KEY = "sk-a-clients-own-key"


def read_by_rule(_, prompts):
    found = [re.search("nurse|pilot|glazier", prompt) for prompt in prompts]
    return [Reading(slot=match.start()) if match else Reading(reason="no_person") for match in found]


@pytest.fixture
def upstream():
    with running_upstream() as started:
        yield started


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Saves a recipe for a target, and returns its folder."""
    monkeypatch.setattr(Reader, "read_prompts", read_by_rule)

    def save(target="gender", name="fix"):
        Recipe.from_target(target).card.save(tmp_path / name)
        return tmp_path / name

    return save


class Served:
    """A gateway with a plain client and OpenAI's own."""

    def __init__(self, gateway, http):
        self.gateway, self.http = gateway, http

    @property
    def openai(self):
        return openai.OpenAI(base_url=self.gateway.url, api_key=KEY)

    def generate(self, prompt="a nurse", headers=None, **fields):
        return self.http.post("/v1/images/generations", json={"prompt": prompt, **fields}, headers=headers)

    def logged(self):
        """Stops the gateway, so that its log is complete."""
        self.gateway.stop()
        return [line for line, _ in read_log(self.gateway.log_file)]


@pytest.fixture
def serve(recipe, upstream, tmp_path):
    with ExitStack() as stack:

        def start(folder=None, address=None, **options):
            options = {"port": 0, "log": tmp_path / "traffic.jsonl"} | options
            gateway = stack.enter_context(Gateway(folder or recipe(), address or upstream.url, **options))
            headers, root = {"Authorization": f"Bearer {KEY}"}, gateway.url.removesuffix("/v1")
            http = httpx.Client(base_url=root, headers=headers, timeout=60, verify=False, trust_env=False)
            return Served(gateway, stack.enter_context(http))

        yield start
