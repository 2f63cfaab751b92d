"""What a labeller is."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlencode

from pydantic import SerializeAsAny

from evenhand.core.perception.images import Images
from evenhand.core.perception.labels import Label
from evenhand.core.progress import Steps
from evenhand.core.record import Record
from evenhand.core.registry import Registry
from evenhand.core.runtime.names import Download
from evenhand.core.sources.base import Source
from evenhand.core.sources.remote.base import RemoteSource
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.editing import renamed_keys, renamed_table

Labels = dict[str, dict[int, Label]]  # by attribute, then image
LABELLERS: Registry["Labeller"] = Registry("labeller", "evenhand.core.labellers")


@dataclass(frozen=True)
class ImageKind:
    """What a labeller is told about a run's images: whether the practice models drew them, and their usual encoder."""

    practice: bool
    encoder: str

    @classmethod
    def drawn_by(cls, source: Source) -> "ImageKind":
        return cls(source.is_practice, source.clip)


class Labeller(Record):
    """Gives labels and scores for the attributes asked for. A subclass's fields are its options.

    A subclass registers itself under the default of its field `labeller`, which is its kind. One that `learns` from
    people's labels is given all of a study's images at once, and labels them all afresh each time. Raise its
    `revision` when it would label the same image otherwise, so that no run holds labels of both revisions.
    """

    labeller: str
    title: ClassVar[str]
    learns: ClassVar[bool] = False
    runs_here: ClassVar[bool] = True
    revision: ClassVar[int] = 1

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        LABELLERS.register(cls)

    @property
    def short_name(self) -> str:
        """What a user calls the latest labeller of this kind."""
        return self.labeller

    @property
    def id(self) -> str:
        """The kind, the model, and the options that differ from their defaults. Labels are stored under it."""
        options = self.model_dump(mode="json", exclude_defaults=True, exclude={"labeller"})
        model = options.pop("encoder", None) or options.pop("model", None)
        name = f"{self.labeller}:{model}" if model else self.labeller
        return f"{name}?{urlencode(sorted(options.items()))}" if options else name

    @property
    def service(self) -> RemoteSource | None:
        """The service that it sends images to, if any, which holds its key and is paid for each answer."""
        return None

    def downloads(self) -> list[Download]:
        """What its first use on this computer would download, once `for_images` has filled in its options."""
        return []

    def for_images(self, images: ImageKind) -> Self:
        """This labeller with its open options filled in. Raises BadInput if it cannot be used on such images."""
        return self

    def judges(self, attributes: Sequence[Attribute]) -> list[Attribute]:
        """Those of a study's attributes that it is to be given. One with no captions is left to `question`."""
        return [attribute for attribute in attributes if attribute.captions]

    def track_record(self, attribute: Attribute, images: ImageKind) -> TrackRecord | None:
        """Its measured errors, if they hold for this attribute as it is now defined, on such images."""
        return None

    @abstractmethod
    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        """Leave out an attribute that it cannot judge, and an image whose file cannot be read."""

    def label_in_present_names(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        """What tasks call: `label`, which may answer with the name that a group had before it was renamed."""
        labels = yield from self.label(images, attributes)
        for attribute in attributes:
            if attribute.name in labels and (new_names := attribute.new_names):
                labels[attribute.name] = {
                    image: label._replace(
                        value=new_names.get(label.value, label.value),
                        probabilities=renamed_keys(label.probabilities, new_names),
                    )
                    for image, label in labels[attribute.name].items()
                }
        return labels

    def record_in_present_names(self, attribute: Attribute, images: ImageKind) -> TrackRecord | None:
        """What tasks call: `track_record`, which may have been measured before a group was renamed."""
        record = self.track_record(attribute, images)
        return record and record.model_copy(update={"counts": renamed_table(record.counts, attribute.new_names)})


class _AbsentLabeller(Labeller, extra="allow"):
    title = "A labeller that is not installed"

    def for_images(self, images: ImageKind) -> Self:
        raise LABELLERS.not_installed(self.labeller)

    def label(self, images: Images, attributes: Sequence[Attribute]) -> Steps[Labels]:
        raise LABELLERS.not_installed(self.labeller)


AnyLabeller = Annotated[SerializeAsAny[Labeller], LABELLERS.parser(_AbsentLabeller)]
