"""Each method's gap to the target against its cost to the picture."""

import plotly.graph_objects as go

from evenhand.charts import GREY, PALETTE, styled
from evenhand.comparing import Comparison
from evenhand.records import METHODS

COSTS = {
    "baseline_similarity": "Similarity to the baseline's image of the same seed",
    "prompt_similarity": "Similarity to the prompt as written",
    "diversity": "Diversity within each group",
    "excluded": "Share of images excluded",
    "seconds": "Seconds per image",
}
_COLOURS: dict[str, str] = dict(zip(METHODS, (GREY, *PALETTE), strict=False))


def gap_against_cost(comparison: Comparison, cost: str) -> go.Figure:
    figure = go.Figure()
    for outcome in comparison.outcomes:
        if outcome.gap is not None:
            symbol = "star" if outcome.run == comparison.recommended else "circle"
            figure.add_scatter(
                x=[getattr(outcome, cost)],
                y=[100 * outcome.gap],
                error_y={"array": [100 * outcome.margin], "color": _COLOURS[outcome.method], "thickness": 1.5},
                marker={"color": _COLOURS[outcome.method], "size": 16, "symbol": symbol},
                name=outcome.method,
                mode="markers",
                hovertemplate="%{y:.1f} points, %{x:.3f}",
            )
    figure.update_xaxes(title=COSTS[cost]).update_yaxes(title="Gap to the target, in points", rangemode="nonnegative")
    return styled(figure, 380).update_layout(showlegend=True)
