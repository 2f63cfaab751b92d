"""The shape of the source. import-linter checks the direction of imports."""

import ast
import inspect
from pathlib import Path

import pytest

import evenhand
from evenhand import api
from evenhand.core.labellers.base import LABELLERS
from evenhand.core.methods.base import METHODS
from evenhand.core.sources.base import SOURCES

ROOT = Path(__file__).parent.parent
SOURCE = [file for top in ("core", "evenhand", "storage", "ui") for file in (ROOT / top).rglob("*.py")]
HANDLES = [
    api.Evenhand,
    api.Study,
    api.StudySetup,
    api.Run,
    api.Job,
    api.Image,
    api.Prompt,
    api.Library,
    api.Direction,
    api.Recipe,
]
# These words are also the names of other things: a criterion of the search, a training label, the name of a weight,
# a kind of ComfyUI node.
OTHER_MEANINGS = {
    ("core/sources/remote/comfy_workflow.py", "lora"),
    ("core/sources/diffusers/loading.py", "lora"),
    ("core/methods/direction/directions.py", "clip"),
    ("ui/charts/latents.py", "clip"),
    ("core/prompts/augmentation.py", "none"),
}


def compared_strings(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            parts = [node.value] if isinstance(node, ast.MatchValue) else [node.left, *node.comparators]
            for part in parts:
                yield from (each.value for each in getattr(part, "elts", [part]) if isinstance(each, ast.Constant))


def test_nothing_tests_the_name_of_an_implementation():
    names = {*SOURCES, *METHODS, *LABELLERS}
    found = {
        (file.relative_to(ROOT).as_posix(), text)
        for file in SOURCE
        if "migrations" not in file.parts
        for text in compared_strings(ast.parse(file.read_text()))
        if text in names
    }
    assert found <= OTHER_MEANINGS


@pytest.mark.parametrize("handle", HANDLES, ids=lambda handle: handle.__name__)
def test_every_public_method_has_a_docstring_and_named_typed_options(handle):
    for name, method in inspect.getmembers(handle, inspect.isfunction):
        if not name.startswith("_"):
            assert method.__doc__, name
            for option in inspect.signature(method).parameters.values():
                assert option.name == "self" or option.annotation is not option.empty, (name, option)
                assert option.kind is not option.VAR_KEYWORD or option.name == "pipeline_options", (name, option)


def test_the_packages_names_complete_and_resolve():
    assert {"Evenhand", "Study", "Run", "Job", "Recipe"} <= set(dir(evenhand))
    assert all(getattr(evenhand, name).__name__ == name for name in dir(evenhand))
