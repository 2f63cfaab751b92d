"""The metrics, the log and the sample."""

import base64
import errno
import os
from datetime import timedelta
from pathlib import Path
from typing import get_args

import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from evenhand import Recipe
from evenhand.gateway import recorder
from evenhand.gateway.records import Unplanned, read_log, read_sample, read_sampled, recipe_folder, sample_folder
from evenhand.render.wording import LEFT_ALONE
from tests.evenhand.gateway.conftest import KEY
from tests.evenhand.gateway.upstream import draw, error, running_upstream
from tests.processes import until

PNG = b"\x89PNG\r\n\x1a\n and so on"


def metric(served, name, **labels):
    families = text_string_to_metric_families(served.http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"evenhand_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


async def refuse_men(request):
    if " male" in (await request.json())["prompt"]:
        return error(400, "moderation_blocked")
    return web.json_response({"data": [{"b64_json": base64.b64encode(PNG).decode()}]})


def test_by_default_it_keeps_counts_and_no_prompt_image_or_key(serve, upstream, tmp_path, caplog):
    caplog.set_level("DEBUG", "evenhand")
    served, upstream.answer = serve(), refuse_men
    served.generate("a nurse in Zanzibar", n=2, user="Zanzibar")
    served.generate("fruit of Zanzibar")
    served.http.get(f"/Zanzibar?key={KEY}")
    assert metric(served, "groups_total", group="male", outcome="refused") == 1
    assert metric(served, "groups_total", group="female", outcome="delivered") == 1
    assert metric(served, "requests_total", reason="no_person") == metric(served, "replies_total", status="404") == 1
    shown = served.http.get("/metrics").text + served.http.get("/health").text
    lines = served.logged()
    kept = everything_in(tmp_path) + (shown + caplog.text).encode()
    assert not any(secret in kept for secret in (b"Zanzibar", KEY.encode(), PNG, base64.b64encode(PNG)))
    assert {line.recipe for line in lines} == {Recipe.load(recipe_folder(served.gateway.log, lines[0].recipe)).id}


def test_a_sample_holds_its_share_of_prompts_images_and_refusals(serve, upstream, tmp_path):
    served, upstream.answer = serve(sample=30, keep_days=7), refuse_men
    for i in range(100):
        served.generate(f"a nurse {i}", n=2)
    named, log = [line.sample for line in served.logged() if line.sample], served.gateway.log
    assert 8 < len(named) < 55 and sorted(named) == [record.line.sample for record in read_sample(log)]
    record = read_sampled(log, named[0])
    assert record.expires - record.line.time == timedelta(days=7)
    for image, sent, file in zip(record.line.images, record.sent, record.files, strict=True):
        assert sent == record.prompt.replace("nurse", f"{image.asked['gender']} nurse")
        content = file and (Path(file).suffix, (sample_folder(log) / file).read_bytes())
        assert (image.outcome, content) == (("refused", None) if " male" in sent else ("delivered", (".png", PNG)))
    assert KEY.encode() not in everything_in(tmp_path)
    assert os.name == "nt" or sample_folder(log).stat().st_mode & 0o077 == 0


def test_a_link_to_an_image_is_not_followed(serve, upstream):
    with running_upstream() as elsewhere:

        async def link(_):
            return web.json_response({"data": [{"url": elsewhere.url}]})

        served, upstream.answer = serve(sample=100, keep_days=1), link
        served.generate()
        [line] = served.logged()
        assert read_sampled(served.gateway.log, line.sample).files == [None] and not elsewhere.seen


def test_a_sample_is_deleted_when_its_time_is_up_with_no_further_request(serve, tmp_path):
    served = serve(sample=100, keep_days=2 / 86_400)
    served.generate("a nurse in Zanzibar")
    until(lambda: list(read_sample(served.gateway.log)), 10)
    until(lambda: not list(sample_folder(served.gateway.log).iterdir()), 10)
    assert len(served.logged()) == 1 and b"Zanzibar" not in everything_in(tmp_path)


def test_a_restart_deletes_what_expired_meanwhile_even_with_no_sample_asked_for(serve, tmp_path):
    (folder := sample_folder(tmp_path / "traffic.jsonl")).mkdir(parents=True)
    for name in ("1000-ab.json", "1000-ab-0.png", "1001-cd.partial", "9000000000-ef.json", "my-notes.txt"):
        (folder / name).touch()
    serve().gateway.stop()
    assert sorted(file.name for file in folder.iterdir()) == ["9000000000-ef.json", "my-notes.txt"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="This system has no /dev/full.")
def test_a_full_disk_costs_no_request_and_shows_in_the_health(serve, tmp_path):
    (log := tmp_path / "traffic.jsonl").symlink_to("/dev/full")
    served = serve()
    assert all(served.generate().is_success for _ in range(3))
    until(lambda: metric(served, "dropped_records_total", kind="log") == 3, 10)
    health = served.http.get("/health")
    assert (health.status_code, health.json()["status"]) == (200, "degraded") and "No space left" in health.text
    log.unlink()
    served.generate()
    until(lambda: served.http.get("/health").json()["status"] == "ok", 10)
    assert len(served.logged()) == 1


def test_a_sample_that_does_not_fit_on_the_disk_leaves_no_part_of_itself(serve, upstream, monkeypatch):
    def write_half(file, *_, **__):
        file.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    served, upstream.answer = serve(sample=100, keep_days=1), draw
    monkeypatch.setattr(recorder.Path, "write_text", write_half)
    assert served.generate(n=2).is_success
    until(lambda: metric(served, "dropped_records_total", kind="sample") == 1, 10)
    assert served.logged()[0].sample is None and not list(sample_folder(served.gateway.log).iterdir())


def test_every_reason_of_the_gateways_own_has_words():
    assert set(get_args(Unplanned)) <= LEFT_ALONE.keys()


def test_a_torn_line_spoils_no_other(serve, tmp_path):
    served = serve()
    served.generate()
    served.gateway.stop()
    whole = (log := served.gateway.log).read_bytes()
    log.write_bytes(whole + whole[:50])
    [(_, offset)] = read_log(log)
    assert offset == len(whole)
    served = serve()
    served.generate("fruit")
    assert [line.reason for line in served.logged()] == [None, "no_person"]
    assert [line.reason for line, _ in read_log(log, offset)] == ["no_person"]
