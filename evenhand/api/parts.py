"""Handles on the smaller things in a study: a prompt, a group, an attribute and a rater."""

from collections.abc import Callable

from evenhand.api.backend import Backend, TargetSpec, study_target, user_errors
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, checked_prompt, name_key, prompt_key
from evenhand.core.progress import finish
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Target
from evenhand.core.text import counted
from evenhand.storage import corrections
from evenhand.storage.records import Setup, StudyPrompt
from evenhand.storage.setups import current_setup
from evenhand.tasks import groups, readings
from evenhand.tasks.labelling.by_hand import Raters


@user_errors
class Prompt:
    """One of a study's prompts. It keeps its own target and your override when its text is edited.

    Attributes:
        text: The prompt as written.
        target: Its own target, or None if it uses the study's.
        overridden: Whether you have corrected how it is read in this study.
    """

    def __init__(self, backend: Backend, study_id: int, stored: StudyPrompt) -> None:
        self._workspace, self._study_id = backend.workspace, study_id
        self._show(stored)

    def _show(self, stored: StudyPrompt) -> None:
        self.text: str = stored.text
        self.target: Target | None = stored.target
        self.overridden: bool = stored.override is not None

    def __repr__(self) -> str:
        return f"<Prompt {self.text!r}>"

    def reading(self) -> Reading:
        """Return where descriptors go in it, what it states already, and any reason to leave it alone."""
        study = self._workspace.studies.get(self._study_id)
        return finish(readings.read(self._workspace, [self.text], study))[self.text]

    def override(self, reading: Reading | None) -> None:
        """Correct how it is read, in this study. None goes back to the model's reading."""
        self._change(lambda old: old.model_copy(update={"override": readings.checked_override(old.text, reading)}))
        readings.reread(self._workspace, self._workspace.studies.get(self._study_id), self.text)

    def set_target(self, target: TargetSpec | None) -> None:
        """Give it a target of its own. None goes back to the study's."""
        own = study_target(self._workspace, self._workspace.studies.get(self._study_id), target) if target else None
        self._change(lambda old: old.model_copy(update={"target": own}))

    def rename(self, name: str) -> None:
        """Edit its text. Runs that were made with the old text keep that."""
        text = checked_prompt(name)
        self._change(
            lambda old: StudyPrompt(
                text=text, target=old.target, override=old.override and old.override.carried_over(old.text, text)
            )
        )

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        own = [what for what, has in (("its own target", self.target), ("your override", self.overridden)) if has]
        along = f", with {' and '.join(own)}" if own else ""
        return f"This removes “{self.text}” from the study's prompts{along}. Images of it are kept."

    def delete(self) -> None:
        """Remove it from the study's prompts. Images of it are kept."""
        self._change(lambda _: None)

    def _change(self, change: Callable[[StudyPrompt], StudyPrompt | None]) -> None:
        inherited = current_setup(self._workspace, self._workspace.studies.get(self._study_id)).prompts or ()

        def changed(setup: Setup) -> dict[str, object]:
            prompts = list(inherited if setup.prompts is None else setup.prompts)
            keys = [prompt_key(prompt.text) for prompt in prompts]
            if prompt_key(self.text) not in keys:
                raise BadInput(f"The prompt '{self.text}' has been edited or removed, perhaps in another tab.")
            place = keys.index(prompt_key(self.text))
            new = change(prompts.pop(place))
            if new and prompt_key(new.text) in keys[:place] + keys[place + 1 :]:
                raise BadInput(f"The study already has the prompt '{new.text}'.")
            if new:
                prompts.insert(place, new)
                self._show(new)
            return {"prompts": prompts}

        self._workspace.studies.change_setup(self._study_id, changed)


@user_errors
class Group:
    """One group of one of a study's attributes, or with no `name`, the whole attribute."""

    def __init__(self, backend: Backend, study_id: int, attribute: Attribute, name: str | None) -> None:
        self._backend, self._workspace, self._study_id = backend, backend.workspace, study_id
        self.attribute, self.name = attribute, name

    def __repr__(self) -> str:
        return f"<Group {self.attribute.name}={self.name}>" if self.name else f"<Attribute {self.attribute.name}>"

    def rename(self, name: str) -> None:
        """Rename the group in the study's targets, runs and labels. Its descriptor and captions stay."""
        if not self.name:
            raise BadInput("An attribute cannot be renamed, only its groups. Define a new one, and delete this one.")
        self._backend.require_idle(self._study_id)
        groups.rename_group(
            self._workspace, self._workspace.studies.get(self._study_id), self.attribute, self.name, name
        )

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return self._removal().what_goes()

    def delete(self) -> None:
        """Remove it from the study's targets and labels. A run whose own target asked for it keeps it."""
        self._backend.require_idle(self._study_id)
        self._removal().carry_out()

    def _removal(self) -> groups.Removal:
        return groups.Removal(self._workspace, self._workspace.studies.get(self._study_id), self.attribute, self.name)


@user_errors
class Rater:
    """Someone who has labelled a study's images, and how many `labels` they have given."""

    def __init__(self, backend: Backend, study_id: int, name: str, labels: int) -> None:
        self._workspace, self._study_id, self.name, self.labels = backend.workspace, study_id, name, labels

    def __repr__(self) -> str:
        return f"<Rater {self.name!r}: {self.labels:,} labels>"

    def rename(self, name: str) -> None:
        """Change the name. If another rater has it the two become one, and that rater's answers stay."""
        name = checked_name(name, "rater")
        if name_key(name) != name_key(self.name):
            name = Raters(self._workspace, self._study_id).spelling(name)
        if name != self.name:
            corrections.rename_rater(self._workspace.database, self._study_id, self.name, name)
            self.name = name

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return f"This deletes the {counted(self.labels, 'label')} that {self.name} has given in this study."

    def delete(self) -> None:
        """Delete every label of theirs in the study."""
        corrections.remove_rater(self._workspace.database, self._study_id, self.name)
