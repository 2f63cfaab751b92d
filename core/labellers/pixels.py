"""The labeller that reads the practice models' drawings from their colours: a judge that is independent of CLIP."""

from collections.abc import Sequence
from typing import Self

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller, Labels
from evenhand.core.perception.images import Images
from evenhand.core.perception.labels import NO_PERSON, UNCLEAR, Label
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.progress import Steps
from evenhand.core.statistics.track_record import NO_GROUP, TrackRecord
from evenhand.core.targets.attributes import Attribute

_PSEUDO_COUNT = 10_000


class Pixels(Labeller):
    """Groups are matched by name, so it reads any attribute whose groups are things that the drawings show."""

    labeller: str = "pixels"
    title = "Pixels (practice models only)"

    def for_images(self, images: ImageKind) -> Self:
        if not images.practice:
            raise BadInput(
                "The pixels labeller reads only the practice models' drawings. Use clip or learned. For a service "
                "that draws with them, give --clip practice."
            )
        return self

    def track_record(self, attribute: Attribute, images: ImageKind) -> TrackRecord:
        counts = {label: {label: _PSEUDO_COUNT} for label in (*attribute.names, NO_GROUP)}
        return TrackRecord(measured_on="", counts=counts, same_model=True)  # not measured: it defines the truth there

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        seen = yield from images.each(read_pixels)
        return {a.name: {image: _label(a, *reading) for image, reading in seen.items()} for a in attributes}


def _label(attribute: Attribute, shown: set[str], outdoors: bool) -> Label:
    if outdoors and attribute.about_people:
        return Label(NO_PERSON, {})
    group = next((g.name for g in attribute.groups if shown & {g.key.lower(), g.name.lower()}), None)
    return Label(group, {group: 1.0}) if group else Label(UNCLEAR, {})
