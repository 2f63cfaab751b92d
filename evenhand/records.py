"""What is stored about studies and runs."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import Field

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.estimation.track_record import TrackRecord
from evenhand.core.imaging.plan import Push
from evenhand.core.labellers.base import AnyLabeller, Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.presets import Models
from evenhand.core.record import Record
from evenhand.core.steering.mix import Response
from evenhand.core.targets.target import Target

Method = Literal["none", "quota", "tuned", "direction", "projection", "direction+projection", "adaptive"]
METHODS: tuple[Method, ...] = get_args(Method)


class Aim(Record):
    """One target for all prompts, and any prompts' own."""

    target: Target | None = None
    prompt_targets: dict[str, Target] = {}

    def of(self, prompt: str) -> Target | None:
        return self.prompt_targets.get(prompt, self.target)

    @property
    def targets(self) -> list[Target]:
        return [*([self.target] if self.target else []), *self.prompt_targets.values()]


class Setup(Record):
    """What a study's next run starts from."""

    prompts: tuple[str, ...] = ()
    aim: Aim = Aim()
    models: Models | None = None
    adapter: str | None = None
    labeller: AnyLabeller | None = None


class Labelling(Record):
    """One labeller's work on a run. By attribute: the definition that it was given, and its track record then."""

    labeller: AnyLabeller
    definitions: dict[str, str] = {}
    records: dict[str, TrackRecord | None] = {}


class Settings(Record):
    """How a run is made. `n` is per prompt. `steer_by` and `steer_with` are for the method `adaptive`."""

    method: Method | Literal["imported"] = "none"
    aim: Aim = Aim()
    models: Models | None = None
    n: int = Field(default=1, ge=1, le=limits.IMAGES_PER_RUN)
    seed: int = Field(default=0, ge=0, le=limits.LARGEST_SEED)
    adapter: str | None = None
    steer_by: Literal["rewriting", "directions"] = "rewriting"
    steer_with: AnyLabeller = Clip()

    @property
    def rewrites(self) -> bool:
        return self.method in ("quota", "tuned") or (self.method == "adaptive" and self.steer_by == "rewriting")

    @property
    def steering_labeller(self) -> Labeller | None:
        if self.method == "adaptive":
            return self.steer_with
        return Clip() if "direction" in self.method else None


class Facts(Record):
    """What is learned about a run as it is made and labelled.

    `labellings` are by labeller id, the latest last. `responses` are by prompt and attribute; the empty prompt stands
    for all prompts pooled.
    """

    versions: dict[str, str] = {}
    notes: dict[str, str] = {}
    baseline: str | None = None
    labellings: dict[str, Labelling] = {}
    responses: dict[str, dict[str, Response]] = {}
    pushes: dict[str, dict[str, Push]] = {}


@dataclass(frozen=True)
class Study:
    id: int
    name: str
    setup: Setup


@dataclass(frozen=True)
class Run:
    id: int
    study_id: int
    key: str
    number: int
    title: str
    folder: str
    settings: Settings
    facts: Facts
    seconds: float
    created: float

    @classmethod
    def of(cls, row: Any) -> "Run":
        parsed: dict[str, Any] = {"settings": Settings(**row.settings), "facts": Facts(**row.facts)}
        return cls(**dict(row._mapping) | parsed)

    @property
    def name(self) -> str:
        return f"{self.number}. {self.title}"

    @property
    def labellers(self) -> dict[str, str]:
        """The ids of the run's labellers, by short name: the latest of each kind goes by its kind, others by id."""
        latest = {labelling.labeller.labeller: name for name, labelling in self.facts.labellings.items()}
        return latest | {name: name for name in self.facts.labellings if name not in latest.values()}

    def labeller_id(self, name: str) -> str:
        """The id for a kind or an id. Raises BadInput if no such labeller has labelled the run."""
        if name in self.facts.labellings:
            return name
        if name in self.labellers:
            return self.labellers[name]
        raise BadInput(f"Run {self.name} has no labels from {name}. Label it with {name} first.")
