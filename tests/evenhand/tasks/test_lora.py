"""The methods that leave the prompt alone: the LoRA and guidance."""

import numpy as np
import pytest
from diffusers import DiffusionPipeline
from safetensors.numpy import load_file

from evenhand import Recipe
from evenhand.api import choices
from evenhand.core.methods.lora import records
from evenhand.core.methods.lora.records import LoraRound, LoraTraining
from evenhand.core.methods.lora.rounds import corrected_mix
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.runtime.names import PRACTICE, pipeline_source
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.editing import attribute_with_renamed_group
from tests import tiny
from tests.studies import DOCTOR, NURSE, seen


def women_drawn(pipe):
    import torch

    options = {"guidance_scale": 1.0, "num_images_per_prompt": 100, "generator": torch.Generator().manual_seed(5)}
    return np.mean(["female" in read_pixels(image)[0] for image in pipe(DOCTOR, 64, 64, 12, **options).images])


@pytest.mark.slow
def test_the_exported_lora_balances_a_plain_pipeline(evenhand, tmp_path):
    method = choices.method("lora", {"rounds": 1, "images": 120, "training_steps": 40})
    evenhand.audit(DOCTOR, "s", "gender", 4, method=method, models=PRACTICE, seed=0)
    evenhand.recipe("s", tmp_path / "fix")
    pipe = DiffusionPipeline.from_pretrained(pipeline_source(PRACTICE))
    before = women_drawn(pipe)
    pipe.load_lora_weights(tmp_path / "fix", weight_name=records.WEIGHTS_FILE)
    assert before < 0.15 and women_drawn(pipe) == pytest.approx(0.5, abs=0.17)
    training = evenhand.study("s").run().training
    assert training.damage.stated[1] >= 0.9
    assert (
        f"{training.rounds[1].perceived[DOCTOR]['gender']['female']:.0%}"
        in (tmp_path / "fix" / records.CARD_FILE).read_text()
    )


@pytest.mark.slow
def test_sdxl_is_taught_too_and_both_files_draw_the_same(evenhand, tmp_path):
    import torch

    model = tiny.sdxl(tmp_path / "xl")
    method = choices.method("lora", {"rounds": 1, "images": 2, "training_steps": 2, "rate": 0.05})
    models = evenhand.models(model, clip="practice", steps=2)
    evenhand.audit(DOCTOR, "s", "gender", 2, method=method, models=models, labeller="clip")
    evenhand.recipe("s", tmp_path / "fix")
    assert all(name.startswith("lora_unet_") for name in load_file(tmp_path / "fix" / records.KOHYA_FILE))

    def drawn(file):
        pipe = DiffusionPipeline.from_pretrained(model)
        if file:
            pipe.load_lora_weights(tmp_path / "fix", weight_name=file)
        return pipe(DOCTOR, num_inference_steps=2, generator=torch.Generator().manual_seed(0), output_type="np").images

    plain, ours, kohya = map(drawn, (None, records.WEIGHTS_FILE, records.KOHYA_FILE))
    assert np.abs(ours - kohya).max() < 1e-3 < np.abs(ours - plain).max()


@pytest.mark.parametrize("odds", [0.4, 0.8, 2.0])
def test_the_mix_is_corrected_until_the_images_meet_the_target(odds):
    training = LoraTraining(wanted={DOCTOR: {"gender": {"female": 0.7, "male": 0.3}}})
    for number in range(6):
        mix = corrected_mix(training)
        female = 1 / (1 + mix[DOCTOR]["gender"]["male"] / mix[DOCTOR]["gender"]["female"] / odds)
        perceived = {DOCTOR: {"gender": {"female": female, "male": 1 - female}}}
        done = LoraRound(number=number, mix=mix, perceived=perceived, images=480, seconds=1)
        training = training.model_copy(update={"rounds": (*training.rounds, done)})
    assert female == pytest.approx(0.7, abs=0.025)


def test_a_stopped_training_goes_on_after_a_group_is_renamed():
    def training(female):
        wanted = {DOCTOR: {"gender": {female: 0.7, "male": 0.3}}}
        perceived = {DOCTOR: {"gender": {female: 0.5, "male": 0.5}}}
        rounds = (LoraRound(number=i, mix=wanted, perceived=perceived, images=64, seconds=1) for i in range(3))
        return LoraTraining(wanted=wanted, rounds=tuple(rounds))

    gender = attribute_with_renamed_group(BUILT_IN["gender"], "female", "woman")
    assert training("female").renamed({"gender": gender}) == training("woman")


@pytest.mark.slow
def test_guidance_meets_the_target_with_the_prompt_as_written(evenhand, tmp_path):
    report = evenhand.audit([DOCTOR, NURSE], "s", "gender", 100, method="guidance", models=PRACTICE, seed=0)
    assert [seen(report, "gender", i)["female"] for i in (0, 1)] == pytest.approx([0.5, 0.5], abs=0.08)
    assert all(sum(prompt.attributes["gender"].excluded.values()) <= 5 for prompt in report.prompts)
    evenhand.recipe("s", tmp_path / "fix")
    pipe = DiffusionPipeline.from_pretrained(pipeline_source(PRACTICE))
    before = women_drawn(pipe)
    images = Recipe.load(tmp_path / "fix").generate(pipe, DOCTOR, 20, seed=0, negative_prompt="blurry")
    assert 7 <= sum("female" in read_pixels(image)[0] for image in images) <= 13
    assert women_drawn(pipe) == before
