"""Handles on the smaller things in a study: a prompt, a group and an attribute."""

from collections.abc import Callable, Sequence

from evenhand.api.backend import Backend, TargetSpec, study_target, user_errors
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_prompt, prompt_key
from evenhand.core.progress import finish
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.attributes import Attribute, checked_group_name
from evenhand.core.targets.target import Target
from evenhand.storage.records import StudyPrompt
from evenhand.tasks import groups, readings


@user_errors
class Prompt:
    """One of a study's prompts. It keeps its own target and your override when its text is edited.

    Attributes:
        id: Its number in the workspace, which outlasts edits.
        text: The prompt as written.
        target: Its own target, or None if it uses the study's.
        overridden: Whether you have corrected how it is read in this study.
    """

    def __init__(self, backend: Backend, study_id: int, stored: StudyPrompt) -> None:
        self._workspace, self._study_id, self.id = backend.workspace, study_id, stored.id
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

        def edited(old: StudyPrompt) -> StudyPrompt:
            return old.model_copy(
                update={"text": text, "override": old.override and old.override.carried_over(old.text, text)}
            )

        self._change(edited)

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        own = [what for what, has in (("its own target", self.target), ("your override", self.overridden)) if has]
        along = f", with {' and '.join(own)}" if own else ""
        return f"This removes “{self.text}” from the study's prompts{along}. Images of it are kept."

    def delete(self) -> None:
        """Remove it from the study's prompts. Images of it are kept."""
        self._change(lambda _: None)

    def _change(self, change: Callable[[StudyPrompt], StudyPrompt | None]) -> None:
        def changed(prompts: Sequence[StudyPrompt]) -> list[StudyPrompt]:
            others = [prompt for prompt in prompts if prompt.id != self.id]
            if not (old := next((prompt for prompt in prompts if prompt.id == self.id), None)):
                raise BadInput(f"The prompt '{self.text}' has been removed, perhaps in another tab.")
            if not (new := change(old)):
                return others
            if prompt_key(new.text) in {prompt_key(other.text) for other in others}:
                raise BadInput(f"The study already has the prompt '{new.text}'.")
            self._show(new)
            return [*others, new]  # its id keeps it in its place

        self._workspace.studies.change_prompts(self._study_id, changed)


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
        studies = self._workspace.studies
        groups.rename_group(self._workspace, studies.get(self._study_id), self.attribute, self.name, name)
        self.attribute = studies.get(self._study_id).catalogue[self.attribute.name]
        self.name = self.attribute.group(checked_group_name(name)).name

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return self._removal().what_goes()

    def delete(self) -> None:
        """Remove it from the study's targets and labels. A run whose own target asked for it keeps it."""
        self._backend.require_idle(self._study_id)
        self._removal().carry_out()

    def _removal(self) -> groups.Removal:
        return groups.Removal(self._workspace, self._workspace.studies.get(self._study_id), self.attribute, self.name)
