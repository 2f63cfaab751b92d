"""Label runs by machine, and store the labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evenhand.core.perception.labels import UNCLEAR, Label
from evenhand.core.presets import PRACTICE, PRACTICE_ATTRIBUTES, absolute, as_open_clip, choose_models
from evenhand.core.targets.attributes import BUILT_IN, Attribute
from evenhand.labellers import LABELLERS, Labelled, Request
from evenhand.records import Labelling, Run, Study
from evenhand.task import Progress, Task
from evenhand.workspace import Workspace


class LabelStudy(Task):
    """Label every image of a study, or of one run, again."""

    study: str
    labelling: Labelling = Labelling()
    run: int | None = None

    @property
    def title(self) -> str:
        return f"Label {self.study} with {self.labelling.labeller}"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        study = workspace.study(self.study)
        latest = workspace.run(study, self.run)
        runs = [latest] if self.run else workspace.runs(study)
        if self.labelling.labeller == "pixels":
            runs = [run for run in runs if run.settings.models and run.settings.models.is_practice] or runs
        alike = defaultdict(list)
        for run in runs:
            alike[with_encoder(self.labelling, study, run)].append(run)
        for labelling, members in alike.items():
            yield from label_runs(workspace, study, members, labelling)
            for run in members:
                workspace.record(run, labeller=labelling.labeller)


def with_encoder(labelling: Labelling, study: Study, run: Run) -> Labelling:
    encoder = absolute(labelling.encoder or (run.settings.models or study.setup.models or choose_models()).clip)
    chosen = {"pixels": None, "clip": as_open_clip(encoder), "learned": encoder}[labelling.labeller]
    return labelling.model_copy(update={"encoder": chosen})


def attributes_of(workspace: Workspace, study: Study, runs: Sequence[Run]) -> list[Attribute]:
    """Everything that can be labelled in these runs."""
    targets = [target for aim in (study.setup.aim, *(run.settings.aim for run in runs)) for target in aim.targets]
    known = workspace.attributes_with(dict.fromkeys(attribute for target in targets for attribute in target.attributes))
    return [attribute for attribute in known if len(attribute.groups) > 1]


def label_runs(
    workspace: Workspace, study: Study, runs: Sequence[Run], labelling: Labelling, only_new: bool = False
) -> Iterator[Progress]:
    """Attributes outside the target are labelled too: it costs next to nothing, and shows a method's side effects."""
    store, labelling = workspace.store, with_encoder(labelling, study, runs[0])
    attributes = attributes_of(workspace, study, runs)
    only_new = only_new and all(
        workspace.fresh(run).facts.labellings.get(labelling.labeller) == labelling for run in runs
    )
    rows = [
        row
        for run in runs
        for row in (
            store.labels.without_label(run.id, labelling.labeller, attributes[-1].name)
            if only_new and labelling.labeller != "learned"
            else store.images.columns(run.id, "id", "name", "file", "blocked")
        )
    ]
    # The practice CLIP has never seen an ethnicity or an age, so its best guess would be noise.
    blind_to = [
        a
        for a in attributes
        if labelling.encoder == PRACTICE and a.name in BUILT_IN and a.name not in PRACTICE_ATTRIBUTES
    ]
    request = Request(
        workspace,
        runs,
        rows,
        [a for a in attributes if a not in blind_to],
        labelling.encoder or "",
        labelling.confidence,
    )
    done: dict[str, set[int]] = {attribute.name: set() for attribute in blind_to}
    for item in LABELLERS[labelling.labeller](request) if rows else ():
        if isinstance(item, Progress):
            yield item
        else:
            _save(workspace, labelling, item)
            done.setdefault(item.attribute, set()).update(item.ids)
    for name, ids in done.items():
        unseen = [row.id for row in rows if row.id not in ids]
        _save(workspace, labelling, Labelled(name, unseen, [Label(UNCLEAR, {})] * len(unseen)))
    seen = set().union(*done.values())
    for run in runs:
        workspace.record(run, labellings=workspace.fresh(run).facts.labellings | {labelling.labeller: labelling})
        if not only_new:
            workspace.note(
                run, "missing", _missing([row.name for row in rows if row.id not in seen and run.folder in row.file])
            )


def _save(workspace: Workspace, labelling: Labelling, item: Labelled) -> None:
    shared = {"labeller": labelling.labeller, "attribute": item.attribute}
    workspace.store.labels.save_machine(
        [
            {"image_id": image, "value": label.value, "probabilities": label.probabilities, **shared}
            for image, label in zip(item.ids, item.labels, strict=True)
        ]
    )


def _missing(names: list[str]) -> str | None:
    if not names:
        return None
    return (
        f"{len(names)} image file(s) are missing or damaged and count as unclear: {', '.join(names[:5])}. "
        "`evenhand remake` makes generated images again; then label again."
    )
