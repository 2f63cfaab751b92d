"""The entry point of the `evenhand` command."""

import gc
import os
import sys


def run() -> None:
    """Start the command line. Importing makes no garbage, and looking for some would take a fifth of its time."""
    # The model libraries read these as they are imported.
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    gc.disable()
    from evenhand.cli import main

    gc.freeze()
    gc.enable()
    main()


if __name__ == "__main__":
    run()
