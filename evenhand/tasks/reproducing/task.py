"""The job that reproduces a paper, the study that it works in, and its result."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

from evenhand.core.errors import BadInput
from evenhand.core.methods.base import AnyMethod, Method
from evenhand.core.methods.none import Unsteered
from evenhand.core.progress import Progress, Steps
from evenhand.core.runtime.names import READER
from evenhand.core.sources.base import Source
from evenhand.render.reproduction import Reproduction
from evenhand.render.wording import listing, spaced
from evenhand.storage.records import Setup, StudyPrompt
from evenhand.storage.workspace import Workspace
from evenhand.tasks.comparing import title_of_variant
from evenhand.tasks.drawing import require_same_weights
from evenhand.tasks.locks import exclusively
from evenhand.tasks.readings import checked_override
from evenhand.tasks.reproducing.experiment import ADDED, BASELINE, Experiment, Request, Stage
from evenhand.tasks.reproducing.latent_directions import LatentDirections
from evenhand.tasks.reproducing.paper import Paper
from evenhand.tasks.reproducing.precise_debias import PreciseDebias
from evenhand.tasks.task import Cost, Task

PAPERS: dict[str, type[Paper]] = {paper.name: paper for paper in (PreciseDebias, LatentDirections)}
_PRACTICE_WARNING = (
    "The practice models drew these images. They show that the code works, and say nothing about real models, so "
    "their figures neither confirm nor contradict the paper's."
)


def paper_named(name: str, source: Source | None = None) -> Paper:
    """A paper, as it is run on this source. Raises BadInput, with the names that there are."""
    if name not in PAPERS:
        raise BadInput(f"There is no paper named '{name}'. Choose one of: {', '.join(PAPERS)}.")
    return PAPERS[name].load(source)


class Reproduce(Task[None]):
    """Do the stages with the keys in `to_do`, which are those that its forecast counts. `methods` are added as rows."""

    kind: str = "reproduce"
    study: int
    request: Request
    methods: tuple[AnyMethod, ...] = ()
    to_do: tuple[str, ...]

    @classmethod
    def of(cls, workspace: Workspace, study_id: int, request: Request, methods: Sequence[Method]) -> Self:
        """The task that does whatever a study lacks. Raises BadInput if it would have no row to measure."""
        paper, steering = paper_named(request.paper, request.source), [each for each in methods if each.steers]
        experiment = Experiment(workspace, study_id, request)
        if (reason := paper.cannot_run_on(request.source)) and not (steering or experiment.added):
            raise BadInput(
                f"{reason} No row of {paper.title} can be drawn with it. Choose a model that runs on this computer, "
                "or add a method that names groups in words, such as quota."
            )
        for method in steering:
            method.caveats(paper.targets, request.adapter)  # one that cannot be used is refused now, and not last
        to_do = [stage.key for stage in _stages(paper, experiment, steering) if not stage.done]
        return cls(study=study_id, request=request, methods=tuple(steering), to_do=tuple(dict.fromkeys(to_do)))

    @property
    def title(self) -> str:
        return f"Reproduce {paper_named(self.request.paper).title}"

    def _left(self, workspace: Workspace, request: Request) -> list[Stage]:
        experiment = Experiment(workspace, self.study, request)
        stages = _stages(paper_named(request.paper, request.source), experiment, self.methods)
        return list({stage.key: stage for stage in stages if stage.key in self.to_do and not stage.done}.values())

    def cost(self, workspace: Workspace) -> Cost:
        costs = [stage.cost() for stage in self._left(workspace, self.request)]
        # The study has a reading for each prompt, so the reader is never loaded.
        downloads = dict.fromkeys(needed for cost in costs for needed in cost.downloads if needed.model != READER)
        paid = max(filter(None, (cost.paid_labels for cost in costs)), key=lambda each: each.questions, default=None)
        kept, drawn = sum(cost.kept for cost in costs), sum(cost.drawn for cost in costs)
        source, training = self.request.source if drawn else None, next((c.training for c in costs if c.training), None)
        return Cost(kept, drawn, source, list(downloads), paid_labels=paid, training=training)

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        return exclusively(workspace, (self.study, self.kind), self._steps(workspace, job))

    def _steps(self, workspace: Workspace, job: str) -> Steps[None]:
        require_room(workspace, self.study, self.request)  # another request may have been queued after this one
        if not self._left(workspace, self.request):
            return
        set_up(workspace, self.study, self.request)
        yield Progress("Loading the image model")
        self.request.source.load()
        request = self.request.model_copy(update={"source": self.request.source.resolved()})
        if baseline := Experiment(workspace, self.study, request).runs.get(BASELINE):
            require_same_weights(baseline)
        # What one stage finds decides which others are needed. None is tried twice, even if its run is deleted.
        tried: set[str] = set()
        while stage := next((each for each in self._left(workspace, request) if each.key not in tried), None):
            tried.add(stage.key)
            yield from stage.work(job)


def _stages(paper: Paper, experiment: Experiment, methods: Sequence[Method] = ()) -> Iterator[Stage]:
    prompts = list(paper.prompts)
    yield experiment.run_stage(BASELINE, "Baseline", prompts, paper.targets, Unsteered())
    yield from paper.stages(experiment)
    known = [*methods, *(experiment.runs[key].drawn_with.method for key in experiment.added)]
    for method in methods:
        options = f"{method.method} {method.model_dump_json(exclude_defaults=True)}"
        key = ADDED + hashlib.sha256(options.encode()).hexdigest()[:12]
        yield experiment.run_stage(key, title_of_variant(method, known) or method.title, prompts, paper.targets, method)


def require_room(workspace: Workspace, study_id: int, request: Request) -> None:
    """Raise BadInput unless a study is empty, holds this very reproduction, or holds one that never began a run."""
    study, stored = workspace.studies.get(study_id), Request.stored_in(workspace, study_id)
    if not stored and (study.setup.prompts or workspace.runs.of_study(study_id)):
        raise BadInput(f"The study '{study.name}' is in use. A reproduction needs a study of its own.")
    if not stored or not workspace.runs.of_study(study_id):
        return
    # The baseline has the settings that were left to the model, and any address that was corrected before its images.
    different = min(request.differences(stored), request.differences(_as_drawn(workspace, study_id, stored)), key=len)
    if different:
        raise BadInput(
            f"The study '{study.name}' holds a reproduction with another {listing(different)}. Choose another study."
        )


def _as_drawn(workspace: Workspace, study_id: int, request: Request) -> Request:
    """The request with the source that its baseline has recorded, if it has one."""
    baseline = Experiment(workspace, study_id, request).runs.get(BASELINE)
    return request.model_copy(update={"source": baseline.drawn_with.source}) if baseline else request


def set_up(workspace: Workspace, study_id: int, request: Request) -> None:
    """Store a request in its study. A new one also gives the study the paper's prompts, targets and attributes."""
    earlier = Request.stored_in(workspace, study_id)
    request.store_in(workspace, study_id)
    if earlier and (workspace.runs.of_study(study_id) or not request.differences(earlier)):
        return
    paper = paper_named(request.paper, request.source)
    targets, replaced = paper.targets, paper.prompts | (paper_named(earlier.paper).prompts if earlier else {})
    prompts = [
        StudyPrompt(text=text, target=targets.prompt_targets.get(text), override=checked_override(text, reading))
        for text, reading in paper.prompts.items()
    ]

    def filled(setup: Setup) -> dict[str, object]:
        return {
            "prompts": [*(prompt for prompt in setup.prompts if prompt.text not in replaced), *prompts],
            "own_prompts": True,
            "attributes": setup.attributes | targets.attributes,
            "target": targets.target,
            "source": request.source,
            "labeller": request.labeller,
        }

    workspace.studies.change_setup(study_id, filled)


def reproduction_in(workspace: Workspace, study_id: int) -> Reproduction | None:
    """A study's reproduction as far as it has got, or None if it holds none."""
    if not (request := Request.stored_in(workspace, study_id)):
        return None
    experiment = Experiment(workspace, study_id, _as_drawn(workspace, study_id, request))
    source = experiment.request.source
    paper = paper_named(request.paper, source)
    complete = all(stage.done for stage in _stages(paper, experiment))
    warnings = [_PRACTICE_WARNING] if source.is_practice else []
    if not complete:
        warnings.append("This reproduction is not finished. Start it again, and it draws only what it lacks.")
    return Reproduction.of(
        partial(paper.pictures, experiment),
        study=workspace.studies.get(study_id).name,
        paper=request.paper,
        title=f"{paper.title} on {source.name}",
        citation=paper.citation,
        complete=complete,
        warnings=[*warnings, *paper.notes, *_doubts(experiment)],
        exhibits=paper.exhibits(experiment),
        settings=paper.compared_settings(
            experiment, model=f"{source.name}, with {source.settings_text}", labeller=_labellers(experiment)
        ),
        curves=paper.curves(experiment),
    )


def _doubts(experiment: Experiment) -> Iterator[str]:
    """What makes the figures less sure than their intervals say."""
    runs = list(filter(None, map(experiment.reporter, experiment.runs)))
    results = [pair for run in runs for prompt in run.report().prompts for pair in prompt.attributes.items()]
    if unproven := dict.fromkeys(spaced(name) for name, result in results if result.provisional):
        yield (
            f"The labeller is unproven on {listing(list(unproven))} in these images, so those figures are provisional, "
            "and their intervals are wide. Blind labels of your own, given in the Label tab, correct and narrow them."
        )
    if thinned := [run.run.name for run in runs if run.run.state.deleted]:
        yield f"Images were deleted from run {listing(thinned)}, which can move a share."


def _labellers(experiment: Experiment) -> str:
    """Those whose labels the figures rest on."""
    runs = filter(None, map(experiment.reporter, experiment.runs))
    used = dict.fromkeys(labeller for run in runs for labeller in run.view.labellers.values() if labeller)
    return f"{listing(list(used) or [experiment.request.labeller.id])}, and any that people have given"
