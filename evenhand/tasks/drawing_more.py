"""Go on with the open prompts of a run that stopped early."""

from collections.abc import Sequence
from typing import Self

from evenhand.analysis.stopping import open_prompts
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, ImageKind, Labeller
from evenhand.core.progress import Progress, Steps
from evenhand.core.statistics.stopping import FIRST_LOOK, next_look
from evenhand.core.text import counted
from evenhand.storage.records import RunRecord, Settling
from evenhand.storage.workspace import Workspace
from evenhand.tasks.drawing import require_same_weights
from evenhand.tasks.labelling.by_machine import paid_labels
from evenhand.tasks.locks import exclusively
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.settling import draw_while_it_helps, images_drawn
from evenhand.tasks.task import Cost, Task


class DrawMore(Task[int]):
    """Draw some of a run's prompts further, each until its verdict is certain. The result is the run's number.

    The prompts are chosen when the job is asked for, so that its forecast is a ceiling.
    """

    kind: str = "draw_more"
    study: int
    run: int
    settling: Settling
    labeller: AnyLabeller
    result_type = int

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        run: RunRecord,
        labeller: Labeller | None,
        cap: int,
        prompts: Sequence[str] | None,
        give_up: bool | None,
    ) -> Self:
        """The job for these of a run's prompts, or by default all. Raises BadInput if there is nothing to draw."""
        if not (run.drawn_with.stops_early and labeller):
            raise BadInput(
                f"Run {run.name} has a fixed number of images, and its intervals hold only for that number. Start a "
                "run with more, or one that goes on until it is settled."
            )
        if not run.complete and not run.state.drawn_further:
            raise BadInput(f"Run {run.name} is not complete. Resume it first.")
        limits.at_most(cap, limits.IMAGES_PER_RUN, "images in one run")
        drawn, reporter = images_drawn(workspace, run), Reporter(workspace, run, labeller=labeller.labeller)
        chosen = _chosen(reporter, list(drawn), prompts)
        short = [text for text in chosen if drawn[text] < cap]
        # A job that was cancelled can be ended with a lower cap. It then draws only what it had planned.
        if not short and run.complete:
            fewest = min((drawn[text] for text in chosen), default=None)
            raise BadInput(
                "There is no open verdict among these prompts, so more images would change nothing."
                if fewest is None
                else f"Each open prompt has at least {counted(fewest, 'image')} already. Give a higher number."
            )
        limits.at_most(
            sum(drawn.values()) + sum(cap - drawn[t] for t in short), limits.IMAGES_PER_RUN, "images in one run"
        )

        fewest = min((drawn[text] for text in short), default=cap)
        if run.stops_each_prompt:
            fixed_block = run.state.settling.fixed_block if run.state.settling else FIRST_LOOK
        else:  # the choice of some prompts is itself made on their labels
            fixed_block = max(fewest, min(FIRST_LOOK, cap)) if len(short) == len(drawn) else max(drawn.values())
        settling = Settling(
            cap=cap,
            tolerance=reporter.tolerance,
            give_up=not run.stops_each_prompt if give_up is None else give_up,
            fixed_block=fixed_block,
            prompts=tuple(short),
            look=next_look(fewest, cap),
        )
        return cls(study=run.study_id, run=run.number, settling=settling, labeller=labeller)

    @property
    def title(self) -> str:
        prompts, cap = counted(len(self.settling.prompts), "prompt"), counted(self.settling.cap, "image")
        return f"Go on with {prompts} of run {self.run}, up to {cap} each"

    def cost(self, workspace: Workspace) -> Cost:
        run = workspace.runs.numbered(self.study, self.run)
        drawn, (stored, planned) = images_drawn(workspace, run), workspace.images.counts(run.id)
        images = (
            planned - stored + sum(max(0, self.settling.cap - drawn.get(text, 0)) for text in self.settling.prompts)
        )
        source = run.drawn_with.source
        downloads = [*source.downloads(), *self.labeller.for_images(ImageKind.drawn_by(source)).downloads()]
        paid = paid_labels(workspace, self.study, [self.labeller])
        return Cost(images, images, source, list(dict.fromkeys(downloads)), trial_prompt=None, paid_labels=paid)

    def steps(self, workspace: Workspace, job: str) -> Steps[int]:
        run = workspace.runs.numbered(self.study, self.run)
        yield from exclusively(workspace, (self.study, run.key), self._go_on(workspace, job))
        return run.number

    def _go_on(self, workspace: Workspace, job: str) -> Steps[None]:
        run = workspace.runs.numbered(self.study, self.run)
        if run.job != job:
            yield Progress("Loading the image model")
            require_same_weights(run)  # first, so that a run which cannot go on stays complete
            workspace.runs.record(run, settling=self.settling, drawn_further=True)
            workspace.runs.start(run.id, job)
        if not (run := workspace.runs.get(run.id)).complete:
            require_same_weights(run)
            yield from draw_while_it_helps(workspace, run, self.labeller, job)
            workspace.runs.finish(run.id)


def _chosen(reporter: Reporter, known: list[str], asked: Sequence[str] | None) -> list[str]:
    """Those asked for that are open. A run whose prompts stopped together was never judged prompt by prompt."""
    by_key = {limits.prompt_key(text): text for text in known}
    if strays := [text for text in asked or () if text not in known and limits.prompt_key(text) not in by_key]:
        raise BadInput(f"Run {reporter.run.name} has no prompt “{strays[0]}”.")
    wanted = set(known) if asked is None else {t if t in known else by_key[limits.prompt_key(t)] for t in asked}
    for members in reporter.view.prompts_in.values():
        # More images of only some of a set's prompts would tilt its verdict.
        of_set = {prompt.text for prompt, is_in in zip(reporter.view.data.prompts, members, strict=True) if is_in}
        wanted |= of_set if of_set & wanted else set()
    still_open = open_prompts(reporter.judged()) if reporter.run.stops_each_prompt else known
    return [text for text in still_open if text in wanted]
