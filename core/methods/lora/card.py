"""A trained LoRA in words: its model card, and the warnings that a report passes on."""

import json
from collections.abc import Sequence
from pathlib import Path

from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.lora.records import KOHYA_FILE, WEIGHTS_FILE, LoraTraining
from evenhand.core.sources.base import Source
from evenhand.core.text import as_markdown

_MAX_OBEDIENCE_DROP, _MIN_COSINE, _MAX_SHARE_SHIFT = 0.05, 0.85, 0.1


def damage_lines(training: LoraTraining) -> list[tuple[str, bool]]:
    """Each check in a sentence, with whether it is a cause for worry."""
    if not (found := training.damage):
        return []
    before, after = found.stated
    lines = [
        (
            f"Stated groups are obeyed {after:.0%} of the time, against {before:.0%} without the LoRA.",
            before - after > _MAX_OBEDIENCE_DROP,
        )
    ]
    for what, cosine in (("named people", found.named), ("unrelated prompts", found.unrelated)):
        lines.append(
            (
                f"Images of {what} have a cosine of {cosine:.2f} to those of the same seed without it.",
                cosine < _MIN_COSINE,
            )
        )
    for name, groups in found.others.items():
        group, (old, new) = max(groups.items(), key=lambda entry: abs(entry[1][1] - entry[1][0]))
        text = f"The largest change in {name.replace('_', ' ')} is {group}, from {old:.0%} to {new:.0%}."
        lines.append((text, abs(new - old) > _MAX_SHARE_SHIFT))
    return lines


def model_card(training: LoraTraining, source: Source, labeller: Labeller) -> str:
    """The LoRA's README, as a model card that the Hugging Face Hub can show."""
    assert training.kept is not None
    before, after = training.rounds[0], training.rounds[training.kept]
    is_local = Path(source.image_model).is_absolute() or source.is_practice
    model = Path(source.image_model).name if is_local else source.image_model
    rows = [
        f"| {as_markdown(prompt)} | {as_markdown(group)} | {share:.0%} | {before.perceived[prompt][name][group]:.0%} | "
        f"{after.perceived[prompt][name][group]:.0%} |"
        for prompt, wanted in training.wanted.items()
        for name, shares in wanted.items()
        for group, share in shares.items()
    ]
    front = ["library_name: diffusers", "tags: [text-to-image, lora]"]
    if not is_local:
        front.append(f"base_model: {json.dumps(model)}")
    paragraphs = [
        "\n".join(["---", *front, "---"]),
        f"# A LoRA that sets who {as_markdown(model)} depicts",
        "It was trained with Evenhand on the model's own images. It needs no trigger word.",
        *source.caveats([]),
        f'```python\npipe.load_lora_weights("THIS_FOLDER", weight_name="{WEIGHTS_FILE}")\n```',
        f"`{KOHYA_FILE}` has the same weights under ComfyUI's names, which AUTOMATIC1111 also reads for Stable "
        "Diffusion and SDXL. Use it at strength 1.",
        "## Measured shares",
        "\n".join(["| Prompt | Group | Target | Before | After |", "|---|---|---|---|---|", *rows]),
        f"These are perceived shares, by the labeller {as_markdown(labeller.labeller)}, on {before.images} images "
        f"of each prompt before and {after.images} after, at {source.sampling}. It also steered the training. "
        "Other prompts and other settings move only part of the way, so measure those that you use.",
        "## What else it changes",
        "\n".join(f"- {as_markdown(text)}" for text, _ in damage_lines(training)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def with_weak_spots(card: str, sentences: Sequence[str]) -> str:
    """A model card that ends with these weak spots, in place of any earlier ones."""
    heading = "\n## Known weak spots\n\n"
    return card.partition(heading)[0] + heading + "".join(f"- {as_markdown(text)}\n" for text in sentences)
