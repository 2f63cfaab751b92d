"""Requests at once, against a stand-in that takes a second for each image: python -m benchmarks.services"""

from functools import partial

import typer

from benchmarks.common import photo, scratch, seconds, show
from tests.stand_ins import SERVICES, standing_in


def main(n: int = 48) -> None:
    rows = []
    with scratch() as evenhand, standing_in(latency=1) as server:

        def audit(kind: str, at_once: int, images: int) -> None:
            source = server.source(kind, evenhand.home, concurrency=at_once)
            evenhand.audit(photo("doctor"), "s", "gender", images, models=source, labeller="pixels")

        for kind in SERVICES:
            audit(kind, 8, 1)
            one, eight = (seconds(partial(audit, kind, at_once, n)) for at_once in (1, 8))
            rows.append([kind, f"{one:.1f} s", f"{eight:.1f} s", f"{one / eight:.1f}"])
    show(["Service", "One at a time", "Eight at once", "Times as fast"], rows)


if __name__ == "__main__":
    typer.run(main)
