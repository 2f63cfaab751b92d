"""The dashboard's templates, and the actions that each may use."""

from collections.abc import Callable
from functools import cached_property

from jinja2.environment import TemplateModule

from evenhand.render.markup import templates as report_templates
from evenhand.ui.action import Action

templates = report_templates.overlay()
templates.globals = dict(report_templates.globals)


class Template:
    """A file of macros in assets/web, each of which is a method here. It knows `actions` by the names given."""

    def __init__(self, file: str, **actions: Action[...]) -> None:
        self.file, self.actions = file, actions

    @cached_property
    def _macros(self) -> TemplateModule:
        return templates.get_template(self.file).make_module(dict(self.actions))

    def __getattr__(self, macro: str) -> Callable[..., str]:
        if macro.startswith("_"):
            raise AttributeError(macro)
        return lambda *args, **kwargs: str(getattr(self._macros, macro)(*args, **kwargs))


def share(**actions: Action[...]) -> None:
    """Let every template use these actions."""
    templates.globals.update(actions)


FRAGMENTS = Template("fragments.html")  # what reports show too
PARTS = Template("parts.html")  # what several screens show
