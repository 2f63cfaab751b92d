"""Take in what a gateway has kept since the last time: its log's new lines, and its sample's new images."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evenhand.analysis.traffic import ROLLOUT, coverage
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.image_files import read_image_file
from evenhand.core.labellers.base import AnyLabeller, ImageKind, Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.plan import Drawn
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.prompts.reading import Reading
from evenhand.core.record import Record
from evenhand.core.runtime.names import PRACTICE
from evenhand.core.targets.attributes import Catalogue, merged
from evenhand.core.targets.editing import in_names_of
from evenhand.core.text import counted
from evenhand.gateway import records as gateway
from evenhand.gateway.records import LogLine, SampleRecord
from evenhand.recipe import Recipe
from evenhand.render.live import sample_note
from evenhand.storage.image_files import png
from evenhand.storage.images import NewImage
from evenhand.storage.records import Part, RunRecord, RunState, Served, Setup, StudyRecord
from evenhand.storage.setups import attributes_of
from evenhand.storage.workspace import Workspace
from evenhand.tasks.deleting import delete_run
from evenhand.tasks.importing.matching import digest_of
from evenhand.tasks.labelling.by_machine import image_kind, label_runs
from evenhand.tasks.labelling.choosing import usual_labeller
from evenhand.tasks.live import expiry
from evenhand.tasks.live.counting import count_new_lines, require_a_log, time_of
from evenhand.tasks.live.reporting import keep_history
from evenhand.tasks.locks import exclusively
from evenhand.tasks.task import Task
from evenhand.tasks.traffic import load_traffic, sampled_runs, save_recipe, served_recipe

_AT_ONCE = 64
# In the order in which they are made, so that the steered run is the latest, which screens and commands open.
_TITLES: dict[Part, str] = {"left_alone": "Left alone", "baseline": "Baseline", "steered": "Steered"}
_REFUSAL = "The service refused it."
_NO_FILE = "The gateway kept no image, since the service streamed it or gave only a link."


class TakenIn(Record):
    """What was new.

    Attributes:
        requests: The lines of the log.
        images: The sampled images.
        expired: The images that were deleted, because their time was up.
        skipped: How many sampled images cannot be used, by reason.
    """

    requests: int
    images: int
    expired: int
    skipped: dict[str, int]

    @property
    def summary(self) -> str:
        """What happened, in words."""
        said = [f"Took in {counted(self.requests, 'request')} and {counted(self.images, 'sampled image')}."]
        if self.expired:
            said.append(f"Deleted {counted(self.expired, 'image')} whose time was up.")
        return " ".join([*said, *(f"Skipped {counted(n, 'image')}. {why}" for why, n in self.skipped.items())])


class TakeIn(Task[TakenIn]):
    """With no `labeller`, the study's usual one labels the new images, unless the study leaves that to people."""

    kind: str = "live"
    study: int
    log: Path
    labeller: AnyLabeller | None = None
    result_type = TakenIn

    @property
    def title(self) -> str:
        return "Take in live traffic"

    @classmethod
    def remark_on(cls, result: Any) -> str:
        return TakenIn(**result).summary

    def steps(self, workspace: Workspace, job: str) -> Steps[TakenIn]:
        return exclusively(workspace, (self.kind, self.study), _Intake(workspace, self, job).steps())


@dataclass
class _Intake:
    workspace: Workspace
    request: TakeIn
    job: str
    skipped: Counter[str] = field(default_factory=Counter)
    recipes: dict[str, Recipe | None] = field(default_factory=dict)

    def steps(self) -> Steps[TakenIn]:
        workspace, study, log = self.workspace, self.request.study, self.request.log
        expired = expiry.delete_expired(workspace, expiry.runs_due(workspace, study))
        require_a_log(log)
        with suppress(OSError):  # the gateway may have stopped, and its folder may be read-only here
            gateway.delete_expired(log)
        requests = yield from count_new_lines(workspace, study, log, self._attributes_of)
        images = 0
        for recipe_id, parts in (yield from self._new_requests()).items():
            for part in filter(parts.__contains__, _TITLES):
                images += yield from self._store(recipe_id, part, parts[part])
        yield from self._label()
        self._describe_runs()
        keep_history(workspace, study)
        return TakenIn(requests=requests, images=images, expired=expired, skipped=self.skipped)

    def _recipe(self, recipe_id: str) -> Recipe | None:
        """The study's copy, which is made the first time. None if the gateway has none beside its log."""
        workspace, study = self.workspace, self.request.study
        if recipe_id not in self.recipes:
            folder = gateway.recipe_folder(self.request.log, recipe_id)
            is_new = not served_recipe(workspace, study, recipe_id)
            if is_new and re.fullmatch(r"\w+", recipe_id) and folder.is_dir():
                with suppress(BadInput):
                    recipe = Recipe.load(folder)
                    workspace.studies.change_setup(study, lambda setup: self._with_attributes_of(recipe, setup))
                    save_recipe(workspace, study, recipe_id, recipe.card)
            self.recipes[recipe_id] = served_recipe(workspace, study, recipe_id)
        return self.recipes[recipe_id]

    def _with_attributes_of(self, recipe: Recipe, setup: Setup) -> dict[str, object]:
        """So that its groups can be labelled. A study with no target and no runs also takes the recipe's target."""
        targets, catalogue = recipe.card.targets, self.workspace.studies.get(self.request.study).catalogue
        known = merged([*catalogue.values(), *targets.attributes.values()])
        changes: dict[str, object] = {
            "attributes": setup.attributes | {name: each for name, each in known.items() if each != catalogue.get(name)}
        }
        if targets.target and not (setup.target or self.workspace.runs.of_study(self.request.study)):
            changes["target"] = in_names_of(targets.target, known)
        return changes

    def _attributes_of(self, recipe_id: str) -> list[str]:
        return list(recipe.card.targets.attributes) if (recipe := self._recipe(recipe_id)) else []

    def _new_requests(self) -> Steps[dict[str, dict[Part, list[SampleRecord]]]]:
        """By recipe and part, the sampled requests that the study neither has nor has had removed, the oldest first."""
        known = set[str | None]()
        for run in self.workspace.traffic.runs(self.request.study):
            known.update(row.origin for row in self.workspace.images.of_run(run.id))
            known.update(run.state.served.removed if run.state.served else ())
        files = gateway.sample_folder(self.request.log).glob("*.json")
        names, new = [file.stem for file in files if file.stem not in known], list[SampleRecord]()
        for done, chunk in chunks(names, 8 * _AT_ONCE):
            yield Progress("Reading the sample", done, len(names))
            for name in chunk:
                if (record := gateway.read_sampled(self.request.log, name)) and record.line.sample == name:
                    new.append(record)
        found: dict[str, dict[Part, list[SampleRecord]]] = defaultdict(lambda: defaultdict(list))
        for record in sorted(filter(self._is_usable, new), key=lambda record: time_of(record.line)):
            found[record.line.recipe][_part_of(record.line)].append(record)
        return found

    def _is_usable(self, record: SampleRecord) -> bool:
        """Whether it has an image or a refusal. A call that failed says nothing about who is drawn."""
        outcomes = [image.outcome for image in record.line.images]
        fileless = [outcome for outcome, file in zip(outcomes, record.files, strict=False) if not file]
        self.skipped += Counter(_NO_FILE for outcome in fileless if outcome in ("delivered", "streamed"))
        if not (any(record.files) or "refused" in outcomes):
            return False
        try:
            limits.checked_prompt(record.prompt)
            if math.isinf(gateway.expiry_of(_name(record))):
                raise BadInput("Its name does not say when it expires.")
            if not self._recipe(record.line.recipe):
                raise BadInput(f"Recipe {record.line.recipe[:20]} is missing beside the log, or cannot be read.")
        except BadInput as error:
            self.skipped[str(error)] += len(outcomes)
            return False
        return True

    def _store(self, recipe_id: str, part: Part, requests: Sequence[SampleRecord]) -> Steps[int]:
        """Add these requests' images to their run, and return how many. A request's rows are written together."""
        workspace, recipe, added = self.workspace, self._recipe(recipe_id), 0
        assert recipe
        run = self._start_run(recipe_id, part, recipe, min(gateway.expiry_of(_name(each)) for each in requests))
        arrival = self._arrival(run)
        for done, chunk in chunks(requests, _AT_ONCE):
            yield Progress("Taking in the sample", done, len(requests))
            limits.at_most(workspace.images.counts(run.id)[1] + len(chunk), limits.IMAGES_PER_RUN, "images in one run")
            lines = {limits.checked_prompt(record.prompt): record.line for record in chunk}
            readings = {text: _as_served(r, lines[text]) for text, r in recipe.read_all(list(lines)).items()}
            rows, first = list[NewImage](), workspace.images.next_position(run.id)
            for record in chunk:
                rows += self._save_images(run, record, first + len(rows), arrival)
            workspace.runs.add_prompts(run.id, {row.prompt: readings[row.prompt] for row in rows})
            workspace.images.add(run.id, rows)
            added += len(rows)
        if not workspace.images.counts(run.id)[0]:
            delete_run(workspace, run)
        return added

    def _start_run(self, recipe_id: str, part: Part, recipe: Recipe, expires: float) -> RunRecord:
        """The run for one part of a recipe's traffic. It knows when to be swept before anything is put in it."""
        runs, served = (
            self.workspace.runs,
            Served(recipe=recipe_id, part=part, scope=recipe.card.scope, expires=expires),
        )
        title = f"{_TITLES[part]}, recipe {recipe_id}"
        run = runs.ensure(self.request.study, served.run_key, title, None, RunState(served=served))

        def sooner(state: RunState) -> dict[str, object]:
            old = state.served or served
            return {"served": old.model_copy(update={"expires": min(old.expires, expires)})}

        runs.change_state(run.id, sooner)
        runs.start(run.id, self.job)
        return runs.get(run.id)

    def _arrival(self, run: RunRecord) -> int:
        """Images that come after a person's label are a stratum of their own: the blind sample could not draw them."""
        stored = self.workspace.subjects.columns(run.id, False)
        labelled = {label.subject for label in self.workspace.labels.human(run.id, left_out=True)}
        labelled |= self.workspace.invitations.dealt_subjects(run.id)
        return 1 + max((own for id, own in zip(stored.ids, stored.arrival, strict=True) if id in labelled), default=-1)

    def _save_images(self, run: RunRecord, record: SampleRecord, position: int, arrival: int) -> Iterator[NewImage]:
        catalogue, folder = self.workspace.studies.get(run.study_id).catalogue, gateway.sample_folder(self.request.log)
        for i, (image, sent, file) in enumerate(zip(record.line.images, record.sent, record.files, strict=False)):
            if refused := image.outcome == "refused":
                content, suffix, blocked = png(Drawn.refused(_REFUSAL).image), ".png", True
            elif file:
                try:
                    found = read_image_file(folder / Path(file).name)
                except BadInput as error:
                    self.skipped[str(error)] += 1
                    continue
                content, suffix, blocked = found.content, found.suffix, found.blacked_out
            else:
                continue
            name = f"{_name(record)}-{i}{suffix}"
            yield NewImage(
                position=position,
                arrival=arrival,
                origin=_name(record),
                name=name,
                file=self.workspace.files.save(run.folder, position, content, suffix),
                digest=digest_of(name, content, blocked),
                blocked=blocked,
                refusal=_REFUSAL if refused else None,
                prompt=limits.checked_prompt(record.prompt),
                sent=sent.encode(errors="replace").decode().replace("\0", ""),
                asked=_in_names_of(catalogue, image.asked),
                others=[_in_names_of(catalogue, other) for other in image.others],
                time=time_of(record.line),
            )
            position += 1

    def _label(self) -> Steps[None]:
        """Label what is new, also in a run that an earlier job left unfinished."""
        workspace, study = self.workspace, self.workspace.studies.get(self.request.study)
        runs = workspace.traffic.runs(study.id)
        for run in runs:
            is_due = self.request.labeller or (study.setup.label_by_machine and not run.complete)
            if is_due and workspace.subjects.not_blocked(run.id):
                labeller = self._labeller(study, runs, image_kind(workspace, run))
                yield from label_runs(workspace, [run], labeller, only_new=True)
            if not run.complete:
                workspace.runs.finish(run.id)

    def _labeller(self, study: StudyRecord, runs: Sequence[RunRecord], kind: ImageKind) -> Labeller:
        """This may run unattended, so users' images go to a service only if the request names it."""
        usual = usual_labeller(study.setup, [kind], attributes_of(study, runs))
        chosen = self.request.labeller or (Clip() if usual.service else usual)
        return Clip(encoder=PRACTICE) if kind.practice and chosen == Clip() else chosen

    def _describe_runs(self) -> None:
        """Have each run's report say what part of the traffic it is, and set the steered one beside its baseline."""
        workspace, study = self.workspace, self.request.study
        for recipe_id, traffic in load_traffic(workspace, study).recipes.items():
            runs = sampled_runs(workspace, study, recipe_id)
            for part, run in runs.items():
                workspace.runs.note(run, "sample", sample_note(recipe_id, part, coverage(traffic)))
            if "steered" in runs and "baseline" in runs:
                workspace.runs.record(runs["steered"], baseline=runs["baseline"].number)


def _name(record: SampleRecord) -> str:
    return record.line.sample or ""


def _in_names_of(catalogue: Catalogue, asked: dict[str, str]) -> dict[str, str]:
    return {name: catalogue[name].new_names.get(group, group) for name, group in asked.items() if name in catalogue}


def _part_of(line: LogLine) -> Part:
    return "left_alone" if line.reason else "steered" if line.arm == ROLLOUT else "baseline"


def _as_served(reading: Reading, line: LogLine) -> Reading:
    """A reading that leaves open what the gateway did. The gateway may have another release's reader."""
    if line.reason:
        return reading
    stated = tuple(name for name, why in line.kept.items() if why == "stated")
    reason = reading.reason if reading.of_a_group or reading.reason in line.kept.values() else None
    return reading.model_copy(update={"stated": stated, "reason": reason})
