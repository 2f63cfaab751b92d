"""A handle on the labels that one machine gave in a study."""

from evenhand.analysis.machine_agreement import MachineAgreement, machine_agreement
from evenhand.api.backend import Backend, user_errors
from evenhand.core.text import counted
from evenhand.storage.setups import attributes_of
from evenhand.tasks.labelling.other_tools import labeller_ids
from evenhand.tasks.reports.loader import load_run


@user_errors
class Machine:
    """A labeller, or another tool such as FairFace, that has labelled a study's images.

    Attributes:
        name: What `labeller=` and `--labeller` call it in a report.
    """

    def __init__(self, backend: Backend, study_id: int, name: str) -> None:
        self._backend, self._workspace, self._study_id = backend, backend.workspace, study_id
        run_id, id = next(iter(labeller_ids(self._workspace, study_id, name).items()))
        self.name = next(short for short, own in self._workspace.runs.get(run_id).labellers.items() if own == id)

    def __repr__(self) -> str:
        return f"<Machine {self.name!r}>"

    def agreement(self, run: int | None = None) -> list[MachineAgreement]:
        """Compare its labels with each other machine's, in one run or by default in all of them together."""
        study, runs = self._workspace.studies.get(self._study_id), self._workspace.runs.of_study(self._study_id)
        chosen = [self._workspace.runs.numbered(study.id, run)] if run else runs
        pairs = machine_agreement([load_run(self._workspace, each) for each in chosen], attributes_of(study, runs))
        return [pair for pair in pairs if self.name in pair.labellers]

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        labels = self._workspace.corrections.count_by_machine(labeller_ids(self._workspace, self._study_id, self.name))
        return f"This deletes the {counted(labels, 'label')} that {self.name} has given in this study."

    def delete(self) -> None:
        """Delete every label of its in the study. People's labels, and other machines', stay."""
        self._backend.require_idle(self._study_id)
        ids = labeller_ids(self._workspace, self._study_id, self.name)
        self._workspace.corrections.remove_machine(self._study_id, ids, self.name)
