"""The bias-understanding tool of Latent Directions (its Figure 2): associations, groups and objects of a concept."""

import re
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from evenhand.analysis.run_data import Observed, RunData
from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.labellers.clip import Clip
from evenhand.core.limits import at_most, checked_prompt
from evenhand.core.methods.none import Unsteered
from evenhand.core.perception.handles import ObjectFinder
from evenhand.core.plan import first_seed, plain_specs
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.record import Record
from evenhand.core.runtime.hardware import likely_device
from evenhand.core.runtime.names import DETR, KOSMOS, PRACTICE_ATTRIBUTES, downloads_for
from evenhand.core.sources.base import AnySource
from evenhand.core.steering.probes import probe
from evenhand.core.targets.target import Targets, equal_target
from evenhand.core.vectors import unit
from evenhand.storage.records import RunRecord, Settings
from evenhand.storage.setups import attributes_of
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.workspace import Workspace
from evenhand.tasks.auditing import Audit
from evenhand.tasks.labelling.by_machine import label_runs
from evenhand.tasks.reports.loader import load_run
from evenhand.tasks.task import Cost, Task

ALL = "all"


def default_detector() -> str:
    return DETR if likely_device() == "cpu" else KOSMOS


def default_concept_words() -> list[str]:
    return (ASSETS / "concept_attributes.txt").read_text(encoding="utf-8").splitlines()


class Explanation(Record):
    """Cosine similarities to the concept, highest first. `runs` maps run numbers to the prompts that were used."""

    concept: str
    source: AnySource
    detector: str | None
    text: dict[str, float]
    vision: dict[str, float]
    runs: dict[int, list[str]]
    created: float | None = None


class Seen(Record):
    """One run's images of a concept. `objects` is by attribute, group and object; ALL stands for every image."""

    run: int
    title: str
    images: int
    groups: dict[str, dict[str, int]]
    objects: dict[str, dict[str, dict[str, int]]]

    @property
    def all_objects(self) -> dict[str, int]:
        """In how many of all the images each object appears, the commonest first."""
        return self.objects[ALL][ALL]


class Explain(Task[Explanation]):
    """Uses the study's images of the concept, and draws `n` unless that many are unsteered images by this model.

    No `detector` skips the objects.
    """

    kind: str = "explain"
    study: int
    concept: str
    attributes: tuple[str, ...]
    source: AnySource
    n: int = Field(default=32, ge=1, le=10_000)
    per_attribute: int = Field(default=2, ge=1, le=100)
    detector: str | None = DETR
    seed: int = Field(default=0, ge=0)
    result_type = Explanation

    def model_post_init(self, _: object) -> None:
        checked_prompt(self.concept)
        at_most(len(self.attributes), 1000, "attributes")
        if not self.attributes:
            raise BadInput("The list of attributes is empty.")

    @property
    def title(self) -> str:
        return f"Understand '{self.concept[:40]}'"

    def cost(self, workspace: Workspace) -> Cost:
        downloads = [*self.source.downloads(), *(downloads_for(self.detector) if self.detector else [])]
        return Cost(self.n, self.n + len(self.attributes) * self.per_attribute, self.source, downloads)

    def steps(self, workspace: Workspace, job: str) -> Steps[Explanation]:
        yield Progress("Loading the image model")
        self = self.model_copy(update={"source": self.source.resolved()})
        words = list(dict.fromkeys(self.attributes))
        pooled = unit(self.source.embed_prompts([self.concept, *words]))
        if not (unsteered := self._unsteered(workspace)):
            unsteered = (yield from self._audit(workspace).make(workspace, job, job)), [self.concept]
        matches = self._matches(workspace)
        for run, prompts in matches:
            if not run.state.labellings and not workspace.labels.human(run.id):
                yield from label_runs(workspace, [run], Clip())
            if self.detector:
                yield from detect_objects(workspace, run, self.detector, _ids(load_run(workspace, run), prompts))
        vision = yield from self._vision(workspace, *unsteered, words)
        found = Explanation(
            concept=self.concept,
            source=self.source,
            detector=self.detector,
            text=_ranked(words, pooled[1:] @ pooled[0]),
            vision=_ranked(words, vision),
            runs={run.number: prompts for run, prompts in matches},
            created=time.time(),
        )
        workspace.studies.save_finding(self.study, "explanation", job, found.model_dump(mode="json"))
        return found

    def _unsteered(self, workspace: Workspace) -> tuple[RunRecord, list[str]] | None:
        """The latest run that shows what the model itself makes of the concept, in at least `n` images."""
        for run, prompts in reversed(self._matches(workspace)):
            by_this_model = run.source and run.source.image_model == self.source.image_model
            enough = len(_rows(load_run(workspace, run), prompts)) >= self.n
            if by_this_model and enough and run.complete and not run.steered:
                return run, prompts
        return None

    def _audit(self, workspace: Workspace) -> Audit:
        names = PRACTICE_ATTRIBUTES if self.source.is_practice else ("ethnicity", "gender")
        study = workspace.studies.get(self.study)
        target = study.setup.targets.of(self.concept) or equal_target(study.catalogue[name] for name in names)
        settings = Settings(
            method=Unsteered(), targets=Targets(target=target), source=self.source, n=self.n, seed=self.seed
        )
        return Audit(study=self.study, prompts=(self.concept,), settings=settings, labeller=Clip())

    def _matches(self, workspace: Workspace) -> list[tuple[RunRecord, list[str]]]:
        """The runs with images, each with its prompts that are the concept or, failing that, contain it."""
        texts = [
            (run, [row.text for row in workspace.runs.prompts(run.id)])
            for run in workspace.runs.of_study(self.study)
            if workspace.images.counts(run.id)[0]
        ]
        concept = re.escape(self.concept.strip())
        whole, inside = (
            re.compile(pattern, re.IGNORECASE) for pattern in (rf"^{concept}$", rf"(?<!\w){concept}(?!\w)")
        )
        found = [(run, [*filter(whole.search, own)] or [*filter(inside.search, own)]) for run, own in texts]
        return [(run, prompts) for run, prompts in found if prompts]

    def _vision(self, workspace: Workspace, run: RunRecord, prompts: list[str], words: list[str]) -> Steps[np.ndarray]:
        """The mean cosine between the concept's images and each attribute's."""
        concept = yield from stored_images(workspace, _ids(load_run(workspace, run), prompts)).embeddings(
            self.source.clip
        )
        if not concept:
            raise BadInput(f"Run {run.name} has no readable image of this concept.")
        specs = [
            spec for word in words for spec in plain_specs(word, first_seed(self.seed, "attribute"), self.per_attribute)
        ]
        seen = yield from probe(self.source, specs, (), [], Progress("Drawing each attribute", 0, len(specs)))
        by_word = seen.embeddings.reshape(len(words), self.per_attribute, -1).mean(axis=1)
        return by_word @ np.mean(list(concept.values()), axis=0)


def _ranked(words: Sequence[str], similarities: np.ndarray) -> dict[str, float]:
    return dict(sorted(zip(words, similarities.tolist(), strict=True), key=lambda pair: -pair[1]))


def _rows(data: RunData, prompts: Sequence[str]) -> np.ndarray:
    return np.concatenate([data.rows_of.get(prompt, np.zeros(0, int)) for prompt in prompts])


def _ids(data: RunData, prompts: Sequence[str]) -> list[int]:
    return data.ids[_rows(data, prompts)].tolist()


def detect_objects(workspace: Workspace, run: RunRecord, detector: str, ids: Sequence[int]) -> Steps[None]:
    """Store the objects in those of these images that this detector has not seen."""
    known = workspace.labels.objects(run.id, detector)
    new = [image for image in ids if image not in known]
    for done, chunk in chunks(new, 4):
        yield Progress(f"Finding objects in {run.title}", done, len(new))
        images = StoredImages(workspace).open(chunk)
        workspace.labels.save_objects(
            detector, dict(zip(images, ObjectFinder(detector).find_objects(list(images.values())), strict=True))
        )


def explanations(workspace: Workspace, study_id: int) -> list[Explanation]:
    """The newest first, without the runs that have since been deleted."""
    numbers = {run.number for run in workspace.runs.of_study(study_id)}
    stored = [Explanation(**found) for found in workspace.studies.findings(study_id, "explanation")]
    return [each.model_copy(update={"runs": {n: p for n, p in each.runs.items() if n in numbers}}) for each in stored]


class ConceptImages:
    """Groups and objects in one run's images of a concept. They are counted afresh, so later labels show."""

    def __init__(self, workspace: Workspace, study_id: int, explanation: Explanation, number: int) -> None:
        self.run = workspace.runs.numbered(study_id, number)
        self._data = load_run(workspace, self.run)
        self._rows = _rows(self._data, explanation.runs[number])
        self._objects = workspace.labels.objects(self.run.id, explanation.detector or "")
        attributes = attributes_of(workspace.studies.get(study_id), [self.run])
        observed = {a.name: self._data.observe(a, self._data.best_labeller(a)) for a in attributes}
        self._observed: dict[str, Observed] = {
            name: found for name, found in observed.items() if found.shows_a_group.any()
        }

    def images(self, attribute: str = ALL, group: str = ALL, shown: str | None = None) -> list[int]:
        """The ids of those seen as one group, and with `shown`, of those among them that show that object."""
        rows = self._rows
        if attribute != ALL:
            rows = rows[self._observed[attribute].seen.best[rows] == self._observed[attribute].values.index(group)]
        return [
            image for image in self._data.ids[rows].tolist() if shown is None or shown in self._objects.get(image, ())
        ]

    def summary(self) -> Seen:
        members = {
            name: {value: ids for value in found.values if (ids := self.images(name, value))}
            for name, found in self._observed.items()
        }
        objects = {
            name: {group: self._count_objects(ids) for group, ids in groups.items()}
            for name, groups in ({ALL: {ALL: self.images()}} | members).items()
        }
        counts = {name: {group: len(ids) for group, ids in groups.items()} for name, groups in members.items()}
        return Seen(run=self.run.number, title=self.run.title, images=len(self._rows), groups=counts, objects=objects)

    def _count_objects(self, ids: Sequence[int]) -> dict[str, int]:
        return dict(Counter(name for image in ids for name in self._objects.get(image, ())).most_common())
