"""Tune the rewriter as a job, on its own words or on what its images show."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.files import round_folder
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.adaptive.planning import seen_so_far
from evenhand.core.methods.tuned.card import adapter_folder, read_card
from evenhand.core.methods.tuned.method import Tuned
from evenhand.core.methods.tuned.rounds import Measurement, Tuning, measurement, read_history
from evenhand.core.progress import Progress, Steps, finish
from evenhand.core.record import Record
from evenhand.core.runtime.names import downloads_for
from evenhand.core.runtime.pool import importing
from evenhand.core.sources.base import AnySource
from evenhand.core.steering.evidence import BLIND_LABELS
from evenhand.core.targets.target import Targets
from evenhand.storage.records import Settings
from evenhand.storage.workspace import Workspace
from evenhand.tasks import training_prompts
from evenhand.tasks.auditing import Audit
from evenhand.tasks.labelling.by_machine import paid_labels
from evenhand.tasks.planning import StoredRun
from evenhand.tasks.task import Cost, Task


class RoundImages(Record):
    """How to make and label images from one round's adapter."""

    study: int
    prompts: tuple[str, ...]
    source: AnySource
    n: int
    labeller: AnyLabeller | None

    def audit(self, tuning: Tuning, folder: Path, number: int) -> Audit:
        settings = Settings(
            method=Tuned(),
            targets=Targets(target=tuning.target),
            source=self.source,
            n=self.n,
            seed=tuning.seed + number,
            adapter=str(round_folder(folder, number)),
        )
        name = f"Fine-tuned rewriter, round {number}"
        return Audit(study=self.study, prompts=self.prompts, settings=settings, labeller=self.labeller, name=name)


class Tune(Task[Path]):
    """With `feedback`, each round's deficits are measured on labelled images. The result is the folder `out`."""

    kind: str = "tune"
    tuning: Tuning
    out: Path
    start: str | None = None
    feedback: RoundImages | None = None
    result_type = Path

    @property
    def title(self) -> str:
        return "Fine-tune the rewriter"

    @property
    def study_id(self) -> int | None:
        return self.feedback.study if self.feedback else None

    @property
    def identity(self) -> str:
        """A folder in the workspace has a random name, which must not make one request into two."""
        return self.model_dump_json(
            exclude={"allowance", "out"} if self.out.parent.name == "adapters" else {"allowance"}
        )

    def cost(self, workspace: Workspace) -> Cost:
        downloads = downloads_for(read_card(adapter_folder(self.start)).language_model)
        if not self.feedback:
            return Cost(downloads=downloads)
        one_round = self.feedback.audit(self.tuning, self.out, 0)
        images = one_round.images * (self.tuning.rounds + 1)
        downloads += self.feedback.source.downloads()
        paid = paid_labels(workspace, self.feedback.study, [self.feedback.labeller])
        return Cost(images, images, self.feedback.source, downloads, paid_labels=paid)

    def steps(self, workspace: Workspace, job: str) -> Steps[Path]:
        yield Progress("Loading the language model")
        if (earlier := read_history(self.out)) and earlier.tuning != self.tuning:
            raise BadInput(f"{self.out} holds an adapter that was tuned with other settings. Choose another folder.")
        if any(self.out.glob("*")) and not round_folder(self.out, 0).exists():
            raise BadInput(f"{self.out} is not empty. Choose a new folder.")
        with importing:
            from evenhand.core.methods.tuned.tuning import precise_debias

        if not self.out.is_relative_to(workspace.home) and self.out not in workspace.library.tuning_runs():
            workspace.library.save_tuning_run(self.out)
        extra = training_prompts.examples(workspace)
        feedback = partial(self._perceive, workspace, job) if self.feedback else None
        for history in precise_debias(adapter_folder(self.start), self.out, self.tuning, extra, feedback):
            if history.rounds:
                yield Progress("Tuning, in rounds", len(history.rounds) - 1, self.tuning.rounds)
            else:
                yield Progress("Warming up on the target's groups, and measuring the start")
        return self.out

    def _perceive(self, workspace: Workspace, job: str, number: int, folder: Path) -> Iterator[Measurement | None]:
        """Draw and label a round's images, yielding None as it goes, and last what they show."""
        assert self.feedback
        key = f"{job} round {number}"
        for _ in self.feedback.audit(self.tuning, self.out, number).make(workspace, job, key):
            yield None
        run = next(run for run in workspace.runs.of_study(self.feedback.study) if run.key == key)
        stored = StoredRun(workspace, run)
        stored.prompts = [prompt for prompt in stored.prompts if not prompt.kept]
        if not stored.prompts:
            raise BadInput("Image feedback needs a prompt that leaves every attribute of the target open.")
        labels = finish(stored.labels(self.feedback.labeller or Clip()))
        labels.require_blind_sample(stored.prompts, min(BLIND_LABELS, int(labels.visible.sum())))
        rows = np.concatenate([labels.rows_of[prompt.text] for prompt in stored.prompts])
        seen = seen_so_far(labels.evidence(stored.prompts, None), rows)
        if (total := sum(seen.values())) < 1:
            attributes = " and ".join(labels.attributes)
            raise BadInput(f"No image of run {run.number} shows a clear {attributes}, so none can guide the tuning.")
        # The run knows a group that has been renamed since tuning began by its new name.
        as_tuned = dict(zip(stored.prompts[0].target.cells(), self.tuning.target.cells(), strict=True))
        yield measurement(self.tuning.target, {as_tuned.get(cell, cell): count / total for cell, count in seen.items()})
