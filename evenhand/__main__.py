"""The entry point of the `evenhand` command."""

import gc
import os
import sys
from importlib import import_module
from importlib.util import find_spec


def run() -> None:
    """Start the command line. Importing makes no garbage, and looking for some would take a fifth of its time."""
    # The model libraries read these as they are imported.
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    gc.disable()
    # The gateway starts without the database's and the dashboard's libraries, which the light install lacks.
    is_light = sys.argv[1:2] in (["gateway"], ["rollout"]) or not find_spec("evenhand.cli")
    main = import_module("evenhand.gateway.command" if is_light else "evenhand.cli").main

    gc.freeze()
    gc.set_threshold(10_000)  # at Python's 700, the search takes a quarter of the time of loading the first model
    gc.enable()
    main()


if __name__ == "__main__":
    run()
