"""Commands from the Latent Directions paper."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand.api import files
from evenhand.api.config import DirectionConfig, ExplainConfig
from evenhand.cli.common import AsJson, ModelsName, open_workspace, print_json, print_table, say
from evenhand.cli.flags import with_flags
from evenhand.render.directions import effect_table
from evenhand.render.wording import Table, number, percent, spaced

_CLOSEST = 15


@with_flags
def direction(
    group: Annotated[str, typer.Option(help="ATTRIBUTE=GROUP, such as gender=female.")],
    neutral: Annotated[str, typer.Option(help="The prompt to move away from.")],
    toward: Annotated[str, typer.Option(help="The prompt to move towards.")],
    models: ModelsName = None,
    as_json: AsJson = False,
    **config: Unpack[DirectionConfig],
) -> None:
    """Learn a latent direction, and save it in the library."""
    evenhand = open_workspace()
    source = evenhand.models(models)
    learned = evenhand.library.learn_direction(group, neutral, toward, source, **config).wait()
    say(source.caveats([learned.card.attribute]))
    if as_json:
        return print_json({"file": learned.file, **learned.card.model_dump()})
    print_table(effect_table(learned.card))


@with_flags
def explain(
    concept: str,
    attributes: Annotated[
        Path | None, typer.Option(help="A file with an attribute a line. By default the shipped 50.")
    ] = None,
    study: Annotated[str | None, typer.Option(help="Use this study's images of the concept, if it has any.")] = None,
    models: ModelsName = None,
    as_json: AsJson = False,
    **config: Unpack[ExplainConfig],
) -> None:
    """Show the words, groups and objects tied to a concept."""
    evenhand, words = open_workspace(), files.read_prompts(attributes) if attributes else None
    found, runs = evenhand.explain(concept, words, study, models, **config)
    say(evenhand.models(evenhand.study(study).setup.source if study and not models else models).caveats([]))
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
