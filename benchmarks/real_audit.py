"""From the click on "See a real audit" to its finding, in a real browser: python -m benchmarks.real_audit FOLDER

FOLDER holds a copy of the example's files, at the paths in assets/example.json, and is served from loopback.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import typer

from benchmarks.common import show
from tests.browser import Dashboard, chromium, serving
from tests.published import serving_files

_SHOWN = {"finding": "#comparison .eh-headline", "images beside it": "#comparison-prompts img"}


def _visit(address: str) -> dict[str, float]:
    """With a new server, an empty workspace and an empty cache."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        environment = {"EVENHAND_EXAMPLE_URL": address, "XDG_CACHE_HOME": f"{folder}/cache", "HF_HUB_OFFLINE": "1"}
        with serving(Path(folder, "home"), **environment) as server:
            user, found = Dashboard(browser, server.url), {}
            clicked = time.perf_counter()
            user.button("See a real audit").click()
            for what, selector in _SHOWN.items():
                user.page.locator(selector).first.wait_for(timeout=180_000)
                found[f"Seconds from the click to the {what}"] = time.perf_counter() - clicked
            return found


def main(folder: Path, repeats: int = 5) -> None:
    with serving_files(folder) as copy:
        visits = [_visit(copy.url) for _ in range(repeats)]
    columns = {name: [visit[name] for visit in visits] for name in visits[0]}
    rows = [[name, *(f"{pick(values):.1f}" for pick in (median, min, max))] for name, values in columns.items()]
    show(["Measure", "Median", "Least", "Most"], rows)


if __name__ == "__main__":
    typer.run(main)
