"""Run several methods on the same prompts and seeds, and measure what each does to the pictures."""

from dataclasses import replace
from statistics import fmean
from typing import Self

import numpy as np
from pydantic import model_validator

from evenhand.analysis.comparison import PictureCost, diversity
from evenhand.core.errors import BadInput
from evenhand.core.methods.base import AnyMethod
from evenhand.core.perception.handles import Encoder
from evenhand.core.progress import Steps, chunks
from evenhand.core.text import counted
from evenhand.core.vectors import unit
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import in_present_names
from evenhand.storage.stored_images import stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.auditing import Audit
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.task import Cost, Task

PromptAndSeed = tuple[str, int | None]


class Compare(Task[None]):
    """`audit` holds what the methods share. The baseline is always among them. The result is kept as a finding."""

    kind: str = "compare"
    audit: Audit
    methods: tuple[AnyMethod, ...]

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if not self._audits():
            raise BadInput("Choose at least one method to compare with the baseline.")
        return self

    @property
    def title(self) -> str:
        return f"Compare {counted(len(self._audits()), 'method')} with the baseline"

    @property
    def study_id(self) -> int:
        return self.audit.study

    def _audits(self) -> list[Audit]:
        methods = {method.method: method for method in self.methods if method.steers}.values()
        settings = (self.audit.settings.model_copy(update={"method": method}) for method in methods)
        return [Audit.model_validate(dict(self.audit) | {"settings": chosen, "baseline": True}) for chosen in settings]

    def cost(self, workspace: Workspace) -> Cost:
        first, *others = self._audits()
        costs = [first.cost(workspace), *(a.model_copy(update={"baseline": False}).cost(workspace) for a in others)]
        downloads = list(dict.fromkeys(needed for cost in costs for needed in cost.downloads))
        kept, drawn = sum(cost.kept for cost in costs), sum(cost.drawn for cost in costs)
        return replace(costs[0], kept=kept, drawn=drawn, downloads=downloads)

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        shared = self.audit.model_copy(update={"allowance": self.allowance})
        runs = [(yield from shared.make_baseline(workspace, job))]
        for audit in self._audits():
            runs.append((yield from audit.make(workspace, job, f"{job} {audit.settings.method.method}")))
        costs = []
        for run in runs:
            costs.append((yield from self._picture_cost(workspace, run, runs[0])).model_dump())
        workspace.studies.save_finding(self.study_id, "comparison", job, {"costs": costs})

    def _picture_cost(self, workspace: Workspace, run: RunRecord, baseline: RunRecord) -> Steps[PictureCost]:
        encoder = self.audit.settings.source.clip
        targets = in_present_names(workspace.studies.get(self.study_id), self.audit.settings.targets)
        own, made_from = yield from _embedded(workspace, run, encoder)
        before, before_from = yield from _embedded(workspace, baseline, encoder)
        same_seed = {before_from[image]: vector for image, vector in before.items()}
        texts: dict[str, np.ndarray] = {}
        for _, chunk in chunks(self.audit.prompts, 256):
            texts |= Encoder(encoder).embed_texts(chunk)
        to_prompt = [vector @ unit(texts[made_from[image][0]]) for image, vector in own.items()]
        to_baseline = [vector @ same_seed[made_from[i]] for i, vector in own.items() if made_from[i] in same_seed]
        return PictureCost(
            run=run.number,
            title=run.drawn_with.method.title,
            prompt_similarity=fmean(to_prompt or [0]),
            baseline_similarity=fmean(to_baseline) if run.has_seeds and to_baseline else None,
            diversity=diversity(Reporter(workspace, run, targets).view, own),
            seconds=run.seconds / self.audit.images,
        )


def _embedded(
    workspace: Workspace, run: RunRecord, encoder: str
) -> Steps[tuple[dict[int, np.ndarray], dict[int, PromptAndSeed]]]:
    """By main subject: each readable image's embedding, and each image's prompt and seed."""
    subjects = workspace.subjects.of_run(run.id)
    made_from = {each.id: (each.image.prompt, each.image.seed) for each in subjects if not each.image.blocked}
    return (yield from stored_images(workspace, list(made_from)).embeddings(encoder)), made_from
