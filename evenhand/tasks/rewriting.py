"""Rewrite prompts without drawing them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.methods.base import Method
from evenhand.core.progress import finish
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.sources.base import Source
from evenhand.core.steering.parsed_prompt import ParsedPrompt, with_targets
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Shares, Targets
from evenhand.storage.records import StudyRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.readings import read


@dataclass(frozen=True)
class Rewrites:
    """`batches` holds a list of rewrites for each of `prompts`. `notes` say where a target was not followed."""

    prompts: list[ParsedPrompt]
    batches: list[list[Rewrite]]
    notes: list[str]

    def token_warnings(self, source: Source) -> dict[str, str]:
        """By prompt, the words that an image model would not see once the longest descriptors are in."""
        return token_warnings(source, self.prompts)

    def shares(self) -> tuple[dict[str, Shares], dict[str, Shares]]:
        """The target and the prompted shares of each attribute, over the prompts on which it is open."""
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


def rewrite(
    workspace: Workspace,
    texts: Sequence[str],
    targets: Targets,
    n: int,
    method: Method,
    adapter: str | None,
    seed: int | None,
    study: StudyRecord | None = None,
) -> Rewrites:
    """`n` rewrites of each prompt. With no seed each call draws afresh, so that small batches add up to the target."""
    if not method.rewrites_without_images:
        raise BadInput(f"“{method.title}” ({method.method}) does not rewrite prompts by itself. Use it in an audit.")
    if n < 1:
        raise BadInput("Ask for at least one rewrite of each prompt.")
    texts = [limits.checked_prompt(text) for text in texts]
    limits.at_most(len(texts) * n, limits.REWRITES, "rewrites")
    notes = method.caveats(targets, adapter)
    by_text = {p.text: p for p in with_targets(finish(read(workspace, texts, study)), targets)}
    prompts = [by_text[text] for text in texts]
    chosen = method.choose(Policy(adapter=adapter), prompts, n, np.random.default_rng(seed))
    batches = []
    for prompt, cells in zip(prompts, chosen, strict=True):
        written = {cell: prompt.rewritten(cell) for cell in set(cells)}
        batches.append([written[cell] for cell in cells])
    return Rewrites(prompts, batches, [*([] if study else targets.unmatched(texts)), *notes])


def token_warnings(source: Source, prompts: Sequence[ParsedPrompt]) -> dict[str, str]:
    """By prompt, the words that an image model would not see once the longest descriptors are in."""
    return {prompt.text: warning for prompt in prompts if (warning := source.token_warning(prompt.longest_rewrite))}
