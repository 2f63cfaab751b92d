"""What a method of steering is, and what it is given to work with."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import SerializeAsAny

from evenhand.core.labellers.base import Labeller
from evenhand.core.plan import ImageSpec, Push
from evenhand.core.progress import Progress, Steps
from evenhand.core.prompts.scope import Scope
from evenhand.core.record import Record
from evenhand.core.registry import Registry
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import Feature
from evenhand.core.steering.casting import cast_everyone
from evenhand.core.steering.evidence import RunLabels
from evenhand.core.steering.ledger import Ledger
from evenhand.core.steering.mix import Mix
from evenhand.core.steering.parsed_prompt import Cast, ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell, Targets

METHODS: Registry["Method"] = Registry("method", "evenhand.core.methods")
_LACKS: dict[Feature, str] = {
    "latents": "gives no access to its latents",
    "seeds": "takes no seeds",
    "embeddings": "is neither Stable Diffusion nor SDXL",
    "weights": "is neither Stable Diffusion nor SDXL",
}


class RunInProgress(Protocol):
    """The run that a method is planning. `n` is per prompt, and `planned` counts all its images so far.

    A method may keep files in `folder`. They are exported and deleted with the run.
    """

    source: Source
    folder: Path
    prompts: Sequence[ParsedPrompt]
    adapter: str | None
    n: int
    planned: int
    policy: Policy

    def rng(self) -> np.random.Generator:
        """A random generator that is seeded by how far the run has got, so that a resumed job plans alike."""

    def first_seed(self, prompt: ParsedPrompt) -> int:
        """The seed of a prompt's first image. Every method gets the same, so that images compare one to one."""

    def keep(self, policy: Policy) -> None:
        """Store the policy with the run, where a recipe finds it."""

    def note(self, topic: str, text: str | None) -> None:
        """Set or clear what the run's report says on a topic."""

    def direction_to(self, attribute: Attribute, group: str, away_from: str, prompt: str) -> Steps[Push]:
        """The library's direction to a group, which is learned first if the library lacks one."""

    def vectors(self, specs: Sequence[ImageSpec]) -> Mapping[str, np.ndarray]:
        """The vectors of the directions that these specs name."""

    def labels(self, labeller: Labeller) -> Steps[RunLabels]:
        """Label the images that are new, and return all that is known of each open attribute."""


class Method(Record):
    """A way to steer. It fits a policy, and plans images from that policy, for a run and for a recipe alike.

    A subclass registers itself under the default of its field `method`, and its other fields are its options. `title`
    says what it does and `advice` when to use it. `after` opens a sentence about its result. `place` orders the lists
    in which it is offered. One that has its own `plan_next` cannot stop early. A server must install its
    `planning_packages` to plan by it. Most methods need only `choose`.
    """

    method: str

    title: ClassVar[str]
    advice: ClassVar[str] = ""
    after: ClassVar[str] = "After steering"
    place: ClassVar[int] = 100
    steers: ClassVar[bool] = True
    recommended: ClassVar[bool] = False
    can_stop_early: ClassVar[bool] = True
    planning_packages: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        METHODS.register(cls)

    @property
    def needs(self) -> frozenset[Feature]:
        """What a source must offer."""
        return frozenset()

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

    def weights(self, folder: Path) -> dict[str, np.ndarray]:
        """A LoRA to draw every image with, from the folder of its run or its recipe."""
        return {}

    def recipe_files(self, folder: Path) -> list[Path]:
        """Those of the files in its run's folder that a recipe needs."""
        return []

    def record_weak_spots(self, folder: Path, sentences: Sequence[str]) -> None:
        """Add what a search found to any card that it keeps in its run's folder."""

    def cannot_run_on(self, source: Source) -> str | None:
        """Why this method cannot steer a source, or None if it can."""
        if not (lacks := self.needs - source.offers):
            return None
        why = "runs elsewhere and takes only words" if source.remote else _LACKS[min(lacks)]
        return f"“{self.title}” cannot steer {source.name}, which {why}."

    def caveats(self, targets: Targets, adapter: str | None) -> list[str]:
        """Where it will not follow these targets. Raises BadInput if it cannot be used for them at all."""
        return []

    def fit(self, run: RunInProgress) -> Steps[Policy]:
        """Learn whatever `choose` needs to know about the source."""
        yield Progress("Planning")
        return Policy()

    @abstractmethod
    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        """For each prompt, the groups that each of its `n` images asks for: one for each of its open attributes."""

    def mixes(self, policy: Policy, prompts: Sequence[ParsedPrompt]) -> list[Mix] | None:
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

        def choose(roles: Sequence[ParsedPrompt], count: int) -> list[list[Cell]]:
            if ledger and (mixes := self.mixes(policy, roles)):
                return [ledger.draw(role, mix, count, rng) for role, mix in zip(roles, mixes, strict=True)]
            return self.choose(policy, roles, count, rng)

        if self.changes_prompt:
            return cast_everyone(prompts, n, rng, choose)
        return [[(cell,) for cell in cells] for cells in choose(prompts, n)]

    def specs_for_all(
        self, policy: Policy, prompt: ParsedPrompt, casts: Sequence[Cast], first_seed: int
    ) -> list[ImageSpec]:
        """`specs`, for casts of one person or of several."""
        if any(len(cast) > 1 for cast in casts):
            return prompt.by_words_for_all(casts, first_seed)
        return self.specs(policy, prompt, [cell for (cell,) in casts], first_seed)

    def specs(self, policy: Policy, prompt: ParsedPrompt, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        """How the chosen groups are asked for: by default, in the prompt's words."""
        return prompt.by_words(cells, first_seed)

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
        run.keep((yield from self.fit(run)))
        return self.plan(run.policy, run.prompts, run.n, run.rng(), run.first_seed)

    def conclude(self, run: RunInProgress) -> Steps[None]:
        """Called once every image is drawn, for a method that learns from them."""
        yield from ()


class _AbsentMethod(Method, extra="allow"):
    title = "A method that is not installed"

    def cannot_run_on(self, source: Source) -> str | None:
        return str(METHODS.not_installed(self.method))

    def weights(self, folder: Path) -> dict[str, np.ndarray]:
        raise METHODS.not_installed(self.method)

    def recipe_files(self, folder: Path) -> list[Path]:
        raise METHODS.not_installed(self.method)

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        raise METHODS.not_installed(self.method)


AnyMethod = Annotated[SerializeAsAny[Method], METHODS.parser(_AbsentMethod)]


def interleaved(batches: Iterable[Sequence[ImageSpec]]) -> list[ImageSpec]:
    """Order the specs with the prompts in turn, so that a run cancelled half way has evidence on all of them."""
    return [spec for turn in zip_longest(*batches) for spec in turn if spec]
