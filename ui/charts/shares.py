"""Shares side by side: a target as given and as used, or a target and what the prompts ask for."""

from collections.abc import Mapping

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from evenhand.charts import GREY, colour, plain, styled
from evenhand.core.targets.target import Shares
from evenhand.reporting.wording import spaced


def paired_shares(names: tuple[str, str], ones: Mapping[str, Shares], others: Mapping[str, Shares]) -> go.Figure:
    """A panel per attribute. The first of each pair is grey, and the second has its group's colour."""
    heights = [1.2 + len(shares) for shares in others.values()]
    total = 50 + 46 * sum(heights)
    titles = [plain(spaced(name)) for name in others]
    figure = make_subplots(len(others), 1, subplot_titles=titles, row_heights=heights, vertical_spacing=56 / total)
    for row, (attribute, shares) in enumerate(others.items(), 1):
        groups = list(shares)
        looks = {"color": GREY, "opacity": 0.45}, {"color": [colour(group, groups) for group in groups]}
        for name, values, look in zip(names, (ones.get(attribute, {}), shares), looks, strict=True):
            bar = go.Bar(x=[values.get(group) for group in groups], y=list(range(len(groups))), name=name, marker=look)
            bar.update(text=[f"{values[group]:.1%}" if group in values else "" for group in groups])
            bar.update(orientation="h", textposition="outside", cliponaxis=False)
            figure.add_trace(bar.update(legendgroup=name, showlegend=row == 1, hoverinfo="skip"), row, 1)
        figure.update_yaxes(tickvals=list(range(len(groups))), ticktext=[plain(g, 24) for g in groups], row=row)
    figure.update_yaxes(autorange="reversed", showgrid=False).update_xaxes(range=[0, 1.12], tickformat=".0%")
    return styled(figure.update_annotations(font_size=14), round(total))
