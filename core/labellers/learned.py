"""The labeller that starts from the captions' scores and corrects them with people's labels."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.errors import BadInput, ReadsNoText
from evenhand.core.labellers.base import Labels
from evenhand.core.labellers.clip import Clip, Scores, View
from evenhand.core.perception.images import Images
from evenhand.core.perception.labels import NOBODY, UNCLEAR
from evenhand.core.perception.zero_shot import Presence
from evenhand.core.progress import Progress, Steps
from evenhand.core.targets.attributes import Attribute

_LABELS_PER_GROUP = 3


class Learned(Clip):
    """`encoder` may be any image encoder. One that reads no captions starts from nothing, and needs more labels.

    It has the track record of the captions that it starts from.
    """

    labeller: str = "learned"
    title = "Learned from your labels"
    learns = True

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        from evenhand.core.perception.probe import cross_fit

        taught = [a for a in attributes if set(images.answers.get(a.name, {}).values()) & set(a.names)]
        if not taught:
            raise BadInput("The learned labeller needs your labels first. Label some images by hand.")
        wanted = set(images.ids)
        view = yield from self.look(images.including([image for a in taught for image in images.answers[a.name]]))
        if not view:
            return {}
        labels: Labels = {}
        for attribute in taught:
            yield Progress("Learning from your labels")
            truths = _truths(view, attribute, images)
            if not (start := self._start(images, view, attribute, truths)):
                continue
            # The last class is "no group". The detector has the last word on whether anybody is there.
            visible = start.presence.visible[:, None]
            chances = cross_fit(
                np.c_[start.chances * visible, 1 - visible],
                start.evidence,
                view.embeddings(attribute),
                np.where(start.presence.absent == "", truths, -1),
            )
            presence = Presence(start.presence.absent, np.where(start.presence.absent == "", 1 - chances[:, -1], 0))
            in_groups = chances[:, :-1] / chances[:, :-1].sum(axis=1, keepdims=True)
            found = self.labels(view, attribute, in_groups, presence)
            labels[attribute.name] = {image: label for image, label in found.items() if image in wanted}
        if not labels:
            raise BadInput(
                f"'{self.encoder}' reads no captions, so the learned labeller needs your labels first: at least "
                f"{_LABELS_PER_GROUP} for each of two groups."
            )
        return labels

    def presence(self, images: Images, wholes: np.ndarray) -> Presence:
        try:
            return super().presence(images, wholes)
        except ReadsNoText:
            return Presence.everywhere(len(wholes))

    def _start(self, images: Images, view: View, attribute: Attribute, truths: np.ndarray) -> Scores | None:
        """The captions' scores. Without captions: even chances, or None if there are too few labels to go on."""
        try:
            return self.scores(images, view, attribute)
        except ReadsNoText:
            count, groups = len(view.ids), len(attribute.groups)
            if sum((truths == group).sum() >= _LABELS_PER_GROUP for group in range(groups)) < 2:
                return None
            presence = view.presence_for(attribute)
            return Scores(np.full((count, groups), 1 / groups), np.zeros((count, 0)), presence)


def _truths(view: View, attribute: Attribute, images: Images) -> np.ndarray:
    """Each image's human label as a number: a group, then one for any exclusion, and -1 for none."""
    numbers = {name: i for i, name in enumerate(attribute.names)} | dict.fromkeys(
        (*NOBODY, UNCLEAR), len(attribute.groups)
    )
    answers = images.answers[attribute.name]
    return np.array([numbers.get(answers.get(image, ""), -1) for image in view.ids])
