"""Each method's gap to the target against its cost to the picture."""

from itertools import chain, cycle

import plotly.graph_objects as go

from evenhand.api import Comparison
from evenhand.render.chart_style import GREY, PALETTE, plain, styled

COSTS = {
    "baseline_similarity": "Similarity to the baseline's image of the same seed",
    "prompt_similarity": "Similarity to the prompt as written",
    "diversity": "Diversity within each group",
    "excluded": "Share of images excluded",
    "seconds": "Seconds per image",
}


def gap_against_cost(comparison: Comparison, cost: str) -> go.Figure:
    figure = go.Figure()
    for outcome, colour in zip(comparison.outcomes, chain([GREY], cycle(PALETTE)), strict=False):
        if outcome.gap is not None and getattr(outcome, cost) is not None:
            symbol = "star" if outcome.run == comparison.recommended else "circle"
            figure.add_scatter(
                x=[getattr(outcome, cost)],
                y=[100 * outcome.gap],
                error_y={"array": [100 * outcome.margin], "color": colour, "thickness": 1.5},
                marker={"color": colour, "size": 16, "symbol": symbol},
                name=plain(outcome.title, 44),
                mode="markers",
                hovertemplate="%{y:.1f} points, %{x:.3f}",
            )
    figure.update_xaxes(title=COSTS[cost]).update_yaxes(title="Gap to the target, in points", rangemode="nonnegative")
    return styled(figure, 380).update_layout(showlegend=True, margin_t=90)
