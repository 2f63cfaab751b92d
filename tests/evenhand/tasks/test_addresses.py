"""A run keeps the address that drew its images. Until it has one, the address can be corrected."""

import pytest

from evenhand import BadInput
from evenhand.api import choices
from evenhand.core.sources.base import choose_source
from tests.stand_ins import KEY, standing_in
from tests.studies import DOCTOR, Inline

STEERED = {"method": "quota", "baseline": True}


@pytest.fixture
def other():
    with standing_in() as started:
        yield started


def from_the_environment():
    return choose_source("openai:m", clip="practice", concurrency=1)


def fails(job, cause):
    with pytest.raises(BadInput, match=cause):
        job.wait()
    return job


@pytest.mark.parametrize("drawn", [2, 4, 6])
def test_a_run_is_resumed_where_it_began(evenhand, service, other, monkeypatch, drawn):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    service.faults = [None] * drawn + [402]
    job = fails(evenhand.start(DOCTOR, "s", "gender", 4, models=from_the_environment(), **STEERED), "credit")
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    evenhand.study("s").setup.set_source(choose_source("openai:m", url=other.url))
    job.resume().wait()
    assert (len(service.drawn), other.requests) == (8, [])


def test_another_services_baseline_is_not_reused(evenhand, service, other, monkeypatch):
    for each in (service, other):
        monkeypatch.setenv("OPENAI_BASE_URL", each.url)
        evenhand.audit(DOCTOR, "s", "gender", 4, models=from_the_environment(), **STEERED)
    assert len(service.drawn) == len(other.drawn) == 8


def test_with_the_variable_unset_the_key_goes_nowhere(evenhand, service, monkeypatch, other):
    monkeypatch.setattr(type(from_the_environment()), "default_url", other.url)
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    service.key, service.faults = KEY, [402]
    job = fails(evenhand.start(DOCTOR, "s", "gender", 2, models=from_the_environment()), "credit")
    monkeypatch.delenv("OPENAI_BASE_URL")
    fails(job.resume(), f"Set OPENAI_API_KEY with OPENAI_BASE_URL={service.url}")
    assert not other.requests


@pytest.mark.parametrize("kind", ["openai", "a1111"])
@pytest.mark.parametrize("jobs", ["inline", "at once"])
def test_resume_takes_the_address_that_was_corrected_in_the_study(tmp_path, service, kind, jobs):
    evenhand, wrong = Inline(tmp_path / "home", jobs=jobs), f"{service.url}/typo"
    source = service.source(kind, tmp_path, url=wrong)
    job = fails(evenhand.start(DOCTOR, "s", "gender", 3, models=source, **STEERED), f"at {wrong} answered 404")
    evenhand.study("s").setup.set_source(source.with_options(url=service.url))
    assert job.resume().wait().count == 3
    assert [run.settings.source.address for run in evenhand.study("s").runs()] == [service.url] * 2


def test_so_does_a_run_whose_job_is_gone(evenhand, service, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/typo")
    fails(evenhand.start(DOCTOR, "s", "gender", 3, models=from_the_environment()), "404").delete()
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    assert evenhand.study("s").run().resume().wait().count == 3


def test_an_audit_of_another_address_corrects_nothing(evenhand, service, other, tmp_path):
    service.faults = [402]
    job = fails(evenhand.start(DOCTOR, "s", "gender", 1, models=service.source("openai", tmp_path)), "credit")
    evenhand.audit(DOCTOR, "s", "gender", 1, models=other.source("openai", tmp_path))
    job.resume().wait()
    assert len(service.drawn) == len(other.drawn) == 1


def test_an_address_in_the_environment_may_hold_no_password(monkeypatch):
    monkeypatch.setenv("A1111_URL", "http://ada:hunter2@127.0.0.1:1")
    with pytest.raises(BadInput, match="Use A1111_AUTH") as refused:
        choose_source("a1111:")
    assert "hunter2" not in str(refused.value) and choices.services()
