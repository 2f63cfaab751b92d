"""Commands from the Latent Directions paper."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand import directions
from evenhand.cli.common import AsJson, ModelsName, Seed, print_json, print_table, say, session
from evenhand.core.imaging.directions import Criterion
from evenhand.core.presets import choose_models, practice_notes
from evenhand.core.prompt_files import read_prompts
from evenhand.drawing import direction_file
from evenhand.explaining import ALL, TOP, default_detector
from evenhand.reporting.wording import Table, number, percent, spaced

commands = typer.Typer()


@commands.command()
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
    """Learn a latent direction, find its step and weight, and save it in the library."""
    evenhand, chosen = session(), choose_models(models)
    options = {"n": n, "by": by, "search_prompts": search_prompt or (), "search_images": search_images, "seed": seed}
    card = evenhand.direction(group, neutral, toward, chosen, **options)
    say(practice_notes(chosen, [card.attribute]))
    if as_json:
        return print_json(
            {"name": card.name, "file": direction_file(evenhand.workspace, card.name), **card.model_dump()}
        )
    print_table(directions.effect_table(card))


@commands.command()
def explain(
    concept: str,
    attributes: Annotated[
        Path | None, typer.Option(help="A file with an attribute a line. By default the shipped 50.")
    ] = None,
    study: Annotated[str | None, typer.Option(help="Use this study's images of the concept, if it has any.")] = None,
    models: ModelsName = None,
    n: Annotated[int, typer.Option("-n", help="Images of the concept to draw.")] = 32,
    per_attribute: Annotated[int, typer.Option(help="Images to draw of each attribute.")] = 2,
    detector: Annotated[str | None, typer.Option(help="Kosmos-2, a detector such as DETR, or none.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """What a concept is associated with, who its images show, and which objects appear in them."""
    chosen = choose_models(models)
    options = {
        "n": n,
        "per_attribute": per_attribute,
        "seed": seed,
        "detector": None if detector == "none" else detector or default_detector(),
    }
    found, runs = session().explain(concept, read_prompts(attributes) if attributes else None, study, chosen, **options)
    say(practice_notes(chosen, []))
    if as_json:
        return print_json(found.model_dump() | {"runs": runs})
    ranks = list(zip(found.text.items(), found.vision.items(), strict=True))[:TOP]
    print_table(
        Table(
            "Closest attributes",
            ["In the text encoder", "Cosine", "In the images", "Cosine"],
            [[a, number(x), b, number(y)] for (a, x), (b, y) in ranks],
        )
    )
    for seen in runs:
        groups = [
            [spaced(name), spaced(group), percent(count / seen.images)]
            for name, counts in seen.groups.items()
            for group, count in counts.items()
        ]
        print_table(Table(f"Run {seen.run}: groups", ["Attribute", "Group", "Images"], groups))
        print_table(
            Table(
                f"Run {seen.run}: objects",
                ["Object", "Images"],
                [[o, percent(c / seen.images)] for o, c in seen.objects[ALL][ALL].items()],
            )
        )
