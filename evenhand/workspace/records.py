"""What is stored about studies and runs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import Field, TypeAdapter

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.estimation.track_record import TrackRecord
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.methods.base import AnyMethod, Method
from evenhand.core.record import Record
from evenhand.core.rewriting.reading import Reading
from evenhand.core.sources.base import AnySource, Source
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import BUILT_IN, Attribute
from evenhand.core.targets.target import Target, Targets
from evenhand.storage.runs import RunRow
from evenhand.storage.studies import StudyRow


class StudyPrompt(Record):
    """One of a study's prompts. Its own `target` and the user's `override` of its reading outlast edits of its text."""

    text: str
    target: Target | None = None
    override: Reading | None = None


class Setup(Record):
    """What a study's next run starts from. Whatever is None was never set, and is taken from the latest run.

    `attributes` are the study's own, and the built-in ones that it has changed.
    """

    attributes: dict[str, Attribute] = {}
    prompts: tuple[StudyPrompt, ...] | None = None
    target: Target | None = None
    source: AnySource | None = None
    adapter: str | None = None
    labeller: AnyLabeller | None = None

    @property
    def targets(self) -> Targets:
        own = {prompt.text: prompt.target for prompt in self.prompts or () if prompt.target}
        return Targets(target=self.target, prompt_targets=own)


class Settings(Record):
    """How a run's images are drawn. `n` is per prompt, and `adapter` the folder of the rewriter that reads them."""

    method: AnyMethod
    source: AnySource
    targets: Targets
    n: int = Field(ge=1, le=limits.IMAGES_PER_RUN)
    seed: int = Field(default=0, ge=0, le=limits.LARGEST_SEED)
    adapter: str | None = None


class Labelling(Record):
    """One labeller's work on a run. By attribute: the definition that it was given, and its track record then."""

    labeller: AnyLabeller
    definitions: dict[str, str] = {}
    records: dict[str, TrackRecord | None] = {}


class RunState(Record):
    """What is learned about a run as it is made and labelled.

    `weights` is the image model's fingerprint, and `baseline` the number of the unsteered run on the same seeds.
    `labellings` are by labeller id, the latest last. `deleted` counts the images that the user has removed.
    """

    versions: dict[str, str] = {}
    weights: str | None = None
    notes: dict[str, str] = {}
    baseline: int | None = None
    labellings: dict[str, Labelling] = {}
    policy: Policy = Policy(fitted=False)
    deleted: int = 0


@dataclass(frozen=True)
class StudyRecord:
    id: int
    name: str
    setup: Setup

    @classmethod
    def of(cls, row: StudyRow) -> "StudyRecord":
        return cls(row.id, row.name, _setup(row.setup))

    @property
    def catalogue(self) -> dict[str, Attribute]:
        """Every attribute that the study knows, by name."""
        return dict(BUILT_IN) | self.setup.attributes


@dataclass(frozen=True)
class RunRecord:
    """A run as it was stored when it was read. Imported images have no `settings`."""

    id: int
    study_id: int
    key: str
    number: int
    title: str
    folder: str
    job: str | None
    complete: bool
    version: int
    seconds: float
    created: float
    settings: Settings | None
    state: RunState

    @classmethod
    def of(cls, row: RunRow) -> "RunRecord":
        parsed: dict[str, Any] = {"settings": _settings(row.settings), "state": _state(row.state)}
        return cls(**row._asdict() | parsed)

    @property
    def name(self) -> str:
        return f"{self.number}. {self.title}"

    @property
    def targets(self) -> Targets:
        return self.settings.targets if self.settings else Targets()

    @property
    def source(self) -> Source | None:
        return self.settings.source if self.settings else None

    @property
    def method(self) -> Method | None:
        return self.settings.method if self.settings else None

    @property
    def steered(self) -> bool:
        return bool(self.method and self.method.steers)

    @property
    def drawn_with(self) -> Settings:
        """The settings, for what only a generated run can do. Raises BadInput for imported images."""
        if not self.settings:
            raise BadInput("Imported images were made elsewhere, so Evenhand cannot make them.")
        return self.settings

    @property
    def labellers(self) -> dict[str, str]:
        """The ids of the run's labellers, by short name: the latest of each kind goes by its kind, others by id."""
        latest = {labelling.labeller.labeller: name for name, labelling in self.state.labellings.items()}
        return latest | {name: name for name in self.state.labellings if name not in latest.values()}

    def labeller_id(self, name: str) -> str:
        """The id for a kind or an id. Raises BadInput if no such labeller has labelled the run."""
        if name in self.state.labellings:
            return name
        if name in self.labellers:
            return self.labellers[name]
        raise BadInput(f"Run {self.name} has no labels from {name}. Label it with {name} first.")


# With a target for each of a thousand prompts these are megabytes of JSON, and every screen reads them.
_setup = lru_cache(maxsize=8)(Setup.model_validate_json)
_settings = lru_cache(maxsize=64)(TypeAdapter[Settings | None](Settings | None).validate_json)
_state = lru_cache(maxsize=64)(RunState.model_validate_json)
