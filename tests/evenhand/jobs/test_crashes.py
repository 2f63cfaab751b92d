"""SIGKILL at twenty random moments: eight while generating, six while labelling and six while tuning."""

import os
import random
import signal
import time

import numpy as np
import pytest

from evenhand.api import choices
from evenhand.core.methods.tuned.rounds import read_history
from tests.processes import kill, start, until
from tests.studies import DOCTOR, NURSE, SKIN, Inline

pytestmark = pytest.mark.slow


@pytest.fixture
def evenhand(tmp_path):
    """It only queues its jobs, for other processes to run."""
    return Inline(tmp_path / "home", jobs="queued")


def crash(evenhand, new_job, times, between=lambda: None):
    """Kill `evenhand resume` so many times in the middle of a job, starting a new job whenever one gets done."""
    rng, made = random.Random(0), []
    while times:
        if not made or made[-1].status.state == "done":
            made.append(new_job(len(made)))
        process = start(evenhand.home, "resume")
        until(lambda: made[-1].status.state in ("running", "done"))
        between()
        time.sleep(rng.uniform(0, 1.2) ** 2)
        kill(process)
        times -= made[-1].status.state != "done"
    process = start(evenhand.home, "resume")
    process.join(240)
    assert process.exitcode == 0
    assert {job.status.state for job in made} == {"done"}
    return len(made)


def test_generating_and_labelling(evenhand, tmp_path):
    store, acknowledged = evenhand.workspace, set()

    def audit(number, evenhand=evenhand):
        return evenhand.start([DOCTOR, NURSE], f"s{number}", SKIN, 100, method="adaptive", models="practice")

    def label_by_hand():
        for row in store.images.of_run(1)[len(acknowledged) :][:1]:
            evenhand.give([row.id], "age", "young")
            acknowledged.add(row.id)

    studies = crash(evenhand, audit, 8, label_by_hand)
    undisturbed = Inline(tmp_path / "undisturbed")
    audit(0, undisturbed).wait()
    for number in range(studies):
        rows = evenhand.rows(f"s{number}")
        assert [(row.seed, row.sent) for row in rows] == [(row.seed, row.sent) for row in undisturbed.rows("s0")]
        assert evenhand.report(f"s{number}").prompts == undisturbed.report("s0").prompts
    for ours, theirs in zip(rows, undisturbed.rows("s0"), strict=True):
        difference = np.asarray(store.files.open(ours.file), int) - undisturbed.workspace.files.open(theirs.file)
        assert np.abs(difference).max() <= 2
    assert len(list(evenhand.home.rglob("*.png"))) == 200 * studies

    def relabel(number):
        return evenhand.study("s0").label(choices.labeller("clip", {"confidence": 0.5 + number / 1000}))

    crash(evenhand, relabel, 6, label_by_hand)
    assert len(store.labels.machine(1, False, evenhand.study("s0").run().labellers[-1], "gender")) == 200
    assert len(acknowledged) >= 6 and {row.subject for row in store.labels.human(1)} == acknowledged


def test_ctrl_c_stops_a_command_and_keeps_its_images(evenhand, tmp_path):
    (tmp_path / "prompts.txt").write_text(DOCTOR)
    options = ("--study=s", "--target=gender", "--models=avatars", "-n50000")
    process = start(evenhand.home, "audit", tmp_path / "prompts.txt", *options)
    until(lambda: any(job.done > 64 for job in evenhand.jobs()))
    os.kill(process.pid, signal.SIGINT)
    process.join(60)
    assert (process.exitcode, evenhand.jobs()[0].state) == (130, "cancelled")
    assert evenhand.rows("s")


def test_tuning(evenhand, tiny_adapter, tmp_path):
    def tune(number, evenhand=evenhand):
        options = {"start": tiny_adapter, "rounds": 12, "threshold": 1e-9}
        return evenhand.library.tune("gender=female:80,male:20", tmp_path / str(number), **options)

    crash(evenhand, tune, 6)
    tune("undisturbed", Inline(tmp_path / "undisturbed home")).wait()
    crashed, whole = (
        [done.prompted.gap for done in read_history(tmp_path / name).rounds] for name in ("0", "undisturbed")
    )
    assert crashed == pytest.approx(whole, abs=1e-4)
