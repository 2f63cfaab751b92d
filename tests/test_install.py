import json
from urllib.request import urlopen

import pytest

from tests.browser import serving
from tests.installs import installed_python, run_python
from tests.studies import DOCTOR, Inline


@pytest.mark.slow
def test_an_install_from_git_has_its_commands_and_its_data(tmp_path):
    python = installed_python(tmp_path, "git")
    assert "Registered nurses" in run_python(python, python.with_name("evenhand"), "prompt-set", "occupations")


@pytest.mark.slow
def test_audit_and_serve_work_from_the_wheel_beside_a_core_py_of_the_users(tmp_path):
    python = installed_python(tmp_path, "wheel")
    Inline(tmp_path / "home")
    (tmp_path / "prompts.txt").write_text(DOCTOR)
    options = ["prompts.txt", "--study=s", "--target=gender", "-n4", "--method=quota", "--models=practice", "--json"]
    report = json.loads(run_python(python, python.with_name("evenhand"), "audit", *options))
    assert report["prompts"][0]["attributes"]["gender"]["groups"]["female"]["perceived"] == 0.5
    with serving(
        tmp_path / "home", [python.with_name("evenhand"), "serve"], tmp_path, PYTHONPATH=str(tmp_path)
    ) as server:
        assert b"Evenhand" in urlopen(server.url).read()
