"""Search a stored run for stereotypes, with the embeddings that it has."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from evenhand.analysis.caveats import Noted
from evenhand.analysis.stereotypes import Baseline, Scored, score, search, searchable
from evenhand.analysis.view import RunView
from evenhand.core.errors import BadInput
from evenhand.core.perception import vocabulary
from evenhand.core.perception.vocabulary import Concept
from evenhand.core.runtime.names import PRACTICE, SIGLIP
from evenhand.render.stereotypes import Difference, Stereotypes
from evenhand.render.wording import spaced
from evenhand.storage.records import RunRecord
from evenhand.storage.stored_images import stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import embeddings_version, load_embeddings, load_seeds
from evenhand.tasks.reports.reporter import Reporter


@dataclass(frozen=True)
class Embedded:
    """A run with its labels, and one encoder's embeddings as they are at this `version`."""

    workspace: Workspace
    run: RunRecord
    view: RunView
    encoder: str
    version: int

    @classmethod
    def of(cls, reporter: Reporter, encoder: str) -> "Embedded":
        version = embeddings_version(reporter.workspace, reporter.view.data, encoder)
        return cls(reporter.workspace, reporter.run, reporter.view, encoder, version)

    def scored(self, attribute: str, concepts: Sequence[Concept]) -> Scored:
        """Raises BadInput if no image has both a group and an embedding."""
        embeddings = load_embeddings(self.workspace, self.view.data, self.encoder)
        if not len(searchable(self.view, attribute, embeddings)):
            raise BadInput(
                f"No image of run {self.run.name} is labelled for {spaced(attribute)}. Label it by machine first."
            )
        captions = vocabulary.caption_vectors(stored_images(self.workspace, []), self.encoder, concepts)
        return score(self.view, attribute, embeddings, concepts, captions, self.encoder)


def find_stereotypes(reporter: Reporter, attribute: str, encoder: str, text: str | None = None) -> Stereotypes:
    """Search a run, beside its baseline if that has been labelled.

    `text` is the vocabulary: by default the study's, or else the shipped one.
    """
    text = text or reporter.study.setup.vocabulary or vocabulary.shipped_vocabulary()
    attribute, earlier = reporter.view.attribute(attribute).name, reporter.earlier()
    baseline = Embedded.of(earlier, encoder) if earlier and earlier.view.data.labellers else None
    arguments = reporter.study.name, Embedded.of(reporter, encoder), baseline, attribute, text
    return reporter.workspace.cache.call(("stereotypes", reporter.run.id, attribute, encoder), _search, *arguments)


def _search(study: str, own: Embedded, before: Embedded | None, attribute: str, text: str) -> Stereotypes:
    concepts, baseline = vocabulary.parse_vocabulary(text), None
    scored = own.scored(attribute, concepts)
    if before:
        seeds = (load_seeds(each.workspace, each.run, each.view.data) for each in (before, own))
        baseline = Baseline(before.scored(attribute, concepts), *seeds)
    found = search(scored, attribute, concepts, baseline)
    of_source = [Noted(kind="source", text=text) for text in own.run.source.caveats([])] if own.run.source else []
    return Stereotypes.of(found.model_copy(update={"caveats": [*of_source, *found.caveats]}), study, own.run.number)


def encoder_of(run: RunRecord) -> str:
    """That of its latest labeller by captions, since those embeddings are stored, or else its model's, or SigLIP.

    The practice CLIP is passed over: it knows only the words of the drawings, and would report noise.
    """
    labellers = (each.labeller for each in reversed(run.state.labellings.values()) if not each.labeller.learns)
    encoders = [*(getattr(each, "encoder", None) for each in labellers), run.source.clip if run.source else None]
    return next((encoder for encoder in encoders if encoder and encoder != PRACTICE), SIGLIP)


def strongest(reporter: Reporter, most: int = 3) -> list[Difference] | None:
    """For a report, from the embeddings that are stored. None if there are none to search."""
    searches = []
    for name in reporter.view.attributes:
        with suppress(BadInput):
            searches.append(find_stereotypes(reporter, name, encoder_of(reporter.run)))
    found = [difference for each in searches for difference in (*each.differences, *each.steering)]
    return sorted(found, key=lambda difference: difference.place)[:most] if searches else None
