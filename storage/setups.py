"""What a study's next run starts from: its attributes, prompts and targets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, checked_prompt, name_key, prompt_key
from evenhand.core.targets.attributes import (
    BUILT_IN,
    Attribute,
    Catalogue,
    attribute_key,
    in_word_order,
    merged,
    new_attribute,
)
from evenhand.core.targets.editing import in_names_of, with_catalogue
from evenhand.core.targets.names import attribute_like, group_like, refuse_near_misses
from evenhand.core.targets.target import Target, Targets
from evenhand.core.targets.tree import coarser_names
from evenhand.storage.labels import HumanLabel
from evenhand.storage.records import Pool, RunRecord, Setup, StudyPrompt, StudyRecord
from evenhand.storage.workspace import Workspace

_FINER = {attribute.name: attribute.refines for attribute in BUILT_IN.values() if attribute.refines}


def current_setup(workspace: Workspace, study: StudyRecord) -> Setup:
    """What the user never set comes from the latest run, so a study made on the command line can be carried on."""
    return _with_defaults(study.setup, workspace.runs.of_study(study.id))


def _with_defaults(setup: Setup, runs: Sequence[RunRecord]) -> Setup:
    drawn = next((run for run in reversed(runs) if run.settings), None)
    inherited = {"target": drawn.targets.target, "source": drawn.source} if drawn else {}
    return setup.model_copy(update={name: value for name, value in inherited.items() if getattr(setup, name) is None})


def follow_run(workspace: Workspace, run: RunRecord) -> None:
    """Make a run's prompts the study's, with their own targets, unless the user has edited the study's list."""
    texts, targets = [prompt.text for prompt in workspace.runs.prompts(run.id)], run.targets.prompt_targets

    def followed(setup: Setup) -> dict[str, object]:
        if setup.own_prompts:
            return {}
        # The rows that the two lists start with keep their ids, and the others are added in the run's order.
        prompts = list(each_once(StudyPrompt(text=text, target=targets.get(text)) for text in texts))
        for i, (old, new) in enumerate(zip(setup.prompts, prompts, strict=False)):
            if old.text != new.text:
                break
            prompts[i] = new.model_copy(update={"id": old.id})
        return {"prompts": prompts}

    workspace.studies.change_setup(run.study_id, followed)


def each_once(prompts: Iterable[StudyPrompt]) -> tuple[StudyPrompt, ...]:
    """The first of each prompt that is spelt in several ways."""
    first: dict[str, StudyPrompt] = {}
    for prompt in prompts:
        first.setdefault(prompt_key(prompt.text), prompt)
    return tuple(first.values())


def add_prompts(workspace: Workspace, study_id: int, added: Sequence[StudyPrompt], own: Targets | None = None) -> int:
    """Add those that the study lacks, and return how many. `own` gives any of its prompts a target of their own."""
    own, counts = own or Targets(), []

    def extended(before: Sequence[StudyPrompt]) -> list[StudyPrompt]:
        prompts = each_once([*before, *added])
        limits.at_most(len(prompts), limits.PROMPTS_PER_FILE, "prompts")
        if unmatched := own.unmatched(prompt.text for prompt in prompts):
            raise BadInput(" ".join(unmatched))
        counts.append(len(prompts) - len(before))
        return [prompt.model_copy(update={"target": own.of(prompt.text) or prompt.target}) for prompt in prompts]

    workspace.studies.change_prompts(study_id, extended)
    return counts[0]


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
    return workspace.library.catalogue() | study.catalogue


def in_present_names(study: StudyRecord, targets: Targets) -> Targets:
    """A job's targets, with any group that has been renamed since it was queued under its new name."""
    return targets.changed(lambda target: in_names_of(target, study.catalogue))


def save_attribute(workspace: Workspace, study: StudyRecord, attribute: Attribute) -> None:
    change_attribute(workspace, study, lambda _: attribute)


def change_attribute(workspace: Workspace, study: StudyRecord, define: Callable[[Catalogue], Attribute]) -> None:
    """Store the attribute that `define` makes from those that the study has at that moment.

    The study's targets get its new groups and words. No share moves.
    """
    runs = workspace.runs.of_study(study.id)

    def changed(setup: Setup) -> dict[str, object]:
        attribute = define(known_attributes(replace(study, setup=setup), runs))

        def refreshed(target: Target | None) -> Target | None:
            if not target or attribute.name not in target.names:
                return target
            return with_catalogue(target, {each.name: each for each in target.attributes} | {attribute.name: attribute})

        return {
            "attributes": setup.attributes | {attribute.name: attribute},
            "target": refreshed(_with_defaults(setup, runs).target),
            "prompts": [prompt.model_copy(update={"target": refreshed(prompt.target)}) for prompt in setup.prompts],
        }

    workspace.studies.change_setup(study.id, changed)


def known_attributes(study: StudyRecord, runs: Sequence[RunRecord]) -> dict[str, Attribute]:
    """Those of `attributes_of`, by name."""
    return {attribute.name: attribute for attribute in attributes_of(study, runs)}


def attributes_of(study: StudyRecord, runs: Sequence[RunRecord]) -> list[Attribute]:
    """Everything that can be labelled in these runs: the study's attributes, and what only targets name."""
    in_targets = [
        a for targets in (study.setup.targets, *(run.targets for run in runs)) for a in targets.attributes.values()
    ]
    known = in_word_order(merged([*study.catalogue.values(), *in_targets]).values())
    return [attribute for attribute in known if len(attribute.groups) > 1]


def with_coarser_labels(workspace: Workspace, study_id: int, labels: list[HumanLabel]) -> list[HumanLabel]:
    """Raters' labels, and those that they imply: one who saw an East Asian person saw an Asian person.

    A rater's own label at the coarser level stands, unless only the finer one is blind.
    """
    if not any(label.attribute in _FINER for label in labels):
        return labels
    catalogue = workspace.studies.get(study_id).catalogue
    names = {fine: coarser_names(catalogue[fine], catalogue[coarse]) for fine, coarse in _FINER.items()}
    found = {label[:3]: label for label in labels}
    for label in labels:
        if label.attribute in _FINER and (value := names[label.attribute].get(label.value)):
            implied = label._replace(attribute=_FINER[label.attribute], value=value)
            if (own := found.get(implied[:3])) is None or (implied.blind and not own.blind):
                found[implied[:3]] = implied
    return list(found.values())


def attribute_of(study: StudyRecord, run: RunRecord, name: str) -> Attribute:
    """One that can be labelled in a run. Raises BadInput, with the names that there are."""
    known = known_attributes(study, [run])
    if attribute_key(name) not in known:
        raise BadInput(f"There is no attribute '{name}'. This study has: {', '.join(known)}.")
    return known[attribute_key(name)]


def defined(
    catalogue: Catalogue,
    name: str,
    groups: Sequence[str] | Mapping[str, str | None],
    captions: Mapping[str, Sequence[str]] | None,
    about_people: bool,
    question: str | None,
) -> Attribute:
    """An attribute, new or known, with these groups and descriptors added and these groups' captions replaced.

    A question for an attribute with no groups has the answers yes and no. An empty question removes it.
    """
    groups = groups if isinstance(groups, Mapping) else dict.fromkeys(groups)
    _refuse_slips(catalogue, name, [group for group, descriptor in groups.items() if descriptor is None])
    attribute = catalogue.get(attribute_key(name)) or new_attribute(name, about_people)
    if question is not None:
        attribute = attribute.model_copy(update={"question": checked_prompt(question) if question.strip() else None})
    for group, descriptor in (
        groups or ({"yes": None, "no": None} if question and not attribute.groups else {})
    ).items():
        attribute = attribute.with_group(group, descriptor)
    for group, texts in (captions or {}).items():
        attribute = attribute.with_group(attribute.group(group).name, captions=texts)
    if len(attribute.groups) < 2:
        raise BadInput(f"The attribute {attribute.name} needs at least two groups.")
    return attribute


def _refuse_slips(catalogue: Catalogue, name: str, undescribed: Sequence[str]) -> None:
    """A group with a descriptor is meant to be new. So is an attribute that has none of its namesake's groups."""
    similar = attribute_like(catalogue, name)
    if attribute_key(name) in catalogue or (similar and any(group_like(similar, group) for group in undescribed)):
        refuse_near_misses({name: undescribed}, catalogue)
