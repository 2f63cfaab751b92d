"""Methods that leave the prompt as it was written: latent directions, projection, and both."""

import time

from evenhand import directions
from evenhand.core.imaging.plan import ImageSpec, Push, first_seed
from evenhand.core.progress import Progress, Working
from evenhand.core.steering.mix import LEAVE, Response, best_mix, pooled
from evenhand.core.steering.subject import Subject
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell
from evenhand.drawing import vectors_for
from evenhand.methods.planning import Planning, interleaved
from evenhand.probing import probe

_WORTH_A_DIRECTION = 0.02


def plan_projection(planning: Planning) -> Working[list[ImageSpec]]:
    yield Progress("Planning")
    return interleaved(
        s.by_latents([s.untouched] * planning.n, planning.seed(s), {}, project=True) for s in planning.subjects
    )


def plan_directions(planning: Planning) -> Working[list[ImageSpec]]:
    """Give each short group's direction to just enough images, from what probes show of the baseline and of it."""
    began = time.perf_counter()
    pushes: dict[str, dict[str, Push]] = {}
    responses, batches, rng = {}, [], planning.rng()
    for subject in planning.subjects:
        responses[subject.prompt] = yield from _measure(planning, subject, pushes)
        [cells] = allocate(best_mix(subject.target, responses[subject.prompt])[0], planning.n, rng)
        batches.append(subject.by_latents(cells, planning.seed(subject), pushes, _projects(planning)))
    planning.workspace.record(planning.run, pushes=pushes, responses=responses | {"": pooled(responses.values())})
    planning.workspace.store.runs.add_seconds(planning.run.id, time.perf_counter() - began)
    return interleaved(batches)


def probe_size(n: int) -> int:
    return min(128, max(8, n // 3))


def _projects(planning: Planning) -> bool:
    return planning.run.settings.method == "direction+projection"


def _measure(planning: Planning, subject: Subject, pushes: dict[str, dict[str, Push]]) -> Working[dict[str, Response]]:
    """Probes use seeds of their own, so the run's images are a fair test of the plan."""
    models, count = planning.models, probe_size(planning.n)

    def look(cell: Cell, size: int) -> Working[dict[str, dict[str, float]]]:
        specs = subject.by_latents(
            [cell] * size, first_seed(planning.seed(subject), "probe"), pushes, _projects(planning)
        )
        progress = Progress(f"Measuring '{subject.prompt}' {' '.join(filter(None, cell))}".strip(), 0, size)
        attributes = [subject.target.attribute(name) for name in subject.open]
        seen = yield from probe(models, specs, vectors_for(planning.workspace, models, specs), attributes, progress)
        return {attribute.name: seen.shares(attribute) for attribute in attributes}

    baseline = (yield from look(subject.untouched, count)) if subject.open else {}
    responses = {}
    for name, shares in baseline.items():
        rows, wanted = {LEAVE: shares}, subject.target.shares[name]
        commonest = max(shares, key=lambda group: shares[group] - wanted.get(group, 0))
        for group in [
            group for group in wanted if wanted[group] - shares[group] > _WORTH_A_DIRECTION and group != commonest
        ]:
            attribute = subject.target.attribute(name)
            card = yield from directions.direction_to(
                planning.workspace, models, attribute, group, commonest, subject.prompt
            )
            pushes.setdefault(name, {})[group] = card.push
            rows[group] = (
                yield from look(tuple(group if other == name else LEAVE for other in subject.open), max(8, count // 2))
            )[name]
        responses[name] = Response(rows=rows)
    return responses
