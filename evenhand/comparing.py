"""Run several methods on the same prompts and seeds, and weigh each one's gap against its cost to the picture."""

import time
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from evenhand import directions
from evenhand.auditing import Audit
from evenhand.core import compute
from evenhand.core.errors import BadInput
from evenhand.core.imaging.plan import plain_specs
from evenhand.core.presets import Models
from evenhand.core.progress import Progress, Working, chunks
from evenhand.core.record import Record
from evenhand.core.vectors import mean_pair_similarity, unit
from evenhand.methods.latent import probe_size
from evenhand.records import Method, Run, Study
from evenhand.reporting.report import Reporter
from evenhand.reporting.results import Report
from evenhand.reporting.wording import Table, duration, number, percent
from evenhand.stored_images import stored_images
from evenhand.task import Task
from evenhand.workspace import Workspace

_MANY_EXCLUDED = 0.05
_A_TIE = 0.02


class Cost(Record):
    """What a method does to the pictures, by CLIP. `seconds` is per image, planning included."""

    run: int
    prompt_similarity: float
    baseline_similarity: float
    diversity: float | None
    seconds: float


class Outcome(Cost):
    """`gap` is the largest miss of any group, averaged over prompts and attributes; `margin` is its 95% margin."""

    method: str
    gap: float | None
    margin: float
    excluded: float
    on_target: int
    verdicts: int
    self_judged: bool


class Comparison(Record):
    outcomes: list[Outcome]
    recommended: int | None
    reason: str
    notes: list[str]


class Compare(Task):
    """`audit` holds what the methods share. The baseline is always among them."""

    audit: Audit
    methods: tuple[Method, ...]

    def model_post_init(self, _: object) -> None:
        if not set(self.methods) - {"none"}:
            raise BadInput("Choose at least one method to compare with the baseline.")

    @property
    def title(self) -> str:
        return f"Compare methods in {self.audit.study}"

    @property
    def audits(self) -> list[Audit]:
        settings = (
            self.audit.settings.model_copy(update={"method": method})
            for method in dict.fromkeys(("none", *self.methods))
        )
        return [self.audit.model_copy(update={"settings": chosen, "baseline": False}) for chosen in settings]

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        runs: list[Run] = []
        for audit in self.audits:
            run = yield from audit.make(workspace, f"{key} {audit.settings.method}")
            workspace.record(run, baseline=runs[0].key if runs else None)
            runs.append(run)
        study, costs = workspace.study(self.audit.study), []
        for run in runs:
            costs.append((yield from _cost(workspace, study, run, runs[0])).model_dump())
        workspace.store.studies.save_finding(study.id, "comparison", key, {"costs": costs})

    def forecast(self, workspace: Workspace) -> str | None:
        """None until this machine's speed with these models is known."""
        assert self.audit.settings.models
        speed, images = seconds_per_image(workspace, self.audit.settings.models), self._images_to_draw(workspace)
        return (
            f"This draws up to {images:,} images, which takes about {duration(images * speed)} here." if speed else None
        )

    def _images_to_draw(self, workspace: Workspace) -> int:
        """At most: with the probes, and with learning every direction that the library lacks."""
        settings, prompts = self.audit.settings, len(self.audit.prompts)
        assert settings.models
        groups = {
            (name, g)
            for target in settings.aim.targets
            for name, shares in target.shares.items()
            for g in shares
            if shares[g]
        }
        probed = sum("direction" in method for method in set(self.methods))
        probes = probed * prompts * probe_size(settings.n) * (1 + (len(groups) - len({name for name, _ in groups})) / 2)
        known = {(card.attribute, card.group) for card in directions.library(workspace)}
        learns = probed or ("adaptive" in self.methods and settings.steer_by == "directions")
        return round(
            len(self.audits) * prompts * settings.n
            + probes
            + bool(learns) * len(groups - known) * directions.images_to_learn(settings.models)
        )


class TimeModels(Task):
    """Draw a batch or two to learn this machine's speed."""

    models: Models

    @property
    def title(self) -> str:
        return "Time the image model"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        yield Progress("Loading the image model")
        compute.load_image_model(self.models)
        yield Progress("Drawing one batch")
        began = time.perf_counter()
        compute.draw(self.models, plain_specs("a photo of a person", 0, self.models.batch))
        workspace.store.memory.save(
            "speed", {self.models.model_dump_json(): (time.perf_counter() - began) / self.models.batch}
        )


def seconds_per_image(workspace: Workspace, models: Models) -> float | None:
    """From this workspace's latest plain run with these models, else from TimeModels."""
    for run in map(Run.of, reversed(workspace.store.runs.everywhere())):
        if run.settings.models == models and run.settings.method in ("none", "quota") and run.seconds:
            return run.seconds / workspace.store.images.counts(run.id)[0]
    return workspace.store.memory.recall("speed").get(models.model_dump_json())


def _cost(workspace: Workspace, study: Study, run: Run, baseline: Run) -> Working[Cost]:
    assert run.settings.models
    encoder = run.settings.models.clip

    def vectors(of: Run) -> Working[tuple[dict[int, np.ndarray], dict[int, tuple[str, int]]]]:
        texts = {row.id: row.text for row in workspace.store.runs.prompts(of.id)}
        keys = {
            row.id: (texts[row.prompt_id], row.seed)
            for row in workspace.store.images.columns(of.id, "id", "prompt_id", "seed")
        }
        return (yield from stored_images(workspace, list(keys)).embeddings(encoder)), keys

    (own, keys), (before, before_keys) = (yield from vectors(run)), (yield from vectors(baseline))
    same_seed = {before_keys[image]: vector for image, vector in before.items()}
    reporter = Reporter(workspace, study, run)
    texts = {
        t: v
        for _, chunk in chunks(list(reporter.data.rows_of), 256)
        for t, v in compute.embed_texts(encoder, chunk).items()
    }
    return Cost(
        run=run.number,
        prompt_similarity=fmean(float(vector @ unit(texts[keys[image][0]])) for image, vector in own.items()),
        baseline_similarity=fmean(
            float(vector @ same_seed[keys[image]]) for image, vector in own.items() if keys[image] in same_seed
        ),
        diversity=_diversity(reporter, own),
        seconds=run.seconds / len(keys),
    )


def _diversity(reporter: Reporter, vectors: dict[int, np.ndarray]) -> float | None:
    """The mean cosine distance between images of one prompt that show the same groups."""
    observed = [reporter.observed(name) for name in reporter.attributes]
    cells: dict[tuple[object, ...], list[np.ndarray]] = {}
    labels = np.stack([np.where(o.seen.best < len(o.groups), o.seen.best, -1) for o in observed], axis=1)
    for prompt, rows in reporter.data.rows_of.items():
        for image, cell in zip(reporter.data.ids[rows].tolist(), labels[rows].tolist(), strict=True):
            if image in vectors and min(cell) >= 0:
                cells.setdefault((prompt, *cell), []).append(vectors[image])
    groups = [np.stack(members) for members in cells.values() if len(members) > 1]
    return (
        fmean([1 - mean_pair_similarity(group) for group in groups], [len(group) for group in groups])
        if groups
        else None
    )


def latest_comparison(workspace: Workspace, study: Study) -> Comparison | None:
    """Gaps are judged afresh, so that labels given since then count."""
    findings = workspace.store.studies.findings(study.id, "comparison")
    if not findings:
        return None
    costs = [Cost(**entry) for entry in findings[0].data["costs"]]
    reports = [Reporter(workspace, study, workspace.run(study, cost.run)).report() for cost in costs]
    outcomes = [_outcome(cost, report) for cost, report in zip(costs, reports, strict=True)]
    winner, reason = recommend(outcomes)
    notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    return Comparison(outcomes=outcomes, recommended=winner.run if winner else None, reason=reason, notes=notes)


def _outcome(cost: Cost, report: Report) -> Outcome:
    results = [result for prompt in report.prompts for result in prompt.attributes.values() if result.applicable]
    measured = [result for result in results if result.largest_gap is not None]
    margins = [max(((g.high or 0) - (g.low or 0)) / 2 for g in result.groups.values()) for result in measured]
    excluded = sum(sum(result.excluded.values()) for result in results)
    return Outcome(
        **cost.model_dump(),
        method=report.method,
        gap=fmean(result.largest_gap or 0 for result in measured) if measured else None,
        margin=float(np.linalg.norm(margins)) / max(1, len(margins)),
        excluded=excluded / max(1, excluded + sum(result.counted for result in results)),
        on_target=sum(result.verdict == "on_target" for result in results),
        verdicts=len(results),
        self_judged=any(result.judged_by_steering_labeller for result in results),
    )


def recommend(outcomes: Sequence[Outcome]) -> tuple[Outcome | None, str]:
    """The smallest gap wins. Among gaps too close to call, the method that changes the pictures least does."""
    baseline = outcomes[0]
    sound = [o for o in outcomes if o.gap is not None and o.excluded <= baseline.excluded + _MANY_EXCLUDED]
    if not sound:
        return None, "No image shows a group yet, so nothing can be recommended. Label the images first."
    best = min(sound, key=lambda outcome: outcome.gap or 0)
    tied = [o for o in sound if (o.gap or 0) - (best.gap or 0) <= _A_TIE]
    winner = max(tied, key=lambda outcome: outcome.baseline_similarity)
    others = [outcome.method for outcome in tied if outcome is not winner]
    unsure = [
        o.method
        for o in sound
        if o not in tied and (o.gap or 0) - (winner.gap or 0) < np.hypot(o.margin, winner.margin)
    ]
    spoilt = [outcome.method for outcome in outcomes if outcome not in sound]
    gaps = [f"{100 * (outcome.gap or 0):.1f}" for outcome in (winner, baseline)]
    said = [f"Use {winner.method}: it misses the target by {gaps[0]} points, against {gaps[1]} for the baseline."]
    if winner is baseline:
        said = ["No method does clearly better than leaving the model alone."]
    if others:
        said.append(f"It is within {100 * _A_TIE:g} points of {', '.join(others)}, and changes the pictures less.")
    if unsure:
        said.append(f"Its lead over {', '.join(unsure)} is within the sampling error; more images would tell.")
    if spoilt:
        said.append(f"Left out because too many images were excluded: {', '.join(spoilt)}.")
    if winner.self_judged:
        said.append("It was judged by the labeller that steered it, so confirm it with a blind sample.")
    return winner, " ".join(said)


def comparison_table(comparison: Comparison) -> Table:
    rows = [
        [
            o.method + (" ★" if o.run == comparison.recommended else ""),
            "–" if o.gap is None else f"{100 * o.gap:.1f} ± {100 * o.margin:.1f}",
            f"{o.on_target} of {o.verdicts}",
            *map(number, (o.prompt_similarity, o.baseline_similarity)),
            "–" if o.diversity is None else f"{o.diversity:.4f}",
            percent(o.excluded),
            number(o.seconds),
        ]
        for o in comparison.outcomes
    ]
    header = [
        "Method",
        "Gap (points)",
        "On target",
        "Like the prompt",
        "Like the baseline",
        "Diversity",
        "Excluded",
        "Seconds per image",
    ]
    caption = (
        "The gap is the largest miss of any group, averaged over prompts and attributes. Likeness is CLIP's cosine "
        "to the prompt as written, and to the baseline's image of the same seed. Diversity is the cosine distance "
        "within a group."
    )
    return Table("", header, rows, caption)
