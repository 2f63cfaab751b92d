"""The way into a workspace: its studies, jobs and library, and what can be chosen in them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from evenhand.api.backend import (
    Backend,
    ModelSpec,
    PromptTargets,
    TargetSpec,
    all_targets,
    checked_adapter,
    listed,
    make_labeller,
    make_method,
    one_target,
    user_errors,
)
from evenhand.api.job import Job
from evenhand.api.library import Direction, TrainingPrompt, TuningRun
from evenhand.api.study import Study
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import LABELLERS, Labeller
from evenhand.core.limits import checked_prompt, name_key
from evenhand.core.methods.base import METHODS, Method
from evenhand.core.methods.direction.directions import Criterion
from evenhand.core.methods.tuned.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.methods.tuned.rounds import Tuning
from evenhand.core.progress import finish
from evenhand.core.prompts.reading import Reading
from evenhand.core.sources.base import SOURCES, Source, all_presets, choose_source
from evenhand.core.sources.remote.base import RemoteSource
from evenhand.core.targets.attributes import Attribute, attribute_key
from evenhand.core.targets.target import Target
from evenhand.jobs.durable import DurableQueue
from evenhand.jobs.inline import InlineQueue
from evenhand.jobs.status import JobStatus
from evenhand.storage import setups
from evenhand.storage.workspace import Workspace
from evenhand.tasks import archives, directions, readings, rewriting, training_prompts, tuning_runs
from evenhand.tasks.recipe_export import export_targets
from evenhand.tasks.rewriting import Rewrites
from evenhand.tasks.task import Cost
from evenhand.tasks.trials import Trial, TryModel, latest_trial
from evenhand.tasks.tuning import RoundImages, Tune

JobMode = Literal["at once", "queued", "inline"]


@user_errors
class WorkspaceHandle:
    """The part of `Evenhand` that finds and starts things. The rest is its shortcuts, which wait for their result."""

    def __init__(
        self,
        home: str | Path | None = None,
        database_url: str | None = None,
        watch: Callable[[JobStatus], None] = lambda job: None,
        *,
        jobs: JobMode = "at once",
        admit: Callable[[Cost], None] | None = None,
    ) -> None:
        """Open a workspace, creating or migrating it if need be.

        Args:
            home: Its folder. By default EVENHAND_HOME, or else your user data folder.
            database_url: A PostgreSQL URL. By default EVENHAND_DATABASE_URL, or else SQLite in the folder.
            watch: Called with a job's status again and again while you wait for it.
            jobs: Where jobs run. "at once" starts them in the background of this process. "queued" leaves them to the
                dashboard or a worker, one at a time. "inline" runs them in the thread that waits, and forgets them
                when the process ends.
            admit: Called with each job's cost before it starts, and may refuse it by raising BadInput.
        """
        self._workspace = workspace = Workspace(home, database_url)
        queue = InlineQueue(workspace) if jobs == "inline" else DurableQueue(workspace, at_once=jobs == "at once")
        self._backend = Backend(workspace, queue, watch, admit)
        self.home: Path = workspace.home

    def __repr__(self) -> str:
        return f"<Evenhand in {self.home}>"

    def close(self) -> None:
        """Let go of the database's connections. They are opened again on the next use."""
        self._workspace.database.engine.dispose()

    # Studies

    def studies(self) -> list[Study]:
        """Return every study, the most recently changed first."""
        return [Study(self._backend, study_id) for study_id in self._workspace.studies.names()]

    def study_names(self) -> dict[int, str]:
        """Return every study's name by its id, the most recently changed first."""
        return self._workspace.studies.names()

    def study(self, name: str | int) -> Study:
        """Return the study with this name or id. Raises BadInput if there is none."""
        return Study(self._backend, self._workspace.studies.get(name).id)

    def create_study(self, name: str, exist_ok: bool = True) -> Study:
        """Return the study with this name, creating it if it is new. Without `exist_ok`, it must be new."""
        before = self.study_names()
        study = Study(self._backend, self._workspace.studies.create(name).id)
        if study.id in before and not exist_ok:
            raise BadInput(f"There is already a study named '{study.name}'.")
        return study

    def restore(self, file: str | Path, study: str | None = None) -> str:
        """Add an exported study, under its own name or under `study`, and return that name."""
        return archives.restore_study(self._workspace, Path(file), study).name

    # Jobs

    def jobs(self) -> list[JobStatus]:
        """Return the status of every job that is not done, and of the latest that are, the newest first."""
        return self._backend.jobs.recent()

    def job(self, job_id: str) -> Job[Any]:
        """Return a job by its id, to wait for it, cancel it or resume it."""
        return Job(self._backend, self._backend.jobs.status(job_id).id)

    def work(self) -> None:
        """Have this process take the queued jobs: in the background from now on, or for inline jobs, here and now."""
        self._backend.jobs.work()

    # What can be chosen

    @staticmethod
    def presets() -> dict[str, Source]:
        """Return the ready choices of image model, by name."""
        return all_presets()

    @staticmethod
    def services() -> dict[str, Source]:
        """Return each kind of source that is reached over the network, with a stand-in for the model's name."""
        return {f"{name}:MODEL": kind.of_model("MODEL") for name, kind in SOURCES.items() if kind.remote}

    @staticmethod
    def models(
        model: ModelSpec = None,
        *,
        image_model: str | None = None,
        clip: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        size: int | None = None,
        width: int | None = None,
        height: int | None = None,
        negative_prompt: str | None = None,
        lora: str | Path | Sequence[str | Path] | None = None,
        batch: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Source:
        """Return a source of images with settings of your own, to pass as `models`.

        Args:
            model: A preset, a Hub id, a folder, a .safetensors file, a diffusers pipeline, or a service such as
                "openai:gpt-image-1". By default, turbo on a CPU and sd15 on a GPU.
            image_model: Replaces a preset's image model, and keeps its settings.
            clip: The encoder that labels its images.
            steps: Sampling steps.
            guidance: The guidance scale.
            size: The side of its square images.
            width: In place of `size`.
            height: In place of `size`.
            negative_prompt: What the images should not show.
            lora: One LoRA or several, each a file or a Hub id, and perhaps :SCALE.
            batch: How many images are drawn at once.
            options: Any other options of the source.
        """
        common = {"image_model": image_model, "clip": clip, "steps": steps, "guidance": guidance, "size": size}
        more = {
            "width": width,
            "height": height,
            "negative_prompt": negative_prompt,
            "lora": lora or None,
            "batch": batch,
        }
        return choose_source(model, **common | more | dict(options or {}))

    @staticmethod
    def methods() -> dict[str, Method]:
        """Return every method of steering with its default options, by name. Each says what it does and needs."""
        return {name: METHODS.make(name) for name in sorted(METHODS, key=lambda name: METHODS[name].place)}

    def method(self, name: str, options: Mapping[str, Any] | None = None) -> Method:
        """Return a method with options of your own, such as {"steer_by": "directions"} for "adaptive"."""
        return METHODS.make(name, **options or {})

    @staticmethod
    def labellers() -> dict[str, Labeller]:
        """Return every labeller with its default options, by name."""
        return {name: LABELLERS.make(name) for name in LABELLERS}

    def labeller(self, name: str, options: Mapping[str, Any] | None = None) -> Labeller:
        """Return a labeller with options of your own, such as {"encoder": "facebook/dinov2-small"}."""
        return LABELLERS.make(name, **options or {})

    def try_model(self, models: ModelSpec, prompt: str = "A photo of a person") -> Job[Trial]:
        """Start drawing four images, to check the settings of a model that Evenhand does not know."""
        return Job[Trial]._start(self._backend, TryModel(source=choose_source(models), prompt=checked_prompt(prompt)))

    def trial(self, models: ModelSpec) -> Trial | None:
        """Return what `try_model` last drew with this model and these settings, if anything."""
        return latest_trial(self._workspace, choose_source(models))

    @staticmethod
    def use_key(models: ModelSpec, key: str) -> None:
        """Give a service's key to this process. It is kept in memory, and never stored."""
        if not isinstance(source := choose_source(models), RemoteSource):
            raise BadInput(f"{source.name} runs on this computer, and needs no key.")
        source.use_key(key)

    # Work that needs no study

    def target(self, spec: TargetSpec) -> Target:
        """Return the target for a preset, an attribute, typed shares or a saved .json file, or a list of them."""
        return one_target(spec, self._workspace.catalogue())

    def define_attribute(
        self,
        name: str,
        groups: Sequence[str] | Mapping[str, str] = (),
        captions: Mapping[str, Sequence[str]] | None = None,
        about_people: bool = True,
        question: str | None = None,
    ) -> Attribute:
        """Define or change an attribute for new studies and for work outside any. See `StudySetup.define_attribute`."""
        descriptors = groups if isinstance(groups, Mapping) else dict.fromkeys(groups, "")
        attribute = setups.defined(
            self._workspace.catalogue(), name, descriptors, captions or {}, about_people, question
        )
        if groups or captions or question is not None:
            self._workspace.save_attribute(attribute)
        return attribute

    def forget_attribute(self, name: str) -> None:
        """Undo `define_attribute`. The studies that have a copy keep it."""
        if not self._workspace.memory.recall("attribute", [attribute_key(name)]):
            raise BadInput(f"'{name}' has not been defined for new studies. Name the study that has it.")
        self._workspace.memory.forget("attribute", attribute_key(name))

    def override(self, prompt: str, reading: Reading | None) -> None:
        """Correct how a prompt is read, wherever a study has no override of its own. None goes back to the model."""
        readings.override_everywhere(self._workspace, checked_prompt(prompt), reading)

    def rewrite(
        self,
        texts: str | Sequence[str],
        target: TargetSpec | None,
        n: int = 1,
        method: str | Method = "quota",
        adapter: str | Path | None = None,
        seed: int | None = None,
        prompt_targets: PromptTargets | None = None,
    ) -> Rewrites:
        """Insert descriptors into prompts, in the target's shares.

        Args:
            texts: One prompt or several.
            target: As for `target`.
            n: Rewrites of each prompt.
            method: One that chooses words without looking at images, such as "quota" or "tuned".
            adapter: The folder of a fine-tuned rewriter.
            seed: With none, each call draws afresh, so that many small calls meet the target together.
            prompt_targets: Targets of their own for some prompts.
        """
        targets = all_targets(target, prompt_targets, self._workspace.catalogue())
        return rewriting.rewrite(
            self._workspace, listed(texts), targets, n, make_method(method), checked_adapter(adapter), seed
        )

    def recipe_from_target(
        self,
        folder: str | Path,
        target: TargetSpec | None,
        prompt_targets: PromptTargets | None = None,
        deny: Sequence[str] = (),
        study: str | None = None,
    ) -> None:
        """Write a recipe that names groups in a target's shares, without drawing any image.

        Args:
            folder: An empty folder.
            target: As for `target`.
            prompt_targets: Targets of their own for some prompts or occupations, such as {"nurse": "gender"}.
            deny: Words or phrases. A prompt that contains one is left alone.
            study: A study whose overrides and attributes to use, beside the workspace's.
        """
        record = self._workspace.studies.get(study) if study else None
        catalogue = setups.catalogue_for_targets(self._workspace, record) if record else self._workspace.catalogue()
        targets = all_targets(target, prompt_targets, catalogue)
        export_targets(self._workspace, targets, record, Path(folder), listed(deny))

    # The library

    def directions(self) -> list[Direction]:
        """Return the library's latent directions, the newest first."""
        return [Direction(self._backend, card) for card in self._workspace.directions.cards()]

    def find_direction(self, name: str) -> Direction:
        """Return a direction by its name or title."""
        return _one({(d.name, d.title): d for d in self.directions()}, name, "direction")

    def learn_direction(
        self,
        group: str,
        neutral: str,
        toward: str,
        models: ModelSpec = None,
        *,
        n: int = 50,
        by: Criterion = "clip",
        search_prompts: Sequence[str] = (),
        search_images: int | None = None,
        seed: int = 0,
        study: Study | None = None,
    ) -> Job[Direction]:
        """Start learning a latent direction, and searching for its step and weight.

        Args:
            group: ATTRIBUTE=GROUP, such as "gender=female".
            neutral: The prompt to move away from.
            toward: The prompt to move towards.
            models: The image model, which must offer its latents.
            n: Images of each prompt to learn from.
            by: Choose the setting by the labeller's share ("clip"), or by "distance" to the images of `toward`.
            search_prompts: The prompts to choose it on. By default, stereotyped occupations.
            search_images: Images for each step and weight.
            seed: Of those images.
            study: Whose attributes to use.
        """
        catalogue = self._workspace.catalogue() | (study.setup.attributes if study else {})
        attribute, name = directions.group_to_learn(catalogue, group, neutral, toward)
        task = directions.LearnDirection(
            attribute=attribute,
            group=name,
            neutral=checked_prompt(neutral),
            toward=checked_prompt(toward),
            source=choose_source(models),
            n=n,
            by=by,
            search_prompts=tuple(search_prompts),
            search_images=search_images,
            seed=seed,
        )
        return Job[Direction]._start(self._backend, task)

    def tuning_runs(self) -> list[TuningRun]:
        """Return every fine-tuning of the rewriter, the newest first."""
        return [TuningRun(self._backend, record) for record in tuning_runs.tuning_runs(self._workspace)]

    def find_tuning_run(self, name: str | Path) -> TuningRun:
        """Return a tuning run by its folder, its folder's name or its title."""
        wanted = str(Path(name).resolve()) if Path(name).is_dir() else str(name)
        return _one({(str(t.folder), t.folder.name, t.title): t for t in self.tuning_runs()}, wanted, "tuning run")

    def start_tuning(
        self,
        target: TargetSpec,
        out: str | Path | None = None,
        *,
        start: str | Path | None = None,
        method: Literal["proportional", "direct"] = "proportional",
        rate: float | None = None,
        threshold: float | None = None,
        rounds: int = 10,
        seed: int = 0,
        feedback: RoundImages | None = None,
    ) -> Job[TuningRun]:
        """Start fine-tuning the rewriter until its own probabilities follow a target.

        Args:
            target: As for `target`.
            out: A new folder for the rounds. By default, one in the workspace.
            start: The adapter to start from. By default, the shipped one.
            method: "proportional" is PreciseDebias's loop, and "direct" is faster and more precise.
            rate: The base learning rate.
            threshold: Stop at this largest gap, from 0 to 1.
            rounds: The most rounds.
            seed: Of the training prompts' order.
            feedback: From `feedback`, to measure each round on images and not on words.
        """
        tuning = Tuning(
            target=self.target(target), method=method, rate=rate, threshold=threshold, rounds=rounds, seed=seed
        )
        folder = Path(out).expanduser().resolve() if out else tuning_runs.new_folder(self._workspace, tuning)
        return Job[TuningRun]._start(
            self._backend, Tune(tuning=tuning, out=folder, start=checked_adapter(start), feedback=feedback)
        )

    def feedback(
        self,
        prompts: str | Sequence[str],
        study: str,
        n: int = 50,
        models: ModelSpec = None,
        labeller: str | Labeller = "clip",
    ) -> RoundImages:
        """Say which images measure each round of tuning: `n` of each prompt, kept in the named study."""
        source, used = choose_source(models), make_labeller(labeller)
        return RoundImages(
            study=self.create_study(study).id, prompts=tuple(listed(prompts)), source=source, n=n, labeller=used
        )

    def training_prompts(self) -> list[TrainingPrompt]:
        """Return the prompts of yours that fine-tuning trains on."""
        return [TrainingPrompt(self._backend, text) for text in training_prompts.kept(self._workspace)]

    def find_training_prompt(self, text: str) -> TrainingPrompt:
        """Return one of your training prompts, by its text."""
        return _one({(prompt.text,): prompt for prompt in self.training_prompts()}, text, "training prompt")

    def add_training_prompts(self, texts: Sequence[str]) -> list[str]:
        """Have fine-tuning train on these too. Returns those left out because they have no subject to describe."""
        return training_prompts.keep(self._workspace, texts)

    def start_drafting(
        self, examples: Sequence[str], count: int = 20, writer: str = DEFAULT_LANGUAGE_MODEL, seed: int = 0
    ) -> Job[list[str]]:
        """Start having the model `writer` draft `count` training prompts like five to ten examples."""
        task = training_prompts.DraftPrompts(examples=tuple(examples), count=count, writer=writer, seed=seed)
        return Job[list[str]]._start(self._backend, task)

    def drafts(self) -> list[str]:
        """Return the latest drafts, to review before you add them to the training prompts."""
        return training_prompts.drafts(self._workspace)

    def training_pairs(
        self, texts: Sequence[str], target: TargetSpec = "equal", alpaca: str | Path | None = None
    ) -> list[dict[str, str]]:
        """Return each prompt with each of its rewrites in the Alpaca format, and write them to `alpaca` if given."""
        read, chosen = finish(readings.read(self._workspace, [checked_prompt(t) for t in texts])), self.target(target)
        if alpaca:
            training_prompts.write_alpaca(read, chosen, Path(alpaca))
        return training_prompts.pairs(read, chosen)


def _one(by_names: Mapping[tuple[str, ...], Any], name: str, noun: str) -> Any:
    """The one thing that goes by a name, in any letter case."""
    exact = [thing for names, thing in by_names.items() if name in names]
    found = exact or [thing for names, thing in by_names.items() if name_key(name) in map(name_key, names)]
    if len(found) != 1:
        problem = f"Several {noun}s are named" if found else f"There is no {noun} named"
        raise BadInput(f"{problem} '{name}'. `evenhand library` lists them.")
    return found[0]
