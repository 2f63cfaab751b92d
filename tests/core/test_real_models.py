"""On a GPU, and with the presets' own weights, where those are to be had."""

import numpy as np
import pytest
import torch

from evenhand.api import hosting
from evenhand.core.errors import ModelUnavailable
from evenhand.core.methods.guidance import SemanticGuidance
from evenhand.core.methods.lora.examples import batches
from evenhand.core.methods.projection import ProjectEmbeddings
from evenhand.core.methods.tuned.handles import Adapter
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.runtime.devices import free_gigabytes_on, release_memory
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers import generator as generator_module
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.handles import Pipeline
from evenhand.core.sources.diffusers.inspection import predicts_noise
from evenhand.core.sources.diffusers.loading import load_pipeline
from evenhand.core.sources.diffusers.lora_training import train, untrained
from evenhand.core.sources.diffusers.placement import PLACEMENTS
from tests.studies import DOCTOR, PRACTICE, seen

on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")


@pytest.mark.gpu
@on_a_gpu
def test_the_practice_models_run_in_half_precision(evenhand):
    report = evenhand.audit(DOCTOR, "s", "gender", 100, method="adaptive", **PRACTICE)
    assert seen(report, "gender")["female"] == pytest.approx(0.5, abs=0.05)
    unet = Pipeline("practice").preload().pipe.unet
    assert (unet.device.type, unet.dtype) == ("cuda", torch.float16)


@pytest.mark.gpu
@on_a_gpu
def test_tuning_runs_on_the_gpu(evenhand, tiny_adapter, tmp_path):
    history = evenhand.tune("gender=female:80,male:20", tmp_path / "out", tiny_adapter, method="direct", rate=0.004)
    assert history.best.prompted.gap < 0.05
    assert Adapter.at(tmp_path / "out").preload().device.type == "cuda"


def pixels(drawn):
    return np.stack([np.asarray(each.image, float) for each in drawn])


@pytest.mark.gpu
@on_a_gpu
@pytest.mark.parametrize("placement", PLACEMENTS[1:])
def test_an_offloaded_pipeline_steers_and_trains_as_a_whole_one_does(monkeypatch, placement):
    steering = {"guides": [{"concept": "a woman", "scale": 4.0}], "contrasts": [["a female chef", "a male chef"]]}
    specs, sampling = plain_specs(DOCTOR, 0, 2, steering), choose_source("practice").sampling
    latents = {text: np.ones((1, 4, 8, 8), np.float32) for text in ("a man", "a woman")}
    steps = list(batches(latents, {DOCTOR: dict.fromkeys(latents, 0.5)}, [0.01], 0))
    drawn, learnt = [], []
    for each in ("whole", placement):
        monkeypatch.setattr(generator_module, "placement_for", lambda *_, each=each: each)
        generator = Generator(*load_pipeline("practice"), device=torch.device("cuda"))
        assert predicts_noise(generator) is False
        drawn.append(pixels(generator.draw(specs, sampling, [SemanticGuidance(), ProjectEmbeddings()])))
        weights = train(generator, untrained(generator.pipe.unet), steps, sampling).weights
        learnt.append(np.concatenate([values.ravel() for name, values in weights.items() if "lora_B" in name]))
    assert np.abs(drawn[0] - drawn[1]).mean() < 1 and np.corrcoef(*learnt)[0, 1] > 0.95


@pytest.mark.gpu
@on_a_gpu
def test_a_real_lack_of_memory_halves_the_batch():
    card, specs = torch.device("cuda"), plain_specs(DOCTOR, 0, 64)
    generator, sampling = Generator(*load_pipeline("practice"), device=card), Sampling(2, 1.0, 512, 64)
    roomy = pixels(generator.draw(specs, sampling))
    release_memory()
    taken = torch.empty(int((free_gigabytes_on(card) - 0.7) * 1e9), dtype=torch.uint8, device=card)
    try:
        tight = pixels(generator.draw(specs, sampling))
    finally:
        del taken
        release_memory()
    assert generator.fits_in_memory < 64 and np.abs(tight - roomy).mean() < 1


@pytest.mark.hub
@pytest.mark.parametrize(
    "name", ["turbo", *(pytest.param(n, marks=[pytest.mark.gpu, on_a_gpu]) for n in ("sd15", "sdxl"))]
)
def test_a_real_preset_obeys_the_descriptor(evenhand, name):
    try:
        hosting.preload(choose_source(name))
    except ModelUnavailable as error:
        pytest.skip(str(error))
    report = evenhand.audit(DOCTOR, "s", "gender", 4, method="quota", models=name, labeller="clip")
    assert np.sum([found.obeyed for found in report.obedience["gender"].values()]) >= 3
