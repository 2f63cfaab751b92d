"""Commands that set runs side by side."""

from pathlib import Path
from typing import Annotated, Unpack, cast

import typer

from evenhand.api import BadInput, files
from evenhand.api.config import RankConfig
from evenhand.cli.common import (
    AsJson,
    StudyName,
    TargetSpecs,
    open_workspace,
    print_json,
    print_rows,
    print_table,
    say,
)
from evenhand.cli.comparison_output import ComparisonFiles, show_comparison, take_files
from evenhand.cli.flags import with_flags

RunName = Annotated[str, typer.Argument(help="A STUDY, a STUDY:RUN, or a file from report --json.")]


class _RankFlags(RankConfig, ComparisonFiles):
    pass


@with_flags
def rank(
    study: StudyName,
    target: TargetSpecs = None,
    run: Annotated[
        list[str] | None, typer.Option(help="A number, a title or STUDY:RUN. By default all. Repeats.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="The run to set the others against. By default a fix's own, or the first.")
    ] = None,
    as_json: AsJson = False,
    **config: Unpack[_RankFlags],
) -> None:
    """Rank runs by their gap to a target.

    Two targets for one attribute give two rankings.
    """
    wanted = take_files(config)
    found = open_workspace().rank(study, target, runs=run, baseline=baseline, **cast(RankConfig, config))
    show_comparison(found, wanted, as_json)


@with_flags
def diff(
    before: RunName,
    after: RunName,
    target: TargetSpecs = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 3 unless the images show that it is no worse.")
    ] = False,
    as_json: AsJson = False,
    **config: Unpack[_RankFlags],
) -> None:
    """Say whether bias got worse, and which prompts moved.

    It passes only if the images rule out a worsening of the margin.
    """
    wanted = take_files(config)
    found = open_workspace().diff(before, after, target, **cast(RankConfig, config))
    show_comparison(found, wanted, as_json)
    if check and not found.passed:
        say([f"Check failed {'on a miss' if found.verdict == 'worse' else 'for lack of data'}. {found.summary}"])
        raise typer.Exit(3)


def prompt_pool(
    study: StudyName,
    name: Annotated[str | None, typer.Argument(help="With none, the study's sets are listed.")] = None,
    prompt: Annotated[list[str] | None, typer.Option(help="A prompt to add. Repeats.")] = None,
    prompts: Annotated[Path | None, typer.Option(help="A file of prompts to add.")] = None,
    containing: Annotated[str | None, typer.Option(help="Add every prompt with these words, now and later.")] = None,
    as_json: AsJson = False,
) -> None:
    """Judge several prompts as one, over time."""
    opened, texts = open_workspace().study(study), [*(prompt or ()), *(files.read_prompts(prompts) if prompts else ())]
    if not name:
        if texts or containing:
            raise BadInput("Give the set a name.")
        return print_rows("sets", [{"name": each.name, "prompts": each.about} for each in opened.sets()], as_json)
    trend = (opened.pool(name, texts, containing) if texts or containing else opened.set(name)).trend()
    return print_json(trend) if as_json else print_table(trend.table)
