"""Draw a run a little at a time, for as long as more images would tell more.

First every prompt gets the same number, until the run's gap is precise enough. Then each goes on by itself, until its
verdict is certain or unlikely to become so. A run may have either part or both.
"""

from collections.abc import Sequence
from contextlib import closing
from itertools import groupby

from evenhand.analysis import stopping
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import RunResult
from evenhand.analysis.run import analyse_run
from evenhand.core.labellers.base import Labeller
from evenhand.core.plan import first_seed
from evenhand.core.progress import Steps
from evenhand.core.statistics.stopping import FIRST_LOOK, next_even_look, next_look
from evenhand.render.gate import gap_phrase
from evenhand.render.stopping import overall_sentences
from evenhand.storage.records import RunRecord, Settling
from evenhand.storage.workspace import Workspace
from evenhand.tasks.drawing import draw_planned, store_plan
from evenhand.tasks.labelling.by_machine import label_runs
from evenhand.tasks.planning import StoredRun
from evenhand.tasks.reports.loader import load_facts
from evenhand.tasks.reports.reporter import Reporter

GAP_SO_FAR = "gap so far"  # the topic of a run's note


def draw_while_it_helps(workspace: Workspace, run: RunRecord, labeller: Labeller, job: str) -> Steps[None]:
    """Draw a run that stops early, from wherever it has got to."""
    rounds, settings, settling = _Rounds(workspace, run, labeller, job), run.drawn_with, run.state.settling
    if not rounds.planning.policy.fitted:
        yield from settings.method.fit_and_keep(rounds.planning)
    if not settling and settings.precision:
        yield from _until_precise(rounds, settings.precision, settings.n)
    if not settling and settings.until_settled:
        drawn = images_drawn(workspace, run)
        most = max(drawn.values())
        settling = Settling(
            cap=settings.n,
            tolerance=settings.until_settled,
            fixed_block=max(most, FIRST_LOOK) if settings.precision else FIRST_LOOK,
            # Only in a run that an earlier release began can some prompts have stopped already.
            prompts=tuple(text for text, images in drawn.items() if images == most),
            look=max(most, next_look(0, settings.n)),
        )
    while settling:
        # It is stored before its images are planned, so that a resumed job plans only those that are missing.
        workspace.runs.record(run, settling=settling)
        yield from rounds.draw(settling.prompts, settling.look, settling.cap)
        if not (settling := after_a_look(settling, rounds.look(settling.tolerance)[0])).prompts:
            break
    workspace.runs.note(run, GAP_SO_FAR, None)
    workspace.runs.record(run, drawn=images_drawn(workspace, run))


def _until_precise(rounds: "_Rounds", precision: float, cap: int) -> Steps[None]:
    drawn = images_drawn(rounds.workspace, rounds.run)
    look = max(*drawn.values(), next_even_look(0, cap))
    while True:
        yield from rounds.draw(list(drawn), look, cap)
        if look >= cap or stopping.gap_is_precise(rounds.look()[1], precision):
            return
        look = next_even_look(look, cap)


def after_a_look(settling: Settling, run: JudgedRun) -> Settling:
    """Which prompts go on, and how far, now that each of them has at least the images of this look."""
    still_open, images = set(stopping.open_prompts(run)), {each.prompt: each.images for each in run.prompts}
    settled = [*settling.settled, *(text for text in settling.prompts if text not in still_open)]
    prompts = [text for text in settling.prompts if text in still_open and settling.look < settling.cap]
    if settling.give_up and prompts:
        # One that came with more images than this look asks for is not given up until the others have caught up.
        ahead = {text for text in prompts if images[text] > settling.look}
        promising = set(stopping.promising_prompts(run, set(prompts) - ahead, settling.cap / settling.look))
        prompts = [text for text in prompts if text in promising or text in ahead]
    done = settling.look
    # What a run shows of its labeller bears on every prompt, so a verdict that was only just certain can reopen.
    if not prompts and (prompts := [text for text in settled if text in still_open and images[text] < settling.cap]):
        settled, done = [text for text in settled if text not in still_open], min(images[text] for text in prompts)
    changes = {"prompts": tuple(prompts), "look": next_look(done, settling.cap), "settled": tuple(settled)}
    return settling.model_copy(update=changes)


def images_drawn(workspace: Workspace, run: RunRecord) -> dict[str, int]:
    """By prompt, how many images have been drawn or planned, with those that have since been deleted."""
    last, seed = workspace.images.last_seeds(run.id), run.drawn_with.seed
    by_seeds = {text: last_seed + 1 - first_seed(seed, text) for text, last_seed in last.items()}
    texts = (row.text for row in workspace.runs.prompts(run.id))
    return {text: max(by_seeds.get(text, 0), run.state.drawn.get(text, 0)) for text in texts}


class _Rounds:
    """Adds a round of images to a run at a time, and labels them."""

    def __init__(self, workspace: Workspace, run: RunRecord, labeller: Labeller, job: str) -> None:
        self.workspace, self.run, self._labeller, self._job = workspace, run, labeller, job
        self.planning, self._so_far = StoredRun(workspace, run), ""

    def draw(self, prompts: Sequence[str], images: int, cap: int) -> Steps[None]:
        """Bring these prompts up to so many images each. Progress is shown against their `cap`."""
        workspace, run, planning = self.workspace, self.run, self.planning
        drawn, wanted = images_drawn(workspace, run), set(prompts)
        planning.planned = workspace.images.counts(run.id)[1]
        most = planning.planned + sum(max(0, cap - drawn[text]) for text in wanted & drawn.keys())

        short = [prompt for prompt in planning.prompts if prompt.text in wanted and drawn[prompt.text] < images]
        short.sort(key=lambda prompt: drawn[prompt.text])
        rng, specs = planning.rng(), []
        for done, alike in groupby(short, key=lambda prompt: drawn[prompt.text]):
            new = run.drawn_with.method.plan(planning.policy, list(alike), images - done, rng, planning.first_seed)
            specs += [spec.model_copy(update={"seed": spec.seed + done}) for spec in new]
        store_plan(workspace, run, specs, workspace.images.next_position(run.id))
        with closing(draw_planned(workspace, run, most, self._job)) as drawing:
            for progress in drawing:
                yield progress._replace(message=progress.message + self._so_far)
        yield from label_runs(workspace, [run], self._labeller, only_new=True)

    def look(self, tolerance: float | None = None) -> tuple[JudgedRun, RunResult]:
        """Judge the run, and note its gap. Between looks some images have no labels, so a report would be vaguer."""
        workspace = self.workspace
        reporter = Reporter(workspace, self.run, labeller=self._labeller.labeller, tolerance=tolerance)
        judged = reporter.judged().projected(1)  # as it is, without the slow search for what each open verdict needs
        result = analyse_run(judged, load_facts(workspace, reporter.run, reporter.view.data, reporter.study.name))
        workspace.runs.note(self.run, GAP_SO_FAR, " ".join(overall_sentences(result)))
        self._so_far = f", so far {gap_phrase(result.gap)}" if result.gap else ""
        return judged, result
