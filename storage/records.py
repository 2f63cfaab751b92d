"""What is stored about studies and runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.methods.base import Method, RecordedMethod
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.scope import Scope
from evenhand.core.record import Record
from evenhand.core.sources.base import AnySource, Source
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.core.statistics.verdicts import DEFAULT_TOLERANCE
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import BUILT_IN, Attribute
from evenhand.core.targets.target import Target, Targets

# Of a gateway's requests: those that were steered, those that would have been, and those that would not.
Part = Literal["steered", "baseline", "left_alone"]
SERVED_KEY = "served by "  # starts the key of each run that holds a gateway's sample


class StudyPrompt(Record):
    """One of a study's prompts, which gets its `id` when it is stored.

    Its own `target` and the user's `override` of its reading outlast edits of its text.
    """

    id: int | None = None
    text: str
    target: Target | None = None
    override: Reading | None = None


class Pool(Record):
    """A set of prompts that are judged together: those listed, and any that contain the words `containing`."""

    prompts: tuple[str, ...] = ()
    containing: str | None = None

    def members(self, texts: Sequence[str]) -> list[bool]:
        """For each text, whether it is in the set."""
        listed = set(map(limits.prompt_key, self.prompts))
        words = re.compile(rf"(?<!\w){re.escape(limits.prompt_key(self.containing))}" if self.containing else "(?!)")
        return [key in listed or bool(words.search(key)) for key in map(limits.prompt_key, texts)]


class Setup(Record):
    """What a study's next run starts from. Whatever is None was never set, and is taken from the latest run.

    Its `prompts` are each new run's, until the user edits them, which sets `own_prompts`.
    `attributes` are the study's own, and the built-in ones that it has changed. `label_columns` and
    `label_values` are what the user has said that the words in their tables of labels mean. Without
    `label_by_machine`, new runs are left to people. `corrected_addresses` has each service's address that the user
    replaced, with the one that a stopped job should use instead.

    Every report of the study is judged with `tolerance`, and takes its machine labels from `labels_from`, a labeller's
    kind or id, if the run has such labels.
    """

    attributes: dict[str, Attribute] = {}
    prompts: tuple[StudyPrompt, ...] = ()
    own_prompts: bool = False
    target: Target | None = None
    source: AnySource | None = None
    adapter: str | None = None
    scope: Scope = Scope()
    labeller: AnyLabeller | None = None
    label_by_machine: bool = True
    tolerance: float = Field(default=DEFAULT_TOLERANCE, gt=0, lt=1)
    labels_from: str | None = None
    sets: dict[str, Pool] = {}
    vocabulary: str | None = None
    label_columns: dict[str, str] = {}
    label_values: dict[str, str] = {}
    label_places: dict[str, str] = {}  # for each rater who was named after a table, where it lay
    corrected_addresses: dict[str, str] = {}

    @property
    def targets(self) -> Targets:
        own = {prompt.text: prompt.target for prompt in self.prompts if prompt.target}
        return Targets(target=self.target, prompt_targets=own)


class Settings(Record):
    """How a run's images are drawn. `n` is per prompt, and `adapter` the folder of a fine-tuned rewriter.

    `scope` says which other languages are steered, and whether groups are.
    With either of two rules, `n` is only a cap. With a `precision`, all the prompts stop together once the run's gap is
    known so closely. With a tolerance in `until_settled`, each prompt goes on after that until its verdict is certain,
    or unlikely to become so.
    """

    method: RecordedMethod
    source: AnySource
    targets: Targets
    n: int = Field(ge=1, le=limits.IMAGES_PER_RUN)
    seed: int = Field(default=0, ge=0, le=limits.LARGEST_SEED)
    adapter: str | None = None
    scope: Scope = Scope()
    until_settled: float | None = Field(default=None, gt=0, lt=1)
    precision: float | None = Field(default=None, gt=0, lt=1)

    @property
    def stops_early(self) -> bool:
        return bool(self.until_settled or self.precision)


class Settling(Record):
    """How far a run has got with drawing each prompt until its verdict is certain.

    Attributes:
        cap: The most images that a prompt is to have.
        tolerance: That of the verdicts.
        give_up: Whether a prompt also stops when it is unlikely to settle by the cap.
        fixed_block: How many images each prompt had before its own labels could stop it.
        prompts: Those that have not stopped.
        look: How many images they are to have when they are next judged.
        settled: Those that stopped because their verdicts were certain.
    """

    cap: int = Field(ge=1, le=limits.IMAGES_PER_RUN)
    tolerance: float
    give_up: bool = True
    fixed_block: int
    prompts: tuple[str, ...]
    look: int
    settled: tuple[str, ...] = ()


class Labelling(Record):
    """One labeller's work on a run. By attribute: the definition that it was given, and its track record then."""

    labeller: AnyLabeller
    definitions: dict[str, str] = {}
    records: dict[str, TrackRecord | None] = {}
    revision: int = 1


class Served(Record):
    """Which `part` of one recipe's traffic a run is a random sample of.

    `expires` is when the first of its images is to be deleted. `removed` names the sampled requests of which the user
    has deleted an image, so that they are not taken in again.
    """

    recipe: str
    part: Part
    scope: Scope
    expires: float
    removed: tuple[str, ...] = ()

    @property
    def run_key(self) -> str:
        return f"{SERVED_KEY}{self.recipe} {self.part}"


class Logged(Record):
    """The `images` that were imported with the logs of these `recipes`, and by reason, those that were left alone."""

    recipes: tuple[str, ...] = ()
    images: int = 0
    left_alone: dict[str, int] = {}


class RunState(Record):
    """What is learned about a run as it is made and labelled.

    `weights` is the image model's fingerprint, and `baseline` the number of the unsteered run on the same seeds.
    `labellings` are by labeller id, the latest last. `deleted` counts the images that the user has removed.
    `everyone` is whether all the people in its images count: for every prompt, for none, or by default for the prompts
    about several people. `labeller` and `label_by_machine` are what it was started with, and is resumed with.
    `report_targets` are what its reports are judged against in place of its own targets. They never steer a run.
    `awaited_samples` is the size of the blind sample that it has stopped to wait for, by attribute. `settling` is
    set once its prompts begin to stop one by one, and `drawn_further` once the user has had it go on.
    `drawn` is how many images each prompt had when it last stopped early, so that a deleted one is not drawn again.
    """

    versions: dict[str, str] = {}
    weights: str | None = None
    notes: dict[str, str] = {}
    baseline: int | None = None
    labellings: dict[str, Labelling] = {}
    policy: Policy = Policy(fitted=False)
    deleted: int = 0
    awaited_samples: dict[str, int] = {}
    everyone: bool | None = None
    labeller: AnyLabeller | None = None
    label_by_machine: bool = True
    report_targets: Targets | None = None
    settling: Settling | None = None
    drawn_further: bool = False
    confirms: int | None = None  # the run in whose neighbourhood a search found the weak spots that this one checks
    drawn: dict[str, int] = {}
    served: Served | None = None  # set if it is a gateway's sample
    logged: Logged | None = None  # set if it was imported with a recipe's log


@dataclass(frozen=True)
class StudyRecord:
    """A study as it was stored when it was read. Its `version` rises with every change."""

    id: int
    name: str
    version: int
    setup: Setup

    @property
    def catalogue(self) -> dict[str, Attribute]:
        """Every attribute that the study knows, by name."""
        return dict(BUILT_IN) | self.setup.attributes


class RunPrompt(NamedTuple):
    """One of a run's prompts. It has no `reading` if the reader could not be loaded."""

    id: int
    text: str
    reading: Reading | None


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

    @property
    def name(self) -> str:
        return f"{self.number}. {self.title}"

    def counts_everyone(self, prompts: Sequence[RunPrompt]) -> set[str]:
        """Those of its prompts whose shares count all the people in an image."""
        if self.state.everyone is False:
            return set()
        return {row.text for row in prompts if self.state.everyone or (row.reading and row.reading.counts_everyone)}

    @property
    def targets(self) -> Targets:
        return self.settings.targets if self.settings else Targets()

    @property
    def scope(self) -> Scope:
        chosen_in = self.settings or self.state.served
        return chosen_in.scope if chosen_in else Scope()

    @property
    def is_imported(self) -> bool:
        """Whether its images came from a user's files, and so an import may add to it."""
        return not self.settings and not self.state.served

    @property
    def source(self) -> Source | None:
        return self.settings.source if self.settings else None

    @property
    def method(self) -> Method | None:
        return self.settings.method if self.settings else None

    @property
    def has_seeds(self) -> bool:
        """Whether a seed says which image it is, so that runs can be compared one image to one."""
        return bool(self.source and "seeds" in self.source.offers)

    @property
    def steered(self) -> bool:
        return bool(self.method and self.method.steers)

    @property
    def stops_each_prompt(self) -> bool:
        """Whether a prompt's own labels have decided how many images it has. Earlier releases kept no `settling`."""
        return bool(
            self.state.settling or (self.settings and self.settings.until_settled and not self.settings.precision)
        )

    @property
    def drawn_with(self) -> Settings:
        """The settings, for what only a generated run can do. Raises BadInput for imported images."""
        if not self.settings:
            raise BadInput("Imported images were made elsewhere, so Evenhand cannot make them.")
        return self.settings

    @property
    def labellers(self) -> dict[str, str]:
        """The ids of the run's labellers, by short name: the latest of each kind goes by its kind, others by id."""
        latest = {labelling.labeller.short_name: name for name, labelling in self.state.labellings.items()}
        return latest | {name: name for name in self.state.labellings if name not in latest.values()}

    def labeller_id(self, name: str) -> str:
        """The id for a kind or an id. Raises BadInput if no such labeller has labelled the run."""
        if name in self.state.labellings:
            return name
        if found := self.labellers.get(name) or self.labellers.get(name.casefold()):
            return found
        raise BadInput(f"Run {self.name} has no labels from {name}. Label it with {name} first.")
