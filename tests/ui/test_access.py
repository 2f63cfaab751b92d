"""Who can reach the dashboard outside demo mode."""

import re
from urllib.parse import urljoin

import httpx
import psutil
import pytest

from evenhand.core.errors import BadInput
from evenhand.ui.launch import access_options
from tests.browser import serving
from tests.processes import dashboard
from tests.studies import DOCTOR


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.org", ""])
def test_any_address_but_loopback_needs_a_login(host):
    with pytest.raises(BadInput, match="needs a login"):
        access_options(host, None)
    assert access_options(host, "ada:pass:word")["auth"] == ("ada", "pass:word")


@pytest.mark.slow
def test_by_default_only_loopback_is_served_and_no_file_of_the_workspace(evenhand):
    home = evenhand.home
    with serving(home, cwd=home) as server:
        assert {found.laddr.ip for found in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
        assert httpx.get(server.url).status_code == 200
        assert httpx.get(server.url, headers={"Host": "example.org"}).status_code == 400
        assert httpx.get(f"{server.url}/gradio_api/file={home}/evenhand.sqlite").status_code == 403

        evenhand.audit(DOCTOR, "secret", "gender", 2)
        link = evenhand.study("secret").invite("Ada").link
        assert_opens_no_route_of_the_dashboard(link, server.url)


def assert_opens_no_route_of_the_dashboard(link, dashboard):
    listed = httpx.get(f"{dashboard}/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "1", path)) for path, methods in listed.items() for method in methods]
    assert {("get", "/"), ("get", "/config"), ("post", "/gradio_api/queue/join")} <= set(routes)
    with httpx.Client(follow_redirects=True) as rater:
        assert "Hello, Ada" in rater.get(link).text
        for method, path in [*routes, ("get", "/openapi.json")]:
            for address in (urljoin(link, path), f"{link}/x{path}"):
                reply = rater.request(method, address)
                assert reply.status_code == 404 and (method == "head" or "link does not work" in reply.text), address


@pytest.mark.slow
def test_with_a_login_nothing_answers_before_it(tmp_path):
    with dashboard(tmp_path, EVENHAND_LOGIN="ada:secret") as server, httpx.Client(base_url=server.url) as client:
        assert client.get("/config").status_code == 401
        for path in ("component_server", "queue/join"):
            assert client.post(f"/gradio_api/{path}", json={"data": []}).status_code == 401
        client.post("/login", data={"username": "ada", "password": "secret"})
        assert client.get("/config").status_code == 200
