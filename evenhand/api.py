"""The Python API. Each command of the command line is one method here."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand import archives, comparing, directions, drawing, explaining, hand_labels, prompts, training_prompts
from evenhand.auditing import Audit
from evenhand.core.errors import BadInput
from evenhand.core.imaging.directions import DirectionCard
from evenhand.core.labellers.base import make_labeller
from evenhand.core.presets import Models, choose_models
from evenhand.core.rewriting.rounds import History, Tuning, read_history
from evenhand.core.targets.target import Target
from evenhand.importing import DEFAULT_RUN, Imported, ImportImages
from evenhand.labelling import LabelStudy
from evenhand.recipe_export import export_recipe
from evenhand.records import Aim, Method, Settings
from evenhand.reporting.report import Reporter
from evenhand.reporting.results import Report
from evenhand.storage.database import Row
from evenhand.storage.jobs import ACTIVE, STOPPED
from evenhand.target_specs import parse_target
from evenhand.task import Task
from evenhand.tuning import RoundImages, Tune
from evenhand.workspace import Workspace

if TYPE_CHECKING:
    from evenhand.jobs import Engine

TargetSpec = str | Sequence[str] | Target
ModelsSpec = str | Models | None


class Evenhand:
    """Long calls are durable jobs: `resume` finishes one that was interrupted. Bad input raises BadInput.

    `watch` is called with the job's row while a call waits.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        database_url: str | None = None,
        watch: Callable[[Row], None] = lambda job: None,
    ) -> None:
        self.workspace, self._watch = Workspace(home, database_url), watch

    def engine(self, listen: bool = False) -> "Engine":
        from evenhand.jobs import Engine

        return Engine.start(self.workspace, listen)

    def perform(self, task: Task) -> str:
        """Run a task to its end, and return its job's id."""
        engine = self.engine()
        job = engine.submit(task, here=True)
        try:
            engine.wait(job, self._watch)
        except KeyboardInterrupt:
            self.workspace.store.jobs.cancel(job)
            raise
        return job

    def target(self, spec: TargetSpec) -> Target:
        """A spec that ends in .json is a file saved by `evenhand targets --save`."""
        if isinstance(spec, Target):
            return spec
        parts = [
            Target.model_validate_json(Path(part).read_bytes()) if part.lower().endswith(".json") else part
            for part in _listed(spec)
        ]
        return parse_target(parts, self.workspace.catalogue())

    def aim(self, target: TargetSpec | None, prompt_targets: Mapping[str, TargetSpec] | None = None) -> Aim:
        own = {prompt.strip(): self.target(spec) for prompt, spec in (prompt_targets or {}).items()}
        return Aim(target=self.target(target) if target else None, prompt_targets=own)

    def rewrite(
        self,
        texts: str | Sequence[str],
        target: TargetSpec | None,
        n: int = 1,
        method: prompts.RewriteMethod = "quota",
        adapter: str | Path | None = None,
        seed: int | None = None,
        prompt_targets: Mapping[str, TargetSpec] | None = None,
    ) -> prompts.Rewrites:
        return prompts.rewrite(
            self.workspace, _listed(texts), self.aim(target, prompt_targets), n, method, _folder(adapter), seed
        )

    def audit_task(
        self,
        texts: str | Sequence[str],
        study: str,
        target: TargetSpec | None,
        n: int,
        *,
        models: ModelsSpec = None,
        labeller: str | None = "clip",
        encoder: str | None = None,
        baseline: bool = False,
        prompt_targets: Mapping[str, TargetSpec] | None = None,
        adapter: str | Path | None = None,
        steer_with: str = "clip",
        **settings: Any,
    ) -> Audit:
        """`settings` are `method`, `seed` and `steer_by`."""
        steering = make_labeller(steer_with, encoder=encoder if steer_with == labeller else None)
        aim = self.aim(target, prompt_targets)
        chosen = Settings(
            aim=aim, models=_models(models), n=n, adapter=_folder(adapter), steer_with=steering, **settings
        )
        labelling = make_labeller(labeller, encoder=encoder) if labeller else None
        return Audit(
            study=study, prompts=tuple(_listed(texts)), settings=chosen, labelling=labelling, baseline=baseline
        )

    def audit(
        self,
        texts: str | Sequence[str],
        study: str,
        target: TargetSpec | None,
        n: int,
        *,
        tolerance: float = 0.05,
        **options: Any,
    ) -> Report:
        """`options` are those of `audit_task`."""
        return self.report_of(self.audit_task(texts, study, target, n, **options), tolerance)

    def report_of(self, task: Audit, tolerance: float) -> Report:
        """Perform an audit, and judge its run by the labeller that it names."""
        job = self.perform(task)
        run = self.workspace.run_with_key(self.workspace.study(task.study).id, job)
        assert run
        labeller = task.labelling.labeller if task.labelling else None
        return self.report(task.study, run=run.number, labeller=labeller, tolerance=tolerance)

    def compare(
        self,
        texts: str | Sequence[str],
        study: str,
        target: TargetSpec | None,
        n: int,
        methods: Iterable[Method],
        **options: Any,
    ) -> comparing.Comparison:
        return self.comparison_of(
            comparing.Compare(audit=self.audit_task(texts, study, target, n, **options), methods=tuple(methods))
        )

    def comparison_of(self, task: comparing.Compare) -> comparing.Comparison:
        self.perform(task)
        comparison = comparing.latest_comparison(self.workspace, self.workspace.study(task.audit.study))
        assert comparison
        return comparison

    def tune(
        self,
        target: TargetSpec,
        out: str | Path,
        start: str | Path | None = None,
        feedback: RoundImages | None = None,
        **tuning: Any,
    ) -> History:
        """`tuning` are `method`, `rate`, `threshold`, `rounds` and `seed`."""
        folder = Path(out).resolve()
        self.perform(
            Tune(
                tuning=Tuning(target=self.target(target), **tuning), out=folder, start=_folder(start), feedback=feedback
            )
        )
        history = read_history(folder)
        assert history
        return history

    def draft(self, examples: Sequence[str], **options: Any) -> list[str]:
        """Have a model write training prompts like five to ten examples. `options` are `count`, `writer` and `seed`."""
        self.perform(training_prompts.DraftPrompts(examples=tuple(examples), **options))
        return training_prompts.drafts(self.workspace)

    def direction(
        self, group: str, neutral: str, toward: str, models: ModelsSpec = None, **options: Any
    ) -> DirectionCard:
        """`options` are `n`, `by`, `search_prompts`, `search_images` and `seed`."""
        job = self.perform(
            directions.direction_task(self.workspace, group, neutral, toward, _models(models), **options)
        )
        return directions.load(self.workspace, self.workspace.store.memory.recall("direction", [job])[job]).card

    def explain(
        self,
        concept: str,
        attributes: Sequence[str] | None = None,
        study: str | None = None,
        models: ModelsSpec = None,
        **options: Any,
    ) -> tuple[explaining.Explanation, list[explaining.Seen]]:
        """`options` are `n`, `per_attribute`, `detector` and `seed`."""
        study = study or f"explain {concept[:60]} {secrets.token_hex(2)}"
        words = tuple(explaining.default_attributes() if attributes is None else attributes)
        options.setdefault("detector", explaining.default_detector())
        self.perform(
            explaining.Explain(
                study=study, concept=concept.strip(), attributes=words, models=_models(models), **options
            )
        )
        own = self.workspace.study(study)
        found = explaining.explanations(self.workspace, own)[0]
        return found, [explaining.Sightings(self.workspace, own, found, number).summary() for number in found.runs]

    def import_images(
        self, folder: str | Path, study: str, prompt: str | None = None, name: str = DEFAULT_RUN
    ) -> Imported:
        job = self.perform(ImportImages(study=study, folder=Path(folder).resolve(), prompt=prompt, name=name))
        return Imported(**self.workspace.store.memory.recall("import", [job])[job])

    def import_labels(
        self, file: str | Path, study: str, random_sample: bool = False, run: int | None = None
    ) -> hand_labels.ImportedLabels:
        return hand_labels.import_labels(self.workspace, self.workspace.study(study), Path(file), random_sample, run)

    def label(self, study: str, labeller: str = "clip", run: int | None = None, **labelling: Any) -> None:
        """`labelling` are the labeller's options, such as `encoder`, `detector` and `confidence`."""
        self.workspace.run(self.workspace.study(study), run)
        self.perform(LabelStudy(study=study, labelling=make_labeller(labeller, **labelling), run=run))

    def reporter(
        self,
        study: str,
        target: TargetSpec | None = None,
        labeller: str | None = None,
        run: int | None = None,
        tolerance: float = 0.05,
        prompt_targets: Mapping[str, TargetSpec] | None = None,
    ) -> Reporter:
        own = self.workspace.study(study)
        aim = self.aim(target, prompt_targets) if target or prompt_targets else None
        return Reporter(self.workspace, own, self.workspace.run(own, run), aim, labeller, tolerance)

    def report(self, study: str, target: TargetSpec | None = None, **options: Any) -> Report:
        """`options` are those of `reporter`, and `html` and `csv` for files to write."""
        html, csv = options.pop("html", None), options.pop("csv", None)
        reporter = self.reporter(study, target, **options)
        if html or csv:
            from evenhand.reporting.files import write_csv, write_html

            if html:
                write_html(reporter, Path(html), reporter.baseline())
            if csv:
                write_csv(reporter, Path(csv))
        return reporter.report()

    def recipe(self, study: str, folder: str | Path, run: int | None = None) -> None:
        """By default from the run that the latest comparison recommends, or else the latest run."""
        own = self.workspace.study(study)
        comparison, latest = comparing.latest_comparison(self.workspace, own), self.workspace.run(own)
        if run is None and comparison and any(outcome.run == latest.number for outcome in comparison.outcomes):
            run = comparison.recommended
        export_recipe(self.workspace, self.workspace.run(own, run), Path(folder))

    def remake(self, study: str) -> int:
        """Make again every generated image whose file is lost. Returns how many."""
        store = self.workspace.store
        runs = [run for run in self.workspace.runs(self.workspace.study(study)) if run.settings.method != "imported"]
        lost = [
            row.id
            for run in runs
            for row in store.images.columns(run.id, "id", "file")
            if not store.files.exists(row.file)
        ]
        for image in lost:
            drawing.remake(self.workspace, image)
        return len(lost)

    def export(self, study: str, file: str | Path) -> list[str]:
        """Returns the names of images whose files were missing."""
        return archives.export_study(self.workspace, self.workspace.study(study), Path(file))

    def restore(self, file: str | Path, study: str | None = None) -> str:
        return archives.restore_study(self.workspace, Path(file), study).name

    def resume(self) -> list[Row]:
        """Finish the jobs that were interrupted or wait for labels, and the latest if it failed or was cancelled."""
        jobs, engine = self.workspace.store.jobs, self.engine(listen=True)
        latest = [job for job in [jobs.latest()] if job and job.state in STOPPED]
        chosen = dict.fromkeys(job.id for job in (*jobs.with_state((*ACTIVE, "waiting")), *latest))
        for job_id in chosen:
            engine.resume(job_id)
        for job_id in chosen:
            with suppress(BadInput):
                engine.wait(job_id, self._watch)
        return [jobs.get(job_id) for job_id in chosen]


def _listed(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


def _models(spec: ModelsSpec) -> Models:
    return spec if isinstance(spec, Models) else choose_models(spec)


def _folder(path: str | Path | None) -> str | None:
    return str(Path(path).resolve()) if path else None
