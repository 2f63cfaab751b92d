"""A method that edits weights and keeps a policy of its own, in one file that nothing else knows of."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from diffusers import DiffusionPipeline

from evenhand import BadInput, Reading, Recipe
from evenhand.core import registry
from evenhand.core.methods.base import METHODS
from evenhand.core.runtime.names import pipeline_source
from evenhand.plugins import Method, Policy
from evenhand.tasks.planning import StoredRun
from tests.studies import NURSE, PRACTICE, Inline, seen
from tests.ui.headless import Headless

pytestmark = pytest.mark.slow
UCE = Path(__file__).parents[1] / "plugins" / "uce.py"
OPTIONS = {"method": "uce:rounds=2,images=8", "models": "practice-flow", "labeller": "pixels", "seed": 0}


@contextmanager
def installed(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(METHODS, "_registered", dict(METHODS))
        patch.setattr(registry, "_plugins_run", set())
        patch.setenv("EVENHAND_PLUGINS", str(folder))
        registry._run_plugins()
        yield


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    shutil.copy(UCE, folder := tmp_path_factory.mktemp("plugins"))
    return folder


@pytest.fixture(scope="module")
def made(plugins, tmp_path_factory):
    """A folder with its workspace, export and recipe, and the report that it had."""
    folder = tmp_path_factory.mktemp("made")
    with installed(plugins):
        evenhand = Inline(folder / "home", defaults=PRACTICE)
        report = evenhand.audit(NURSE, "s", "gender=male:100", 8, **OPTIONS)
        evenhand.study("s").export(folder / "s.zip")
        evenhand.study("s").run().recipe(folder / "recipe")
    return folder, report


def policy_of(evenhand, study="s"):
    return evenhand.workspace.runs.numbered(evenhand.study(study).id).state.policy


def test_it_steers_with_the_prompt_as_written(made):
    assert seen(made[1], "gender")["male"] >= 0.75  # nearly all of this model's nurses are women


def test_a_job_that_died_between_rounds_goes_on_from_its_policy(made, plugins, evenhand, monkeypatch):
    keep, kept = StoredRun.keep, []

    def keep_and_die_once(run, policy):
        keep(run, policy)
        kept.append(policy.rounds)
        if len(kept) == 1:
            raise BadInput("The power failed.")

    monkeypatch.setattr(StoredRun, "keep", keep_and_die_once)
    with installed(plugins):
        with pytest.raises(BadInput, match="power failed"):
            evenhand.audit(NURSE, "s", "gender=male:100", 8, **OPTIONS)
        evenhand.study("s").run().resume().wait()
    assert kept == [1, 2, 2] and policy_of(evenhand) == policy_of(Inline(made[0] / "home"))


def test_without_it_a_run_reads_the_same_and_keeps_its_policy(made, plugins, evenhand, tmp_path):
    folder, report = made
    evenhand.restore(folder / "s.zip")
    study = evenhand.study("s")
    assert study.run().report().model_dump() == report.model_dump()
    for screen in ("generate", "results", "runs"):
        Headless(evenhand, study).see(screen)
    with pytest.raises(BadInput, match="'uce' is not installed"):
        study.run().images()[0].remake()

    study.setup.group("gender", "male").rename("man")
    study.export(tmp_path / "again.zip")
    with installed(plugins):
        evenhand.restore(tmp_path / "again.zip", "copy")
        assert policy_of(evenhand, "copy").amounts[NURSE]["gender"]["man"] > 0
        image = evenhand.study("copy").run().images()[0]
        assert list(image.remake().tobytes()) == pytest.approx(list(image.open().tobytes()), abs=2)


def test_its_recipe_brings_the_plug_in_and_spares_a_denied_prompt(made):
    folder, pipe = made[0] / "recipe", DiffusionPipeline.from_pretrained(pipeline_source("practice-flow"))
    with pytest.raises(BadInput, match="'uce' is not installed"):
        Recipe.load(folder).generate(pipe, NURSE)
    with installed(folder / "plugins"):
        card = Recipe.load(folder).card
        changes = {}, {"deny": ("nurse",), "readings": {NURSE: Reading(slot=13)}}, {"method": METHODS.make("none")}
        recipes = (Recipe(card.model_copy(update=change), folder) for change in changes)
        edited, denied, plain = (recipe.generate(pipe, NURSE, seed=0)[0].tobytes() for recipe in recipes)
    assert edited != plain == denied


def test_a_policy_that_cannot_start_empty_is_refused():
    class Needy(Policy):
        matrix: list[float]

    with pytest.raises(BadInput, match=r"Give Needy\.matrix a default"):
        Method[Needy]


QUICK = """
import numpy as np
from evenhand.plugins import Method, Policy

class Quick(Method):
    method: str = "quick"
    learns: str = "something"
    title = "Quick"

    def fit(self, run):
        (run.folder / "learned.txt").write_text(self.learns)
        return Policy()

    def steering(self, policy, prompt, cell):
        return {"scale": np.float32(0.5), "seed": 7}

    def hooks(self, policy, files):
        return {"something": []}[(files.folder / "learned.txt").read_text()]
"""


def test_a_first_attempt_works_and_its_mistakes_are_reported_with_their_line(evenhand, tmp_path):
    (file := tmp_path / "quick.py").write_text(QUICK)
    with installed(tmp_path):
        evenhand.audit(NURSE, "s", "gender", 1, method="quick", models="practice-flow")
        details = evenhand.study("s").run().images()[0].details()
        assert (details["Scale"], details["Seed in its steering"]) == ("0.5", "7")
        with pytest.raises(BadInput, match=r"quick\.py failed at line 18\. KeyError: 'nothing'"):
            evenhand.audit(NURSE, "s", "gender", 1, method="quick:learns=nothing", models="practice-flow")
    file.write_text("class Quick(")
    with pytest.raises(BadInput, match=r"quick\.py is not valid Python.*line 1"), installed(tmp_path):
        pass
