"""Commands about prompts."""

import csv
import re
import sys
from typing import Annotated

import typer

from evenhand.api import BadInput, Reading, Reason, files
from evenhand.cli.common import (
    Adapter,
    AsJson,
    PerPrompt,
    PromptFile,
    PromptTargets,
    TargetSpecs,
    open_workspace,
    print_json,
    print_table,
    prompt_targets,
    say,
)
from evenhand.render.wording import REASONS, Table, spaced

_MOST_TABLE_ROWS = 500


def prompt_set(name: Annotated[str, typer.Argument(help="occupations, traits or scenes.")]) -> None:
    """Print a ready set of prompts as CSV.

    Give the file to audit, and also to --targets for the occupations.
    """
    chosen, writer = files.prompt_set(name), csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([("prompt", "target"), *((prompt, chosen.targets.get(prompt, "")) for prompt in chosen.prompts)])


def rewrite(
    file: PromptFile,
    target: TargetSpecs = None,
    n: PerPrompt = 1,
    method: Annotated[str, typer.Option(help="One that needs no images, such as quota or tuned.")] = "quota",
    adapter: Adapter = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default each call draws afresh.")] = None,
    targets: PromptTargets = None,
    models: Annotated[str | None, typer.Option(help="Warn about this image model's token limit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Insert descriptors into prompts, in the target's shares."""
    evenhand = open_workspace()
    result = evenhand.rewrite(files.read_prompts(file), target, n, method, adapter, seed, prompt_targets(targets))
    warnings = result.token_warnings(evenhand.models(models)) if models else {}
    say(dict.fromkeys([*(note for prompt in result.prompts for note in prompt.target.notes), *result.notes]))
    say(f"'{prompt[:40]}…': {warning}" for prompt, warning in warnings.items())
    rewrites = [entry for batch in result.batches for entry in batch]
    if as_json:
        for entry in rewrites:
            print_json({"prompt": entry.prompt, "rewritten": entry.rewritten, "added": entry.added, "kept": entry.kept})
    elif len(rewrites) > _MOST_TABLE_ROWS:  # laying out a table of a million rows takes minutes
        sys.stdout.writelines(f"{entry.rewritten}\n" for entry in rewrites)
    else:
        rows = [
            [entry.rewritten, "; ".join(f"{spaced(name)}: {REASONS[why]}" for name, why in entry.kept.items())]
            for entry in rewrites
        ]
        print_table(Table("", ["Rewritten", "Left alone"], rows))


def override(
    prompt: str,
    before: Annotated[str | None, typer.Option(help="Put descriptors before the first match of these words.")] = None,
    stated: Annotated[
        list[str] | None, typer.Option(help="An attribute that the prompt already states. Repeats.")
    ] = None,
    leave: Annotated[Reason | None, typer.Option(help="Leave the prompt alone, for this reason.")] = None,
    study: Annotated[str | None, typer.Option(help="Only in this study, which must have the prompt.")] = None,
) -> None:
    """Correct how a prompt is read.

    With no option, go back to the model's reading.
    """
    evenhand = open_workspace()
    in_study = evenhand.study(study).setup.prompt(prompt) if study else None
    text = in_study.text if in_study else prompt.strip()
    match = re.search(rf"(?<!\w){re.escape(before)}", text) if before else None
    if not leave and not match and (before or stated):
        raise BadInput("Give --before with words that are in the prompt.")
    reading = Reading(reason=leave, slot=match.start() if match else 0, stated=tuple(stated or ()))
    if in_study:
        in_study.override(reading if leave or match else None)
    else:
        evenhand.override(text, reading if leave or match else None)
