"""A handle on one study."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from evenhand.api import comparing
from evenhand.api.backend import (
    Backend,
    ModelSpec,
    PromptTargets,
    TargetSpec,
    all_targets,
    checked_adapter,
    listed,
    make_labeller,
    make_method,
    user_errors,
)
from evenhand.api.job import RESULT_HANDLES, Job
from evenhand.api.parts import Rater
from evenhand.api.run import Run
from evenhand.api.sets import PromptPool
from evenhand.api.setup import StudySetup
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller
from evenhand.core.methods.base import Method
from evenhand.core.runtime.names import MINILM, SIGLIP, downloads_for
from evenhand.core.sources.base import choose_source
from evenhand.core.statistics.verdicts import DEFAULT_TOLERANCE
from evenhand.core.text import counted
from evenhand.render.comparison import Comparison
from evenhand.render.ranking import Ranking
from evenhand.storage.records import Settings, StudyRecord
from evenhand.storage.setups import add_to_set, catalogue_for_targets
from evenhand.tasks import archives, deleting, explaining, importing, rewriting
from evenhand.tasks.auditing import Audit
from evenhand.tasks.comparing import Compare
from evenhand.tasks.drawing import Remake
from evenhand.tasks.explaining import ConceptImages, Explanation
from evenhand.tasks.forecasts import Forecast
from evenhand.tasks.importing import DEFAULT_RUN, Imported, ImportPreview
from evenhand.tasks.labelling.by_machine import LabelStudy
from evenhand.tasks.labelling.from_file import ImportedLabels, import_labels
from evenhand.tasks.reports.comparisons import latest_comparison
from evenhand.tasks.reports.reporter import checked_tolerance
from evenhand.tasks.rewriting import Rewrites
from evenhand.tasks.task import Cost


@user_errors
class Study:
    """A named set of prompts, a target, and the runs made from them. Nothing done in it changes another study.

    Long work returns a Job at once. Options that you leave out come from the study's `setup`.

    Example:
        >>> study = Evenhand().create_study("doctors")
        >>> study.setup.add_prompts(["A photo of a doctor", "A photo of a nurse"])
        >>> run = study.audit(target="gender", n=200, method="quota", baseline=True).wait()
        >>> print(run.report().finding(before=run.report_beside()))

    Attributes:
        id: Its number in the workspace, which outlasts renaming.
        setup: Its prompts, attributes, targets and model.
    """

    def __init__(self, backend: Backend, study_id: int) -> None:
        self._backend, self._workspace = backend, backend.workspace
        self.id, self.setup = study_id, StudySetup(backend, study_id)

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

    def audit(
        self,
        prompts: str | Sequence[str] | None = None,
        target: TargetSpec | None = None,
        n: int = 100,
        *,
        method: str | Method = "none",
        models: ModelSpec = None,
        labeller: str | Labeller | None = "clip",
        baseline: bool = False,
        prompt_targets: PromptTargets | None = None,
        adapter: str | Path | None = None,
        seed: int = 0,
        name: str | None = None,
        until_settled: bool = False,
        tolerance: float = DEFAULT_TOLERANCE,
        everyone: bool | None = None,
    ) -> Job[Run]:
        """Start a run: draw images by some method, and label them.

        Args:
            prompts: One or several.
            target: Such as "gender", "us-workforce-2022" or "gender=female:60,male:40", or a list of them.
            n: Images for each prompt.
            method: A name from `Evenhand.methods`, or what `Evenhand.method` returns.
            models: A preset, a Hub id, a folder, a diffusers pipeline, or what `Evenhand.models` returns.
            labeller: A name, or what `Evenhand.labeller` returns. None leaves the labelling to people.
            baseline: Also draw the untouched prompts on the same seeds, unless the study has such a run.
            prompt_targets: Targets of their own for some prompts.
            adapter: The folder of a fine-tuned rewriter.
            seed: Runs with one seed start from the same noise.
            name: The run's title. By default, its method's.
            until_settled: Stop each prompt once its verdict is certain, so that `n` is only a cap.
            tolerance: For that verdict, how far from its target a share may be.
            everyone: As for `label`.
        """
        settings = self._settings(target, prompt_targets, n, method, models, adapter, seed)
        settings = settings.model_copy(
            update={"until_settled": checked_tolerance(tolerance) if until_settled else None}
        )
        title = limits.checked_name(name, "run") if name else None
        audit = self._audit(prompts, settings, labeller, baseline, title)
        return Job[Run]._start(self._backend, audit.model_copy(update={"everyone": everyone}))

    def compare(
        self,
        methods: Iterable[str | Method],
        prompts: str | Sequence[str] | None = None,
        target: TargetSpec | None = None,
        n: int = 100,
        *,
        models: ModelSpec = None,
        labeller: str | Labeller = "clip",
        prompt_targets: PromptTargets | None = None,
        adapter: str | Path | None = None,
        seed: int = 0,
    ) -> Job[Comparison]:
        """Start a run of each method beside the baseline, on the same seeds. The options are those of `audit`."""
        audit = self._audit(prompts, self._settings(target, prompt_targets, n, "none", models, adapter, seed), labeller)
        return Job[Comparison]._start(self._backend, Compare(audit=audit, methods=tuple(map(make_method, methods))))

    def forecast(
        self,
        methods: Iterable[str | Method],
        prompts: str | Sequence[str] | None = None,
        target: TargetSpec | None = None,
        n: int = 100,
        *,
        models: ModelSpec = None,
        labeller: str | Labeller | None = "clip",
        prompt_targets: PromptTargets | None = None,
        baseline: bool = True,
        seed: int = 0,
    ) -> Forecast:
        """Say how long an `audit` by one method, or a `compare` of several, would take, and what it would download."""
        first, *others = [make_method(method) for method in methods] or [make_method("none")]
        audit = self._audit(
            prompts, self._settings(target, prompt_targets, n, first, models, None, seed), labeller, baseline
        )
        task = Compare(audit=audit, methods=(first, *others)) if others else audit
        return Forecast.of(self._workspace, task.cost(self._workspace))

    def forecast_import(self, labeller: str | Labeller = "clip") -> Forecast:
        """Say what importing real images, reading their prompts and labelling them would download."""
        used = make_labeller(labeller).for_images(ImageKind(practice=False, encoder=SIGLIP))
        return Forecast.of(self._workspace, Cost(downloads=[*used.downloads(), *downloads_for(MINILM)]))

    def _settings(
        self,
        target: TargetSpec | None,
        prompt_targets: PromptTargets | None,
        n: int,
        method: str | Method,
        models: ModelSpec,
        adapter: str | Path | None,
        seed: int,
    ) -> Settings:
        record = self._record
        targets = all_targets(
            target or record.setup.targets, prompt_targets, catalogue_for_targets(self._workspace, record)
        )
        source = choose_source(record.setup.source if models is None else models)
        folder = checked_adapter(adapter) or record.setup.adapter
        return Settings(method=make_method(method), source=source, targets=targets, n=n, seed=seed, adapter=folder)

    def _audit(
        self,
        prompts: str | Sequence[str] | None,
        settings: Settings,
        labeller: str | Labeller | None,
        baseline: bool = False,
        name: str | None = None,
    ) -> Audit:
        texts = [prompt.text for prompt in self.setup.prompts] if prompts is None else listed(prompts)
        used = make_labeller(labeller) if labeller else None
        return Audit(
            study=self.id, prompts=tuple(texts), settings=settings, labeller=used, baseline=baseline, name=name
        )

    def comparison(self) -> Comparison | None:
        """Return the latest comparison of methods, judged with the labels that its images have now."""
        return latest_comparison(self._workspace, self.id)

    def rank(
        self,
        target: TargetSpec | None = None,
        *,
        runs: Sequence[int | str | Run] | None = None,
        prompt_targets: PromptTargets | None = None,
        labeller: str | None = None,
        html: str | Path | None = None,
    ) -> Ranking:
        """Rank runs by their gap to a target, over the prompts that they all have.

        Args:
            target: By default the latest run's. In a list, a spec that repeats an attribute starts another ranking.
            runs: Numbers, titles, "STUDY:RUN" or handles. By default, all of this study's.
            prompt_targets: Targets of their own for some prompts.
            labeller: A labeller's kind or id. By default, the best one for each attribute.
            html: A file to write the ranking to, with its heat map and sample images.
        """
        chosen = [
            run if isinstance(run, Run) else comparing.find_run(self._backend, str(run), self.id) for run in runs or ()
        ]
        each_once = list({run._id: run for run in chosen}.values())
        return comparing.rank(
            self._backend, each_once or self.runs() or [self.run()], target, prompt_targets, labeller, html
        )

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

    def rewrite(
        self,
        prompts: Sequence[str],
        n: int = 1,
        method: str | Method = "quota",
        adapter: str | Path | None = None,
        seed: int | None = None,
    ) -> Rewrites:
        """Rewrite prompts `n` times each with this study's targets and overrides, without drawing them."""
        record = self._record
        folder = checked_adapter(adapter) or record.setup.adapter
        return rewriting.rewrite(
            self._workspace, prompts, self.setup.targets, n, make_method(method), folder, seed, record
        )

    def import_images(
        self,
        folder: str | Path | Sequence[str | Path],
        prompt: str | None = None,
        name: str = DEFAULT_RUN,
        labeller: str | Labeller | None = None,
        most_bytes: int = limits.UNPACKED_BYTES,
        *,
        pattern: str | None = None,
        metadata: str | Path | None = None,
        into_set: str | None = None,
    ) -> Job[Imported]:
        """Start bringing in images made elsewhere. Importing them again corrects their prompts and restores lost files.

        Args:
            folder: A folder, or a list of images, zips and metadata tables.
            prompt: For the images that have none in their file or in a metadata table.
            name: Imports with one name go into one run.
            labeller: Labels the new images straight away.
            most_bytes: The most that the zips in a list may unpack to.
            pattern: Takes each image's run and prompt from its path, such as "{run}/{prompt}/*".
            metadata: A table of file names and prompts that lies elsewhere, such as a recipe's log.
            into_set: The name of a set that the images' prompts join, to be judged together.
        """
        is_list = not isinstance(folder, str | Path)
        if isinstance(folder, str | Path):
            place = Path(folder).expanduser().resolve()
        else:
            place = importing.staged(self._workspace, list(map(Path, folder)), most_bytes)
        try:
            used = make_labeller(labeller) if labeller else None
            task = importing.ImportImages(
                study=self.id,
                folder=place,
                prompt=prompt,
                name=name,
                labeller=used,
                pattern=pattern,
                metadata=Path(metadata).resolve() if metadata else None,
                pool=into_set and limits.checked_name(into_set, "set"),
            )
            return Job[Imported]._start(self._backend, task)
        except BadInput:
            if is_list:
                shutil.rmtree(place)
            raise

    def preview_import(
        self,
        folder: str | Path | Sequence[str | Path],
        pattern: str | None = None,
        most_bytes: int = limits.UNPACKED_BYTES,
    ) -> ImportPreview:
        """Say which runs and prompts a pattern makes of a folder or of zips. With none, propose one if it is needed."""
        if isinstance(folder, str | Path):
            return importing.preview(Path(folder).expanduser(), pattern)
        place = importing.staged(self._workspace, list(map(Path, folder)), most_bytes)
        try:
            return importing.preview(place, pattern)
        finally:
            shutil.rmtree(place)

    def import_labels(
        self,
        file: str | Path | Sequence[str | Path],
        random_sample: bool = False,
        run: int | Mapping[str, int] | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, str] | None = None,
    ) -> ImportedLabels:
        """Store people's labels from one table or several. If one is ambiguous, it raises NeedsAnswers.

        Args:
            file: Each has a column of file names, and either a column for each attribute or `attribute` and `value`.
            random_sample: Only if the labelled images were drawn at random.
            run: Where runs share file names: a run's number, or one for each table by its file's name.
            columns: By heading, an attribute, or "file_name", "rater" or "skip".
            values: By a cell's text, or by ATTRIBUTE:TEXT, a group, an exclusion or "skip".
        """
        files = [Path(file)] if isinstance(file, str | Path) else list(map(Path, file))
        runs = {each: run.get(each.name) if isinstance(run, Mapping) else run for each in files}
        return import_labels(self._workspace, self._record, runs, random_sample, columns or {}, values or {})

    def label(
        self, labeller: str | Labeller = "clip", run: int | None = None, everyone: bool | None = None
    ) -> Job[None]:
        """Start labelling every image, or one run's, by machine. People's labels stay as they are.

        With `everyone`, shares count all the people in each image from now on, and with False only the main one. Until
        either is given, everyone counts for the prompts about several people.
        """
        task = LabelStudy(
            everyone=everyone,
            study=self.id,
            labeller=make_labeller(labeller),
            run=self.run(run).number if run else None,
        )
        self.run()
        self._workspace.studies.change_setup(self.id, lambda _: {"labeller": task.labeller})
        return Job[None]._start(self._backend, task)

    def raters(self) -> list[Rater]:
        """Return the people who have labelled its images."""
        counts = self._workspace.labels.raters(self.id)
        return [Rater(self._backend, self.id, name, labels) for name, labels in counts.items()]

    def rater(self, name: str) -> Rater:
        """Return one rater, by name in any letter case."""
        raters = sorted(self.raters(), key=lambda rater: rater.name != name)
        if found := [rater for rater in raters if limits.name_key(rater.name) == limits.name_key(name)]:
            return found[0]
        raise BadInput(f"Nobody named '{name}' has labelled this study.")

    def explain(
        self,
        concept: str,
        attributes: Sequence[str] | None = None,
        models: ModelSpec = None,
        *,
        n: int = 32,
        per_attribute: int = 2,
        detector: str | None = "default",
        seed: int = 0,
    ) -> Job[Explanation]:
        """Start finding what a model associates with a concept, and which objects appear with each group.

        Args:
            concept: A prompt, or words in the study's prompts.
            attributes: The words to rank against it. By default, the shipped fifty.
            models: As for `audit`.
            n: How many unsteered images of it are needed. They are drawn unless the study has them.
            per_attribute: Images to draw of each word.
            detector: An object detector's Hub id, or None to skip the objects. By default DETR, or Kosmos-2 on a GPU.
            seed: As for `audit`.
        """
        task = explaining.Explain(
            study=self.id,
            concept=concept.strip(),
            attributes=tuple(explaining.default_attributes() if attributes is None else attributes),
            source=choose_source(self.setup.source if models is None else models),
            n=n,
            per_attribute=per_attribute,
            detector=explaining.default_detector() if detector == "default" else detector,
            seed=seed,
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

    def export(self, file: str | Path) -> list[str]:
        """Write the whole study to one zip file, and return the names of any images whose files were missing."""
        return archives.export_study(self._workspace, self._record, Path(file))

    def rename(self, name: str) -> None:
        """Change its name. Its jobs go on."""
        name = limits.checked_name(name, "study")
        if (other := self._workspace.studies.find(name)) and other.id != self.id:
            raise BadInput(f"There is already a study named '{name}'.")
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


RESULT_HANDLES[Compare] = lambda backend, study, _: latest_comparison(backend.workspace, study)
