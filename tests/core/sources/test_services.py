"""Image services, against a stand-in for each."""

from zipfile import ZipFile

import pytest

from evenhand import BadInput, Recipe
from evenhand.api import choices
from evenhand.core.sources.base import choose_source
from evenhand.tasks.trials import TRIAL_IMAGES
from tests import processes
from tests.stand_ins import KEY, SERVICES
from tests.studies import DOCTOR, SKIN, seen


@pytest.mark.parametrize("kind", SERVICES)
def test_rate_limits_and_errors_are_tried_again(evenhand, service, tmp_path, kind):
    service.faults = [429, 500, 503, 429, 429]
    report = evenhand.audit(DOCTOR, "s", "gender", 6, models=service.source(kind, tmp_path), method="quota")
    assert not service.faults and report.prompts[0].attributes["gender"].counted == len(service.drawn) == 6
    assert seen(report, "gender") == {"female": 0.5, "male": 0.5}


@pytest.mark.parametrize("kind", SERVICES)
@pytest.mark.parametrize(("status", "cause"), [(401, "did not accept the key"), (402, "credit with .* is spent")])
def test_a_wrong_key_or_spent_credit_stops_the_job_at_once(evenhand, service, tmp_path, kind, status, cause):
    service.faults = [None, None, status]
    job = evenhand.start(DOCTOR, "s", "gender", 5, models=service.source(kind, tmp_path, concurrency=1))
    with pytest.raises(BadInput, match=cause):
        job.wait()
    assert len(service.requests) == 3
    assert job.resume().wait().count == len(service.drawn) == 5


def test_a_service_that_stays_down_stops_the_job(evenhand, service, tmp_path):
    service.faults = [503] * 50
    with pytest.raises(BadInput, match=r"503.*tried 5 times"):
        evenhand.audit(DOCTOR, "s", "gender", 5, models=service.source("openai", tmp_path, concurrency=1))


@pytest.mark.parametrize("kind", ["openai", "hf"])
def test_refusing_one_group_more_often_is_a_finding(evenhand, service, tmp_path, kind):
    service.refuses = lambda prompt: "female" in prompt and len(service.requests) % 4 > 0
    source = service.source(kind, tmp_path, concurrency=1).as_accepted()
    report = evenhand.audit(DOCTOR, "s", "gender", 40, models=source, method="quota")
    refused = report.refusals["gender"].groups["female"].refused
    assert report.prompts[0].attributes["gender"].excluded == {"refused": refused} and refused == 40 - len(
        service.drawn
    )
    assert report.refusals["gender"].more_often == ["female"]
    assert f"The service refused {refused / 20:.0%} of the images that asked for female" in str(report.finding())


def test_a_rewritten_prompt_is_kept_and_nothing_claims_the_same_seeds(evenhand, service, tmp_path):
    service.revises, source = True, service.source("openai", tmp_path)
    comparison = evenhand.compare(DOCTOR, "s", "gender", 8, ["quota", "adaptive"], models=source)
    assert {outcome.baseline_similarity for outcome in comparison.outcomes} == {None}
    run = evenhand.study("s").run(2)
    details = run.images()[0].details()
    assert details["Rewritten by the service"].endswith("in soft light") and "Seed" not in details
    assert run.report().seed is None
    with pytest.raises(BadInput, match="takes no seeds"):
        run.images()[0].remake()
    with pytest.raises(BadInput, match="takes only words"):
        evenhand.audit(DOCTOR, "s", "gender", 4, models=source, method="direction")
    run.recipe(tmp_path / "recipe")
    assert len(set(Recipe.load(tmp_path / "recipe").rewrite(DOCTOR, 2))) == 2
    assert "You pay OpenAI for up to 20 images" in str(
        evenhand.study("s").forecast(DOCTOR, "gender", 10, models=source, method="quota", baseline=True)
    )


@pytest.mark.parametrize("kind", SERVICES)
def test_a_kill_costs_only_the_requests_that_were_under_way(evenhand, service, tmp_path, kind):
    (tmp_path / "p.txt").write_text(DOCTOR)
    service.latency, source = 0.05, service.source(kind, tmp_path)
    options = [f"--models={source.name}", f"--option=url={service.url}", "--option=concurrency=2", "--clip=practice"]
    audit = ["audit", tmp_path / "p.txt", "--study=s", "--target=gender", "-n30", "--labeller=pixels", "--yes"]
    process = processes.start(evenhand.home, *audit, *options)
    processes.until(lambda: len(service.drawn) >= 12 or process.exitcode)
    processes.kill(process)
    assert evenhand.study("s").run().count < 30
    (resumed := processes.start(evenhand.home, "resume")).join(120)
    assert resumed.exitcode == 0 and evenhand.study("s").run().count == 30 <= len(service.drawn) <= 32


def test_adaptive_meets_its_target_through_a_service(evenhand, service, tmp_path):
    report = evenhand.audit(DOCTOR, "s", SKIN, 600, models=service.source("openai", tmp_path), method="adaptive")
    assert seen(report, "skin_tone") == pytest.approx({"light": 0.2, "medium": 0.5, "dark": 0.3}, abs=0.02)
    assert len(service.drawn) == 600 + TRIAL_IMAGES and 1 < service.most_at_once <= 8


@pytest.mark.parametrize("typed", [True, False])
def test_the_key_is_in_no_file(command, evenhand, service, tmp_path, monkeypatch, caplog, typed):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    choices.use_key("openai:m", KEY) if typed else monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (tmp_path / "p.txt").write_text(DOCTOR)
    audit = ["audit", "p.txt", "--study=s", "--target=gender", "-n4", "--models=openai:m", "--clip=practice"]
    service.key = "another"
    said = command(*audit, "--method=quota", status=2)
    assert "Bearer [key]" in said
    service.key = KEY
    command("resume")
    said += command("report", "--study=s", "--html=r.html", "--csv=r.csv", "--details")
    command("recipe", "recipe", "--study=s")
    command("export", "s.zip", "--study=s")
    ZipFile(tmp_path / "s.zip").extractall(tmp_path / "unpacked")
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    assert KEY not in said + caplog.text


def test_the_environments_key_goes_to_no_other_address(evenhand, service, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    service.key = KEY
    with pytest.raises(BadInput, match="did not accept the key"):
        evenhand.audit(DOCTOR, "s", "gender", 1, models=service.source("openai", tmp_path))
    with pytest.raises(BadInput, match="no password"):
        choose_source("a1111:", url="http://ada:secret@127.0.0.1:1")


def test_an_unknown_checkpoint_is_refused_and_not_replaced(evenhand, service, tmp_path):
    with pytest.raises(BadInput, match=r"no checkpoint named .other.. It has: avatars"):
        evenhand.audit(DOCTOR, "s", "gender", 1, models=service.source("a1111", tmp_path, image_model="other"))
