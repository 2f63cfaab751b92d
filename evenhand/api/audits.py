"""Turn an audit's config into its job. What it leaves out comes from the study's setup, which keeps what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.api.backend import TargetSpec, checked_adapter, listed, study_targets
from evenhand.api.choices import as_labeller, as_method, options_for_each, with_options
from evenhand.api.config import AuditConfig, LabelConfig, LabellerOptions, MethodOptions, ModelOptions
from evenhand.api.keywords import given_of
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import ImageKind, Labeller
from evenhand.core.limits import checked_name
from evenhand.core.methods.base import Method
from evenhand.core.methods.by_probes import Probing
from evenhand.core.methods.none import Unsteered
from evenhand.core.sources.base import Source, choose_source
from evenhand.core.targets.target import Target
from evenhand.storage.records import Settings, StudyRecord
from evenhand.storage.setups import attributes_of, current_setup
from evenhand.storage.workspace import Workspace
from evenhand.tasks.auditing import Audit
from evenhand.tasks.comparing import Compare
from evenhand.tasks.labelling.by_machine import image_kind
from evenhand.tasks.labelling.choosing import usual_labeller
from evenhand.tasks.reports.reporter import checked_tolerance


@dataclass(frozen=True)
class Request:
    """A job that is ready to start, and the fields of the study's setup that starting it sets."""

    task: Audit | Compare
    setup: dict[str, Any]


def request_runs(
    workspace: Workspace,
    study: StudyRecord,
    prompts: str | Sequence[str] | None,
    target: TargetSpec | None,
    n: int,
    config: AuditConfig,
    compared: Sequence[str | Method] | None = None,
) -> Request:
    """Return the job of one audit, or with `compared`, of a comparison of those methods."""
    setup = current_setup(workspace, study)
    texts = [prompt.text for prompt in setup.prompts] if prompts is None else listed(prompts)
    targets = study_targets(workspace, study, target or setup.targets.only_for(texts), config.get("prompt_targets"))
    tolerance = setup.tolerance if (given := config.get("tolerance")) is None else checked_tolerance(given)

    model = setup.source if config.get("models") is None else config["models"]
    source = choose_source(model, **given_of(config, ModelOptions))
    if "labeller" in config:
        usual = as_labeller(config["labeller"]) if config["labeller"] else None
    elif setup.label_by_machine or compared is not None:  # a comparison needs labels to recommend anything
        usual = usual_labeller(setup, [ImageKind.drawn_by(source)], list(targets.attributes.values()))
    else:
        usual = None
    source, labeller, methods = apply_options(
        source, usual, [config["method"]] if compared is None else compared, config
    )

    settings = Settings(
        method=methods[0] if compared is None else Unsteered(),
        source=source,
        targets=targets,
        n=n,
        seed=config["seed"],
        adapter=checked_adapter(config.get("adapter")) or setup.adapter,
        scope=setup.scope.with_options(config.get("language"), config.get("steer_groups")),
        until_settled=tolerance if config.get("until_settled") else None,
        precision=_checked_precision(config.get("precision")),
    )
    audit = Audit(
        study=study.id,
        prompts=tuple(texts),
        settings=settings,
        labeller=labeller,
        baseline=config.get("baseline", False),
        name=checked_name(title, "run") if (title := config.get("name")) else None,
        everyone=config.get("everyone"),
    )
    task = audit if compared is None else Compare(audit=audit, methods=tuple(methods))

    chosen: dict[str, Any]
    if config["remember"]:
        chosen = {"source": source, "tolerance": tolerance, "scope": settings.scope}
        if "labeller" in config or labeller != usual:
            chosen |= {"labeller": labeller or setup.labeller, "label_by_machine": labeller is not None}
        if target and targets.target:
            chosen["target"] = _target_to_keep(targets.target, study)
    else:  # what was never set follows the latest run, which this one is about to become
        chosen = {"source": setup.source, "target": setup.target}
    return Request(task, {name: value for name, value in chosen.items() if value != getattr(study.setup, name)})


def _checked_precision(precision: float | None) -> float | None:
    if precision is not None and not 0 < precision < 1:
        raise BadInput(f"The precision is a share between 0 and 1, not {precision:g}. For 2.5 points, give 0.025.")
    return precision


def _target_to_keep(target: Target, study: StudyRecord) -> Target | None:
    """None has the setup follow the run's target, since the run defines an attribute which the study lacks."""
    return target if set(target.names) <= study.catalogue.keys() else None


def apply_options(
    source: Source, labeller: Labeller | None, wanted: Sequence[str | Method], config: Mapping[str, Any]
) -> tuple[Source, Labeller | None, list[Method]]:
    """Set each option on whatever has it. Raises BadInput for one that nothing has."""
    labellers = with_options([labeller] if labeller else [], given_of(config, LabellerOptions), "labeller")
    methods = with_options(list(map(as_method, wanted)), given_of(config, MethodOptions), "method")

    for_source, *for_others = options_for_each([source, *labellers, *methods], config.get("options") or {})
    if "url" in for_source:  # it is the image service's, and no place to send a labeller's questions
        for_others = [{name: value for name, value in own.items() if name != "url"} for own in for_others]
    parts: list[Any] = [
        part.model_validate(dict(part) | own) for part, own in zip([*labellers, *methods], for_others, strict=True)
    ]
    labeller = parts.pop(0) if labellers else None
    methods = [
        _probing_with(_steering_with(method, labeller) if isinstance(name, str) else method, labeller)
        for name, method in zip(wanted, parts, strict=True)
    ]
    return source.with_options(**for_source), labeller, methods


def _steering_with(method: Method, labeller: Labeller | None) -> Method:
    """A method that would steer with the plain form of the run's labeller takes that labeller's options too."""
    if not labeller or not getattr(method, "steer_with", None):
        return method
    if method.steering_labeller == as_labeller(labeller.labeller):
        return method.model_copy(update={"steer_with": labeller})
    return method


def _probing_with(method: Method, labeller: Labeller | None) -> Method:
    """Probes go to the run's labeller, unless the method names another, or the run's must first learn from people."""
    if isinstance(method, Probing) and not method.steer_with and labeller and not labeller.learns:
        return method.model_copy(update={"steer_with": labeller})
    return method


def labeller_for(
    workspace: Workspace, study: StudyRecord, named: str | Labeller | None, run: int | None, config: LabelConfig
) -> Labeller:
    """Return what labels a study's images, or one run's: the named labeller or else the usual one, with its options."""
    if named is None:
        runs = [workspace.runs.numbered(study.id, run)] if run else workspace.runs.of_study(study.id)
        named = usual_labeller(study.setup, [image_kind(workspace, each) for each in runs], attributes_of(study, runs))
    options = given_of(config, LabellerOptions) | dict(config.get("options") or {})
    return with_options([as_labeller(named)], options, "labeller")[0]
