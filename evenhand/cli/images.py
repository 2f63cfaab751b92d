"""Commands that make, bring in, label and judge images."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.api import (
    LONG_RUN,
    BadInput,
    Comparison,
    Evenhand,
    Forecast,
    Job,
    Run,
    Source,
    SteerBy,
    Study,
    display,
    files,
)
from evenhand.cli.common import (
    Adapter,
    AsJson,
    Check,
    Encoder,
    LabellerName,
    Loras,
    ModelsName,
    NegativePrompt,
    Options,
    PerPrompt,
    PromptFile,
    PromptTargets,
    RunNumber,
    Seed,
    StudyName,
    TargetSpecs,
    Tolerance,
    Yes,
    go_ahead,
    open_workspace,
    print_json,
    print_table,
    prompt_targets,
    say,
    with_options,
)

Everyone = Annotated[
    bool | None,
    typer.Option(
        "--everyone/--main-person", help="Who counts in an image. By default, everyone if the prompt has several."
    ),
]
_WORTH_SAYING_SECONDS = 60


def audit(
    file: PromptFile,
    study: StudyName,
    n: PerPrompt,
    target: TargetSpecs = None,
    models: ModelsName = None,
    method: Annotated[str, typer.Option(help=f"One of: {', '.join(Evenhand.methods())}.")] = "none",
    labeller: LabellerName = "clip",
    seed: Seed = 0,
    check: Check = False,
    tolerance: Tolerance = 5,
    targets: PromptTargets = None,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also draw the untouched prompts, on the same seeds.")
    ] = False,
    until_settled: Annotated[
        bool, typer.Option("--until-settled", help="Stop each prompt once its verdict is certain.")
    ] = False,
    everyone: Everyone = None,
    adapter: Adapter = None,
    steer_by: Annotated[SteerBy, typer.Option(help="For adaptive.")] = "rewriting",
    steer_with: Annotated[str, typer.Option(help="The labeller that adaptive steers by.")] = "clip",
    encoder: Encoder = None,
    image_model: Annotated[str | None, typer.Option(help="Replace the preset's image model.")] = None,
    clip: Annotated[str | None, typer.Option(help="Replace the preset's CLIP or SigLIP.")] = None,
    steps: int | None = None,
    guidance: float | None = None,
    size: int | None = None,
    width: int | None = None,
    height: int | None = None,
    negative_prompt: NegativePrompt = None,
    lora: Loras = None,
    batch: int | None = None,
    yes: Yes = False,
    option: Options = None,
    detach: Annotated[bool, typer.Option("--detach", help="Only queue the job, for the dashboard or workers.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw images, label them, and judge them against a target."""
    evenhand, prompts, own_targets = open_workspace(queued=detach), files.read_prompts(file), prompt_targets(targets)
    source = evenhand.models(
        models,
        image_model=image_model,
        clip=clip,
        steps=steps,
        guidance=guidance,
        size=size,
        width=width,
        height=height,
        negative_prompt=negative_prompt,
        lora=lora,
        batch=batch,
    )
    source, judge, steering = with_options(
        option, source, *evenhand.judge_and_method(labeller, method, encoder, steer_by, steer_with)
    )
    shared: dict[str, Any] = {"labeller": judge, "prompt_targets": own_targets, "seed": seed, "baseline": baseline}

    def start(opened: Study) -> Job[Run]:
        forecast = opened.forecast([steering], prompts, target, n, models=source, **shared)
        checked = source if detach else _before_a_long_job(evenhand, source, forecast, prompts[0], yes)
        judging: dict[str, Any] = {"until_settled": until_settled, "tolerance": tolerance / 100, "everyone": everyone}
        return opened.audit(prompts, target, n, method=steering, models=checked, adapter=adapter, **shared, **judging)

    job = evenhand.start_in(study, start)
    if detach:
        return print_json({"job": job.id}) if as_json else print(f"Queued job {job.id}.")
    _show(job.wait(), as_json, check, labeller=judge.labeller, tolerance=tolerance / 100)


def _before_a_long_job(evenhand: Evenhand, source: Source, forecast: Forecast, prompt: str, yes: bool) -> Source:
    """Say what the job costs, and show trial images if the model is unfamiliar. Returns the source to use."""
    if forecast.paid_to or forecast.downloads or (forecast.seconds or 0) > _WORTH_SAYING_SECONDS:
        say([str(forecast)])
    if forecast.paid_to:
        go_ahead("Go ahead?", yes)
    if not source.is_unfamiliar or forecast.images <= LONG_RUN:
        return source
    trial = evenhand.try_model(source, prompt).wait()
    say([f"Trial images with {trial.source.sampling} are in {trial.file}. --steps and --guidance change that."])
    go_ahead("Do they look right?", yes)
    return trial.confirmed if yes or sys.stdin.isatty() else trial.source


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
    negative_prompt: NegativePrompt = None,
    lora: Loras = None,
    option: Options = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Try several fixes on the same seeds, and recommend one."""
    evenhand, prompts, own_targets = open_workspace(), files.read_prompts(file), prompt_targets(targets)
    source, judge, *methods = with_options(
        option,
        evenhand.models(models, negative_prompt=negative_prompt, lora=lora),
        evenhand.labeller(labeller),
        *map(evenhand.method, method),
    )
    shared: dict[str, Any] = {"labeller": judge, "prompt_targets": own_targets, "seed": seed}

    def start(opened: Study) -> Job[Comparison]:
        forecast = opened.forecast(methods, prompts, target, n, models=source, **shared)
        checked = _before_a_long_job(evenhand, source, forecast, prompts[0], yes)
        return opened.compare(methods, prompts, target, n, models=checked, adapter=adapter, **shared)

    comparison = evenhand.start_in(study, start).wait()
    if as_json:
        return print_json(comparison)
    print_table(display.comparison_table(comparison))
    print(comparison.reason)
    say(comparison.notes)


def recipe(
    folder: Path,
    study: Annotated[str | None, typer.Option(help="The study whose fix to export.")] = None,
    run: RunNumber = None,
    target: TargetSpecs = None,
    targets: PromptTargets = None,
    deny: Annotated[
        Path | None, typer.Option(help="Words or phrases, one a line. Prompts with one are left alone.")
    ] = None,
) -> None:
    """Export a fix for your own program.

    That is a comparison's winner, a study's latest run, or a target alone.
    """
    evenhand, denied = open_workspace(), files.read_prompts(deny) if deny else []
    if study and not (target or targets):
        evenhand.recipe(study, folder, run, denied)
    elif run:
        raise BadInput("A run keeps the target that it was made with. Give --run or --target, and not both.")
    else:
        evenhand.recipe_from_target(folder, target, prompt_targets(targets), denied, study)
    say([f"Load it with evenhand.Recipe.load({str(folder)!r})."])


def label(
    study: StudyName,
    labeller: LabellerName = "clip",
    encoder: Encoder = None,
    models: Annotated[str | None, typer.Option(help="Use this preset's encoder.")] = None,
    detector: Annotated[str | None, typer.Option(help="What finds the people: DETR by default, or none.")] = None,
    confidence: Annotated[float | None, typer.Option(help="From 0.5 to 1. Below this, it says unclear.")] = None,
    run: RunNumber = None,
    everyone: Everyone = None,
    option: Options = None,
    as_json: AsJson = False,
) -> None:
    """Label a study's images by machine.

    People's labels stay as they are.
    """
    evenhand = open_workspace()
    given = {
        "encoder": encoder or (evenhand.models(models).clip if models else None),
        "detector": detector,
        "confidence": confidence,
    }
    chosen = evenhand.labeller(labeller)
    own = {name: value for name, value in given.items() if name in type(chosen).model_fields}
    [chosen] = with_options(option, evenhand.labeller(labeller, own))
    evenhand.label(study, chosen, run, everyone=everyone)
    labelled = evenhand.study(study).run(run)
    has_labels = any(re.split("[:?]", name)[0] == labeller for name in labelled.labellers)
    _show(labelled, as_json, labeller=labeller if has_labels else None)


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
    """Show the shares, intervals and verdicts of a run."""
    judged: dict[str, Any] = {"target": target, "prompt_targets": prompt_targets(targets), "tolerance": tolerance / 100}
    _show(open_workspace().study(study).run(run), as_json, check, details, (html, csv), labeller=labeller, **judged)


def _show(
    run: Run,
    as_json: bool,
    check: bool = False,
    details: bool = False,
    files_to_write: tuple[Path | None, Path | None] = (None, None),
    **judged: Any,
) -> None:
    """Print a run's report. `judged` are options of `Run.report`, and the files are its HTML and CSV."""
    found = run.report(html=files_to_write[0], csv=files_to_write[1], **judged)
    if as_json:
        print_json(found)
    else:
        for table in [display.shares_table(found), *(display.detail_tables(found) if details else [])]:
            print_table(table)
        before = run.report_beside(**judged)
        print(*(found.finding(name, before) for name in found.attributes), sep="\n")
        say([*found.target_notes, *found.notes])
        if any(labeller.labels_needed for labeller in found.labellers.values()):
            say(["To give blind labels, run `evenhand serve` and open the Label tab."])
    if check and not found.on_target:
        say([display.check_failure(found)])
        raise typer.Exit(3)
