"""Which labeller a study uses when none is named."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.targets.attributes import Attribute
from evenhand.storage.records import Setup


def usual_labeller(setup: Setup, kinds: Sequence[ImageKind], attributes: Sequence[Attribute]) -> Labeller:
    """Return the study's labeller if it can label these attributes on such images unaided, or else the default."""
    if not (own := setup.labeller) or own.learns or len(own.judges(attributes)) < len(attributes):
        return Clip()
    try:
        for kind in kinds:
            own.for_images(kind)
    except BadInput:
        return Clip()
    return own
