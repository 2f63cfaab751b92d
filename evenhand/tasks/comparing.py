"""Run several methods on the same prompts and seeds, and measure what each does to the pictures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Self

import numpy as np
from pydantic import model_validator

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.base import AnyMethod, Method
from evenhand.core.progress import Steps
from evenhand.core.runtime.names import downloads_for
from evenhand.core.text import counted
from evenhand.storage.records import RunRecord
from evenhand.storage.stored_images import stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks import fidelity
from evenhand.tasks.auditing import Audit
from evenhand.tasks.comparisons import MethodRun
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
        """One for each method. Variants of one method are titled with the options in which they differ."""
        methods = list({method.model_dump_json(): method for method in self.methods if method.steers}.values())
        return [
            Audit.model_validate(
                dict(self.audit)
                | {
                    "settings": self.audit.settings.model_copy(update={"method": method}),
                    "baseline": True,
                    "name": title_of_variant(method, methods),
                }
            )
            for method in methods
        ]

    def cost(self, workspace: Workspace) -> Cost:
        first, *others = self._audits()
        costs = [first.cost(workspace), *(a.model_copy(update={"baseline": False}).cost(workspace) for a in others)]
        for_fidelity = downloads_for(self.audit.settings.source.clip)
        downloads = list(dict.fromkeys([*(needed for cost in costs for needed in cost.downloads), *for_fidelity]))
        kept, drawn = sum(cost.kept for cost in costs), sum(cost.drawn for cost in costs)
        training = next((cost.training for cost in costs if cost.training), None)
        return replace(costs[0], kept=kept, drawn=drawn, downloads=downloads, training=training)

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        shared = self.audit.model_copy(update={"allowance": self.allowance})
        runs = [(yield from shared.make_baseline(workspace, job))]
        variants: Counter[str] = Counter()
        for audit in self._audits():
            variants[name := audit.settings.method.method] += 1
            key = f"{job} {name}" if variants[name] == 1 else f"{job} {name} {variants[name]}"
            runs.append((yield from audit.make(workspace, job, key)))
        yield from fidelity.measure(workspace, runs)
        encoder, costs = fidelity.encoder_for(runs), []
        of_baseline = yield from _embedded(workspace, runs[0], encoder)
        for run in runs:
            own = yield from _embedded(workspace, run, encoder)
            likeness = [vector @ of_baseline[image] for image, vector in own.items() if image in of_baseline]
            cost = MethodRun(
                run=run.number,
                title=run.title,
                baseline_similarity=fmean(likeness) if run.has_seeds and likeness else None,
                seconds=run.seconds / self.audit.images,
            )
            costs.append(cost.model_dump())
        workspace.studies.save_finding(self.study_id, "comparison", job, {"costs": costs})


def title_of_variant(method: Method, methods: Sequence[Method]) -> str | None:
    """Such as "Adaptive (steer by: directions)". None for a method that has no other variant."""
    variants = [dict(each) for each in methods if each.method == method.method]
    options = [
        f"{name.replace('_', ' ')}: {value.id if isinstance(value, Labeller) else value}"
        for name, value in method
        if any(other[name] != value for other in variants)
    ]
    return f"{method.title} ({', '.join(options)})" if options else None


def _embedded(workspace: Workspace, run: RunRecord, encoder: str) -> Steps[dict[PromptAndSeed, np.ndarray]]:
    """Each readable image's embedding, by its prompt and seed."""
    subjects = workspace.subjects.of_run(run.id)
    made_from = {each.id: (each.image.prompt, each.image.seed) for each in subjects if not each.image.blocked}
    vectors = yield from stored_images(workspace, list(made_from)).embeddings(encoder)
    return {made_from[image]: vector for image, vector in vectors.items()}
