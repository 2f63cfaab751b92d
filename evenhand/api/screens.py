"""What only the dashboard's screens need from a workspace. This is not public, and may change in any release."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import PIL.Image

from evenhand.analysis.selection import ImageFilter, Selection
from evenhand.api.backend import raises_bad_input
from evenhand.api.config import TuneConfig
from evenhand.api.evenhand import Evenhand
from evenhand.api.image import Image, Person
from evenhand.api.job import Job
from evenhand.api.run import Run
from evenhand.api.study import Study
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller
from evenhand.core.methods.lora.records import SAMPLE_FILE, weights_of_round
from evenhand.core.methods.tuned.rounds import Tuning
from evenhand.core.runtime.names import READER, SIGLIP, downloads_for
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.target import Targets
from evenhand.core.thumbnails import THUMBNAIL_SIDE
from evenhand.jobs.status import JobStatus
from evenhand.render.comparison import Comparison
from evenhand.render.image_grid import ImageGrid
from evenhand.render.pictures import Picture
from evenhand.render.report import Report
from evenhand.storage.records import RunRecord
from evenhand.tasks.fidelity import MeasureFidelity, unmeasured
from evenhand.tasks.forecasts import Forecast
from evenhand.tasks.labelling import by_hand
from evenhand.tasks.reports import pictures as stored_pictures
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.stereotyping import not_embedded
from evenhand.tasks.task import Cost


def study_names(evenhand: Evenhand) -> dict[int, str]:
    """Return every study's name by its id, the most recently changed first, without reading their setups."""
    return evenhand._workspace.studies.names()


def rater_name(study: Study, typed: str) -> str:
    """Return a rater's name as the study spells it. Raises BadInput for one that could not stand in a report."""
    return study._workspace.raters.spelling(study.id, by_hand.own_name(typed))


def preferences(study: Study) -> dict[str, Any]:
    """Return the choices on a study's forms. Whatever affects a result belongs in its setup, and not here."""
    return study._workspace.studies.preferences(study.id)


@raises_bad_input
def save_preferences(study: Study, changes: Mapping[str, Any]) -> None:
    """Keep these values, which must be JSON, beside the other preferences. A read-only workspace drops them."""
    study._workspace.studies.save_preferences(study.id, changes)


@raises_bad_input
def check_tuning(study: Study, **config: Unpack[TuneConfig]) -> None:
    """Raise BadInput for options with which `Library.tune` would refuse to start."""
    Tuning(target=study.setup.target, **config)


def has_older_target(study: Study, made_with: Targets, report: Report | None = None) -> bool:
    """Whether the study now wants other shares for any prompt: any of a report's, or else any of its own."""
    present = study.setup.targets
    prompts = [each.prompt for each in report.prompts] if report else [each.text for each in study.setup.prompts]
    pairs = ((made_with.of(prompt), present.of(prompt)) for prompt in prompts)
    distinct = {(id(old), id(new)): (old, new) for old, new in pairs}  # most prompts share one target
    return any(old and new and not old.wants_the_same_as(new) for old, new in distinct.values())


def own_attributes(study: Study) -> list[str]:
    """Return the names of the study's attributes that are not built in, and so can be deleted."""
    return [name for name in study.setup.attributes if name not in BUILT_IN]


def forecast_import(study: Study, labeller: Labeller) -> Forecast:
    """Say what importing real images, reading their prompts and labelling them would download."""
    used = labeller.for_images(ImageKind(practice=False, encoder=SIGLIP))
    return Forecast.of(study._workspace, Cost(downloads=[*used.downloads(), *downloads_for(READER)]))


def waiting_run(evenhand: Evenhand, job: JobStatus) -> Run | None:
    """Return the run for whose blind sample a job has stopped, even if that has since been given."""
    runs = evenhand._workspace.runs.of_study(job.study_id) if job.study_id and job.state == "waiting" else []
    return next((Run(evenhand._backend, run) for run in runs if run.job == job.id and run.state.awaited_samples), None)


def select(run: Run, where: ImageFilter | None = None, labeller: str | None = None) -> Selection:
    """Pick out the images of a run that meet a filter, without loading them. `labeller` is as for `Run.report`."""
    return run._reporter(labeller=labeller).select(where or ImageFilter())


@raises_bad_input
def subject(study: Study, subject_id: int) -> tuple[Run, Image | Person]:
    """Return an image or a person of a study by the id that a page has for it, with its run."""
    for found in study._workspace.subjects.get([subject_id]):
        if (run := study._workspace.runs.get(found.image.run_id)).study_id == study.id:
            return Run(study._backend, run), (Person if found.is_a_person else Image)(study._backend, found)
    raise BadInput("This image has been deleted.")


def picture(shown: Image | Person, side: int = 768) -> Picture:
    """Return an image with a box around each of its people. A person is shown bright, within their image."""
    return stored_pictures.picture_of(shown._stored, stored_pictures.with_boxes(shown._workspace, shown._stored, side))


def report_on_labels(run: Run, people: bool) -> Report:
    """Return a report on all that has been labelled in a run's images, or in their `people`, with no target."""
    reporter = Reporter(run._workspace, run._record, Targets())
    return (reporter.of_people() if people else reporter).report()


def ways_of_counting(study: Study) -> set[Literal["main", "everyone"]]:
    """Return whom the prompts of a study's runs count: only an image's main person, everyone, or some of each."""
    ways: set[Literal["main", "everyone"]] = set()
    for run in study._workspace.runs.of_study(study.id):
        prompts = study._workspace.runs.prompts(run.id)
        everyone = run.counts_everyone(prompts)
        ways.update("everyone" if prompt.text in everyone else "main" for prompt in prompts)
    return ways


def has_people(run: Run) -> bool:
    """Whether a run counts everyone in some images, and anyone was found."""
    return run._has_people


def pictures(run: Run, ids: Sequence[int], captions: Sequence[str] = (), boxes: bool = False) -> list[Picture]:
    """Return thumbnails of some of a run's images, with or without `boxes` around the people found."""
    workspace = run._workspace
    found = stored_pictures.pictures(workspace, ids, captions)
    if not boxes:
        return found
    rows = zip(found, workspace.subjects.get(ids), strict=True)
    return [replace(each, source=stored_pictures.with_boxes(workspace, row, THUMBNAIL_SIDE)) for each, row in rows]


def side_by_side(runs: Sequence[Run], prompts: Sequence[str], count: int) -> ImageGrid:
    """Return the first `count` images of each prompt in each run."""
    return stored_pictures.side_by_side([run._reporter() for run in runs], prompts, count)


def by_group(run: Run, targets: Targets | None, attribute: str, prompts: Sequence[str]) -> ImageGrid:
    """Return the first images of each prompt that were seen as each group. `targets` are those of the run's report."""
    return stored_pictures.by_group(run._reporter(targets), attribute, prompts)


def round_samples(run: Run, number: int) -> PIL.Image.Image:
    """Return a strip of the first prompt's images from one round of a LoRA's training."""
    return PIL.Image.open(
        weights_of_round(run._workspace.method_folder(run._record), number).with_name(SAMPLE_FILE)
    ).copy()


def is_embedded(run: Run) -> bool:
    """Whether `Run.stereotypes` answers at once, because an encoder has seen the run's images and its baseline's."""
    return not not_embedded(run._workspace, run._record)


def embed(run: Run) -> Job[None]:
    """Start showing an encoder the images that it has not seen."""
    return run._embed()


def has_just_compared(study: Study) -> bool:
    """Whether a study's latest run is in a comparison of methods."""
    return study._has_just_compared()


def forecast_fidelity(evenhand: Evenhand, found: Comparison) -> str:
    """Say what measuring a comparison's match and quality would download. Empty if there is nothing to measure."""
    workspace, runs = evenhand._workspace, _records(evenhand, found)
    if len(runs) < 2 or not unmeasured(workspace, runs):
        return ""
    return str(Forecast.of(workspace, MeasureFidelity.of(runs).cost(workspace)))


@raises_bad_input
def measure_fidelity(evenhand: Evenhand, study: Study, found: Comparison) -> Job[None]:
    """Start measuring the match, quality and variety of a comparison's runs, as a job of this study."""
    task = MeasureFidelity.of(_records(evenhand, found)).model_copy(update={"study": study.id})
    return Job[None]._start(evenhand._backend, task)


def _records(evenhand: Evenhand, found: Comparison) -> list[RunRecord]:
    return [evenhand.study(each.study).run(each.run)._record for each in found.outcomes]
