"""A forecast is a ceiling: a paid service is never asked for more, whatever befalls the jobs."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from evenhand import BadInput
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.remote.openai import OpenAI
from evenhand.jobs import attempt
from evenhand.jobs.inline import InlineQueue
from evenhand.storage.workspace import Workspace
from evenhand.tasks import drawing, locks, trials
from tests.studies import DOCTOR, Inline

AT_ONCE, MOST_JOBS = 2, 4
RATE_LIMIT = [429] * 10_000


class Stepped(InlineQueue):
    """Jobs that advance a step at a time when told to, in pretended worker processes.

    `turn` names the job that is advancing. Its requests carry that name as their key, so each job gets its own bill.
    """

    turn = ""

    def __init__(self, workspace):
        super().__init__(workspace)
        self._workers, self._attempts = {}, {}

    def payer(self, job):
        return f"job {list(self._jobs).index(job)}"

    def advance(self, job, worker=0):
        if not self.status(job).active:
            return
        change, Stepped.turn = partial(self._change_if_active, job), self.payer(job)
        if job not in self._attempts:
            request = self.task(job).model_dump(mode="json")
            self._attempts[job] = worker, attempt.Attempt(self._worker(worker), job, request, change)
        try:
            if ended := self._attempts[job][1].advance():
                change({"state": "done", "output": ended["result"]})
        except BadInput as error:
            change({"state": "failed", "message": str(error)})
            del self._attempts[job]

    def _worker(self, number):
        if number not in self._workers:
            self._workers[number] = Workspace(self._workspace.home)
            self._workspace.workers.beat(self._workers[number].worker)
        return self._workers[number]

    def cancel(self, job):
        super().cancel(job)
        if job in self._attempts:
            self._attempts.pop(job)[1].close()

    def kill(self, number):
        """From now on the worker stores nothing and releases nothing. Returns the jobs that it was running."""
        if not (worker := self._workers.pop(number, None)):
            return []
        worker.workers.leave(worker.worker)
        worker.images.fill = worker.images.release = lambda *_: None
        running = [job for job, (own, _) in self._attempts.items() if own == number and self.status(job).active]
        for job in running:
            self.cancel(job)
        return running

    def finish(self, worker=0):
        """Advance every active job by turns, until all have ended."""
        for _ in range(600):
            if not (active := [job for job in self.recent() if job.active]):
                return
            for job in active:
                self.advance(job.id, worker)
        pytest.fail(f"A job hangs: {active[0].text}")


@pytest.fixture
def stepped(service, monkeypatch):
    """Opens a new study of a paid service, with its queue. More than 8 images are a long run."""
    monkeypatch.setattr(attempt, "_STEP_SECONDS", -1)
    monkeypatch.setattr(trials, "LONG_RUN", 8)
    monkeypatch.setattr(drawing, "_WAIT_FOR_OTHERS", 0.02)
    monkeypatch.setattr(locks, "_POLL_SECONDS", 0)
    monkeypatch.setattr(drawing, "ThreadPoolExecutor", lambda most: ThreadPoolExecutor(most, Stepped.turn))
    monkeypatch.setattr(OpenAI, "key", property(lambda _: threading.current_thread().name.partition("_")[0]))

    def wait_for_a_reply(requests, seconds, until):
        """So that a step does the same on a slow machine. Under a lasting rate limit no reply would come."""
        return wait(requests, seconds if len(service.faults) > len(RATE_LIMIT) / 2 else None, until)

    monkeypatch.setattr(drawing, "wait", wait_for_a_reply)

    @contextmanager
    def opened():
        service.charged, service.faults, service.download_faults, service.links = Counter(), [], [], True
        with TemporaryDirectory() as home:
            evenhand = Inline(home)
            evenhand._backend = replace(evenhand._backend, jobs=(queue := Stepped(evenhand.workspace)))
            study = evenhand.create_study("s")
            study.setup.set_source(choose_source("openai:m", url=service.url, clip="practice", concurrency=AT_ONCE))
            try:
                yield study, queue
            finally:
                for job in queue.recent():
                    queue.cancel(job.id)

    return opened


def start(study, method, n):
    """Returns the job, and the number of images that its forecast named."""
    options = (
        {"labeller": "pixels", "steer_with": "pixels"} if method in ("adaptive", "compare") else {"labeller": None}
    )
    if method == "compare":
        forecast = study.forecast(DOCTOR, "gender", n, methods=["quota", "adaptive"], **options)
        return study.compare(["quota", "adaptive"], DOCTOR, "gender", n, **options), forecast.images
    options |= {"method": method, "baseline": True}
    if method == "until settled":
        options |= {"method": "quota", "labeller": "pixels", "until_settled": True}
    forecast = study.forecast(DOCTOR, "gender", n, **options)
    return study.audit(DOCTOR, "gender", n, **options), forecast.images


JOB, WORKER, STEPS = st.integers(0, MOST_JOBS - 1), st.integers(0, 1), st.integers(1, 16)
METHODS = st.sampled_from(["quota", "none", "adaptive", "until settled", "quota"])
START = st.tuples(st.just("start"), METHODS, st.sampled_from([4, 4, 9]))
FAULTS = st.lists(
    st.sampled_from([None, 401, 402, 429, 500, "damaged", "hang up", "dead link"]), min_size=1, max_size=5
)
MISHAPS = st.one_of(
    START,
    st.tuples(st.just("cancel"), JOB),
    st.tuples(st.just("cancel during a rate limit"), JOB),
    st.tuples(st.just("resume"), JOB),
    st.tuples(st.just("kill"), WORKER),
    st.tuples(st.just("fail"), FAULTS),
    st.tuples(st.just("fail to download"), st.integers(1, 6)),
)


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(first=START, events=st.lists(st.tuples(JOB, WORKER, STEPS, MISHAPS), min_size=2, max_size=6))
@example(("start", "quota", 4), [(0, 0, 0, ("fail", [401, 401])), (0, 0, 30, ("start", "quota", 4))])
@example(("start", "none", 4), [(0, 0, 0, ("fail to download", 6))])
@example(("start", "quota", 4), [(0, 0, 0, ("start", "adaptive", 4))])
@example(("start", "none", 4), [(0, 0, 4, ("cancel during a rate limit", 0))])
@example(("start", "none", 9), [(0, 0, 3, ("cancel", 0)), (0, 0, 0, ("resume", 0)), (0, 0, 9, ("kill", 0))])
def test_paid_requests_never_exceed_the_forecast(stepped, service, first, events):
    """Each event comes after some steps of one job. In the end, every job is resumed until it is done."""
    with stepped() as (study, queue):
        jobs, forecast, in_flight = [], Counter(), Counter()

        def happen(event, *details):
            if event == "start" and len(jobs) < MOST_JOBS:
                job, images = start(study, *details)
                if queue.payer(job.id) not in forecast:  # the same request again is the same job
                    jobs.append(job)
                    forecast[queue.payer(job.id)] = images
            elif event in ("cancel", "resume"):
                getattr(jobs[details[0] % len(jobs)], event)()
            elif event == "cancel during a rate limit":
                job, service.faults = jobs[details[0] % len(jobs)], list(RATE_LIMIT)
                for _ in range(3):
                    queue.advance(job.id)
                job.cancel()
                service.faults = []
            elif event == "kill":
                in_flight.update(dict.fromkeys(map(queue.payer, queue.kill(*details)), AT_ONCE))
            elif event == "fail":
                service.faults += details[0]
            elif event == "fail to download":
                service.download_faults += [503] * details[0]

        happen(*first)
        for job, worker, steps, mishap in events:
            for _ in range(steps):
                queue.advance(jobs[job % len(jobs)].id, worker)
            happen(*mishap)
        queue.finish()
        service.faults, service.download_faults = [], []
        for job in reversed(jobs):
            job.resume()
        queue.finish(worker=1)

        assert [job.status.state for job in jobs] == ["done"] * len(jobs)
        assert service.charged <= forecast + in_flight
        baselines = [
            (r.settings.n, r.settings.until_settled) for r in study.runs() if r._record.key.endswith("baseline")
        ]
        assert len(baselines) == len(set(baselines))
        stored = sum(run.count for run in study.runs())
        assert stored <= service.charged.total() <= stored + in_flight.total() + trials.TRIAL_IMAGES * len(jobs)


def test_a_stopped_baseline_is_forecast_by_what_it_lacks(evenhand, service, tmp_path):
    options = {"models": service.source("openai", tmp_path, concurrency=1), "method": "quota", "baseline": True}
    service.faults = [None, None, None, 401]
    job = evenhand.start(DOCTOR, "s", "gender", 10, **options)
    assert job.status.title.endswith("10 images, and up to 10 for the baseline")
    with pytest.raises(BadInput, match="wants a key, and none is set"):
        job.wait()
    assert " for up to 17 images." in str(evenhand.study("s").forecast(DOCTOR, "gender", 10, **options))
    evenhand.audit(DOCTOR, "s", "gender", 10, **options)
    assert len(service.drawn) == 3 + 17


def test_a_baseline_that_was_counted_on_is_not_paid_for_again_unasked(evenhand, service, tmp_path):
    source = service.source("openai", tmp_path)
    evenhand.audit(DOCTOR, "s", "gender", 4, models=source)
    job = evenhand.start(DOCTOR, "s", "gender", 4, models=source, method="quota", baseline=True)
    job.cancel()
    evenhand.study("s").run().delete()
    with pytest.raises(BadInput, match="4 images that were not forecast"):
        job.resume().wait()
    assert len(service.drawn) == 4


def test_a_queued_paid_job_says_what_it_costs(command, service, tmp_path):
    (tmp_path / "p.txt").write_text(DOCTOR)
    audit = ["audit", "p.txt", "--study=s", "--target=gender", "-n50", "--method=quota", "--baseline", "--detach"]
    command(*audit, "--models=openai:m", f"--option=url={service.url}", "--clip=practice")
    assert "You pay" in command.said and "up to 104 images, of which the first 4 are a trial" in command.said
    assert not service.requests
