"""A gateway's traffic over time."""

from math import ceil

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from evenhand.api import LiveReport
from evenhand.render.chart_style import GREY, colour, plain, styled

_TARGET = "#E4572E"
_PANEL, _BETWEEN_PANELS = 190, 46
_MILLISECONDS, _MOST_TICKS = {"hour": 3_600_000, "day": 86_400_000}, 6


def shares_over_time(report: LiveReport, attribute: str) -> go.Figure | None:
    """A panel for each group: what was asked for, and what was perceived with and without steering."""
    points, groups = report.attributes[attribute].points, report.groups_of(attribute)
    if not points or not groups:
        return None
    shown = groups[:1] if len(groups) == 2 else groups  # the second of two mirrors the first
    height, times = _PANEL * len(shown), [report.when(point) for point in points]
    figure = make_subplots(
        len(shown),
        shared_xaxes=True,
        subplot_titles=[f"Share {plain(group, 40)}" for group in shown],
        vertical_spacing=_BETWEEN_PANELS / height,
    )
    for row, group in enumerate(shown, 1):
        recipes = [plain(point.recipe) for point in points]
        shared = {"x": times, "row": row, "col": 1, "showlegend": row == 1, "customdata": recipes}
        shared["hovertemplate"] = "%{y:.1%}, recipe %{customdata}"
        for name, tint, perceived in (
            ("Unsteered", GREY, [point.baseline for point in points]),
            ("Steered", colour(group, groups), [point.steered for point in points]),
        ):
            figures = [each and each.groups.get(group) for each in perceived]
            if any(figures):
                above = [each and (each.high or 0) - (each.perceived or 0) for each in figures]
                below = [each and (each.perceived or 0) - (each.low or 0) for each in figures]
                figure.add_scatter(
                    y=[each and each.perceived for each in figures],
                    error_y={"array": above, "arrayminus": below, "color": tint, "thickness": 1.2, "width": 3},
                    name=name,
                    legendgroup=name,
                    mode="lines+markers",
                    line={"color": tint},
                    **shared,
                )
        figure.add_scatter(
            y=[point.asked.get(group) for point in points],
            name="Asked for",
            legendgroup="asked",
            mode="markers",
            marker={"symbol": "diamond", "size": 9, "color": "white", "line": {"width": 1.5, "color": "#374151"}},
            **shared,
        )
        if (target := report.target_of(attribute, group)) is not None:
            line = {"color": _TARGET, "dash": "dash", "width": 1.5}
            figure.add_hline(target, row=row, col=1, line=line, name="Target", showlegend=row == 1, opacity=1)
    first, last = (1000 * point.start.timestamp() for point in (points[0], points[-1]))
    span = _MILLISECONDS[report.span]
    step = span * ceil((last - first + span) / span / _MOST_TICKS)
    figure.update_xaxes(type="date", range=[first - span / 2, last + span / 2], tick0=times[0], dtick=step)
    figure.update_yaxes(range=[-0.03, 1.03], tickformat=".0%").update_annotations(font_size=14)
    return styled(figure, 130 + height).update_layout(margin_t=84)
