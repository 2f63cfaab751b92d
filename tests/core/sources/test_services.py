"""Image services, against a stand-in for each."""

import base64
import os
import re
import sys
from types import SimpleNamespace
from unittest.mock import patch
from zipfile import ZipFile

import pytest

from evenhand import BadInput, InternalError, Recipe
from evenhand.api import choices
from evenhand.core.plan import plain_specs
from evenhand.core.sources.base import SOURCES, choose_source
from evenhand.core.sources.remote.openai import OpenAI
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
    (source := service.source(kind, tmp_path, concurrency=1)).use_key("a-key")
    job = evenhand.start(DOCTOR, "s", "gender", 5, models=source)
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
    assert f"You pay the service at 127.0.0.1:{service.server_port} for up to 20 images" in str(
        evenhand.study("s").forecast(DOCTOR, "gender", 10, models=source, method="quota", baseline=True)
    )


@pytest.mark.slow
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
    with pytest.raises(BadInput, match=r"wants a key, and none is set\. A key that was typed is forgotten"):
        evenhand.audit(DOCTOR, "s", "gender", 1, models=service.source("openai", tmp_path))
    with pytest.raises(BadInput, match="no password"):
        choose_source("a1111:", url="http://ada:secret@127.0.0.1:1")


def test_an_unknown_checkpoint_is_refused_and_not_replaced(evenhand, service, tmp_path):
    with pytest.raises(BadInput, match=r"no checkpoint named .other.. It has: avatars"):
        evenhand.audit(DOCTOR, "s", "gender", 1, models=service.source("a1111", tmp_path, image_model="other"))


@pytest.mark.parametrize("kind", ["a1111", "comfyui"])
def test_a_free_service_is_asked_again_for_an_image_that_was_lost(service, tmp_path, kind):
    service.faults = ["hang", "damaged", "hang up"]
    [drawn] = service.source(kind, tmp_path, timeout=0.5).draw_steered(plain_specs(DOCTOR, 0, 1), {})
    assert not drawn.blocked and not service.faults
    if kind == "comfyui":
        [job] = service.interrupted[0]["delete"]
        assert service.interrupted[1] == {"prompt_id": job}


@pytest.mark.parametrize("kind", ["openai", "hf"])
@pytest.mark.parametrize("fault", ["hang", "damaged", "hang up"])
def test_a_paid_service_is_not(evenhand, service, tmp_path, kind, fault):
    service.faults = [fault]
    report = evenhand.audit(DOCTOR, "s", "gender", 3, models=service.source(kind, tmp_path, timeout=1))
    assert len(service.drawn) == 3 and report.prompts[0].attributes["gender"].excluded == {"refused": 1}
    assert "never arrived" in " ".join(report.notes)


@pytest.mark.parametrize("kind", ["openai", "comfyui"])
def test_a_download_that_fails_is_repeated_and_the_image_is_not(evenhand, service, tmp_path, kind):
    service.links, service.download_faults = True, [500, 503, 502, 500]
    report = evenhand.audit(DOCTOR, "s", "gender", 4, models=service.source(kind, tmp_path))
    assert report.prompts[0].attributes["gender"].counted == len(service.drawn) == 4


def test_a_job_stops_paying_when_no_image_can_be_fetched(evenhand, service, tmp_path):
    service.links, service.faults = True, ["dead link"] * 20
    with pytest.raises(BadInput, match=r"3 images in a row were lost.*link to 127.0.0.1 failed \(404\)"):
        evenhand.audit(DOCTOR, "s", "gender", 20, models=service.source("openai", tmp_path, concurrency=1))
    assert len(service.drawn) == 3


def test_a_sources_own_fault_is_tried_once_and_shows_no_key(evenhand, service, tmp_path, monkeypatch, caplog):
    def request(self, spec):
        attempts.append(spec)
        raise TypeError(f"Cannot send {self.key}")

    attempts, source = [], service.source("openai", tmp_path)
    source.use_key(KEY)
    monkeypatch.setattr(OpenAI, "request", request)
    with pytest.raises(InternalError, match=r"TypeError: Cannot send \[key\]"):
        evenhand.audit(DOCTOR, "s", "gender", 1, models=source)
    assert len(attempts) == 1 and KEY not in caplog.text


@pytest.fixture(params=["replicate", "wavespeed"])
def provider(request, service, monkeypatch):
    """Hugging Face's own client for a provider, with the stand-in as that provider and no question to the Hub."""
    from huggingface_hub.hf_api import InferenceProviderMapping
    from huggingface_hub.inference._providers import PROVIDERS, _common, wavespeed

    name = request.param
    served = InferenceProviderMapping(
        provider=name, providerId="avatars", hf_model_id="a/b", task="text-to-image", status="live"
    )
    monkeypatch.setitem(_common.HARDCODED_MODEL_INFERENCE_MAPPING, name, {"a/b": served})
    monkeypatch.setattr(PROVIDERS[name]["text-to-image"], "base_url", service.url)
    monkeypatch.setattr(wavespeed, "_POLLING_INTERVAL", 0)
    monkeypatch.delenv("HF_INFERENCE_ENDPOINT", raising=False)
    monkeypatch.setenv("HF_TOKEN", KEY)  # a key that is not Hugging Face's goes straight to the provider
    return choose_source("hf:a/b", provider=name, clip="practice")


def test_an_image_that_a_provider_moderates_is_refused_and_the_job_goes_on(evenhand, service, provider):
    service.refuses, service.download_faults = lambda prompt: "female" in prompt, [503]
    report = evenhand.audit(DOCTOR, "s", "gender", 8, models=provider, method="quota")
    assert report.refusals["gender"].groups["female"].refused == len(service.drawn) == 4
    assert len(service.requests) == 8 and "never arrived" not in " ".join(report.notes)


def test_every_suggested_provider_draws_images(monkeypatch):
    monkeypatch.delenv("HF_INFERENCE_ENDPOINT", raising=False)
    monkeypatch.setenv("HF_TOKEN", KEY)
    suggested = SOURCES["hf"].model_fields["provider"].description.removeprefix("Such as ")
    for name in re.split(", | or ", suggested.rstrip(".")):
        choose_source("hf:a/b", provider=name).load()
    with pytest.raises(BadInput, match=r"No provider named 'together'.*fal-ai"):
        choose_source("hf:a/b", provider="together").load()


def test_a_password_is_hidden_in_every_form(evenhand, service, tmp_path, monkeypatch):
    login, service.key = "ada:tr0ub/dor&3", "other"
    monkeypatch.setenv("A1111_URL", service.url)
    monkeypatch.setenv("A1111_AUTH", login)
    with pytest.raises(BadInput, match=r"provided: Basic \[key\]") as refused:
        evenhand.audit(DOCTOR, "s", "gender", 1, models=(source := service.source("a1111", tmp_path)))
    assert base64.b64encode(login.encode()).decode()[:12] not in str(refused.value)
    assert source.hidden("tr0ub/dor&3 tr0ub%2Fdor%263 tr0ub\\/dor&3 tr0ub/dor&amp;3") == " ".join(["[key]"] * 4)


@pytest.mark.parametrize(
    ("checkpoint", "given", "expected"),
    [
        ("realisticVision_v60", {}, {"width": 512, "steps": 25, "cfg_scale": 7}),
        ("juggernautXL_v9", {}, {"width": 1024, "height": 1024, "steps": 30, "cfg_scale": 6}),
        ("juggernautXL_v9", {"width": 832, "steps": 12}, {"width": 832, "height": 1024, "steps": 12}),
        ("dreamshaperXL_lightning_8step", {}, {"width": 1024, "steps": 8, "cfg_scale": 1, "sampler_name": "Euler"}),
        ("flux1-dev", {"guidance": 2.5}, {"width": 1024, "cfg_scale": 1, "distilled_cfg_scale": 2.5}),
    ],
)
def test_a_checkpoint_is_drawn_with_settings_of_its_kind(evenhand, service, checkpoint, given, expected):
    service.checkpoints = [f"{checkpoint}.safetensors"]
    source = choose_source("a1111:", url=service.url, clip="practice", **given)
    report = evenhand.audit(DOCTOR, "s", "gender", 1, models=source)
    [sent] = service.requests
    assert {name: sent[name] for name in expected} == expected
    assert sent["override_settings"] == {"sd_model_checkpoint": service.checkpoints[0]}
    assert "by its name" in " ".join(report.notes)


def test_an_image_that_is_lost_when_it_is_made_again_leaves_no_blank_file(evenhand, service, tmp_path):
    evenhand.audit(DOCTOR, "s", "gender", 1, models=service.source("hf", tmp_path))
    [row] = evenhand.rows("s")
    (evenhand.home / row.file).unlink()
    service.faults = ["damaged"]
    with pytest.raises(BadInput, match="could not be made again"):
        evenhand.remake("s")
    assert evenhand.remake("s") == 1


@pytest.mark.parametrize(("space", "port"), [("", "7960"), ("someone/evenhand", None)])
def test_the_dashboard_leaves_its_port_to_automatic1111_except_in_a_space(command, monkeypatch, space, port):
    def start_serving(*_):
        raise BadInput(f"It would listen on {os.environ.get('GRADIO_SERVER_PORT')}.")

    monkeypatch.setitem(sys.modules, "evenhand.ui.launch", SimpleNamespace(start_serving=start_serving))
    monkeypatch.setattr("gc.freeze", lambda: None)
    with patch.dict(os.environ, SPACE_ID=space):
        os.environ.pop("GRADIO_SERVER_PORT", None)
        assert f"listen on {port}." in command("serve", status=2)
