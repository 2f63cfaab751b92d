"""What every method must do."""

import warnings

import pytest
import torch
from diffusers import DiffusionPipeline
from pydantic import TypeAdapter

from evenhand import BadInput, Reading, Recipe
from evenhand.api import Role, choices
from evenhand.core.methods.base import METHODS, AnyMethod
from evenhand.core.prompts.scope import WIDEST_SCOPE
from evenhand.core.runtime.names import pipeline_source
from tests.cheap.avatars import Avatars
from tests.studies import CURIE, DOCTOR, NURSE, PRACTICE, WOMAN, Inline

PROMPTS, N = [DOCTOR, CURIE, WOMAN], 6
BRIEFLY = {"rounds": 1, "images": 4, "training_steps": 2}  # for the methods that have such options


@pytest.fixture(scope="module")
def evenhand(tmp_path_factory, rewriter):
    evenhand = Inline(tmp_path_factory.mktemp("home"), defaults=PRACTICE)
    evenhand.direction("gender=female", "a photo of a man", "a photo of a woman", "practice", n=10, search_images=4)
    return evenhand


@pytest.fixture(scope="module")
def pipe():
    return DiffusionPipeline.from_pretrained(pipeline_source("practice"))


@pytest.fixture(scope="module", params=list(METHODS))
def run(request, evenhand):
    brief = {name: value for name, value in BRIEFLY.items() if name in METHODS[request.param].model_fields}
    method = choices.method(request.param, brief)
    return evenhand.start(PROMPTS, "s", "gender", N, method=method, baseline=True).wait()


def test_it_draws_every_image_once_on_the_baselines_seeds(run):
    def seeds(run):
        return sorted((image.prompt, image.seed) for image in run.images())

    assert run.status == "complete" and len(set(seeds(run))) == N * len(PROMPTS)
    assert seeds(run) == seeds(run.baseline or run)


def test_it_changes_only_what_it_declares(run):
    method, images = run.settings.method, run.images()
    assert {image.prompt for image in images if image.sent != image.prompt} == (
        {DOCTOR} if method.changes_prompt else set()
    )
    assert {image.prompt for image in images if image.asked} <= ({DOCTOR} if method.steers else set())


def test_it_leaves_the_model_as_it_found_it(run):
    first = (run.baseline or run).images()[0]
    again, stored = (list(picture.tobytes()) for picture in (first.remake(), first.open()))
    assert again == pytest.approx(stored, abs=2)


def test_its_recipe_asks_for_the_same_groups_in_the_same_way(run, tmp_path):
    run.recipe(tmp_path / "recipe")
    planned = {(spec.sent, *spec.asked.values()) for spec in Recipe.load(tmp_path / "recipe").plan(DOCTOR, 40, seed=0)}
    assert planned == {(image.sent, *image.asked.values()) for image in run.images() if image.prompt == DOCTOR}


def test_it_declares_itself_and_its_cost(run, evenhand):
    method, stored = run.settings.method, TypeAdapter(AnyMethod)
    assert stored.validate_json(stored.dump_json(method)) == method
    assert method.title and method.advice and method.needs <= run.settings.source.offers
    assert (
        evenhand.study("s").forecast(PROMPTS, "gender", N, **PRACTICE, method=method, baseline=True).images >= run.count
    )


def test_its_recipe_plans_for_roles_groups_and_other_languages(run, tmp_path):
    method, made = run.settings.method, run.recipe(tmp_path / "recipe")
    readings = {
        "a doctor and a patient": Reading(slot=2, others=[Role(slot=15)]),
        "a team": Reading(reason="several_people", unrelated=True),
        "Ein Arzt": Reading(language="de"),
    }
    card = made.card.model_copy(update={"readings": readings, "scope": method.within(WIDEST_SCOPE)})
    with warnings.catch_warnings(action="ignore"):  # that these prompts were not audited
        planned = Recipe(card, made.folder).plan(list(readings))
    assert [len(each.others) for each in planned] == ([1, 2, 0] if method.changes_prompt else [0, 0, 0])
    assert [each.sent != each.prompt for each in planned] == [method.changes_prompt] * 3
    assert made.summary().in_words == method.changes_prompt


def test_an_export_holds_all_that_it_draws_with(run, evenhand, tmp_path):
    evenhand.study("s").export(tmp_path / "s.zip")
    elsewhere = Inline(tmp_path / "elsewhere")
    elsewhere.restore(tmp_path / "s.zip")
    image = max(
        elsewhere.study("s").run(run.number).images(), key=lambda each: (len(each.asked), each.prompt == DOCTOR)
    )
    again, stored = (list(picture.tobytes()) for picture in (image.remake(), image.open()))
    assert again == pytest.approx(stored, abs=2)


def test_its_recipe_draws_a_new_prompt_and_leaves_the_users_pipeline_as_it_was(run, pipe, tmp_path):
    def unsteered():
        return pipe(DOCTOR, num_inference_steps=2, generator=torch.Generator().manual_seed(0)).images[0].tobytes()

    before = unsteered()
    with warnings.catch_warnings(action="ignore"):  # that this prompt was not audited
        assert len(run.recipe(tmp_path / "recipe").generate(pipe, NURSE, n=2, num_inference_steps=2)) == 2
    assert unsteered() == before


def test_it_is_refused_before_anything_is_drawn_where_it_cannot_work(run, evenhand):
    words_only = Avatars(image_model="avatars")
    if not (method := run.settings.method).needs - {"seeds"}:
        assert not method.cannot_run_on(words_only)
        return
    with pytest.raises(BadInput, match="cannot steer avatars, which gives no access to its"):
        evenhand.start(PROMPTS, "s", "gender", N, method=method, models=words_only)
