import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from safetensors.numpy import save_file

from evenhand.core.perception.handles import Answerer, ObjectFinder
from evenhand.core.runtime import pool
from evenhand.core.runtime.names import KOSMOS, QWEN_VL
from evenhand.core.runtime.pool import ModelPool, PooledModel, model_call
from evenhand.core.sources.base import choose_source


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


@pytest.mark.slow
@pytest.mark.parametrize(("fast_bfloat16", "gigabytes"), [(True, 4.3), (False, 8.5)])
def test_room_is_made_for_what_a_model_really_takes(monkeypatch, fast_bfloat16, gigabytes):
    monkeypatch.setattr("evenhand.core.runtime.devices.has_fast_bfloat16", lambda device: fast_bfloat16)
    assert gigabytes <= Answerer(QWEN_VL).gigabytes < 1.2 * gigabytes
    assert 6.7 <= ObjectFinder(KOSMOS).gigabytes < 8
    assert choose_source("flux")._pipeline.gigabytes > 33


def test_any_model_on_this_computer_is_weighed_by_its_files_and_each_weight_counts_once(tmp_path):
    for file, dtype in (("model", np.float32), ("model.fp16", np.float16)):
        save_file({"weight": np.zeros((500, 500), dtype)}, tmp_path / f"{file}.safetensors")
    assert 0.001 <= ObjectFinder(str(tmp_path)).gigabytes < 0.0012
