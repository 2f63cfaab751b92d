"""Draw a run a little at a time, and stop each prompt once its verdict is certain."""

from collections.abc import Sequence

from evenhand.analysis.results import PromptResult
from evenhand.core.labellers.base import Labeller
from evenhand.core.progress import Steps
from evenhand.render.report import Report
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.drawing import draw_planned, store_plan
from evenhand.tasks.labelling.by_machine import label_runs
from evenhand.tasks.planning import StoredRun
from evenhand.tasks.reports.reporter import Reporter

_FIRST_LOOK, _SMALLEST_STEP, _GROWTH = 8, 4, 1 / 8


def next_look(done: int, most: int) -> int:
    """How many images an open prompt has when it is next judged."""
    return min(most, max(_FIRST_LOOK, done + max(_SMALLEST_STEP, round(done * _GROWTH))))


def draw_until_settled(workspace: Workspace, run: RunRecord, labeller: Labeller, job: str) -> Steps[None]:
    """The report's intervals hold at every look at once, so stopping on them keeps them valid."""
    planning, settings = StoredRun(workspace, run), run.drawn_with
    method, tolerance = settings.method, settings.until_settled or 0
    if not planning.policy.fitted:
        planning.keep((yield from method.fit(planning)))
    most = len(planning.prompts) * settings.n
    while True:
        yield from draw_planned(workspace, run, most, job)
        planning.planned = workspace.images.counts(run.id)[1]
        done, still_open = 0, {prompt.text for prompt in planning.prompts}
        if planning.planned:
            yield from label_runs(workspace, [run], labeller, only_new=True)
            report = Reporter(workspace, run, labeller=labeller.labeller, tolerance=tolerance).report()
            done = max(prompt.images for prompt in report.prompts)
            still_open = {
                prompt.prompt for prompt in report.prompts if prompt.images == done and _is_open(prompt, report)
            }
        if done >= settings.n or not still_open:
            return
        prompts, more = [p for p in planning.prompts if p.text in still_open], next_look(done, settings.n) - done
        specs = method.plan(planning.policy, prompts, more, planning.rng(), planning.first_seed)
        specs = [spec.model_copy(update={"seed": spec.seed + done}) for spec in specs]
        store_plan(workspace, run, specs, planning.planned)
        most = planning.planned + len(prompts) * (settings.n - done)


def _is_open(prompt: PromptResult, report: Report) -> bool:
    """A prompt in a set goes on while any set is open, so that the set keeps its balance of prompts."""
    judged: Sequence[PromptResult] = report.sets if prompt.in_a_set else [prompt]
    return any("not_enough_data" in each.verdicts for each in judged)
