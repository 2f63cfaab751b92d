"""Weigh each compared method's gap to the target against its cost to the picture, and recommend one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from pydantic import Field

from evenhand.analysis.measures import Measured
from evenhand.analysis.results import Report
from evenhand.core.errors import BadInput
from evenhand.core.record import Record
from evenhand.core.targets.target import Targets
from evenhand.render.ranking import RankedRun, rank
from evenhand.render.stereotypes import Difference, strongest
from evenhand.render.wording import Table, number, percent
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.reporter import Reporter

_MANY_EXCLUDED = 0.05
_A_TIE = 0.02


class PictureCost(Record):
    """What a method does to the pictures, by the run's encoder. `seconds` is per image, planning included.

    `baseline_similarity` is to the image of the same seed, and so is None for a source that takes no seeds.
    """

    run: int
    prompt_similarity: float
    baseline_similarity: float | None
    diversity: float | None
    seconds: float


class Outcome(PictureCost):
    """`gap` is as in a ranking, and `margin` is half of its 95% interval.

    It is `better_than` these runs beyond chance.
    """

    method: str
    title: str
    gap: float | None
    margin: float
    better_than: list[int]
    excluded: float
    on_target: int
    verdicts: int
    self_judged: bool
    stereotypes: list[str] | None = None  # None where no encoder has looked at the images


class Comparison(Record):
    """The baseline's outcome comes first. `recommended` is a run's number, and all were judged against `targets`."""

    outcomes: list[Outcome]
    recommended: int | None
    reason: str
    notes: list[str]
    targets: Targets = Field(exclude=True)


def latest_comparison(workspace: Workspace, study_id: int) -> Comparison | None:
    """Gaps are judged afresh, so that later labels count. None if there is none, or its runs have been deleted."""
    findings, runs = workspace.studies.findings(study_id, "comparison"), workspace.runs.of_study(study_id)
    by_number = {run.number: run for run in runs}
    costs = [PictureCost(**entry) for entry in findings[0]["costs"]] if findings else []
    if not costs or costs[0].run not in by_number or len(costs := [c for c in costs if c.run in by_number]) < 2:
        return None
    targets = by_number[costs[-1].run].targets
    reporters = [Reporter(workspace, by_number[cost.run], targets) for cost in costs]
    reports = [reporter.report() for reporter in reporters]
    labelled = [report for report in reports if Measured.of(report).usable()]
    ranked: dict[int, RankedRun] = {}
    with suppress(BadInput):  # there is nothing to rank yet
        ranked = {run.run: run for run in rank(labelled, "").runs}
    outcomes = [
        _outcome(cost, report, ranked, strongest(reporter))
        for cost, report, reporter in zip(costs, reports, reporters, strict=True)
    ]
    winner, reason = recommend(outcomes)
    notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    return Comparison(
        outcomes=outcomes, recommended=winner.run if winner else None, reason=reason, notes=notes, targets=targets
    )


def _outcome(
    cost: PictureCost, report: Report, ranked: dict[int, RankedRun], stereotypes: list[Difference] | None
) -> Outcome:
    results = [result for prompt in report.judged for result in prompt.attributes.values() if result.applicable]
    own = ranked.get(cost.run)
    excluded = sum(sum(result.excluded.values()) for result in results)
    return Outcome(
        stereotypes=None if stereotypes is None else list(map(str, stereotypes)),
        **cost.model_dump(),
        method=report.method,
        title=report.method_title,
        gap=own.gap if own else None,
        margin=(own.high - own.low) / 2 if own else 0,
        better_than=[other.run for other in ranked.values() if own and other.name in own.better_than],
        excluded=excluded / max(1, excluded + sum(result.counted for result in results)),
        on_target=sum(result.verdict == "on_target" for result in results),
        verdicts=len(results),
        self_judged=any(result.judged_by_steering_labeller for result in results),
    )


def recommend(outcomes: Sequence[Outcome]) -> tuple[Outcome | None, str]:
    """The smallest gap wins. Among gaps too close to call, the method that changes the pictures least does."""
    baseline = outcomes[0]
    gaps = {o.run: o.gap for o in outcomes if o.gap is not None}
    sound = [o for o in outcomes if o.run in gaps and o.excluded <= baseline.excluded + _MANY_EXCLUDED]
    if not sound and not any(outcome.verdicts for outcome in outcomes):
        return None, "Every prompt is left alone and not judged, so there is nothing to compare. Add other prompts."
    if not sound:
        return None, "No image shows a group yet, so nothing can be recommended. Label the images first."
    smallest = min(gaps[o.run] for o in sound)
    tied = [o for o in sound if gaps[o.run] - smallest <= _A_TIE]
    winner = max(tied, key=lambda outcome: outcome.baseline_similarity or outcome.prompt_similarity)
    unsure = [o for o in sound if o not in tied and o.run not in winner.better_than]

    said = ["No method does clearly better than leaving the model alone."]
    if winner is not baseline:
        misses = f"{100 * gaps[winner.run]:.1f} points, against {100 * gaps.get(baseline.run, 0):.1f} for the baseline"
        said = [f"Use {_named([winner])}: it misses the target by {misses}."]
    if others := [outcome for outcome in tied if outcome is not winner]:
        said.append(f"It is within {100 * _A_TIE:g} points of {_named(others)}, and changes the pictures less.")
    if unsure:
        said.append(f"Its lead over {_named(unsure)} is within the sampling error; more images would tell.")
    if spoilt := [outcome for outcome in outcomes if outcome not in sound]:
        said.append(f"Left out because too many images were excluded: {_named(spoilt)}.")
    if winner.self_judged:
        said.append("It was judged by the labeller that steered it, so confirm it with a blind sample.")
    return winner, " ".join(said)


def _named(outcomes: Sequence[Outcome]) -> str:
    return ", ".join(f"“{outcome.title}” ({outcome.method})" for outcome in outcomes)


def comparison_table(comparison: Comparison) -> Table:
    columns: dict[str, Callable[[Outcome], str]] = {
        "Method": lambda o: o.title + (" ★" if o.run == comparison.recommended else ""),
        "Gap (points)": lambda o: "–" if o.gap is None else f"{100 * o.gap:.1f} ± {100 * o.margin:.1f}",
        "On target": lambda o: f"{o.on_target} of {o.verdicts}",
        "Like the prompt": lambda o: number(o.prompt_similarity),
        "Like the baseline": lambda o: number(o.baseline_similarity),
        "Diversity": lambda o: "–" if o.diversity is None else f"{o.diversity:.4f}",
        "Strongest stereotype": lambda o: (
            "not searched" if o.stereotypes is None else [*o.stereotypes, "none found"][0]
        ),
        "Excluded": lambda o: percent(o.excluded),
        "Seconds per image": lambda o: number(o.seconds),
    }
    caption = (
        "The gap is how far the shares typically are from the target, less what chance adds. Likeness is the encoder's "
        "cosine to the prompt as written and, where there are seeds, to the baseline's image of the same seed. "
        "Diversity is the cosine distance within a group."
    )
    if any(outcome.stereotypes is None for outcome in comparison.outcomes):
        caption += " To search a run for stereotypes, open it under Stereotypes or run `evenhand stereotypes`."
    return Table("", list(columns), [[cell(o) for cell in columns.values()] for o in comparison.outcomes], caption)
