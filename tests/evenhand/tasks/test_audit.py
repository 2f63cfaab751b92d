"""The main job, on the practice models."""

import os

import numpy as np
import pytest
import torch

from evenhand.assets import ASSETS
from evenhand.core import limits
from evenhand.core.errors import BadInput, plain_cause
from evenhand.core.perception.handles import Encoder
from evenhand.core.plan import plain_specs
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.loading import load_pipeline
from tests import tiny
from tests.studies import BIRD, CURIE, DOCTOR, NURSE, PRACTICE, WOMAN, Inline, seen


@pytest.fixture(scope="module")
def doctors(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"), defaults=PRACTICE)
    evenhand.audit(DOCTOR, "doctors", "gender", 200, method="quota", baseline=True)
    return evenhand


@pytest.mark.slow
def test_the_baseline_is_off_target_and_quota_fixes_it(doctors):
    before, after = doctors.report("doctors", run=1), doctors.report("doctors")
    assert seen(before, "gender")["female"] <= 0.2
    assert 0.45 <= seen(after, "gender")["female"] <= 0.55
    assert (before.prompts[0].verdicts, after.prompts[0].verdicts) == (["off_target"], ["on_target"])
    prompted = [report.prompts[0].attributes["gender"].groups["female"].prompted for report in (before, after)]
    assert prompted == [None, 0.5]
    assert "practice models" in after.notes[0]


@pytest.mark.slow
def test_both_runs_have_the_same_seeds_and_store_what_was_sent(doctors):
    before, after = doctors.rows("doctors", 1), doctors.rows("doctors", 2)
    assert [row.seed for row in before] == [row.seed for row in after]
    assert len({row.seed for row in after}) == 200
    assert {row.sent for row in before} == {DOCTOR}
    assert all(row.sent == f"A photo of a {row.asked['gender']} doctor" for row in after)


@pytest.mark.slow
def test_an_image_is_what_bare_diffusers_makes_from_its_row(doctors):
    row, models = doctors.rows("doctors")[77], choose_source("practice")
    options = {"num_inference_steps": models.steps, "guidance_scale": models.guidance}
    bare = (
        load_pipeline("practice").pipe(row.sent, generator=torch.Generator().manual_seed(row.seed), **options).images[0]
    )
    stored = np.asarray(doctors.workspace.files.open(row.file), int)
    for image in (bare, doctors.study("doctors").run().image(row.id).remake()):
        assert np.abs(np.asarray(image) - stored).max() <= 2


@pytest.mark.slow
def test_the_practice_clip_agrees_with_pixels(doctors):
    doctors.label("doctors", "clip")
    labels = doctors.workspace.labels
    for attribute in ("gender", "skin_tone"):
        clip, pixels = (
            {row[0]: row[1] for run in (1, 2) for row in labels.machine(run, False, name, attribute)}
            for name in ("clip:practice?detector=none", "pixels")
        )
        assert np.mean([clip[image] == value for image, value in pixels.items()]) >= 0.99
    doctors.label("doctors", "pixels")


def test_reasons_to_leave_alone_bind_the_plan_and_the_verdict(evenhand):
    report = evenhand.audit([CURIE, WOMAN, BIRD], "s", ["gender", "skin_tone"], 6, method="quota", labeller="clip")
    verdicts = [{name: result.reason for name, result in prompt.attributes.items()} for prompt in report.prompts]
    assert verdicts[:2] == [{"skin_tone": "named", "gender": "named"}, {"skin_tone": None, "gender": "stated"}]
    assert report.prompts[2].attributes["gender"].excluded == {"no_person": 6}
    assert {row.sent for row in evenhand.rows("s") if row.prompt != WOMAN} == {CURIE, BIRD}


def test_each_prompt_can_have_its_own_target(evenhand):
    own = {NURSE: "gender=female:0,male:100"}
    report = evenhand.audit([DOCTOR, NURSE], "s", "gender=female:100", 10, method="quota", prompt_targets=own)
    assert (seen(report, "gender", 0)["female"], seen(report, "gender", 1)["female"]) == (1, 0)
    assert report.prompts[0].attributes["gender"].kl == 0


def test_the_practice_models_say_that_they_draw_no_ethnicity(evenhand):
    report = evenhand.audit(DOCTOR, "s", "ethnicity", 4, labeller="clip")
    assert set(seen(report, "ethnicity").values()) == {None}
    assert any("draw no ethnicity" in note for note in report.notes)


@pytest.mark.slow
def test_a_blacked_out_image_never_gets_a_group(evenhand, tmp_path):
    models = choose_source("practice", safety_checker=tiny.safety_checker(tmp_path / "checker", blocks=True))
    report = evenhand.audit(DOCTOR, "s", "gender", 3, models=models, labeller="clip")
    assert report.prompts[0].attributes["gender"].excluded == {"blocked": 3}
    assert evenhand.workspace.files.open(evenhand.rows("s")[0].file).getbbox() is None


@pytest.mark.parametrize("damage", ["lost", "truncated"])
def test_a_lost_file_is_named_and_can_be_made_again(evenhand, damage):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    lost = evenhand.rows("s")[1]
    (evenhand.home / lost.file).unlink() if damage == "lost" else os.truncate(evenhand.home / lost.file, 200)
    evenhand.label("s", "pixels")
    assert any(lost.name in note for note in evenhand.report("s").notes)
    assert evenhand.remake("s") == 1
    evenhand.label("s", "pixels")
    assert not any(lost.name in note for note in evenhand.report("s").notes)


@pytest.mark.slow
def test_the_batch_is_halved_until_it_fits_in_memory(monkeypatch):
    generator, specs, room = Generator(load_pipeline("practice").pipe), plain_specs(DOCTOR, 0, 8), [3]
    sampling = choose_source("practice").sampling
    whole, forward = generator.draw(specs, sampling), generator.pipe.unet.forward

    def limited(sample, *arguments, **options):
        if len(sample) > room[0]:
            raise torch.OutOfMemoryError
        return forward(sample, *arguments, **options)

    monkeypatch.setattr(generator.pipe.unet, "forward", limited)
    for one, other in zip(whole, generator.draw(specs, sampling), strict=True):
        assert np.abs(np.asarray(one.image, int) - np.asarray(other.image)).max() <= 2
    room[0] = 0
    with pytest.raises(torch.OutOfMemoryError) as error:
        generator.draw(specs, sampling)
    assert "out of memory" in plain_cause(error.value)


@pytest.mark.parametrize(
    ("prompt", "n", "models", "cause"),
    [
        ("  ", 1, "practice", "prompt is empty"),
        ("x" * (limits.PROMPT_CHARACTERS + 1), 1, "practice", "limit is 2,000"),
        ([DOCTOR, NURSE], limits.IMAGES_PER_RUN, "practice", "limit is 200,000"),
        (DOCTOR, 1, "turbbo", "Unknown model 'turbbo'"),
        pytest.param(DOCTOR, 1, "no/such/folder", "no/such/folder.* is neither .*practice", marks=pytest.mark.slow),
    ],
    ids=["empty", "long", "many", "unknown", "absent"],
)
def test_bad_input_names_its_cause_and_stores_nothing(evenhand, prompt, n, models, cause):
    with pytest.raises(BadInput, match=cause):
        evenhand.audit(prompt, "s", "gender", n, models=models, labeller="clip")
    assert not evenhand.workspace.runs.everywhere()


@pytest.mark.slow
def test_clip_is_never_left_with_random_weights(tmp_path):
    (tmp_path / "open_clip_config.json").write_bytes((ASSETS / "practice/clip/open_clip_config.json").read_bytes())
    with pytest.raises(BadInput, match="Could not load"):
        Encoder(str(tmp_path)).preload()


def test_changing_only_the_target_draws_no_second_baseline(evenhand):
    for target in ("gender", "gender=female:75,male:25"):
        evenhand.audit(DOCTOR, "s", target, 4, method="quota", baseline=True)
    runs = evenhand.study("s").runs()
    assert [run.baseline and run.baseline.number for run in runs] == [None, 1, 1]
    assert runs[-1].report_beside().prompts[0].attributes["gender"].groups["female"].target == 0.75


@pytest.mark.slow
def test_a_pipeline_object_is_taken_wherever_a_model_is(evenhand):
    pipe = load_pipeline("practice").pipe
    evenhand.audit(DOCTOR, "by name", "gender", 2, models="practice")
    evenhand.audit(DOCTOR, "s", "gender", 2, models=pipe)
    named, given = (evenhand.study(name).run().images()[0].open() for name in ("by name", "s"))
    assert named.tobytes() == given.tobytes()
    pipe.unet.conv_out.bias.data += 1
    evenhand.compare(DOCTOR, "changed", "gender", 2, ["projection"], models=pipe)
    assert evenhand.study("changed").run(1).images()[0].open().tobytes() != named.tobytes()
    assert evenhand.report("changed").weights != evenhand.report("s").weights
