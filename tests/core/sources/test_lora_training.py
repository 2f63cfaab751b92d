"""Training a LoRA on each family of pipeline, against what the pipeline itself does."""

import numpy as np
import pytest
import torch
from accelerate import cpu_offload
from diffusers import DiffusionPipeline, DPMSolverMultistepScheduler
from safetensors.numpy import load_file, save_file

from evenhand.core.errors import BadInput
from evenhand.core.methods.lora.examples import batches
from evenhand.core.plan import Sampling
from evenhand.core.sources.diffusers import lora_training
from evenhand.core.sources.diffusers.denoiser import predict
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.hooks import with_added_weights
from evenhand.core.sources.diffusers.loading import denoiser_of
from evenhand.core.sources.diffusers.lora import copy_with_comfyui_names, untrained
from evenhand.core.sources.diffusers.lora_training import Student, noised, train
from evenhand.core.sources.features import Batch
from evenhand.core.sources.hooks import lora_layers
from tests import tiny
from tests.studies import DOCTOR

pytestmark = pytest.mark.slow
STEPS, GUIDANCE, SHAPE = 4, 3.0, (4, 8, 16)
SAMPLING = Sampling(steps=STEPS, guidance=GUIDANCE, size=None, batch=1)
EXAMPLES = {text: np.full((1, *SHAPE), value, np.float32) for text, value in (("a man", 1), ("a woman", -1))}
BATCHES = list(batches(EXAMPLES, {DOCTOR: dict.fromkeys(EXAMPLES, 0.5)}, [0.03], 0))
FOUR_ROWS = [Batch(*(column[:4] for column in BATCHES[0][:-1]), BATCHES[0].rate)]


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def pipe(request, tmp_path_factory):
    pipe = DiffusionPipeline.from_pretrained(tiny.FAMILIES[request.param](tmp_path_factory.mktemp("model")))
    pipe.set_progress_bar_config(disable=True)
    if request.param == "sana":  # as its makers publish it
        flow = {"prediction_type": "flow_prediction", "use_flow_sigmas": True, "flow_shift": 3}
        pipe.scheduler = DPMSolverMultistepScheduler(**flow)
    return pipe


def own_steps(pipe):
    """What the pipeline hands its scheduler at each step: the prediction, the timestep and the latents."""
    steps, step = [], pipe.scheduler.step
    size = {"height": SHAPE[1] * pipe.vae_scale_factor, "width": SHAPE[2] * pipe.vae_scale_factor}
    options = {"use_resolution_binning": False} if "Sana" in type(pipe).__name__ else {}

    def record(prediction, timestep, latents, **rest):
        scale = getattr(pipe.scheduler, "scale_model_input", lambda latents, _: latents)
        both = prediction, scale(latents, timestep)
        both = [pipe._unpack_latents(each, *SHAPE[1:], 1) if each.ndim == 3 else each for each in both]
        steps.append((both[0], timestep, both[1]))
        return step(prediction, timestep, latents, **rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipe.scheduler, "step", record)
        options |= {"generator": torch.Generator().manual_seed(0), "output_type": "latent", **size}
        pipe(DOCTOR, num_inference_steps=STEPS, guidance_scale=GUIDANCE, **options)
    return steps


def test_training_sees_the_pipelines_own_predictions_at_its_own_timesteps(pipe):
    encoder = Generator(pipe).encoder
    steps, prompts = own_steps(pipe), [encoder.embed_negative(), encoder.embed(DOCTOR)]
    scale = {"FluxPipeline": 1, "ZImagePipeline": GUIDANCE + 1}.get(type(pipe).__name__, GUIDANCE)
    for own, timestep, latents in steps:
        with torch.no_grad():
            plain, prompted = predict(pipe, torch.cat([latents] * 2), timestep.expand(2), prompts, GUIDANCE)
        torch.testing.assert_close(plain + scale * (prompted - plain), own[0], atol=1e-4, rtol=1e-4)
    timesteps = noised(pipe, FOUR_ROWS[0]._replace(times=np.array([0.9, 0.6, 0.3, 0.1])), SAMPLING)[1]
    assert timesteps.tolist() == pytest.approx([float(timestep) for _, timestep, _ in steps])


def test_a_trained_lora_loads_in_plain_diffusers_and_leaves_the_model_as_it_was(pipe, tmp_path):
    denoiser, plain = denoiser_of(pipe), own_steps(pipe)[0][0]
    weights = train(Generator(pipe), Student(untrained(denoiser)), FOUR_ROWS, SAMPLING).weights
    assert all(values.any() for name, values in weights.items() if "to_v" in name or "to_out" in name)
    assert not denoiser.is_gradient_checkpointing and all(each.requires_grad for each in denoiser.parameters())
    with with_added_weights(denoiser, lora_layers(weights)):
        ours = own_steps(pipe)[0][0]
    assert (ours - plain).abs().max() > 1e-3
    save_file(weights, tmp_path / "own.safetensors")
    copy_with_comfyui_names(tmp_path / "own.safetensors", tmp_path / "comfyui.safetensors")
    prefix = "lora_unet_" if "unet" in pipe.components else "transformer."
    assert all(name.startswith(prefix) for name in load_file(tmp_path / "comfyui.safetensors"))
    for file in ("own.safetensors", "comfyui.safetensors"):
        pipe.load_lora_weights(tmp_path, weight_name=file)
        loaded = own_steps(pipe)[0][0]
        pipe.unload_lora_weights()
        torch.testing.assert_close(loaded, ours, atol=1e-4, rtol=1e-4)


def test_when_memory_runs_out_it_trains_the_same_lora_with_more_offloaded(tmp_path, monkeypatch):
    generator = Generator(pipe := DiffusionPipeline.from_pretrained(tiny.sana(tmp_path)))
    student = Student(untrained(pipe.transformer))
    roomy, add_gradients = train(generator, student, FOUR_ROWS, SAMPLING).weights, lora_training.add_gradients
    fits = {"one layer at a time"}

    def in_little_memory(*given):
        if generator.placement not in fits:
            raise torch.OutOfMemoryError("CUDA out of memory")
        add_gradients(*given)

    monkeypatch.setattr(lora_training, "add_gradients", in_little_memory)
    # diffusers' own offloading takes a GPU. It hands each part to this function.
    monkeypatch.setattr(lora_training, "place", lambda _, how, to: how in fits and cpu_offload(pipe.transformer, to))
    generator.placement = "whole"
    tight = train(generator, student, FOUR_ROWS, SAMPLING).weights
    assert all(np.allclose(roomy[name], tight[name], atol=1e-4) for name in roomy)
    fits.clear()
    with pytest.raises(BadInput, match="does not fit"):
        train(generator, student, FOUR_ROWS, SAMPLING)
