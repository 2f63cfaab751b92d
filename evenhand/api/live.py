"""A handle on the traffic that a study takes in from a gateway."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from evenhand.api.backend import Backend, user_errors
from evenhand.api.choices import as_labeller, with_options
from evenhand.api.config import LabellerOptions, LiveConfig
from evenhand.api.job import Job
from evenhand.api.keywords import configured, given_of
from evenhand.core.errors import BadInput, plain_cause
from evenhand.core.labellers.base import Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.steering.evidence import BLIND_LABELS
from evenhand.render.live import Correction, LiveReport, RecipeServed
from evenhand.tasks import deleting
from evenhand.tasks.live import TakeIn, TakenIn, expiry
from evenhand.tasks.live.correcting import correct
from evenhand.tasks.live.counting import require_a_log, unread_logs
from evenhand.tasks.live.reporting import Watched, recipes_served
from evenhand.tasks.traffic import load_traffic

_LOG = "live log"  # a preference, so that no export names a path for another computer to read


@user_errors
class Live:
    """What a gateway did to real traffic, from its log and its random sample.

    The sample becomes runs of the study. Each image is deleted with its prompt and labels when the gateway's own copy
    is, so raise the gateway's `keep_days` if you need longer.

    Example:
        >>> live = Evenhand().create_study("production").live
        >>> live.take_in("traffic.jsonl").wait()
        >>> print(live.report())
        >>> live.correct("fair-v2")
    """

    def __init__(self, backend: Backend, study_id: int) -> None:
        self._backend, self._workspace, self._id = backend, backend.workspace, study_id

    def __repr__(self) -> str:
        return f"<Live traffic from {self.log}>"

    @property
    def log(self) -> Path | None:
        """The log that was last taken in on this workspace."""
        stored = self._workspace.studies.preferences(self._id).get(_LOG)
        return Path(stored) if stored else None

    @property
    def has_news(self) -> bool:
        """Whether that log has lines that have not been taken in."""
        with suppress(OSError):
            offsets = load_traffic(self._workspace, self._id).offsets
            return bool(self.log and any(unread_logs(self.log, offsets)))
        return False

    @configured
    def take_in(
        self, log: str | Path | None = None, labeller: str | Labeller | None = None, **config: Unpack[LiveConfig]
    ) -> Job[TakenIn]:
        """Start counting a log's new lines, and copying and labelling its new samples. Nothing is taken twice.

        Args:
            log: The file that the gateway writes. By default, the last one. Several gateways' logs add up.
            labeller: It becomes the study's. By default the study's if it suits the images and runs here, or else clip.
        """
        if not (file := Path(log).expanduser().absolute() if log else self.log):
            raise BadInput("Name the gateway's log: the file that `evenhand gateway` was given with --log.")
        require_a_log(file)
        options, jobs = given_of(config, LabellerOptions) | dict(config.get("options") or {}), self._backend.jobs
        used = None
        if labeller or options:
            named = labeller or self._workspace.studies.get(self._id).setup.labeller or Clip()
            [used] = with_options([as_labeller(named)], options, "labeller")
        task = TakeIn(study=self._id, log=file, labeller=used)
        for earlier in jobs.recent():  # this one does all that they would, and a day of them would bury other jobs
            if (earlier.kind, earlier.study_id) == (task.kind, self._id) and not earlier.active:
                jobs.forget(earlier.id)
        job = Job[TakenIn]._start(self._backend, task)
        self._workspace.studies.save_preferences(self._id, {_LOG: str(file)})
        if used:
            self._workspace.studies.change_setup(self._id, lambda _: {"labeller": used})
        return job

    def recipes(self) -> list[RecipeServed]:
        """Return every recipe that has had a request, the earliest first."""
        return recipes_served(self._workspace, self._id)

    def report(self, recipe: str | None = None, days: int | None = None) -> LiveReport:
        """Say how much was steered and why the rest was not, the shares over time, and the refusals by group.

        Args:
            recipe: An id, or the name that a recipe is served under. By default, the one that is in place.
            days: Count only so many days, today among them.
        """
        delete_expired(self._backend)
        return Watched.of(self._workspace, self._id, recipe, days).report()

    def correct(
        self, folder: str | Path, recipe: str | None = None, days: int | None = None, blind_labels: int = BLIND_LABELS
    ) -> Correction:
        """Write a recipe that asks for more of what the sampled images fell short of. It is not put in place.

        Args:
            folder: An empty folder.
            recipe: As for `report`.
            days: As for `report`.
            blind_labels: How many it needs where the labeller is unproven. With 0, the labeller is taken at its word.

        Raises:
            NeedsLabels: It lacks those blind labels.
            BadInput: The sample is too small.
        """
        delete_expired(self._backend)
        return correct(Watched.of(self._workspace, self._id, recipe, days), Path(folder).expanduser(), blind_labels)

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        contents = deleting.contents_of(self._workspace, self._workspace.traffic.runs(self._id))
        return f"This deletes the counts of the live traffic, and its sample of {contents}. The gateway's files stay."

    def delete(self) -> None:
        """Delete the counts and the sample's runs, and stop following the log. The gateway's own files stay."""
        self._backend.require_idle(self._id)
        self._workspace.studies.save_preferences(self._id, {_LOG: None})
        for run in self._workspace.traffic.runs(self._id):
            deleting.delete_run(self._workspace, run)
        self._workspace.traffic.delete_documents(self._id)
        self._workspace.traffic.erase_deleted()


def delete_expired(backend: Backend) -> None:
    """Delete the sampled images whose time is up. Those in a study whose job is running wait for it."""
    try:
        if not backend.workspace.read_only and (due := expiry.runs_due(backend.workspace)):
            busy = {job.study_id for job in backend.jobs.recent() if job.state == "running"}
            expiry.delete_expired(backend.workspace, [run for run in due if run.study_id not in busy])
    except Exception as error:  # a full disk must not keep the workspace from opening
        if not (cause := plain_cause(error)):
            raise
        logging.getLogger(__name__).warning("An expired sample could not be deleted yet: %s", cause)
