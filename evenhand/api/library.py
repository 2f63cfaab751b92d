"""Handles on what all of a workspace's studies can use: directions, tuning runs and training prompts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import PIL.Image

from evenhand.api.backend import Backend, ModelSpec, user_errors
from evenhand.api.job import RESULT_HANDLES
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.core.methods.direction.directions import DirectionCard
from evenhand.core.methods.tuned.rounds import History, read_history, round_folder
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.sources.base import choose_source
from evenhand.core.text import counted
from evenhand.render.directions import direction_title
from evenhand.tasks import directions, training_prompts, tuning_runs
from evenhand.tasks.task import Cost
from evenhand.tasks.tuning import Tune
from evenhand.tasks.tuning_runs import Perceived, TuningRecord


@user_errors
class Direction:
    """A latent direction in the library.

    Attributes:
        card: How it was learned, and what it did at each step and weight.
        name: What runs know it by. It never changes.
        file: Where it is kept.
    """

    def __init__(self, backend: Backend, card: DirectionCard) -> None:
        self._backend, self._library = backend, backend.workspace.directions
        self.card, self.name, self.file = card, card.name, self._library.file(card.name)

    def __repr__(self) -> str:
        return f"<Direction {self.name}: {self.title}>"

    @property
    def title(self) -> str:
        """What it is called in lists."""
        return direction_title(self.card)

    def search_images(self) -> list[PIL.Image.Image]:
        """Return one seed without it, and then at each of its card's trials."""
        return [PIL.Image.fromarray(pixels) for pixels in self._library.load(self.name).grid]

    def preview(
        self,
        prompt: str,
        models: ModelSpec,
        count: int = 4,
        step: int | None = None,
        weight: float | None = None,
        summed_with: Sequence["Direction"] = (),
    ) -> list[list[PIL.Image.Image]]:
        """Draw `count` seeds without it and the same seeds with it, and return both lists. Nothing is stored.

        `step` and `weight` replace its own, and the directions `summed_with` are added at theirs.
        """
        source, own = choose_source(models), self._library.load(self.name)
        if self._backend.admit:
            self._backend.admit(Cost(0, 2 * count, source))
        tried = directions.adjusted(own, step or self.card.step, self.card.weight if weight is None else weight)
        others = [self._library.load(other.name) for other in summed_with]
        return directions.preview(source, [tried, *others], prompt, count)

    def adjusted(self, step: int, weight: float) -> "Direction":
        """Save and return a copy with another step and weight. New runs use the newest direction to a group."""
        self._library.save(copy := directions.adjusted(self._library.load(self.name), step, weight))
        return Direction(self._backend, copy.card)

    def rename(self, name: str) -> None:
        """Change its title."""
        self.card = self.card.model_copy(update={"title": checked_name(name, "direction")})
        self._library.save(replace(self._library.load(self.name), card=self.card))

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        users = sum(self.name in run.state.policy.directions for run in self._backend.workspace.runs.everywhere())
        text = f"This deletes the direction “{self.title}” and its file."
        if users:
            text += (
                f" {counted(users, 'run')} used it. The images stay, but cannot be resumed, remade or made a recipe."
            )
        return text

    def delete(self) -> None:
        """Delete its file. Recipes that hold a copy still work."""
        self._backend.require_idle()
        self.file.unlink()


@user_errors
class TuningRun:
    """One fine-tuning of the rewriter, with every round's adapter.

    Attributes:
        folder: An adapter itself, which holds the best round.
        history: Its settings, and each round's shares and gap.
        title: What it is called in lists.
        complete: False while it runs, and if it was stopped.
    """

    def __init__(self, backend: Backend, record: TuningRecord) -> None:
        self._backend, self._workspace, self._record = backend, backend.workspace, record
        self.folder: Path = record.folder
        self.history: History = record.history
        self.title, self.complete = record.title, record.complete

    def __repr__(self) -> str:
        return f"<TuningRun {self.title}{'' if self.complete else ' (not complete)'}>"

    def adapter_of_round(self, number: int) -> Path:
        """Return the folder of one round's adapter."""
        if number not in range(len(self.history.rounds)):
            raise BadInput(f"This tuning run has the rounds 0 to {len(self.history.rounds) - 1}.")
        return round_folder(self.folder, number)

    def samples(self, number: int, count: int = 8) -> list[Rewrite]:
        """Return rewrites of one example prompt, in the shares that were measured in a round."""
        self.adapter_of_round(number)
        return tuning_runs.sample_rewrites(self.history, number, count)

    def perceived(self) -> Perceived:
        """Return the shares seen in the images made from each round, by round, attribute and group."""
        return tuning_runs.perceived_by_round(self._workspace, self._record)

    def rename(self, name: str) -> None:
        """Change its title. Its folder stays where it is."""
        self.title = checked_name(name, "tuning run")
        tuning_runs.rename_tuning_run(self._workspace, self.folder, self.title)

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return (
            f"This deletes the tuning run “{self.title}”, with the adapters of its {len(self.history.rounds)} rounds. "
            "Images made from it are kept, and studies that use it go back to the shipped rewriter."
        )

    def delete(self) -> None:
        """Delete its adapters and history."""
        self._backend.require_idle()
        tuning_runs.delete_tuning_run(self._workspace, self.folder)


@user_errors
class TrainingPrompt:
    """A prompt of yours that fine-tuning trains on."""

    def __init__(self, backend: Backend, text: str) -> None:
        self._workspace, self.text = backend.workspace, text

    def __repr__(self) -> str:
        return f"<TrainingPrompt {self.text!r}>"

    def rename(self, name: str) -> None:
        """Edit its text, which must still show one unnamed person."""
        if training_prompts.keep(self._workspace, [name]):
            raise BadInput(f"'{name}' has no subject to describe, so tuning cannot train on it.")
        if name.strip() != self.text:
            self.delete()
            self.text = name.strip()

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return f"This removes “{self.text}” from the training prompts. Adapters that were trained on it stay."

    def delete(self) -> None:
        """Stop training on it."""
        training_prompts.forget(self._workspace, self.text)


def _tuning_run_in(backend: Backend, study: int | None, folder: Path) -> TuningRun:
    if not (history := read_history(folder)):
        raise BadInput(f"The tuning run in {folder} has been deleted.")
    return TuningRun(backend, TuningRecord(folder, history, None))


RESULT_HANDLES[Tune] = _tuning_run_in
RESULT_HANDLES[directions.LearnDirection] = lambda backend, _, name: Direction(
    backend, backend.workspace.directions.load(name).card
)
