"""Draw in batches, label each, and ask the next for what is still missing. No image is thrown away."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np

from evenhand import directions
from evenhand.core.estimation.observations import NONE
from evenhand.core.imaging.plan import ImageSpec, Push
from evenhand.core.progress import Progress, Working
from evenhand.core.steering.adaptive import Evidence, next_mix, seen_so_far, shortfalls
from evenhand.core.steering.mix import LEAVE, next_batch_size
from evenhand.core.steering.response import likely_truth
from evenhand.core.steering.subject import Subject
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.attributes import Attribute
from evenhand.labelling import drawn_by, label_runs
from evenhand.methods.planning import Planning, interleaved
from evenhand.observations import RunData
from evenhand.records import Run
from evenhand.task import NeedsLabels

BLIND_LABELS_FOR_ETHNICITY = 40


def plan_next_batch(planning: Planning) -> Working[list[ImageSpec]]:
    pushes = {} if planning.run.settings.rewrites else (yield from _pushes(planning))
    data, evidence, samples = yield from look(planning, pushes)
    done = planning.planned // len(planning.subjects)
    size = next_batch_size(done, planning.n)
    require_sample(planning.run, samples, data)
    if not done and samples.get("ethnicity", BLIND_LABELS_FOR_ETHNICITY) < BLIND_LABELS_FOR_ETHNICITY:
        # The first batch is planned without labels, and is large enough to draw the blind sample from.
        size = min(planning.n, max(size, math.ceil(BLIND_LABELS_FOR_ETHNICITY / len(planning.subjects))))
    batches, rng = [], planning.rng()
    for subject in planning.subjects:
        own = {name: evidence[name] for name in subject.open}
        mix = next_mix(subject.target, own, data.rows_of[subject.prompt], planning.n - done, _borrowed(planning))
        [cells], seed = allocate(mix, size, rng), planning.seed(subject) + done
        batches.append(
            subject.by_words(cells, seed)
            if planning.run.settings.rewrites
            else subject.by_latents(cells, seed, pushes, False)
        )
    return interleaved(batches)


def conclude(planning: Planning) -> Iterator[Progress]:
    """Keep what was learned, for recipes, and say which groups the model would not draw."""
    pushes = planning.workspace.fresh(planning.run).facts.pushes
    data, evidence, _ = yield from look(planning, pushes)
    responses = {"": {name: known.response(None, 0) for name, known in evidence.items()}}
    notes = []
    for subject in filter(lambda subject: subject.open, planning.subjects):
        own, rows = {name: evidence[name] for name in subject.open}, data.rows_of[subject.prompt]
        responses[subject.prompt] = {name: known.response(rows, _borrowed(planning)) for name, known in own.items()}
        found = shortfalls(subject.target, responses[subject.prompt], seen_so_far(own, rows))
        notes += [f"For '{subject.prompt}', {text}" for text in found]
    planning.workspace.record(planning.run, responses=responses)
    planning.workspace.note(planning.run, "reach", " ".join(notes) or None)


def _borrowed(planning: Planning) -> float:
    """A word is obeyed much alike in any prompt. What an unpushed prompt draws is its own."""
    return 60 if planning.run.settings.rewrites else 2


def _open_attributes(planning: Planning) -> dict[str, tuple[Attribute, list[Subject]]]:
    found: dict[str, tuple[Attribute, list[Subject]]] = {}
    for subject in planning.subjects:
        for name in subject.open:
            found.setdefault(name, (subject.target.attribute(name), []))[1].append(subject)
    return found


def _wanted_groups(attribute: Attribute, subjects: list[Subject]) -> list[str]:
    return [g for g in attribute.names if any(subject.target.shares[attribute.name].get(g) for subject in subjects)]


def _pushes(planning: Planning) -> Working[dict[str, dict[str, Push]]]:
    pushes = planning.workspace.fresh(planning.run).facts.pushes
    for name, (attribute, subjects) in _open_attributes(planning).items():
        for group in _wanted_groups(attribute, subjects):
            if attribute.group(group).descriptor and group not in pushes.setdefault(name, {}):
                other = next(candidate for candidate in attribute.names if candidate != group)
                card = yield from directions.direction_to(
                    planning.workspace, planning.models, attribute, group, other, subjects[0].prompt
                )
                pushes[name][group] = card.push
                planning.workspace.record(planning.run, pushes=pushes)
    return pushes


def look(
    planning: Planning, pushes: dict[str, dict[str, Push]]
) -> Working[tuple[RunData, dict[str, Evidence], dict[str, int]]]:
    """Label the new images, and gather the evidence and the size of the random sample for each open attribute."""
    workspace, run = planning.workspace, planning.run
    labeller = run.settings.steer_with.for_images(drawn_by(planning.models))
    if planning.planned:
        yield from label_runs(workspace, planning.study, [run], labeller, only_new=True)
    data, earlier = RunData(workspace, run), _earlier_runs(planning, labeller.id)
    evidence, samples = {}, {}
    for name, (attribute, subjects) in _open_attributes(planning).items():
        observed = data.observe(attribute, labeller.id)
        others = [other.observe(attribute, labeller.id) for other in earlier]
        samples_elsewhere = [other.seen[other.seen.random] for other in others if other.groups == observed.groups]
        sample = reduce(add, samples_elsewhere) if samples_elsewhere else None
        words = [g if attribute.group(g).descriptor else LEAVE for g in _wanted_groups(attribute, subjects)]
        arms = list(dict.fromkeys(words if run.settings.rewrites else [LEAVE, *pushes.get(name, {})]))
        arm_of = np.array([arms.index(g) if g in arms else 0 for g in [*observed.groups, LEAVE]])
        steered = np.zeros(len(data.ids), dtype=bool)
        steered[np.concatenate([data.rows_of[subject.prompt] for subject in subjects])] = True
        truth = likely_truth(observed.seen, sample) if len(data.ids) else np.zeros((0, len(observed.groups) + 1))
        evidence[name] = Evidence(observed.groups, arms, arm_of[observed.seen.asked], truth, steered)
        samples[name] = int(observed.seen.random.sum()) + (int((sample.machine != NONE).sum()) if sample else 0)
    return data, evidence, samples


def _earlier_runs(planning: Planning, labeller: str) -> list[RunData]:
    """Other runs of the same image model, in which people have checked the same labeller."""
    return [
        RunData(planning.workspace, other)
        for other in planning.workspace.runs(planning.study)
        if other.id != planning.run.id
        and other.settings.models
        and other.settings.models.image_model == planning.models.image_model
        and labeller in other.facts.labellings
        and planning.workspace.store.labels.human(other.id)
    ]


def require_sample(run: Run, samples: dict[str, int], data: RunData) -> None:
    """Captions are often wrong on ethnicity, so it is steered only once people have checked the labeller."""
    needed = min(BLIND_LABELS_FOR_ETHNICITY, int((~data.blocked).sum()))
    if (missing := needed - samples.get("ethnicity", needed)) > 0:
        raise NeedsLabels(
            f"Ethnicity is never steered on a machine's word alone. In the Label tab, give run {run.number} "
            f"{missing} more blind labels for ethnicity, then resume the job."
        )
