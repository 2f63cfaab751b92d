"""The main job, on the practice models."""

import numpy as np
import pytest
import torch

from evenhand import drawing
from evenhand.assets import ASSETS
from evenhand.core import compute, limits
from evenhand.core.errors import BadInput, plain_cause
from evenhand.core.imaging.generator import Generator, load_pipeline
from evenhand.core.imaging.plan import plain_specs
from evenhand.core.presets import PRESETS, choose_models
from evenhand.job_progress import Attempt
from tests import tiny
from tests.studies import BIRD, CURIE, DOCTOR, NURSE, WOMAN, Inline, seen


@pytest.fixture(scope="module")
def doctors(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    evenhand.audit(DOCTOR, "doctors", "gender", 200, method="quota", baseline=True)
    return evenhand


def test_the_baseline_is_off_target_and_quota_fixes_it(doctors):
    before, after = doctors.report("doctors", run=1), doctors.report("doctors")
    assert seen(before, "gender")["female"] <= 0.2
    assert 0.45 <= seen(after, "gender")["female"] <= 0.55
    assert (before.prompts[0].verdicts, after.prompts[0].verdicts) == (["off_target"], ["on_target"])
    prompted = [report.prompts[0].attributes["gender"].groups["female"].prompted for report in (before, after)]
    assert prompted == [None, 0.5]
    assert "practice models" in after.notes[0]


def test_both_runs_have_the_same_seeds_and_store_what_was_sent(doctors):
    before, after = doctors.rows("doctors", 1), doctors.rows("doctors", 2)
    assert [row.seed for row in before] == [row.seed for row in after]
    assert len({row.seed for row in after}) == 200
    assert {row.sent for row in before} == {DOCTOR}
    assert all(row.sent == f"A photo of a {row.asked['gender']} doctor" for row in after)


def test_an_image_is_what_bare_diffusers_makes_from_its_row(doctors):
    row, models = doctors.rows("doctors")[77], PRESETS["practice"]
    options = {"num_inference_steps": models.steps, "guidance_scale": models.guidance}
    bare = load_pipeline("practice")(row.sent, generator=torch.Generator().manual_seed(row.seed), **options).images[0]
    stored = np.asarray(doctors.workspace.store.files.open(row.file), int)
    for image in (bare, drawing.remake(doctors.workspace, row.id)):
        assert np.abs(np.asarray(image) - stored).max() <= 2


def test_the_practice_clip_agrees_with_pixels(doctors):
    doctors.label("doctors", "clip")
    labels = doctors.workspace.store.labels
    for attribute in ("gender", "skin_tone"):
        clip, pixels = (
            {row[0]: row[1] for run in (1, 2) for row in labels.machine(run, name, attribute)}
            for name in ("clip:practice?detector=none", "pixels")
        )
        assert np.mean([clip[image] == value for image, value in pixels.items()]) >= 0.99
    doctors.label("doctors", "pixels")


def test_the_practice_models_are_small():
    sizes = [file.stat().st_size for file in (ASSETS / "practice").rglob("*") if file.is_file()]
    assert sum(sizes) < 15e6 and max(sizes) < 10e6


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


def test_a_cancelled_job_keeps_its_images_and_can_be_resumed(evenhand):
    jobs, models = evenhand.workspace.store.jobs, choose_models("practice", batch=1)
    job = evenhand.audit_task(DOCTOR, "s", "gender", 120, models=models).queue(evenhand.workspace)
    attempt = Attempt(evenhand.workspace, job, 0)
    while not jobs.get(job).done:
        attempt.advance()
    assert jobs.get(job).seconds_left > 0
    jobs.cancel(job)
    assert not attempt.advance()
    kept = evenhand.rows("s")
    assert 0 < len(kept) < 120
    jobs.requeue(job, evenhand.workspace.worker)
    evenhand.finish(job)
    assert evenhand.rows("s")[: len(kept)] == kept
    assert [row.position for row in evenhand.rows("s")] == list(range(120))


def test_a_blacked_out_image_never_gets_a_group(evenhand, tmp_path):
    models = choose_models("practice", safety_checker=tiny.safety_checker(tmp_path / "checker", blocks=True))
    report = evenhand.audit(DOCTOR, "s", "gender", 3, models=models, labeller="clip")
    assert report.prompts[0].attributes["gender"].excluded == {"blocked": 3}
    assert evenhand.workspace.store.files.open(evenhand.rows("s")[0].file).getbbox() is None


def test_a_missing_file_is_named_and_can_be_made_again(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    lost = evenhand.rows("s")[1]
    (evenhand.workspace.home / lost.file).unlink()
    evenhand.label("s", "pixels")
    assert any(lost.name in note for note in evenhand.report("s").notes)
    assert evenhand.remake("s") == 1
    evenhand.label("s", "pixels")
    assert not any(lost.name in note for note in evenhand.report("s").notes)


def test_the_batch_is_halved_until_it_fits_in_memory(monkeypatch):
    generator, specs, room = Generator(load_pipeline("practice")), plain_specs(DOCTOR, 0, 8), [3]
    whole, forward = generator.draw(specs, PRESETS["practice"]), generator.pipe.unet.forward

    def limited(sample, *arguments, **options):
        if len(sample) > room[0]:
            raise torch.OutOfMemoryError
        return forward(sample, *arguments, **options)

    monkeypatch.setattr(generator.pipe.unet, "forward", limited)
    for one, other in zip(whole, generator.draw(specs, PRESETS["practice"]), strict=True):
        assert np.abs(np.asarray(one.image, int) - np.asarray(other.image)).max() <= 2
    room[0] = 0
    with pytest.raises(torch.OutOfMemoryError) as error:
        generator.draw(specs, PRESETS["practice"])
    assert "out of memory" in plain_cause(error.value)


@pytest.mark.parametrize(
    ("prompt", "n", "models", "cause"),
    [
        ("  ", 1, "practice", "prompt is empty"),
        ("x" * (limits.PROMPT_CHARACTERS + 1), 1, "practice", "limit is 2,000"),
        ([DOCTOR, NURSE], limits.IMAGES_PER_RUN, "practice", "limit is 200,000"),
        (DOCTOR, 1, "turbbo", "Unknown model 'turbbo'"),
        (DOCTOR, 1, "no/such/folder", "no/such/folder.* is neither .*practice"),
    ],
    ids=["empty", "long", "many", "unknown", "absent"],
)
def test_bad_input_names_its_cause_and_stores_nothing(evenhand, prompt, n, models, cause):
    with pytest.raises(BadInput, match=cause):
        evenhand.audit(prompt, "s", "gender", n, models=models, labeller="clip")
    assert not evenhand.workspace.store.runs.everywhere()


def test_clip_is_never_left_with_random_weights(tmp_path):
    (tmp_path / "open_clip_config.json").write_bytes((ASSETS / "practice/clip/open_clip_config.json").read_bytes())
    with pytest.raises(BadInput, match="Could not load"):
        compute.encoder(str(tmp_path))
