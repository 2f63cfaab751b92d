"""The API's front door, with a one-call shortcut for each command of the command line."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from evenhand.api import comparing
from evenhand.api.backend import ModelSpec, PromptTargets, TargetSpec, make_labeller, make_method, user_errors
from evenhand.api.comparing import RunSpec
from evenhand.api.job import Job
from evenhand.api.run import Run
from evenhand.api.study import Study
from evenhand.api.workspace import WorkspaceHandle
from evenhand.core.errors import BadInput, InternalError
from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.adaptive.method import SteerBy
from evenhand.core.methods.base import Method
from evenhand.core.methods.direction.directions import Criterion, DirectionCard
from evenhand.core.methods.tuned.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.methods.tuned.rounds import History
from evenhand.core.statistics.verdicts import DEFAULT_TOLERANCE
from evenhand.jobs.status import JobStatus
from evenhand.render.changes import DEFAULT_MARGIN, Diff
from evenhand.render.comparison import Comparison
from evenhand.render.ranking import Ranking
from evenhand.render.report import Report
from evenhand.render.stereotypes import Stereotypes
from evenhand.tasks.explaining import Explanation, Seen
from evenhand.tasks.importing import DEFAULT_RUN, Imported
from evenhand.tasks.labelling.from_file import ImportedLabels
from evenhand.tasks.reports.reporter import checked_tolerance
from evenhand.tasks.tuning import RoundImages

R = TypeVar("R")


@user_errors
class Evenhand(WorkspaceHandle):
    """A workspace of studies. Bad input raises BadInput, with a message for the user.

    The methods below take a study's name, do one whole job, and wait for it. For handles and for jobs that run in the
    background, start from `study` or `create_study`.

    Example:
        >>> evenhand = Evenhand()
        >>> report = evenhand.audit("A photo of a doctor", "doctors", "gender", 200, models="practice", method="quota")
        >>> report.to_dataframe()
    """

    def start_in(self, study: str, start: Callable[[Study], Job[R]]) -> Job[R]:
        """Start a job in a study that may be new. If the job is refused, no empty study is left behind."""
        known = self.study_names()
        opened = self.create_study(study)
        try:
            return start(opened)
        except Exception:
            if opened.id not in known:
                self._workspace.studies.delete(opened.id)
            raise

    def audit(
        self,
        texts: str | Sequence[str],
        study: str,
        target: TargetSpec | None,
        n: int,
        *,
        method: str | Method = "none",
        models: ModelSpec = None,
        labeller: str | Labeller | None = "clip",
        baseline: bool = False,
        prompt_targets: PromptTargets | None = None,
        adapter: str | Path | None = None,
        seed: int = 0,
        tolerance: float = DEFAULT_TOLERANCE,
        encoder: str | None = None,
        steer_by: SteerBy | None = None,
        steer_with: str | None = None,
        until_settled: bool = False,
    ) -> Report:
        """Draw `n` images of each prompt, label them, and judge them against a target.

        Args:
            texts: One prompt or several.
            study: Its name. It is created if it is new.
            target: Such as "gender", "us-workforce-2022" or "gender=female:60,male:40", or a list of them.
            n: Images for each prompt.
            method: How to steer: a name from `methods`, or what `method` returns.
            models: A preset, a Hub id, a folder, a diffusers pipeline, or what `models` returns.
            labeller: A name, or what `labeller` returns. None leaves the labelling to people.
            baseline: Also draw the untouched prompts on the same seeds.
            prompt_targets: Targets of their own for some prompts.
            adapter: The folder of a fine-tuned rewriter.
            seed: Runs with one seed start from the same noise.
            tolerance: How far from its target a share may be, from 0 to 1.
            encoder: The labeller's image encoder.
            steer_by: For a method that steers by images, how it asks for a group.
            steer_with: For such a method, the labeller that looks at each batch.
            until_settled: Stop each prompt once its verdict is certain, so that `n` is only a cap.
        """
        checked_tolerance(tolerance)
        judge, steering = self.judge_and_method(labeller, method, encoder, steer_by, steer_with)
        run = self.start_in(
            study,
            lambda opened: opened.audit(
                texts,
                target,
                n,
                method=steering,
                models=models,
                labeller=judge,
                baseline=baseline,
                prompt_targets=prompt_targets,
                adapter=adapter,
                seed=seed,
                until_settled=until_settled,
                tolerance=tolerance,
            ),
        ).wait()
        return run.report(labeller=judge.labeller if judge else None, tolerance=tolerance)

    def judge_and_method(
        self,
        labeller: str | Labeller | None,
        method: str | Method,
        encoder: str | None = None,
        steer_by: str | None = None,
        steer_with: str | None = None,
    ) -> tuple[Labeller | None, Method]:
        """Return the labeller and the method that these options of `audit` stand for."""
        judge = make_labeller(labeller, encoder=encoder) if labeller else None
        shares_encoder = judge is not None and judge.labeller == (steer_with or "clip")
        steering = make_labeller(steer_with or "clip", encoder=encoder if shares_encoder else None)
        return judge, make_method(method, steer_by=steer_by, steer_with=steering)

    def compare(
        self,
        texts: str | Sequence[str],
        study: str,
        target: TargetSpec | None,
        n: int,
        methods: Iterable[str | Method],
        *,
        models: ModelSpec = None,
        labeller: str | Labeller = "clip",
        prompt_targets: PromptTargets | None = None,
        adapter: str | Path | None = None,
        seed: int = 0,
        encoder: str | None = None,
        steer_by: SteerBy | None = None,
        steer_with: str | None = None,
    ) -> Comparison:
        """Run several methods beside the baseline on the same seeds, and recommend one. See `audit` for the options."""
        chosen = [self.judge_and_method(labeller, method, encoder, steer_by, steer_with)[1] for method in methods]
        return self.start_in(
            study,
            lambda opened: opened.compare(
                chosen,
                texts,
                target,
                n,
                models=models,
                labeller=make_labeller(labeller, encoder=encoder),
                prompt_targets=prompt_targets,
                adapter=adapter,
                seed=seed,
            ),
        ).wait()

    def import_images(
        self,
        folder: str | Path,
        study: str,
        prompt: str | None = None,
        name: str = DEFAULT_RUN,
        *,
        pattern: str | None = None,
        metadata: str | Path | None = None,
        into_set: str | None = None,
    ) -> Imported:
        """Bring a folder's images into a study. See `Study.import_images` for the options."""
        return self.start_in(
            study,
            lambda opened: opened.import_images(
                folder, prompt, name, pattern=pattern, metadata=metadata, into_set=into_set
            ),
        ).wait()

    def import_labels(
        self,
        file: str | Path | Sequence[str | Path],
        study: str,
        random_sample: bool = False,
        run: int | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, str] | None = None,
    ) -> ImportedLabels:
        """Store people's labels from one table or several. See `Study.import_labels`."""
        return self.study(study).import_labels(file, random_sample, run, columns=columns, values=values)

    def label(
        self,
        study: str,
        labeller: str | Labeller = "clip",
        run: int | None = None,
        *,
        encoder: str | None = None,
        detector: str | None = None,
        confidence: float | None = None,
        everyone: bool | None = None,
    ) -> None:
        """Label a study's images by machine, or only one run's.

        Args:
            study: Its name.
            labeller: A name, or what `labeller` returns.
            run: A run's number.
            encoder: A CLIP or SigLIP model, or for "learned" any image encoder.
            detector: What finds the people: by default DETR, or "none".
            confidence: From 0.5 to 1. Below it, the labeller says unclear.
            everyone: Count all the people in each image, or with False only the main one. See `Study.label`.
        """
        used = make_labeller(labeller, encoder=encoder, detector=detector, confidence=confidence)
        self.study(study).label(used, run, everyone).wait()

    def report(
        self,
        study: str,
        target: TargetSpec | None = None,
        *,
        run: int | None = None,
        labeller: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
        prompt_targets: PromptTargets | None = None,
        html: str | Path | None = None,
        csv: str | Path | None = None,
    ) -> Report:
        """Judge a study's latest run, or the run with the number `run`. See `Run.report` for the options."""
        return (
            self.study(study)
            .run(run)
            .report(target, prompt_targets=prompt_targets, labeller=labeller, tolerance=tolerance, html=html, csv=csv)
        )

    def rank(
        self,
        study: str,
        target: TargetSpec | None = None,
        *,
        runs: Sequence[int | str | Run] | None = None,
        prompt_targets: PromptTargets | None = None,
        labeller: str | None = None,
        html: str | Path | None = None,
    ) -> Ranking:
        """Rank a study's runs by their gap to a target, the best first. See `Study.rank` for the options."""
        return self.study(study).rank(target, runs=runs, prompt_targets=prompt_targets, labeller=labeller, html=html)

    def diff(
        self,
        before: RunSpec,
        after: RunSpec,
        target: TargetSpec | None = None,
        *,
        prompt_targets: PromptTargets | None = None,
        margin: float = DEFAULT_MARGIN,
    ) -> Diff:
        """Say whether bias got worse by more than noise and a margin, and which prompts moved.

        Args:
            before: A run, a report, "STUDY" for its latest run, "STUDY:RUN", or a file from `report --json`.
            after: The same.
            target: By default, that of `after`.
            prompt_targets: Targets of their own for some prompts.
            margin: How much worse the gap may get, from 0 to 1.
        """
        return comparing.diff(self._backend, (before, after), target, prompt_targets, margin)

    def stereotypes(
        self,
        study: str,
        attribute: str | None = None,
        *,
        run: int | None = None,
        vocabulary: str | None = None,
        html: str | Path | None = None,
    ) -> Stereotypes:
        """List what differs between the groups of a study's latest run, or of `run`. See `Run.stereotypes`."""
        return self.study(study).run(run).stereotypes(attribute, vocabulary, html)

    def recipe(self, study: str, folder: str | Path, run: int | None = None, deny: Sequence[str] = ()) -> None:
        """Write a run's fix to a folder: by default the winner of a comparison just made, or else the latest run.

        The recipe leaves alone any prompt that contains one of the words or phrases in `deny`.
        """
        opened = self.study(study)
        comparison, latest = opened.comparison(), opened.run()
        if run is None and comparison and any(outcome.run == latest.number for outcome in comparison.outcomes):
            run = comparison.recommended
        opened.run(run).recipe(folder, deny)

    def remake(self, study: str) -> int:
        """Make again every generated image whose file is lost or damaged, and return how many."""
        return self.study(study).remake().wait()

    def export(self, study: str, file: str | Path) -> list[str]:
        """Write a whole study to one zip file, and return the names of any images whose files were missing."""
        return self.study(study).export(file)

    def direction(
        self,
        group: str,
        neutral: str,
        toward: str,
        models: ModelSpec = None,
        *,
        n: int = 50,
        by: Criterion = "clip",
        search_prompts: Sequence[str] = (),
        search_images: int | None = None,
        seed: int = 0,
    ) -> DirectionCard:
        """Learn a latent direction, and return its card. See `learn_direction` for the options."""
        job = self.learn_direction(
            group,
            neutral,
            toward,
            models,
            n=n,
            by=by,
            search_prompts=search_prompts,
            search_images=search_images,
            seed=seed,
        )
        return job.wait().card

    def explain(
        self,
        concept: str,
        attributes: Sequence[str] | None = None,
        study: str | None = None,
        models: ModelSpec = None,
        *,
        n: int = 32,
        per_attribute: int = 2,
        detector: str | None = "default",
        seed: int = 0,
    ) -> tuple[Explanation, list[Seen]]:
        """Return a concept's associations, and the groups and objects in each run of it. See `Study.explain`."""
        name = study or f"explain {concept[:60]} {secrets.token_hex(2)}"
        found = self.start_in(
            name,
            lambda opened: opened.explain(
                concept, attributes, models, n=n, per_attribute=per_attribute, detector=detector, seed=seed
            ),
        ).wait()
        return found, [self.study(name).concept_images(found, run).summary() for run in found.runs]

    def tune(
        self,
        target: TargetSpec,
        out: str | Path,
        start: str | Path | None = None,
        feedback: RoundImages | None = None,
        *,
        method: Literal["proportional", "direct"] = "proportional",
        rate: float | None = None,
        threshold: float | None = None,
        rounds: int = 10,
        seed: int = 0,
    ) -> History:
        """Fine-tune the rewriter into the folder `out`, and return each round's shares. See `start_tuning`."""
        job = self.start_tuning(
            target,
            out,
            start=start,
            method=method,
            rate=rate,
            threshold=threshold,
            rounds=rounds,
            seed=seed,
            feedback=feedback,
        )
        return job.wait().history

    def draft(
        self, examples: Sequence[str], *, count: int = 20, writer: str = DEFAULT_LANGUAGE_MODEL, seed: int = 0
    ) -> list[str]:
        """Have the model `writer` draft `count` training prompts like five to ten examples."""
        return self.start_drafting(examples, count, writer, seed).wait()

    def resume(self, job: str | None = None) -> list[JobStatus]:
        """Finish stopped jobs one after another, and return how each ended.

        Args:
            job: One job's id. By default, every job that is queued, was interrupted or waits for labels, and the
                latest job if it failed or was cancelled.
        """
        recent = self.jobs()
        unfinished = [each.id for each in recent if each.state not in ("done", "failed", "cancelled")]
        latest = [each.id for each in recent[:1] if each.stopped]
        jobs = [self.job(job_id) for job_id in ([job] if job else dict.fromkeys([*reversed(unfinished), *latest]))]
        for each in jobs:
            with suppress(BadInput, InternalError):
                each.resume().wait()
        return [each.status for each in jobs]
