"""Large studies, in a real browser: python -m benchmarks.scale

The studies are synthetic: a few drawings repeated, with random embeddings. Only the amounts matter here.
"""

import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import typer
from pydantic_core import to_jsonable_python

from benchmarks.common import OCCUPATIONS, photo, scratch, seconds, show
from evenhand import hand_labels
from evenhand.api import Evenhand
from evenhand.core.models.names import PRACTICE, PRESETS
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.vectors import unit
from evenhand.storage.image_files import png
from evenhand.workflows.labelling.queue import LabelQueue
from evenhand.workspace.records import Run, RunState, Settings
from tests.browser import Dashboard, chromium, serving

_DINO = "facebook/dinov2-small"
_PRESSES = """async (count) => {
  const ready = () => document.querySelector(".eh-stage[data-ready] img"), waits = [];
  const sleep = (ms) => new Promise((go) => setTimeout(go, ms));
  for (let i = 0; i < count; i++) {
    const shown = ready(), began = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "1", bubbles: true}));
    while ([shown, null].includes(ready()) && performance.now() < began + 5000) await sleep(1);
    waits.push(performance.now() - began);
    await sleep(50);
  }
  return waits;
}"""


def _fill(evenhand: Evenhand, size: int) -> Run:
    workspace, store, rng = evenhand.workspace, evenhand.workspace.store, np.random.default_rng(0)
    settings = Settings(aim=evenhand.aim(["gender", "skin_tone"]), models=PRESETS[PRACTICE], n=size // len(OCCUPATIONS))
    stored = to_jsonable_python((settings, RunState(), dict.fromkeys(map(photo, OCCUPATIONS))))
    run = Run.of(store.runs.ensure(workspace.save_study("large").id, "large", "baseline", *stored))
    prompts = store.runs.prompts(run.id)
    contents = [png(draw(Scene(job, "female", "dark"), 0).resize((512, 512))) for job in OCCUPATIONS]
    files = [store.files.save(run.folder, i, content) for i, content in enumerate(contents)]
    rows = [
        {"position": i, "name": f"{i}.png", "seed": i, "asked": {}, "steering": {}, "file": files[i % len(files)]}
        | {"prompt_id": prompts[i % len(prompts)].id, "sent": prompts[i % len(prompts)].text}
        for i in range(size)
    ]
    store.images.add(run.id, rows)
    ids = [row.id for row in store.images.columns(run.id, "id")]
    for encoder, width in ((PRACTICE, 32), (_DINO, 384)):
        vectors = unit(rng.standard_normal((size, width), np.float32))
        store.labels.save_embeddings(
            encoder, {image: vector.tobytes() for image, vector in zip(ids, vectors, strict=True)}
        )
    for group, images in zip(("female", "male"), rng.choice(ids, (2, 100), replace=False).tolist(), strict=True):
        hand_labels.give(workspace, images, BUILT_IN["gender"], group, "a script", random=True)
    return run


def _ten_raters(evenhand: Evenhand, run: Run) -> str:
    def rate(name: str) -> None:
        queue = LabelQueue(run=run.id, attribute=BUILT_IN["skin_tone"], rater=name, mode="blind")
        for card in queue.cards(evenhand.workspace, -1, 48):
            queue.answer(evenhand.workspace, [card.id], "dark")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(rate, "abcdefghij"))
    return f"{len(evenhand.workspace.store.labels.human(run.id, 'skin_tone'))} of 480"


def _measure(size: int) -> dict[str, str]:
    with scratch() as evenhand:
        run, found = _fill(evenhand, size), {}
        evenhand.label("large", "learned", encoder=_DINO)
        found["Relabel with the learned labeller"] = (
            f"{seconds(lambda: evenhand.label('large', 'learned', encoder=_DINO)):.2f} s"
        )
        evenhand.label("large", "clip")
        found["Relabel with CLIP"] = f"{seconds(lambda: evenhand.label('large', 'clip')):.2f} s"
        found["Report"] = f"{min(seconds(lambda: evenhand.report('large')) for _ in range(3)):.2f} s"
        tracemalloc.start()
        evenhand.report("large")
        found["Memory for the report"] = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        tracemalloc.stop()
        found["Labels kept from ten raters at once"] = _ten_raters(evenhand, run)
        with serving(evenhand.workspace.home) as server, chromium() as browser:
            page = Dashboard(browser, server.url)
            found["Open a page of the gallery"] = (
                f"{seconds(lambda: page.open('Generate').locator('#images img').first.wait_for()):.2f} s"
            )
            page.open("Label").locator(".eh-stage[data-ready] img").wait_for()
            found["Key press to next image, 95th percentile"] = (
                f"{np.quantile(page.page.evaluate(_PRESSES, 200), 0.95):.0f} ms"
            )
    return found


def _first_visit() -> None:
    """With the language model out of reach, so that it is never loaded."""
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        began = time.perf_counter()
        with serving(Path(home), HF_HOME=home, HF_HUB_OFFLINE="1") as server:
            print(f"The server answers {time.perf_counter() - began:.1f} s after launch")
            page = Dashboard(browser, server.url)
            print(f"The page and its tabs are drawn after {page.drawn_at - began:.1f} s")
            print(f"The study's sliders are filled in after {time.perf_counter() - began:.1f} s")
            page.choose("Models", "practice")
            page.type_prompts(photo("doctor"))
            page.open("Generate")
            page.choose("Method", "none")
            page.run("Generate")
            print(
                "After 100 practice images, the server holds "
                f"{psutil.Process(server.pid).memory_info().rss / 1e9:.2f} GB"
            )


def main(size: list[int] | None = None) -> None:
    results = {each: _measure(each) for each in size or (10_000, 100_000)}
    names = next(iter(results.values()))
    show(
        ["Measure", *(f"{each:,} images" for each in results)],
        [[n, *(found[n] for found in results.values())] for n in names],
    )
    _first_visit()


if __name__ == "__main__":
    typer.run(main)
