"""A run that waits for blind labels leads to them, and goes on once it has them."""

import pytest

from evenhand.core.errors import NeedsLabels
from evenhand.ui.waiting import go_on, go_on_with_job
from tests.studies import DOCTOR
from tests.ui.headless import Headless, page


def test_going_on_opens_each_sample_that_is_awaited_and_then_resumes(evenhand):
    with pytest.raises(NeedsLabels):
        evenhand.audit(DOCTOR, "waits", ["ethnicity", "age"], 12, method="adaptive")
    run, user = evenhand.study("waits").run(), Headless(evenhand, evenhand.create_study("another"))
    assert run.labels_awaited == {"age": 6, "ethnicity": 6}

    go_on_with_job(user.visit(), evenhand.jobs()[0])
    for _ in range(2):
        visit = user.visit()
        assert (visit.study.name, user.tab.screen, visit.choices.mode) == ("waits", "label", "blind")
        name = visit.choices.attribute
        assert name in run.labels_awaited
        queue = run.label_queue(name)
        queue.answer([card.id for card in queue.cards()], run.attributes[name].names[0])
        user.do(go_on(run.number))
    evenhand.job(user.tab.view.following.job).wait()
    assert (run.count, run.status) == (12, "complete")


def test_the_sidebar_shows_the_job_that_waits_in_this_study(evenhand):
    for study in ("first", "second"):
        with pytest.raises(NeedsLabels):
            evenhand.audit(DOCTOR, study, "age", 4, method="adaptive")
    for study in map(evenhand.study, ("first", "second")):
        page().sidebar.job_updates(visit := Headless(evenhand, study).visit())
        assert evenhand.job(visit.seen.job).status.study_id == study.id
