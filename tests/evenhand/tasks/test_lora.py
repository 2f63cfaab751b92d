"""The methods that leave the prompt alone: the LoRA and guidance."""

import numpy as np
import pytest
from diffusers import DiffusionPipeline

from evenhand import Recipe
from evenhand.api import Evenhand, choices
from evenhand.core.methods.lora import records
from evenhand.core.methods.lora.records import LoraRound, LoraTraining
from evenhand.core.methods.lora.rounds import corrected_mix
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.runtime.names import PRACTICE, PRACTICE_FLOW, pipeline_source
from evenhand.core.sources.diffusers import lora_training, training_memory
from evenhand.core.sources.diffusers.source import Diffusers
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.editing import attribute_with_renamed_group
from evenhand.tasks import weak_spots
from tests.studies import DOCTOR, NURSE, seen


def women_drawn(pipe):
    import torch

    options = {"guidance_scale": 1.0, "num_images_per_prompt": 100, "generator": torch.Generator().manual_seed(5)}
    return np.mean(["female" in read_pixels(image)[0] for image in pipe(DOCTOR, 64, 64, 12, **options).images])


@pytest.mark.slow
def test_the_exported_lora_balances_a_plain_pipeline(evenhand, tmp_path):
    method = choices.method("lora", {"rounds": 1, "images": 120, "training_steps": 120})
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
def test_it_trains_the_steps_asked_for_and_its_card_lists_the_prompts_of_weak_spots(evenhand, tmp_path, monkeypatch):
    steps, train, judge = [], Diffusers.train_lora, weak_spots.judge_suspects
    monkeypatch.setattr(Diffusers, "train_lora", lambda *given: steps.extend(given[-1]) or train(*given))
    confirmed = lambda *given: [spot.model_copy(update={"confirmed": True}) for spot in judge(*given)]  # noqa: E731
    monkeypatch.setattr(weak_spots, "judge_suspects", confirmed)
    evenhand.audit(DOCTOR, "s", "gender", 2, method="lora:rounds=2,images=2,training_steps=2", models=PRACTICE_FLOW)
    assert len(steps) == 4
    run = evenhand.study("s").run()
    prompts = run.search(200).wait().prompts
    run.recipe(tmp_path / "fix")
    listed = (tmp_path / "fix" / records.CARD_FILE).read_text().partition("## Known weak spots")[2]
    assert prompts and all(f"“{prompt}”" in listed for prompt in prompts)


@pytest.mark.parametrize(
    ("model", "device", "gigabytes", "says"),
    [
        ("sdxl", "cuda", 12, "about 7.0 GB of the GPU's 12.0 GB, so it fits."),
        ("flux", "cuda", 24, "only one layer at a time"),
        ("flux", "cuda", 3, "will not fit"),
        ("flux", "cpu", 32, "of the computer's 32.0 GB, so it will not fit"),
        ("someone/not-yet-downloaded", "cuda", 24, "tried once the model has loaded"),
    ],
)
def test_the_forecast_says_whether_training_fits(evenhand, monkeypatch, model, device, gigabytes, says):
    monkeypatch.setattr(training_memory, "likely_device", lambda: device)
    monkeypatch.setattr(training_memory, "likely_gigabytes", lambda: gigabytes)
    study, request = evenhand.create_study("s"), {"models": model, "labeller": "clip"}
    assert says in str(study.forecast(DOCTOR, "gender", 4, method="lora", **request))
    assert says in str(study.forecast(DOCTOR, "gender", 4, methods=["quota", "lora"], **request))
    assert not study.forecast(DOCTOR, "gender", 4, method="quota", **request).training


@pytest.mark.slow
@pytest.mark.parametrize("short_of", ["all memory", "free memory", "memory in a trial step"])
def test_training_that_does_not_fit_is_refused_before_any_image(command, tmp_path, monkeypatch, short_of):
    def run_out(*_):
        raise MemoryError

    patches = {
        "all memory": (training_memory, "likely_gigabytes", lambda: 0.001),
        "free memory": (lora_training, "free_gigabytes_on", lambda _: 0.0),
        "memory in a trial step": (lora_training, "add_gradients", run_out),
    }
    monkeypatch.setattr(*patches[short_of])
    monkeypatch.setattr(Diffusers, "draw_with_latents", lambda *_: pytest.fail("It drew an image."))
    (tmp_path / "prompts.txt").write_text(DOCTOR)
    for job in ("audit --method lora --baseline", "compare --method quota --method lora"):
        options = f"{job} prompts.txt --study s --target gender -n 4 --models {PRACTICE_FLOW}"
        said = " ".join(command(*options.split(), status=2).split())
        assert "Training needs" in said and "not fit" in said


def test_it_is_not_offered_in_one_step():
    in_steps = [Evenhand.models(PRACTICE_FLOW, steps=steps, guidance=0) for steps in (1, 2)]
    one, two = map(choices.method("lora").cannot_run_on, in_steps)
    assert "a blend of the groups" in one and two is None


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
