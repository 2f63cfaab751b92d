"""Turn a dossier's config into the folder."""

from collections.abc import Sequence
from pathlib import Path

from evenhand.api import comparing
from evenhand.api.backend import Backend, TargetSpec, study_targets
from evenhand.api.config import DossierConfig
from evenhand.core.files import require_empty
from evenhand.storage.records import StudyRecord
from evenhand.storage.setups import current_setup
from evenhand.tasks.dossier.choosing import Request, cohorts_of
from evenhand.tasks.dossier.writing import Dossier, write_dossier
from evenhand.tasks.fidelity import measure_if_quick


def write(
    backend: Backend,
    study: StudyRecord,
    folder: Path,
    target: TargetSpec | None,
    runs: Sequence[int],
    config: DossierConfig,
) -> Dossier:
    workspace, prompt_targets, targets = backend.workspace, config.get("prompt_targets"), None
    require_empty(folder, "dossier")
    if target or prompt_targets:
        targets = study_targets(workspace, study, target or current_setup(workspace, study).targets, prompt_targets)
    request = Request(
        targets=targets,
        account={"credit": config.get("source"), "year": config.get("year"), "reason": config.get("why")},
        runs=runs,
        labeller=config.get("labeller"),
        tolerance=config.get("tolerance"),
        images=config["images"],
    )
    cohorts, fidelity = cohorts_of(workspace, study, request), config.get("fidelity")
    for compared in (cohort.runs for cohort in cohorts if cohort.has_a_fix):
        if fidelity is None:
            measure_if_quick(workspace, compared, or_bundled=True)
        else:
            comparing.measure(backend, compared, fidelity)
    return write_dossier(workspace, study, cohorts, request, folder)
