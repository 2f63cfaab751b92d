"""When the cache computes again, and who waits for whom."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.cache import Cache


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([min, max]), st.lists(st.integers(0, 2), min_size=1))))
def test_whatever_the_slots_a_result_is_that_of_its_function_and_arguments(calls):
    cache = Cache()
    for slot, function, numbers in calls:
        assert cache.call(slot, function, numbers) == function(numbers)


def test_a_result_is_kept_for_equal_arguments_until_its_slot_is_the_least_used():
    cache = Cache()
    kept = cache.call("slot", list, (1, 2))
    for other in range(1000):
        cache.call(("small", other), list, (), size=0.001)
    assert cache.call("slot", list, (1, 2)) is kept
    for other in range(1000):
        cache.call(other, list, ())
    assert cache.call("slot", list, (1, 2)) is not kept


def test_a_failure_is_not_kept_as_a_result():
    cache = Cache()
    assert cache.call("slot", int, "1") == 1
    for _ in range(2):
        with pytest.raises(ValueError):
            cache.call("slot", int, "one")
    assert cache.call("slot", int, "1") == 1


def test_a_slow_result_is_computed_once_and_holds_up_no_other():
    cache, began, may_end = Cache(), Event(), Event()

    def slowly():
        began.set()
        may_end.wait()
        return object()

    with ThreadPoolExecutor(3) as pool:
        try:
            first, second = (pool.submit(cache.call, "slow", slowly) for _ in range(2))
            began.wait()
            assert pool.submit(cache.call, "quick", str, 1).result(30) == "1"
        finally:
            may_end.set()
    assert first.result() is second.result()
