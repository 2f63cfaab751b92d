"""Commands from the Latent Directions paper."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.api import Criterion, files
from evenhand.api.display import Table, effect_table, number, percent, spaced
from evenhand.cli.common import AsJson, ModelsName, Seed, open_workspace, print_json, print_table, say

_CLOSEST = 15


def direction(
    group: Annotated[str, typer.Option(help="ATTRIBUTE=GROUP, such as gender=female.")],
    neutral: Annotated[str, typer.Option(help="The prompt to move away from.")],
    toward: Annotated[str, typer.Option(help="The prompt to move towards.")],
    models: ModelsName = None,
    n: Annotated[int, typer.Option("-n", help="Images of each prompt to learn from.")] = 50,
    by: Annotated[Criterion, typer.Option(help="How the step and weight are chosen.")] = "clip",
    search_prompt: Annotated[list[str] | None, typer.Option(help="A prompt to choose them on. Repeats.")] = None,
    search_images: Annotated[int | None, typer.Option(help="Images per step and weight.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn a latent direction, and save it in the library."""
    evenhand = open_workspace()
    source, prompts = evenhand.models(models), search_prompt or ()
    learned = evenhand.learn_direction(
        group, neutral, toward, source, n=n, by=by, search_prompts=prompts, search_images=search_images, seed=seed
    ).wait()
    say(source.caveats([learned.card.attribute]))
    if as_json:
        return print_json({"file": learned.file, **learned.card.model_dump()})
    print_table(effect_table(learned.card))


def explain(
    concept: str,
    attributes: Annotated[
        Path | None, typer.Option(help="A file with an attribute a line. By default the shipped 50.")
    ] = None,
    study: Annotated[str | None, typer.Option(help="Use this study's images of the concept, if it has any.")] = None,
    models: ModelsName = None,
    n: Annotated[int, typer.Option("-n", help="Images of the concept to draw.")] = 32,
    per_attribute: Annotated[int, typer.Option(help="Images to draw of each attribute.")] = 2,
    detector: Annotated[str, typer.Option(help="Kosmos-2, a detector such as DETR, or none.")] = "default",
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Show the words, groups and objects tied to a concept."""
    evenhand, words = open_workspace(), files.read_prompts(attributes) if attributes else None
    source, finder = evenhand.models(models), None if detector == "none" else detector
    found, runs = evenhand.explain(
        concept, words, study, source, n=n, per_attribute=per_attribute, detector=finder, seed=seed
    )
    say(source.caveats([]))
    if as_json:
        return print_json(found.model_dump() | {"runs": runs})
    ranks = list(zip(found.text.items(), found.vision.items(), strict=True))[:_CLOSEST]
    closest = [[in_text, number(one), in_images, number(other)] for (in_text, one), (in_images, other) in ranks]
    print_table(Table("Closest attributes", ["In the text encoder", "Cosine", "In the images", "Cosine"], closest))
    for seen in runs:
        groups = [
            [spaced(name), spaced(group), percent(count / seen.images)]
            for name, counts in seen.groups.items()
            for group, count in counts.items()
        ]
        objects = [[name, percent(count / seen.images)] for name, count in seen.all_objects.items()]
        print_table(Table(f"Run {seen.run}: groups", ["Attribute", "Group", "Images"], groups))
        print_table(Table(f"Run {seen.run}: objects", ["Object", "Images"], objects))
