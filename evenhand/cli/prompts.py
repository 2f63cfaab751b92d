"""Commands about prompts."""

import csv
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand.api import BadInput, Evenhand, Reading, Reason, Recipe, Rewrites, Role, Scope, files
from evenhand.api.config import ScopeOptions
from evenhand.cli.common import (
    Adapter,
    AsJson,
    PerPrompt,
    PromptFile,
    PromptTargets,
    RunNumber,
    TargetSpecs,
    open_workspace,
    print_json,
    print_table,
    prompt_targets,
    say,
)
from evenhand.cli.flags import with_flags
from evenhand.render.rewriting import coverage_lines, recipe_lines, recipe_table, why_left_alone
from evenhand.render.wording import Table

_MOST_TABLE_ROWS = 500


def prompt_set(name: Annotated[str, typer.Argument(help="occupations, workforce, traits or scenes.")]) -> None:
    """Print a ready set of prompts as CSV.

    Give the file to audit, and also to --targets for the occupations.
    """
    chosen, writer = files.prompt_set(name), csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([("prompt", "target"), *((prompt, chosen.targets.get(prompt, "")) for prompt in chosen.prompts)])


@with_flags
def rewrite(
    file: PromptFile,
    target: TargetSpecs = None,
    n: PerPrompt = 1,
    recipe: Annotated[Path | None, typer.Option(help="Show what this recipe sends, in place of a target.")] = None,
    method: Annotated[str | None, typer.Option(help="One that needs no images: quota, the default, or tuned.")] = None,
    adapter: Adapter = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default each call draws afresh.")] = None,
    targets: PromptTargets = None,
    models: Annotated[str | None, typer.Option(help="Warn about this image model's token limit.")] = None,
    as_json: AsJson = False,
    **config: Unpack[ScopeOptions],
) -> None:
    """Insert descriptors into prompts, in a target's shares or as a recipe does."""
    texts = files.read_prompts(file)
    if recipe:
        _refuse_beside_a_recipe(target=target, targets=targets, method=method, adapter=adapter, **config)
        result = Recipe.load(recipe).preview(texts, n, seed)
    else:
        own = prompt_targets(targets)
        result = open_workspace().rewrite(texts, target, n, method or "quota", adapter, seed, own, **config)
        say(dict.fromkeys([*(note for prompt in result.prompts for note in prompt.target.notes), *result.notes]))
    warnings = result.token_warnings(Evenhand.models(models)) if models else {}
    say(f"'{prompt[:40]}…': {warning}" for prompt, warning in warnings.items())
    _print_rewrites(result, as_json)
    say(coverage_lines(result.coverage, as_flags=True))


def _refuse_beside_a_recipe(**options: object) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value not in (None, [])]:
        raise BadInput(f"A recipe sends what it was made to send. Leave out {', '.join(given)}, or make a new recipe.")


def _print_rewrites(result: Rewrites, as_json: bool) -> None:
    rewrites = [(prompt, each) for prompt, batch in zip(result.prompts, result.batches, strict=True) for each in batch]
    if as_json:
        for prompt, each in rewrites:
            own = {"prompt": each.prompt, "rewritten": each.rewritten, "added": each.added, "kept": each.kept}
            print_json(own | {"others": each.others, "reason": prompt.reason, "language": prompt.reading.language})
    elif len(rewrites) > _MOST_TABLE_ROWS:  # laying out a table of a million rows takes minutes
        sys.stdout.writelines(f"{each.rewritten}\n" for _, each in rewrites)
    else:
        rows = [[each.rewritten, "; ".join(why_left_alone(prompt))] for prompt, each in rewrites]
        print_table(Table("", ["Rewritten", "Left alone"], rows))


@with_flags
def recipe(
    folder: Path,
    study: Annotated[str | None, typer.Option(help="The study whose fix to export.")] = None,
    run: RunNumber = None,
    target: TargetSpecs = None,
    targets: PromptTargets = None,
    deny: Annotated[
        Path | None, typer.Option(help="A file of words or phrases. Prompts with one are left alone.")
    ] = None,
    **config: Unpack[ScopeOptions],
) -> None:
    """Export a fix for your own program, and say what it will do.

    That is a comparison's winner, a study's latest run, or a target alone.
    """
    denied, own = files.read_phrases(deny) if deny else [], prompt_targets(targets)
    summary = open_workspace().recipe(study, folder, run, denied, target=target, prompt_targets=own, **config).summary()
    if summary.rules:
        print_table(recipe_table(summary))
    print(*recipe_lines(summary), sep="\n")
    if summary.in_words:
        quoted = shlex.quote(str(folder))
        say([f"Try it with: evenhand rewrite PROMPTS --recipe {quoted}"])
        say([f"Serve it with: evenhand gateway {quoted} --upstream URL"])
    say([f"Load it with evenhand.Recipe.load({str(folder)!r})."])


def override(
    prompt: str,
    before: Annotated[
        list[str] | None,
        typer.Option(help="Put descriptors before the first match of these words. Repeat it for each further role."),
    ] = None,
    stated: Annotated[
        list[str] | None,
        typer.Option(help="An attribute that the prompt already states, or WORDS=ATTRIBUTE for one role. Repeats."),
    ] = None,
    leave: Annotated[Reason | None, typer.Option(help="Leave the prompt alone, for this reason.")] = None,
    language: Annotated[str | None, typer.Option(help="It is about one person, or a group, in this language.")] = None,
    group: Annotated[bool, typer.Option("--group", help="It is about a group of unrelated people.")] = False,
    study: Annotated[str | None, typer.Option(help="Only in this study, which must have the prompt.")] = None,
) -> None:
    """Correct how a prompt is read.

    With no option, go back to the model's reading.
    """
    evenhand = open_workspace()
    in_study = evenhand.study(study).setup.prompt(prompt) if study else None
    text = in_study.text if in_study else prompt.strip()
    given = before or stated or leave or language or group
    reading = _typed_reading(text, before or [], stated or [], leave, language, group) if given else None
    if in_study:
        in_study.override(reading)
    else:
        evenhand.override(text, reading)


def _typed_reading(
    text: str, before: list[str], stated: list[str], leave: Reason | None, language: str | None, group: bool
) -> Reading:
    code, *more = Scope().with_options(language).languages or (Reading().language,)
    if more or (group and leave):
        raise BadInput("A prompt has one language, and is either a group to steer or one to leave alone.")
    needs_a_slot = code == "en" and not leave and not group
    if before and not needs_a_slot and not leave:
        raise BadInput(
            "A group, or a prompt in another language, is described after its last word. Leave out --before."
        )
    matches = [re.search(rf"(?<!\w){re.escape(words)}", text) if words else None for words in before]
    if needs_a_slot and not (matches and all(matches)):
        raise BadInput("Give --before with words that are in the prompt.")
    of_role: dict[str, list[str]] = {words: [] for words in before or [""]}
    for words, _, name in (entry.rpartition("=") for entry in stated):
        if words and words not in of_role:
            raise BadInput(f"In --stated {words}={name}, '{words}' must be the words of a --before.")
        of_role[words or next(iter(of_role))].append(name)
    slots = [match.start() for match in matches if match and needs_a_slot] or [0]
    main, *others = (Role(slot=slot, stated=tuple(own)) for slot, own in zip(slots, of_role.values(), strict=False))
    reason = "several_people" if group else leave
    return Reading(reason=reason, **dict(main), language=code, others=tuple(others), unrelated=group)
