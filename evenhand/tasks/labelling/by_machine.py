"""Label runs by machine, and store the labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, ImageKind, Labeller, Labels
from evenhand.core.labellers.clip import NO_DETECTOR
from evenhand.core.perception.labels import UNCLEAR, Label, majority
from evenhand.core.practice.pixels import is_drawing
from evenhand.core.progress import Steps, as_part, chunks
from evenhand.core.runtime.names import DETR, PRACTICE, SIGLIP
from evenhand.core.targets.attributes import Attribute
from evenhand.core.text import counted
from evenhand.storage.records import Labelling, RunRecord, StudyRecord
from evenhand.storage.setups import attributes_of
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.people import find_people
from evenhand.tasks.task import Cost, Task

_IMAGES_AT_ONCE = 5000
_GLANCED_AT = 12


class LabelStudy(Task[None]):
    """Label every image of a study, or of one run, again. Runs that the labeller cannot be used on are passed over."""

    kind: str = "label"
    study: int
    labeller: AnyLabeller
    run: int | None = None
    everyone: bool | None = None

    @property
    def title(self) -> str:
        return "Label the images"

    def cost(self, workspace: Workspace) -> Cost:
        labellers = [self.labeller.for_images(kind) for kind in self._runs_by_kind(workspace)]
        return Cost(downloads=list(dict.fromkeys(needed for each in labellers for needed in each.downloads())))

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        for runs in self._runs_by_kind(workspace).values():
            for run in runs if self.everyone is not None else ():
                workspace.runs.record(run, everyone=self.everyone)
            yield from label_runs(workspace, runs, self.labeller)

    def _runs_by_kind(self, workspace: Workspace) -> dict[ImageKind, list[RunRecord]]:
        chosen, alike, refusals = workspace.runs.numbered(self.study, self.run), defaultdict(list), []
        for run in [chosen] if self.run else workspace.runs.of_study(self.study):
            kind = image_kind(workspace, run)
            try:
                self.labeller.for_images(kind)
                alike[kind].append(run)
            except BadInput as refusal:
                refusals.append(refusal)
        if not alike:
            raise refusals[0]
        return alike


def image_kind(workspace: Workspace, run: RunRecord) -> ImageKind:
    """Imported images take the study's encoder, but the practice CLIP only if they are the practice models' own."""
    if run.number < 0:
        return image_kind(workspace, workspace.runs.numbered(run.study_id, -run.number))
    if run.source:
        return ImageKind.drawn_by(run.source)
    ids = [row.id for row in workspace.images.columns(run.id, "id", "blocked") if not row.blocked]
    glanced_at = StoredImages(workspace).open(ids[:: max(1, len(ids) // _GLANCED_AT)]).values()
    practice = sum(map(is_drawing, glanced_at)) > 0.8 * len(glanced_at)
    source = workspace.studies.get(run.study_id).setup.source
    encoder = source.clip if source else SIGLIP
    return ImageKind(practice, SIGLIP if encoder == PRACTICE and not practice else encoder)


def label_runs(
    workspace: Workspace, runs: Sequence[RunRecord], labeller: Labeller, only_new: bool = False
) -> Steps[None]:
    """Label runs whose images are of one kind. With `only_new`, images keep the labels that this labeller gave them.

    Attributes outside the target are labelled too: it costs next to nothing, and shows a method's side effects.
    """
    kind = image_kind(workspace, runs[0])
    labeller, people = labeller.for_images(kind), []
    attributes = labeller.judges(attributes_of(workspace.studies.get(runs[0].study_id), runs))
    detector = PRACTICE if kind.practice else getattr(labeller, "detector", DETR)
    for run in runs if detector != NO_DETECTOR else ():
        if found := (yield from find_people(workspace, run, detector)):
            people.append(found)
    yield from _label(workspace, runs, labeller, kind, attributes, only_new)
    if people and (about_people := [attribute for attribute in attributes if attribute.about_people]):
        yield from _label(workspace, people, labeller, kind, about_people, only_new)


def _label(
    workspace: Workspace,
    runs: Sequence[RunRecord],
    labeller: Labeller,
    kind: ImageKind,
    attributes: Sequence[Attribute],
    only_new: bool,
) -> Steps[None]:
    study = workspace.studies.get(runs[0].study_id)
    only_new = only_new and not labeller.learns and all(_is_current(workspace, r, labeller, attributes) for r in runs)
    rows = [
        row
        for run in runs
        for row in (
            workspace.labels.without_label(run.id, labeller.id, attributes[-1].name)
            if only_new
            else workspace.images.columns(run.id, "id", "name", "file")
        )
    ]
    missed = {
        row.id for run in runs if run.number < 0 for row in workspace.images.of_run(run.id) if not row.steering["box"]
    }
    rows = [row for row in rows if row.id not in missed]  # only a rater knows who in the image is meant
    ids, answers = [row.id for row in rows], _answers(workspace, study) if labeller.learns else {}
    labelled, readable = set[str](), set[int]()
    for done, chunk in chunks(ids, max(len(ids), 1) if labeller.learns else _IMAGES_AT_ONCE):
        images = replace(stored_images(workspace, chunk), answers=answers)
        labels = yield from as_part(labeller.label_in_present_names(images, attributes), done, len(ids))
        _save(workspace, labeller, chunk, labels)
        labelled.update(labels)
        readable.update(*labels.values())
    for run in runs:
        _record(workspace, run, labeller, kind, [a for a in attributes if a.name in labelled])
        if not only_new:
            lost = [row.name for row in rows if row.id not in readable and run.folder in row.file]
            workspace.runs.note(run, "missing", _missing(lost))


def _is_current(workspace: Workspace, run: RunRecord, labeller: Labeller, attributes: Sequence[Attribute]) -> bool:
    earlier = workspace.runs.get(run.id).state.labellings.get(labeller.id)
    return earlier is not None and all(earlier.definitions.get(a.name) == a.definition for a in attributes)


def _answers(workspace: Workspace, study: StudyRecord) -> dict[str, dict[int, str]]:
    """The raters' majority for each attribute and image, over the whole study."""
    given: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run in workspace.with_people(workspace.runs.of_study(study.id)):
        for row in workspace.labels.human(run.id):
            given[row.attribute][row.image_id].append(row.value)
    return {name: {image: majority(values) for image, values in by_image.items()} for name, by_image in given.items()}


def _save(workspace: Workspace, labeller: Labeller, ids: Sequence[int], labels: Labels) -> None:
    """An image that could not be read is unclear."""
    unread = Label(UNCLEAR, {})
    rows = [(image, attribute, *by_image.get(image, unread)) for image in ids for attribute, by_image in labels.items()]
    workspace.labels.save_machine(labeller.id, rows)


def _record(
    workspace: Workspace, run: RunRecord, labeller: Labeller, kind: ImageKind, labelled: list[Attribute]
) -> None:
    """Keep with the run what the labeller was told and how it had been measured, and make it the latest."""
    labellings = dict(workspace.runs.get(run.id).state.labellings)
    earlier = labellings.pop(labeller.id, Labelling(labeller=labeller))
    labellings[labeller.id] = Labelling(
        labeller=labeller,
        definitions=earlier.definitions | {a.name: a.definition for a in labelled},
        records=earlier.records | {a.name: labeller.record_in_present_names(a, kind) for a in labelled},
    )
    workspace.runs.record(run, labellings=labellings)


def _missing(names: list[str]) -> str | None:
    if not names:
        return None
    return (
        f"Missing or damaged, and counted as unclear: {counted(len(names), 'image file')}, "
        f"such as {', '.join(names[:5])}. "
        "Make generated images again (`evenhand remake`, or under Runs) "
        "or import the others again, then label again."
    )
