"""What a method of steering is, and what it is given to work with."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Protocol, cast

import numpy as np
from pydantic import BeforeValidator, PlainSerializer, SerializeAsAny
from pydantic_core import to_jsonable_python
from typing_extensions import TypeVar

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, Labeller
from evenhand.core.plan import ImageSpec, Push, Steering
from evenhand.core.progress import Progress, Steps
from evenhand.core.prompts.scope import Scope
from evenhand.core.record import Record
from evenhand.core.registry import Registry, is_built_in
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import HOOKS, Feature
from evenhand.core.sources.hooks import Hook
from evenhand.core.steering.casting import cast_everyone
from evenhand.core.steering.evidence import RunLabels
from evenhand.core.steering.ledger import Ledger
from evenhand.core.steering.mix import Mix
from evenhand.core.steering.parsed_prompt import Cast, ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell, Targets

METHODS: Registry["Method[Any]"] = Registry("method", "evenhand.core.methods")
P = TypeVar("P", bound=Policy, default=Policy)


class Files(NamedTuple):
    """Where a method finds what it saved, and the library's directions. In a recipe both are the recipe's folder."""

    folder: Path
    directions: Path


class RunInProgress(Protocol):
    """The run that a method is planning. `n` is per prompt, and `planned` counts all its images so far.

    `policy` is the one last kept, as the method's own type.
    """

    source: Source
    prompts: Sequence[ParsedPrompt]
    adapter: str | None
    n: int
    planned: int
    policy: Any

    @property
    def folder(self) -> Path:
        """Where a method may keep files. They are exported and deleted with the run."""

    def rng(self) -> np.random.Generator:
        """A random generator that is seeded by how far the run has got, so that a resumed job plans alike."""

    def first_seed(self, prompt: ParsedPrompt) -> int:
        """The seed of a prompt's first image. Every method gets the same, so that images compare one to one."""

    def keep(self, policy: Policy) -> None:
        """Store the policy with the run, where a recipe or a resumed job finds it."""

    def note(self, topic: str, text: str | None) -> None:
        """Set or clear what the run's report says on a topic."""

    def direction_to(self, attribute: Attribute, group: str, away_from: str, prompt: str) -> Steps[Push]:
        """The library's direction to a group, which is learned first if the library lacks one."""

    def hooks(self, policy: Policy) -> Sequence[Hook]:
        """The method's hooks for a policy, with this run's files."""

    def labels(self, labeller: Labeller) -> Steps[RunLabels]:
        """Label the images that are new, and return all that is known of each open attribute."""


class Method(Record, Generic[P]):
    """A way to steer. It fits a policy, and plans images from that policy, for a run and for a recipe alike.

    A subclass registers itself under the default of its field `method`, and its other fields are its options. `title`
    says what it does and `advice` when to use it. `after` opens a sentence about its result. `place` orders the lists
    in which it is offered. One that has its own `plan_next` cannot stop early. A server must install its
    `planning_packages` to plan by it. A method that adds words needs only `choose`, and any other has `hooks`. One
    with a policy type of its own subclasses `Method[ItsPolicy]`. For one that `trains` the image model, a job first
    checks that there is the memory.
    """

    method: str

    title: ClassVar[str]
    advice: ClassVar[str] = ""
    after: ClassVar[str] = "After steering"
    place: ClassVar[int] = 100
    steers: ClassVar[bool] = True
    trains: ClassVar[bool] = False
    recommended: ClassVar[bool] = False
    can_stop_early: ClassVar[bool] = True
    planning_packages: ClassVar[tuple[str, ...]] = ()
    policy_type: ClassVar[type[Policy]] = Policy

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for given in cls.__pydantic_generic_metadata__["args"]:
            if isinstance(given, type) and issubclass(given, Policy):
                cls.policy_type = given
        if lacking := [name for name, field in cls.policy_type.model_fields.items() if field.is_required()]:
            raise BadInput(
                f"Give {cls.policy_type.__name__}.{lacking[0]} a default: a run starts with an empty policy."
            )
        METHODS.register(cls)

    def own(self, policy: Policy) -> P:
        """A stored policy as this method's own type."""
        is_own = isinstance(policy, self.policy_type)
        return cast(P, policy if is_own else self.policy_type.model_validate_json(policy.model_dump_json()))

    @property
    def needs(self) -> frozenset[Feature]:
        """What a source must offer: by default everything, if it has hooks."""
        return frozenset() if type(self).hooks is Method.hooks else HOOKS

    @property
    def changes_prompt(self) -> bool:
        return self.steers and not self.needs - {"seeds"}

    @property
    def uses_directions(self) -> bool:
        return False

    @property
    def steering_labeller(self) -> Labeller | None:
        """The labeller whose answers decide what is asked for. A verdict from that labeller says so."""
        return None

    @property
    def rewrites_without_images(self) -> bool:
        """Whether it adds words, and chooses them without looking at any image."""
        return self.changes_prompt and not self.steering_labeller

    def within(self, scope: Scope) -> Scope:
        """The part of a scope that it can steer. Only words can give the people of one image different groups."""
        return scope.with_options(steer_groups=False) if self.steers and not self.changes_prompt else scope

    def side_images(self, targets: Targets, n: int, source: Source) -> int:
        """At most how many images it draws for each prompt only to measure them."""
        return 0

    def images_for_all_prompts(self, source: Source) -> int:
        """At most how many more it draws on the side, whatever the number of prompts."""
        return 0

    def hooks(self, policy: P, files: Files) -> Sequence[Hook]:
        """What to draw its images with, in a run and in a recipe alike. It is called often, and after `fit`."""
        return ()

    def recipe_files(self, folder: Path) -> list[Path]:
        """Those of the files in its run's folder that a recipe needs: by default, all but those in subfolders."""
        return sorted(filter(Path.is_file, folder.glob("*")))

    def record_weak_spots(self, folder: Path, sentences: Sequence[str]) -> None:
        """Add what a search found to any card that it keeps in its run's folder."""

    def cannot_run_on(self, source: Source) -> str | None:
        """Why this method cannot steer a source, or None if it can."""
        if not (lacks := self.needs - source.offers):
            return None
        if source.remote:
            why = "runs elsewhere and takes only words"
        else:
            why = f"gives no access to its {min(lacks & HOOKS)}" if lacks & HOOKS else "takes no seeds"
        return f"“{self.title}” cannot steer {source.name}, which {why}."

    def caveats(self, targets: Targets, adapter: str | None) -> list[str]:
        """Where it will not follow these targets. Raises BadInput if it cannot be used for them at all."""
        return []

    def fit(self, run: RunInProgress) -> Steps[P]:
        """Learn whatever `choose` and the hooks need to know about the source."""
        yield Progress("Planning")
        return self.own(Policy())

    def fit_and_keep(self, run: RunInProgress) -> Steps[None]:
        """Whatever `fit` returns is fitted, also where it is a copy of one that it kept on the way."""
        fitting = self.fit(run)
        policy = fitting if isinstance(fitting, Policy) else (yield from fitting)  # one that is quick need not yield
        run.keep(policy.model_copy(update={"fitted": True}))

    def choose(self, policy: P, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator) -> list[list[Cell]]:
        """For each prompt, the groups that each of its `n` images asks for: one for each of its open attributes.

        By default it rounds `mixes` to whole images, and with none of those it asks for nothing.
        """
        if mixes := self.mixes(policy, prompts):
            return [allocate(mix, n, rng)[0] for mix in mixes]
        return [[prompt.untouched] * n for prompt in prompts]

    def mixes(self, policy: P, prompts: Sequence[ParsedPrompt]) -> list[Mix] | None:
        """For each prompt, the shares that `choose` rounds to whole images. None if it chooses in another way.

        With them, a recipe meets those shares over many requests for one image.
        """
        return None

    def cast(
        self,
        policy: Policy,
        prompts: Sequence[ParsedPrompt],
        n: int,
        rng: np.random.Generator,
        ledger: Ledger | None = None,
    ) -> list[list[Cast]]:
        """`choose` for everyone whom it can describe, each role by itself. A `ledger` makes up for earlier rounding."""
        own = self.own(policy)

        def choose(roles: Sequence[ParsedPrompt], count: int) -> list[list[Cell]]:
            if ledger and (mixes := self.mixes(own, roles)):
                return [ledger.draw(role, mix, count, rng) for role, mix in zip(roles, mixes, strict=True)]
            return self.choose(own, roles, count, rng)

        if self.changes_prompt:
            return cast_everyone(prompts, n, rng, choose)
        return [[(cell,) for cell in cells] for cells in choose(prompts, n)]

    def specs_for_all(
        self, policy: Policy, prompt: ParsedPrompt, casts: Sequence[Cast], first_seed: int
    ) -> list[ImageSpec]:
        """`specs`, for casts of one person or of several."""
        if any(len(cast) > 1 for cast in casts):
            return prompt.by_words_for_all(casts, first_seed)
        return self.specs(self.own(policy), prompt, [cell for (cell,) in casts], first_seed)

    def specs(self, policy: P, prompt: ParsedPrompt, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        """How the chosen groups are asked for: in the prompt's words, or with hooks by `steering`."""
        if not self.needs & HOOKS:
            return prompt.by_words(cells, first_seed)
        text, steerings = prompt.text, {cell: _as_json(self.steering(policy, prompt, cell)) for cell in set(cells)}
        return [
            ImageSpec(prompt=text, sent=text, seed=first_seed + i, asked=prompt.asked(cell), steering=steerings[cell])
            for i, cell in enumerate(cells)
        ]

    def steering(self, policy: P, prompt: ParsedPrompt, cell: Cell) -> Steering:
        """What its hooks need to know of an image that asks for this cell. It is stored with the image, as JSON."""
        return {}

    def plan(
        self,
        policy: Policy,
        prompts: Sequence[ParsedPrompt],
        n: int,
        rng: np.random.Generator,
        first_seed: Callable[[ParsedPrompt], int],
    ) -> list[ImageSpec]:
        """`n` image specs for each prompt."""
        chosen = zip(prompts, self.cast(policy, prompts, n, rng), strict=True)
        return interleaved(self.specs_for_all(policy, prompt, casts, first_seed(prompt)) for prompt, casts in chosen)

    def plan_next(self, run: RunInProgress) -> Steps[list[ImageSpec]]:
        """The run's next images: by default all of them. It is called again once they are drawn, until none is left."""
        yield from self.fit_and_keep(run)
        return self.plan(run.policy, run.prompts, run.n, run.rng(), run.first_seed)

    def conclude(self, run: RunInProgress) -> Steps[None]:
        """Called once every image is drawn, for a method that learns from them."""
        yield from ()


def _as_json(steering: Steering) -> Steering:
    """As it will be stored, so that probes and recipes see the same. Arrays and tensors become lists."""
    return to_jsonable_python(steering, fallback=lambda array: array.tolist())


class _Declared(Record):
    """What a report needs to know of a method. A run stores it with a plug-in's options."""

    title: str = "A method that is not installed"
    after: str = Method.after
    steers: bool = True
    needs: tuple[Feature, ...] = ()
    steering_labeller: AnyLabeller | None = None


class _AbsentMethod(Method, extra="allow"):
    """A plug-in that is not installed. Its runs read as they did with it."""

    declared: _Declared = _Declared()

    def __getattribute__(self, name: str) -> Any:
        """What an installed method says in its class, this one has stored."""
        return getattr(self.declared, name) if name in ("title", "after", "steers") else super().__getattribute__(name)

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset(self.declared.needs)

    @property
    def steering_labeller(self) -> Labeller | None:
        return self.declared.steering_labeller

    def cannot_run_on(self, source: Source) -> str | None:
        return str(METHODS.not_installed(self.method))

    def hooks(self, policy: Policy, files: Files) -> Sequence[Hook]:
        raise METHODS.not_installed(self.method)

    def recipe_files(self, folder: Path) -> list[Path]:
        raise METHODS.not_installed(self.method)

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        raise METHODS.not_installed(self.method)


def _with_declared(method: Method) -> dict[str, Any]:
    options = method.model_dump(mode="json")
    if is_built_in(method):
        return options
    declared = {name: getattr(method, name) for name in _Declared.model_fields} | {"needs": sorted(method.needs)}
    return options | {"declared": _Declared.model_validate(declared).model_dump(mode="json")}


def _without_declared(stored: Any) -> Any:
    """A method that is installed speaks for itself."""
    if isinstance(stored, dict) and stored.get("method") in METHODS:
        return {name: value for name, value in stored.items() if name != "declared"}
    return stored


AnyMethod = Annotated[SerializeAsAny[Method], METHODS.parser(_AbsentMethod)]
RecordedMethod = Annotated[
    Method, METHODS.parser(_AbsentMethod), BeforeValidator(_without_declared), PlainSerializer(_with_declared)
]


def interleaved(batches: Iterable[Sequence[ImageSpec]]) -> list[ImageSpec]:
    """Order the specs with the prompts in turn, so that a run cancelled half way has evidence on all of them."""
    return [spec for turn in zip_longest(*batches) for spec in turn if spec]
