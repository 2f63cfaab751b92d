"""What is not a generation passes untouched, and only to the upstream."""

import asyncio
import gzip
import json
import socket
import threading
from http.client import HTTPConnection

import httpx
import pytest
from aiohttp import web

from evenhand import BadInput, Gateway
from tests.evenhand.gateway.conftest import KEY
from tests.evenhand.gateway.upstream import running_upstream
from tests.processes import until

PARTIAL = (
    b'event: image_generation.partial_image\ndata: {"type": "image_generation.partial_image", "b64_json": "YQ=="}\n\n'
)
COMPLETED = b'event: image_generation.completed\ndata: {"type": "image_generation.completed", "b64_json": "Yg=="}\n\n'


def raw_status(served, target, method="GET"):
    """Clients tidy a path before they send it, and this does not."""
    connection = HTTPConnection("127.0.0.1", served.gateway.port)
    connection.request(method, target)
    status = connection.getresponse().status
    connection.close()
    return status


def streaming(go_on, rest=COMPLETED):
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(PARTIAL)
        while not go_on.is_set():
            await asyncio.sleep(0.01)
        if not rest:
            request.transport.close()
            return response
        for piece in (rest[:50], rest[50:]):
            await response.write(piece)
            await asyncio.sleep(0.01)
        return response

    return answer


def test_an_edit_and_its_reply_pass_byte_for_byte(serve, upstream):
    body = gzip.compress(b'{"data": []}')

    async def answer(_):
        headers = [("Content-Encoding", "gzip"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-Ratelimit", "5")]
        return web.Response(status=201, body=body, headers=headers)

    served, upstream.answer = serve(address=upstream.url.replace("127.0.0.1", "localhost")), answer
    form = {"data": {"prompt": "a nurse"}, "files": {"image": ("a.png", bytes(range(256)) * 5000)}}
    request = served.http.build_request("POST", "/v1/images/edits?api-version=a%2Fb+c", **form)
    sent, reply = request.read(), served.http.send(request, stream=True)
    assert (reply.status_code, b"".join(reply.iter_raw()), reply.headers["x-ratelimit"]) == (201, body, "5")
    assert reply.headers.get_list("set-cookie") == ["a=1", "b=2"] and reply.headers["x-evenhand-recipe-id"]
    [seen] = upstream.seen
    assert (seen.target, seen.body) == ("/v1/images/edits?api-version=a%2Fb+c", sent)
    received = {name.lower(): value for name, value in seen.headers.items()}
    assert received.pop("host").startswith("localhost:")
    assert received == {name: value for name, value in request.headers.items() if name not in ("host", "connection")}

    assert raw_status(served, "/v1/models") == raw_status(served, "/v1/models", "HEAD") == 201
    assert not {"Cookie", "Authorization"} & set(upstream.seen[-1].headers)  # nothing of the last client's


def test_a_stream_passes_untouched_and_as_it_comes(serve, upstream):
    served, upstream.answer = serve(), streaming(go_on := threading.Event())
    with served.http.stream("POST", "/v1/images/generations", json={"prompt": "a nurse", "stream": True}) as reply:
        chunks = reply.iter_raw()
        assert next(chunks) == PARTIAL
        go_on.set()
        assert b"".join(chunks) == COMPLETED
    [line] = served.logged()
    assert (upstream.prompts, line.reason, line.images[0].outcome) == (["a nurse"], "streaming", "streamed")


def test_a_stream_is_steered_if_its_owner_asks(serve, upstream, recipe):
    served = serve(recipe("gender=male:100"), steer_streams=True)
    upstream.answer = streaming(go_on := threading.Event())
    events = served.openai.images.generate(prompt="a nurse", stream=True)
    assert next(events).b64_json == "YQ=="
    go_on.set()
    [last] = events
    assert (last.b64_json, last.revised_prompt, upstream.prompts) == ("Yg==", "a male nurse", ["a male nurse"])


@pytest.mark.parametrize("outcome", ["lost", "timeout"])
def test_a_stream_that_breaks_off_or_stalls_does_not_look_whole(serve, upstream, outcome):
    served, upstream.answer = serve(timeout=0.5), streaming(go_on := threading.Event(), rest=None)
    if outcome == "lost":
        go_on.set()
    with pytest.raises(httpx.RemoteProtocolError):
        served.generate(stream=True)
    assert served.logged()[0].images[0].outcome == outcome


def test_a_client_that_leaves_a_stream_ends_it_upstream(serve, upstream):
    served, upstream.answer = serve(), streaming(threading.Event())
    with served.http.stream("POST", "/v1/images/generations", json={"prompt": "a nurse", "stream": True}) as reply:
        next(reply.iter_raw())
    until(lambda: upstream.left, 10)
    assert served.logged()[0].images[0].outcome == "client_left"


def test_a_redirect_is_handed_back_and_not_followed(serve, upstream):
    with running_upstream() as elsewhere:

        async def redirect(_):
            return web.Response(status=307, headers={"Location": elsewhere.url})

        served, upstream.answer = serve(), redirect
        for reply in (served.generate(n=2), served.http.get("/v1/models")):
            assert (reply.status_code, reply.headers["location"]) == (307, elsewhere.url)
        assert not elsewhere.seen


def test_no_path_leaves_the_upstreams_address(serve, upstream):
    async def found(_):
        return web.Response()

    served, upstream.answer = serve(address=upstream.url.replace("/v1", "/team/v1/")), found
    with running_upstream() as elsewhere:
        other = elsewhere.url.removeprefix("http://")
        climbing = ["..", "%2e%2E", ".%2e", "%252e%252e", "a%2f..", "a\\..", "a%5c..", "..;x", "%25252525252e."]
        for target in ["/", "/admin", "/v1x", f"//{other}", f"/v1@{other}", *(f"/v1/{up}/admin" for up in climbing)]:
            assert raw_status(served, target) == 404, target
        assert not upstream.seen
        for target in (f"/v1//{other}", f"http://{other}/models", "/v1/files/a..b.png?from=../x"):
            assert raw_status(served, target) == 200, target
        served.http.get("/v1/models", headers={"Host": other.partition("/")[0]})
        assert not elsewhere.seen
    inside = [f"/{other}", "models", "files/a..b.png?from=../x", "models"]
    assert [each.target for each in upstream.seen] == [f"/team/v1/{path}" for path in inside]


@pytest.mark.parametrize("path", ["/v1/images/generations/", "/v1//images/generations", "/v1/images/%67enerations"])
def test_another_spelling_of_the_route_is_steered_too(serve, upstream, path):
    serve().http.post(path, json={"prompt": "a nurse"})
    assert "male nurse" in upstream.prompts[0]


def test_a_request_that_is_too_large_is_refused_before_the_upstream_sees_it(serve, upstream):
    served, large = serve(max_megabytes=0.01), json.dumps({"prompt": "a nurse", "pad": "x" * 20_000}).encode()
    for path in ("/v1/images/generations", "/v1/images/edits", "/plan"):
        for content in (large, iter([large[:9000], large[9000:]])):
            reply = served.http.post(path, content=content)
            assert (reply.status_code, reply.json()["error"]["code"]) == (413, "request_too_large")
    assert serve().generate(pad="x" * 3 * 2**20).status_code == 413
    assert not upstream.seen and served.generate().is_success


def test_a_malformed_request_does_not_put_its_key_in_any_log(serve, caplog):
    caplog.set_level("DEBUG")
    served = serve()
    with socket.create_connection(("127.0.0.1", served.gateway.port)) as connection:
        connection.sendall(f"GET /v1/models HTTP/1.1\r\nAuthorization : Bearer {KEY}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert KEY not in caplog.text and served.gateway.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upstream": "localhost:9/v1"}, "must start with http"),
        ({"upstream": "http://[bad/v1"}, "not an address"),
        ({"upstream": "http://me:secret@127.0.0.1:9/v1"}, "cannot hold a login"),
        ({"upstream": "http://127.0.0.1:9/v1/images/generations"}, "Leave /images/generations out"),
        ({"upstream": "http://localhost:9/v1", "port": 9}, "own address"),
        ({"rollout": 101}, "from 0 to 100"),
        ({"rollout": float("nan")}, "from 0 to 100"),
        ({"timeout": 0}, "above 0"),
        ({"host": ""}, "host is empty"),
        ({"sample": 5, "log": "log"}, "how long"),
        ({"sample": 5, "keep_days": 1}, "--log"),
        ({"keep_days": 1}, "--sample"),
        ({"log": "."}, "cannot be written"),
        ({"recipes": {"e u": "fix"}}, "cannot go in a header"),
        ({"recipes": {"Default": "fix"}}, "already"),
        ({"recipes": {"eu": "nowhere"}}, "not a recipe"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(recipe, upstream, options, message):
    with pytest.raises(BadInput, match=message):
        Gateway(recipe(), **{"upstream": upstream.url, "port": 0} | options).start()


def test_a_port_that_is_taken_is_refused(serve):
    with pytest.raises(BadInput, match="already in use"):
        serve(port=serve().gateway.port)
