"""Handles on what all of a workspace's studies can use: directions, tuning runs and training prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, Unpack

import PIL.Image

from evenhand.api.backend import Backend, ModelSpec, TargetSpec, checked_adapter, one_target, user_errors
from evenhand.api.config import DirectionConfig, DraftConfig, TuneConfig
from evenhand.api.job import RESULT_HANDLES, Job
from evenhand.api.keywords import configured, given_of
from evenhand.api.setup import StudySetup
from evenhand.core.errors import BadInput
from evenhand.core.files import round_folder
from evenhand.core.limits import checked_name, checked_prompt, name_key
from evenhand.core.methods.direction.directions import DirectionCard
from evenhand.core.methods.tuned.rounds import History, Tuning, read_history
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.sources.base import choose_source
from evenhand.core.targets.attributes import Attribute, attribute_key
from evenhand.core.text import counted
from evenhand.render.directions import direction_title
from evenhand.storage.directions import directions_of
from evenhand.tasks import directions, training_prompts, tuning_runs
from evenhand.tasks.task import Cost
from evenhand.tasks.tuning import RoundImages, Tune
from evenhand.tasks.tuning_runs import Perceived, TuningRecord

T = TypeVar("T")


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
        """Save and return a copy with another step and weight. New runs use the newest direction to a group.

        Raises BadInput if its search found that setting to do nothing.
        """
        copy = directions.adjusted(self._library.load(self.name), step, weight)
        if failure := copy.card.failure:
            raise BadInput(f"The direction was not saved with this setting, because it {failure}.")
        self._library.save(copy)
        return Direction(self._backend, copy.card)

    def rename(self, name: str) -> None:
        """Change its title."""
        self.card = self.card.model_copy(update={"title": checked_name(name, "direction")})
        self._library.save(replace(self._library.load(self.name), card=self.card))

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        users = sum(self.name in directions_of(run) for run in self._backend.workspace.runs.everywhere())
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
        self._workspace.library.save_tuning_run(self.folder, self.title)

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
        self._workspace.library.delete_training_prompt(self.text)


@user_errors
class Library:
    """What all the studies of a workspace can use: latent directions, tuned rewriters and training prompts.

    Long work returns a Job at once.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._workspace = backend, backend.workspace

    def directions(self) -> list[Direction]:
        """Return the library's latent directions, the newest first."""
        return [Direction(self._backend, card) for card in self._workspace.directions.cards()]

    def direction(self, name: str) -> Direction:
        """Return a direction by its name or title."""
        return _one({(d.name, d.title): d for d in self.directions()}, name, "direction")

    @configured
    def learn_direction(
        self,
        group: str,
        neutral: str,
        toward: str,
        models: ModelSpec = None,
        *,
        study: str | None = None,
        **config: Unpack[DirectionConfig],
    ) -> Job[Direction]:
        """Start learning a latent direction, and searching for its step and weight.

        Args:
            group: ATTRIBUTE=GROUP, such as "gender=female".
            neutral: The prompt to move away from.
            toward: The prompt to move towards.
            models: The image model, which must offer its latents.
            study: The name of a study whose attributes to use.
        """
        own = StudySetup(self._backend, self._workspace.studies.get(study).id).attributes if study else {}
        attribute, name = directions.group_to_learn(self._workspace.library.catalogue() | own, group, neutral, toward)
        task = directions.LearnDirection(
            attribute=attribute,
            group=name,
            neutral=checked_prompt(neutral),
            toward=checked_prompt(toward),
            source=choose_source(models),
            **given_of(config, DirectionConfig),
        )
        return Job[Direction]._start(self._backend, task)

    def tuning_runs(self) -> list[TuningRun]:
        """Return every fine-tuning of the rewriter, the newest first."""
        return [TuningRun(self._backend, record) for record in tuning_runs.tuning_runs(self._workspace)]

    def tuning_run(self, name: str | Path) -> TuningRun:
        """Return a tuning run by its folder, its folder's name or its title."""
        wanted = str(Path(name).resolve()) if Path(name).is_dir() else str(name)
        return _one({(str(t.folder), t.folder.name, t.title): t for t in self.tuning_runs()}, wanted, "tuning run")

    @configured
    def tune(
        self,
        target: TargetSpec,
        out: str | Path | None = None,
        start: str | Path | None = None,
        feedback: RoundImages | None = None,
        **config: Unpack[TuneConfig],
    ) -> Job[TuningRun]:
        """Start fine-tuning the rewriter until its own probabilities follow a target.

        Args:
            target: As for `Evenhand.target`.
            out: A new folder for the rounds. By default, one in the workspace.
            start: The adapter to start from. By default, the shipped one.
            feedback: From `Study.feedback`, to measure each round on images and not on words.
        """
        tuning = Tuning(target=one_target(target, self._workspace.library.catalogue()), **config)
        folder = Path(out).expanduser().resolve() if out else tuning_runs.new_folder(self._workspace, tuning)
        return Job[TuningRun]._start(
            self._backend, Tune(tuning=tuning, out=folder, start=checked_adapter(start), feedback=feedback)
        )

    def training_prompts(self) -> list[TrainingPrompt]:
        """Return the prompts of yours that fine-tuning trains on."""
        return [TrainingPrompt(self._backend, text) for text in self._workspace.library.training_prompts()]

    def training_prompt(self, text: str) -> TrainingPrompt:
        """Return one of your training prompts, by its text."""
        return _one({(prompt.text,): prompt for prompt in self.training_prompts()}, text, "training prompt")

    def add_training_prompts(self, texts: Sequence[str]) -> list[str]:
        """Have fine-tuning train on these too. Returns those left out because they have no subject to describe."""
        return training_prompts.keep(self._workspace, texts)

    @configured
    def draft(self, examples: Sequence[str], **config: Unpack[DraftConfig]) -> Job[list[str]]:
        """Start having a model draft training prompts like five to ten examples."""
        return Job[list[str]]._start(self._backend, training_prompts.DraftPrompts(examples=tuple(examples), **config))

    def drafts(self) -> list[str]:
        """Return the latest drafts, to review before you add them to the training prompts."""
        return self._workspace.library.drafts()

    @property
    def attributes(self) -> dict[str, Attribute]:
        """Those that you have defined or changed for new studies, by name."""
        return self._workspace.library.attributes()

    def forget_attribute(self, name: str) -> None:
        """Undo `Evenhand.define_attribute`. The studies that have a copy keep it."""
        if not self._workspace.library.delete_attribute(attribute_key(name)):
            raise BadInput(f"'{name}' has not been defined for new studies. Name the study that has it.")


def _one(by_names: Mapping[tuple[str, ...], T], name: str, noun: str) -> T:
    """The one thing that goes by a name, in any letter case."""
    exact = [thing for names, thing in by_names.items() if name in names]
    found = exact or [thing for names, thing in by_names.items() if name_key(name) in map(name_key, names)]
    if len(found) != 1:
        problem = f"Several {noun}s are named" if found else f"There is no {noun} named"
        raise BadInput(f"{problem} '{name}'. `evenhand library` lists them.")
    return found[0]


def _tuning_run_in(backend: Backend, study: int | None, folder: Path) -> TuningRun:
    if not (history := read_history(folder)):
        raise BadInput(f"The tuning run in {folder} has been deleted.")
    return TuningRun(backend, TuningRecord(folder, history, None))


RESULT_HANDLES[Tune] = _tuning_run_in
RESULT_HANDLES[directions.LearnDirection] = lambda backend, _, name: Direction(
    backend, backend.workspace.directions.load(name).card
)
