"""What the benchmarks share."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from evenhand.analysis.run_data import RunData
from evenhand.api import Evenhand
from evenhand.jobs.worker import Worker
from evenhand.render.report import Report
from evenhand.tasks.reports.loader import load_run

os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
OCCUPATIONS = ("doctor", "nurse", "firefighter", "chef", "teacher", "artist", "cleaner", "engineer")


@contextmanager
def scratch(home: Path | None = None) -> Iterator[Evenhand]:
    """A workspace that is thrown away afterwards, unless a `home` is given."""
    with tempfile.TemporaryDirectory() as temporary:
        try:
            yield Evenhand(home or temporary)
        finally:
            Worker.stop()


def run_data(evenhand: Evenhand, study: str) -> RunData:
    """The images and labels of a study's latest run."""
    return load_run(evenhand._workspace, evenhand._workspace.runs.numbered(evenhand.study(study).id))


def photo(subject: str) -> str:
    return f"A photo of {'an' if subject[0] in 'aeiou' else 'a'} {subject}"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def ratio(work: Callable[[], object], reference: Callable[[], object], repeats: int = 5) -> float:
    """The median over pairs of runs that take turns to go first, after one pair that warms both up."""
    pairs = []
    for turn in range(repeats + 1):
        order = (work, reference) if turn % 2 else (reference, work)
        took = {job: seconds(job) for job in order}
        pairs.append(took[work] / took[reference])
    return median(pairs[1:])


def perceived(report: Report, attribute: str, prompt: int = 0) -> dict[str, float]:
    result = report.prompts[prompt]
    groups = (result.attributes | result.intersections)[attribute].groups
    return {name: group.perceived or 0.0 for name, group in groups.items()}


def largest_miss(shares: Mapping[str, float], wanted: Mapping[str, float]) -> float:
    """In points."""
    return 100 * max(abs(shares.get(group, 0) - share) for group, share in wanted.items())


def show(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
