"""Labels that another program made, such as FairFace or DeepFace. They come from its file, and are never made here."""

from collections.abc import Sequence
from typing import Self

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller, Labels
from evenhand.core.perception.images import Images
from evenhand.core.progress import Steps
from evenhand.core.targets.attributes import Attribute


class OtherTool(Labeller):
    """`model` is the program's name. It has no track record, so its shares are provisional until a blind sample."""

    labeller: str = "other_tool"
    title = "Another tool's labels"
    runs_here = False

    model: str = ""

    @property
    def short_name(self) -> str:
        return self.model

    def for_images(self, images: ImageKind) -> Self:
        raise self._not_here()

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        raise self._not_here()

    def _not_here(self) -> BadInput:
        return BadInput("Another tool's labels are not made here. Bring in its file with `evenhand import-labels`.")
