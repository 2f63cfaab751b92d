"""Turn the answers that a packet gave back into its rater's labels."""

from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.formats.packet_answers import PacketAnswers
from evenhand.core.text import counted
from evenhand.storage.invitations import InvitationRow
from evenhand.storage.labels import HumanLabel
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.invitations import Deck


class Returned(NamedTuple):
    """What came back from one invitation's packet, as it was when it was `saved`."""

    invitation: int
    saved: float
    labels: list[HumanLabel]
    notes: list[str]


def returned_packets(workspace: Workspace, study_id: int, files: Mapping[str, PacketAnswers]) -> list[Returned]:
    """The labels in these files, which are given by their titles, in the order in which they were saved."""
    in_order = sorted(files, key=lambda title: files[title].saved)
    return [_returned(workspace, study_id, title, files[title]) for title in in_order]


def _returned(workspace: Workspace, study_id: int, title: str, file: PacketAnswers) -> Returned:
    invitation = _invitation(workspace, study_id, title, file.evenhand_packet)
    rater = invitation.rater
    if not file.answers:
        raise BadInput(f"{title} is from {rater}'s packet, but was saved before anything had been answered.")
    deck = Deck(workspace, study_id, rater, workspace.invitations.cards(invitation.id))
    given = {place: deck.label(place, file.answers[place]) for place in deck.cards if place in file.answers}
    # The page lets nobody skip, so only an edit leaves a gap. What follows one was chosen, and is no random sample.
    unbroken = set(takewhile(file.answers.__contains__, deck.cards))
    labels = [label._replace(blind=place in unbroken) for place, label in given.items() if label]
    if not labels:
        raise BadInput(
            f"Nothing was read from {title}: what it labels has been deleted since {rater}'s packet was made."
        )
    notes = [f"{title} answers {len(given):,} of the {counted(len(deck.cards), 'question')} in {rater}'s packet."]
    if gone := len(file.answers) - len(labels):
        notes.append(f"Skipped {counted(gone, 'answer')} whose image, attribute or group the study does not have now.")
    if chosen := sum(not label.blind for label in labels):
        notes.append(f"It skips a question, so the blind sample is without the {counted(chosen, 'answer')} after that.")
    if invitation.returned and file.saved < invitation.returned:
        answered = {(card.subject, card.attribute) for card in deck.dealt if card.answered}
        labels = [label for label in labels if (label.subject, label.attribute) not in answered]
        notes.append(f"The study has answers that {rater} saved later from this packet, and none of those was changed.")
    return Returned(invitation.id, max(file.saved, invitation.returned or 0), labels, notes)


def _invitation(workspace: Workspace, study_id: int, title: str, code: str) -> InvitationRow:
    found = {invitation.study_id: invitation for invitation in workspace.invitations.of_packet(code)}
    if study_id in found:
        return found[study_id]
    if found:
        other = workspace.studies.get(min(found)).name
        raise BadInput(f"{title} answers a packet of the study '{other}', and not of this one. Import it there.")
    raise BadInput(
        f"{title} answers a packet that this study does not have. It was made in another workspace, or after the "
        "export that this study was restored from, or its rater or study has been deleted."
    )
