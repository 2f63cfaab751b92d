"""The entry point of the `evenhand` command."""

import gc


def run() -> None:
    """Start the command line. Importing makes no garbage, and looking for some would take a fifth of its time."""
    gc.disable()
    from evenhand.cli import main

    gc.freeze()
    gc.enable()
    main()


if __name__ == "__main__":
    run()
