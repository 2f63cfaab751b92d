"""What is stored about studies and runs."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import Field

from evenhand.core import limits
from evenhand.core.imaging.plan import Push
from evenhand.core.perception.zero_shot import DEFAULT_CONFIDENCE
from evenhand.core.presets import Models
from evenhand.core.record import Record
from evenhand.core.steering.mix import Response
from evenhand.core.targets.target import Target

Method = Literal["none", "quota", "tuned", "direction", "projection", "direction+projection", "adaptive"]
Labeller = Literal["clip", "learned", "pixels"]
METHODS: tuple[Method, ...] = get_args(Method)
LABELLERS: tuple[Labeller, ...] = get_args(Labeller)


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


class Labelling(Record):
    """No `encoder` means the run's CLIP. `confidence` is where CLIP abstains."""

    labeller: Labeller = "clip"
    encoder: str | None = None
    confidence: float = Field(default=DEFAULT_CONFIDENCE, ge=0.5, le=1)


class Settings(Record):
    """How a run is made. `n` is per prompt. `steer_by` and `steer_with` are for the method `adaptive`."""

    method: Method | Literal["imported"] = "none"
    aim: Aim = Aim()
    models: Models | None = None
    n: int = Field(default=1, ge=1, le=limits.IMAGES_PER_RUN)
    seed: int = Field(default=0, ge=0, le=limits.LARGEST_SEED)
    adapter: str | None = None
    steer_by: Literal["rewriting", "directions"] = "rewriting"
    steer_with: Labelling = Labelling()

    @property
    def rewrites(self) -> bool:
        return self.method in ("quota", "tuned") or (self.method == "adaptive" and self.steer_by == "rewriting")

    @property
    def steering_labeller(self) -> Labeller | None:
        if self.method == "adaptive":
            return self.steer_with.labeller
        return "clip" if "direction" in self.method else None


class Facts(Record):
    """What is learned about a run as it is made and labelled.

    `responses` are by prompt and attribute; the empty prompt stands for all prompts pooled.
    """

    versions: dict[str, str] = {}
    notes: dict[str, str] = {}
    baseline: str | None = None
    labeller: Labeller | None = None
    labellings: dict[Labeller, Labelling] = {}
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
