"""The public demo on Hugging Face Spaces: a workspace per visitor, fixed models, and capped jobs."""

# ZeroGPU patches torch, so this must be imported before torch is.
from functools import partial

import spaces  # isort: skip

import atexit
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evenhand.auditing import Audit
from evenhand.comparing import Compare, TimeModels
from evenhand.core import compute
from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.image_sources import image_files
from evenhand.core.presets import DETR, PRACTICE, SIGLIP, Models, choose_models
from evenhand.core.rewriting.card import SHIPPED_ADAPTER
from evenhand.directions import LearnDirection
from evenhand.explaining import Explain
from evenhand.importing import ImportImages
from evenhand.labelling import LabelStudy
from evenhand.storage.jobs import ACTIVE
from evenhand.task import Task
from evenhand.visitors import Visitors
from evenhand.workspace import Workspace

IMAGES_PER_JOB = 400
IMAGES_PER_VISITOR = 2000
UPLOAD_BYTES = 20 * 2**20
_VISITORS = 500
_BATCH = 16
_SAFETY_CHECKER = "CompVis/stable-diffusion-safety-checker"


@spaces.GPU(duration=30)
def _on_the_gpu(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """ZeroGPU keeps only the class name of an exception from its fork, so a message for the user is returned."""
    try:
        return compute.run_task(name, args, kwargs)
    except BadInput as error:
        return error


def _in_the_request(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = _on_the_gpu(name, args, kwargs)
    except Exception as error:
        if hasattr(error, "print_exception"):  # Gradio's error: ZeroGPU's way to say that the quota is spent
            raise BadInput(f"The GPU was not available: {getattr(error, 'message', error)}") from error
        raise
    if isinstance(result, BadInput):
        raise result
    return result


class Demo:
    demo = True

    def __init__(self) -> None:
        self.idle_minutes = float(os.environ.get("EVENHAND_DEMO_MINUTES", 120))
        self.presets: dict[str, Models] = {}
        self.notes = [
            f"This is a public demo. Storage is temporary: your studies are deleted after {self.idle_minutes:g} idle "
            "minutes, or when the demo restarts. Export a study, under “Studies”, to keep it."
        ]
        for name in dict.fromkeys([os.environ.get("EVENHAND_DEMO_MODELS", "turbo"), PRACTICE]):
            self._load(name)
        loaders: list[Callable[[], object]] = [
            partial(compute.rewriter, SHIPPED_ADAPTER),
            partial(compute.encoder, SIGLIP),
            partial(compute.detector, DETR),
            partial(compute.person_detector, DETR),
        ]
        for loader in loaders:
            try:
                loader()
            except ModelUnavailable as error:
                self.notes.append(str(error))
        compute.runner = _in_the_request
        folder = Path(tempfile.mkdtemp(prefix="evenhand-demo-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self._visitors = Visitors(folder, 60 * self.idle_minutes, _VISITORS)
        threading.Thread(target=self._sweep, daemon=True).start()

    def _load(self, name: str) -> None:
        """Models reach ZeroGPU's device only at start-up. One whose safety checker fails to load is not offered."""
        checker = os.environ.get("EVENHAND_SAFETY_CHECKER", _SAFETY_CHECKER)
        models = choose_models(name, **({} if name == PRACTICE else {"safety_checker": checker, "batch": _BATCH}))
        try:
            compute.load_image_model(models)
            compute.encoder(models.clip)
            self.presets[Path(models.name).name] = models.model_copy(update={"download_gb": 0})
        except ModelUnavailable as error:
            self.notes.append(str(error))

    def _sweep(self) -> None:
        while True:
            time.sleep(min(60, 60 * self.idle_minutes))
            self._visitors.expire()

    def workspace(self, secret: object) -> Workspace:
        return self._visitors.workspace(secret)

    def models(self, chosen: Models | None) -> Models:
        return chosen if chosen and chosen in self.presets.values() else next(iter(self.presets.values()))

    def submit(self, workspace: Workspace, task: Task) -> None:
        try:
            self._admit(workspace, task)
        except BadInput:
            if isinstance(task, ImportImages):
                shutil.rmtree(task.folder)
            raise
        for upload in workspace.home.glob("uploads/*"):  # of imports that failed, which would pile up
            if upload != getattr(task, "folder", None):
                shutil.rmtree(upload)
        task.queue(workspace)

    def _admit(self, workspace: Workspace, task: Task) -> None:
        store, images = workspace.store, _images_in(task)
        if images > IMAGES_PER_JOB:
            raise BadInput(f"The demo takes up to {IMAGES_PER_JOB} images at a time, and this needs {images:,}.")
        if images + sum(store.images.counts(run.id)[1] for run in store.runs.everywhere()) > IMAGES_PER_VISITOR:
            raise BadInput(
                f"The demo keeps up to {IMAGES_PER_VISITOR:,} images for you. Run Evenhand yourself for more."
            )
        self._require_idle(workspace)

    def resume(self, workspace: Workspace, job_id: str) -> None:
        self._require_idle(workspace)
        workspace.store.jobs.requeue(job_id, workspace.worker)

    @staticmethod
    def _require_idle(workspace: Workspace) -> None:
        if workspace.store.jobs.with_state(ACTIVE):
            raise BadInput("The demo runs one job at a time. Wait for this one, or cancel it.")


def _images_in(task: Task) -> int:
    match task:
        case Audit():
            return len(task.prompts) * task.settings.n * (1 + (task.baseline and task.settings.method != "none"))
        case Compare():
            return sum(map(_images_in, task.audits))
        case Explain():
            return task.n + len(task.attributes) * task.per_attribute
        case LearnDirection():
            return 2 * task.n
        case ImportImages():
            return len(image_files(task.folder))
        case LabelStudy() | TimeModels():
            return 0
    raise BadInput("The demo does not run this kind of job.")
