"""The bias-understanding tool of Latent Directions (its Figure 2): associations, groups and objects of a concept."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from evenhand.assets import ASSETS
from evenhand.auditing import Audit
from evenhand.core import compute
from evenhand.core.errors import BadInput
from evenhand.core.estimation.observations import NONE
from evenhand.core.imaging.plan import first_seed, plain_specs
from evenhand.core.labellers.clip import Clip
from evenhand.core.limits import at_most, checked_prompt
from evenhand.core.presets import DETR, PRACTICE_ATTRIBUTES, Models, has_gpu
from evenhand.core.progress import Progress, Working, chunks
from evenhand.core.record import Record
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.target import equal_target
from evenhand.core.vectors import unit
from evenhand.labelling import attributes_of, label_runs
from evenhand.observations import Observed, RunData
from evenhand.probing import probe
from evenhand.records import Aim, Run, Settings, Study
from evenhand.stored_images import StoredImages, stored_images
from evenhand.task import Task
from evenhand.workspace import Workspace

KOSMOS = "microsoft/kosmos-2-patch14-224"
ALL = "all"
TOP = 15


def default_detector() -> str:
    return KOSMOS if has_gpu() else DETR


def default_attributes() -> list[str]:
    return (ASSETS / "concept_attributes.txt").read_text(encoding="utf-8").splitlines()


class Explanation(Record):
    """Cosine similarities to the concept, highest first. `runs` maps run numbers to the prompts that were used."""

    concept: str
    models: Models
    detector: str | None
    text: dict[str, float]
    vision: dict[str, float]
    runs: dict[int, list[str]]


class Seen(Record):
    """One run's images of a concept. `objects` is by attribute, group and object; ALL stands for every image."""

    run: int
    title: str
    images: int
    groups: dict[str, dict[str, int]]
    objects: dict[str, dict[str, dict[str, int]]]


class Explain(Task):
    """Uses the study's images of the concept, and draws `n` if it has none. No `detector` skips the objects."""

    study: str
    concept: str
    attributes: tuple[str, ...]
    models: Models
    n: int = Field(default=32, ge=1, le=10_000)
    per_attribute: int = Field(default=2, ge=1, le=100)
    detector: str | None = DETR
    seed: int = Field(default=0, ge=0)

    def model_post_init(self, _: object) -> None:
        checked_prompt(self.concept)
        at_most(len(self.attributes), 1000, "attributes")
        if not self.attributes:
            raise BadInput("The list of attributes is empty.")

    @property
    def title(self) -> str:
        return f"Understand '{self.concept[:40]}'"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        yield Progress("Loading the image model")
        words = list(dict.fromkeys(self.attributes))
        pooled = unit(compute.embed_prompts(self.models, [self.concept, *words]))
        study = workspace.save_study(self.study)
        if workspace.run_with_key(study.id, key) or not self._matches(workspace, study):
            names = PRACTICE_ATTRIBUTES if self.models.is_practice else ("ethnicity", "gender")
            target = study.setup.aim.of(self.concept) or equal_target(BUILT_IN[name] for name in names)
            settings = Settings(aim=Aim(target=target), models=self.models, n=self.n, seed=self.seed)
            yield from Audit(study=self.study, prompts=(self.concept,), settings=settings).make(workspace, key)
        matches = self._matches(workspace, study)
        for run, prompts in matches:
            if not run.facts.labellings and not workspace.store.labels.human(run.id):
                yield from label_runs(workspace, study, [run], Clip())
            if self.detector:
                yield from detect_objects(workspace, run, self.detector, _ids(RunData(workspace, run), prompts))
        # What the model associates with the concept shows in its unsteered images.
        run, prompts = next(
            (match for match in reversed(matches) if match[0].settings.method in ("none", "imported")), matches[-1]
        )
        vision = yield from self._vision(workspace, run, prompts, words)
        found = Explanation(
            concept=self.concept,
            models=self.models,
            detector=self.detector,
            text=_ranked(words, pooled[1:] @ pooled[0]),
            vision=_ranked(words, vision),
            runs={run.number: prompts for run, prompts in matches},
        )
        workspace.store.studies.save_finding(study.id, "explanation", key, found.model_dump(mode="json"))

    def _matches(self, workspace: Workspace, study: Study) -> list[tuple[Run, list[str]]]:
        """The runs with images whose prompt is the concept or, failing that, contains it."""
        texts = [
            (run, [row.text for row in workspace.store.runs.prompts(run.id)])
            for run in workspace.runs(study)
            if workspace.store.images.counts(run.id)[0]
        ]
        for pattern in (r"^{}$", r"(?<!\w){}(?!\w)"):
            wanted = re.compile(pattern.format(re.escape(self.concept.strip())), re.IGNORECASE)
            if found := [(run, chosen) for run, own in texts if (chosen := list(filter(wanted.search, own)))]:
                return found
        return []

    def _vision(self, workspace: Workspace, run: Run, prompts: list[str], words: list[str]) -> Working[np.ndarray]:
        """The mean cosine between the concept's images and each attribute's."""
        concept = yield from stored_images(workspace, _ids(RunData(workspace, run), prompts)).embeddings(
            self.models.clip
        )
        if not concept:
            raise BadInput(f"Run {run.name} has no readable image of this concept.")
        specs = [
            spec for word in words for spec in plain_specs(word, first_seed(self.seed, "attribute"), self.per_attribute)
        ]
        seen = yield from probe(self.models, specs, {}, [], Progress("Drawing each attribute", 0, len(specs)))
        by_word = seen.embeddings.reshape(len(words), self.per_attribute, -1).mean(axis=1)
        return by_word @ np.mean(list(concept.values()), axis=0)


def _ranked(words: Sequence[str], similarities: np.ndarray) -> dict[str, float]:
    return dict(sorted(zip(words, similarities.tolist(), strict=True), key=lambda pair: -pair[1]))


def _rows(data: RunData, prompts: Sequence[str]) -> np.ndarray:
    return np.concatenate([data.rows_of[prompt] for prompt in prompts])


def _ids(data: RunData, prompts: Sequence[str]) -> list[int]:
    return data.ids[_rows(data, prompts)].tolist()


def detect_objects(workspace: Workspace, run: Run, detector: str, ids: Sequence[int]) -> Iterator[Progress]:
    known = workspace.store.labels.detections(run.id, detector)
    new = [image for image in ids if image not in known]
    for done, chunk in chunks(new, 4):
        yield Progress(f"Finding objects in {run.title}", done, len(new))
        images = StoredImages(workspace.store).open(chunk)
        workspace.store.labels.save_detections(
            detector, dict(zip(images, compute.detect(detector, list(images.values())), strict=True))
        )


def explanations(workspace: Workspace, study: Study) -> list[Explanation]:
    return [Explanation(**row.data) for row in workspace.store.studies.findings(study.id, "explanation")]


class Sightings:
    """Groups and objects in one run's images of a concept. They are counted afresh, so later labels show."""

    def __init__(self, workspace: Workspace, study: Study, explanation: Explanation, number: int) -> None:
        self.run = workspace.run(study, number)
        self._data = RunData(workspace, self.run)
        self._rows = _rows(self._data, explanation.runs[number])
        self._objects = workspace.store.labels.detections(self.run.id, explanation.detector or "")
        attributes = attributes_of(workspace, study, [self.run])
        observed = {a.name: self._data.observe(a, self._data.best_labeller(a)) for a in attributes}
        self._observed: dict[str, Observed] = {
            name: found
            for name, found in observed.items()
            if ((found.seen.best != NONE) & (found.seen.best < len(found.groups))).any()
        }

    def images(self, attribute: str = ALL, group: str = ALL, shown: str | None = None) -> list[int]:
        rows = self._rows
        if attribute != ALL:
            rows = rows[self._observed[attribute].seen.best[rows] == self._observed[attribute].values.index(group)]
        return [
            image for image in self._data.ids[rows].tolist() if shown is None or shown in self._objects.get(image, ())
        ]

    def summary(self) -> Seen:
        members = {
            name: {value: self.images(name, value) for value in found.values} for name, found in self._observed.items()
        }
        members = {name: {value: ids for value, ids in groups.items() if ids} for name, groups in members.items()}
        objects = {
            name: {
                group: dict(Counter(o for image in ids for o in self._objects.get(image, ())).most_common())
                for group, ids in groups.items()
            }
            for name, groups in ({ALL: {ALL: self.images()}} | members).items()
        }
        counts = {name: {group: len(ids) for group, ids in groups.items()} for name, groups in members.items()}
        return Seen(run=self.run.number, title=self.run.title, images=len(self._rows), groups=counts, objects=objects)
