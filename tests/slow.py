"""Keeps `make quick` quick: a test that loads a model or starts a process fails unless it is marked `slow`.

A test that asks for one of the slow fixtures needs no marker of its own.
"""

import multiprocessing.process
import subprocess
import sys
from pathlib import Path

import pytest

from evenhand.core.runtime.pool import ModelPool

_SLOW_FIXTURES = {"browser", "rewriter", "tiny_adapter"}


@pytest.hookimpl(tryfirst=True)  # before -m chooses the tests
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES & set(item.fixturenames) or any(map(item.get_closest_marker, ("gpu", "hub"))):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Guards the set-up of a test's fixtures too, whatever their scope."""
    with pytest.MonkeyPatch.context() as patches:
        if not item.get_closest_marker("slow"):
            _forbid(patches, ModelPool, "get", "loads a model", _is_a_model_of_ours)
            _forbid(patches, subprocess.Popen, "__init__", "starts Python", _is_python)
            _forbid(patches, multiprocessing.process.BaseProcess, "start", "starts a process", lambda: True)
        return (yield)


def _forbid(patches, owner, name, what, applies):
    allowed = getattr(owner, name)

    def guarded(self, *arguments, **options):
        if applies(*arguments[:1]):
            culprit = arguments[0] if arguments else self
            pytest.fail(f"This test {what} ({culprit}). Use the avatars and pixels, or add @pytest.mark.slow.")
        return allowed(self, *arguments, **options)

    patches.setattr(owner, name, guarded)


def _is_a_model_of_ours(handle):
    """The pool's own tests load handles that are no models."""
    return type(handle).__module__.startswith("evenhand.")


def _is_python(command=()):
    """Libraries run small programs such as `uname`, which cost nothing."""
    return bool(command) and Path(command[0]).parent == Path(sys.executable).parent
