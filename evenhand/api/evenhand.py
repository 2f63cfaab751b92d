"""The API's front door: a workspace, with one call for each command of the command line."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Unpack

from evenhand.api import comparing, reproducing
from evenhand.api.backend import (
    Backend,
    ModelSpec,
    PromptTargets,
    TargetSpec,
    all_targets,
    checked_adapter,
    listed,
    one_target,
    user_errors,
)
from evenhand.api.choices import as_method
from evenhand.api.comparing import RunSpec
from evenhand.api.config import (
    AuditConfig,
    CompareConfig,
    DatasetConfig,
    DirectionConfig,
    DossierConfig,
    DraftConfig,
    ExplainConfig,
    FolderConfig,
    LabelConfig,
    ModelConfig,
    ModelOptions,
    RankConfig,
    ReportConfig,
    ReproduceConfig,
    ScopeOptions,
    TuneConfig,
)
from evenhand.api.example import start_example
from evenhand.api.job import Job
from evenhand.api.keywords import configured, given_of
from evenhand.api.library import Library
from evenhand.api.live import delete_expired
from evenhand.api.run import Run
from evenhand.api.study import Study
from evenhand.core.errors import BadInput, InternalError
from evenhand.core.labellers.base import Labeller
from evenhand.core.limits import checked_prompt
from evenhand.core.methods.base import Method
from evenhand.core.methods.direction.directions import DirectionCard
from evenhand.core.methods.tuned.rounds import History
from evenhand.core.progress import finish
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.scope import Scope
from evenhand.core.sources.base import Source, choose_source
from evenhand.core.steering.preview import Rewrites
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Target
from evenhand.jobs.durable import DurableQueue
from evenhand.jobs.inline import InlineQueue
from evenhand.jobs.status import JobStatus
from evenhand.recipe import Recipe
from evenhand.render.comparison import Comparison
from evenhand.render.report import Report
from evenhand.render.reproduction import Reproduction
from evenhand.render.stereotypes import Stereotypes
from evenhand.storage import setups
from evenhand.storage.workspace import Workspace
from evenhand.tasks import archives, readings, rewriting, training_prompts
from evenhand.tasks.dossier.writing import Dossier
from evenhand.tasks.explaining import Explanation, Seen
from evenhand.tasks.importing import DEFAULT_RUN, Imported
from evenhand.tasks.labelling.from_file import ImportedLabels
from evenhand.tasks.recipe_export import export_targets
from evenhand.tasks.task import Cost
from evenhand.tasks.tuning import RoundImages

JobMode = Literal["at once", "queued", "inline"]


@user_errors
class Evenhand:
    """A workspace of studies. Bad input raises BadInput, with a message for the user.

    Each method that matches a command does one whole job, and waits for it. For handles, and for jobs that run in the
    background, start from `study`, `create_study` or `library`.

    Example:
        >>> evenhand = Evenhand()
        >>> report = evenhand.audit("A photo of a doctor", "doctors", "gender", 200, models="practice", method="quota")
        >>> report.to_dataframe()

    Attributes:
        home: The workspace's folder.
        library: The directions, tuning runs and training prompts that all its studies can use.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        database_url: str | None = None,
        watch: Callable[[JobStatus], None] = lambda job: None,
        *,
        jobs: JobMode = "at once",
        admit: Callable[[Cost], None] | None = None,
    ) -> None:
        """Open a workspace, creating or migrating it if need be.

        Args:
            home: Its folder. By default EVENHAND_HOME, or else your user data folder.
            database_url: A PostgreSQL URL. By default EVENHAND_DATABASE_URL, or else SQLite in the folder.
            watch: Called with a job's status again and again while you wait for it.
            jobs: Where jobs run. "at once" starts them in the background of this process. "queued" leaves them to the
                dashboard or a worker, one at a time. "inline" runs them in the thread that waits, and forgets them
                when the process ends.
            admit: Called with each job's cost before it starts, and may refuse it by raising BadInput.
        """
        self._workspace = workspace = Workspace(home, database_url)
        queue = InlineQueue(workspace) if jobs == "inline" else DurableQueue(workspace, at_once=jobs == "at once")
        self._backend = Backend(workspace, queue, watch, admit)
        self.home: Path = workspace.home
        self.library = Library(self._backend)
        delete_expired(self._backend)

    def __repr__(self) -> str:
        return f"<Evenhand in {self.home}>"

    def close(self) -> None:
        """Let go of the database's connections. They are opened again on the next use."""
        self._workspace.close()

    # Audits

    @configured
    def audit(
        self, texts: str | Sequence[str], study: str, target: TargetSpec | None, n: int, **config: Unpack[AuditConfig]
    ) -> Report:
        """Draw `n` images of each prompt, label them, and judge them against a target.

        Args:
            texts: One prompt or several.
            study: Its name. It is created if it is new.
            target: Such as "gender", "us-workforce-2022" or "gender=female:60,male:40", or a list of them. None takes
                the study's.
            n: Images for each prompt.
        """
        with starting_in(self, study) as opened:
            job = opened.audit(texts, target, n, **config)
        run = job.wait()
        return run.report(labeller=run.labeller.labeller if run.labeller else None, tolerance=config.get("tolerance"))

    @configured
    def compare(
        self,
        texts: str | Sequence[str],
        study: str,
        target: TargetSpec | None,
        n: int,
        methods: Iterable[str | Method],
        **config: Unpack[CompareConfig],
    ) -> Comparison:
        """Run several methods beside the baseline on the same seeds, and recommend one. See `audit` for the rest."""
        with starting_in(self, study) as opened:
            job = opened.compare(methods, texts, target, n, **config)
        return job.wait()

    @configured
    def reproduce(self, paper: str, study: str | None = None, **config: Unpack[ReproduceConfig]) -> Reproduction:
        """Run a paper's experiment on any model, and return its published figures beside ours.

        Args:
            paper: "precise-debias" or "latent-directions".
            study: By default the study that has these settings, or else a new one. Only what it lacks is drawn.
        """
        with starting_in(self, study or reproducing.study_for(self._workspace, paper, config)) as opened:
            job = opened.reproduce(paper, **config)
        return job.wait()

    @staticmethod
    @configured
    def models(model: ModelSpec = None, **config: Unpack[ModelConfig]) -> Source:
        """Return a source of images with settings of your own, to pass as `models`.

        Args:
            model: A preset, a Hub id, a folder, a .safetensors file, a diffusers pipeline, or a service as
                SOURCE:MODEL. By default, turbo on a CPU and sd15 on a GPU.
        """
        return choose_source(model, **given_of(config, ModelOptions) | dict(config.get("options") or {}))

    # Images and labels from elsewhere

    @configured
    def import_images(
        self,
        folder: str | Path,
        study: str,
        prompt: str | None = None,
        name: str = DEFAULT_RUN,
        **config: Unpack[FolderConfig],
    ) -> Imported:
        """Bring a folder's images into a study. See `Study.import_images`."""
        with starting_in(self, study) as opened:
            job = opened.import_images(folder, prompt, name, **config)
        return job.wait()

    @configured
    def import_dataset(self, source: str | Path, study: str, **config: Unpack[DatasetConfig]) -> Imported:
        """Bring a Parquet dataset into a study, from a file, a folder or a Hub id. See `Study.import_dataset`."""
        with starting_in(self, study) as opened:
            job = opened.import_dataset(source, **config)
        return job.wait()

    def import_labels(
        self,
        file: str | Path | Sequence[str | Path],
        study: str,
        random_sample: bool = False,
        run: int | None = None,
        *,
        rater: str | None = None,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, str] | None = None,
    ) -> ImportedLabels:
        """Store people's labels from one table or several. See `Study.import_labels`."""
        return self.study(study).import_labels(file, random_sample, run, rater=rater, columns=columns, values=values)

    def example(self) -> Comparison:
        """Fetch a real audit into the study "Real audit", and rank its three generators against equal gender.

        It downloads 150 images (28 MB) with their authors' labels once, and needs no model. If you have renamed or
        changed that study, it makes another.
        """
        study, job = start_example(self._backend)
        try:
            job.wait()
        except BadInput:
            if not study.runs():
                study.delete()
            raise
        return study.rank()

    @configured
    def label(
        self, study: str, labeller: str | Labeller | None = None, run: int | None = None, **config: Unpack[LabelConfig]
    ) -> None:
        """Label a study's images by machine, or only those of the run with the number `run`. See `Study.label`."""
        self.study(study).label(labeller, run, **config).wait()

    # Findings

    @configured
    def report(
        self,
        study: str,
        target: TargetSpec | None = None,
        *,
        run: int | None = None,
        html: str | Path | None = None,
        csv: str | Path | None = None,
        keep: bool = False,
        **config: Unpack[ReportConfig],
    ) -> Report:
        """Judge a run with the labels that it has now.

        Args:
            study: Its name.
            target: By default the run's. Imported images that have none keep the first that they are given.
            run: A run's number. By default the latest.
            html: A file to write the report to, as one page.
            csv: A file to write every label to.
            keep: Have later reports use what is given here: the target for this run, and the tolerance and the
                labeller for the whole study. No run is ever steered to that target.
        """
        opened = self.study(study)
        judged, prompt_targets = opened.run(run), config.get("prompt_targets")
        report = judged.report(target, html=html, csv=csv, **config)
        if (target or prompt_targets) and (keep or not (judged.targets.all or self._workspace.read_only)):
            judged.set_targets(target, prompt_targets)
        if keep and config.get("tolerance"):
            opened.setup.set_tolerance(report.tolerance)
        if keep and (labeller := config.get("labeller")):
            opened.setup.set_labels_from(labeller)
        return report

    @configured
    def rank(
        self,
        study: str,
        target: TargetSpec | None = None,
        *,
        runs: Sequence[int | str | Run] | None = None,
        baseline: int | str | Run | None = None,
        html: str | Path | None = None,
        **config: Unpack[RankConfig],
    ) -> Comparison:
        """Rank a study's runs by their gap to a target, the best first. See `Study.rank`."""
        return self.study(study).rank(target, runs=runs, baseline=baseline, html=html, **config)

    @configured
    def diff(
        self, before: RunSpec, after: RunSpec, target: TargetSpec | None = None, **config: Unpack[RankConfig]
    ) -> Comparison:
        """Say whether bias got worse, is surely not worse by the margin, or cannot be told, and which prompts moved.

        Args:
            before: A run, a report, "STUDY" for its latest run, "STUDY:RUN", or a file from `report --json`.
            after: The same.
            target: By default, that of `after`.
        """
        return comparing.diff(self._backend, (before, after), target, config)

    @configured
    def dossier(
        self,
        folder: str | Path,
        study: str,
        target: TargetSpec | None = None,
        *,
        runs: Sequence[int] = (),
        **config: Unpack[DossierConfig],
    ) -> Dossier:
        """Write a study's report, model card and evidence to a new folder. See `Study.dossier`."""
        return self.study(study).dossier(folder, target, runs=runs, **config)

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

    @configured
    def explain(
        self,
        concept: str,
        attributes: Sequence[str] | None = None,
        study: str | None = None,
        models: ModelSpec = None,
        **config: Unpack[ExplainConfig],
    ) -> tuple[Explanation, list[Seen]]:
        """Return a concept's associations, and the groups and objects in each run of it. See `Study.explain`."""
        with starting_in(self, study or f"explain {concept[:60]} {secrets.token_hex(2)}") as opened:
            job = opened.explain(concept, attributes, models, **config)
        found = job.wait()
        return found, [opened.concept_images(found, run).summary() for run in found.runs]

    # Targets, prompts and fixes

    def target(self, spec: TargetSpec) -> Target:
        """Return the target for a preset, an attribute, typed shares or a saved .json file, or a list of them."""
        return one_target(spec, self._workspace.library.catalogue())

    def define_attribute(
        self,
        name: str,
        groups: Sequence[str] | Mapping[str, str | None] = (),
        captions: Mapping[str, Sequence[str]] | None = None,
        about_people: bool = True,
        question: str | None = None,
    ) -> Attribute:
        """Define or change an attribute for new studies and for work outside any. See `StudySetup.define_attribute`."""
        attribute = setups.defined(self._workspace.library.catalogue(), name, groups, captions, about_people, question)
        if groups or captions or question is not None:
            self._workspace.library.save_attribute(attribute)
        return attribute

    def override(self, prompt: str, reading: Reading | None) -> None:
        """Correct how a prompt is read, wherever a study has no override of its own. None goes back to the model."""
        readings.override_everywhere(self._workspace, checked_prompt(prompt), reading)

    @configured
    def rewrite(
        self,
        texts: str | Sequence[str],
        target: TargetSpec | None,
        n: int = 1,
        method: str | Method = "quota",
        adapter: str | Path | None = None,
        seed: int | None = None,
        prompt_targets: PromptTargets | None = None,
        **config: Unpack[ScopeOptions],
    ) -> Rewrites:
        """Insert descriptors into prompts, in the target's shares.

        Args:
            texts: One prompt or several.
            target: As for `target`.
            n: Rewrites of each prompt.
            method: One that chooses words without looking at images, such as "quota" or "tuned".
            adapter: The folder of a fine-tuned rewriter.
            seed: With none, each call draws afresh, so that many small calls meet the target together.
            prompt_targets: Targets of their own for some prompts.
        """
        targets = all_targets(target, prompt_targets, self._workspace.library.catalogue())
        scope = Scope().with_options(**config)
        return rewriting.rewrite(
            self._workspace, listed(texts), targets, n, as_method(method), checked_adapter(adapter), seed, scope
        )

    @configured
    def recipe(
        self,
        study: str | None,
        folder: str | Path,
        run: int | None = None,
        deny: str | Sequence[str] = (),
        *,
        target: TargetSpec | None = None,
        prompt_targets: PromptTargets | None = None,
        **config: Unpack[ScopeOptions],
    ) -> Recipe:
        """Write a fix to a folder, from which `Recipe.load` steers a program of your own, and return it.

        Its languages, and whether it steers groups, are by default the run's, or with a target the study's.

        Args:
            study: The study whose fix to write, or with a target, whose overrides and attributes to use.
            folder: An empty folder.
            run: A run's number. By default the winner of a comparison just made, or else the latest run. If that
                comparison recommends no fix, a run must be named.
            deny: Words or phrases. A prompt that contains one is left alone.
            target: In place of a run's fix, name groups in this target's shares. That needs no images and no study.
            prompt_targets: Likewise, targets of their own for some prompts or occupations, such as {"nurse": "gender"}.
        """
        if study and not (target or prompt_targets):
            opened = self.study(study)
            run = run or opened._run_for_a_recipe()
            return opened.run(run).recipe(folder, deny, **config)
        if run:
            raise BadInput("A run keeps the target that it was made with. Give a study's run or a target, not both.")
        record = self._workspace.studies.get(study) if study else None
        catalogue = (
            setups.catalogue_for_targets(self._workspace, record) if record else self._workspace.library.catalogue()
        )
        targets = all_targets(target, prompt_targets, catalogue)
        scope = (record.setup.scope if record else Scope()).with_options(**config)
        return export_targets(self._workspace, targets, record, Path(folder), listed(deny), scope)

    # Training

    @configured
    def direction(
        self, group: str, neutral: str, toward: str, models: ModelSpec = None, **config: Unpack[DirectionConfig]
    ) -> DirectionCard:
        """Learn a latent direction, save it in the library, and return its card. See `Library.learn_direction`."""
        return self.library.learn_direction(group, neutral, toward, models, **config).wait().card

    @configured
    def tune(
        self,
        target: TargetSpec,
        out: str | Path,
        start: str | Path | None = None,
        feedback: RoundImages | None = None,
        **config: Unpack[TuneConfig],
    ) -> History:
        """Fine-tune the rewriter into the folder `out`, and return each round's shares. See `Library.tune`."""
        return self.library.tune(target, out, start, feedback, **config).wait().history

    @configured
    def draft(self, examples: Sequence[str], **config: Unpack[DraftConfig]) -> list[str]:
        """Have a model draft training prompts like five to ten examples."""
        return self.library.draft(examples, **config).wait()

    def training_pairs(
        self, texts: Sequence[str], target: TargetSpec = "equal", alpaca: str | Path | None = None
    ) -> list[dict[str, str]]:
        """Return each prompt with each of its rewrites in the Alpaca format, and write them to `alpaca` if given."""
        read, chosen = finish(readings.read(self._workspace, [checked_prompt(t) for t in texts])), self.target(target)
        if alpaca:
            training_prompts.write_alpaca(read, chosen, Path(alpaca))
        return training_prompts.pairs(read, chosen)

    # Studies

    def studies(self) -> list[Study]:
        """Return every study, the most recently changed first."""
        return [Study(self._backend, study_id) for study_id in self._workspace.studies.names()]

    def study(self, name: str | int) -> Study:
        """Return the study with this name or id. Raises BadInput if there is none."""
        delete_expired(self._backend)
        return Study(self._backend, self._workspace.studies.get(name).id)

    def create_study(self, name: str, exist_ok: bool = True) -> Study:
        """Return the study with this name, creating it if it is new. Without `exist_ok`, it must be new."""
        before = self._workspace.studies.names()
        study = Study(self._backend, self._workspace.studies.create(name).id)
        if study.id in before and not exist_ok:
            raise BadInput(f"There is already a study named '{study.name}'.")
        return study

    def export(self, study: str, file: str | Path) -> list[str]:
        """Write a whole study to one zip file, and return the names of any images whose files were missing."""
        return self.study(study).export(file)

    def restore(self, file: str | Path, study: str | None = None) -> str:
        """Add an exported study, under its own name or under `study`, and return that name."""
        return archives.restore_study(self._workspace, Path(file), study).name

    def remake(self, study: str) -> int:
        """Make again every generated image whose file is lost or damaged, and return how many."""
        return self.study(study).remake().wait()

    # Jobs

    def jobs(self) -> list[JobStatus]:
        """Return the status of every job that is not done, and of the latest that are, the newest first."""
        return self._backend.jobs.recent()

    def job(self, job_id: str) -> Job[Any]:
        """Return a job by its id, to wait for it, cancel it or resume it."""
        return Job(self._backend, self._backend.jobs.status(job_id).id)

    def work(self) -> None:
        """Have this process take the queued jobs: in the background from now on, or for inline jobs, here and now."""
        self._backend.jobs.work()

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


@contextmanager
def starting_in(evenhand: Evenhand, study: str) -> Iterator[Study]:
    """Open a study that may be new, to start a job in it. If the job is refused, no empty study is left behind."""
    studies = evenhand._workspace.studies
    known, opened = studies.names(), evenhand.create_study(study)
    try:
        yield opened
    except Exception:
        if opened.id not in known:
            studies.delete(opened.id)
        raise
