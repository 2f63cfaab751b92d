"""A handle on a set of prompts."""

from evenhand.api.backend import Backend, TargetSpec, study_targets, user_errors
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, name_key
from evenhand.render.trends import Trend
from evenhand.storage.records import Pool
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reports.trends import trend


@user_errors
class PromptPool:
    """Prompts that are judged together, as one, in every run of their study.

    Attributes:
        name: What it is called.
        about: Which prompts it has, in words.
    """

    def __init__(self, backend: Backend, study_id: int, name: str, pool: Pool) -> None:
        self._workspace, self._id, self.name = backend.workspace, study_id, name
        parts = {f"{len(pool.prompts):,} listed": pool.prompts, f"any with “{pool.containing}”": pool.containing}
        self.about = ", and ".join(text for text, applies in parts.items() if applies)

    def __repr__(self) -> str:
        return f"<PromptPool {self.name!r}: {self.about}>"

    def trend(self, target: TargetSpec | None = None) -> Trend:
        """Return its shares and verdict in each run, or by day or week for images that came with their times."""
        study = self._workspace.studies.get(self._id)
        targets = study_targets(self._workspace, study, target) if target else None
        return trend(
            self.name, [Reporter(self._workspace, run, targets) for run in self._workspace.runs.of_study(self._id)]
        )

    def rename(self, name: str) -> None:
        """Change its name."""
        name, old = checked_name(name, "set"), self.name
        if any(
            name_key(other) == name_key(name) and other != old
            for other in self._workspace.studies.get(self._id).setup.sets
        ):
            raise BadInput(f"There is already a set named '{name}'.")
        self._workspace.studies.change_setup(
            self._id, lambda setup: {"sets": {name if n == old else n: pool for n, pool in setup.sets.items()}}
        )
        self.name = name

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return f"This removes the set “{self.name}”. Its prompts and images stay, and each prompt is judged by itself."

    def delete(self) -> None:
        """Judge its prompts one by one again."""
        self._workspace.studies.change_setup(
            self._id, lambda setup: {"sets": {n: pool for n, pool in setup.sets.items() if n != self.name}}
        )
