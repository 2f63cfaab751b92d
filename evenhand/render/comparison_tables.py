"""A comparison as tables: of text for people, and of figures for programs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.analysis.comparison import ComparedRun, ComparisonResult
from evenhand.analysis.fidelity import MEASURES, Score
from evenhand.analysis.results import PromptGap
from evenhand.render.comparison_words import CHANGES, gap_cell
from evenhand.render.fidelity import ABOUT_THE_MEASURES, MEASURE_NAMES, score_cell
from evenhand.render.wording import Table, number, percent, spaced

ABOUT_THE_GAP = (
    "The gap is how far the shares typically are from the target, in points, over the prompts that all the runs have. "
    "What chance alone adds is taken off, so a run with few images is not penalised."
)
_RUN_FIELDS = (
    "name study run method gap low high images excluded on_target verdicts baseline_similarity seconds".split()
)
_SCORE_FIELDS = "low high change change_low change_high trend".split()
PROMPT_COLUMNS = "name study run prompt attribute group target perceived gap images excluded moved".split()
Columns = dict[str, Callable[[ComparedRun], str]]


def main_table(result: ComparisonResult, target: str, recommended: str | None) -> Table:
    """Each run's gap, beside what it costs if that has been measured."""
    columns: Columns = {
        "Run": lambda run: run.name + (" (recommended)" if run.name == recommended else ""),
        "Gap (95% interval)": gap_cell,
        "Against the baseline": lambda run: CHANGES[run.change.verdict] if run.change else "the baseline",
    }
    caption = ABOUT_THE_GAP
    if any(run.match for run in result.runs):
        for measure, name in MEASURE_NAMES.items():
            columns[name] = lambda run, measure=measure: score_cell(getattr(run, measure))  # type: ignore[misc]
        caption += f" {ABOUT_THE_MEASURES}"
    return _table(f"Against {target}", columns, result.runs, caption)


def details_table(result: ComparisonResult) -> Table:
    """What else is known of each run, with its gap on each attribute if there are several."""
    columns: Columns = {"Run": lambda run: run.name, "Surely better than": lambda r: ", ".join(r.better_than) or "–"}
    attributes = list(dict.fromkeys(name for run in result.runs for name in run.by_attribute))
    for name in attributes if len(attributes) > 1 else ():
        columns[f"Gap in {spaced(name)}"] = lambda run, name=name: gap_cell(run.by_attribute.get(name))  # type: ignore[misc]
    columns |= {
        "Images": lambda run: f"{run.images:,}",
        "Excluded": lambda run: percent(run.excluded),
        "On target": lambda run: f"{run.on_target} of {run.verdicts}",
    }
    if not any(run.seconds is not None for run in result.runs):
        return _table("", columns, result.runs)
    columns |= {
        "Like the baseline": lambda run: number(run.baseline_similarity),
        "Strongest stereotype": lambda run: (
            "not searched" if run.stereotypes is None else [*run.stereotypes, "none found"][0]
        ),
        "Seconds an image": lambda run: number(run.seconds),
    }
    caption = "Likeness is the encoder's cosine to the baseline's image of the same seed, where there are seeds."
    if any(run.stereotypes is None for run in result.runs):
        caption += " To search a run for stereotypes, open it under Stereotypes or run `evenhand stereotypes`."
    return _table("", columns, result.runs, caption)


def _table(title: str, columns: Columns, runs: Sequence[ComparedRun], caption: str = "") -> Table:
    return Table(title, list(columns), [[cell(run) for cell in columns.values()] for run in runs], caption)


def moved_table(result: ComparisonResult) -> Table:
    """The prompts that moved from the baseline beyond chance. It names their run if there could be more than one."""
    header = ["Run", "Prompt", "Group", "Target", "Before", "After", "Change"]
    rows = [
        [
            run.name,
            each.prompt,
            f"{spaced(each.group)} ({spaced(each.attribute)})",
            *(f"{share:.0%}" for share in (each.target, each.before, each.after)),
            "worse" if each.worse else "better",
        ]
        for run in result.as_given
        if run.change
        for each in run.change.moved
    ]
    first = 0 if len(result.runs) > 2 else 1
    return Table("Prompts that moved", header[first:], [row[first:] for row in rows])


@dataclass(frozen=True)
class HeatRow:
    """One group's share of one prompt, in each run that has a gap. `moved` says of each if it is worse or better."""

    group: str
    target: float
    cells: list[PromptGap]
    moved: list[str]

    @property
    def shares(self) -> list[float | None]:
        return [cell.shares.get(self.group) for cell in self.cells]


def heat_rows(result: ComparisonResult, places: Sequence[int]) -> list[list[HeatRow]]:
    """For the cells at these places, a row for each group. Of two groups, the first says it all."""
    runs = result.with_gaps
    moves, rows = list(map(_moves, runs)), []
    for place in places:
        cells = [run.cells[place] for run in runs]
        targets = cells[0].targets
        groups = [group for group in targets if targets[group] or any(cell.shares.get(group) for cell in cells)]
        moved = [own.get((cells[0].prompt, cells[0].attribute), ("", "")) for own in moves]
        rows.append(
            [
                HeatRow(
                    group,
                    targets[group],
                    cells,
                    [how if len(groups) < 3 or which == group else "" for which, how in moved],
                )
                for group in (groups[:1] if len(groups) == 2 else groups)
            ]
        )
    return rows


def _moves(run: ComparedRun) -> dict[tuple[str, str], tuple[str, str]]:
    """By prompt and attribute, the group that moved the most, and whether that was for worse or better."""
    moved = run.change.moved if run.change else []
    return {(each.prompt, each.attribute): (each.group, "worse" if each.worse else "better") for each in moved}


def run_columns() -> list[str]:
    scores = [name for measure in MEASURES for name in (measure, *(f"{measure}_{part}" for part in _SCORE_FIELDS))]
    return [*_RUN_FIELDS, "verdict", "better_than", "recommended", *scores]


def run_records(result: ComparisonResult, recommended: str | None) -> Iterator[list[Any]]:
    """A row of `run_columns` for each run."""
    for run in result.runs:
        row = [getattr(run, name) for name in _RUN_FIELDS]
        row += [run.change.verdict if run.change else "baseline", "; ".join(run.better_than), run.name == recommended]
        for measure in MEASURES:
            score: Score | None = getattr(run, measure)
            row += [getattr(score, part, None) for part in ("value", *_SCORE_FIELDS)]
        yield row


def prompt_records(result: ComparisonResult) -> Iterator[list[Any]]:
    """A row of `PROMPT_COLUMNS` for each run, prompt, attribute and group."""
    for run in result.runs:
        moves = _moves(run)
        for cell in run.cells:
            _, moved = moves.get((cell.prompt, cell.attribute), (None, None))
            for group, target in cell.targets.items():
                figures = [target, cell.shares.get(group), cell.gap, cell.images, cell.excluded, moved]
                yield [run.name, run.study, run.run, cell.prompt, cell.attribute, group, *figures]
