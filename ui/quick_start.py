"""Spare Gradio's import the rewriting of its own type stubs, which takes most of a second on every start."""

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _WithoutStubs(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["create_or_modify_pyi"] = lambda *_: None  # harmless in a Gradio that has no such function


def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
    """With this, the module is a finder for `sys.meta_path`."""
    if name == "gradio.component_meta" and (spec := PathFinder.find_spec(name, path)) and spec.origin:
        spec.loader = _WithoutStubs(name, spec.origin)
        return spec
    return None
