"""Bias per iteration, as in PreciseDebias's Figure 3."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from evenhand.api import GroupResult, History, LoraTraining
from evenhand.render.chart_style import GREY, PALETTE, colour, plain, styled
from evenhand.render.wording import spaced

Perceived = Mapping[int, Mapping[str, Mapping[str, GroupResult]]]  # by round, attribute and group
_MOST_CURVES = 8
_SEEN = {"symbol": "diamond", "size": 11, "line": {"width": 1, "color": "white"}}


def bias_by_group(history: History, perceived: Perceived) -> go.Figure:
    """Lines are the words' shares less the target; diamonds are the images', with 95% intervals."""
    target, numbers = history.tuning.target, [done.number for done in history.rounds]
    figure = make_subplots(
        1, len(target.names), shared_yaxes=True, subplot_titles=[plain(spaced(n)) for n in target.names]
    )
    for column, name in enumerate(target.names, 1):
        for group, wanted in target.shares[name].items():
            look = {
                "name": plain(group),
                "legendgroup": plain(f"{name} {group}"),
                "marker_color": colour(group, list(target.shares[name])),
            }
            prompted = [100 * (done.prompted.shares[name][group] - wanted) for done in history.rounds]
            figure.add_scatter(x=numbers, y=prompted, mode="lines+markers", **look, row=1, col=column)
            seen = {
                n: g
                for n, found in sorted(perceived.items())
                if (g := found[name].get(group)) and g.perceived is not None
            }
            errors = {
                "array": [100 * ((g.high or 0) - (g.perceived or 0)) for g in seen.values()],
                "arrayminus": [100 * ((g.perceived or 0) - (g.low or 0)) for g in seen.values()],
                "color": look["marker_color"],
            }
            points = go.Scatter(
                x=list(seen), y=[100 * ((g.perceived or 0) - wanted) for g in seen.values()], marker=_SEEN
            )
            figure.add_trace(points.update(mode="markers", error_y=errors, showlegend=False, **look), 1, column)
    band = 100 * history.tuning.good_enough
    figure.add_hrect(-band, band, fillcolor=GREY, opacity=0.2, line_width=0)
    figure.update_yaxes(title="Share less target, in points", col=1).update_annotations(font_size=14)
    return _by_round(figure, max(numbers))


def overall_bias(runs: Sequence[tuple[str, History, Perceived]]) -> go.Figure:
    """The largest gap of each run, so that methods and learning rates can be compared."""
    figure = go.Figure()
    for i, (name, history, perceived) in enumerate(runs):
        look = {"legendgroup": str(i), "marker_color": PALETTE[i % len(PALETTE)]}
        gaps = {done.number: 100 * done.prompted.gap for done in history.rounds}
        figure.add_scatter(x=list(gaps), y=list(gaps.values()), name=plain(name, 44), mode="lines+markers", **look)
        if seen := {number: _largest_gap(found) for number, found in sorted(perceived.items())}:
            points = go.Scatter(x=list(seen), y=list(seen.values()), name="perceived", marker=_SEEN, line_dash="dot")
            figure.add_trace(points.update(**look))
    figure.add_hline(100 * runs[0][1].tuning.good_enough, line={"dash": "dash", "color": GREY, "width": 1})
    figure.update_yaxes(title="Largest gap, in points", rangemode="tozero")
    return _by_round(figure, max(len(history.rounds) for _, history, _ in runs) - 1).update_layout(showlegend=True)


def lora_rounds(training: LoraTraining) -> go.Figure:
    """Each prompt's largest gap in the images of each round."""
    figure, numbers = go.Figure(), [done.number for done in training.rounds]
    gaps = [training.gaps(number) for number in numbers]
    for i, prompt in enumerate(sorted(gaps[0], key=lambda prompt: -gaps[0][prompt])[:_MOST_CURVES]):
        look = {"name": plain(prompt, 36), "marker_color": PALETTE[i % len(PALETTE)], "mode": "lines+markers"}
        figure.add_scatter(x=numbers, y=[100 * each[prompt] for each in gaps], **look)
    figure.update_yaxes(title="Largest gap in the images, in points", rangemode="tozero")
    return _by_round(figure, max(numbers)).update_layout(showlegend=True)


def _largest_gap(found: Mapping[str, Mapping[str, GroupResult]]) -> float:
    seen = [figures for groups in found.values() for figures in groups.values()]
    return 100 * max(abs(g.perceived - (g.target or 0)) for g in seen if g.perceived is not None)


def _by_round(figure: go.Figure, last: int) -> go.Figure:
    figure.update_xaxes(title="Round", dtick=1 + last // 15, range=[-0.3, max(last, 2) + 0.3])
    return styled(figure, 380).update_traces(hovertemplate="%{y:.1f} points").update_layout(margin_t=76)
