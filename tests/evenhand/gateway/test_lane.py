"""The thread that reads prompts, under more traffic than it can take. A counter stands in for the clock."""

import asyncio
import threading
from types import SimpleNamespace

from evenhand.gateway import lane
from evenhand.gateway.lane import Lane


def run_together(work, jobs, **options):
    """Each job's result or error, where all are waiting before the work begins. A job is (name, deadline)."""
    all_waiting, batches = threading.Event(), []

    def held_back(batch):
        all_waiting.wait()
        batches.append(list(batch))
        return work(batch)

    async def run():
        own = Lane("test", held_back, **options)
        calls = [asyncio.create_task(own.run(*job)) for job in jobs]
        await asyncio.sleep(0)
        all_waiting.set()
        found = await asyncio.gather(*calls, return_exceptions=True)
        own.close()
        return [type(each) if isinstance(each, Exception) else each for each in found]

    return asyncio.run(run()), batches


def test_jobs_are_done_together_and_only_the_one_at_fault_fails(monkeypatch):
    monkeypatch.setattr(lane, "time", SimpleNamespace(monotonic=lambda: 0))
    jobs = [(number, 60) for number in (1, 2, 4, 5, 0, 8, 10)]
    found, batches = run_together(lambda batch: [40 // each for each in batch], jobs, timeout=60, batch_size=4)
    assert found == [40, 20, 10, 8, ZeroDivisionError, 5, 4] and max(map(len, batches)) == 4


def test_no_time_is_spent_on_a_job_that_would_be_late_and_one_stall_is_got_over(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(lane, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def take_so_long(batch):
        clock.now += sum(batch)
        return batch

    found, batches = run_together(take_so_long, [(10, 60), (11, 19), (500, 70), (12, 570)], timeout=60)
    assert found == [10, TimeoutError, 500, 12] and [11] not in batches
