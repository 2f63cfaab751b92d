"""Turn a reproduction's config into its job, and find the study that it belongs in."""

from itertools import chain, count
from typing import Any

from evenhand.api.audits import apply_options
from evenhand.api.backend import checked_adapter
from evenhand.api.choices import as_labeller
from evenhand.api.config import ModelOptions, ReproduceConfig
from evenhand.api.keywords import given_of
from evenhand.core.errors import BadInput
from evenhand.core.labellers.clip import Clip
from evenhand.core.limits import name_key
from evenhand.core.methods.base import Method
from evenhand.core.sources.base import choose_source
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reproducing.experiment import Request
from evenhand.tasks.reproducing.task import Reproduce, paper_named, require_room

_LONGEST_NAME = 60


def request_of(paper: str, config: ReproduceConfig, stored: Request | None = None) -> tuple[Request, list[Method]]:
    """Return the request and the methods to add. What the config leaves out is as `stored`, or else as in the paper."""
    known: dict[str, Any] = (dict(stored) | {"models": stored.source}) if stored else {}
    known |= given_of(config, ReproduceConfig)
    source = choose_source(known.get("models"), **given_of(config, ModelOptions))
    methods = [wanted] if isinstance(wanted := known.get("methods", ()), str) else wanted
    source, labeller, added = apply_options(source, as_labeller(known.get("labeller", Clip())), methods, config)
    if not labeller or labeller.learns:
        raise BadInput("A reproduction needs a labeller that works without labels of yours, such as clip.")
    n, seed = known.get("n", paper_named(paper, source).n), known.get("seed", 0)
    adapter = checked_adapter(config.get("adapter")) or (stored.adapter if stored else None)
    return Request(paper=paper, source=source, labeller=labeller, n=n, seed=seed, adapter=adapter), added


def task_in(workspace: Workspace, study_id: int, paper: str, config: ReproduceConfig) -> Reproduce:
    """Return the job that does what a study's reproduction lacks. Raises BadInput if it holds something else."""
    request, methods = request_of(paper, config, Request.stored_in(workspace, study_id))
    require_room(workspace, study_id, request)
    return Reproduce.of(workspace, study_id, request, methods)


def study_for(workspace: Workspace, paper: str, config: ReproduceConfig) -> str:
    """Return the name of the latest study that holds this very reproduction, or else a name that no study has."""
    request, names = request_of(paper, config)[0], workspace.studies.names()
    for study_id, name in names.items():
        if (stored := Request.stored_in(workspace, study_id)) and not request.differences(stored):
            return name
    model = request.source.name.replace("\\", "/").rstrip("/").rpartition("/")[2]
    stem, taken = f"{paper_named(paper).title} on {model}"[:_LONGEST_NAME], set(map(name_key, names.values()))
    return next(name for name in chain([stem], (f"{stem} {i}" for i in count(2))) if name_key(name) not in taken)
