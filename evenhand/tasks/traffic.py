"""What a study keeps of a gateway's traffic beside the sampled images: counts, recipes, and how far it has read."""

from collections.abc import Sequence

from evenhand.analysis.run_data import Prompt, RunData
from evenhand.analysis.traffic import RecipeTraffic
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Catalogue
from evenhand.core.targets.editing import in_names_of
from evenhand.core.targets.target import Targets
from evenhand.recipe import Recipe, RecipeCard
from evenhand.storage.records import Part, RunRecord, StudyRecord
from evenhand.storage.workspace import Workspace

_COUNTS = "counts"


class Traffic(Record):
    """`offsets` says how many bytes of each log have been counted, by a digest of its first line."""

    offsets: dict[str, int] = {}
    recipes: dict[str, RecipeTraffic] = {}


def load_traffic(workspace: Workspace, study_id: int) -> Traffic:
    stored = workspace.traffic.document(study_id, _COUNTS) or "{}"
    return workspace.cache.call(("traffic", study_id), _parse_traffic, stored, size=0.5)


def _parse_traffic(text: str) -> Traffic:
    return Traffic.model_validate_json(text)


def save_traffic(workspace: Workspace, study_id: int, traffic: Traffic) -> None:
    workspace.traffic.save_document(study_id, _COUNTS, traffic.model_dump(mode="json"))


def save_recipe(workspace: Workspace, study_id: int, recipe_id: str, card: RecipeCard) -> None:
    workspace.traffic.save_document(study_id, f"recipe {recipe_id}", card.model_dump(mode="json"))


def served_recipe(workspace: Workspace, study_id: int, recipe_id: str) -> Recipe | None:
    """The study's copy of a recipe that a log named. It is the card alone, without any adapter."""
    if not (stored := workspace.traffic.document(study_id, f"recipe {recipe_id}")):
        return None
    return workspace.cache.call(("served recipe", study_id, recipe_id), _parse_recipe, stored, size=0.5)


def _parse_recipe(card: str) -> Recipe:
    return Recipe(RecipeCard.model_validate_json(card))


def sampled_runs(workspace: Workspace, study_id: int, recipe_id: str) -> dict[Part, RunRecord]:
    runs = workspace.traffic.runs(study_id)
    return {served.part: run for run in runs if (served := run.state.served) and served.recipe == recipe_id}


def served_targets(workspace: Workspace, study: StudyRecord, recipe_id: str, run: RunData | None = None) -> Targets:
    """A served recipe's targets in the study's names: as it lists them, or as they apply to a `run`'s prompts.

    Those are worked out afresh, since a table of them would keep users' prompts past their time.
    """
    if not (recipe := served_recipe(workspace, study.id, recipe_id)):
        return Targets()
    slot, prompts = ("served targets", study.id, recipe_id, run and run.key), run.prompts if run else None
    return workspace.cache.call(slot, _targets_for, recipe, study.catalogue, prompts, size=0.1)


def _targets_for(recipe: Recipe, catalogue: Catalogue, prompts: Sequence[Prompt] | None) -> Targets:
    listed = recipe.card.targets
    renamed = {id(target): in_names_of(target, catalogue) for target in listed.all}
    own = listed.prompt_targets
    if own and prompts is not None:
        found = {prompt.text: recipe.parse(prompt.text, prompt.reading).target for prompt in prompts if prompt.reading}
        own = {text: target for text, target in found.items() if target.names and target is not listed.target}
    in_names = {text: renamed.get(id(target)) or in_names_of(target, catalogue) for text, target in own.items()}
    return Targets(target=renamed.get(id(listed.target)), prompt_targets=in_names)
