"""A comparison's charts: the gaps, the prompts behind them, and fairness against each measure of fidelity."""

from typing import Literal, get_args

from evenhand.analysis.comparison import ComparedRun, ComparisonResult
from evenhand.analysis.fidelity import MEASURES, Measure, Score
from evenhand.core.errors import BadInput
from evenhand.core.statistics.means import Estimate
from evenhand.render.chart_style import GREY, PALETTE
from evenhand.render.comparison_tables import heat_rows
from evenhand.render.dot_charts import Chart, Series
from evenhand.render.fidelity import MEASURE_NAMES
from evenhand.render.wording import spaced

ChartName = Literal["gaps", "prompts", "match", "quality", "variety"]
CHART_NAMES: tuple[ChartName, ...] = get_args(ChartName)
_GAP = "Gap to the target, in points"
_MOST_ROWS, _ROW_SPREAD = 16, 0.5
_TARGET_COLOUR = "#E4572E"


def charts_of(result: ComparisonResult) -> list[ChartName]:
    """The names of the charts that have something to show."""
    if not result.with_gaps:
        return []
    return ["gaps", "prompts", *(name for name in MEASURES if len(_scored(result, name)) > 1)]


def chart_of(result: ComparisonResult, name: str, recommended: str | None) -> Chart:
    """Raises BadInput for an unknown name, or a chart with nothing to show."""
    if name not in CHART_NAMES:
        raise BadInput(f"There is no chart '{name}'. Choose one of: {', '.join(CHART_NAMES)}.")
    if not result.with_gaps:
        raise BadInput("No run has a gap, so there is nothing to draw.")
    if name not in charts_of(result):
        raise BadInput(f"The {name} of these runs has not been measured. Ask for it with --fidelity or fidelity=True.")
    if name == "gaps":
        runs = result.with_gaps
        series = [_series(run, [(_gap(run), Estimate(row))], recommended) for row, run in enumerate(runs)]
        return Chart(f"{_GAP}, with its 95% interval", "", series, [run.name for run in runs], has_legend=False)
    return _prompts(result, recommended) if name == "prompts" else _against_fidelity(result, name, recommended)


def _prompts(result: ComparisonResult, recommended: str | None) -> Chart:
    runs = result.with_gaps
    rows = [row for rows in heat_rows(result, result.telling_first[:_MOST_ROWS]) for row in rows][:_MOST_ROWS]
    series = []
    for column, run in enumerate(runs):
        offset = _ROW_SPREAD * ((column + 0.5) / len(runs) - 0.5)
        shares = ((place, row.shares[column]) for place, row in enumerate(rows))
        if points := [(Estimate(100 * s), Estimate(place + offset)) for place, s in shares if s is not None]:
            series.append(_series(run, points, recommended))
    targets = [(Estimate(100 * row.target), Estimate(place)) for place, row in enumerate(rows)]
    names = [f"{spaced(row.group)}: {row.cells[0].prompt}" for row in rows]
    return Chart(
        "Share of the images, in percent",
        "",
        [*series, Series("Target", _TARGET_COLOUR, targets, "line-ns-open")],
        names,
    )


def _against_fidelity(result: ComparisonResult, measure: Measure, recommended: str | None) -> Chart:
    scored = _scored(result, measure)
    series = [
        _series(run, [(Estimate(score.change or 0, score.change_low, score.change_high), _gap(run))], recommended)
        for run, score in scored
    ]
    limit = -max(score.allowed or 0 for _, score in scored)
    return Chart(f"Change in {MEASURE_NAMES[measure].lower()}", _GAP, series, limit=limit)


def _scored(result: ComparisonResult, measure: Measure) -> list[tuple[ComparedRun, Score]]:
    """The baseline, and the runs whose score could be set against its score."""
    scores = ((run, getattr(run, measure)) for run in result.with_gaps)
    return [(run, score) for run, score in scores if score and (score.trend or not run.place)]


def _gap(run: ComparedRun) -> Estimate:
    return Estimate(*(100 * (figure or 0) for figure in (run.gap, run.low, run.high)))


def _series(run: ComparedRun, points: list[tuple[Estimate, Estimate]], recommended: str | None) -> Series:
    return Series(run.name, colour_of(run), points, "star" if run.name == recommended else "circle")


def colour_of(run: ComparedRun) -> str:
    return PALETTE[(run.place - 1) % len(PALETTE)] if run.place else GREY
