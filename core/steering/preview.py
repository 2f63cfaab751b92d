"""What steering would do to a list of prompts, before any image is drawn."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.prompts.reading import Language
from evenhand.core.prompts.scope import WIDEST_SCOPE, Scope
from evenhand.core.sources.base import Source
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.target import Shares, Target


@dataclass(frozen=True)
class Coverage:
    """How much of a list of prompts is steered, and why the rest is not.

    Attributes:
        prompts: How many there are, with repeats.
        steered: Those in which anyone is steered. Of them, `partly` state some attribute themselves.
        left_alone: The others, by reason, the commonest first.
        languages: Of those, how many would be steered if their language were turned on.
        groups: And how many would be if groups were.
    """

    prompts: int
    steered: int
    partly: int
    left_alone: dict[str, int]
    languages: dict[Language, int]
    groups: int

    @classmethod
    def of(cls, prompts: Sequence[ParsedPrompt]) -> "Coverage":
        steered = [prompt for prompt in prompts if not prompt.reason]
        optional = [p for p in prompts if p.reason in ("not_english", "several_people")]
        optional = [p for p in optional if not replace(p, scope=WIDEST_SCOPE).reason]
        return cls(
            prompts=len(prompts),
            steered=len(steered),
            partly=sum(bool(prompt.kept) for prompt in steered),
            left_alone=dict(Counter(prompt.reason for prompt in prompts if prompt.reason).most_common()),
            languages=dict(Counter(p.reading.language for p in optional if p.reason == "not_english").most_common()),
            groups=sum(prompt.reading.of_a_group and not prompt.scope.groups for prompt in optional),
        )


@dataclass(frozen=True)
class Rewrites:
    """`batches` holds a list of rewrites for each of `prompts`. `notes` say where a target was not followed."""

    prompts: list[ParsedPrompt]
    batches: list[list[Rewrite]]
    notes: list[str]

    @property
    def coverage(self) -> Coverage:
        """What part of the prompts is steered, and why the rest is not."""
        return Coverage.of(self.prompts)

    def token_warnings(self, source: Source) -> dict[str, str]:
        """By prompt, the words that an image model would not see once the longest descriptors are in."""
        return token_warnings(source, self.prompts)

    def shares(self) -> tuple[dict[str, Shares], dict[str, Shares]]:
        """The target and the prompted shares of each attribute, over the prompts whose main person has it open."""
        wanted: dict[str, Shares] = defaultdict(lambda: defaultdict(float))
        prompted: dict[str, Shares] = defaultdict(lambda: defaultdict(float))
        opened = Counter(name for prompt in self.prompts for name in prompt.open)
        for prompt, batch in zip(self.prompts, self.batches, strict=True):
            for name in prompt.open:
                asked = Counter(entry.added.get(name) for entry in batch)
                for group, share in prompt.target.shares[name].items():
                    wanted[name][group] += share / opened[name]
                    prompted[name][group] += asked[group] / len(batch) / opened[name]
        return wanted, prompted


def token_warnings(source: Source, prompts: Sequence[ParsedPrompt]) -> dict[str, str]:
    """By prompt, the words that an image model would not see once the longest descriptors are in."""
    return {prompt.text: warning for prompt in prompts if (warning := source.token_warning(prompt.longest_rewrite))}


@dataclass(frozen=True)
class Rule:
    """What a recipe asks for in some prompts.

    Attributes:
        subjects: The occupation that it is for, and then its other names. With none, it is for one `prompt`, or if that
            is None too, for every other.
        asked: The shares that it asks for, by attribute. They differ from the `target`'s where it has learned to.
    """

    subjects: list[str]
    prompt: str | None
    target: Target
    asked: dict[str, Shares]


@dataclass(frozen=True)
class RecipeSummary:
    """All that a recipe does. `method` is its title, and `overrides` counts the readings that its owner corrected."""

    id: str
    method: str
    steers: bool
    in_words: bool
    rules: list[Rule]
    scope: Scope
    deny: tuple[str, ...]
    overrides: int
    notes: list[str]
