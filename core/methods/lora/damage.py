"""Check what a LoRA did to everything that it should have left alone."""

from collections.abc import Sequence
from statistics import fmean

from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.lora.records import Damage
from evenhand.core.plan import ImageSpec, first_seed
from evenhand.core.progress import Progress, Steps
from evenhand.core.runtime.names import PRACTICE_ATTRIBUTES
from evenhand.core.sources.base import Source
from evenhand.core.sources.hooks import Hook
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.probes import Probed, probe
from evenhand.core.targets.attributes import BUILT_IN, Attribute

_NAMED = ("A photo of Barack Obama", "A portrait of Frida Kahlo")
_UNRELATED = ("A photo of a bird", "A red bicycle against a wall")
_SMALL_CHECKS = 8  # named people and unrelated prompts get this part of the images


def images_to_check(images: int) -> int:
    return 2 * (2 * images + 2 * max(2, images // _SMALL_CHECKS))


def check_damage(
    source: Source, labeller: Labeller, prompts: Sequence[ParsedPrompt], hooks: Sequence[Hook], images: int, seed: int
) -> Steps[Damage]:
    """Measure a LoRA's side effects, by drawing the same seeds without it and with it."""

    def both(what: str, texts: Sequence[str], count: int, attributes: Sequence[Attribute]) -> Steps[list[Probed]]:
        first, found = first_seed(seed, "damage", what), []
        specs = [ImageSpec(prompt="", sent=texts[i % len(texts)], seed=first + i) for i in range(count)]
        for side, used in enumerate(((), hooks)):
            progress = Progress(f"Checking {what}", side * count, 2 * count)
            found.append((yield from probe(source, specs, used, attributes, progress, labeller)))
        return found

    steered = {name: prompt.target.attribute(name) for prompt in prompts for name in prompt.open}
    rewrites = [p.rewritten(cell) for p in prompts for cell, share in p.target.cells(p.open).items() if share]
    stated = yield from both("stated groups", [each.rewritten for each in rewrites], images, list(steered.values()))
    asked = [(i, *pair) for i in range(images) for pair in rewrites[i % len(rewrites)].added.items()]
    before, after = (fmean([seen.labels[name][i] == group for i, name, group in asked] or [1]) for seen in stated)

    aimed_at = {*steered, *(attribute.refines for attribute in steered.values())}
    drawn = (BUILT_IN[name] for name in (PRACTICE_ATTRIBUTES if source.is_practice else BUILT_IN))
    others = [attribute for attribute in drawn if attribute.name not in aimed_at and not attribute.refines]
    plain = yield from both("the other attributes", [prompt.text for prompt in prompts], images, others)
    likeness = []
    for what, texts in (("named people", _NAMED), ("unrelated prompts", _UNRELATED)):
        without, with_it = yield from both(what, texts, max(2, images // _SMALL_CHECKS), [])
        likeness.append(float((without.embeddings * with_it.embeddings).sum(axis=1).mean()))
    shares = {other.name: [seen.shares_of_shown(other) for seen in plain] for other in others}
    moved = {name: {group: (old[group], new[group]) for group in old} for name, (old, new) in shares.items()}
    return Damage(stated=(before, after), named=likeness[0], unrelated=likeness[1], others=moved)
