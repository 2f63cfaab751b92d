"""How a model that is no preset is sampled: distilled models, LoRAs, and single files that predict v."""

import shutil

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline, EulerDiscreteScheduler, LCMScheduler, PNDMScheduler
from safetensors.torch import load_file, save_file

from benchmarks.rehearsal.original_layout import save_single_file
from evenhand.api import BadInput, Recipe
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.base import SOURCES, choose_source
from evenhand.core.sources.diffusers.distilled import suggested_by_loras, suggested_by_model
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.inspection import predicts_noise
from evenhand.core.sources.diffusers.schedulers import scheduler_for
from evenhand.ui.dialogs.model import ask_for_model
from evenhand.ui.screens import generate
from tests import tiny
from tests.studies import DOCTOR
from tests.ui.headless import Headless

pytestmark = pytest.mark.slow
PRACTICE_FOLDER = pipeline_source("practice")


def first_image(source):
    return np.asarray(source.draw(plain_specs(DOCTOR, 0, 1))[0].image, int)


def chosen(settings):
    return settings and (settings.steps, settings.guidance, settings.scheduler)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("stabilityai/sdxl-turbo", (4, 0, "euler-trailing")),
        ("sd_xl_turbo_1.0_fp16.safetensors", (4, 0, "euler-trailing")),
        ("black-forest-labs/FLUX.1-schnell", (4, 0, "own")),
        ("z_image_turbo_bf16.safetensors", (8, 0, "own")),
        ("/models/dreamshaperXL_lightningDPMSDE.safetensors", (4, 0, "euler-trailing")),
        ("realisticVisionV60B1_v51HyperVAE.safetensors", (4, 0, "ddim-trailing")),
        ("Efficient-Large-Model/Sana_Sprint_1.6B_1024px_diffusers", (2, 4.5, "own")),
        ("black-forest-labs/FLUX.2-klein-4B", (4, 1, "own")),
        ("black-forest-labs/FLUX.2-klein-base-4B", None),
        ("someone/hyperrealism", None),
        ("someone/hyper-realism", None),
        ("turbo/ordinary", None),
    ],
)
def test_a_checkpoints_name_suggests_its_settings(name, settings):
    assert chosen(suggested_by_model(name)) == settings


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("latent-consistency/lcm-lora-sdv1-5", (4, 1, "lcm")),
        ("h1t/TCD-SDXL-LoRA", (4, 1, "tcd")),
        ("sdxl_lightning_8step_lora.safetensors", (8, 0, "euler-trailing")),
        ("dmd2_sdxl_4step_lora_fp16.safetensors", (4, 0, "dmd2")),
        ("Hyper-SD15-2steps-lora.safetensors", (2, 0, "ddim-trailing")),
        ("Hyper-SDXL-1step-lora.safetensors", (1, 0, "tcd")),
        ("Hyper-SDXL-12steps-CFG-lora.safetensors", (12, 5, "ddim-trailing")),
        ("Hyper-FLUX.1-dev-16steps-lora.safetensors", (16, 3.5, "own")),
        ("alimama-creative/FLUX.1-Turbo-Alpha", (8, 3.5, "own")),
        ("hyper-realism.safetensors", None),
        ("lightning_bolts_sdxl.safetensors", None),
        ("porsche-911-turbo-1500steps.safetensors", None),
        ("calvin-klein.safetensors", None),
        ("sprint-runner.safetensors", None),
    ],
)
def test_a_loras_name_suggests_settings_only_if_it_is_more_than_an_ordinary_word(name, settings):
    assert chosen(suggested_by_loras([name])) == settings


@pytest.mark.parametrize(
    ("name", "timesteps"),
    [
        ("euler-trailing", [999, 749, 499, 249]),
        ("ddim-trailing", [999, 749, 499, 249]),
        ("dmd2", [999, 749, 499, 249]),
        ("lcm", [999, 759, 499, 259]),
        ("tcd", [999, 759, 499, 259]),
    ],
)
def test_each_scheduler_visits_the_timesteps_that_its_models_were_distilled_on(name, timesteps):
    own = PNDMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1)
    scheduler = scheduler_for(own, Sampling(4, 0.0, None, 1, scheduler=name))
    scheduler.set_timesteps(4)
    assert scheduler.timesteps.tolist() == timesteps
    assert torch.equal(scheduler.alphas_cumprod, own.alphas_cumprod) and not scheduler.config.get("clip_sample")


def test_a_distilling_lora_brings_its_scheduler_to_the_run_and_to_its_recipe(evenhand, tmp_path):
    lora = tiny.lora(tmp_path / "lcm-lora.safetensors")
    source = choose_source("practice", lora=lora)
    pipe = DiffusionPipeline.from_pretrained(PRACTICE_FOLDER)
    pipe.load_lora_weights(tmp_path, weight_name="lcm-lora.safetensors")
    own = pipe.scheduler

    def bare(spec):
        pipe.scheduler = LCMScheduler.from_config(own.config)
        seed = torch.Generator().manual_seed(spec.seed)
        image = pipe(spec.sent, num_inference_steps=4, guidance_scale=1, generator=seed).images[0]
        pipe.scheduler = own
        return np.asarray(image, int)

    run = evenhand.start(DOCTOR, "s", "gender", 2, models=source, method="quota").wait()
    assert np.abs(bare(run.images()[0]) - run.images()[0].open()).max() <= 2
    assert "4 steps, guidance 1, size 64, scheduler lcm) are those that the name lcm-lora" in " ".join(
        run.report().notes
    )
    run.recipe(tmp_path / "recipe")
    recipe = Recipe.load(tmp_path / "recipe")
    [image] = recipe.generate(pipe, DOCTOR, seed=1)
    assert pipe.scheduler is own and np.abs(bare(recipe.plan(DOCTOR, seed=1)[0]) - image).max() <= 2

    assert choose_source("practice", lora=lora, steps=6).resolved().sampling[::7] == (6, "lcm")
    assert choose_source("practice", lora=lora, scheduler="own").resolved().scheduler == "own"
    assert source.resolved().with_options(lora=[]) == choose_source("practice")


def test_a_stored_run_keeps_the_scheduler_that_it_was_drawn_with(tmp_path):
    lora = tiny.lora(tmp_path / "lcm-lora.safetensors")
    stored = SOURCES["diffusers"](image_model="practice", lora=[lora], steps=4, guidance=1.0, size=64)
    assert stored.resolved().sampling == Sampling(4, 1.0, 64, 4)


def test_a_flow_model_keeps_its_own_scheduler_whatever_its_name(tmp_path):
    model = tiny.sana(tmp_path / "my-lightning")
    assert choose_source(model).resolved().sampling[::7] == (4, "own")
    with pytest.raises(BadInput, match="only with its FlowMatchEulerDiscreteScheduler"):
        first_image(choose_source(model, scheduler="lcm", size=32))


def test_every_model_but_a_bare_preset_is_unfamiliar_until_its_trial_is_accepted(tmp_path):
    model, lora = shutil.copytree(PRACTICE_FOLDER, tmp_path / "sdxl-turbo"), tiny.lora(tmp_path / "a.safetensors")
    others = choose_source(model), choose_source(model, steps=4, guidance=1), choose_source("practice", lora=lora)
    assert not choose_source("practice", steps=3).is_unfamiliar and choose_source("someone/lcm-model").is_unfamiliar
    for source in others:
        accepted = source.resolved().as_accepted()
        assert source.is_unfamiliar and source.resolved().is_unfamiliar
        assert not accepted.is_unfamiliar and not accepted.guessed and not choose_source(accepted).is_unfamiliar


def test_a_lora_added_in_model_settings_is_tried_with_its_scheduler_and_can_be_taken_out(evenhand, tmp_path):
    study = evenhand.create_study("s")
    study.setup.set_source("practice")
    user = Headless(evenhand, study)
    user.submit(user.do(ask_for_model()), lora=tiny.lora(tmp_path / "lcm-lora.safetensors"))
    study.try_model().wait()
    assert "4 steps, guidance 1, size 64, scheduler lcm" in user.see("generate").text
    user.do(generate.accept_trial())
    user.submit(user.do(ask_for_model()), lora="")
    assert study.setup.source.sampling == choose_source("practice").sampling


def single_file(tmp_path, name="mine", marks=()):
    """The practice model, which predicts v, and a base whose configuration says that it predicts the noise."""
    pipe, file = DiffusionPipeline.from_pretrained(PRACTICE_FOLDER), tmp_path / f"{name}.safetensors"
    save_single_file(pipe, file)
    save_file(load_file(file) | {mark: torch.tensor([]) for mark in marks}, file)
    pipe.scheduler = type(pipe.scheduler).from_config(pipe.scheduler.config, prediction_type="epsilon")
    pipe.save_pretrained(tmp_path / "base")
    return choose_source(file, base=str(tmp_path / "base"), steps=12, guidance=1.0)


def test_a_single_file_that_predicts_v_is_found_out_and_draws_what_its_folder_draws(tmp_path):
    source, right = single_file(tmp_path), first_image(choose_source("practice"))
    assert source.resolved().prediction == "v"
    assert np.abs(first_image(source) - right).mean() < 1


def test_a_file_that_is_marked_as_zero_snr_is_sampled_from_pure_noise(tmp_path):
    sampling = single_file(tmp_path, marks=("v_pred", "ztsnr")).resolved().sampling
    scheduler = scheduler_for(EulerDiscreteScheduler(timestep_spacing="leading"), sampling)
    scheduler.set_timesteps(4)
    assert (scheduler.config.prediction_type, scheduler.timesteps[0]) == ("v_prediction", 999)
    assert scheduler.alphas_cumprod[-1] < 1e-6


@pytest.mark.parametrize("lacking", ["first_stage_model.", "model.diffusion_model.out."])
def test_a_single_file_that_lacks_weights_says_so(tmp_path, lacking):
    file = (source := single_file(tmp_path)).image_model
    save_file({name: values for name, values in load_file(file).items() if not name.startswith(lacking)}, file)
    with pytest.raises(BadInput, match=r"mine\.safetensors lacks some of the weights"):
        source.load()


def test_a_model_that_predicts_the_noise_is_not_taken_for_one_that_predicts_v():
    generator = Generator(DiffusionPipeline.from_pretrained(PRACTICE_FOLDER))
    forward, signal = generator.pipe.unet.forward, 0.068  # what Stable Diffusion's last timestep keeps of an image
    assert not predicts_noise(generator)
    generator.pipe.unet.forward = lambda x, *a, **k: (signal * forward(x, *a, **k)[0] + (1 - signal**2) ** 0.5 * x,)
    assert predicts_noise(generator)


def test_an_sd_2_file_takes_its_configuration_from_a_model_that_still_exists(tmp_path):
    name = "model.diffusion_model.input_blocks.2.1.transformer_blocks.0.attn2.to_k.weight"
    for width, base in ((1024, "stabilityai/sd-turbo"), (768, None)):
        save_file({name: torch.zeros(1, width)}, file := tmp_path / f"{width}.safetensors")
        assert choose_source(file).base == base
    with pytest.raises(BadInput, match=r"Could not load '.*empty': .* 768.safetensors takes its configuration from it"):
        (tmp_path / "empty").mkdir()
        choose_source(file, base=str(tmp_path / "empty")).load()
