"""Shadow, rollout, named recipes, swaps, and a reader or a recipe that fails."""

import json
import shutil
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from evenhand import BadInput, Recipe, roll_out
from evenhand.core.methods.base import METHODS
from evenhand.core.prompts.reader.handle import Reader
from tests.evenhand.gateway.conftest import read_by_rule
from tests.evenhand.gateway.upstream import drawn, shown
from tests.processes import until

WOMEN, MEN = "gender=female:100", "gender=male:100"


def health(served):
    return served.http.get("/health").json()


def until_it_serves(served, text):
    until(lambda: shown(served.generate().json()["data"][0]) == text, 10)


@pytest.mark.parametrize(("options", "arm"), [({"shadow": True}, "shadow"), ({"rollout": 0}, "baseline")])
def test_in_shadow_or_at_zero_it_logs_its_plan_and_changes_nothing(serve, upstream, options, arm):
    served, body = serve(**options), b'{"n":2,  "prompt":"a nurse"}'
    reply = served.http.post("/v1/images/generations", content=body)
    assert [each.body for each in upstream.seen] == [body] and reply.text == json.dumps(drawn(json.loads(body)))
    [line] = served.logged()
    assert (line.arm, line.reason, line.recipe) == (arm, None, reply.headers["x-evenhand-recipe-id"])
    assert sorted((image.would_ask["gender"], image.asked) for image in line.images) == [("female", {}), ("male", {})]


def test_shadow_without_a_log_writes_to_standard_output(serve, capfd):
    served = serve(shadow=True, log=None)
    assert served.generate(headers={"X-Evenhand-Recipe": "mars"}).is_success
    served.gateway.stop()
    assert json.loads(capfd.readouterr().out)["reason"] == "unknown_recipe"


def test_a_rollout_steers_its_percentage_and_meets_the_shares_within_it(serve, upstream, recipe):
    served = serve(recipe("gender=female:30,male:70"), rollout=25)
    for _ in range(200):
        served.generate()
    sent = Counter(upstream.prompts)
    steered = 200 - sent["a nurse"]
    assert 20 < steered < 80 and abs(sent["a female nurse"] - 0.3 * steered) <= 6
    assert Counter(line.arm for line in served.logged()) == {"rollout": steered, "baseline": 200 - steered}


def test_a_header_chooses_a_recipe(serve, upstream, recipe):
    served = serve(recipe(WOMEN), recipes={"EU": (europe := recipe(MEN, "eu"))})
    chosen = served.generate(headers={"X-Evenhand-Recipe": "eu"})
    served.generate()
    assert upstream.prompts == ["a male nurse", "a female nurse"]
    assert chosen.headers["x-evenhand-recipe-id"] == Recipe.load(europe).id
    assert "X-Evenhand-Recipe" not in upstream.seen[0].headers
    unknown = served.generate(headers={"X-Evenhand-Recipe": "../fix"})
    assert (unknown.status_code, len(upstream.seen)) == (400, 2) and "default, eu" in unknown.text
    assert [line.name for line in served.logged()] == ["eu", "default"]


def test_a_recipe_is_swapped_and_taken_back_under_load_with_no_request_lost(serve, recipe):
    served, replies, done = serve(folder := recipe(WOMEN)), [], threading.Event()
    old, new = Recipe.load(folder).id, Recipe.load(other := recipe(MEN, "new")).id

    def keep_asking():
        while not done.wait(0.005):
            replies.append(served.generate(n=2))

    with ThreadPoolExecutor() as pool:
        asking = [pool.submit(keep_asking) for _ in range(4)]
        try:
            assert roll_out(folder, other) == roll_out(folder, other) == (new, None, [old])
            until_it_serves(served, "a male nurse")
            assert roll_out(folder, back=True) == (old, None, [])
            until_it_serves(served, "a female nurse")
            roll_out(folder, percent=0)
            until_it_serves(served, "a nurse")
        finally:
            done.set()
    assert not any(each.exception() for each in asking)
    found = {(reply.headers["x-evenhand-recipe-id"], *map(shown, reply.json()["data"])) for reply in replies}
    assert found <= {(old, *["a female nurse"] * 2), (new, *["a male nurse"] * 2), (old, *["a nurse"] * 2)}
    assert Recipe.load(folder / "withdrawn" / new).id == new
    with pytest.raises(BadInput, match="no other recipe"):
        roll_out(folder, back=True)


def test_a_restart_does_not_bring_back_what_was_taken_back(serve, recipe):
    roll_out(folder := recipe(WOMEN), percent=0)
    until_it_serves(served := serve(folder), "a nurse")
    roll_out(folder, percent=100)
    until_it_serves(served, "a female nurse")
    assert health(serve(folder, rollout=10))["recipes"]["default"]["rollout"] == 10


def test_a_link_or_a_zip_that_is_replaced_is_followed(serve, recipe, tmp_path):
    women, men = recipe(WOMEN), recipe(MEN, "men")
    (link := tmp_path / "current").symlink_to(women)
    by_link, by_zip = serve(link), serve(shutil.make_archive(tmp_path / "zipped", "zip", women))
    link.unlink()
    link.symlink_to(men)
    shutil.make_archive(tmp_path / "zipped", "zip", men)
    until_it_serves(by_link, "a male nurse")
    until_it_serves(by_zip, "a male nurse")


def test_a_broken_recipe_is_refused_at_the_start_and_passed_over_later(serve, recipe, caplog):
    served, card = serve(folder := recipe(WOMEN)), folder / "recipe.json"
    by_latents = Recipe.load(folder).card.model_copy(update={"method": METHODS.make("guidance")}).model_dump_json()
    for damage, cause in ((card.read_text()[:80], "damaged"), (by_latents, "only words"), (None, "not a recipe")):
        card.write_text(damage) if damage else card.unlink()
        until(lambda cause=cause: cause in str(health(served)["problems"]), 10)
        assert health(served)["status"] == "degraded" and cause in caplog.text
        assert shown(served.generate().json()["data"][0]) == "a female nurse"
        with pytest.raises(BadInput, match=cause):
            serve(folder)
        with pytest.raises(BadInput, match=cause):
            roll_out(recipe(name="other"), folder)
    card.write_text("{")
    roll_out(folder, recipe(MEN, "men"))
    until_it_serves(served, "a male nurse")
    until(lambda: health(served)["status"] == "ok", 10)


def test_a_prompt_whose_reading_fails_goes_on_as_written_and_is_not_quoted(serve, upstream, monkeypatch, caplog):
    def fail(_, prompts):
        raise ValueError(prompts[0])

    served = serve()
    monkeypatch.setattr(Reader, "read_prompts", fail)
    assert served.generate("a secret nurse").json()["data"][0]["revised_prompt"] == "a secret nurse"
    assert 'reason="failed"' in served.http.get("/metrics").text
    assert upstream.prompts == ["a secret nurse"] and "ValueError" in caplog.text and "secret" not in caplog.text


def test_a_reader_that_hangs_holds_up_neither_known_prompts_nor_the_baseline(serve, upstream, recipe, monkeypatch):
    served, go_on = serve(recipe(MEN), read_timeout=0.5), threading.Event()
    in_shadow = serve(shadow=True, read_timeout=600, log="-")
    served.generate("a pilot")
    monkeypatch.setattr(Reader, "read_prompts", lambda *given: go_on.wait() and read_by_rule(*given))
    try:
        served.generate("a nurse")
        served.generate("a pilot")
        in_shadow.generate("a glazier")
    finally:
        go_on.set()
    assert upstream.prompts == ["a male pilot", "a nurse", "a male pilot", "a glazier"]
    assert [line.reason for line in served.logged()] == [None, "slow", None]


def test_stopping_finishes_a_request_that_is_still_arriving(serve):
    served, body = serve(), b'{"prompt": "a nurse"}'
    with socket.create_connection(("127.0.0.1", served.gateway.port)) as connection, ThreadPoolExecutor() as pool:
        connection.sendall(b"POST /v1/images/generations HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body))
        until(lambda: "evenhand_in_flight 1.0" in served.http.get("/metrics").text, 10)
        logged = pool.submit(served.logged)
        until(lambda: served.http.get("/health").headers.get("connection") == "close", 10)
        connection.sendall(body)
        assert b" 200 " in connection.recv(100)
        assert [line.status for line in logged.result()] == [200]
