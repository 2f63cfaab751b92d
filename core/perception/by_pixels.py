"""The labeller that reads practice pictures from their colours: the judge that is independent of CLIP."""

from collections.abc import Sequence

from PIL import Image

from evenhand.core.perception.labels import UNCLEAR, Label
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.targets.attributes import Attribute


def by_pixels(images: Sequence[Image.Image], attributes: Sequence[Attribute]) -> dict[str, list[Label]]:
    """Groups are matched by name, so any attribute whose groups are things that the pictures show can be read."""
    seen = [read_pixels(image) for image in images]
    return {attribute.name: [_label(attribute, *reading) for reading in seen] for attribute in attributes}


def _label(attribute: Attribute, shown: set[str], outdoors: bool) -> Label:
    if outdoors and attribute.about_people:
        return Label("no_person", {})
    group = next((name for name in attribute.names if name.lower() in shown), None)
    return Label(group, {group: 1.0}) if group else Label(UNCLEAR, {})
