"""Store, and delete again, the labels that another program made."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from evenhand.core.errors import BadInput
from evenhand.core.labellers.other_tool import OtherTool
from evenhand.core.limits import name_key
from evenhand.core.perception.labels import Label
from evenhand.core.targets.attributes import Catalogue
from evenhand.storage.records import Labelling, RunState
from evenhand.storage.workspace import Workspace


def store_tool_labels(
    workspace: Workspace, tool: str, labels: Mapping[tuple[int, str], str], attributes: Catalogue
) -> None:
    """`labels` are by subject and attribute. They replace that tool's earlier ones, and nobody else's."""
    labeller, by_attribute = OtherTool(model=name_key(tool)), defaultdict[str, dict[int, Label]](dict)
    for (subject, attribute), value in labels.items():
        by_attribute[attribute][subject] = Label(value, {})
    workspace.labels.save_machine(labeller.id, by_attribute)
    definitions = {name: attributes[name].definition for name in by_attribute}

    def recorded(state: RunState) -> dict[str, object]:
        earlier = state.labellings.get(labeller.id)
        done = Labelling(labeller=labeller, definitions=(earlier.definitions if earlier else {}) | definitions)
        # It goes first, since of two labellers that seem equally good the later one counts.
        return {"labellings": {labeller.id: done} | state.labellings | {labeller.id: done}}

    for run_id in {each.image.run_id for each in workspace.subjects.get(list({subject for subject, _ in labels}))}:
        workspace.runs.change_state(run_id, recorded)


def labeller_ids(workspace: Workspace, study_id: int, name: str) -> dict[int, str]:
    """By run, the id of the labeller with this short name or id. Raises BadInput if it has labelled none."""
    runs = workspace.runs.of_study(study_id)
    found = {
        run.id: id
        for run in runs
        for short, id in run.labellers.items()
        if name_key(name) in map(name_key, (short, id))
    }
    if not found:
        known: Iterable[str] = dict.fromkeys(short for run in runs for short in run.labellers)
        raise BadInput(f"The study has no labels from {name}. It has labels from: {', '.join(known) or 'no machine'}.")
    return found
