"""Large studies, in a real browser: python -m benchmarks.scale

The studies are synthetic: a few drawings repeated, with random embeddings. Only the amounts matter here.
"""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import typer
from playwright.sync_api import Locator

from benchmarks.common import OCCUPATIONS, photo, scratch, seconds, show
from evenhand.api import Evenhand, Run, choices, screens
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.runtime.names import PRACTICE, SIGLIP
from evenhand.core.vectors import unit
from evenhand.storage.image_files import png
from evenhand.storage.images import NewImage
from evenhand.storage.records import RunState, Settings
from evenhand.storage.stored_images import StoredImages
from tests.browser import Dashboard, chromium, serving

_DINO = "facebook/dinov2-small"
_TABS = {
    "Targets": "#sliders input",
    "Prompts": "#prompt-list .eh-prompt",
    "Generate": "#images img",
    "Label": ".eh-stage img",
    "Results": ".eh-chart",
    "Runs": ".eh-runs",
}
_TABS_OF_TWO_RUNS = {"Compare": "#comparison-prompts table", "Stereotypes": "#stereotypes p"}
_WATCH = """(selector) => {
  const content = () => document.querySelector(selector)?.closest(".html-container, dialog").innerHTML;
  const before = content();
  window.answered = new Promise((done) => document.addEventListener("pointerdown", (event) => {
    const look = () => (content() ?? before) === before && performance.now() < event.timeStamp + 20000
      ? setTimeout(look, 15) : requestAnimationFrame(() => done(performance.now() - event.timeStamp));
    look();
  }, {once: true, capture: true}));
}"""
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


def _fill(evenhand: Evenhand, size: int, prompt_count: int, encoders: dict[str, int]) -> Run:
    """Add a run to the study `large`, with embeddings of these widths."""
    store, study = evenhand._workspace, evenhand.create_study("large")
    rng = np.random.default_rng(number := len(study.runs()))
    texts = [f"{photo(OCCUPATIONS[i % len(OCCUPATIONS)])}, take {i}" for i in range(prompt_count)]
    study.setup.set_target(["gender", "skin_tone"])
    study.setup.add_prompts(texts)
    screens.save_preferences(study, {"attribute": "gender"})  # so that Results shows what Label changes
    source, n = Evenhand.models(PRACTICE), size // prompt_count
    settings = Settings(method="none", targets=study.setup.targets, source=source, n=n)
    row = store.runs.ensure(study.id, f"large {number}", "Baseline", settings, RunState())
    store.runs.add_prompts(row.id, dict.fromkeys(texts))
    contents = [png(draw(Scene(job, "female", "dark"), 0).resize((512, 512))) for job in OCCUPATIONS]
    files = [store.files.save(row.folder, i, content) for i, content in enumerate(contents)]
    rows = [
        NewImage(i, f"{i}.png", texts[i % len(texts)], texts[i % len(texts)], seed=i, file=files[i % len(files)])
        for i in range(size)
    ]
    store.images.add(row.id, rows)
    store.runs.finish(row.id)
    ids = store.subjects.columns(row.id).ids
    for encoder, width in encoders.items():
        vectors = unit(rng.standard_normal((size, width), np.float32))
        StoredImages(store).save_embeddings(encoder, dict(zip(ids, vectors, strict=True)))
    for group, images in zip(("female", "male"), rng.choice(ids, (2, 100), replace=False).tolist(), strict=True):
        study.run().label_queue("gender", "a script").answer(images, group)
    return study.run()


def _ten_raters(evenhand: Evenhand, run: Run) -> str:
    def rate(name: str) -> None:
        queue = run.label_queue("skin_tone", name)
        for card in queue.cards(count=48):
            queue.answer([card.id], "dark")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(rate, "abcdefghij"))
    return f"{sum(rater.labels for rater in evenhand.study('large').raters() if len(rater.name) == 1)} of 480"


def _answer_time(user: Dashboard, click: Locator, shown: str) -> str:
    """From a click until what `shown` selects has been drawn anew."""
    click.wait_for()
    user.settle()
    user.page.evaluate(_WATCH, shown)
    click.click()
    return f"{user.page.evaluate('window.answered') / 1000:.2f} s"


def _screens(user: Dashboard) -> dict[str, str]:
    page, found = user.page, {}
    page.wait_for_timeout(5000)  # as long as it takes to read the first screen
    for tab, shown in _TABS.items():
        found[f"Open {tab}"] = _answer_time(user, page.get_by_role("tab", name=tab, exact=True), shown)
    user.open("Generate")
    found["Next page of images"] = _answer_time(user, user.button("Next"), "#images img")
    user.field("Seen as").click()
    found["Filter the images"] = _answer_time(
        user, page.get_by_role("option", name="female"), "#images .html-container"
    )
    found["The images behind a bar"] = _answer_time(user, page.locator("#images .eh-side-head > *").first, "dialog h2")
    user.submit("Close")
    user.open("Label").locator(".eh-stage[data-ready] img").wait_for()
    found["Key press to next image, 95th percentile"] = f"{np.quantile(page.evaluate(_PRESSES, 200), 0.95):.0f} ms"
    found["Open Results after new labels"] = _answer_time(user, page.get_by_role("tab", name="Results"), ".eh-chart")
    return found


def _screens_of_two_runs(user: Dashboard) -> dict[str, str]:
    """Each is opened for the first time since the launch."""
    user.page.wait_for_timeout(5000)
    user.open("Results").locator(".eh-chart").wait_for()
    return {
        f"Open {tab}": _answer_time(user, user.page.get_by_role("tab", name=tab, exact=True), shown)
        for tab, shown in _TABS_OF_TWO_RUNS.items()
    }


def _measure(size: int, prompts: int) -> dict[str, str]:
    with scratch() as evenhand:
        run, found = _fill(evenhand, size, prompts, {PRACTICE: 32, _DINO: 384}), {}
        for name, labeller in (("learned", choices.labeller("learned", {"encoder": _DINO})), ("clip", "clip")):
            evenhand.label("large", labeller)
            found[f"Relabel with {name}"] = f"{seconds(partial(evenhand.label, 'large', labeller)):.2f} s"

        def report_afresh() -> None:
            Evenhand(evenhand.home).report("large")

        found["Report"] = f"{min(seconds(report_afresh) for _ in range(3)):.2f} s"
        tracemalloc.start()
        report_afresh()
        found["Memory for the report"] = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        tracemalloc.stop()
        found["Labels kept from ten raters at once"] = _ten_raters(evenhand, run)
        with serving(evenhand.home) as server, chromium() as browser:
            found |= _screens(Dashboard(browser, server.url))
        _fill(evenhand, size, prompts, {PRACTICE: 32, SIGLIP: 768})
        evenhand.label("large", "clip")
        with serving(evenhand.home) as server, chromium() as browser:
            return found | _screens_of_two_runs(Dashboard(browser, server.url))


def main(images: list[int] | None = None, prompts: list[int] | None = None) -> None:
    sizes = list(zip(images or (10_000, 100_000, 24_000), prompts or (8, 8, 1500), strict=True))
    results = [_measure(*size) for size in sizes]
    header = ["Measure", *(f"{count:,} images of {prompt_count:,} prompts" for count, prompt_count in sizes)]
    show(header, [[name, *(found[name] for found in results)] for name in results[0]])


if __name__ == "__main__":
    typer.run(main)
