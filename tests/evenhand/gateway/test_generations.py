"""Splitting a request for images, joining the replies, and what happens when a part fails."""

import asyncio
import gzip
import json
import zlib
from collections import Counter

import aiohttp
import brotli
import httpx
import openai
import pytest
from aiohttp import web

from evenhand import Recipe
from tests.evenhand.gateway.conftest import KEY
from tests.evenhand.gateway.upstream import draw, drawn, error, shown
from tests.processes import until


def outcomes(line):
    return sorted((image.asked.get("gender"), image.outcome) for image in line.images)


def for_men(answer):
    """An upstream that draws women, and answers a request for men in this way."""

    async def by_group(request):
        return await (answer if " male" in (await request.json())["prompt"] else draw)(request)

    return by_group


def replying(*arguments, **headers):
    async def answer(_):
        return error(*arguments, **headers)

    return answer


async def hang(_):
    await asyncio.Event().wait()


async def break_off(request):
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(request)
    await response.write(b'{"data": [')
    request.transport.close()
    return response


async def hang_up(request):
    request.transport.close()
    return web.Response()


async def garble(_):
    return web.Response(body=b"not gzip", headers={"Content-Encoding": "gzip"})


def test_openais_client_gets_each_image_with_what_was_sent(serve, upstream, recipe):
    served = serve(folder := recipe("gender=female:25,male:75"))
    options = {"model": "gpt-image-1", "size": "1024x1536", "user": "ünï", "extra_body": {"seed": 2**63, "cfg": 1.0}}
    raw = served.openai.images.with_raw_response.generate(prompt="a nurse", n=4, **options)
    reply = raw.parse()
    assert Counter(map(shown, reply.data)) == {"a female nurse": 1, "a male nurse": 3}
    assert all(image.revised_prompt == shown(image) for image in reply.data)
    assert (reply.usage.total_tokens, reply.usage.input_tokens_details.text_tokens) == (40, 6)
    assert raw.headers["x-evenhand-recipe-id"] == Recipe.load(folder).id
    options |= options.pop("extra_body")
    assert sorted((each.fields for each in upstream.seen), key=lambda fields: fields["n"]) == [
        {"prompt": "a female nurse", "n": 1, **options},
        {"prompt": "a male nurse", "n": 3, **options},
    ]
    assert {each.headers["Authorization"] for each in upstream.seen} == {f"Bearer {KEY}"}


def test_shares_are_met_over_single_requests_and_no_prompt_is_tied_to_a_group(serve, upstream, recipe):
    served = serve(recipe("gender=female:30,male:70"))
    for i in range(1000):
        served.generate(f"a {('nurse', 'pilot')[i % 2]}, take {i}")
    assert abs(sum("female" in prompt for prompt in upstream.prompts) - 300) <= 10
    assert 110 < sum("female nurse" in prompt for prompt in upstream.prompts) < 190


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{ "prompt" : " a  bowl of fruit\\n", "n": 3 }', "no_person"),
        (json.dumps({"prompt": "a nurse " * 300}), "too_long"),
        ('{"prompt": "a nurse", "n": 101}', "bad_request"),
        ('{"prompt": "a nurse", "n": 0}', "bad_request"),
        ('{"prompt": "a nurse", "n": "2"}', "bad_request"),
        ('{"prompt": "a nurse", "n": true}', "bad_request"),
        ('{"prompt": "a nurse \\ud800"}', "bad_request"),
        ('{"prompt": ["a nurse"]}', "bad_request"),
        ('{"prompt": " "}', "bad_request"),
        ("[" * 100_000, "bad_request"),
        ("", "bad_request"),
    ],
    ids=lambda value: value[:40],
)
def test_a_request_that_is_not_steered_reaches_the_upstream_byte_for_byte(serve, upstream, body, reason):
    served, upstream.answer = serve(), replying(400)
    assert served.http.post("/v1/images/generations", content=body).json()["error"]["type"] == "upstream"
    assert [each.body for each in upstream.seen] == [body.encode()]
    assert [line.reason for line in served.logged()] == [reason]


def test_an_upstreams_own_revision_is_kept_beside_what_was_sent(serve, upstream, recipe):
    async def revise(_):
        return web.json_response({"data": [{"url": "http://127.0.0.1/a.png", "revised_prompt": "A \ud83d nurse."}]})

    upstream.answer = revise
    [image] = serve(recipe("gender=male:100")).generate().json()["data"]
    assert image == {
        "url": "http://127.0.0.1/a.png",
        "revised_prompt": "A \ud83d nurse.",
        "sent_prompt": "a male nurse",
    }


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (replying(500), "error"),
        (replying(429, retry_after="7"), "rate_limited"),
        (replying(400, "moderation_blocked"), "refused"),
        (hang, "timeout"),
        (break_off, "lost"),
        (garble, "lost"),
    ],
)
def test_when_one_part_fails_the_rest_arrive_and_nothing_is_paid_twice(serve, upstream, answer, outcome):
    served, upstream.answer = serve(timeout=1), for_men(answer)
    raw = served.openai.images.with_raw_response.generate(prompt="a nurse", n=4)
    assert [shown(image) for image in raw.parse().data] == ["a female nurse"] * 2
    [missing] = raw.http_response.json()["evenhand"]["missing"]
    assert (missing["n"], missing["prompt"], missing["outcome"]) == (2, "a male nurse", outcome)
    assert raw.headers["x-evenhand-missing"] == "2"
    assert raw.headers.get("retry-after") == ("7" if outcome == "rate_limited" else None)
    assert len(upstream.seen) == 2
    assert outcomes(*served.logged()) == [("female", "delivered")] * 2 + [("male", outcome)] * 2


def test_paid_images_are_handed_over_before_the_client_gives_up_on_a_slow_part(serve, upstream):
    served, upstream.answer = serve(), for_men(hang)
    served.generate(n=1, prompt="fruit")
    reply = served.openai.images.generate(prompt="a nurse", n=2, timeout=2)
    assert [shown(image) for image in reply.data] == ["a female nurse"] and len(upstream.seen) == 3


@pytest.mark.parametrize(("answer", "status"), [(hang, 504), (break_off, 502), (hang_up, 502)])
def test_a_hang_or_a_broken_reply_is_retried_by_neither_the_gateway_nor_the_client(serve, upstream, answer, status):
    served = serve(timeout=0.5)
    assert served.generate().is_success  # so that the next request goes out on a connection that was kept
    upstream.answer = answer
    with pytest.raises(openai.APIStatusError, match="may have been paid for") as raised:
        served.openai.images.generate(prompt="a nurse")
    assert (raised.value.status_code, len(upstream.seen)) == (status, 2)
    upstream.answer = draw
    assert served.generate().is_success


def test_one_part_that_may_have_been_paid_for_stops_the_retry_of_all(serve, upstream):
    async def fail(request):
        return await (hang_up if " male" in (await request.json())["prompt"] else replying(500))(request)

    served, upstream.answer = serve(), fail
    assert {served.generate(n=2).headers["x-should-retry"] for _ in range(8)} == {"false"}


@pytest.mark.parametrize("n", [1, 4])
def test_a_500_passes_untouched_and_is_not_retried(serve, upstream, n):
    served, upstream.answer = serve(), replying(500, x_request_id="req_1", x_ratelimit_limit_images="5")
    reply = served.generate(n=n)
    assert (reply.status_code, reply.content) == (500, error(500).body)
    assert (reply.headers["x-request-id"], reply.headers["x-ratelimit-limit-images"]) == ("req_1", "5")
    assert "x-should-retry" not in reply.headers and sum(each.fields["n"] for each in upstream.seen) == n
    assert {image.outcome for line in served.logged() for image in line.images} == {"error"}


def test_an_upstream_that_is_down_may_be_tried_again(serve):
    stopped = serve()
    stopped.gateway.stop()
    served = serve(address=stopped.gateway.url)
    reply = served.generate()
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, "upstream_unreachable")
    assert "x-should-retry" not in reply.headers and served.logged()[0].images[0].outcome == "unreachable"


def test_a_client_that_leaves_is_hung_up_on_upstream_and_counted(serve, upstream):
    served, upstream.answer = serve(), hang
    with pytest.raises(httpx.ReadTimeout):
        served.http.post("/v1/images/generations", json={"prompt": "a nurse", "n": 2}, timeout=1)
    until(lambda: upstream.left == 2, 10)
    assert "evenhand_in_flight 0.0" in served.http.get("/metrics").text
    [line] = served.logged()
    assert line.status is None and outcomes(line) == [("female", "client_left"), ("male", "client_left")]


def test_a_request_sent_again_under_its_key_makes_the_same_parts_under_the_same_keys(serve, upstream):
    served = serve(rollout=80)
    for key in [*"abcdefghij"] * 3:
        served.generate(n=3, headers={"Idempotency-Key": key})
    sent = Counter((each.headers["Idempotency-Key"], each.body) for each in upstream.seen)
    assert set(sent.values()) == {3} and len({key for key, _ in sent}) == len(sent) > 10


def test_a_joined_reply_has_the_tightest_rate_limit(serve, upstream):
    async def limited(request):
        left = "1" if " male" in (await request.json())["prompt"] else "10"
        headers = {"x-ratelimit-remaining-images": left, "x-ratelimit-reset-images": f"{left}s", "x-request-id": left}
        return web.json_response(drawn(await request.json()), headers=headers)

    served, upstream.answer = serve(), limited
    for headers in (served.generate(n=2).headers for _ in range(8)):
        assert (headers["x-ratelimit-remaining-images"], headers["x-ratelimit-reset-images"]) == ("1", "1s")
        assert sorted(headers["x-evenhand-request-ids"].split(", ")) == ["1", "10"]


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("br", brotli.compress),
    ],
)
def test_compressed_replies_are_joined(serve, upstream, coding, compress):
    async def compressed(request):
        body = compress(json.dumps(drawn(await request.json())).encode())
        return web.Response(body=body, headers={"Content-Encoding": coding, "ETag": '"old"'})

    upstream.answer = compressed
    reply = serve().generate(n=2, headers={"Accept-Encoding": f"zstd, {coding};q=0.9, *"})
    assert sorted(map(shown, reply.json()["data"])) == ["a female nurse", "a male nurse"]
    assert upstream.seen[0].headers["Accept-Encoding"] == f"{coding};q=0.9" and "etag" not in reply.headers


@pytest.mark.parametrize("head", [b"X-Odd: caf\xe9", b"X-Odd: caf\xc3\xa9", b"X-Odd: " + b"x" * 20_000], ids=len)
def test_an_odd_header_costs_no_image(serve, upstream, head):
    async def odd(request):
        body = json.dumps(drawn(await request.json())).encode()
        request.transport.write(b"HTTP/1.0 200 OK\r\n" + head + b"\r\n\r\n" + body)
        return await hang_up(request)

    upstream.answer = odd
    reply = serve().generate(n=2, headers=[tuple(head.split(b": "))])
    assert len(reply.json()["data"]) == 2 and reply.headers["x-odd"].startswith(head[7:10].decode())


def test_200_requests_in_flight_are_neither_lost_nor_mixed_up(serve, upstream):
    everyone = asyncio.Barrier(400)

    async def once_all_have_come(request):
        await everyone.wait()
        return await draw(request)

    async def ask(session, i):
        fields, headers = {"prompt": f"a nurse {i}", "n": 2, "user": str(i)}, {"Authorization": str(i)}
        async with session.post(f"{served.gateway.url}/images/generations", json=fields, headers=headers) as reply:
            return sorted((shown(image), image["revised_prompt"]) for image in (await reply.json())["data"])

    async def ask_all():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(ask(session, i) for i in range(200)))

    served, upstream.answer = serve(timeout=60, read_timeout=60), once_all_have_come
    wanted = [[(f"a {group} nurse {i}",) * 2 for group in ("female", "male")] for i in range(200)]
    assert asyncio.run(ask_all()) == wanted
    assert all(each.headers["Authorization"] == each.fields["user"] for each in upstream.seen)
    assert len(served.logged()) == 200


def test_the_plan_route_says_what_to_send_and_calls_nobody(serve, upstream, recipe):
    served = serve(folder := recipe("gender=female:100"))
    assert served.http.post("/plan", json={"prompt": "a nurse", "n": 2}).json() == {
        "recipe": Recipe.load(folder).id,
        "name": "default",
        "arm": "rollout",
        "reason": None,
        "kept": {},
        "images": [{"sent": "a female nurse", "asked": {"gender": "female"}, "others": []}] * 2,
    }
    assert served.http.post("/plan", json={"prompt": "fruit"}).json()["reason"] == "no_person"
    assert served.http.post("/plan", json={"prompt": "a nurse", "n": 10**9}).status_code == 400
    assert served.http.get("/plan").status_code == 405
    in_shadow = serve(folder, shadow=True).http.post("/plan", json={"prompt": "a nurse"}).json()
    assert in_shadow["images"] == [{"sent": "a nurse", "asked": {}, "others": []}] and not upstream.seen
