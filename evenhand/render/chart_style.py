"""What every chart shares: one colour per group, a look that suits light and dark pages, and text kept as text."""

import html
import textwrap
import zlib

import plotly.graph_objects as go

# From Paul Tol's colour-blind-safe schemes, less any that could pass for skin. Nothing codes gender as pink or blue.
_TEAL, _VIOLET, _CYAN, _GREEN, _OLIVE, _PURPLE, _BLUE = (
    "#44AA99",
    "#7A6FDB",
    "#66CCEE",
    "#228833",
    "#AAAA33",
    "#AA4499",
    "#4477AA",
)
GREY = "#8A8F98"
PALETTE = (_BLUE, _OLIVE, _PURPLE, _CYAN, _GREEN, _VIOLET, _TEAL)
_GROUPS = {
    "female": _TEAL,
    "male": _VIOLET,
    "other": GREY,
    "light": _BLUE,
    "medium": _PURPLE,
    "dark": _CYAN,
    "White": _GREEN,
    "Black": _CYAN,
    "Asian": _PURPLE,
    "Hispanic": _BLUE,
    "young": _OLIVE,
    "middle-aged": _BLUE,
    "elderly": _PURPLE,
}
_TOOLS = ["zoom", "pan", "select", "lasso", "zoomIn", "zoomOut", "autoScale", "resetScale"]
_GRID = "rgba(138,143,152,0.25)"


def colour(group: str, among: list[str]) -> str:
    """A group that the user added gets a colour that none of the groups before it has."""
    if group in _GROUPS:
        return _GROUPS[group]
    taken = {_GROUPS[name] for name in among if name in _GROUPS}
    for name in sorted(set(among) - _GROUPS.keys() | {group}):
        start = zlib.crc32(name.encode()) % len(PALETTE)
        chosen = next((c for c in PALETTE[start:] + PALETTE[:start] if c not in taken), GREY)
        if name == group:
            break
        taken.add(chosen)
    return chosen


def plain(text: str, width: int = 60, lines: int = 1) -> str:
    """Plotly reads tags and %{…} in any text that it draws."""
    wrapped = textwrap.wrap(text, width, max_lines=lines, placeholder="…")
    return "<br>".join(
        html.escape(line, quote=False).replace("%{", "%&#123;").replace("$", "&#36;") for line in wrapped
    )


def styled(figure: go.Figure, height: int = 340) -> go.Figure:
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 10, "r": 10, "t": 56, "b": 10},
        paper_bgcolor="rgba(0,0,0,0)",
        plot_bgcolor="rgba(0,0,0,0)",
        font={"color": "#7C828C", "family": "system-ui, sans-serif", "size": 13},
        legend={"orientation": "h", "yanchor": "top", "yref": "container", "y": 1, "x": 0},
        dragmode=False,
        modebar={"bgcolor": "rgba(0,0,0,0)", "color": GREY, "remove": _TOOLS},
        hoverlabel={"namelength": -1},
    )
    figure.update_xaxes(gridcolor=_GRID, zeroline=False, automargin=True)
    return figure.update_yaxes(gridcolor=_GRID, zeroline=False, automargin=True)
