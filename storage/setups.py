"""What a study's next run starts from: its attributes, prompts and targets."""

from collections.abc import Iterable, Mapping, Sequence

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, checked_prompt, name_key, prompt_key
from evenhand.core.targets.attributes import Attribute, Catalogue, attribute_key, in_word_order, merged, new_attribute
from evenhand.core.targets.editing import with_catalogue
from evenhand.core.targets.names import attribute_like, group_like, refuse_near_misses
from evenhand.core.targets.target import Target
from evenhand.storage.records import Pool, RunRecord, Setup, StudyPrompt, StudyRecord
from evenhand.storage.workspace import Workspace


def current_setup(workspace: Workspace, study: StudyRecord) -> Setup:
    """What the user never set comes from the latest run, so a study made on the command line can be carried on."""
    setup, runs = study.setup, workspace.runs.of_study(study.id)
    drawn = next((run for run in reversed(runs) if run.settings), None)
    prompts = setup.prompts
    if prompts is None:
        rows = workspace.runs.prompts(runs[-1].id) if runs else []
        own = runs[-1].targets.prompt_targets if runs else {}
        prompts = each_once(StudyPrompt(text=row.text, target=own.get(row.text)) for row in rows)
    inherited = {"target": drawn.targets.target, "source": drawn.source} if drawn else {}
    unset = {name: value for name, value in inherited.items() if getattr(setup, name) is None}
    return setup.model_copy(update=unset | {"prompts": prompts})


def each_once(prompts: Iterable[StudyPrompt]) -> tuple[StudyPrompt, ...]:
    """The first of each prompt that is spelt in several ways."""
    first: dict[str, StudyPrompt] = {}
    for prompt in prompts:
        first.setdefault(prompt_key(prompt.text), prompt)
    return tuple(first.values())


def add_to_set(
    workspace: Workspace, study_id: int, name: str, prompts: Sequence[str], containing: str | None = None
) -> str:
    """Add prompts to a set, which is made if it is new. Returns its name as it is stored."""
    known = workspace.studies.get(study_id).setup.sets
    name = next((old for old in known if name_key(old) == name_key(name)), checked_name(name, "set"))

    def extended(setup: Setup) -> dict[str, object]:
        old = setup.sets.get(name, Pool())
        new = Pool(prompts=tuple(dict.fromkeys([*old.prompts, *prompts])), containing=containing or old.containing)
        return {"sets": setup.sets | {name: new}}

    workspace.studies.change_setup(study_id, extended)
    return name


def catalogue_for_targets(workspace: Workspace, study: StudyRecord) -> dict[str, Attribute]:
    """The study's attributes, and any others of the workspace's that a target may bring into it."""
    return workspace.catalogue() | study.catalogue


def save_attribute(workspace: Workspace, study: StudyRecord, attribute: Attribute) -> None:
    """Store an attribute in a study, and give its new groups and words to the study's targets. No share moves."""

    def refreshed(target: Target | None) -> Target | None:
        if not target or attribute.name not in target.names:
            return target
        return with_catalogue(target, {known.name: known for known in target.attributes} | {attribute.name: attribute})

    now = current_setup(workspace, study)
    changes: dict[str, object] = {
        "attributes": now.attributes | {attribute.name: attribute},
        "target": refreshed(now.target),
    }
    if any(prompt.target for prompt in now.prompts or ()):
        changes["prompts"] = [p.model_copy(update={"target": refreshed(p.target)}) for p in now.prompts or ()]
    workspace.studies.change_setup(study.id, lambda _: changes)


def attributes_of(study: StudyRecord, runs: Sequence[RunRecord]) -> list[Attribute]:
    """Everything that can be labelled in these runs: the study's attributes, and what only targets name."""
    in_targets = [
        a for targets in (study.setup.targets, *(run.targets for run in runs)) for a in targets.attributes.values()
    ]
    known = in_word_order(merged([*study.catalogue.values(), *in_targets]).values())
    return [attribute for attribute in known if len(attribute.groups) > 1]


def attribute_of(study: StudyRecord, run: RunRecord, name: str) -> Attribute:
    """One that can be labelled in a run. Raises BadInput, with the names that there are."""
    known = {attribute.name: attribute for attribute in attributes_of(study, [run])}
    if attribute_key(name) not in known:
        raise BadInput(f"There is no attribute '{name}'. This study has: {', '.join(known)}.")
    return known[attribute_key(name)]


def defined(
    catalogue: Catalogue,
    name: str,
    groups: Mapping[str, str],
    captions: Mapping[str, Sequence[str]],
    about_people: bool,
    question: str | None,
) -> Attribute:
    """An attribute, new or known, with these groups and descriptors added and these groups' captions replaced.

    A question for an attribute with no groups has the answers yes and no. An empty question removes it.
    """
    _refuse_slips(catalogue, name, [group for group, descriptor in groups.items() if not descriptor.strip()])
    attribute = catalogue.get(attribute_key(name)) or new_attribute(name, about_people)
    if question is not None:
        attribute = attribute.model_copy(update={"question": checked_prompt(question) if question.strip() else None})
    for group, descriptor in (groups or ({"yes": "", "no": ""} if question and not attribute.groups else {})).items():
        attribute = attribute.with_group(group, descriptor)
    for group, texts in captions.items():
        attribute = attribute.with_group(attribute.group(group).name, captions=texts)
    if len(attribute.groups) < 2:
        raise BadInput(f"The attribute {attribute.name} needs at least two groups.")
    return attribute


def _refuse_slips(catalogue: Catalogue, name: str, undescribed: Sequence[str]) -> None:
    """A group with a descriptor is meant to be new. So is an attribute that has none of its namesake's groups."""
    similar = attribute_like(catalogue, name)
    if attribute_key(name) in catalogue or (similar and any(group_like(similar, group) for group in undescribed)):
        refuse_near_misses({name: undescribed}, catalogue)
