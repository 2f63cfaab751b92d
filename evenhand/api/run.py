"""A handle on one run."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Unpack

from evenhand.analysis.results import Status
from evenhand.analysis.selection import ImageFilter
from evenhand.api.backend import Backend, PromptTargets, TargetSpec, listed, study_targets, user_errors
from evenhand.api.config import ReportConfig, ScopeOptions
from evenhand.api.image import Image, Person
from evenhand.api.job import RESULT_HANDLES, Job
from evenhand.api.keywords import configured
from evenhand.core.errors import BadInput
from evenhand.core.formats.file_names import FileNames
from evenhand.core.labellers.base import Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.limits import checked_name
from evenhand.core.methods.lora.records import LoraTraining, read_training, weights_of_round
from evenhand.core.targets.attributes import Attribute, attribute_key
from evenhand.core.targets.target import Targets
from evenhand.jobs.status import JobStatus
from evenhand.recipe import Recipe
from evenhand.render.report import Report
from evenhand.render.stereotypes import Stereotypes
from evenhand.render.weak_spots import WeakSpots
from evenhand.storage.records import RunRecord, Settings
from evenhand.storage.setups import attribute_of, attributes_of
from evenhand.tasks import deleting
from evenhand.tasks.addresses import readdressed
from evenhand.tasks.auditing import Audit
from evenhand.tasks.dataset_export import export_dataset
from evenhand.tasks.drawing_more import DrawMore
from evenhand.tasks.forecasts import Forecast
from evenhand.tasks.labelling.by_hand import usual_rater
from evenhand.tasks.labelling.queue import LabelMode, LabelQueue
from evenhand.tasks.planning import labels_awaited
from evenhand.tasks.recipe_export import export_recipe
from evenhand.tasks.reports.files import write_csv, write_html, write_stereotypes
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reports.stereotypes import encoder_of, find_stereotypes
from evenhand.tasks.settling import GAP_SO_FAR
from evenhand.tasks.stereotyping import Embed, not_embedded
from evenhand.tasks.traffic import served_targets
from evenhand.tasks.weak_spots import FindWeakSpots, add_to_study, weak_spots_of


@user_errors
class Run:
    """One set of images, made or imported in one way. It keeps the settings that it was made with.

    Attributes:
        number: Its number in its study, which never changes.
        settings: Its method, source, targets, `n` and seed. None for imported images.
        created: When it was started.
    """

    def __init__(self, backend: Backend, record: RunRecord) -> None:
        self._backend, self._workspace, self._id = backend, backend.workspace, record.id
        self.number: int = record.number
        self.settings: Settings | None = record.settings
        self.created = datetime.fromtimestamp(record.created, UTC)

    def __repr__(self) -> str:
        return f"<Run {self.name} ({self.status}): {self.count:,} images>"

    @property
    def _record(self) -> RunRecord:
        return self._workspace.runs.get(self._id)

    @property
    def title(self) -> str:
        """What it is called: its method, unless it has been renamed."""
        return self._record.title

    @property
    def name(self) -> str:
        """Its number and title."""
        return self._record.name

    @property
    def count(self) -> int:
        """How many images it has so far."""
        return self._workspace.images.counts(self._id)[0]

    @property
    def status(self) -> Status:
        """Whether it is complete, running, or stopped before it was complete."""
        record = self._record
        if record.complete:
            return "complete"
        job = self._backend.jobs.find(record.job) if record.job else None
        return "running" if job and job.active else "stopped"

    @property
    def labels_awaited(self) -> dict[str, int]:
        """By attribute, how many more blind labels it needs before it can be resumed. Usually it is empty."""
        return labels_awaited(self._workspace, self._record)

    @property
    def baseline(self) -> "Run | None":
        """The run of the untouched prompts on the same seeds, if it has one."""
        baseline = self._workspace.runs.baseline_of(self._record)
        return Run(self._backend, baseline) if baseline else None

    @property
    def labeller(self) -> Labeller | None:
        """The labeller that it was started with, and is resumed with. None if it was imported, or left to people."""
        record = self._record
        if not record.settings or not record.state.label_by_machine:
            return None
        if record.state.labeller:
            return record.state.labeller
        # Earlier releases did not record the choice, but a baseline is labelled by it before the run is drawn.
        labellings = (self.baseline or self)._record.state.labellings.values()
        return next((labelling.labeller for labelling in labellings), Clip())

    @property
    def labellers(self) -> list[str]:
        """The ids of the labellers that have labelled it, the latest last."""
        return list(self._record.state.labellings)

    @property
    def notes(self) -> list[str]:
        """What was noted as it was made and labelled."""
        return list(self._record.state.notes.values())

    @property
    def gap_so_far(self) -> str:
        """While a run that stops early is unfinished, its gap when it last looked at its labels. Otherwise empty."""
        return self._record.state.notes.get(GAP_SO_FAR, "")

    @property
    def attributes(self) -> dict[str, Attribute]:
        """Everything that can be labelled in it, by name: its target's attributes first."""
        record, study = self._record, self._workspace.studies.get(self._record.study_id)
        known = {attribute.name: attribute for attribute in reversed(attributes_of(study, [record]))}
        first = [name for name in known if name in self.targets.attributes]
        return {name: known[name] for name in [*first, *known]}

    @property
    def targets(self) -> Targets:
        """What it is judged against: its own or its recipe's, or else the study's, unless `set_targets` gave others."""
        record = self._record
        if record.state.report_targets or record.settings:
            return record.state.report_targets or record.targets
        study, served = self._workspace.studies.get(record.study_id), record.state.served
        return served_targets(self._workspace, study, served.recipe) if served else study.setup.targets

    def set_targets(self, target: TargetSpec | None, prompt_targets: PromptTargets | None = None) -> None:
        """Judge it against another target from now on, or with None its own again. No run is steered to that target."""
        self._workspace.runs.record(self._record, report_targets=self._parse_targets(target, prompt_targets))

    @configured
    def report(
        self,
        target: TargetSpec | None = None,
        *,
        html: str | Path | None = None,
        csv: str | Path | None = None,
        beside: "Run | None" = None,
        **config: Unpack[ReportConfig],
    ) -> Report:
        """Judge its images, with the labels that they have now. The options hold for this report only.

        Args:
            target: By default, its `targets`.
            html: A file to write the report to, as one page.
            csv: A file to write every label to.
            beside: The run that the page shows beside this one. By default, its baseline.
        """
        reporter = self._reporter(target, **config)
        if html:
            write_html(reporter, Path(html), reporter.earlier(beside._record if beside else None))
        if csv:
            write_csv(reporter, Path(csv))
        report = reporter.report()
        return report if report.status == "complete" else report.model_copy(update={"status": self.status})

    @configured
    def report_beside(
        self, other: "Run | None" = None, target: TargetSpec | None = None, **config: Unpack[ReportConfig]
    ) -> Report | None:
        """Judge another run, by default this one's baseline, as `report` judges this one. None if there is none."""
        earlier = self._reporter(target, **config).earlier(other._record if other else None)
        return earlier.report() if earlier else None

    def _reporter(self, target: TargetSpec | None = None, **config: Unpack[ReportConfig]) -> Reporter:
        targets = self._parse_targets(target, config.get("prompt_targets"))
        return Reporter(self._workspace, self._record, targets, config.get("labeller"), config.get("tolerance"))

    def _parse_targets(self, target: TargetSpec | None, prompt_targets: PromptTargets | None) -> Targets | None:
        if not target and not prompt_targets:
            return None
        study = self._workspace.studies.get(self._record.study_id)
        return study_targets(self._workspace, study, target or self.targets, prompt_targets)

    def stereotypes(
        self, attribute: str | None = None, vocabulary: str | None = None, html: str | Path | None = None
    ) -> Stereotypes:
        """List what differs between groups within the same prompts, and what steering changed beside its baseline.

        Args:
            attribute: Whose groups to compare. By default, the first of its target.
            vocabulary: The things to look for, as `StudySetup.set_vocabulary` takes them. By default, the study's.
            html: A file to write the findings to, with example images.
        """
        if not_embedded(self._workspace, self._record):
            self._embed().wait()
        reporter, name = self._reporter(), attribute_key(attribute or next(iter(self.attributes)))
        found = find_stereotypes(reporter, name, encoder_of(self._record), vocabulary)
        if html:
            write_stereotypes(reporter, found, Path(html))
        return found

    def _embed(self) -> Job[None]:
        return Job[None]._start(self._backend, Embed(study=self._record.study_id, run=self.number))

    @property
    def counts_everyone(self) -> set[str]:
        """The prompts whose shares count all the people in an image."""
        return self._record.counts_everyone(self._workspace.runs.prompts(self._id))

    @property
    def _has_people(self) -> bool:
        return bool(self.counts_everyone and self._workspace.subjects.count(self._id, people=True))

    def people(self) -> list[Person]:
        """Return everyone in the images of those prompts, to look at and label."""
        prompts, found = self.counts_everyone, self._workspace.subjects.of_run(self._id, people=True)
        return [Person(self._backend, person) for person in found if person.image.prompt in prompts]

    @property
    def training(self) -> LoraTraining | None:
        """The rounds so far, if its method trains a LoRA."""
        record = self._record
        training = read_training(self._workspace.method_folder(record))
        return training.renamed(record.targets.attributes) if training else None

    def round_weights(self, number: int) -> Path:
        """Return the file of one round's LoRA, which `pipe.load_lora_weights` loads."""
        if not (file := weights_of_round(self._workspace.method_folder(self._record), number)).exists():
            raise BadInput(f"Run {self.name} has no LoRA from round {number}.")
        return file

    def images(self, where: ImageFilter | None = None) -> list[Image]:
        """Return its images in order: all, or those that meet a filter such as `ImageFilter(obeyed=False)`."""
        chosen = set(self._reporter().select(where).ids) if where else None
        subjects = self._workspace.subjects.of_run(self._id)
        return [Image(self._backend, subject) for subject in subjects if chosen is None or subject.id in chosen]

    def image(self, name_or_id: str | int) -> Image:
        """Return one of its images, by file name or id."""
        subjects = self._workspace.subjects
        found: str | int | None = name_or_id
        if isinstance(name_or_id, str):
            found = FileNames((each.name, each.id) for each in subjects.names(self._id)).find(name_or_id)
        for subject in subjects.get([int(found or 0)]):
            if subject.image.run_id == self._id and not subject.is_a_person:
                return Image(self._backend, subject)
        raise BadInput(f"Run {self.name} has no image {name_or_id}.")

    def label_queue(
        self, attribute: str, rater: str | None = None, mode: LabelMode = "blind", people: bool = False
    ) -> LabelQueue:
        """Return the images, or the `people` in them, for one rater to label in the order of a mode, with undo."""
        record = self._record
        known = attribute_of(self._workspace.studies.get(record.study_id), record, attribute)
        rater = self._workspace.raters.spelling(record.study_id, usual_rater() if rater is None else rater)
        return LabelQueue(self._workspace, record, known, rater, mode, people)

    @configured
    def recipe(self, folder: str | Path, deny: str | Sequence[str] = (), **config: Unpack[ScopeOptions]) -> Recipe:
        """Write its fix to an empty folder, from which `Recipe.load` steers a program of your own, and return it.

        The recipe carries your overrides, and leaves alone any prompt that contains a word or phrase in `deny`. Its
        languages, and whether it steers groups, are by default the run's.
        """
        record = self._record
        return export_recipe(self._workspace, record, Path(folder), listed(deny), record.scope.with_options(**config))

    def export_dataset(self, destination: str | Path) -> list[str]:
        """Write its images, prompts and labels as a Parquet dataset, and return the names of any whose file is lost.

        Args:
            destination: A new folder, which gets shards and a card as on the Hub, or one file that ends in .parquet.
        """
        return export_dataset(self._reporter(), Path(destination).expanduser())

    def resume(self) -> "Job[object]":
        """Finish a stopped run: by its own job if that is still listed, and otherwise from its settings."""
        record = self._record
        if record.complete:
            raise BadInput(f"Run {record.name} is complete.")
        if record.job and self._backend.jobs.find(record.job):
            return Job[object](self._backend, record.job).resume()
        if record.state.served:
            raise BadInput("Take in the gateway's log again, under Live or with `evenhand live`.")
        if not record.settings:
            raise BadInput("Import the same images again. Those that are already here will be passed over.")
        task = Audit.resuming(self._workspace, record, self.labeller)
        job = Job[object]._start(self._backend, readdressed(self._workspace, task, None) or task)
        self._workspace.runs.start(record.id, job.id)
        return job

    def draw_more(self, n: int, prompts: str | Sequence[str] | None = None, give_up: bool | None = None) -> "Job[Run]":
        """Go on with a run that stopped early, until each open verdict is certain. No image is drawn twice.

        Args:
            n: The most images that a prompt is to have in all. A report's `needed` says how many more each needs.
            prompts: By default, all that are open. One that is in a set takes the set's other prompts with it.
            give_up: Also stop a prompt that is unlikely to settle by `n`. By default, only in a run that has so far
                measured its overall gap alone.
        """
        return Job[Run]._start(self._backend, self._more(n, prompts, give_up))

    def forecast_more(self, n: int, prompts: str | Sequence[str] | None = None) -> Forecast:
        """Say at most what `draw_more` would draw, take and download."""
        return Forecast.of(self._workspace, self._more(n, prompts, None).cost(self._workspace))

    def _more(self, n: int, prompts: str | Sequence[str] | None, give_up: bool | None) -> DrawMore:
        if self.status == "running":
            raise BadInput(f"Run {self.name} is still being drawn. Wait for it, or cancel it first.")
        chosen = None if prompts is None else listed(prompts)
        return DrawMore.of(self._workspace, self._record, self.labeller, n, chosen, give_up)

    def search(self, images: int | None = None) -> Job[WeakSpots]:
        """Start a search of its prompts' neighbours for weak spots: wordings on which its shares get worse.

        Args:
            images: The most to draw, by default 600. A quarter of them confirm the worst, and are kept as a run.
        """
        return Job[WeakSpots]._start(self._backend, FindWeakSpots.of(self._record, self.labeller, images))

    def forecast_search(self, images: int | None = None) -> Forecast:
        """Say at most what `search` would draw, take and download."""
        return Forecast.of(self._workspace, FindWeakSpots.of(self._record, self.labeller, images).cost(self._workspace))

    @property
    def confirms(self) -> int | None:
        """If it holds the fresh images of a search, the number of the run that was searched."""
        return self._record.state.confirms

    @property
    def weak_spots(self) -> WeakSpots | None:
        """What the latest search found, or None if there has been none."""
        return weak_spots_of(self._workspace, self._record)

    def add_weak_spots(self) -> int:
        """Add the prompts of its weak spots to the study, so that a fix is fitted to them too. Returns how many."""
        return add_to_study(self._workspace, self._record)

    def rename(self, name: str) -> None:
        """Change its title. Its number stays."""
        self._workspace.runs.rename(self._id, checked_name(name, "run"))

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        text, job = deleting.what_goes_with_run(self._workspace, self._record), self._stopped_job()
        return f"{text} The stopped job “{job.title}” goes too, since it would make the run again." if job else text

    def _stopped_job(self) -> JobStatus | None:
        """The job that made it, if that can still be resumed. It may have stopped in a later run."""
        job = self._backend.jobs.find(job_id) if (job_id := self._record.job) else None
        return job if job and job.stopped else None

    def delete(self) -> None:
        """Delete it with its images, their files and their labels, and any stopped job that would bring it back."""
        record = self._record
        self._backend.require_idle(record.study_id)
        if job := self._stopped_job():
            self._backend.jobs.forget(job.id)
        deleting.delete_run(self._workspace, record)


RESULT_HANDLES[Audit] = lambda backend, study, number: Run(backend, backend.workspace.runs.numbered(study, number))
RESULT_HANDLES[DrawMore] = RESULT_HANDLES[Audit]
RESULT_HANDLES[FindWeakSpots] = lambda *result: RESULT_HANDLES[Audit](*result).weak_spots
