"""Keeps `make quick` quick: a test that loads a model or starts a process fails unless it is marked `slow`.

The practice CLIP is small enough to be allowed. A test that asks for a slow fixture needs no marker of its own.
"""

import subprocess
import sys
from multiprocessing.process import BaseProcess
from pathlib import Path

import pytest

from evenhand.core.perception.handles import Encoder
from evenhand.core.runtime.names import PRACTICE
from evenhand.core.runtime.pool import ModelPool

_SLOW_FIXTURES = {"browser", "rewriter", "service", "tiny_adapter"}
_refusals = []


@pytest.hookimpl(tryfirst=True)  # before -m chooses the tests
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES & set(item.fixturenames) or any(map(item.get_closest_marker, ("gpu", "hub"))):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Guard a test and the set-up of its fixtures, whatever their scope."""
    _refusals.clear()
    with pytest.MonkeyPatch.context() as patches:
        if not item.get_closest_marker("slow"):
            _guard(patches, ModelPool, "get", _refuse_a_model)
            _guard(patches, subprocess.Popen, "__init__", _refuse_python)
            _guard(patches, BaseProcess, "start", lambda: _refuse("starts a process"))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Report a refusal even if a job or the test itself has caught it."""
    try:
        return (yield)
    finally:
        if _refusals:
            pytest.fail(_refusals[0])


def _guard(patches, owner, name, check):
    method = getattr(owner, name)

    def guarded(self, *arguments, **options):
        check(*arguments, **options)
        return method(self, *arguments, **options)

    patches.setattr(owner, name, guarded)


def _refuse_a_model(handle):
    is_ours = type(handle).__module__.startswith("evenhand.")  # the pool's own tests load handles that hold no model
    if is_ours and handle != Encoder(PRACTICE):
        _refuse(f"loads the model {handle}")


def _refuse_python(args, *_, **__):
    if Path(args[0]).parent == Path(sys.executable).parent:  # libraries run small programs such as uname
        _refuse("starts another Python")


def _refuse(what):
    _refusals.append(f"This test {what}. Use the avatars and pixels of tests/studies.py, or add @pytest.mark.slow.")
    raise RuntimeError(_refusals[-1])
