"""Deal a blind sample to an invited rater, and take their answers. Nothing else of a study passes through here."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import Attribute
from evenhand.render.pictures import boxed
from evenhand.render.raters import BlindCard, answers_for, rating_page
from evenhand.storage.invitations import CardRow
from evenhand.storage.labels import HumanLabel
from evenhand.storage.setups import known_attributes
from evenhand.storage.subjects import Subject
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.queue import LabelQueue
from evenhand.tasks.reports.pictures import with_boxes

_SIDE = 640
_CARDS_BEFORE_THE_QUESTION_CHANGES = 20


class StaleCard(BadInput):
    """A rater's page is out of date. Unlike other messages, this one names nothing, so the rater may read it."""


def deal(queues: Sequence[LabelQueue], sizes: Mapping[int, int]) -> list[CardRow]:
    """Cards from the front of these blind queues, with so many from each as `sizes` gives for its run's id.

    Each queue keeps its order, so the cards are a valid sample wherever the rater stops. Runs are mixed at random, so
    that no card's place says which run it is from.
    """
    chance = random.SystemRandom()
    turns = {run: sorted(chance.random() for _ in range(size)) for run, size in sizes.items()}
    by_attribute: dict[str, list[tuple[float, int]]] = {}
    for queue in queues:
        subjects = queue.next_subjects(sizes[queue.run.id])
        ids = [subject.id for subject in subjects if queue.workspace.files.exists(subject.image.file)]
        by_attribute.setdefault(queue.attribute.name, []).extend(zip(turns[queue.run.id], ids, strict=False))
    return _in_stretches({name: [id for _, id in sorted(drawn)] for name, drawn in by_attribute.items()})


def _in_stretches(subjects: Mapping[str, list[int]]) -> list[CardRow]:
    """Attributes with the same subjects are asked together, image by image. Others take turns, a stretch at a time."""
    sequences = list(subjects.values())
    questions = [
        (i // _CARDS_BEFORE_THE_QUESTION_CHANGES, sequences.index(ids), i, rank, subject, name)
        for rank, (name, ids) in enumerate(subjects.items())
        for i, subject in enumerate(ids)
    ]
    return [CardRow(place, subject, name) for place, (*_, subject, name) in enumerate(sorted(questions))]


@dataclass
class Deck:
    """The cards that were `dealt` to one rater. A card is named by its place, and so no id ever reaches the rater."""

    workspace: Workspace
    study_id: int
    rater: str
    dealt: Sequence[CardRow]

    @cached_property
    def _attributes(self) -> dict[str, Attribute]:
        return known_attributes(self.workspace.studies.get(self.study_id), self.workspace.runs.of_study(self.study_id))

    @cached_property
    def cards(self) -> dict[int, CardRow]:
        """By place and in order, without those whose attribute has been deleted since."""
        return {card.place: card for card in self.dealt if card.attribute in self._attributes}

    def page(self, packet: str | None = None) -> str:
        """The rater's page. Given a packet's code, it holds every picture and needs no server."""
        found = self.workspace.subjects.get([card.subject for card in self.cards.values()])
        subjects = {subject.id: subject for subject in found}
        first_place = {card.subject: card.place for card in reversed(self.cards.values())}
        cards = [
            BlindCard(
                place=card.place,
                picture=first_place[card.subject],
                attribute=card.attribute,
                boxed=subjects[card.subject].is_a_person,
                answered=card.answered,
            )
            for card in self.cards.values()
            if card.subject in subjects
        ]
        asked = [self._attributes[name] for name in dict.fromkeys(card.attribute for card in cards)]
        if not packet:
            return rating_page(self.rater, cards, asked)
        pictures = {first_place[id]: self._picture(subject) for id, subject in subjects.items()}
        return rating_page(self.rater, cards, asked, {"code": packet, "pictures": pictures})

    def picture(self, place: int) -> str:
        """A card's picture as a data URI, or "" if it cannot be read."""
        subjects = self.workspace.subjects.get([self._card(place).subject])
        return self._picture(subjects[0]) if subjects else ""

    def _picture(self, subject: Subject) -> str:
        """It is encoded anew and at one size, so that neither a file's metadata nor its dimensions travel."""
        if subject.is_a_person:
            return with_boxes(self.workspace, subject, _SIDE)
        try:
            return boxed(self.workspace.files.open(subject.image.file, _SIDE), {}, _SIDE)
        except OSError:
            return ""

    def label(self, place: int, answer: str) -> HumanLabel | None:
        """The blind label that an answer from the page stands for. None if the card does not offer that answer."""
        card = self._card(place)
        attribute = self._attributes[card.attribute]
        value = group.name if (group := attribute.by_key(answer)) else answer
        is_offered = group or (answer in answers_for(attribute) and answer not in attribute.names)
        return HumanLabel(card.subject, card.attribute, self.rater, value, blind=True) if is_offered else None

    def answer(self, place: int, answer: str) -> None:
        """Store an answer that came by link. No card may be skipped, since that would bias the sample."""
        if not (label := self.label(place, answer)):
            raise StaleCard("That answer is no longer on offer. Reload this page.")
        if any(card.place < place and not card.answered for card in self.cards.values()):
            raise StaleCard("An earlier image has no answer yet. Reload this page.")
        self.workspace.labels.save_human(self.study_id, [label], "link")

    def undo(self, place: int) -> None:
        """Take back the answer to a card."""
        if (card := self._card(place)).answered:
            self.workspace.labels.remove_human(self.study_id, card.subject, card.attribute, self.rater)

    def _card(self, place: int) -> CardRow:
        if place not in self.cards:
            raise StaleCard("This image is no longer in your sample. Reload this page.")
        return self.cards[place]


def deck_of_link(workspace: Workspace, token: str) -> Deck | None:
    """What a link opens. None for one that was revoked, or never made."""
    if not (found := workspace.invitations.of_token(token)):
        return None
    return Deck(workspace, found.study_id, found.rater, workspace.invitations.cards(found.id))
