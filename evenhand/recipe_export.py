"""Turn a run into a recipe."""

import shutil
from pathlib import Path

from evenhand.auditing import subjects_in
from evenhand.core.errors import BadInput
from evenhand.core.files import replacing
from evenhand.core.presets import practice_notes
from evenhand.core.rewriting.card import ADAPTER_FILES, read_card
from evenhand.drawing import direction_file, models_of
from evenhand.recipe import RECIPE_FILE, RecipeCard
from evenhand.records import Run
from evenhand.workspace import Workspace


def export_recipe(workspace: Workspace, run: Run, folder: Path) -> None:
    settings, facts, models = run.settings, run.facts, models_of(run)
    if any(folder.glob("*")) or folder.is_file():
        raise BadInput(f"{folder} is not an empty folder. Choose a new one.")
    if not facts.responses and (settings.method == "adaptive" or "direction" in settings.method):
        raise BadInput(f"Run {run.name} is not finished, so it has not yet learned what a recipe needs.")
    card = RecipeCard(
        method=settings.method,
        rewrites=settings.rewrites or settings.method == "none",
        aim=settings.aim,
        models=models,
        readings={subject.prompt: subject.reading for subject in subjects_in(workspace, run)},
        responses=facts.responses,
        pushes=facts.pushes,
        notes=[*practice_notes(models, []), *facts.notes.values()],
    )
    files = [direction_file(workspace, push.direction) for groups in facts.pushes.values() for push in groups.values()]
    copies = {file.name: file for file in files}
    if settings.method == "tuned" and settings.adapter:
        read_card(Path(settings.adapter))
        copies |= {f"adapter/{name}": Path(settings.adapter) / name for name in ADAPTER_FILES}
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    with replacing(folder / RECIPE_FILE) as partial:
        partial.write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
