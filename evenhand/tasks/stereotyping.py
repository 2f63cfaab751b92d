"""What the search for stereotypes needs done first, and the check of a finding by hand."""

from evenhand.core.perception.vocabulary import PLAIN, parse_vocabulary, shipped_vocabulary
from evenhand.core.progress import Steps
from evenhand.core.targets.attributes import Attribute, new_attribute
from evenhand.storage.records import RunRecord, StudyRecord
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.stereotypes import encoder_of
from evenhand.tasks.task import Task


class Embed(Task[None]):
    """Embed the images of a run and of its baseline, where no labeller has."""

    kind: str = "embed"
    study: int
    run: int

    @property
    def title(self) -> str:
        return "Look at the images"

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        run = workspace.runs.numbered(self.study, self.run)
        yield from stored_images(workspace, not_embedded(workspace, run)).embeddings(encoder_of(run))


def not_embedded(workspace: Workspace, run: RunRecord) -> list[int]:
    runs = [each for each in workspace.runs.of_study(run.study_id) if each.number in (run.number, run.state.baseline)]
    lacking = (
        row for each in runs for row in StoredImages(workspace).without_embedding(each.id, encoder_of(run)).items()
    )
    return [subject for subject, file in lacking if workspace.files.exists(file)]


def as_attribute(study: StudyRecord, concept: str) -> Attribute:
    """Whether an image shows a thing, as an attribute whose groups are yes and no."""
    known = parse_vocabulary(study.setup.vocabulary or shipped_vocabulary())
    found = next(
        (each for each in known if each.name.casefold() == concept.strip().casefold()), parse_vocabulary(concept)[0]
    )
    attribute = new_attribute(found.name).with_group("yes", found.name, [found.caption])
    attribute = attribute.with_group(
        "no", found.opposite or f"not {found.name}", [found.against] if found.against else PLAIN
    )
    return attribute.model_copy(update={"question": f"Does this show a person {found.name}?"})
