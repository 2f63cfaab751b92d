"""HTML fragments, from templates that escape whatever they are given."""

from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evenhand.assets import ASSETS

WEB = ASSETS / "web"
templates = Environment(
    loader=FileSystemLoader(WEB), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def fragment(macro: str, *args: Any, **kwargs: Any) -> str:
    """Render one macro of fragments.html."""
    return str(getattr(templates.get_template("fragments.html").module, macro)(*args, **kwargs))


def web_file(name: str) -> str:
    return (WEB / name).read_text(encoding="utf-8")
