"""The docs name only what exists, leave no command out, and have examples that run."""

import importlib
import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import typer.core
import typer.main

from evenhand import api, cli
from evenhand.core.runtime.names import SIGLIP
from evenhand.storage.stored_images import StoredImages
from tests.published import example_in, parquet, picture
from tests.studies import DOCTOR, drawings

AVATARS = {'"practice"': '"avatars"'}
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


def examples(first, last):
    """The Python of docs/python.md from one heading up to another."""
    text = (ROOT / "docs" / "python.md").read_text()
    return "\n".join(re.findall(r"```python\n(.*?)```", text[text.index(first) : text.index(last)], re.DOTALL))


@pytest.fixture
def run_examples(evenhand, tmp_path, monkeypatch):
    """Runs examples in a folder that has the files they name, after replacing whatever would make them slow."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "Evenhand", partial(api.Evenhand, evenhand.home, jobs="inline"))
    (drawings(tmp_path / "images", {DOCTOR: 5}) / "metadata.csv").unlink()
    (tmp_path / "labels.csv").write_text("file_name,gender\ndoctor0.png,female")
    parquet(tmp_path / "portraits.parquet", [{"image": picture(0), "prompt": DOCTOR, "gender": "female"}])
    names = {}

    def run(code, cheaper):
        for slow, cheap in cheaper.items():
            assert slow in code
            code = code.replace(slow, cheap)
        exec(code, names)
        return names

    with example_in(tmp_path, monkeypatch):
        yield run


def test_every_member_of_evenhand_has_an_example(tmp_path):
    members = {name for name in dir(api.Evenhand(tmp_path, jobs="inline")) if not name.startswith("_")}
    assert members == set(re.findall(r"\bevenhand\.(\w+)", examples("## Evenhand", "## Library")))
    assert len(members) <= 37


def test_the_examples_that_need_no_model_run(run_examples, evenhand):
    evenhand.override("Ein Pilot", api.Reading(language="de"))
    evenhand.override("A team of pilots", api.Reading(reason="several_people", unrelated=True))
    names = run_examples(examples("### Audits", "### Looking"), AVATARS)
    assert names["change"].verdict == "better" and names["study"].run().count == 20


def test_the_examples_that_need_a_model_run(run_examples, evenhand, tiny_adapter, rewriter, capsys):
    run_examples(examples("# Python", "## Options"), AVATARS | {", 200,": ", 24,"})
    assert "A photo of a nurse" in capsys.readouterr().out

    run_examples(examples("### Audits", "### Images"), AVATARS)
    images = [image.id for run in evenhand.study("clinic").runs() for image in run.images()]
    vectors = np.random.default_rng(0).normal(size=(len(images), 768)).astype("f4")
    StoredImages(evenhand.workspace).save_embeddings(SIGLIP, dict(zip(images, vectors, strict=True)))
    cheaper = {
        "n=32": "n=2",
        "n=50": "n=5, search_images=2",
        "rounds=5": f"rounds=1, start={str(tiny_adapter)!r}",
        "count=20": "count=1",
        'models="practice", methods': 'models="avatars", labeller="pixels", n=1, methods',
    }
    names = run_examples(examples("### Looking", "## Library"), cheaper)
    assert names["card"].group == "female" and len(names["history"].rounds) == 2 and names["drafts"]


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "benchmarks").glob("[a-z]*.py")))
def test_every_benchmark_can_be_imported_and_says_what_it_measures(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__
