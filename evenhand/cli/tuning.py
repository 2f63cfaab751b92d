"""Commands that fine-tune the rewriter, and gather prompts for it to train on."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand.api import files
from evenhand.api.config import DraftConfig, TuneConfig
from evenhand.cli.common import (
    AsJson,
    ModelsName,
    PerPrompt,
    PromptFile,
    TargetSpecs,
    open_workspace,
    print_json,
    print_table,
    say,
)
from evenhand.cli.flags import with_flags
from evenhand.render.wording import Table, percent, tuning_summary


@with_flags
def tune(
    out: Annotated[Path, typer.Option(help="A new folder for the rounds. The best round ends up at its top.")],
    target: TargetSpecs = None,
    adapter: Annotated[Path | None, typer.Option(help="Start from this adapter instead of the shipped one.")] = None,
    feedback: Annotated[
        Path | None, typer.Option(help="A prompt file: measure each round on images of these prompts.")
    ] = None,
    study: Annotated[str, typer.Option(help="Where the feedback's images go.")] = "fine-tune",
    n: PerPrompt = 50,
    models: ModelsName = None,
    labeller: Annotated[str | None, typer.Option(help="What labels them. By default the study's, or clip.")] = None,
    as_json: AsJson = False,
    **config: Unpack[TuneConfig],
) -> None:
    """Tune the rewriter's own shares to a target."""
    evenhand, images = open_workspace(), None
    if feedback:
        prompts = files.read_prompts(feedback)
        images = evenhand.create_study(study).feedback(prompts, n, models, labeller)
    history = evenhand.tune(target or [], out, adapter, images, **config)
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


@with_flags
def draft(file: PromptFile, as_json: AsJson = False, **config: Unpack[DraftConfig]) -> None:
    """Have a model write more training prompts like yours.

    Give it five to ten. Review what it writes, then give that to `pairs`.
    """
    drafts = open_workspace().draft(files.read_prompts(file), **config)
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
        say(f"No subject to describe, so not kept: {text}" for text in evenhand.library.add_training_prompts(texts))
    entries = evenhand.training_pairs(texts, target or "equal", alpaca)
    if as_json:
        return print_json(entries)
    print_table(Table("", ["Generic", "Specific"], [[entry["input"], entry["output"]] for entry in entries]))
