"""The people who label a study, and how they are invited."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from evenhand.api.backend import Backend, user_errors
from evenhand.api.run import Run
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.files import write_whole
from evenhand.core.text import counted
from evenhand.storage.raters import RaterRow
from evenhand.storage.records import Setup
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.by_hand import own_name
from evenhand.tasks.labelling.invitations import Deck, deal
from evenhand.tasks.labelling.queue import LabelQueue

RATER_PORT = 8960
ADDRESS_FILE = "rater-address"  # in the workspace: where its links were last served
# Fewer are hardly worth a rater's while. Beyond the most, it pays to deal again, to the prompts that are still open.
_FEWEST_IMAGES, _MOST_IMAGES = 30, 100


@user_errors
class Rater:
    """Someone who has labelled a study's images, or has been invited to.

    Attributes:
        id: Their number in the workspace, which outlasts renaming.
        name: What they are called.
        labels: How many they have given.
    """

    def __init__(self, backend: Backend, study_id: int, stored: RaterRow) -> None:
        self._workspace, self._raters, self._study_id = backend.workspace, backend.workspace.raters, study_id
        self.id, self.name, self.labels = stored.id, stored.name, stored.labels

    def __repr__(self) -> str:
        return f"<Rater {self.name!r}: {self.labels:,} labels>"

    @property
    def _stored(self) -> RaterRow | None:
        return next((rater for rater in self._raters.of_study(self._study_id) if rater.id == self.id), None)

    def revoke(self) -> int:
        """End every link of theirs at once, and return how many there were. Their labels stay."""
        return self._workspace.invitations.revoke(self.id)

    def leave_out(self, reason: str) -> None:
        """Have none of their labels count. The labels are kept, and each report that lacks them gives the `reason`."""
        if not limits.name_key(reason):
            raise BadInput(f"Give a reason for leaving out {self.name}. Reports will state it.")
        limits.at_most(len(reason), limits.REASON_CHARACTERS, "characters in the reason")
        self._raters.leave_out(self.id, " ".join(filter(str.isprintable, reason.split())))

    def take_back(self) -> None:
        """Have their labels count again, after `leave_out`."""
        self._raters.leave_out(self.id, None)

    def rename(self, name: str) -> None:
        """Change the name. If another rater has it the two become one, unless any of their answers differ."""
        old = stored.name if (stored := self._stored) else None
        self.id = self._raters.rename(self._study_id, self.id, name)
        self.name = self._raters.spelling(self._study_id, name)

        def with_their_table(setup: Setup) -> dict[str, object]:
            """So that their table, imported again, is still theirs."""
            places = {self.name if rater == old else rater: place for rater, place in setup.label_places.items()}
            return {"label_places": places} if old in setup.label_places else {}

        self._workspace.studies.change_setup(self._study_id, with_their_table)

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        labels = stored.labels if (stored := self._stored) else 0
        said = f"This deletes the {counted(labels, 'label')} that {self.name} has given in this study."
        if any(name == self.name for name, _, _ in self._workspace.invitations.asked(self._study_id)):
            said += " Their links stop working, and the answers to their packets can no longer be imported."
        return said

    def delete(self) -> None:
        """Delete every label of theirs in the study, with their links and packets."""
        self._raters.delete(self.id)


@dataclass(frozen=True)
class Invitation:
    """A blind sample that has been dealt to a rater.

    Attributes:
        rater: Their name, as the study has it.
        images: How many pictures it shows, about which it asks so many `questions`.
        link: The address to send them, unless it is a packet. It is not stored, so it cannot be shown again.
        packet: The file to send them, unless it is a link.
    """

    rater: str
    images: int
    questions: int
    link: str | None = None
    packet: Path | None = None

    @property
    def notes(self) -> list[str]:
        """What it holds, and what to do with it."""
        holds = f"It asks {self.rater} {counted(self.questions, 'question')} about {counted(self.images, 'image')}."
        if not self.link:
            return [f"{holds} They open it in a browser, and send back the file that it saves. Import that as labels."]
        notes = [f"{holds} It is shown only now, and works while `evenhand serve` runs."]
        if urlsplit(self.link).hostname in ("127.0.0.1", "localhost", "::1"):
            notes.append(
                "It opens only on this computer. To let other devices open links, but not the dashboard, start it with "
                "`evenhand serve --rater-host 0.0.0.0` and invite again. Or send a packet."
            )
        return notes


def invite(
    workspace: Workspace,
    study_id: int,
    name: str,
    runs: Sequence[Run],
    n: int | None,
    attributes: Sequence[str],
    whole_images: bool,
    packet: Path | None,
) -> Invitation:
    """See `Study.invite`."""
    rater = workspace.raters.spelling(study_id, own_name(name))
    if any(each.name == rater and each.left_out for each in workspace.raters.of_study(study_id)):
        raise BadInput(f"{rater} is left out, so new labels of theirs would not count. Take them back first.")
    if n is not None and n < 1:
        raise BadInput("Ask for at least one image.")
    if packet and packet.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"A packet is a web page, so its name must end in .html, which {packet.name} does not.")
    address = None if packet else rater_address(workspace)
    of_run = {run: _queues(run, rater, attributes, whole_images) for run in runs}
    room = max(1, limits.IMAGES_PER_INVITATION // len(runs))
    sizes = {run._id: n or min(room, _images_needed(run, queues)) for run, queues in of_run.items()}
    limits.at_most(sum(sizes.values()), limits.IMAGES_PER_INVITATION, "images for one invitation")
    if not (cards := deal([queue for queues in of_run.values() for queue in queues], sizes)):
        raise BadInput(f"There is no image left for {rater} to label blind, or the images' files are missing.")
    images = len({card.subject for card in cards})
    if packet:
        code = secrets.token_hex(16)
        write_whole(packet, Deck(workspace, study_id, rater, cards).page(code))
        workspace.invitations.add(study_id, rater, cards, packet=code)
        return Invitation(rater, images, len(cards), packet=packet)
    token = secrets.token_hex(16)  # a chat program would take an _ or a final - for its own
    workspace.invitations.add(study_id, rater, cards, token=token)
    return Invitation(rater, images, len(cards), link=f"{address}/rate/{token}")


def _queues(run: Run, rater: str, attributes: Sequence[str], whole_images: bool) -> list[LabelQueue]:
    if run.status == "running":
        raise BadInput(f"Run {run.name} is still being drawn, and a sample now would miss the rest. Wait for it.")
    has_people = not whole_images and run._has_people
    names = attributes or list(run.targets.attributes) or list(run.attributes)[:1]
    known = {queue.attribute.name: queue.attribute for queue in (run.label_queue(name, rater) for name in names)}
    return [run.label_queue(name, rater, "blind", has_people and each.about_people) for name, each in known.items()]


def _images_needed(run: Run, queues: Sequence[LabelQueue]) -> int:
    """About as many as would settle a run's verdicts, and at least as many as it waits for."""
    to_settle = min(_MOST_IMAGES, max(queue.progress().more for queue in queues))
    return max(_FEWEST_IMAGES, to_settle, *run.labels_awaited.values())


def rater_address(workspace: Workspace) -> str:
    """What links begin with: EVENHAND_RATER_URL, or else where the workspace was last served to raters."""
    if public := os.environ.get("EVENHAND_RATER_URL", "").strip():
        if not public.startswith(("http://", "https://")):
            raise BadInput("EVENHAND_RATER_URL must begin with https:// or http://.")
        return public.rstrip("/")
    file = workspace.home / ADDRESS_FILE
    return file.read_text(encoding="utf-8") if file.exists() else f"http://127.0.0.1:{RATER_PORT}"
