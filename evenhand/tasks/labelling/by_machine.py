"""Label runs by machine, and store the labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, ImageKind, Labeller
from evenhand.core.labellers.clip import NO_DETECTOR
from evenhand.core.perception.labels import UNCLEAR, Label, majority
from evenhand.core.practice.pixels import is_drawing
from evenhand.core.progress import Steps, as_part, chunks
from evenhand.core.runtime.names import DETR, PRACTICE, SIGLIP
from evenhand.core.targets.attributes import Attribute, merged
from evenhand.core.text import counted
from evenhand.storage.records import Labelling, RunRecord, RunState
from evenhand.storage.setups import attributes_of
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.people import find_people
from evenhand.tasks.task import Cost, PaidLabels, Task

_IMAGES_AT_ONCE = 5000
_GLANCED_AT = 12
_UNREAD = Label(UNCLEAR, {})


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
        by_kind = self._runs_by_kind(workspace)
        downloads = dict.fromkeys(needed for kind in by_kind for needed in self.labeller.for_images(kind).downloads())
        return Cost(
            downloads=list(downloads),
            labelled=sum(workspace.images.counts(run.id)[0] for runs in by_kind.values() for run in runs),
            paid_labels=paid_labels(workspace, self.study, [self.labeller]),
        )

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        for runs in self._runs_by_kind(workspace).values():
            if self.everyone is not None:
                for run in runs:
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


def paid_labels(
    workspace: Workspace, study_id: int, labellers: Iterable[Labeller | None], more: Iterable[Attribute] = ()
) -> PaidLabels | None:
    """What these labellers would ask of services about each of a study's images. `more` are a new run's attributes."""
    paid = {each.id: (each, each.service.paid_to) for each in labellers if each and each.service}
    if not paid:
        return None
    own = attributes_of(workspace.studies.get(study_id), workspace.runs.of_study(study_id))
    attributes = list(merged([*own, *more]).values())
    services = " and ".join(dict.fromkeys(str(paid_to) for _, paid_to in paid.values()))
    return PaidLabels(services, sum(len(labeller.judges(attributes)) for labeller, _ in paid.values()))


def image_kind(workspace: Workspace, run: RunRecord) -> ImageKind:
    """Imported images take the study's encoder, but the practice CLIP only if they are the practice models' own."""
    if run.source:
        return ImageKind.drawn_by(run.source)
    ids = workspace.subjects.not_blocked(run.id)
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
    labeller = labeller.for_images(kind)
    attributes = labeller.judges(attributes_of(workspace.studies.get(runs[0].study_id), runs))
    if (detector := PRACTICE if kind.practice else getattr(labeller, "detector", DETR)) != NO_DETECTOR:
        for run in runs:
            yield from find_people(workspace, run, detector, again=not only_new)
    only_new = only_new and not labeller.learns and all(_is_current(workspace, r, labeller, attributes) for r in runs)
    of_people = [attribute for attribute in attributes if attribute.about_people]
    labelled, unreadable = yield from _label(workspace, runs, False, labeller, attributes, only_new)
    if of_people:
        yield from _label(workspace, runs, True, labeller, of_people, only_new)
    lost = workspace.subjects.get(unreadable)
    for run in runs:
        _record(workspace, run, labeller, kind, [attribute for attribute in attributes if attribute.name in labelled])
        if not only_new:
            workspace.runs.note(run, "missing", _missing([each.name for each in lost if each.image.run_id == run.id]))


def _label(
    workspace: Workspace,
    runs: Sequence[RunRecord],
    people: bool,
    labeller: Labeller,
    attributes: Sequence[Attribute],
    only_new: bool,
) -> Steps[tuple[set[str], list[int]]]:
    """Label the runs' main subjects, or their `people`. One whose image cannot be read is unclear.

    Returns the names of the attributes that were labelled, and the ids of such subjects.
    """
    lacking = (labeller.id, attributes[-1].name) if only_new else None
    ids = [subject for run in runs for subject in workspace.labels.for_a_labeller(run.id, people, lacking)]
    answers = _answers(workspace, runs[0].study_id) if labeller.learns and ids else {}
    labelled, readable = set[str](), set[int]()
    for done, chunk in chunks(ids, max(len(ids), 1) if labeller.learns else _IMAGES_AT_ONCE):
        images = replace(stored_images(workspace, chunk), answers=answers)
        labels = yield from as_part(labeller.label_in_present_names(images, attributes), done, len(ids))
        every = {name: {subject: own.get(subject, _UNREAD) for subject in chunk} for name, own in labels.items()}
        workspace.labels.save_machine(labeller.id, every)
        labelled.update(labels)
        readable.update(*labels.values())
    return labelled, [subject for subject in ids if subject not in readable]


def _is_current(workspace: Workspace, run: RunRecord, labeller: Labeller, attributes: Sequence[Attribute]) -> bool:
    earlier = workspace.runs.get(run.id).state.labellings.get(labeller.id)
    if earlier is None or earlier.revision != labeller.revision:
        return False
    return all(earlier.definitions.get(a.name) == a.definition for a in attributes)


def _answers(workspace: Workspace, study_id: int) -> dict[str, dict[int, str]]:
    """The raters' majority for each attribute and subject, over the whole study."""
    given: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label in workspace.labels.human_of_study(study_id):
        given[label.attribute][label.subject].append(label.value)
    return {name: {subject: majority(values) for subject, values in own.items()} for name, own in given.items()}


def _record(
    workspace: Workspace, run: RunRecord, labeller: Labeller, kind: ImageKind, labelled: list[Attribute]
) -> None:
    """Keep with the run what the labeller was told and how it had been measured, and make it the latest."""
    definitions = {attribute.name: attribute.definition for attribute in labelled}
    records = {attribute.name: labeller.record_in_present_names(attribute, kind) for attribute in labelled}

    def recorded(state: RunState) -> dict[str, object]:
        labellings = dict(state.labellings)
        earlier = labellings.pop(labeller.id, Labelling(labeller=labeller))
        labellings[labeller.id] = Labelling(
            labeller=labeller,
            definitions=earlier.definitions | definitions,
            records=earlier.records | records,
            revision=labeller.revision,
        )
        return {"labellings": labellings}

    workspace.runs.change_state(run.id, recorded)


def _missing(names: list[str]) -> str | None:
    if not names:
        return None
    return (
        f"Missing or damaged, and counted as unclear: {counted(len(names), 'image file')}, "
        f"such as {', '.join(names[:5])}. "
        "Make generated images again (`evenhand remake`, or under Runs) "
        "or import the others again, then label again."
    )
