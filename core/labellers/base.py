"""What a labeller is."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlencode

from pydantic import BeforeValidator, SerializeAsAny

from evenhand.core.estimation.track_record import TrackRecord
from evenhand.core.perception.images import Images
from evenhand.core.perception.labels import Label
from evenhand.core.progress import Working
from evenhand.core.record import Record
from evenhand.core.registry import Registry
from evenhand.core.targets.attributes import Attribute

Labels = dict[str, dict[int, Label]]  # by attribute, then image
LABELLERS: Registry["Labeller"] = Registry("labeller", "evenhand.core.labellers")


@dataclass(frozen=True)
class ImageKind:
    """What a labeller is told about a run's images: whether the practice models drew them, and their usual encoder."""

    practice: bool
    encoder: str


class Labeller(Record):
    """Gives labels and scores for the attributes asked for. A subclass's fields are its options.

    A subclass registers itself under the default of its field `labeller`, which is its kind. One that `learns` from
    people's labels is given all of a study's images at once, and labels them all afresh each time.
    """

    labeller: str
    title: ClassVar[str]
    learns: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        LABELLERS.register(cls.model_fields["labeller"].default, cls)

    @property
    def id(self) -> str:
        """The kind, the model, and the options that differ from their defaults. Labels are stored under it."""
        options = self.model_dump(mode="json", exclude_defaults=True, exclude={"labeller"})
        model = options.pop("encoder", None)
        return (
            self.labeller + (f":{model}" if model else "") + (f"?{urlencode(sorted(options.items()))}" * bool(options))
        )

    def for_images(self, images: ImageKind) -> Self:
        """This labeller with its open options filled in. Raises BadInput if it cannot be used on such images."""
        return self

    def track_record(self, attribute: Attribute, images: ImageKind) -> TrackRecord | None:
        """Its measured errors, if they hold for this attribute as it is now defined, on such images."""
        return None

    @abstractmethod
    def label(self, images: Images, attributes: Sequence[Attribute]) -> Working[Labels]:
        """Leave out an attribute that it cannot judge, and an image whose file cannot be read."""


def make_labeller(kind: str, **options: Any) -> Labeller:
    """The labeller of this kind. Options that are None, and so were not given, are left at their defaults."""
    return LABELLERS.named(kind)(**{name: value for name, value in options.items() if value is not None})


def _parsed(value: Any) -> Any:
    return LABELLERS.named(value.get("labeller", "")).model_validate(value) if isinstance(value, dict) else value


AnyLabeller = Annotated[SerializeAsAny[Labeller], BeforeValidator(_parsed)]
