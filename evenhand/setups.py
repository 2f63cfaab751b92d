"""What a study's next run starts from, and the user's own attributes."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import Attribute, attribute_key, new_attribute
from evenhand.core.targets.target import equal_target
from evenhand.records import Aim, Setup, Study
from evenhand.target_specs import with_catalogue
from evenhand.workspace import Workspace


def current_setup(workspace: Workspace, study: Study) -> Setup:
    """What the user never set comes from the latest run, so a study made on the command line can be carried on."""
    setup, catalogue = study.setup, workspace.catalogue()
    prompts, aim, models = setup.prompts, setup.aim, setup.models
    if workspace.store.runs.of_study(study.id):
        latest = workspace.run(study)
        if "prompts" not in setup.model_fields_set:
            prompts = tuple(row.text for row in workspace.store.runs.prompts(latest.id))
        aim, models = aim if aim.targets else latest.settings.aim, models or latest.settings.models

    shared = aim.target or equal_target([catalogue["gender"]])
    known = {attribute.name: attribute for attribute in shared.attributes} | catalogue
    own = {prompt: with_catalogue(target, known) for prompt, target in aim.prompt_targets.items()}
    aim = Aim(target=with_catalogue(shared, known), prompt_targets=own)
    return setup.model_copy(update={"prompts": prompts, "aim": aim, "models": models})


def define_attribute(
    workspace: Workspace, name: str, groups: Sequence[str] = (), captions: Sequence[str] = (), about_people: bool = True
) -> Attribute:
    """Define an attribute or change one. A group is NAME or NAME=DESCRIPTOR, and a caption GROUP=CAPTION."""
    found = workspace.catalogue().get(attribute_key(name)) or new_attribute(name, about_people)
    for entry in groups:
        group, _, descriptor = entry.partition("=")
        found = found.with_group(group, descriptor)
    by_group: dict[str, list[str]] = {}
    for entry in captions:
        group, _, text = (part.strip() for part in entry.partition("="))
        if not text:
            raise BadInput(f"'{entry}' is not GROUP=CAPTION.")
        by_group.setdefault(found.group(group).name, []).append(text)
    for group, texts in by_group.items():
        found = found.with_group(group, captions=texts)
    if len(found.groups) < 2:
        raise BadInput(f"The attribute {found.name} needs at least two groups.")
    if groups or captions:
        workspace.save_attribute(found)
    return found
