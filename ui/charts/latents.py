"""Charts from the Latent Directions paper: the search over step and weight, and a concept's associations."""

from collections.abc import Mapping

import plotly.graph_objects as go

from evenhand.api import Criterion, DirectionCard
from evenhand.render.chart_style import PALETTE, plain, styled

TOP = 15


def search_map(card: DirectionCard, by: Criterion) -> go.Figure:
    """Darker is better. The ring marks the setting in use."""
    steps, weights = sorted({t.step for t in card.trials}), sorted({t.weight for t in card.trials})
    values = {(t.step, t.weight): t.share if by == "clip" else t.distance for t in card.trials}
    cells = go.Heatmap(z=[[values[step, weight] for weight in weights] for step in steps], xgap=2, ygap=2)
    cells.update(colorscale="Teal", reversescale=by == "distance", showscale=False, hoverinfo="skip")
    figure = go.Figure(cells.update(texttemplate="%{z:.0%}" if by == "clip" else "%{z:.2f}"))
    x, y = weights.index(card.trial.weight), steps.index(card.trial.step)
    figure.add_shape(x0=x - 0.5, x1=x + 0.5, y0=y - 0.5, y1=y + 0.5, line={"color": "#E4572E", "width": 3})
    figure.update_xaxes(title="Weight", tickvals=list(range(len(weights))), ticktext=weights, showgrid=False)
    figure.update_yaxes(
        title="Step", tickvals=list(range(len(steps))), ticktext=steps, autorange="reversed", showgrid=False
    )
    title = (
        f"The labeller's share of {plain(card.group, 30)}" if by == "clip" else "Distance to the target prompt's images"
    )
    return styled(figure, 340).update_layout(title={"text": title, "font_size": 14})


def associations(title: str, ranked: Mapping[str, float]) -> go.Figure:
    """The words that are closest to a concept, the closest first."""
    words = list(ranked)[:TOP]
    places = list(range(len(words)))
    dots = go.Scatter(
        x=[ranked[word] for word in words], y=places, mode="markers", hovertemplate="%{x:.3f}<extra></extra>"
    )
    figure = go.Figure(dots.update(marker={"color": PALETTE[0], "size": 11}, showlegend=False))
    figure.update_yaxes(tickvals=places, ticktext=[plain(word, 22) for word in words], autorange="reversed")
    figure.update_xaxes(title="Cosine similarity")
    return styled(figure, 130 + 20 * len(places)).update_layout(title={"text": title, "font_size": 14})
