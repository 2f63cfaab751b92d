"""Turn a run, or a target alone, into a recipe."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.core.methods.tuned.card import ADAPTER_FILES, read_card
from evenhand.core.prompts.scope import Scope
from evenhand.core.targets.target import Targets
from evenhand.recipe import ADAPTER_FOLDER, Recipe, RecipeCard
from evenhand.serving_files import write_serving_files
from evenhand.storage.records import RunRecord, StudyRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.counted_subjects import prompts_of
from evenhand.tasks.fidelity import notes_for_recipe
from evenhand.tasks.readings import overrides_of


def export_recipe(workspace: Workspace, run: RunRecord, folder: Path, deny: Sequence[str], scope: Scope) -> Recipe:
    """Write the run's method and policy into an empty folder, with the directions and weights that they use."""
    settings, policy = run.drawn_with, run.state.policy
    require_empty(folder)
    if not policy.fitted:
        raise BadInput(f"Run {run.name} is not finished, so it has not yet learned what a recipe needs.")
    if settings.method.within(scope) != scope:
        raise BadInput(f"“{settings.method.title}” cannot steer groups. Only a method that adds words can.")
    beyond_the_run = set(scope.languages) - set(run.scope.languages) or scope.groups > run.scope.groups
    unaudited = ["It steers languages or groups that its run did not, so no image has shown the effect on those."]
    card = RecipeCard(
        method=settings.method,
        policy=policy.model_copy(update={"adapter": None}),
        targets=settings.targets,
        source=settings.source,
        readings={prompt.text: prompt.reading for prompt in prompts_of(workspace, run)},
        deny=tuple(deny),
        scope=scope,
        notes=[
            *settings.source.caveats([]),
            *run.state.notes.values(),
            *notes_for_recipe(workspace, run),
            *(unaudited if beyond_the_run else []),
        ],
    ).with_readings(overrides_of(workspace, workspace.studies.get(run.study_id)))
    copies = {file.name: file for file in settings.method.recipe_files(workspace.method_folder(run))}
    for name in settings.method.own(policy).directions:
        workspace.directions.load(name)
        copies[workspace.directions.file(name).name] = workspace.directions.file(name)
    if policy.adapter:
        read_card(Path(policy.adapter))
        copies |= {f"{ADAPTER_FOLDER}/{name}": Path(policy.adapter) / name for name in ADAPTER_FILES}
    for name, original in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, folder / name)
    card.save(folder)
    write_serving_files(folder)
    return Recipe.load(folder)


def export_targets(
    workspace: Workspace, targets: Targets, study: StudyRecord | None, folder: Path, deny: Sequence[str], scope: Scope
) -> Recipe:
    """Write a recipe that names groups in the targets' shares. No image has shown that a model obeys it."""
    require_empty(folder)
    if not targets.all:
        raise BadInput("A recipe needs a study or a target. Give --study or --target.")
    notes = ["It was made from a target alone, so no image has shown that your model obeys it."]
    card = RecipeCard(targets=targets, deny=tuple(deny), scope=scope, notes=notes)
    card.with_readings(overrides_of(workspace, study)).save(folder)
    write_serving_files(folder)
    return Recipe.load(folder)


def require_empty(folder: Path) -> None:
    if any(folder.glob("*")) or folder.is_file():
        raise BadInput(f"{folder} is not an empty folder. Choose a new one.")
