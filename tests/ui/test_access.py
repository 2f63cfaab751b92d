"""Who can reach the dashboard outside demo mode."""

import httpx
import psutil
import pytest

from evenhand.core.errors import BadInput
from evenhand.ui.launch import access_options
from tests.browser import serving
from tests.processes import dashboard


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


@pytest.mark.slow
def test_with_a_login_nothing_answers_before_it(tmp_path):
    with dashboard(tmp_path, EVENHAND_LOGIN="ada:secret") as server, httpx.Client(base_url=server.url) as client:
        assert client.get("/config").status_code == 401
        for path in ("component_server", "queue/join"):
            assert client.post(f"/gradio_api/{path}", json={"data": []}).status_code == 401
        client.post("/login", data={"username": "ada", "password": "secret"})
        assert client.get("/config").status_code == 200
