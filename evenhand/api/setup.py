"""A handle on what a study's next run starts from."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from evenhand.api import files
from evenhand.api.backend import (
    Backend,
    ModelSpec,
    PromptTargets,
    TargetSpec,
    checked_adapter,
    listed,
    study_target,
    user_errors,
)
from evenhand.api.choices import as_labeller
from evenhand.api.config import ScopeOptions
from evenhand.api.keywords import configured
from evenhand.api.parts import Group, Prompt
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import Labeller
from evenhand.core.limits import prompt_key
from evenhand.core.perception.vocabulary import parse_vocabulary, shipped_vocabulary
from evenhand.core.prompts.scope import Scope
from evenhand.core.sources.base import Source, choose_source
from evenhand.core.targets import editing
from evenhand.core.targets.attributes import Attribute, Catalogue, attribute_key
from evenhand.core.targets.rows import filled_in
from evenhand.core.targets.target import Target, Targets, equal_target
from evenhand.storage import setups
from evenhand.storage.records import Setup, StudyPrompt
from evenhand.tasks import row_targets
from evenhand.tasks.addresses import with_correction
from evenhand.tasks.reports.reporter import checked_tolerance
from evenhand.tasks.stereotyping import as_attribute

if TYPE_CHECKING:
    from evenhand.core.formats.target_tables.table import TargetTable


@user_errors
class StudySetup:
    """What a study's next run starts from, and how its runs are judged. What you never set comes from its latest run.

    Every change is stored at once, is exported with the study, and changes no other study and no image or label.
    """

    def __init__(self, backend: Backend, study_id: int) -> None:
        self._backend, self._workspace, self._id = backend, backend.workspace, study_id

    @property
    def _current(self) -> Setup:
        return setups.current_setup(self._workspace, self._workspace.studies.get(self._id))

    @property
    def _stored(self) -> Setup:
        return self._workspace.studies.get(self._id).setup

    def _save(self, **fields: Any) -> None:
        self._workspace.studies.change_setup(self._id, lambda _: fields)

    @property
    def prompts(self) -> list[Prompt]:
        """Its prompts, in order."""
        return [Prompt(self._backend, self._id, stored) for stored in self._stored.prompts]

    def prompt(self, text: str) -> Prompt:
        """Return one of its prompts. Letter case, spacing and a final full stop do not matter."""
        for prompt in self.prompts:
            if prompt_key(prompt.text) == prompt_key(text):
                return prompt
        raise BadInput(f"The study has no prompt '{text}'. It may have been edited or removed.")

    def add_prompts(self, texts: str | Sequence[str], targets: PromptTargets | None = None) -> int:
        """Add prompts after those that it has, and return how many were new.

        Args:
            texts: The prompts. Those that the study has already are passed over.
            targets: Targets of their own for any of the study's prompts. One that matches no prompt is refused.
        """
        added = [StudyPrompt(text=limits.checked_prompt(text)) for text in listed(texts)]
        own = Targets(prompt_targets={text: self.parse_target(spec) for text, spec in (targets or {}).items()})
        return setups.add_prompts(self._workspace, self._id, added, own)

    def add_prompt_set(self, name: str) -> list[str]:
        """Add a ready set of prompts, and return them. Occupations get their labour statistics as their own targets.

        Those cover the attributes of the study's target. A prompt that has a target of its own keeps it.
        """
        chosen, targets = files.prompt_set(name), {}
        has_own = {prompt_key(prompt.text) for prompt in self.prompts if prompt.target}
        for text, row in chosen.rows.items():
            if prompt_key(text) not in has_own:
                with suppress(BadInput):  # the statistics have none of the target's attributes
                    targets[text] = self.target_from_row(files.read_table(), row)
        self.add_prompts(chosen.prompts, targets)
        return chosen.prompts

    def clear_prompts(self) -> None:
        """Remove every prompt, with its own target and override. Images are kept."""
        self._workspace.studies.change_prompts(self._id, lambda _: ())

    @property
    def attributes(self) -> dict[str, Attribute]:
        """Its attributes by name: the built-in ones as it has changed them, and its own."""
        known = setups.attributes_of(self._workspace.studies.get(self._id), [])
        return {attribute.name: attribute for attribute in reversed(known)}

    def define_attribute(
        self,
        name: str,
        groups: Sequence[str] | Mapping[str, str | None] = (),
        captions: Mapping[str, Sequence[str]] | None = None,
        about_people: bool = True,
        question: str | None = None,
    ) -> Attribute:
        """Define an attribute of this study, or add to one. A new group starts with a share of 0 in the targets.

        Args:
            name: Such as "gender" or "habitat".
            groups: The groups to add, or a mapping from each to the words that ask for it in a prompt. An empty text
                adds no words, and None takes the group's name.
            captions: By group, the captions that replace those by which the labeller knows it.
            about_people: False for a new attribute of the scene, whose words go at the end of a prompt.
            question: What the labeller "question" asks. The groups are its answers, by default yes and no.
        """
        defaults = self._workspace.library.catalogue()

        def define(known: Catalogue) -> Attribute:
            return setups.defined({**defaults, **known}, name, groups, captions, about_people, question)

        if groups or captions or question is not None:
            setups.change_attribute(self._workspace, self._workspace.studies.get(self._id), define)
        return define(self._known_anywhere())

    def attribute_for_concept(self, concept: str) -> Attribute:
        """Make a thing from a search for stereotypes an attribute, with the groups yes and no, to check it by hand."""
        study = self._workspace.studies.get(self._id)
        if (attribute := as_attribute(study, concept)).name not in study.catalogue:
            setups.save_attribute(self._workspace, study, attribute)
        return self.attributes[attribute.name]

    @property
    def vocabulary(self) -> str:
        """The things that a search for stereotypes looks for, one a line."""
        return self._workspace.studies.get(self._id).setup.vocabulary or shipped_vocabulary()

    def set_vocabulary(self, text: str | None) -> None:
        """Replace them. Each line follows "a photo of a person", and may add | and its opposite. None undoes this."""
        self._save(vocabulary=text if text and parse_vocabulary(text) else None)

    def _known_anywhere(self) -> dict[str, Attribute]:
        return setups.known_attributes(self._workspace.studies.get(self._id), self._workspace.runs.of_study(self._id))

    def group(self, attribute: str, name: str | None = None) -> Group:
        """Return a group, to rename or delete it. With no `name`, return the whole attribute, to delete it."""
        if not (known := self._known_anywhere().get(attribute_key(attribute))):
            raise BadInput(f"The study has no attribute '{attribute}'. It has: {', '.join(self.attributes)}.")
        return Group(self._backend, self._id, known, known.group(name).name if name else None)

    @property
    def target(self) -> Target:
        """The target of every prompt that has none of its own. Until it is set, equal shares of gender."""
        return self._current.target or equal_target([self.attributes["gender"]])

    @property
    def targets(self) -> Targets:
        """That target, and the prompts' own."""
        return Targets(target=self.target, prompt_targets=self._current.targets.prompt_targets)

    def parse_target(self, spec: TargetSpec) -> Target:
        """Return the target for a spec, such as "gender=female:60,male:40", with this study's groups and words."""
        study = self._workspace.studies.get(self._id)
        target = study_target(self._workspace, study, spec)
        if not isinstance(spec, Target):
            return target
        catalogue = setups.catalogue_for_targets(self._workspace, study)
        return editing.with_catalogue(target, {a.name: a for a in target.attributes} | catalogue)

    def target_from_row(self, table: "TargetTable", row: str, widen: bool = False) -> Target:
        """Return a table's row as a target, for the attributes of the study's target, with the table's name.

        Where the row has no figures, the shares are the study's, and a prompt's go on following them. A row that has
        none of those attributes is refused or, with `widen`, adds its own.
        """
        whole, wanted = self._whole_row(table, row), self.target.names
        if set(whole.names) & set(wanted):
            return filled_in(self.parse_target(editing.restricted(whole, wanted)), self.target, wanted)
        if not widen:
            raise BadInput(
                f"The row '{row}' has shares of {', '.join(whole.names)}, but the target is about {', '.join(wanted)}."
            )
        kept = [each.name for each in self.target.attributes if each.refines not in whole.names]
        parts = [*([editing.restricted(self.target, kept)] if kept else []), self.parse_target(whole)]
        return editing.combined(parts).model_copy(update={"source": whole.source, "table": whole.table})

    def _whole_row(self, table: "TargetTable", row: str, wanted: Sequence[str] | None = None) -> Target:
        """All that a row says, in this study's groups, and as finely as its target or `wanted` divides them."""
        return table.in_groups_of(self.attributes.values(), wanted or self.target.names).target(row)

    def describe_target(self, credit: str | None = None, year: str | None = None, reason: str | None = None) -> None:
        """Record who published the target's figures, when they held, and why you chose them. Reports repeat this.

        What you leave out stays as it is, and an empty text removes it.
        """
        self._change_target(lambda: self.target.described(credit, year, reason))

    def set_target(self, spec: TargetSpec) -> None:
        """Replace the target of every prompt that has none of its own."""
        self._change_target(lambda: self.parse_target(spec))

    def set_shares(self, attribute: str, shares: Mapping[str, float]) -> None:
        """Replace one attribute's shares in the target. They are from 0 to 1, and are scaled to sum to 1."""
        self._change_target(lambda: editing.with_shares(self.target, attribute, dict(shares), self.attributes))

    def set_equal_shares(self) -> None:
        """Give every group of the target's attributes the same share."""
        self._change_target(lambda: equal_target(self.target.attributes))

    def choose_attributes(self, names: Sequence[str], table: "TargetTable | None" = None) -> None:
        """Have the target cover exactly these attributes, with equal shares for those that it lacked.

        Prompts whose targets are rows follow. A new attribute gets the row's figures if the row is from the shipped
        statistics or from `table`, and otherwise the study's shares.
        """
        known = self._workspace.library.catalogue() | self.attributes
        self._change_target(lambda: editing.with_attributes(self.target, names, known), True, table)

    def _change_target(
        self, make: Callable[[], Target], by_ticks: bool = False, table: "TargetTable | None" = None
    ) -> None:
        """`make` is called while no one else can write, so what it reads of the study is still so when it is saved."""

        def changed(setup: Setup) -> dict[str, Any]:
            old, new = self.target, make().model_copy(update={"inherited": ()})
            unticked = set(old.names) - set(new.names) if by_ticks else set()
            rows = partial(self._find_row, table, new.names)
            return {"target": new, "prompts": row_targets.following(setup.prompts, old, new, rows, unticked)}

        self._workspace.studies.change_setup(self._id, changed)

    def _keep(self, fields: Mapping[str, Any], old: Target) -> None:
        """Store what a job was given. Rows follow its target from `old`, unless the run's prompts will replace them."""

        def kept(setup: Setup) -> Mapping[str, Any]:
            if not (setup.own_prompts and (new := fields.get("target"))):
                return fields
            return {
                **fields,
                "prompts": row_targets.following(setup.prompts, old, new, partial(self._find_row, None, new.names)),
            }

        self._workspace.studies.change_setup(self._id, kept)

    def _find_row(self, table: "TargetTable | None", wanted: Sequence[str], table_name: str, row: str) -> Target | None:
        """All that a row says, if it is from `table` or from the shipped statistics."""
        known = table if table and table.name == table_name else files.read_table()
        if known.name != table_name or row not in known.rows:
            return None
        return self.parse_target(self._whole_row(known, row, wanted))

    @property
    def source(self) -> Source | None:
        """Where its next images come from, or None if that was never chosen."""
        return self._current.source

    def set_source(self, models: ModelSpec) -> None:
        """Choose where its next images come from: anything that `Evenhand.models` takes or returns.

        A service's new address also goes for the study's stopped jobs that have drawn nothing at the old one.
        """
        old, new = self.source, choose_source(models)
        self._workspace.studies.change_setup(
            self._id,
            lambda setup: {"source": new, "corrected_addresses": with_correction(setup.corrected_addresses, old, new)},
        )

    @property
    def adapter(self) -> str | None:
        """The folder of the fine-tuned rewriter that it uses, or None for the shipped one."""
        return self._current.adapter

    def set_adapter(self, folder: str | Path | None) -> None:
        """Use a fine-tuned rewriter, or with None the shipped one."""
        self._save(adapter=checked_adapter(folder))

    @property
    def scope(self) -> Scope:
        """The other languages whose prompts its next runs steer, and whether they steer groups."""
        return self._stored.scope

    @configured
    def set_scope(self, **config: Unpack[ScopeOptions]) -> None:
        """Change either of those. The runs that it has stay as they were made."""
        self._workspace.studies.change_setup(self._id, lambda setup: {"scope": setup.scope.with_options(**config)})

    @property
    def labeller(self) -> Labeller | None:
        """The labeller that it last used or was given, with its options, or None if there has been none."""
        return self._stored.labeller

    @property
    def label_by_machine(self) -> bool:
        """False if its next runs are left to people to label."""
        return self._stored.label_by_machine

    def set_labeller(self, labeller: str | Labeller | None) -> None:
        """Choose what labels its next runs. None leaves that to people."""
        if labeller is None:
            self._save(label_by_machine=False)
        else:
            self._save(labeller=as_labeller(labeller), label_by_machine=True)

    @property
    def tolerance(self) -> float:
        """How far from its target a share may be in its reports, from 0 to 1."""
        return self._stored.tolerance

    def set_tolerance(self, tolerance: float) -> None:
        """Change that for every run of the study."""
        self._save(tolerance=checked_tolerance(tolerance))

    @property
    def labels_from(self) -> str | None:
        """The kind or id of the labeller whose labels count in the runs that have them. None takes the best."""
        return self._stored.labels_from

    def set_labels_from(self, labeller: str | None) -> None:
        """Change that for every run of the study. The labeller must have labelled one of them."""
        runs = self._workspace.runs.of_study(self._id)
        if labeller and not any(labeller in (*run.labellers, *run.state.labellings) for run in runs):
            raise BadInput(f"No run of this study has labels from {labeller}. Label one with {labeller} first.")
        self._save(labels_from=labeller or None)
