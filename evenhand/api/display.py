"""The words, tables, colours and page fragments in which results are shown, so that every interface says the same."""

from evenhand.core.methods.lora.card import damage_lines
from evenhand.core.text import counted
from evenhand.render.chart_style import GREY, PALETTE, colour, plain, styled
from evenhand.render.comparison import comparison_table
from evenhand.render.directions import effect_table
from evenhand.render.image_grid import ImageGrid
from evenhand.render.markup import fragment, web_file
from evenhand.render.pictures import Picture
from evenhand.render.ranking import ranking_table
from evenhand.render.tables import detail_tables, labeller_tables, setup_table, shares_table, track_records
from evenhand.render.wording import (
    REASONS,
    Linked,
    Table,
    check_failure,
    number,
    percent,
    spaced,
    target_summary,
    tuning_summary,
)

__all__ = [
    "GREY",
    "PALETTE",
    "REASONS",
    "ImageGrid",
    "Linked",
    "Picture",
    "Table",
    "check_failure",
    "colour",
    "comparison_table",
    "counted",
    "damage_lines",
    "detail_tables",
    "effect_table",
    "fragment",
    "labeller_tables",
    "number",
    "percent",
    "plain",
    "ranking_table",
    "setup_table",
    "shares_table",
    "spaced",
    "styled",
    "target_summary",
    "track_records",
    "tuning_summary",
    "web_file",
]
