"""The command that rebuilds the shipped models. Each trainer is imported on use, since it needs torch."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from evenhand.api.hosting import SMOLLM

train = typer.Typer(no_args_is_help=True)
Folder = Annotated[Path, typer.Argument(help="Where to write it.")]
ExtraPrompts = Annotated[
    list[Path] | None,
    typer.Option(exists=True, dir_okay=False, help="More prompts to train on, as lines of LABEL | prompt. Repeats."),
]
TrainingSeed = Annotated[int, typer.Option(min=0, help="One seed gives one model.")]


@train.callback()
def _log_progress() -> None:
    """Rebuild a model that ships with Evenhand."""
    logging.getLogger("evenhand").setLevel(logging.INFO)


@train.command()
def reader(
    folder: Folder,
    extra: ExtraPrompts = None,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the prompts.")] = 4,
    seed: TrainingSeed = 0,
    start_from: Annotated[Path | None, typer.Option(exists=True, help="A reader to train further.")] = None,
) -> None:
    """The prompt reader. An interrupted run goes on from its last checkpoint."""
    from evenhand.core.prompts.reader.train import train_reader

    train_reader(folder, extra or [], epochs, seed, start_from)


@train.command()
def adapter(
    folder: Folder,
    language_model: Annotated[str, typer.Option(help="Any causal language model.")] = SMOLLM,
    extra: ExtraPrompts = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps of the optimiser.")] = 600,
    seed: TrainingSeed = 0,
) -> None:
    """The rewriter's adapter with equal shares, which `evenhand tune` starts from."""
    from evenhand.core.methods.tuned.train import train_adapter

    train_adapter(folder, language_model, extra or [], steps, seed)


@train.command()
def practice(
    folder: Folder,
    effort: Annotated[float, typer.Option(min=0, help="Scales the number of steps.")] = 1.0,
    seed: TrainingSeed = 0,
) -> None:
    """Both practice image models and their CLIP. Parts that the folder already holds are kept."""
    from evenhand.core.practice.train import train_practice_models

    train_practice_models(folder, effort, seed)


@train.command()
def vocabulary(folder: Folder) -> None:
    """The caption vectors of the shipped vocabulary of `evenhand stereotypes`."""
    from evenhand.core.perception.vocabulary import write_shipped_vectors

    write_shipped_vectors(folder)
