import json
import logging
import os

# Two test processes share the machine, and a forked process must not inherit a thread pool.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from evenhand import cli
from evenhand.core.errors import ModelUnavailable
from evenhand.core.methods.tuned.handles import Adapter
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.sources import retrying
from evenhand.core.sources.remote import base as remote
from evenhand.jobs.worker import Worker
from tests.browser import CHROMIUM, chromium
from tests.stand_ins import standing_in
from tests.studies import Inline, lacking
from tests.thrift import be_thrifty

pytest_plugins = ["tests.slow"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files first, so that the two processes end together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path.parent.name not in ("careless", "ui", "jobs"), item.path not in slow_files))


def pytest_collection_finish():
    be_thrifty()


@pytest.fixture
def evenhand(tmp_path):
    return Inline(tmp_path / "home")


@pytest.fixture
def service(monkeypatch):
    """A stand-in for every image service. Failures are tried again without a wait."""
    monkeypatch.setattr(remote, "_TYPED_KEYS", {})
    monkeypatch.setattr(retrying, "_backoff", lambda _: 0.001)
    with standing_in() as started:
        yield started


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command line in this process. Returns its JSON or its output, or its message when it fails.

    `said` is what the last command wrote to standard error.
    """
    monkeypatch.setenv("EVENHAND_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("EVENHAND_DATABASE_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    Inline(tmp_path / "home")

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        run.said = err
        assert ended.value.code == status, err
        if "--json" in arguments and status != 2:
            lines = [json.loads(line) for line in out.splitlines()]
            return lines if arguments[0] == "rewrite" else lines[0]
        return err if status else out

    return run


@pytest.fixture(autouse=True)
def _no_worker_left():
    yield
    Worker.stop()
    logging.getLogger("dbos").handlers.clear()  # they write to this test's captured stream


@pytest.fixture(scope="session")
def rewriter():
    """The real prompt reader, and the real language model with the shipped adapter."""
    try:
        Reader().preload()
        return Adapter.at().preload()
    except ModelUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def tiny_adapter(tmp_path_factory):
    from tests import tiny  # it imports torch, which most tests do without

    return tiny.adapter(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def _chromium():
    if not CHROMIUM:
        lacking("Chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def browser(_chromium):
    """The pages that a test leaves open are closed, since they would go on asking their server for news."""
    yield _chromium
    for context in _chromium.contexts:
        context.close()
