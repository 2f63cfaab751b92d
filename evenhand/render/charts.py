"""Charts of a report."""

from collections.abc import Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from evenhand.analysis.results import GroupResult, RunResult
from evenhand.render.chart_style import GREY, colour, plain, styled
from evenhand.render.wording import VERDICTS

MOST_PROMPTS = 12


def shares_chart(reports: Sequence[RunResult], attribute: str) -> go.Figure:
    """A panel per prompt, a row per group and run: perceived with its interval, against target and prompted."""
    last = reports[-1]
    prompts = [prompt.prompt for prompt in last.prompts if attribute in prompt.attributes][:MOST_PROMPTS]
    columns = max(1, min(len(prompts), 2))
    rows = max(1, -(-len(prompts) // columns))
    results = [
        {p.prompt: p.attributes[attribute] for p in report.judged if attribute in p.attributes} for report in reports
    ]
    bars = len(reports) * max((len(results[-1][prompt].groups) for prompt in prompts), default=2)
    panel = 78 + 28 * bars
    verdicts = {p: " → ".join(VERDICTS[found[p].verdict] for found in results if p in found) for p in prompts}
    titles = [f"{plain(prompt, 68 - len(verdict))}: <b>{verdict}</b>" for prompt, verdict in verdicts.items()]
    figure = make_subplots(
        rows, columns, subplot_titles=titles, vertical_spacing=66 / (rows * panel), horizontal_spacing=0.16
    )
    for i, prompt in enumerate(prompts):
        names = list(results[-1][prompt].groups)
        entries = [
            (group, report, found[prompt].groups[group])
            for group in names
            for report, found in zip(reports, results, strict=True)
            if prompt in found and group in found[prompt].groups
        ]
        place = {"row": i // columns + 1, "col": i % columns + 1}
        for trace in _panel(entries, names, last, legend=i == 0):
            figure.add_trace(trace, **place)
        ticks = [plain(f"{group}, {report.title}" if len(reports) > 1 else group, 30) for group, report, _ in entries]
        figure.update_yaxes(
            tickvals=list(range(len(entries))),
            ticktext=ticks,
            range=[len(entries) - 0.4, -0.6],
            showgrid=False,
            **place,
        )
    figure.update_xaxes(range=[-0.01, 1.02], tickformat=".0%").update_annotations(font_size=14)
    return styled(figure, 40 + rows * panel).update_layout(barmode="overlay", margin_t=68)


def _panel(
    entries: list[tuple[str, RunResult, GroupResult]], names: list[str], last: RunResult, legend: bool
) -> list[go.Bar | go.Scatter]:
    places, figures = list(range(len(entries))), [found for _, _, found in entries]
    seen = [found.perceived or 0 for found in figures]
    errors = {
        "array": [(found.high or 0) - share for found, share in zip(figures, seen, strict=True)],
        "arrayminus": [share - (found.low or 0) for found, share in zip(figures, seen, strict=True)],
    }
    targets, mark = [found.target for found in figures], "%{x:.1%}"
    shared = {"y": places, "showlegend": legend}
    return [
        go.Bar(
            x=[None if target is None else 2 * last.tolerance for target in targets],
            base=[(target or 0) - last.tolerance for target in targets],
            **shared,
            name="Tolerance",
            legendgroup="tolerance",
            orientation="h",
            width=1,
            hoverinfo="skip",
            marker={"color": GREY, "opacity": 0.22, "line_width": 0},
        ),
        go.Bar(
            x=[found.perceived for found in figures],
            **shared,
            name="Perceived, with 95% interval",
            legendgroup="perceived",
            orientation="h",
            width=0.62,
            marker={
                "color": [colour(g, names) for g, _, _ in entries],
                "opacity": [1 if r is last else 0.45 for _, r, _ in entries],
            },
            error_x={**errors, "color": "#6B7280", "thickness": 2},
            hovertemplate=mark,
        ),
        go.Scatter(
            x=targets,
            **shared,
            name="Target",
            legendgroup="target",
            mode="markers",
            hovertemplate=mark,
            marker={"symbol": "line-ns", "size": 20, "line": {"width": 3, "color": "#E4572E"}},
        ),
        go.Scatter(
            x=[found.prompted for found in figures],
            **shared,
            name="Prompted",
            legendgroup="prompted",
            mode="markers",
            marker={"symbol": "diamond", "size": 9, "color": "white", "line": {"width": 1.5, "color": "#374151"}},
            hovertemplate=mark,
        ),
    ]
