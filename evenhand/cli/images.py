"""Commands that make, bring in, label and judge images."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Unpack, cast

import typer

from evenhand.api import BadInput, Forecast, Report, Source, Study, WeakSpots, choices, files
from evenhand.api.config import AuditConfig, CompareConfig, LabelConfig, ReportConfig
from evenhand.api.evenhand import starting_in
from evenhand.cli.common import (
    AsJson,
    Check,
    PerPrompt,
    PromptFile,
    RunNumber,
    StudyName,
    TargetSpecs,
    Yes,
    go_ahead,
    is_asked,
    open_workspace,
    print_json,
    print_table,
    say,
)
from evenhand.cli.comparison_output import ComparisonFiles, show_comparison, take_files
from evenhand.cli.flags import with_flags
from evenhand.cli.weak_spots import Budget, search
from evenhand.render import stopping
from evenhand.render.blind_sample import progress_sentence
from evenhand.render.gate import check_failure
from evenhand.render.tables import detail_tables, shares_table

_WORTH_SAYING_SECONDS = 60


@with_flags
def audit(
    file: PromptFile,
    study: StudyName,
    n: PerPrompt,
    target: TargetSpecs = None,
    check: Check = False,
    yes: Yes = False,
    detach: Annotated[bool, typer.Option("--detach", help="Only queue the job, for the dashboard or workers.")] = False,
    weak_spots: Annotated[
        bool, typer.Option("--weak-spots", help="Then search other wordings for those on which the shares get worse.")
    ] = False,
    budget: Budget = None,
    as_json: AsJson = False,
    **config: Unpack[AuditConfig],
) -> None:
    """Draw images, label them, and judge them against a target.

    The study keeps the model, labeller, target and tolerance that you give, and uses them when you leave them out.
    """
    if (weak_spots and detach) or (budget and not weak_spots):
        raise BadInput("--budget goes with --weak-spots, which must wait for the run and so cannot be detached.")
    prompts = _read_prompts(file, target, config)
    with starting_in(open_workspace(queued=detach), study) as opened:
        _say_what_is_reused(opened, config)
        forecast = opened.forecast(prompts, target, n, **config)
        if tried := before_a_long_job(opened, forecast, prompts[0], yes, detach):
            config["models"] = tried
        job = opened.audit(prompts, target, n, **config)
    if detach:
        return print_json({"job": job.id}) if as_json else print(f"Queued job {job.id}.")
    run = job.wait()
    judged: ReportConfig = {
        "labeller": run.labeller.labeller if run.labeller else None,
        "tolerance": config.get("tolerance"),
    }
    found = search(run, budget, yes) if weak_spots else None
    _show(run.report(**judged), None if as_json else run.report_beside(**judged), as_json, check, weak_spots=found)


def draw_more(
    study: StudyName,
    n: Annotated[int, typer.Option("-n", min=1, help="The most images that a prompt is to have in all.")],
    run: RunNumber = None,
    prompts: Annotated[
        list[str] | None,
        typer.Option("--prompt", help="A prompt to go on with. By default all that are open. Repeats."),
    ] = None,
    give_up: Annotated[
        bool | None,
        typer.Option(
            "--give-up/--no-give-up",
            help="Stop a prompt that is unlikely to settle by n. By default, only after an audit of the overall gap.",
        ),
    ] = None,
    check: Check = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Go on with the open prompts of a run that stopped early.

    Each stops once its verdict is certain. The images that the run has are kept.
    """
    opened = open_workspace().study(study)
    stopped = opened.run(run)
    before_a_long_job(opened, stopped.forecast_more(n, prompts or None), "", yes)
    longer = stopped.draw_more(n, prompts or None, give_up).wait()
    labeller = longer.labeller.labeller if longer.labeller else None
    before = None if as_json else longer.report_beside(labeller=labeller)
    _show(longer.report(labeller=labeller), before, as_json, check)


def _read_prompts(file: Path, target: list[str] | None, config: CompareConfig) -> list[str]:
    """Where no target is given, those in the file's own column `target` are put in `config`."""
    prompts = files.read_prompts(file)
    if not (target or "prompt_targets" in config) and (own := files.read_prompt_targets(file, required=False)):
        config["prompt_targets"] = own
    return prompts


def _say_what_is_reused(study: Study, config: CompareConfig) -> None:
    """The report names the target, the labeller and the tolerance, but the model should be known before it draws."""
    if "models" not in config and (source := study.setup.source):
        say([f"Drawing with the study's model, {source.name}. --models chooses another."])


def before_a_long_job(
    study: Study, forecast: Forecast, prompt: str, yes: bool, detach: bool = False, is_long: bool = False
) -> Source | None:
    """Say what the job costs, and ask about any trial images. Returns the source with the settings that were accepted.

    Where nobody is asked, or nothing may be drawn here, the job itself begins with the trial images.
    """
    if (
        is_long
        or forecast.paid_to
        or forecast.paid_labels
        or forecast.downloads
        or forecast.trial_images
        or forecast.training
        or (forecast.seconds or 0) > _WORTH_SAYING_SECONDS
    ):
        say([str(forecast)])
    if forecast.paid_to or forecast.paid_labels:
        go_ahead("Go ahead?", yes)
    if not forecast.needs_trial:
        return None
    trial = study.trial(forecast.source)
    if not trial and is_asked(yes) and not detach:
        trial = study.try_model(forecast.source, prompt).wait()
    if not trial:
        return None
    say([str(trial)])
    go_ahead("Do they look right?", yes)
    return trial.confirmed if is_asked(yes) else None


class _CompareFlags(CompareConfig, ComparisonFiles):
    pass


@with_flags
def compare(
    file: PromptFile,
    study: StudyName,
    n: PerPrompt,
    methods: Annotated[
        list[str],
        typer.Option("--method", help="A method, or METHOD:OPTION=VALUE, to compare with the baseline. Repeats."),
    ],
    target: TargetSpecs = None,
    yes: Yes = False,
    as_json: AsJson = False,
    **config: Unpack[_CompareFlags],
) -> None:
    """Try several fixes on the same seeds, and recommend one."""
    wanted, options = take_files(config), cast(CompareConfig, config)
    prompts = _read_prompts(file, target, options)
    with starting_in(open_workspace(), study) as opened:
        _say_what_is_reused(opened, options)
        forecast = opened.forecast(prompts, target, n, methods=methods, **options)
        if tried := before_a_long_job(opened, forecast, prompts[0], yes):
            options["models"] = tried
        job = opened.compare(methods, prompts, target, n, **options)
    show_comparison(job.wait(), wanted, as_json)


@with_flags
def label(
    study: StudyName,
    labeller: Annotated[
        str | None,
        typer.Option(help=f"By default the study's if it suits the images. One of: {', '.join(choices.labellers())}."),
    ] = None,
    models: Annotated[str | None, typer.Option(help="Use this preset's encoder.")] = None,
    run: RunNumber = None,
    yes: Yes = False,
    as_json: AsJson = False,
    **config: Unpack[LabelConfig],
) -> None:
    """Label a study's images by machine.

    People's labels stay as they are.
    """
    evenhand = open_workspace()
    if models:
        config.setdefault("encoder", evenhand.models(models).clip)
    opened = evenhand.study(study)
    if (forecast := opened.forecast_labelling(labeller, run, **config)).paid_labels:
        say([str(forecast)])
        go_ahead("Go ahead?", yes)
    evenhand.label(study, labeller, run, **config)
    labelled, used = opened.run(run), opened.setup.labeller
    kinds = {re.split("[:?]", name)[0] for name in labelled.labellers}
    kind = used.labeller if used and used.labeller in kinds else None
    _show(labelled.report(labeller=kind), None if as_json else labelled.report_beside(labeller=kind), as_json)


@with_flags
def report(
    study: StudyName,
    target: TargetSpecs = None,
    run: RunNumber = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Have later reports use this target, tolerance and labeller.")
    ] = False,
    html: Annotated[Path | None, typer.Option(help="Write one self-contained page.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every label that the figures come from.")] = None,
    details: Annotated[bool, typer.Option("--details", help="Print every table.")] = False,
    check: Check = False,
    as_json: AsJson = False,
    **config: Unpack[ReportConfig],
) -> None:
    """Show the shares, intervals and verdicts of a run.

    By default that is the latest run, with its own target and the study's tolerance.
    """
    evenhand = open_workspace()
    judged = evenhand.study(study).run(run)
    targets_before = judged.targets
    found = evenhand.report(study, target, run=judged.number, html=html, csv=csv, keep=keep, **config)
    if judged.targets != targets_before:
        say([f"Run {judged.name} is judged against this target from now on. No run will be steered to it."])
    _show(found, None if as_json else judged.report_beside(None, target, **config), as_json, check, details)


def _show(
    found: Report,
    before: Report | None,
    as_json: bool,
    check: bool = False,
    details: bool = False,
    weak_spots: WeakSpots | None = None,
) -> None:
    """Print a report, with what has changed since the report `before` it."""
    if as_json:
        print_json(found.model_dump(mode="json") | {"weak_spots": weak_spots} if weak_spots else found)
    else:
        for table in [shares_table(found), *(detail_tables(found) if details else [])]:
            print_table(table)
        print(*(found.finding(name, before) for name in found.attributes), sep="\n")
        if weak_spots:
            print(weak_spots)
        say([*found.target_notes, *found.notes])
        samples = {name: each for name, each in found.blind_samples.items() if each.given or each.to_settle}
        say([progress_sentence(name, each) for name, each in samples.items()])
        if not all(each.enough for each in samples.values()):
            say(["To give blind labels, run `evenhand serve` and open the Label tab."])
        if cap := stopping.suggested_cap(found):
            command = f"evenhand draw-more --study {shlex.quote(found.study)} --run {found.run} -n {cap}"
            say([f"To go on with the open prompts, run `{command}`."])
    if check and not found.on_target:
        say([check_failure(found)])
        raise typer.Exit(3)
    if check and weak_spots and weak_spots.found:
        say(["The check failed, because a weak spot was confirmed."])
        raise typer.Exit(3)
