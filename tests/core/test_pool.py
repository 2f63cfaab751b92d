import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from evenhand.core.runtime import pool
from evenhand.core.runtime.pool import ModelPool, PooledModel, model_call


@dataclass(frozen=True)
class Counting(PooledModel):
    name: str
    kept = 2

    def load(self):
        return {"calls": 0}

    @model_call
    def count(self):
        before = self.model["calls"]
        time.sleep(0.002)
        self.model["calls"] = before + 1


@pytest.fixture(autouse=True)
def own_pool(monkeypatch):
    monkeypatch.setattr(pool, "POOL", ModelPool())


def loaded():
    return [handle.name for handle in pool.POOL.loaded]


def test_equal_handles_share_one_model_which_takes_one_call_at_a_time():
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: Counting("a").count(), range(40)))
    assert Counting("a").model == {"calls": 40}


def test_the_least_recently_used_model_gives_way():
    for name in "abac":
        Counting(name).count()
    assert loaded() == ["a", "c"]


def test_when_memory_is_short_idle_models_are_unloaded_and_busy_ones_are_not(monkeypatch):
    monkeypatch.setattr(Counting, "kept", 9)
    Counting("idle").count()
    with pool.POOL.holding(busy := Counting("busy")):
        busy.count()
        monkeypatch.setattr(pool, "free_gigabytes", lambda: 0)
        Counting("new").count()
    assert loaded() == ["busy", "new"]
