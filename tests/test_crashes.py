"""SIGKILL at twenty random moments: eight while generating, six while labelling and six while tuning."""

import os
import random
import signal
import time

import numpy as np
import pytest

from evenhand.core.labellers.clip import Clip
from evenhand.core.rewriting.rounds import Tuning, read_history
from evenhand.labelling import LabelStudy
from evenhand.storage.jobs import ACTIVE
from evenhand.tuning import Tune
from tests.processes import kill, start, until
from tests.studies import DOCTOR, NURSE, SKIN, Inline


def crash(evenhand, new_task, times, between=lambda: None):
    """Kill `evenhand resume` so many times in the middle of a job, starting a new job whenever one gets done."""
    jobs, rng, home = evenhand.workspace.store.jobs, random.Random(0), evenhand.workspace.home
    made = []
    while times:
        if not jobs.with_state(ACTIVE):
            made.append(new_task(len(made)).queue(evenhand.workspace))
        before, process = jobs.get(made[-1]).worker, start(home, "resume")
        until(lambda: (job := jobs.get(made[-1])).state != "queued" and job.worker != before)  # noqa: B023
        between()
        time.sleep(rng.uniform(0, 1.2) ** 2)
        kill(process)
        times -= jobs.get(made[-1]).state in ACTIVE
    process = start(home, "resume")
    process.join(240)
    assert process.exitcode == 0
    assert {jobs.get(job).state for job in made} == {"done"}
    return len(made)


def test_generating_and_labelling(evenhand, tmp_path):
    store, acknowledged = evenhand.workspace.store, set()

    def audit(number):
        return evenhand.audit_task([DOCTOR, NURSE], f"s{number}", SKIN, 100, method="adaptive")

    def label_by_hand():
        for row in store.images.page(1, len(acknowledged), 1):
            evenhand.give([row.id], "age", "young")
            acknowledged.add(row.id)

    studies = crash(evenhand, audit, 8, label_by_hand)
    undisturbed = Inline(tmp_path / "undisturbed")
    undisturbed.perform(audit(0))
    for number in range(studies):
        rows = evenhand.rows(f"s{number}")
        assert [(row.seed, row.sent) for row in rows] == [(row.seed, row.sent) for row in undisturbed.rows("s0")]
        assert evenhand.report(f"s{number}").prompts == undisturbed.report("s0").prompts
    for ours, theirs in zip(rows, undisturbed.rows("s0"), strict=True):
        difference = np.asarray(store.files.open(ours.file), int) - undisturbed.workspace.store.files.open(theirs.file)
        assert np.abs(difference).max() <= 2
    assert len(list(evenhand.workspace.home.rglob("*.png"))) == 200 * studies

    def relabel(number):
        return LabelStudy(study="s0", labelling=Clip(confidence=0.5 + number / 1000))

    crash(evenhand, relabel, 6, label_by_hand)
    assert len(store.labels.machine(1, evenhand.reporter("s0").run.labeller_id("clip"), "gender")) == 200
    assert len(acknowledged) >= 6 and {row.image_id for row in store.labels.human(1)} == acknowledged


def test_ctrl_c_stops_a_command_and_keeps_its_images(evenhand, tmp_path):
    (tmp_path / "prompts.txt").write_text(DOCTOR)
    options = ("--study=s", "--target=gender", "--models=practice", "-n50000")
    process, jobs = (
        start(evenhand.workspace.home, "audit", tmp_path / "prompts.txt", *options),
        evenhand.workspace.store.jobs,
    )
    until(lambda: jobs.latest() and jobs.latest().done > 64)
    os.kill(process.pid, signal.SIGINT)
    process.join(60)
    assert (process.exitcode, jobs.latest().state) == (130, "cancelled")
    assert evenhand.rows("s")


def test_tuning(evenhand, tiny_adapter, tmp_path):
    tuning = Tuning(target=evenhand.target("gender=female:80,male:20"), rounds=12, threshold=1e-9)

    def tune(number):
        return Tune(tuning=tuning, out=tmp_path / str(number), start=str(tiny_adapter))

    crash(evenhand, tune, 6)
    evenhand.perform(tune("undisturbed"))
    crashed, whole = (
        [done.prompted.gap for done in read_history(tmp_path / name).rounds] for name in ("0", "undisturbed")
    )
    assert crashed == pytest.approx(whole, abs=1e-4)
