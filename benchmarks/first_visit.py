"""From launch to the example's verdict, in a real browser: python -m benchmarks.first_visit"""

import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
import typer

from benchmarks.common import show
from tests.browser import Dashboard, chromium, serving


def _visit() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        browser.new_page().close()
        launched = time.perf_counter()
        with serving(Path(home)) as server:
            found = {"Seconds from launch until the server answers": time.perf_counter() - launched}
            user = Dashboard(browser, server.url)
            found["Seconds from launch until the page is usable"] = (clicked := time.perf_counter()) - launched
            user.button("Try the example").click()
            for what, selector in (("first images", "#images img"), ("verdict", "#results-chart .eh-on_target")):
                user.page.locator(selector).first.wait_for(timeout=180_000)
                found[f"Seconds from the click to the example's {what}"] = time.perf_counter() - clicked
            return found | {"The server's memory by then, in GB": psutil.Process(server.pid).memory_info().rss / 1e9}


def main(repeats: int = 5) -> None:
    visits = [_visit() for _ in range(repeats)]
    columns = {name: [visit[name] for visit in visits] for name in visits[0]}
    rows = [[name, *(f"{pick(values):.1f}" for pick in (median, min, max))] for name, values in columns.items()]
    show(["Measure", "Median", "Least", "Most"], rows)


if __name__ == "__main__":
    typer.run(main)
