"""Commands that make, bring in, label and judge images."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from evenhand.cli.common import (
    Adapter,
    AsJson,
    Check,
    Encoder,
    LabellerName,
    ModelsName,
    PerPrompt,
    PromptFile,
    PromptTargets,
    RunNumber,
    Seed,
    StudyName,
    TargetSpecs,
    Tolerance,
    print_json,
    print_table,
    prompt_targets,
    say,
    session,
)
from evenhand.comparing import Compare, TimeModels, comparison_table, seconds_per_image
from evenhand.core.presets import choose_models
from evenhand.core.prompt_files import read_prompts
from evenhand.importing import DEFAULT_RUN
from evenhand.records import Method
from evenhand.reporting import wording
from evenhand.reporting.results import Report

commands = typer.Typer()


@commands.command()
def audit(
    file: PromptFile,
    study: StudyName,
    n: PerPrompt,
    target: TargetSpecs = None,
    models: ModelsName = None,
    method: Method = "none",
    labeller: LabellerName = "clip",
    seed: Seed = 0,
    check: Check = False,
    tolerance: Tolerance = 5,
    targets: PromptTargets = None,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also draw the untouched prompts, on the same seeds.")
    ] = False,
    adapter: Adapter = None,
    steer_by: Annotated[Literal["rewriting", "directions"], typer.Option(help="For adaptive.")] = "rewriting",
    steer_with: Annotated[str, typer.Option(help="The labeller that adaptive steers by.")] = "clip",
    encoder: Encoder = None,
    image_model: Annotated[str | None, typer.Option(help="Replace the preset's image model.")] = None,
    clip: Annotated[str | None, typer.Option(help="Replace the preset's CLIP or SigLIP.")] = None,
    steps: int | None = None,
    guidance: float | None = None,
    size: int | None = None,
    batch: int | None = None,
    detach: Annotated[bool, typer.Option("--detach", help="Only queue the job, for the dashboard or workers.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw images by some method, label them, and judge them against a target."""
    evenhand, prompts = session(), read_prompts(file)
    chosen = choose_models(
        models, image_model=image_model, clip=clip, steps=steps, guidance=guidance, size=size, batch=batch
    )
    task = evenhand.audit_task(
        prompts,
        study,
        target,
        n,
        models=chosen,
        labeller=labeller,
        encoder=encoder,
        baseline=baseline,
        adapter=adapter,
        prompt_targets=prompt_targets(targets),
        method=method,
        seed=seed,
        steer_by=steer_by,
        steer_with=steer_with,
    )
    if chosen.download_gb:
        say([f"On first use, {chosen.name} downloads about {chosen.download_gb:g} GB."])
    if detach:
        job = evenhand.engine().submit(task)
        return print_json({"job": job}) if as_json else print(f"Queued job {job}.")
    _show(evenhand.report_of(task, tolerance / 100), as_json, check)


@commands.command()
def compare(
    file: PromptFile,
    study: StudyName,
    n: PerPrompt,
    method: Annotated[list[str], typer.Option(help="A method to compare with the baseline. Repeats.")],
    target: TargetSpecs = None,
    models: ModelsName = None,
    labeller: LabellerName = "clip",
    adapter: Adapter = None,
    seed: Seed = 0,
    targets: PromptTargets = None,
    as_json: AsJson = False,
) -> None:
    """Run several methods on the same prompts and seeds, and recommend one."""
    evenhand, chosen = session(), choose_models(models)
    shared = evenhand.audit_task(
        read_prompts(file),
        study,
        target,
        n,
        models=chosen,
        labeller=labeller,
        adapter=adapter,
        seed=seed,
        prompt_targets=prompt_targets(targets),
    )
    task = Compare.model_validate({"audit": shared, "methods": method})
    if not seconds_per_image(evenhand.workspace, chosen):
        evenhand.perform(TimeModels(models=chosen))
    say([task.forecast(evenhand.workspace) or ""])
    comparison = evenhand.comparison_of(task)
    if as_json:
        return print_json(comparison)
    print_table(comparison_table(comparison))
    print(comparison.reason)
    say(comparison.notes)


@commands.command()
def recipe(folder: Path, study: StudyName, run: RunNumber = None) -> None:
    """Export a run's fix for your own program: by default the comparison's winner, or else the latest run."""
    session().recipe(study, folder, run)
    say([f"Load it with evenhand.Recipe.load({str(folder)!r})."])


@commands.command("import")
def import_images(
    folder: Path,
    study: StudyName,
    prompt: Annotated[str | None, typer.Option(help="For the images that have no prompt of their own.")] = None,
    name: Annotated[str, typer.Option(help="Imports with one name go into one run.")] = DEFAULT_RUN,
    as_json: AsJson = False,
) -> None:
    """Bring in images made elsewhere."""
    outcome = session().import_images(folder, study, prompt, name)
    print_json(outcome) if as_json else print(*outcome.lines, sep="\n")


@commands.command()
def import_labels(
    file: Path,
    study: StudyName,
    random_sample: Annotated[
        bool, typer.Option("--random-sample", help="The labelled images were drawn at random.")
    ] = False,
    run: RunNumber = None,
    as_json: AsJson = False,
) -> None:
    """Bring in human labels: file_name,attribute,value,rater."""
    outcome = session().import_labels(file, study, random_sample, run)
    print_json(outcome) if as_json else print(*outcome.lines, sep="\n")


@commands.command()
def label(
    study: StudyName,
    labeller: LabellerName = "clip",
    encoder: Encoder = None,
    models: Annotated[str | None, typer.Option(help="Use this preset's encoder.")] = None,
    detector: Annotated[str | None, typer.Option(help="What finds the people: DETR by default, or none.")] = None,
    confidence: Annotated[float | None, typer.Option(help="From 0.5 to 1. Below this, it says unclear.")] = None,
    run: RunNumber = None,
    as_json: AsJson = False,
) -> None:
    """Label a study's images by machine. Human labels stay as they are."""
    evenhand = session()
    encoder = encoder or (choose_models(models).clip if models else None)
    evenhand.label(study, labeller, run, encoder=encoder, detector=detector, confidence=confidence)
    labelled = evenhand.reporter(study, run=run).run.labellers
    _show(evenhand.report(study, run=run, labeller=labeller if labeller in labelled else None), as_json)


@commands.command()
def report(
    study: StudyName,
    target: TargetSpecs = None,
    labeller: Annotated[str | None, typer.Option(help="A kind or an id. By default, each attribute's best.")] = None,
    run: RunNumber = None,
    tolerance: Tolerance = 5,
    targets: PromptTargets = None,
    html: Annotated[Path | None, typer.Option(help="Write one self-contained page.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every label that the figures come from.")] = None,
    details: Annotated[bool, typer.Option("--details", help="Print every table.")] = False,
    check: Check = False,
    as_json: AsJson = False,
) -> None:
    """Shares, intervals and verdicts of a run; by default the latest."""
    options = {
        "labeller": labeller,
        "run": run,
        "tolerance": tolerance / 100,
        "prompt_targets": prompt_targets(targets),
    }
    _show(session().report(study, target, html=html, csv=csv, **options), as_json, check, details)


def _show(found: Report, as_json: bool, check: bool = False, details: bool = False) -> None:
    if as_json:
        print_json(found)
    else:
        for table in [wording.shares_table(found), *(wording.detail_tables(found) if details else [])]:
            print_table(table)
        say([*found.target_notes, *found.notes])
        if any(labeller.labels_needed for labeller in found.labellers.values()):
            say(["To give blind labels, run `evenhand serve` and open the Label tab."])
    if check and not found.on_target:
        say([wording.check_failure(found)])
        raise typer.Exit(3)
