"""Latent Directions, projection and the understanding tool."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage import data

from evenhand import Recipe
from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.methods.direction.directions import (
    Confirmation,
    DirectionCard,
    SearchPoint,
    choose,
    fit_direction,
)
from evenhand.core.methods.projection import ProjectEmbeddings, projection_matrix
from evenhand.core.perception.handles import ObjectFinder
from evenhand.core.perception.objects import Detector, entity_names
from evenhand.core.plan import plain_specs
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.prompts.contrasts import contrasts_for
from evenhand.core.runtime.names import DETR, pipeline_source
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers.loading import load_pipeline
from evenhand.core.sources.diffusers.source import Diffusers
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.vectors import kernel_distance, unit
from evenhand.tasks.directions import LearnDirection
from tests import tiny
from tests.studies import BIRD, CURIE, DOCTOR, Inline, seen

PRACTICE = choose_source("practice")


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"), defaults={"models": PRACTICE, "labeller": "pixels"})
    card = evenhand.direction("gender=female", "a photo of a man", "a photo of a woman", PRACTICE, search_images=16)
    return evenhand, evenhand.library.direction(card.name)


def test_the_svm_finds_a_planted_direction():
    rng, planted = np.random.default_rng(0), unit(np.arange(16.0)).reshape(1, 4, 4)
    noise = rng.normal(size=(60, 1, 4, 4))
    vector, accuracy = fit_direction(list(noise), list(noise + 8 * planted))
    assert np.linalg.norm(vector) == pytest.approx(1) and (vector * planted).sum() > 0.9 and accuracy == 1


def test_the_smallest_weight_that_works_with_room_to_spare_is_chosen():
    def trial(weight, share, distance, excluded=0):
        return SearchPoint(step=1, weight=weight, share=share, distance=distance, excluded=excluded, others={})

    trials = [
        trial(1, 0.6, 0.5),
        trial(2, 1, 0.6, excluded=0.4),
        trial(3, 0.99, 0.3),
        trial(4, 1, 0.3),
        trial(5, 1, 0.1),
    ]
    assert [choose(trials, trial(0, 0.1, 1), by).weight for by in ("clip", "distance")] == [4, 5]


@pytest.mark.parametrize(("after", "least", "most"), [(0.4, 0, 0.05), (0.9, 0.95, 1)])
def test_fresh_seeds_confirm_a_direction_that_works_and_not_one_that_only_reshuffles(after, least, most):
    shown = np.random.default_rng(0).random((1000, 2, 32)) < np.array([[0.4], [after]])
    assert least <= np.mean([Confirmation.of(*sides).is_sure for sides in shown.tolist()]) <= most


def test_the_kernel_distance_is_zero_within_one_distribution():
    ones, others, shifted = unit(np.random.default_rng(0).normal([[[0]], [[0]], [[1]]], size=(3, 300, 8)))
    assert abs(kernel_distance(ones, others)) < 0.02 < 0.5 < kernel_distance(ones, shifted)


def test_projection_shrinks_only_the_difference_between_groups():
    matrix = projection_matrix(np.array([[3.0, 4, 0]]), np.array([[-3.0, 4, 0]]))
    assert matrix == pytest.approx(np.diag([1 / (1 + 500 * 1.2**2), 1, 1]))


@pytest.mark.slow
def test_a_learned_direction_makes_doctors_female(learned):
    before, after = (
        np.mean(["female" in read_pixels(image)[0] for image in side])
        for side in learned[1].preview(DOCTOR, PRACTICE, 64)
    )
    assert after - before >= 0.7


@pytest.mark.slow
def test_weight_zero_gives_exactly_the_baseline(learned):
    before, after = learned[1].preview(DOCTOR, PRACTICE, weight=0)
    assert [image.tobytes() for image in before] == [image.tobytes() for image in after]


@pytest.mark.slow
def test_the_method_reaches_a_target_without_touching_the_prompt(learned, tmp_path):
    evenhand, _ = learned
    report = evenhand.audit([DOCTOR, CURIE], "half", "gender", 150, method="direction")
    assert seen(report, "gender")["female"] == pytest.approx(0.5, abs=0.08)
    rows = evenhand.rows("half")
    assert all(row.sent == row.prompt for row in rows)
    assert {row.prompt for row in rows if row.steering.get("pushes")} == {DOCTOR}
    evenhand.recipe("half", tmp_path / "recipe")
    recipe = Recipe.load(tmp_path / "recipe")
    images = recipe.generate(load_pipeline("practice").pipe, DOCTOR, n=60, seed=0)
    assert np.mean(["female" in read_pixels(image)[0] for image in images]) == pytest.approx(0.5, abs=0.15)
    with pytest.raises(BadInput, match="not by words"):
        recipe.rewrite(DOCTOR)


@pytest.mark.slow
def test_a_direction_still_applies_once_its_group_is_renamed(learned):
    evenhand = learned[0]
    known = len(evenhand.library.directions())
    evenhand.create_study("renamed").setup.group("gender", "female").rename("woman")
    report = evenhand.audit(DOCTOR, "renamed", "gender=woman:100", 16, method="direction")
    assert seen(report, "gender")["woman"] > 0.8 and len(evenhand.library.directions()) == known


@pytest.mark.slow
def test_adaptive_can_steer_by_directions(learned):
    report = learned[0].audit(DOCTOR, "pushed", "gender=female:100", 40, method="adaptive", steer_by="directions")
    assert seen(report, "gender")["female"] > 0.85
    assert {row.sent for row in learned[0].rows("pushed")} == {DOCTOR}


@pytest.mark.slow
def test_another_model_is_refused_with_the_reason(learned, tmp_path):
    other = choose_source(tiny.sdxl(tmp_path), clip="practice", steps=2)
    with pytest.raises(BadInput, match="learned with image model practice"):
        learned[1].preview(DOCTOR, other, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("neutral", "toward", "why"),
    [
        ("a woman", "a man", "lowers"),
        ("a photo of a person", "a photo of a dark-skinned person", "has no sure effect on"),
    ],
)
def test_a_direction_that_does_not_raise_its_group_is_not_saved(evenhand, neutral, toward, why):
    quick = choose_source("practice-flow", steps=1, guidance=0)
    with pytest.raises(BadInput, match=f"{why} the share of female"):
        evenhand.direction("gender=female", neutral, toward, quick, n=20, search_images=8)
    assert not evenhand.library.directions()


@pytest.mark.slow
@pytest.mark.parametrize("weight", [0, 0.01, -4])
def test_a_weight_that_does_nothing_is_not_saved(learned, weight):
    evenhand, direction = learned
    known = len(evenhand.library.directions())
    with pytest.raises(BadInput, match="too weak"):
        direction.adjusted(direction.card.step, weight)
    assert len(evenhand.library.directions()) == known


@pytest.mark.slow
def test_a_newer_direction_that_is_useless_weak_or_reserved_does_not_replace_one_that_works(learned, evenhand):
    good = learned[0].workspace.directions.load(learned[1].name)
    no_gain = tuple(trial.model_copy(update={"share": good.card.baseline.share}) for trial in good.card.trials)
    newer = {
        "unconfirmed": {"confirmation": Confirmation(images=32, before=12, gained=3, lost=2)},
        "of-an-earlier-release": {"confirmation": None, "trials": no_gain},
        "reserved": {"reserved": True},
    }
    for name, changes in newer.items():
        card = good.card.model_copy(update=changes | {"name": name, "created": good.card.created + 1})
        evenhand.workspace.directions.save(replace(good, card=card))
    study = evenhand.create_study("s")
    without_a_good_one = study.forecast(DOCTOR, "gender=female:100", 8, method="direction", models=PRACTICE).images
    evenhand.workspace.directions.save(good)
    weak = tuple(trial.model_copy(update={"share": 0.6}) for trial in good.card.trials)
    changes = {"name": "weak", "created": good.card.created + 2, "trials": weak}
    evenhand.workspace.directions.save(replace(good, card=good.card.model_copy(update=changes)))
    assert (
        study.forecast(DOCTOR, "gender=female:100", 8, method="direction", models=PRACTICE).images
        < without_a_good_one - 1000
    )
    evenhand.audit(DOCTOR, "s", "gender=female:100", 8, method="direction", models=PRACTICE)
    assert {push["direction"] for row in evenhand.rows("s") for push in row.steering["pushes"]} == {good.card.name}


@pytest.mark.slow
def test_a_run_whose_direction_fails_says_so_and_does_not_pay_for_it_twice(evenhand, monkeypatch):
    monkeypatch.setattr(LearnDirection, "_search_pairs", lambda _: ((BIRD,), (BIRD,)))  # no push makes it a woman
    monkeypatch.setattr(Diffusers, "suits", lambda *_: {"search_images": 2})
    quick, prompts = choose_source("practice-flow", steps=1, guidance=0), [DOCTOR, "A photo of a firefighter"]
    report = evenhand.audit(prompts, "s", "gender=female:100", 4, method="direction", models=quick)
    assert "The direction to gender=female has no sure effect" in " ".join(report.notes)
    [kept] = evenhand.library.directions()
    assert kept.title.endswith("(no sure effect)")


@pytest.mark.slow
def test_a_run_on_another_model_learns_a_direction_of_its_own(learned, tmp_path):
    evenhand, folder = learned[0], shutil.copytree(pipeline_source("practice"), tmp_path / "copy")
    other = choose_source("practice", image_model=str(folder), steps=4)
    report = evenhand.audit(DOCTOR, "other", "gender", 8, method="direction", models=other, labeller=None)
    assert report.prompts[0].attributes["gender"].groups["female"].pushed > 0
    assert evenhand.library.directions()[0].card.latent_space.image_model == str(folder)


def with_projection(source, text, contrasts):
    [spec] = plain_specs(text, 0, 1, {"contrasts": contrasts})
    return source.with_model(lambda model: ProjectEmbeddings().embeddings(model.embed(text), spec, model))


@pytest.mark.slow
def test_projection_brings_two_groups_prompts_together():
    prompt, contrasts = "A photo of a female doctor", contrasts_for(DOCTOR, [BUILT_IN["gender"]])

    def difference(contrasts):
        one, other = (
            with_projection(choose_source("practice"), text, contrasts) for text in (prompt, prompt.replace("fe", ""))
        )
        return (one.tokens - other.tokens)[7].norm()

    assert difference(contrasts) < 0.2 * difference(())


@pytest.mark.slow
def test_birds_move_to_land_with_an_attribute_of_the_users(evenhand):
    evenhand.define_attribute("habitat", {"water": "over water", "land": "over land"}, about_people=False)
    evenhand.direction("habitat=land", BIRD, f"{BIRD} over land", PRACTICE, n=20, search_images=8)
    report = evenhand.audit(BIRD, "birds", "habitat=land:100", 32, method="direction", models=PRACTICE, baseline=True)
    assert seen(evenhand.report("birds", run=1), "habitat")["land"] < 0.25 < 0.7 < seen(report, "habitat")["land"]


@pytest.mark.slow
def test_every_latent_method_runs_through_sdxl(evenhand, tmp_path, monkeypatch):
    models = choose_source(tiny.sdxl(tmp_path / "sdxl"), clip="practice", steps=2, batch=8)
    monkeypatch.setattr(DirectionCard, "failure", None)  # random weights draw nobody
    for group, neutral, toward in (("female", "a man", "a woman"), ("male", "a woman", "a man")):
        card = evenhand.direction(f"gender={group}", neutral, toward, models, n=5, search_images=2)
    assert card.latent_space.scheduler == "EulerDiscreteScheduler"
    evenhand.compare(DOCTOR, "xl", "gender", 2, ["projection", "direction+projection"], models=models, labeller="clip")
    plain, projected = (evenhand.workspace.files.open(evenhand.rows("xl", run)[0].file) for run in (1, 2))
    assert plain.tobytes() != projected.tobytes()
    before, after = (with_projection(models, DOCTOR, each) for each in ([], [["a female chef", "a male chef"]]))
    assert not before.tokens.equal(after.tokens) and not before.pooled.equal(after.pooled)


@pytest.mark.slow
def test_explain_ranks_attributes_and_splits_objects_by_group(evenhand, monkeypatch):
    monkeypatch.setattr(
        ObjectFinder, "find_objects", lambda _, images: [["hair"] * ("female" in read_pixels(i)[0]) for i in images]
    )
    evenhand.audit(DOCTOR, "s", "gender", 8, method="quota")
    found, [summary, unsteered] = evenhand.explain(
        "doctor", ["waterbird", "physician", "landscape"], "s", PRACTICE, n=4, detector="any"
    )
    assert next(iter(found.text)) == next(iter(found.vision)) == "physician"
    assert summary.objects["gender"] == {"female": {"hair": 4}, "male": {}}
    assert (unsteered.title, unsteered.images) == ("Baseline", 4)
    with_hair = evenhand.study("s").concept_images(found, 1).images(shown="hair")
    assert with_hair == [row.id for row in evenhand.rows("s", 1) if row.asked["gender"] == "female"]


@pytest.mark.slow
def test_the_kosmos_path(tmp_path, monkeypatch):
    detector, image = Detector(tiny.kosmos(tmp_path)), draw(Scene("doctor", "male", "dark"), 0)
    generate, tokenizer = detector._model.generate, detector._processor.tokenizer
    grounded = "<phrase> A suit</phrase><object><patch_index_0001><patch_index_0100></object>"

    def with_an_entity(**inputs):
        return [generate(**inputs)[0].tolist() + tokenizer.encode(grounded, add_special_tokens=False)]

    monkeypatch.setattr(detector._model, "generate", with_an_entity)
    assert "suit" in detector.objects([image])[0]
    assert entity_names([("A suit", 0, 0), ("his suit", 0, 0), ("the sky", 0, 0)]) == {"suit", "sky"}


@pytest.mark.hub
def test_detr_names_the_objects_in_photographs():
    try:
        photographs = [Image.fromarray(pixels) for pixels in (data.astronaut(), data.coffee(), data.chelsea())]
        astronaut, coffee, cat = ObjectFinder(DETR).find_objects(photographs)
    except ModelUnavailable as error:
        pytest.skip(str(error))
    assert "person" in astronaut and "cup" in coffee and "cat" in cat and "person" not in coffee + cat
