"""What the type checker cannot see: that templates use the actions as Python declares them."""

import sys
from typing import get_args

import pytest
from bs4 import BeautifulSoup
from jinja2 import meta, nodes
from pydantic import ValidationError

from evenhand.ui import markup
from evenhand.ui.action import Action
from evenhand.ui.screens.runs import open_run
from evenhand.ui.state import ScreenName
from tests.studies import DOCTOR, NURSE, Inline
from tests.ui.headless import Headless, call_of, page

MODULES = [module for name, module in sys.modules.items() if name.startswith("evenhand.ui.")]
TEMPLATES = {
    each.file: each for module in MODULES for each in vars(module).values() if isinstance(each, markup.Template)
}


def check(source, actions):
    """Raise unless each name in a template is known, and each call of an action fits its signature."""
    tree, known = markup.templates.parse(source), markup.templates.globals | actions
    own = {macro.name for macro in tree.find_all(nodes.Macro)} | {each.target for each in tree.find_all(nodes.Import)}
    own |= {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}
    if unknown := meta.find_undeclared_variables(tree) - own - set(known):
        raise NameError(unknown)
    for call in tree.find_all(nodes.Call):
        action = known.get(call.node.name) if isinstance(call.node, nodes.Name) else None
        if isinstance(action, Action):
            bind = action.signature.bind_partial if call.dyn_kwargs else action.signature.bind
            for name, given in bind(*call.args, **{each.key: each.value for each in call.kwargs}).arguments.items():
                if isinstance(given, nodes.Const):
                    action.checked(name, given.value)


@pytest.mark.parametrize("file", sorted(TEMPLATES))
def test_a_template_calls_only_actions_that_exist_with_arguments_that_fit(file):
    source, _, _ = markup.templates.loader.get_source(markup.templates, file)
    check(source, TEMPLATES[file].actions)
    assert {action.name for action in TEMPLATES[file].actions.values()} <= set(page().actions)


@pytest.mark.parametrize(
    ("call", "error"),
    [("open_rum(1)", NameError), ("open_run(number=1)", TypeError), ("open_screen('result')", ValidationError)],
)
def test_a_misspelt_action_argument_or_screen_would_be_caught(call, error):
    with pytest.raises(error):
        check("{% macro link() %}{{ " + call + " }}{% endmacro %}", {"open_run": open_run})


def calls_in(html):
    return [call_of(each) for each in html.select("button[data-act]")]


def test_every_screen_is_drawn_and_every_dialog_on_it_opens(tmp_path):
    evenhand = Inline(tmp_path)
    study = evenhand.create_study("full")
    study.setup.set_source("avatars")
    study.setup.add_prompts([DOCTOR, NURSE])
    evenhand.compare([DOCTOR, NURSE], "full", "gender", 8, methods=["quota"])
    user = Headless(evenhand, study)
    calls = {call.action.name: call for name in get_args(ScreenName) for call in calls_in(user.see(name))}
    opening = [call for name, call in calls.items() if ".ask_" in name or ".show_image" in name]
    assert len(opening) > 10
    for call in opening:
        dialog = BeautifulSoup(user.do(call).dialog, "html.parser")
        assert dialog.h2.text and all(form["data-act"] in page().actions for form in dialog.select("form"))
        calls_in(dialog)
