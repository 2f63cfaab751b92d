"""Turn a run into a recipe."""

import shutil
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.files import replacing
from evenhand.core.rewriting.card import ADAPTER_FILES, read_card
from evenhand.recipe import ADAPTER_FOLDER, RECIPE_FILE, RecipeCard
from evenhand.workflows.planning import prompts_of
from evenhand.workspace.records import RunRecord
from evenhand.workspace.workspace import Workspace


def export_recipe(workspace: Workspace, run: RunRecord, folder: Path) -> None:
    """Write the run's method and policy into an empty folder, with the directions and adapter that they use."""
    settings, policy = run.drawn_with, run.state.policy
    if any(folder.glob("*")) or folder.is_file():
        raise BadInput(f"{folder} is not an empty folder. Choose a new one.")
    if not policy.fitted:
        raise BadInput(f"Run {run.name} is not finished, so it has not yet learned what a recipe needs.")
    card = RecipeCard(
        method=settings.method,
        policy=policy.model_copy(update={"adapter": None}),
        targets=settings.targets,
        source=settings.source,
        readings={prompt.text: prompt.reading for prompt in prompts_of(workspace, run)},
        notes=[*settings.source.caveats([]), *run.state.notes.values()],
    )
    copies = {}
    for name in policy.directions:
        workspace.directions.load(name)
        copies[workspace.directions.file(name).name] = workspace.directions.file(name)
    if policy.adapter:
        read_card(Path(policy.adapter))
        copies |= {f"{ADAPTER_FOLDER}/{name}": Path(policy.adapter) / name for name in ADAPTER_FILES}
    for name, original in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, folder / name)
    with replacing(folder / RECIPE_FILE) as partial:
        partial.write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
