"""The HTML templates, which escape whatever they are given."""

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

from evenhand.assets import ASSETS
from evenhand.render import wording
from evenhand.render.chart_style import colour

WEB = ASSETS / "web"
templates = Environment(
    loader=FileSystemLoader(WEB),
    bytecode_cache=FileSystemBytecodeCache(),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"colour": colour, "spaced": wording.spaced, "wording": wording}


def web_file(name: str) -> str:
    return (WEB / name).read_text(encoding="utf-8")
