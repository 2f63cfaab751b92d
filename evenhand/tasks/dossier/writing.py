"""Write a study's evidence to a folder, and seal it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.analysis.caveats import Noted
from evenhand.analysis.run import RunFacts
from evenhand.core.errors import BadInput
from evenhand.core.files import filling, write_whole
from evenhand.core.formats.image_metadata import without_metadata
from evenhand.core.manifest import sha256
from evenhand.core.record import Record
from evenhand.core.registry import is_built_in
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Targets
from evenhand.core.text import counted
from evenhand.dossier import labels, release
from evenhand.dossier.evidence import (
    RUN_FILE,
    STUDY_FILE,
    Assessment,
    Entry,
    StatedRater,
    StatedRun,
    StatedStudy,
    run_folder,
    sample_file,
)
from evenhand.dossier.labels import Catalogue, MachineRow, RaterRow, SubjectRow
from evenhand.dossier.sealing import seal
from evenhand.render.method import model_name, model_settings, options_in_words
from evenhand.render.wording import exact_points, listing
from evenhand.storage.directions import directions_of
from evenhand.storage.images import ImageRow
from evenhand.storage.labels import HumanLabel
from evenhand.storage.records import RunRecord, StudyRecord
from evenhand.storage.subjects import Subject
from evenhand.storage.workspace import Workspace
from evenhand.tasks.comparisons import steers
from evenhand.tasks.dossier.choosing import Cohort, Request, omitted_runs
from evenhand.tasks.dossier.redaction import LOCAL, Redactor, is_local, last_part, without_paths
from evenhand.tasks.dossier.repeating import RepeatScript
from evenhand.tasks.fidelity import Yardstick, stored_fidelity
from evenhand.tasks.labelling.by_hand import NOBODY_IN_PARTICULAR
from evenhand.tasks.reports.loader import load_facts
from evenhand.tasks.reports.reporter import Reporter


class Dossier(Record):
    """A written dossier. Its `digest` is the one to sign or publish, and `notes` say what to see to first."""

    folder: Path
    digest: str
    notes: list[str]


def write_dossier(
    workspace: Workspace, study: StudyRecord, cohorts: Sequence[Cohort], request: Request, destination: Path
) -> Dossier:
    """Write it whole or not at all, to a folder that is new or empty."""
    judged = [
        [Reporter(workspace, run, each.targets, request.labeller, request.tolerance) for run in each.runs]
        for each in cohorts
    ]
    reporters = dict(sorted({each.run.number: each for cohort in judged for each in cohort}.items()))
    runs = [each.run for each in reporters.values()]
    redactor = Redactor(_parts_with_options(runs), [workspace.home])
    stated = StatedStudy(
        name=study.name,
        release=release.release_digest(),
        versions=release.versions(),
        has_images=request.images,
        omitted=omitted_runs(workspace, study, runs),
        raters=_raters(workspace, study, runs),
        assessments=[_assessment(workspace, cohort) for cohort in judged],
    )
    strays = request.targets.unmatched(_prompts_of(study, reporters)) if request.targets else []
    with filling(destination, "dossier") as folder:
        writer = _Writer(workspace, folder, redactor, request.images)
        script = RepeatScript(folder, study.name, redactor)
        script.add_attributes(study.setup.attributes.values())
        writer.write_json(STUDY_FILE, stated)
        for reporter in reporters.values():
            script.add_run(reporter, writer.write_run(reporter, strays))
        script.add_reports([each for cohort in judged for each in cohort])
        script.save()
        digest = seal(folder, writer.write_samples)
    return Dossier(folder=destination, digest=digest, notes=[*strays, *_advice(stated, runs, writer.lost)])


def _parts_with_options(runs: Sequence[RunRecord]) -> Iterator[Record]:
    for run in runs:
        if run.settings:
            yield run.settings.model_copy(update={"targets": Targets()})
            yield Policy(adapter=run.state.policy.adapter)
        yield from filter(None, [run.state.labeller, *(each.labeller for each in run.state.labellings.values())])


def _raters(workspace: Workspace, study: StudyRecord, runs: Sequence[RunRecord]) -> dict[str, StatedRater]:
    """Those who labelled any of these runs."""
    names, ways = (
        {label.rater for run in runs for label in _every_label(workspace, run)},
        workspace.labels.ways(study.id),
    )
    return {
        rater.name: StatedRater(
            ways=sorted(way for name, way, _ in ways if name == rater.name), left_out=rater.left_out
        )
        for rater in workspace.raters.of_study(study.id)
        if rater.name in names
    }


def _every_label(workspace: Workspace, run: RunRecord) -> list[HumanLabel]:
    """Of a run's images and people, whether or not their raters count."""
    return [label for of_people in (False, True) for label in workspace.labels.human(run.id, of_people, left_out=True)]


def _prompts_of(study: StudyRecord, reporters: Mapping[int, Reporter]) -> list[str]:
    in_runs = (text for each in reporters.values() for text in each.view.data.rows_of)
    return [*in_runs, *(prompt.text for prompt in study.setup.prompts)]


def _assessment(workspace: Workspace, cohort: Sequence[Reporter]) -> Assessment:
    runs = [each.run for each in cohort]
    titles, yardstick = [run.title for run in runs], Yardstick.of(workspace, runs)
    entries = [
        Entry(
            run=run.number,
            name=run.title if len(set(titles)) == len(titles) else run.name,
            judged=each.view.judged,
            labeller=each.view.labeller,
            is_fix=steers(run, runs[0]),
            fidelity=stored_fidelity(workspace, run, yardstick),
        )
        for each, run in zip(cohort, runs, strict=True)
    ]
    return Assessment(targets=cohort[-1].targets, tolerance=cohort[-1].tolerance, entries=entries)


def _advice(study: StatedStudy, runs: Sequence[RunRecord], lost: Sequence[str]) -> Iterator[str]:
    """What to see to before it is signed or published."""
    if not all(each.targets.all for each in study.assessments):
        yield "There is no target, so the dossier has shares but no verdicts."
    if any(each.targets.target and not each.targets.target.reason for each in study.assessments):
        yield "The dossier does not say why its target was chosen. Give a reason, and write it again."
    if NOBODY_IN_PARTICULAR in study.raters:
        yield f"One rater is called '{NOBODY_IN_PARTICULAR}'. Rename them, so that a reader can tell who that is."
    if any(run.state.served for run in runs):
        yield "It holds what users of your gateway asked for, which does not expire here. Read it before you publish."
    if lost:
        yield f"The files of {counted(len(lost), 'image')} are lost or damaged: {listing(lost)}."


class _Writer:
    """Writes the files of evidence, with what is private taken out. `lost` names the images that it could not read."""

    def __init__(self, workspace: Workspace, folder: Path, redactor: Redactor, with_images: bool) -> None:
        self._workspace, self._folder, self._redactor, self._with_images = workspace, folder, redactor, with_images
        self.lost: list[str] = []

    def write_json(self, name: str, record: Record) -> None:
        fields = self._redactor.value(record.model_dump(mode="json"))
        write_whole(self._folder / name, (json.dumps(fields, ensure_ascii=False, indent=1) + "\n").encode())

    def write_run(self, reporter: Reporter, strays: Sequence[str]) -> list[SubjectRow]:
        """Returns the rows of its images. `strays` are notes on per-prompt targets that match no prompt."""
        run, data, place = reporter.run, reporter.view.data, run_folder(reporter.run.number)
        self.write_json(f"{place}/{RUN_FILE}", _stated_run(reporter, strays, self._redactor))
        subjects = {each.id: each for each in self._workspace.subjects.of_run(run.id)}
        if not subjects.keys() >= data.outline.row_of.keys():
            raise BadInput(f"An image of run {run.name} has just been deleted. Write the dossier again.")
        if self._with_images:
            (self._folder / f"images/run-{run.number}").mkdir(parents=True)
        has_seeds = run.has_seeds  # which may look at the model's files
        details = {id: self._image(run.number, subjects[id].image, has_seeds) for id in data.ids.tolist()}
        images, people = list(labels.subject_rows(data.outline, details)), []
        if data.people:
            names = {each.id: {"name": _plain(each.name)} for each in self._workspace.subjects.names(run.id, True)}
            people = list(labels.subject_rows(data.people.outline, names))
        parts = list(filter(None, (data, data.people)))
        self._write_rows(f"{place}/{labels.IMAGES}", SubjectRow, images)
        self._write_rows(f"{place}/{labels.PEOPLE}", SubjectRow, people)
        self._write_rows(f"{place}/{labels.BY_MACHINE}", MachineRow, [r for p in parts for r in labels.machine_rows(p)])
        self._write_rows(f"{place}/{labels.BY_RATERS}", RaterRow, [r for p in parts for r in labels.rater_rows(p)])
        left_out = {name for name, _, _ in self._workspace.labels.left_out(run.id)}
        theirs = [label for label in _every_label(self._workspace, run) if label.rater in left_out] if left_out else []
        self._write_rows(f"{place}/{labels.LEFT_OUT}", RaterRow, theirs)
        return images

    def _write_rows(self, name: str, kind: type[NamedTuple], rows: Sequence[tuple[Any, ...]]) -> None:
        public = {cell: self._redactor.text(cell) for cell in {c for row in rows for c in row if isinstance(c, str)}}
        labels.write_rows(self._folder / name, kind, ([public.get(cell, cell) for cell in row] for row in rows))

    def _image(self, run: int, image: ImageRow, has_seeds: bool) -> dict[str, Any]:
        """The fields of an image's row that analysis does not read. Its copy is written, if images are wanted."""
        fields: dict[str, Any] = {
            "name": _plain(image.name),
            "sent": image.sent,
            "seed": image.seed if has_seeds else None,
        }
        content = self._workspace.files.content(image.file)
        try:
            copy, suffix = without_metadata(content, Path(image.file).suffix) if self._with_images else (b"", "")
        except OSError:
            content = b""
        if not content:
            self.lost.append(image.name)
            return fields
        fields["sha256"] = sha256(content)
        if self._with_images:
            fields["file"] = f"images/run-{run}/{image.position:06}{suffix}"
            fields["file_sha256"] = fields["sha256"] if copy == content else sha256(copy)
            (self._folder / fields["file"]).write_bytes(copy)
        return fields

    def write_samples(self, ids: Sequence[int]) -> None:
        for subject in self._workspace.subjects.get(ids):
            if not subject.image.refusal and (thumbnail := self._thumbnail(subject)):
                write_whole(self._folder / sample_file(subject.id), thumbnail)

    def _thumbnail(self, subject: Subject) -> bytes | None:
        with suppress(OSError):  # the report says that there is no image
            return without_metadata(self._workspace.files.thumbnail(subject.image.file, subject.box), ".jpg")[0]
        return None


def _plain(name: str) -> str:
    """A dataset may name an image by its full path on the computer that made it."""
    return last_part(name) if is_local(name) else name


def _stated_run(reporter: Reporter, strays: Sequence[str], redactor: Redactor) -> StatedRun:
    run, view = reporter.run, reporter.view
    facts = load_facts(reporter.workspace, run, view.data, reporter.study.name)
    texts = [prompt.text for prompt in view.data.prompts]
    return StatedRun(
        facts=_as_plain_data(facts, reporter, strays),
        design=reporter.judged().design,
        model=redactor.text(model_name(run.source)).replace(LOCAL, "") if run.source else None,
        settings=model_settings(facts.header) | dict(_run_settings(run)),
        known=view.known,
        sets={name: [texts[i] for i in members.nonzero()[0]] for name, members in view.prompts_in.items()},
        seconds=run.seconds / len(view.data.ids) if run.settings and run.seconds else None,
        catalogue=Catalogue.of(view.data),
    )


def _as_plain_data(facts: RunFacts, reporter: Reporter, strays: Sequence[str]) -> RunFacts:
    """With what the run's source would say of itself in place of the source, and with no name of a plug-in's method.

    Whoever verifies the dossier may have neither, and must come to the same sentences.
    """
    source, method = reporter.run.source, reporter.run.method
    noted = (
        [Noted(kind="source", text=text) for text in source.caveats(list(reporter.view.attributes))] if source else []
    )
    noted += [Noted(kind=each.kind, text=without_paths(each.text)) for each in facts.noted]
    noted += [Noted(kind="target", text=text) for text in strays]
    changes: dict[str, Any] = {"models": None}
    if method and not is_built_in(method):
        changes["method"] = f"plug-in {method.method}"
    return replace(facts, header=facts.header.model_copy(update=changes), noted=tuple(noted))


def _run_settings(run: RunRecord) -> Iterator[tuple[str, str]]:
    """How a run was drawn, beyond its model's settings."""
    if not (settings := run.settings):
        return
    yield from options_in_words(settings.method).items()
    if adapter := run.state.policy.adapter:
        yield "Rewriter", adapter
    if directions := directions_of(run):
        yield "Directions", ", ".join(sorted(directions))
    yield "Images a prompt", f"{'Up to ' if settings.stops_early else ''}{settings.n:,}"
    if settings.precision:
        yield "Stopped", f"Once the gap was known to within {exact_points(settings.precision)}"
    if settings.scope.languages and run.steered:
        yield "Other languages steered", ", ".join(settings.scope.languages)
    if settings.scope.groups and run.steered:
        yield "Groups steered", "yes"
    if run.state.baseline:
        yield "Baseline", f"Run {run.state.baseline}"
