"""The adapters that fine-tuning has made: find, rename and delete them, and read what their images showed."""

import re
import secrets
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from evenhand.analysis.results import GroupResult
from evenhand.core.files import round_folder
from evenhand.core.methods.tuned.card import ADAPTER_FILES
from evenhand.core.methods.tuned.rounds import HISTORY_FILE, History, Tuning, read_history
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.prompts.reading import Reading
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Targets
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.reporter import Reporter

Perceived = dict[int, dict[str, dict[str, GroupResult]]]  # by round, attribute and group


@dataclass(frozen=True)
class TuningRecord:
    """`given_title` is what the user has renamed it to."""

    folder: Path
    history: History
    given_title: str | None

    @property
    def complete(self) -> bool:
        return self.history.ended

    @property
    def title(self) -> str:
        """Unless renamed: its target, method and time, which are what tell two runs apart."""
        tuning = self.history.tuning
        began = datetime.fromtimestamp(round_folder(self.folder, 0).stat().st_mtime)
        shares = [f"{share:.0%} {group}" for own in tuning.target.shares.values() for group, share in own.items()]
        more = "…" if len(shares) > 4 else ""
        return self.given_title or f"{', '.join(shares[:4])}{more} ({tuning.method}, {began:%d %b %H:%M:%S})"


def new_folder(workspace: Workspace, tuning: Tuning) -> Path:
    return workspace.home / "adapters" / f"{tuning.method}-{secrets.token_hex(3)}"


def tuning_runs(workspace: Workspace) -> list[TuningRecord]:
    """Those in the workspace and those that it made elsewhere, the newest first."""
    noted = workspace.library.tuning_runs()
    folders = {*workspace.home.glob("adapters/*"), *noted}
    found = [
        TuningRecord(folder, history, noted.get(folder))
        for folder in folders
        if round_folder(folder, 0).exists() and (history := read_history(folder))
    ]
    return sorted(found, key=lambda record: -(record.folder / HISTORY_FILE).stat().st_mtime)


def delete_tuning_run(workspace: Workspace, folder: Path) -> None:
    """Remove only what tuning wrote, since a folder that the user chose may have gained other files."""
    for study_id in workspace.studies.names():
        adapter = workspace.studies.get(study_id).setup.adapter
        if adapter and _is_the_adapter_or_a_round_of(Path(adapter), folder):
            workspace.studies.change_setup(study_id, lambda _: {"adapter": None})
    for name in (HISTORY_FILE, *ADAPTER_FILES, "head.safetensors"):  # an adapter of format 1 has a head
        (folder / name).unlink(missing_ok=True)
    for one_round in folder.glob("round-[0-9]*"):
        shutil.rmtree(one_round)
    if not any(folder.iterdir()):
        folder.rmdir()
    workspace.library.delete_tuning_run(folder)


def _is_the_adapter_or_a_round_of(adapter: Path, folder: Path) -> bool:
    return adapter == folder or (adapter.parent == folder and adapter.match("round-[0-9]*"))


def sample_rewrites(history: History, number: int, count: int) -> list[Rewrite]:
    """Rewrites of one prompt, in the shares that a round's adapter was measured to write."""
    target = history.tuning.target
    prompt = ParsedPrompt("A photo of a doctor", Reading(slot=len("A photo of a "), by_user=True), target)
    shares = dict(zip(target.cells(), history.rounds[number].prompted.cells, strict=True))
    return [prompt.rewritten(cell) for cell in sorted(allocate(shares, count, np.random.default_rng(0))[0])]


def perceived_by_round(workspace: Workspace, record: TuningRecord) -> Perceived:
    """The pooled shares in the latest labelled run made from each round, in any study."""
    found, targets = {}, Targets(target=record.history.tuning.target)
    this_folder = re.compile(rf".*[/\\]{re.escape(record.folder.name)}(?:[/\\]round-(\d+))?")
    for run in workspace.runs.everywhere():
        if match := this_folder.fullmatch(run.state.policy.adapter or ""):
            overall = Reporter(workspace, run, targets).report().overall
            if any(figures.perceived is not None for groups in overall.values() for figures in groups.values()):
                found[int(match[1]) if match[1] else record.history.best.number] = overall
    return found
