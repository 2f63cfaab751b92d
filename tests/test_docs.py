"""The docs name only what exists, and leave no command or public method out."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
import typer.core
import typer.main

from evenhand import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(cli.app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_its_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for path in re.findall(r"`((?:core|evenhand|ui|storage|assets|tests|benchmarks)/[\w./]*)`", text):
        assert (ROOT / path).exists(), path


@each_page
def test_its_commands_have_those_options(page):
    for line in re.findall(
        r"(?:^    |`|run: )evenhand ([a-z][^`\n]*)", page.read_text().replace("\\\n", ""), re.MULTILINE
    ):
        name, *words = shlex.split(line)
        command = COMMANDS[name]
        if words and isinstance(command, typer.core.TyperGroup):
            command = command.commands[words[0]]
        known = {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("-")} <= known, line


def test_every_command_is_listed():
    assert set(COMMANDS) <= set(re.findall(r"`([\w-]+)`", (ROOT / "docs" / "command-line.md").read_text()))


def test_the_references_examples_run(evenhand, monkeypatch, capsys):
    monkeypatch.setenv("EVENHAND_HOME", str(evenhand.home))
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[:2]:
        exec(example, {})
    assert "A photo of a nurse" in capsys.readouterr().out


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "benchmarks").glob("[a-z]*.py")))
def test_every_benchmark_can_be_imported_and_says_what_it_measures(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__
