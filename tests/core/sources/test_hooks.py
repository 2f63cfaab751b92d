"""Hooks reach every family of pipeline through the same code, and leave it as it was."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from accelerate import cpu_offload
from diffusers import DiffusionPipeline, EulerAncestralDiscreteScheduler

from evenhand.core.methods.guidance import SemanticGuidance
from evenhand.core.methods.projection import ProjectEmbeddings
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.loading import denoiser_of
from evenhand.plugins import BadInput, Hook, LowRank
from tests import tiny
from tests.studies import DOCTOR

pytestmark = pytest.mark.slow
SAMPLING = Sampling(steps=2, guidance=3.0, size=None, batch=2, width=64, height=32)
STEERING = {
    "guides": [{"concept": "a woman in a hat", "scale": 30.0}, {"concept": "a man", "scale": -30.0}],
    "contrasts": [["a female chef", "a male chef"]],
}
SPECS = [*plain_specs(DOCTOR, 0, 1), *plain_specs("A nurse", 1, 1, STEERING)]


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def generator(request, tmp_path_factory):
    pipe = DiffusionPipeline.from_pretrained(tiny.FAMILIES[request.param](tmp_path_factory.mktemp("model")))
    pipe.set_progress_bar_config(disable=True)
    if request.param == "sdxl":  # it scales the latents, and draws more noise at each step
        pipe.scheduler = EulerAncestralDiscreteScheduler.from_config(pipe.scheduler.config)
    return Generator(pipe)


@pytest.fixture(scope="module")
def plain(generator):
    return pixels(generator)


def pixels(generator, *hooks, specs=SPECS, sampling=SAMPLING, **options):
    return np.stack([np.asarray(each.image, int) for each in generator.draw(specs, sampling, hooks, **options)])


def hook(**methods):
    return type("Mine", (Hook,), {name: staticmethod(method) for name, method in methods.items()})()


def last_values(denoiser):
    return [name for name, _ in denoiser.named_modules() if name.endswith("to_v")][-1]


def test_hooks_that_change_nothing_give_the_pipelines_own_images(generator):
    idle = hook(embeddings=lambda embeddings, *_: embeddings, prediction=lambda step: step.prediction)
    options = {"true_cfg_scale": 2.0} if generator.family.packs else {}
    ours = pixels(generator, idle, sampling=SAMPLING._replace(negative_prompt="a hat"), **options)
    options |= {"use_resolution_binning": False} if "Sana" in type(generator.pipe).__name__ else {}
    options |= {"num_inference_steps": 2, "guidance_scale": 3.0, "width": 64, "height": 32}
    own = generator.pipe("A nurse", negative_prompt="a hat", generator=torch.Generator().manual_seed(1), **options)
    assert np.abs(ours[1] - np.asarray(own.images[0])).max() <= 1


def test_a_step_predicts_as_the_pipeline_does(generator):
    indices = []

    def compare(step):
        indices.append(step.index)
        assert step.latents.shape == step.prediction.shape == (2, *step.model.latent_space.latent_shape)
        predicted = step.predict([1, 0, 1], ["A nurse", DOCTOR, step.model.embed("A nurse")])
        torch.testing.assert_close(predicted, step.prediction[[1, 0, 1]], atol=1e-4, rtol=1e-4)
        return step.prediction

    pixels(generator, hook(prediction=compare), sampling=SAMPLING._replace(guidance=3 if generator.family.packs else 0))
    assert indices == [0, 1]


def scale_in_place(embeddings, spec, model):
    embeddings.tokens[:, ::2] *= -3 if spec.steering else 1
    return embeddings


@pytest.mark.parametrize(
    "steering",
    [
        hook(noise=lambda noise, spec, _: -noise if spec.steering else noise),
        hook(embeddings=scale_in_place),
        SemanticGuidance(),
        ProjectEmbeddings(),
    ],
    ids=["noise", "embeddings", "guidance", "projection"],
)
def test_it_changes_only_its_own_image_whatever_the_batch(generator, plain, steering):
    together, [alone] = pixels(generator, steering), pixels(generator, steering, specs=SPECS[1:])
    assert np.abs(together[0] - plain[0]).max() <= 1 < np.abs(together[1] - plain[1]).max()
    assert np.abs(together[1] - alone).max() <= 1


def test_added_weights_draw_as_edited_ones_do_even_when_offloaded(generator, plain):
    edited = Generator(deepcopy(generator.pipe))
    denoiser = denoiser_of(edited.pipe)
    name = last_values(denoiser)
    denoiser.get_submodule(name).weight.data *= -9

    def low_rank(model):
        weight = model.weight(name)
        return {name: LowRank(weight, -10 * np.eye(weight.shape[1]))}

    wanted = pixels(edited)
    assert np.abs(pixels(generator, hook(weights=low_rank)) - wanted).max() <= 1 < np.abs(wanted - plain).max()
    cpu_offload(denoiser, torch.device("cpu"))
    undone = hook(weights=lambda model: {name: -10 / 9 * model.weight(name)})
    assert np.abs(pixels(edited, undone) - plain).max() <= 1


def test_the_model_is_as_it_was_after_an_interruption(generator, plain):
    name, calls = last_values(denoiser_of(generator.pipe)), []

    def interrupt(step):
        raise KeyboardInterrupt

    interrupted = hook(
        weights=lambda model: {name: model.weight(name).mul_(9)},
        attach=lambda _, model: [model.denoiser.register_forward_hook(lambda *_: calls.append(1))],
        prediction=interrupt,
    )
    with pytest.raises(KeyboardInterrupt):
        pixels(generator, interrupted)
    assert (pixels(generator) == plain).all() and calls == [1]


@pytest.mark.parametrize("generator", ["sdxl"], indirect=True)
@pytest.mark.parametrize(
    ("mistaken", "message"),
    [
        (hook(noise=lambda *_: None), r"Mine.noise must return a tensor of shape \(4, 4, 8\), not NoneType"),
        (hook(prediction=lambda step: step.prediction[0]), "Mine.prediction must return a tensor of shape"),
        (hook(embeddings=lambda embeddings, *_: embeddings.tokens), "Mine.embeddings must return Embeddings"),
        (hook(embeddings=lambda given, *_: given._replace(tokens=given.tokens[1:])), "Mine.embeddings must return"),
        (hook(weights=lambda _: {"conv_in": np.ones((2, 2))}), "no linear layer conv_in"),
        (
            hook(weights=lambda _: {"time_embedding.linear_1": np.ones((2, 2))}),
            r"\(32, 8\), not \(2, 2\)",
        ),
    ],
)
def test_a_hooks_mistake_is_named(generator, mistaken, message):
    with pytest.raises(BadInput, match=message):
        pixels(generator, mistaken)
