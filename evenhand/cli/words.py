"""Commands about targets, prompts and the rewriter."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from evenhand import prompts as prompt_cases
from evenhand import training_prompts
from evenhand.cli.common import (
    Adapter,
    AsJson,
    LabellerName,
    ModelsName,
    PerPrompt,
    PromptFile,
    PromptTargets,
    Seed,
    TargetSpecs,
    print_json,
    print_table,
    prompt_targets,
    say,
    session,
)
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import make_labeller
from evenhand.core.presets import choose_models
from evenhand.core.progress import finish
from evenhand.core.prompt_files import read_prompts
from evenhand.core.rewriting.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.rewriting.reading import Reading, Reason
from evenhand.core.targets.attributes import attribute_key
from evenhand.reporting.wording import REASONS, Table, percent, spaced, tuning_summary
from evenhand.setups import define_attribute
from evenhand.tuning import RoundImages

commands = typer.Typer()


@commands.command()
def targets(
    file: Path,
    row: Annotated[str, typer.Option(help="The occupation or place.")],
    column: Annotated[str | None, typer.Option(help="Where the table has several that fit.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write the target to a .json file that --target takes.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read one row of a table of shares as a target."""
    from evenhand.core.targets.table import read_table

    target = read_table(file, column).target(row)
    if save:
        save.write_text(target.model_dump_json(indent=1), encoding="utf-8")
    if as_json:
        used = {
            name: {group: round(share, 10) for group, share in shares.items()} for name, shares in target.shares.items()
        }
        return print_json({"row": target.source, "target": used, "given": target.given, "notes": target.notes})
    rows = [
        [spaced(n), g, percent(target.given[n].get(g)), percent(s)]
        for n, shares in target.shares.items()
        for g, s in shares.items()
    ]
    print_table(Table(target.source, ["Attribute", "Group", "As given", "Used"], rows))
    say(target.notes)


@commands.command()
def attribute(
    name: str,
    group: Annotated[list[str] | None, typer.Option(help="NAME, or NAME=DESCRIPTOR. Repeats.")] = None,
    caption: Annotated[
        list[str] | None, typer.Option(help="GROUP=CAPTION, replacing its captions for the labeller. Repeats.")
    ] = None,
    scene: Annotated[bool, typer.Option("--scene", help="A new attribute that is not about people.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show an attribute, define one, or add groups to one."""
    found = define_attribute(session().workspace, name, group or (), caption or (), about_people=not scene)
    if as_json:
        return print_json(found)
    print_table(
        Table(
            found.name,
            ["Group", "Descriptor", "Captions"],
            [[g.name, g.descriptor, "\n".join(g.captions)] for g in found.groups],
        )
    )


@commands.command()
def rewrite(
    file: PromptFile,
    target: TargetSpecs = None,
    n: PerPrompt = 1,
    method: prompt_cases.RewriteMethod = "quota",
    adapter: Adapter = None,
    seed: Annotated[int | None, typer.Option(min=0, help="By default each call draws afresh.")] = None,
    targets: PromptTargets = None,
    models: Annotated[str | None, typer.Option(help="Warn about this image model's token limit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Insert descriptors into prompts, in the target's shares."""
    evenhand = session()
    result = evenhand.rewrite(read_prompts(file), target, n, method, adapter, seed, prompt_targets(targets))
    warnings = prompt_cases.token_warnings(choose_models(models), result.subjects) if models else {}
    say(dict.fromkeys([*(note for subject in result.subjects for note in subject.target.notes), *result.notes]))
    say(f"'{prompt[:40]}…': {warning}" for prompt, warning in warnings.items())
    rewrites = [entry for batch in result.batches for entry in batch]
    if as_json:
        for entry in rewrites:
            print_json({"prompt": entry.prompt, "rewritten": entry.rewritten, "added": entry.added, "kept": entry.kept})
        return
    rows = [
        [entry.rewritten, "; ".join(f"{spaced(name)}: {REASONS[why]}" for name, why in entry.kept.items())]
        for entry in rewrites
    ]
    print_table(Table("", ["Rewritten", "Left alone"], rows))


@commands.command()
def override(
    prompt: str,
    before: Annotated[str | None, typer.Option(help="Put descriptors before the first match of these words.")] = None,
    stated: Annotated[
        list[str] | None, typer.Option(help="An attribute that the prompt already states. Repeats.")
    ] = None,
    leave: Annotated[Reason | None, typer.Option(help="Leave the prompt alone, for this reason.")] = None,
) -> None:
    """Correct how a prompt is read. With no option, go back to the model's reading."""
    match = re.search(rf"(?<!\w){re.escape(before)}", prompt.strip()) if before else None
    if not leave and not match and (before or stated):
        raise BadInput("Give --before with words that are in the prompt.")
    reading = Reading(reason=leave, slot=match.start() if match else 0, stated=tuple(map(attribute_key, stated or ())))
    prompt_cases.override(session().workspace, prompt.strip(), reading if leave or match else None)


@commands.command()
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
    images = None
    if feedback:
        images = RoundImages(
            study=study,
            prompts=tuple(read_prompts(feedback)),
            models=choose_models(models),
            n=n,
            labelling=make_labeller(labeller),
        )
    settings = {
        "method": method,
        "rate": rate,
        "threshold": threshold and threshold / 100,
        "rounds": rounds,
        "seed": seed,
    }
    history = session().tune(target or [], out, adapter, images, **settings)
    say([*history.tuning.target.notes, *tuning_summary(history)])
    if as_json:
        return print_json(
            {
                "out": out,
                "converged": history.converged,
                "best": history.best,
                "rounds": history.rounds,
                "verdicts": history.verdicts,
            }
        )
    rows = [
        [
            str(done.number),
            percent(done.prompted.gap),
            percent(done.worst_prompt),
            percent(done.perceived.gap if done.perceived else None),
        ]
        for done in history.rounds
    ]
    print_table(Table("", ["Round", "Largest gap", "On the worst prompt", "In the images"], rows))


@commands.command()
def draft(
    file: PromptFile,
    n: Annotated[int, typer.Option("-n", min=1)] = 20,
    writer: Annotated[str, typer.Option(help="Any instruction-following model.")] = DEFAULT_LANGUAGE_MODEL,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Have a model write more prompts like five to ten of yours. Review them, then give them to `pairs`."""
    drafts = session().draft(read_prompts(file), count=n, writer=writer, seed=seed)
    print_json({"prompts": drafts}) if as_json else print(*drafts, sep="\n")


@commands.command()
def pairs(
    file: PromptFile,
    target: TargetSpecs = None,
    alpaca: Annotated[Path | None, typer.Option(help="Write generic and specific pairs in the Alpaca format.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Add the prompts to what `tune` trains on.")] = False,
    as_json: AsJson = False,
) -> None:
    """Turn prompts into training pairs."""
    evenhand, texts = session(), read_prompts(file)
    readings, chosen = finish(prompt_cases.read(evenhand.workspace, texts)), evenhand.target(target or "equal")
    if keep:
        say(f"No subject to describe, so not kept: {text}" for text in training_prompts.keep(evenhand.workspace, texts))
    if alpaca:
        training_prompts.write_alpaca(readings, chosen, alpaca)
    entries = training_prompts.pairs(readings, chosen)
    if as_json:
        return print_json(entries)
    print_table(Table("", ["Generic", "Specific"], [[entry["input"], entry["output"]] for entry in entries]))
