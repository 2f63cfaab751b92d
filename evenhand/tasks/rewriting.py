"""Rewrite prompts without drawing them."""

from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.methods.base import Method
from evenhand.core.progress import finish
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.scope import Scope
from evenhand.core.steering.parsed_prompt import with_targets
from evenhand.core.steering.policy import Policy
from evenhand.core.steering.preview import Rewrites
from evenhand.core.targets.target import Targets
from evenhand.storage.records import StudyRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.readings import read


def rewrite(
    workspace: Workspace,
    texts: Sequence[str],
    targets: Targets,
    n: int,
    method: Method,
    adapter: str | None,
    seed: int | None,
    scope: Scope,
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
    read_prompts = finish(read(workspace, texts, study))
    by_text = {prompt.text: prompt for prompt in with_targets(read_prompts, targets, scope)}
    prompts = [by_text[text] for text in texts]
    chosen = method.cast(Policy(adapter=adapter), prompts, n, np.random.default_rng(seed))
    batches = [prompt.rewrites(casts) for prompt, casts in zip(prompts, chosen, strict=True)]
    return Rewrites(prompts, batches, [*([] if study else targets.unmatched(texts)), *notes])


def note_on_several_people(
    readings: Mapping[str, Reading | None], method: Method, scope: Scope, everyone: bool | None
) -> str:
    """What a run's report must say about its prompts with several roles, or with a group that it cannot steer."""
    read_prompts, notes = [(text, reading) for text, reading in readings.items() if reading], []
    if with_roles := [(text, reading) for text, reading in read_prompts if reading.has_a_slot and reading.others]:
        pooled = everyone or (everyone is None and any(reading.counts_everyone for _, reading in with_roles))
        which = f"'{with_roles[0][0][:60]}'" + (" and others like it" if len(with_roles) > 1 else "")
        counts = "everyone counts together" if pooled else "whoever stands out counts"
        notes.append(
            f"A labeller cannot tell one role from another, so in {which} {counts}. Such shares can be on target while "
            "one role is always one group. To check a role, give it a prompt of its own."
        )
    if method.within(scope) != scope and any(reading.of_a_group for _, reading in read_prompts):
        notes.append(f"“{method.title}” cannot give the people of one image different groups, so it left groups alone.")
    return " ".join(notes)
