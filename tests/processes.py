"""Processes to kill. They fork from one that has done the slow imports, so each starts at once."""

import multiprocessing
import os
import signal
import sys
import time

from evenhand import cli

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "evenhand.jobs.worker",
        "evenhand.cli",
        "evenhand.core.sources.diffusers.generator",
        "evenhand.core.methods.tuned.tuning",
        "transformers.models.llama.modeling_llama",
        "open_clip",
    ]
)


def _command(environment, arguments):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell has it ignored
    sys.stdout = sys.stderr
    cli.main(arguments)


def start(home, *arguments, **environment):
    environment["EVENHAND_HOME"] = str(home)
    process = _forks.Process(target=_command, args=(environment, list(map(str, arguments))), daemon=True)
    process.start()
    return process


def in_a_fork(function, *arguments):
    """Run a function of a test module in a process of its own, and return its exit status."""
    process = _forks.Process(target=function, args=arguments, daemon=True)
    process.start()
    process.join(120)
    return process.exitcode


def kill(process):
    process.kill()
    process.join()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found
