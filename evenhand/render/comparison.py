"""A comparison of methods: its recommendation in words, and its table."""

from collections.abc import Callable, Sequence
from typing import Self

from pydantic import Field

from evenhand.analysis.caveats import Caveat
from evenhand.analysis.comparison import TIE, MethodResult, PictureCost, Recommendation
from evenhand.core.record import Record
from evenhand.core.targets.target import Targets
from evenhand.render.notes import notes_on
from evenhand.render.wording import Table, exact_points, listing, number, percent


class Outcome(MethodResult):
    """A method's result, with its strongest `stereotypes`. They are None where no encoder has seen its images."""

    stereotypes: list[str] | None = None


class Comparison(Record):
    """The baseline's outcome comes first. `recommended` is a run's number, and all were judged against `targets`.

    `deleted` has the runs that were compared and have been deleted since. They have no outcome, and without its
    baseline and another run a comparison recommends nothing.
    """

    outcomes: list[Outcome]
    recommended: int | None
    reason: str
    deleted: list[PictureCost]
    caveats: list[Caveat]
    notes: list[str]
    targets: Targets = Field(exclude=True)

    @classmethod
    def of(
        cls,
        outcomes: list[Outcome],
        recommendation: Recommendation | None,
        deleted: list[PictureCost],
        caveats: list[Caveat],
        targets: Targets,
    ) -> Self:
        """Add the words to the outcomes of the runs that remain."""
        return cls(
            outcomes=outcomes,
            recommended=recommendation.winner.run if recommendation else None,
            reason=_reason(outcomes, recommendation, deleted),
            deleted=deleted,
            caveats=caveats,
            notes=notes_on(caveats),
            targets=targets,
        )


def _reason(outcomes: Sequence[Outcome], found: Recommendation | None, deleted: Sequence[PictureCost]) -> str:
    if deleted:
        gone = listing([f"run {each.run} ({each.title})" if each.title else f"run {each.run}" for each in deleted])
        if not found:
            return f"This comparison has lost {gone} to deletion, and recommends nothing. Compare again."
        return f"This comparison has lost {gone} to deletion, and weighs only the rest. {_advice(outcomes[0], found)}"
    if found:
        return _advice(outcomes[0], found)
    if any(outcome.verdicts for outcome in outcomes):
        return "No image shows a group yet, so nothing can be recommended. Label the images first."
    return "Every prompt is left alone and not judged, so there is nothing to compare. Add other prompts."


def _advice(baseline: MethodResult, found: Recommendation) -> str:
    winner, said = found.winner, ["No method does clearly better than leaving the model alone."]
    if winner.run != baseline.run:
        misses = f"{100 * (winner.gap or 0):.1f} points, against {100 * (baseline.gap or 0):.1f} for the baseline"
        said = [f"Use {_named([winner])}: it misses the target by {misses}."]
    if found.tied:
        said.append(f"It is within {exact_points(TIE)} of {_named(found.tied)}, and changes the pictures less.")
    if found.unsure:
        said.append(f"Its lead over {_named(found.unsure)} is within the sampling error; more images would tell.")
    if found.spoilt:
        said.append(f"Left out because too many images were excluded: {_named(found.spoilt)}.")
    if winner.self_judged:
        said.append("It was judged by the labeller that steered it, so confirm it with a blind sample.")
    return " ".join(said)


def _named(outcomes: Sequence[MethodResult]) -> str:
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
