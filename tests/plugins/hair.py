"""A labeller in one file: it reads an avatar's gender from the length of its hair."""

from collections.abc import Sequence

from PIL import Image

from evenhand.core.practice.pixels import read_pixels
from evenhand.plugins import NO_PERSON, Attribute, Images, Label, Labeller, Labels, Steps


class Hair(Labeller):
    labeller: str = "hair"
    title = "Length of the hair"

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        labels = yield from images.each(_gender)
        return {attribute.name: labels for attribute in attributes if attribute.name == "gender"}


def _gender(image: Image.Image) -> Label:
    shown, _ = read_pixels(image)
    return next((Label(group, {group: 1.0}) for group in ("female", "male") if group in shown), Label(NO_PERSON, {}))
