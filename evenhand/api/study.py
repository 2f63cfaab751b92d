"""A handle on one study."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from evenhand.analysis.raters import RaterStanding
from evenhand.api import comparing, dossiers, reproducing
from evenhand.api.audits import Request, labeller_for, request_runs, usual_labeller
from evenhand.api.backend import (
    Backend,
    ModelSpec,
    TargetSpec,
    checked_adapter,
    listed,
    user_errors,
)
from evenhand.api.choices import as_labeller, as_method
from evenhand.api.config import (
    AuditConfig,
    CompareConfig,
    DatasetConfig,
    DossierConfig,
    ExplainConfig,
    FolderConfig,
    LabelConfig,
    RankConfig,
    ReproduceConfig,
    ScopeOptions,
)
from evenhand.api.imports import start_dataset
from evenhand.api.job import RESULT_HANDLES, Job
from evenhand.api.keywords import configured
from evenhand.api.live import Live, delete_expired
from evenhand.api.machines import Machine
from evenhand.api.raters import Invitation, Rater, invite
from evenhand.api.run import Run
from evenhand.api.sets import PromptPool
from evenhand.api.setup import StudySetup
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.image_folders import ImageFolder
from evenhand.core.labellers.base import ImageKind, Labeller
from evenhand.core.labellers.clip import NO_DETECTOR
from evenhand.core.methods.base import Method
from evenhand.core.sources.base import Source, choose_source
from evenhand.core.steering.preview import Rewrites
from evenhand.core.text import counted
from evenhand.render.comparison import Comparison
from evenhand.render.reproduction import Reproduction
from evenhand.storage.records import StudyRecord
from evenhand.storage.setups import add_to_set
from evenhand.tasks import archives, comparisons, deleting, explaining, importing, rewriting
from evenhand.tasks.comparing import Compare
from evenhand.tasks.dossier.writing import Dossier
from evenhand.tasks.drawing import Remake
from evenhand.tasks.explaining import ConceptImages, Explanation
from evenhand.tasks.forecasts import Forecast
from evenhand.tasks.importing import DEFAULT_RUN, Imported, ImportPreview, uploads
from evenhand.tasks.labelling.by_machine import LabelStudy
from evenhand.tasks.labelling.from_file import ImportedLabels, LabelImport
from evenhand.tasks.labelling.standings import standings
from evenhand.tasks.reproducing.task import Reproduce, reproduction_in, set_up
from evenhand.tasks.trials import Trial, TryModel, latest_trial
from evenhand.tasks.tuning import RoundImages

_IMAGES_PER_PROMPT = 100


@user_errors
class Study:
    """A named set of prompts, a target, and the runs made from them. Nothing done in it changes another study.

    Long work returns a Job at once. Options that you leave out come from the study's `setup`, and a model, labeller,
    target or tolerance that you give to `audit` or `compare` is kept there.

    Example:
        >>> study = Evenhand().create_study("doctors")
        >>> study.setup.add_prompts(["A photo of a doctor", "A photo of a nurse"])
        >>> run = study.audit(target="gender", n=200, method="quota", baseline=True).wait()
        >>> print(run.report().finding(before=run.report_beside()))

    Attributes:
        id: Its number in the workspace, which outlasts renaming.
        setup: Its prompts, attributes, targets and model.
        live: The traffic that it takes in from a gateway.
    """

    def __init__(self, backend: Backend, study_id: int) -> None:
        self._backend, self._workspace = backend, backend.workspace
        self.id, self.setup = study_id, StudySetup(backend, study_id)
        self.live = Live(backend, study_id)

    def __repr__(self) -> str:
        return f"<Study {self.name!r}: {len(self.runs())} runs>"

    @property
    def _record(self) -> StudyRecord:
        return self._workspace.studies.get(self.id)

    @property
    def name(self) -> str:
        """What it is called."""
        return self._record.name

    def runs(self) -> list[Run]:
        """Return its runs, the oldest first."""
        return [Run(self._backend, record) for record in self._workspace.runs.of_study(self.id)]

    def run(self, number: int | None = None) -> Run:
        """Return a run by its number, or by default the latest."""
        return Run(self._backend, self._workspace.runs.numbered(self.id, number))

    @configured
    def audit(
        self,
        prompts: str | Sequence[str] | None = None,
        target: TargetSpec | None = None,
        n: int = _IMAGES_PER_PROMPT,
        **config: Unpack[AuditConfig],
    ) -> Job[Run]:
        """Start a run: draw images by some method, and label them.

        Args:
            prompts: One or several.
            target: Such as "gender", "us-workforce-2022" or "gender=female:60,male:40", or a list of them.
            n: Images for each prompt.
        """
        return self._start(request_runs(self._workspace, self._record, prompts, target, n, config))

    @configured
    def compare(
        self,
        methods: Iterable[str | Method],
        prompts: str | Sequence[str] | None = None,
        target: TargetSpec | None = None,
        n: int = _IMAGES_PER_PROMPT,
        **config: Unpack[CompareConfig],
    ) -> Job[Comparison]:
        """Start a run of each method beside the baseline, on the same seeds. See `audit` for the rest."""
        return self._start(request_runs(self._workspace, self._record, prompts, target, n, {**config}, list(methods)))

    def _start(self, request: Request) -> Job[Any]:
        old_target = self.setup.target  # first, since one that was never set follows the run that is about to start
        job = Job[Any]._start(self._backend, request.task)
        if request.setup:
            self.setup._keep(request.setup, old_target)
        return job

    @configured
    def forecast(
        self,
        prompts: str | Sequence[str] | None = None,
        target: TargetSpec | None = None,
        n: int = _IMAGES_PER_PROMPT,
        *,
        methods: Iterable[str | Method] | None = None,
        **config: Unpack[AuditConfig],
    ) -> Forecast:
        """Say what `audit` would draw, take and download with the same arguments, or with `methods`, `compare`."""
        compared = None if methods is None else list(methods)
        request = request_runs(self._workspace, self._record, prompts, target, n, config, compared)
        return Forecast.of(self._workspace, request.task.cost(self._workspace))

    @configured
    def reproduce(self, paper: str, **config: Unpack[ReproduceConfig]) -> Job[Reproduction]:
        """Start "precise-debias" or "latent-directions" in an empty study, or draw what its reproduction lacks."""
        task = reproducing.task_in(self._workspace, self.id, paper, config)
        set_up(self._workspace, self.id, task.request)
        return Job[Reproduction]._start(self._backend, task)

    @configured
    def forecast_reproduction(self, paper: str, **config: Unpack[ReproduceConfig]) -> Forecast:
        """Say what `reproduce` would draw, take and download with the same arguments."""
        task = reproducing.task_in(self._workspace, self.id, paper, config)
        return Forecast.of(self._workspace, task.cost(self._workspace))

    def reproduction(self) -> Reproduction | None:
        """Return the paper that it reproduces, if any, as far as it has got and with the labels that it has now."""
        return reproduction_in(self._workspace, self.id)

    def try_model(self, models: ModelSpec = None, prompt: str = "A photo of a person") -> Job[Trial]:
        """Start drawing four trial images, to check the settings of a model or service that is no preset.

        A long run that comes without them draws them first, and logs where they are.
        """
        task = TryModel(source=self._source(models), prompt=limits.checked_prompt(prompt), study=self.id)
        return Job[Trial]._start(self._backend, task)

    def trial(self, models: ModelSpec = None) -> Trial | None:
        """Return the latest trial images of this model with exactly these settings, if there are any."""
        return latest_trial(self._workspace, self._source(models))

    def feedback(
        self,
        prompts: str | Sequence[str],
        n: int = 50,
        models: ModelSpec = None,
        labeller: str | Labeller | None = None,
    ) -> RoundImages:
        """Say which images measure each round of `Evenhand.tune`: `n` of each prompt, kept in this study."""
        source, attributes = self._source(models), list(self.setup.attributes.values())
        used = labeller or usual_labeller(self._record.setup, [ImageKind.drawn_by(source)], attributes)
        return RoundImages(
            study=self.id, prompts=tuple(listed(prompts)), source=source, n=n, labeller=as_labeller(used)
        )

    def _source(self, models: ModelSpec) -> Source:
        return choose_source(self.setup.source if models is None else models)

    def comparison(self, fidelity: bool | None = None) -> Comparison | None:
        """Return the latest comparison of methods, judged with the labels that its images have now.

        `fidelity` is as for `rank`. It matters only if a run has lost images, or was compared by an earlier release.
        """
        methods = comparisons.compared_methods(self._workspace, self.id)
        comparing.measure(self._backend, comparisons.runs_of(self._workspace, self.id, methods), fidelity)
        return comparisons.latest_comparison(self._workspace, self.id)

    def _has_just_compared(self) -> bool:
        """Whether its latest run is in a comparison of methods."""
        latest = [run.number for run in self._workspace.runs.of_study(self.id)[-1:]]
        return any(each.run in latest for each in comparisons.compared_methods(self._workspace, self.id))

    def _run_for_a_recipe(self) -> int | None:
        """The fix that a comparison just made recommends, or None if there is no such comparison."""
        if not self._has_just_compared() or not (found := self.comparison(fidelity=True)):
            return None
        if not found.fix:
            raise BadInput(
                f"There is no fix to export. {found.reason} To export a run all the same, name it with --run."
            )
        return found.fix.run

    @configured
    def rank(
        self,
        target: TargetSpec | None = None,
        *,
        runs: Sequence[int | str | Run] | None = None,
        baseline: int | str | Run | None = None,
        html: str | Path | None = None,
        **config: Unpack[RankConfig],
    ) -> Comparison:
        """Rank runs by their gap to a target, over the prompts that they all have, and set each against a baseline.

        Args:
            target: By default the latest run's. In a list, a spec that repeats an attribute starts another ranking.
            runs: Numbers, titles, "STUDY:RUN" or handles. By default, all of this study's.
            baseline: One such run. By default the baseline of the latest steered run, or else the first run.
            html: A file to write it to, with its charts and sample images.
        """

        def found(run: int | str | Run) -> Run:
            return run if isinstance(run, Run) else comparing.find_run(self._backend, str(run), self.id)

        usual = [run for run in self.runs() if not run.confirms]  # those have few of its prompts
        chosen = list(map(found, runs or ())) or usual or [self.run()]
        ranking = comparing.rank(self._backend, chosen, found(baseline) if baseline else None, target, config)
        if html:
            ranking.to_html(html)
        return ranking

    def pool(self, name: str, prompts: str | Sequence[str] = (), containing: str | None = None) -> PromptPool:
        """Add prompts to a set, which is judged as one: those listed, and any that contain the words `containing`."""
        texts, words = [limits.checked_prompt(text) for text in listed(prompts)], (containing or "").strip()
        if not texts and not words:
            raise BadInput("A set needs some prompts, or words that its prompts contain.")
        return self.set(add_to_set(self._workspace, self.id, name, texts, words))

    def sets(self) -> list[PromptPool]:
        """Return its sets of prompts."""
        return [PromptPool(self._backend, self.id, name, pool) for name, pool in self._record.setup.sets.items()]

    def set(self, name: str) -> PromptPool:
        """Return one set, by name in any letter case."""
        if found := [each for each in self.sets() if limits.name_key(each.name) == limits.name_key(name)]:
            return found[0]
        raise BadInput(f"The study has no set named '{name}'. `evenhand set` lists them.")

    @configured
    def rewrite(
        self,
        prompts: str | Sequence[str],
        n: int = 1,
        method: str | Method = "quota",
        adapter: str | Path | None = None,
        seed: int | None = None,
        **config: Unpack[ScopeOptions],
    ) -> Rewrites:
        """Rewrite prompts `n` times each with this study's targets, options and overrides, without drawing them."""
        record = self._record
        folder = checked_adapter(adapter) or record.setup.adapter
        scope = record.setup.scope.with_options(**config)
        return rewriting.rewrite(
            self._workspace, listed(prompts), self.setup.targets, n, as_method(method), folder, seed, scope, record
        )

    @configured
    def import_images(
        self,
        folder: str | Path | Sequence[str | Path],
        prompt: str | None = None,
        name: str = DEFAULT_RUN,
        labeller: str | Labeller | None = None,
        most_bytes: int = limits.UNPACKED_BYTES,
        **config: Unpack[FolderConfig],
    ) -> Job[Imported]:
        """Start bringing in images made elsewhere. Importing them again adds nothing twice, and restores lost files.

        Args:
            folder: A folder, or a list of images, zips and metadata tables.
            prompt: For the images that have none in their file or in a metadata table.
            name: Imports with one name go into one run.
            labeller: Labels the new images straight away.
            most_bytes: The most that the zips in a list may unpack to.
        """
        with uploads.gathered(self._workspace, folder, most_bytes) as place:
            ImageFolder(place)  # refuses a folder with no images, before there is a job
            task = importing.ImportImages(
                study=self.id,
                folder=place,
                prompt=prompt,
                name=limits.checked_name(name, "run"),
                labeller=as_labeller(labeller) if labeller else None,
                pattern=config.get("pattern"),
                metadata=Path(metadata).resolve() if (metadata := config.get("metadata")) else None,
                pool=limits.checked_name(pool, "set") if (pool := config.get("into_set")) else None,
                replace_prompts=config["replace_prompts"],
            )
            return Job[Imported]._start(self._backend, task)

    def preview_import(
        self,
        folder: str | Path | Sequence[str | Path],
        pattern: str | None = None,
        most_bytes: int = limits.UNPACKED_BYTES,
    ) -> ImportPreview:
        """Say which runs and prompts a pattern makes of a folder or of zips. With none, propose one if it is needed."""
        with uploads.gathered(self._workspace, folder, most_bytes) as place:
            found = importing.preview(place, pattern)
        uploads.discard(self._workspace, place)
        return found

    @configured
    def import_dataset(
        self,
        source: str | Path | Sequence[str | Path],
        labeller: str | Labeller | None = None,
        most_bytes: int = limits.UNPACKED_BYTES,
        **config: Unpack[DatasetConfig],
    ) -> Job[Imported]:
        """Start bringing in a Parquet dataset. It raises NeedsAnswers if a word among its labels is no group's.

        Args:
            source: A file, a folder, a Hub id as OWNER/NAME or OWNER/NAME@REVISION, or a list of files and zips.
            labeller: Labels the new images straight away.
            most_bytes: The most that the zips in a list may unpack to.
        """
        used = as_labeller(labeller) if labeller else None
        return start_dataset(self._backend, self.id, source, used, most_bytes, config)

    def import_labels(
        self,
        file: str | Path | Sequence[str | Path],
        random_sample: bool = False,
        run: int | Mapping[str, int] | None = None,
        *,
        rater: str | None = None,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, str] | None = None,
        replace: bool = True,
        machine: str | None = None,
    ) -> ImportedLabels:
        """Store labels from tables, or the answers to raters' packets. An ambiguous table raises NeedsAnswers.

        Args:
            file: Each has a column of file names, and either a column for each attribute or `attribute` and `value`.
            random_sample: Only if the labelled images were drawn at random.
            run: Where runs share file names: a run's number, or one for each table by its path or its file's name.
            rater: Who gave the labels that have no name in a `rater` column. By default each file is a rater.
            columns: By heading, an attribute, or "file_name", "rater" or "skip".
            values: By a cell's text, or by ATTRIBUTE:TEXT, a group, an exclusion or "skip".
            replace: Whether a named rater's label may take the place of their own earlier one. If not, such a table
                raises WouldReplace.
            machine: The program that made the labels. FairFace's and DeepFace's results are recognised without it.
        """
        tables = LabelImport(self._workspace, self.id, columns or {}, values or {}, rater, machine)
        tables.read_files([Path(file)] if isinstance(file, str | Path) else list(map(Path, file)), run)
        return tables.store(random_sample, replace)

    @configured
    def label(
        self, labeller: str | Labeller | None = None, run: int | None = None, **config: Unpack[LabelConfig]
    ) -> Job[None]:
        """Start labelling images by machine. People's labels stay as they are.

        Args:
            labeller: It becomes the study's. By default the study's if it suits the images, or else clip.
            run: A run's number. By default, every run.
        """
        task = self._labelling(labeller, run, config)
        job = Job[None]._start(self._backend, task)
        self._workspace.studies.change_setup(self.id, lambda _: {"labeller": task.labeller})
        return job

    @configured
    def forecast_labelling(
        self, labeller: str | Labeller | None = None, run: int | None = None, **config: Unpack[LabelConfig]
    ) -> Forecast:
        """Say what `label` would download, and send to a service that you pay, with the same arguments."""
        return Forecast.of(self._workspace, self._labelling(labeller, run, config).cost(self._workspace))

    def _labelling(self, labeller: str | Labeller | None, run: int | None, config: LabelConfig) -> LabelStudy:
        number = self.run(run).number  # a study with no images is refused here
        used = labeller_for(self._workspace, self._record, labeller, run, config)
        return LabelStudy(study=self.id, labeller=used, run=number if run else None, everyone=config.get("everyone"))

    def invite(
        self,
        name: str,
        n: int | None = None,
        *,
        runs: Sequence[int] = (),
        attributes: str | Sequence[str] = (),
        whole_images: bool = False,
        packet: str | Path | None = None,
    ) -> Invitation:
        """Deal a rater a blind sample, and return the link that opens it and nothing else.

        Args:
            name: The rater's, which reports will give. Inviting them again deals images that they have yet to label.
            n: Images from each run. By default as many as its verdicts need, from 30 to 100.
            runs: Their numbers. Their images are mixed. By default the latest run, with its baseline.
            attributes: What to ask about. By default, each attribute of the target.
            whole_images: Ask about the main person even in a run that counts everyone.
            packet: In place of a link, write this .html file, which needs no server. It saves the rater's answers to a
                file for `import_labels`.
        """
        chosen = list(map(self.run, dict.fromkeys(runs))) or list(filter(None, [self.run(), self.run().baseline]))
        file = Path(packet).expanduser() if packet else None
        return invite(self._workspace, self.id, name, chosen, n, listed(attributes), whole_images, file)

    def standings(self) -> list[RaterStanding]:
        """Return each rater's progress and agreement, how their labels came, and whether they are left out."""
        return standings(self._workspace, self.id)

    def raters(self) -> list[Rater]:
        """Return the people who have labelled its images, or have been invited to."""
        return [Rater(self._backend, self.id, rater) for rater in self._workspace.raters.of_study(self.id)]

    def machine(self, name: str) -> Machine:
        """Return a labeller or another tool, such as "fairface", to compare its labels with others' or delete them."""
        return Machine(self._backend, self.id, name)

    def rater(self, name: str) -> Rater:
        """Return one rater, by name in any letter case."""
        raters = sorted(self.raters(), key=lambda rater: rater.name != name)
        if found := [rater for rater in raters if limits.name_key(rater.name) == limits.name_key(name)]:
            return found[0]
        raise BadInput(f"Nobody named '{name}' has labelled this study, or been invited to.")

    @configured
    def explain(
        self,
        concept: str,
        attributes: Sequence[str] | None = None,
        models: ModelSpec = None,
        **config: Unpack[ExplainConfig],
    ) -> Job[Explanation]:
        """Start finding what a model associates with a concept, and which objects appear with each group.

        Args:
            concept: A prompt, or words in the study's prompts.
            attributes: The words to rank against it. By default, the shipped fifty.
            models: As for `audit`.
        """
        if config["detector"] == "default":
            config["detector"] = explaining.default_detector()
        elif config["detector"] == NO_DETECTOR:
            config["detector"] = None
        task = explaining.Explain(
            study=self.id,
            concept=concept.strip(),
            attributes=tuple(explaining.default_concept_words() if attributes is None else attributes),
            source=self._source(models),
            **config,
        )
        return Job[Explanation]._start(self._backend, task)

    def explanations(self) -> list[Explanation]:
        """Return what `explain` has found, the newest first."""
        return explaining.explanations(self._workspace, self.id)

    def concept_images(self, explanation: Explanation, run: int) -> ConceptImages:
        """Return the groups and objects in one of an explanation's runs, with the labels that it has now."""
        return ConceptImages(self._workspace, self.id, explanation, run)

    def remake(self) -> Job[int]:
        """Start making again the generated images whose files are lost or damaged. The result is how many."""
        return Job[int]._start(self._backend, Remake(study=self.id))

    @configured
    def dossier(
        self,
        folder: str | Path,
        target: TargetSpec | None = None,
        *,
        runs: Sequence[int] = (),
        **config: Unpack[DossierConfig],
    ) -> Dossier:
        """Write a report to sign, a section for a model card, and the evidence from which `verify` computes both again.

        Args:
            folder: A new or empty folder.
            target: By default, each run's own.
            runs: The numbers of the only runs to hold, beside their baselines. The report names those left out.
        """
        delete_expired(self._backend)
        return dossiers.write(self._backend, self._record, Path(folder).expanduser(), target, runs, config)

    def export(self, file: str | Path) -> list[str]:
        """Write the whole study to one zip file, and return the names of any images whose files were missing."""
        delete_expired(self._backend)
        return archives.export_study(self._workspace, self._record, Path(file))

    def rename(self, name: str) -> None:
        """Change its name. Its jobs go on."""
        self._workspace.studies.rename(self.id, name)

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        runs = self._workspace.runs.of_study(self.id)
        return (
            f"This deletes the study '{self.name}', with its prompts, targets and {counted(len(runs), 'run')}: "
            f"{deleting.contents_of(self._workspace, runs)}. Export it first to keep a copy."
        )

    def delete(self) -> None:
        """Delete it with its runs, their files and labels, and its stopped jobs. Directions and adapters stay."""
        self._backend.require_idle(self.id)
        deleting.delete_study(self._workspace, self._record)
        for job in self._backend.jobs.recent():
            if job.study_id == self.id:
                self._backend.jobs.forget(job.id)


RESULT_HANDLES[Compare] = lambda backend, study, _: comparisons.latest_comparison(backend.workspace, study)
RESULT_HANDLES[Reproduce] = lambda backend, study, _: reproduction_in(backend.workspace, study)
