"""The public demo on Hugging Face Spaces: a workspace per visitor, fixed models, and capped jobs."""

# ZeroGPU patches torch, so its package must be imported before torch is.
from evenhand.ui import zero_gpu  # isort: skip

import atexit
import os
import shutil
import tempfile
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path

from evenhand.api import BadInput, Cost, Evenhand, Method, Source, Study, hosting
from evenhand.ui.visitors import Visitors

IMAGES_PER_JOB = 400
# Trial images count too. One direction takes 1,124 of the practice models'. The others must fit one GPU call's time.
PRACTICE_IMAGES_PER_JOB, REAL_IMAGES_PER_JOB = 2500, 200 if zero_gpu.IS_ZERO_GPU else 32
IMAGES_PER_VISITOR = 2000
UPLOAD_BYTES = 20 * 2**20
_VISITORS = 500
_ANY_PROMPT = "A photo of a person"
_BATCH = 16 if zero_gpu.IS_ZERO_GPU else 1  # a CPU gains nothing from a batch, and a free Space has 16 GB
_SAFETY_CHECKER = "CompVis/stable-diffusion-safety-checker"


class Demo:
    """Implements `Site`."""

    demo = True

    def __init__(self, has_login: bool = False) -> None:
        self.has_login, self.idle_minutes = has_login, float(os.environ.get("EVENHAND_DEMO_MINUTES", 120))
        self.presets: dict[str, Source] = {}
        self.notes = [
            f"This is a public demo. Storage is temporary: your studies are deleted after {self.idle_minutes:g} idle "
            "minutes, or when the demo restarts. Export a study to keep it."
        ]
        if zero_gpu.IS_ZERO_GPU:
            hosting.route_model_calls(zero_gpu.run_call)
        for name in dict.fromkeys([os.environ.get("EVENHAND_DEMO_MODELS", "turbo"), "practice"]):
            self._load(name)
        self.notes += hosting.preload_shared_models()
        folder = Path(tempfile.mkdtemp(prefix="evenhand-demo-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self._visitors = Visitors(folder, 60 * self.idle_minutes, _VISITORS, _open_workspace)
        threading.Thread(target=self._sweep, daemon=True).start()

    def _load(self, name: str) -> None:
        """Models reach ZeroGPU's device only at start-up. One whose safety checker fails to load is not offered."""
        source = Evenhand.models(name)
        if source.remote:
            return self.notes.append(f"The demo offers no service, such as {source.title}.")
        if not source.is_practice:
            checker = os.environ.get("EVENHAND_SAFETY_CHECKER", _SAFETY_CHECKER)
            source = source.with_options(safety_checker=checker, batch=_BATCH)
        try:
            hosting.preload(source)
            self.presets[Path(source.name).name] = source.resolved().as_accepted()
        except BadInput as error:
            self.notes.append(str(error))

    def _sweep(self) -> None:
        while True:
            time.sleep(min(60, 60 * self.idle_minutes))
            self._visitors.expire()

    def evenhand(self, secret: object) -> Evenhand:
        return self._visitors.workspace(secret)

    def source(self, chosen: Source | None) -> Source:
        return chosen if chosen and chosen in self.presets.values() else next(iter(self.presets.values()))

    def offers(self, method: Method, source: Source, study: Study) -> bool:
        try:
            smallest = study.forecast(_ANY_PROMPT, study.setup.target, 1, method=method, models=source)
        except BadInput:
            return False
        return not smallest.training and smallest.images <= _most_drawn(source)

    def request(self) -> AbstractContextManager[None]:
        return zero_gpu.one_loan()


def _open_workspace(home: Path) -> Evenhand:
    evenhand = Evenhand(home, jobs="inline", admit=lambda cost: admit(evenhand, cost))
    return evenhand


def _most_drawn(source: Source | None) -> int:
    return PRACTICE_IMAGES_PER_JOB if source and source.is_practice else REAL_IMAGES_PER_JOB


def admit(evenhand: Evenhand, cost: Cost) -> None:
    """Refuse a job that would pass the demo's caps."""
    most_drawn = _most_drawn(cost.source)
    if cost.training:
        raise BadInput("The demo trains no image model. Install Evenhand for that, or choose another method.")
    if cost.paid_labels:
        raise BadInput("The demo sends no images to a service. Choose another labeller.")
    if cost.kept > IMAGES_PER_JOB:
        raise BadInput(f"The demo takes up to {IMAGES_PER_JOB} images at a time, and this needs {cost.kept:,}.")
    if cost.drawn > most_drawn:
        raise BadInput(
            f"The demo draws up to {most_drawn:,} images at a time, and with its trials this needs {cost.drawn:,}."
        )
    if cost.kept + sum(run.count for study in evenhand.studies() for run in study.runs()) > IMAGES_PER_VISITOR:
        raise BadInput(f"The demo keeps up to {IMAGES_PER_VISITOR:,} images for you. Delete a run to make room.")
    if any(job.active for job in evenhand.jobs()):
        raise BadInput("The demo runs one job at a time. Wait for this one, or cancel it.")
    # The uploads of imports that failed would pile up. The newest may be this job's own.
    for upload in sorted(evenhand.home.glob("uploads/*"), key=lambda folder: folder.stat().st_mtime)[:-1]:
        shutil.rmtree(upload)
