"""Tune the rewriter as a job, optionally on what the images show, and find the adapters that came of it."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from evenhand import training_prompts
from evenhand.auditing import Audit, subjects_in
from evenhand.core import compute
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.presets import Models
from evenhand.core.progress import Progress, finish
from evenhand.core.record import Record
from evenhand.core.rewriting.rounds import (
    HISTORY_FILE,
    History,
    Measurement,
    Tuning,
    measurement,
    read_history,
    round_folder,
)
from evenhand.core.steering.adaptive import seen_so_far
from evenhand.methods import adaptive
from evenhand.methods.planning import Planning
from evenhand.prompts import adapter_folder
from evenhand.records import Aim, Run, Settings
from evenhand.reporting.report import Reporter
from evenhand.reporting.results import GroupResult
from evenhand.task import Task
from evenhand.workspace import Workspace


class RoundImages(Record):
    """How to make and label images from one round's adapter."""

    study: str
    prompts: tuple[str, ...]
    models: Models
    n: int
    labelling: AnyLabeller | None = Clip()

    def audit(self, tuning: Tuning, folder: Path, number: int) -> Audit:
        settings = Settings(
            method="tuned",
            aim=Aim(target=tuning.target),
            models=self.models,
            n=self.n,
            seed=tuning.seed + number,
            adapter=str(round_folder(folder, number)),
            steer_with=self.labelling or Clip(),
        )
        return Audit(
            study=self.study,
            prompts=self.prompts,
            settings=settings,
            labelling=self.labelling,
            name=f"tuned, round {number}",
        )


class Tune(Task):
    """With `feedback`, each round's deficits are measured on labelled images instead of words."""

    tuning: Tuning
    out: Path
    start: str | None = None
    feedback: RoundImages | None = None

    @property
    def title(self) -> str:
        return f"Fine-tune ({self.tuning.method})"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        yield Progress("Loading the language model")
        if (earlier := read_history(self.out)) and earlier.tuning != self.tuning:
            raise BadInput(f"{self.out} holds an adapter that was tuned with other settings. Choose another folder.")
        if any(self.out.glob("*")) and not round_folder(self.out, 0).exists():
            raise BadInput(f"{self.out} is not empty. Choose a new folder.")
        with compute.importing:
            from evenhand.core.rewriting.tuning import precise_debias

        if not self.out.is_relative_to(workspace.home):
            workspace.store.memory.save("adapter", {str(self.out): {}})
        extra = training_prompts.examples(workspace)
        feedback = partial(self._perceive, workspace, key) if self.feedback else None
        for history in precise_debias(adapter_folder(self.start), self.out, self.tuning, extra, feedback):
            yield Progress("Tuning, in rounds", len(history.rounds), self.tuning.rounds + 1)

    def _perceive(self, workspace: Workspace, key: str, number: int, folder: Path) -> Iterator[Measurement | None]:
        assert self.feedback
        for _ in self.feedback.audit(self.tuning, self.out, number).steps(workspace, f"{key} round {number}"):
            yield None
        study = workspace.study(self.feedback.study)
        run = workspace.run_with_key(study.id, f"{key} round {number}")
        assert run
        subjects = [subject for subject in subjects_in(workspace, run) if not subject.kept]
        if not subjects:
            raise BadInput("Image feedback needs a prompt that leaves every attribute of the target open.")
        data, evidence, samples = finish(adaptive.look(Planning(workspace, study, run, subjects, 0), {}))
        adaptive.require_sample(run, samples, data)
        seen = seen_so_far(evidence, np.concatenate([data.rows_of[subject.prompt] for subject in subjects]))
        if sum(seen.values()) < 1:
            raise BadInput(
                f"No image of run {run.number} shows a clear {' and '.join(evidence)}, so images cannot guide the "
                "tuning."
            )
        yield measurement(self.tuning.target, {cell: count / sum(seen.values()) for cell, count in seen.items()})


@dataclass(frozen=True)
class Tuned:
    folder: Path
    history: History

    @property
    def name(self) -> str:
        tuning = self.history.tuning
        return f"{self.folder.name} (rate {tuning.base_rate:g}, {' × '.join(tuning.target.names)})"


def new_folder(workspace: Workspace, tuning: Tuning) -> Path:
    return workspace.home / "adapters" / f"{tuning.method}-{secrets.token_hex(2)}"


def tunings(workspace: Workspace) -> list[Tuned]:
    """The newest first."""
    files = [
        *workspace.home.glob(f"adapters/*/{HISTORY_FILE}"),
        *(Path(f) / HISTORY_FILE for f in workspace.store.memory.recall("adapter")),
    ]
    newest = sorted(filter(Path.exists, files), key=lambda file: -file.stat().st_mtime)
    return [Tuned(file.parent, history) for file in newest if (history := read_history(file.parent))]


def perceived_by_round(workspace: Workspace, tuned: Tuned) -> dict[int, dict[str, dict[str, GroupResult]]]:
    """The pooled shares in the latest labelled run made from each round, in any study."""
    found = {}
    studies = {study.id: study for study in map(workspace.study, workspace.store.studies.names())}
    for run in map(Run.of, workspace.store.runs.everywhere()):
        match = re.fullmatch(
            rf"(.*[/\\]){re.escape(tuned.folder.name)}(?:[/\\]round-(\d+))?", run.settings.adapter or ""
        )
        if match and run.settings.method == "tuned":
            overall = (
                Reporter(workspace, studies[run.study_id], run, Aim(target=tuned.history.tuning.target))
                .report()
                .overall
            )
            if any(figures.perceived is not None for groups in overall.values() for figures in groups.values()):
                found[int(match[2]) if match[2] else tuned.history.best.number] = overall
    return found
