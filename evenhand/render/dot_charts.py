"""Charts of points with intervals. Each is described once, and drawn by Plotly for a screen or Matplotlib for a file.

Plotly can write a PDF or an SVG only through a browser, which a server or a build machine may not have.
"""

import io
import textwrap
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import plotly.graph_objects as go

from evenhand.core.statistics.means import Estimate
from evenhand.render.chart_style import GREY, plain, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FILE_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a run's name may have dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "evenhand",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_NO_DATES = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that the same chart gives the same file
_MARKERS = {"circle": ("o", 6), "star": ("*", 12), "line-ns-open": ("|", 16)}  # Matplotlib's, by Plotly's name
_INCHES_WIDE, _INCHES_HIGH, _INCHES_A_ROW = 7.2, 3.2, 0.3
_one_style_at_a_time = threading.Lock()  # Matplotlib's settings are global


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: list[tuple[Estimate, Estimate]]
    marker: str = "circle"


@dataclass(frozen=True)
class Chart:
    """With `rows`, a point's y is the number of its row, from the top. `limit` is an x at which to draw a line."""

    x_title: str
    y_title: str
    series: list[Series]
    rows: list[str] = field(default_factory=list)
    limit: float | None = None
    has_legend: bool = True


def as_plotly(chart: Chart) -> go.Figure:
    figure = go.Figure()
    for series in chart.series:
        xs, ys = ([point[axis] for point in series.points] for axis in (0, 1))
        style = {"symmetric": False, "color": series.colour, "thickness": 1.5, "width": 0}
        bars = [{"arrayminus": below, "array": above, **style} for below, above in (_reach(xs), _reach(ys))]
        figure.add_scatter(
            x=[each.value for each in xs],
            y=[each.value for each in ys],
            error_x=bars[0],
            error_y=bars[1],
            marker={
                "color": series.colour,
                "size": 2 * _MARKERS[series.marker][1] - 2,
                "symbol": series.marker,
                "line": {"color": series.colour, "width": 2},
            },
            name=plain(series.name, 44),
            mode="markers",
            hovertemplate="%{x:.1f}" if chart.rows else "%{y:.1f} points, %{x:+.3f}",
        )
    if chart.limit is not None:
        figure.add_vline(chart.limit, line={"color": GREY, "dash": "dash", "width": 1})
    figure.update_xaxes(title=plain(chart.x_title, 42, lines=3)).update_yaxes(title=plain(chart.y_title))
    if chart.rows:
        names = [plain(row, 36, lines=2) for row in chart.rows]
        figure.update_yaxes(tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.5, -0.5])
    (figure.update_xaxes if chart.rows else figure.update_yaxes)(rangemode="tozero")
    height = 170 + 40 * len(chart.rows) if chart.rows else 400
    return styled(figure, height).update_layout(showlegend=chart.has_legend, margin_t=90 if chart.has_legend else 20)


def as_file(charts: Sequence[Chart], suffix: str) -> bytes:
    """A PDF, SVG or PNG file, as `suffix` says. Charts that have rows come first, and the others stand abreast."""
    import matplotlib
    import matplotlib.figure

    abreast = [chart for chart in charts if not chart.rows]
    layout = [*([chart] for chart in charts if chart.rows), *filter(None, [abreast])]
    heights = [1.4 + _INCHES_A_ROW * len(shown[0].rows) if shown[0].rows else _INCHES_HIGH for shown in layout]
    with _one_style_at_a_time, matplotlib.rc_context(_FILE_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = matplotlib.figure.Figure((_INCHES_WIDE, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(layout), height_ratios=heights, squeeze=False)[:, 0]
        for part, shown in zip(parts, layout, strict=True):
            panels = part.subplots(1, len(shown), sharey=True, squeeze=False)[0]
            handles = [_draw(chart, axes) for chart, axes in zip(shown, panels, strict=True)]
            panels[0].set_ylabel(shown[0].y_title)
            if shown[0].has_legend:
                names = [textwrap.shorten(each.name, 56, placeholder="…") for each in shown[0].series]
                part.legend(handles[0], names, loc="outside lower center", ncols=2, frameon=False)
        figure.savefig(file := io.BytesIO(), format=suffix, dpi=200, metadata=_NO_DATES.get(suffix))
    return file.getvalue()


def _draw(chart: Chart, axes: "Axes") -> list[object]:
    """Returns what stands for each series in a legend."""
    handles: list[object] = []
    for series in chart.series:
        xs, ys = ([point[axis] for point in series.points] for axis in (0, 1))
        marker, size = _MARKERS[series.marker]
        drawn = axes.errorbar(
            [each.value for each in xs],
            [each.value for each in ys],
            yerr=_reach(ys),
            xerr=_reach(xs),
            fmt=marker,
            color=series.colour,
            markersize=size,
            elinewidth=1,
            clip_on=False,
        )
        handles.append(drawn.lines[0])
    if chart.limit is not None:
        axes.axvline(chart.limit, color=GREY, linestyle="--", linewidth=0.8)
    axes.set_xlabel("\n".join(textwrap.wrap(chart.x_title, 80 if chart.rows else 32)))
    axes.locator_params(axis="x", nbins=8 if chart.rows else 3)
    axes.grid(alpha=0.25)
    if chart.rows:
        names = ["\n".join(textwrap.wrap(row, 44, max_lines=2, placeholder="…")) for row in chart.rows]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
    (axes.set_xlim if chart.rows else axes.set_ylim)(0)
    return handles


def _reach(estimates: Sequence[Estimate]) -> tuple[list[float], list[float]]:
    """How far each interval goes below its value, and how far above."""
    below = [0.0 if each.low is None else max(0.0, each.value - each.low) for each in estimates]
    return below, [0.0 if each.high is None else max(0.0, each.high - each.value) for each in estimates]
