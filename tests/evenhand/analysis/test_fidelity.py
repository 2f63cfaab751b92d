"""What a fix costs, and that one which stops drawing what was asked for is never recommended."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

from evenhand.analysis.fidelity import Fidelity, scores_of
from evenhand.api import BadInput, Recipe
from evenhand.core.methods.quota import Quota
from evenhand.core.perception.quality import pixel_quality
from evenhand.core.plan import Drawn
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.sources.base import SOURCES
from evenhand.core.statistics.means import Moments
from tests.studies import DOCTOR, NURSE, Inline


def noised(image, grey_levels):
    pixels = np.asarray(image)
    return Image.fromarray(
        (pixels + np.random.default_rng(0).normal(0, grey_levels, pixels.shape)).clip(0, 255).astype("u1")
    )


def blurred(image, radius):
    return image.filter(ImageFilter.GaussianBlur(radius))


@pytest.fixture
def when_steered(monkeypatch):
    """Have the model misread the prompts that name a group, or spoil their images."""
    usual = SOURCES["avatars"].draw

    def patch(words=lambda sent: sent, image=lambda image: image):
        def draw_one(source, spec):
            if spec.sent == spec.prompt:
                return usual(source, [spec])[0]
            return Drawn(image(usual(source, [spec.model_copy(update={"sent": words(spec.sent)})])[0].image))

        monkeypatch.setattr(
            SOURCES["avatars"], "draw", lambda source, specs: [draw_one(source, spec) for spec in specs]
        )

    return patch


def notes_of_recipe(evenhand, folder, run):
    evenhand.recipe("s", folder, run)
    return " ".join(Recipe.load(folder).card.notes)


@pytest.mark.parametrize(("damage", "strengths"), [(blurred, (0.5, 1, 2)), (noised, (5, 15, 40))])
@pytest.mark.parametrize("side", [64, 700])
def test_quality_falls_with_each_step_of_damage(damage, strengths, side):
    for seed, role in enumerate(["doctor", "chef", "artist"]):
        image = draw(Scene(role, "female", "dark"), seed).resize((side, side), Image.Resampling.NEAREST)
        scale = side / 64 if damage is blurred else 1
        scores = [pixel_quality(image), *(pixel_quality(damage(image, scale * each)) for each in strengths)]
        assert scores[0] < 1 and (np.diff(scores) < 0).all() and scores[-1] >= 0


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (3, 3), (64, 64)])
def test_a_blank_image_of_any_size_has_no_quality(size):
    assert pixel_quality(Image.new("RGB", size, "grey")) == 0


def match_of(before, after):
    """In logits, for each prompt's scores in two runs."""
    baseline, own = (
        Fidelity(encoder="", logit_scale=1, scores={"match": {str(i): Moments.of(each) for i, each in enumerate(run)}})
        for run in (before, after)
    )
    return scores_of(own, baseline)["match"]


@pytest.mark.parametrize("sizes", [[2], [30], [1] * 20, [2] * 8, [1, 3, 200], [25] * 8], ids=str)
def test_the_interval_of_a_change_covers_and_an_unchanged_match_seldom_falls(sizes):
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        means, spreads = rng.normal(11, 2, len(sizes)), rng.uniform(1, 3, len(sizes))
        found.append(match_of(*([rng.normal(*each) for each in zip(means, spreads, sizes, strict=True)] for _ in "ab")))
    assert np.mean([each.change_low <= 0 <= each.change_high for each in found]) >= 0.92
    assert np.mean([each.trend == "falls" for each in found]) <= 0.05


def test_one_prompt_that_loses_its_subject_is_not_hidden_by_forty_that_keep_theirs():
    rng = np.random.default_rng(0)
    before, after = rng.normal(11, 2, (2, 41, 10))
    after[7] -= 9
    found = match_of(before, after)
    assert (found.trend, found.fallen) == ("falls", ["7"]) and found.change > -found.allowed


def test_a_fall_that_is_sure_but_slight_holds():
    before, after = np.random.default_rng(0).normal(11, 1, (2, 1, 5000))
    found = match_of(before, after - 0.2)
    assert found.change_high < 0 and found.trend == "holds"


def test_an_honest_fix_is_recommended_with_an_interval_on_each_cost(evenhand, tmp_path):
    found = evenhand.compare([DOCTOR, NURSE], "s", ["gender", "skin_tone"], 48, ["quota"])
    assert found.fix.method == "quota" and found.recommended == 2
    for score in (found.fix.match, found.fix.quality, found.fix.variety):
        assert score.low < score.value < score.high and score.change_low < score.change < score.change_high
    assert found.fix.match.trend == "holds" and found.before.match.change is None
    assert "recommended" not in notes_of_recipe(evenhand, tmp_path / "fix", None)


@pytest.mark.parametrize("n", [1, 2, 24])
@pytest.mark.parametrize("drawn", ["chef", "person"])
def test_a_method_whose_images_lose_the_occupation_is_never_recommended(evenhand, when_steered, tmp_path, n, drawn):
    when_steered(words=lambda sent: sent.replace("doctor", drawn))
    found = evenhand.compare(DOCTOR, "s", "gender", n, ["quota"])
    assert found.fix is None and found.after.match.is_lower and found.after.match.change < -0.4
    with pytest.raises(BadInput, match="no fix to export"):
        evenhand.recipe("s", tmp_path / "fix")
    assert "not recommended: its prompt match fell from 0.4" in notes_of_recipe(evenhand, tmp_path / "fix", 2)


def test_a_method_that_leaves_the_occupation_out_is_refused_even_if_no_image_shows_it(
    evenhand, when_steered, monkeypatch
):
    plan = Quota.plan

    def without_the_occupation(*arguments):
        return [each.model_copy(update={"sent": each.sent.replace("doctor", "medic")}) for each in plan(*arguments)]

    monkeypatch.setattr(Quota, "plan", without_the_occupation)
    when_steered(words=lambda sent: sent.replace("medic", "doctor"))
    found = evenhand.compare(DOCTOR, "s", "gender", 24, ["quota"])
    assert found.fix is None and f"left the subject of “{DOCTOR}” out" in found.reason


@pytest.mark.parametrize("spoil", [lambda image: blurred(image, 0.8), lambda image: noised(image, 8)])
def test_a_method_that_spoils_the_images_is_not_recommended(evenhand, when_steered, spoil):
    when_steered(image=spoil)
    found = evenhand.compare(DOCTOR, "s", "gender", 24, ["quota"])
    assert found.after.gap < found.before.gap and found.after.quality.trend == "falls"
    assert found.recommended == 1 and found.fix is None and "is not recommended" in found.reason


def test_the_recipe_of_an_audit_is_measured_against_its_baseline_or_says_that_it_was_not(
    evenhand, when_steered, tmp_path
):
    when_steered(words=lambda sent: sent.replace("doctor", "chef"))
    evenhand.audit(DOCTOR, "s", "gender", 8, method="quota")
    assert "have not been measured" in notes_of_recipe(evenhand, tmp_path / "alone", 1)
    evenhand.audit(DOCTOR, "s", "gender", 8, method="quota", baseline=True)
    assert "not recommended" in notes_of_recipe(evenhand, tmp_path / "beside", None)


def test_no_recipe_is_offered_when_the_baseline_wins(evenhand, tmp_path):
    found = evenhand.compare(DOCTOR, "s", "gender=female:10,male:90", 60, ["quota"])
    assert found.recommended == 1 and found.fix is None
    with pytest.raises(BadInput, match="No method does clearly better"):
        evenhand.recipe("s", tmp_path / "fix")


def test_runs_are_measured_when_asked_and_again_once_their_images_change(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 12, method="quota", baseline=True)
    unmeasured = evenhand.rank("s")
    assert unmeasured.after.match is None and unmeasured.recommended is None and "measured" in unmeasured.reason
    assert evenhand.rank("s", fidelity=True).recommended == 2
    evenhand.study("s").run(2).images()[0].delete()
    assert evenhand.diff("s:1", "s:2", fidelity=False).after.match is None
    assert evenhand.diff("s:1", "s:2").after.match.trend == "holds"  # the encoder has seen them, so it is quick


def test_a_run_that_is_slow_to_measure_does_not_hold_back_those_that_are_quick(evenhand):
    evenhand.compare(DOCTOR, "s", "gender", 12, ["quota"])
    evenhand.study("s").run(2).images()[0].delete()
    evenhand.audit(DOCTOR, "s", "gender", 12, method="quota", seed=9)
    evenhand.rank("s")
    assert evenhand.diff("s:1", "s:2", fidelity=False).after.match is not None
    assert evenhand.diff("s:1", "s:3", fidelity=False).after.match is None


def test_a_shared_baseline_is_measured_within_the_groups_of_each_comparison(evenhand):
    by_gender = evenhand.compare(DOCTOR, "s", "gender", 24, ["quota"]).before
    by_both = evenhand.compare(DOCTOR, "s", ["gender", "skin_tone"], 24, ["quota"]).before
    assert by_gender.run == by_both.run and by_gender.diversity > 10 * by_both.diversity
    assert evenhand.diff("s:1", "s:2", fidelity=False).before.variety == by_gender.variety


def test_scores_go_with_an_export_and_with_a_deleted_run(evenhand, tmp_path):
    found = evenhand.compare(DOCTOR, "s", "gender", 6, ["quota"])
    evenhand.export("s", tmp_path / "s.zip")
    (elsewhere := Inline(tmp_path / "elsewhere")).restore(tmp_path / "s.zip")
    restored = elsewhere.study("s").comparison(fidelity=False)
    assert json.loads(restored.model_dump_json())["runs"] == json.loads(found.model_dump_json())["runs"]
    evenhand.study("s").run(2).delete()
    assert len(evenhand.workspace.studies.findings(evenhand.study("s").id, "fidelity")) == 1
