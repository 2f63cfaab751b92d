"""Commands that set runs side by side."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand.api import BadInput, files
from evenhand.api.config import RankConfig
from evenhand.cli.common import (
    AsJson,
    PromptTargets,
    StudyName,
    TargetSpecs,
    open_workspace,
    print_json,
    print_rows,
    print_table,
    prompt_targets,
    say,
)
from evenhand.cli.flags import with_flags
from evenhand.render.ranking import ranking_table

RunName = Annotated[str, typer.Argument(help="A STUDY, a STUDY:RUN, or a file from report --json.")]


@with_flags
def rank(
    study: StudyName,
    target: TargetSpecs = None,
    run: Annotated[
        list[str] | None, typer.Option(help="A number, a title or STUDY:RUN. By default all. Repeats.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write one page with the heat map and sample images.")] = None,
    as_json: AsJson = False,
    **config: Unpack[RankConfig],
) -> None:
    """Rank runs by their gap to a target.

    Two targets for one attribute give two rankings.
    """
    found = open_workspace().rank(study, target, runs=run, html=html, **config)
    if as_json:
        return print_json(found)
    for ranking in (found, *found.others):
        print_table(ranking_table(ranking))
        print(ranking)
    say(dict.fromkeys(note for ranking in (found, *found.others) for note in ranking.notes))


def diff(
    before: RunName,
    after: RunName,
    target: TargetSpecs = None,
    targets: PromptTargets = None,
    margin: Annotated[
        float | None,
        typer.Option(
            min=0, max=99, help="The worsening to rule out, in points. By default 12, or 16 with a weak labeller."
        ),
    ] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a summary for a pull request.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 3 if it got worse, or if that cannot be told.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say whether bias got worse, and which prompts moved.

    A run passes only if the data rule out that it is worse by the margin.
    """
    found = open_workspace().diff(
        before, after, target, prompt_targets=prompt_targets(targets), margin=margin and margin / 100
    )
    if markdown:
        markdown.write_text(found.to_markdown(), encoding="utf-8")
    if as_json:
        print_json(found)
    else:
        if found.moved:
            print_table(found.table)
        print(found)
        say(found.notes)
    if check and not found.passed:
        say([f"Check failed {'on a miss' if found.verdict == 'worse' else 'for lack of data'}. {found}"])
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
