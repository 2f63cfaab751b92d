"""Jobs as the API shows them."""

import os
from pathlib import Path

import pytest

from evenhand import BadInput, Evenhand, InternalError, Run
from evenhand.core.sources.base import SOURCES, choose_source
from evenhand.jobs.worker import RESTARTS
from tests.processes import in_a_fork, until
from tests.studies import DOCTOR, Inline

SLOWLY = {"models": choose_source("avatars", batch=1, pause=0.04)}


@pytest.fixture
def evenhand(tmp_path):
    return Inline(tmp_path / "home", jobs="at once")


def stopped_midway(evenhand):
    job = evenhand.start(DOCTOR, "s", "gender", 60, **SLOWLY)
    until(lambda: job.status.done and job.status.seconds_left)
    assert evenhand.study("s").run().status == "running"
    job.cancel()
    with pytest.raises(BadInput, match="Cancelled"):
        job.wait()
    return job


def test_a_stopped_job_is_resumed_by_its_id_after_others_have_run(evenhand):
    job = stopped_midway(evenhand)
    evenhand.audit(DOCTOR, "s", "gender", 2, seed=1)
    kept, report = evenhand.rows("s", 1), evenhand.report("s", run=1)
    assert 0 < len(kept) < 60 and report.status == "stopped"
    assert any("not complete" in note for note in report.notes)

    run = Evenhand(evenhand.home).job(job.id).resume().wait()
    assert isinstance(run, Run) and (run.number, run.status) == (1, "complete")
    assert evenhand.rows("s", 1)[: len(kept)] == kept
    assert [row.position for row in evenhand.rows("s", 1)] == list(range(60))


def test_a_job_that_is_resumed_the_moment_it_is_cancelled_draws_each_image_once(evenhand):
    job = stopped_midway(evenhand)
    assert job.resume().wait().count == len(list(evenhand.home.rglob("*.png"))) == 60
    assert job.status.state == "done"


def test_a_stopped_run_is_resumed_even_when_its_job_is_gone(evenhand):
    stopped_midway(evenhand).delete()
    run = evenhand.study("s").run()
    assert run.status == "stopped" and not evenhand.jobs()
    run.resume().wait()
    assert (run.status, run.count) == ("complete", 60)


@pytest.mark.parametrize("home", ["home", "another"])
def test_a_second_object_does_not_hang_the_first(evenhand, tmp_path, home):
    first = evenhand.start(DOCTOR, "s", "gender", 12, **SLOWLY)
    second = Inline(tmp_path / home, jobs="at once").start(DOCTOR, "t", "gender", 3)
    assert (second.wait().count, first.wait().count) == (3, 12)
    assert evenhand.start(DOCTOR, "s", "gender", 2).wait().count == 2


def test_a_crash_inside_a_job_is_a_fault_of_ours(command, monkeypatch):
    monkeypatch.setattr(SOURCES["avatars"], "draw", lambda *_: 1 / 0)
    Path("prompts.txt").write_text(DOCTOR)
    message = command("audit", "prompts.txt", "--study=s", "--target=gender", "--models=avatars", "-n1", status=1)
    assert "a fault of its own. ZeroDivisionError" in message
    with pytest.raises(InternalError):
        Inline("home").audit(DOCTOR, "s", "gender", 1)


def _launch_and_die_on_drawing(home):
    SOURCES["avatars"].load = lambda _: os._exit(9)
    evenhand = Evenhand(home, jobs="queued")
    evenhand.work()
    until(lambda: evenhand.jobs()[0].state == "failed")


@pytest.mark.slow
def test_a_job_that_kills_its_process_is_not_restarted_for_ever(tmp_path):
    evenhand = Inline(tmp_path, jobs="queued")
    job = evenhand.start(DOCTOR, "s", "gender", 2)
    endings = []
    while 0 not in endings and len(endings) < RESTARTS + 4:
        endings.append(in_a_fork(_launch_and_die_on_drawing, tmp_path))
    assert endings[-1] == 0 and set(endings[:-1]) == {9}
    assert "will not restart by itself" in job.status.text
    assert Evenhand(tmp_path).job(job.id).resume().wait().count == 2


@pytest.mark.parametrize("jobs", ["queued", "inline"])
def test_the_same_request_twice_is_one_job(tmp_path, jobs):
    evenhand = Inline(tmp_path, jobs=jobs)
    first, twin, other = (evenhand.start(DOCTOR, "s", "gender", n).id for n in (2, 2, 3))
    assert first == twin != other
    assert evenhand.library.tune("gender").id == evenhand.library.tune("gender").id
