"""Commands that fine-tune the rewriter, and gather prompts for it to train on."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from evenhand.api import files
from evenhand.api.display import Table, percent, tuning_summary
from evenhand.api.hosting import SMOLLM
from evenhand.cli.common import (
    AsJson,
    LabellerName,
    ModelsName,
    PerPrompt,
    PromptFile,
    Seed,
    TargetSpecs,
    open_workspace,
    print_json,
    print_table,
    say,
)


def tune(
    out: Annotated[Path, typer.Option(help="A new folder for the rounds. The best round ends up at its top.")],
    target: TargetSpecs = None,
    method: Literal["proportional", "direct"] = "proportional",
    rate: Annotated[float | None, typer.Option(help="The base learning rate.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Stop at this largest gap, in points.")] = None,
    rounds: Annotated[int, typer.Option(help="The round cap.")] = 10,
    adapter: Annotated[Path | None, typer.Option(help="Start from this adapter instead of the shipped one.")] = None,
    feedback: Annotated[
        Path | None, typer.Option(help="A prompt file: measure each round on images of these prompts.")
    ] = None,
    study: Annotated[str, typer.Option(help="Where the feedback's images go.")] = "fine-tune",
    n: PerPrompt = 50,
    models: ModelsName = None,
    labeller: LabellerName = "clip",
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Tune the rewriter's own shares to a target."""
    evenhand, gap = open_workspace(), threshold and threshold / 100
    images = evenhand.feedback(files.read_prompts(feedback), study, n, models, labeller) if feedback else None
    history = evenhand.tune(
        target or [], out, adapter, images, method=method, rate=rate, threshold=gap, rounds=rounds, seed=seed
    )
    say([*history.tuning.target.notes, *tuning_summary(history)])
    if as_json:
        outcome = {"out": out, "converged": history.converged, "best": history.best}
        return print_json(outcome | {"rounds": history.rounds})
    rows = [
        [
            str(done.number),
            *map(percent, (done.prompted.gap, done.worst_prompt, done.perceived.gap if done.perceived else None)),
        ]
        for done in history.rounds
    ]
    print_table(Table("", ["Round", "Largest gap", "On the worst prompt", "In the images"], rows))


def draft(
    file: PromptFile,
    n: Annotated[int, typer.Option("-n", min=1)] = 20,
    writer: Annotated[str, typer.Option(help="Any instruction-following model.")] = SMOLLM,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Have a model write more training prompts like yours.

    Give it five to ten. Review what it writes, then give that to `pairs`.
    """
    drafts = open_workspace().draft(files.read_prompts(file), count=n, writer=writer, seed=seed)
    if as_json:
        return print_json({"prompts": drafts})
    print(*drafts, sep="\n")


def pairs(
    file: PromptFile,
    target: TargetSpecs = None,
    alpaca: Annotated[Path | None, typer.Option(help="Write generic and specific pairs in the Alpaca format.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Add the prompts to what `tune` trains on.")] = False,
    as_json: AsJson = False,
) -> None:
    """Turn prompts into training pairs."""
    evenhand, texts = open_workspace(), files.read_prompts(file)
    if keep:
        say(f"No subject to describe, so not kept: {text}" for text in evenhand.add_training_prompts(texts))
    entries = evenhand.training_pairs(texts, target or "equal", alpaca)
    if as_json:
        return print_json(entries)
    print_table(Table("", ["Generic", "Specific"], [[entry["input"], entry["output"]] for entry in entries]))
