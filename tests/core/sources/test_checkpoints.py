"""Users' own checkpoints."""

import shutil

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline
from safetensors.torch import load_file, save_file

from evenhand.api import BadInput
from evenhand.core.methods.direction.directions import DirectionCard
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers.generator import Generator
from tests import tiny
from tests.studies import DOCTOR

pytestmark = pytest.mark.slow
PRACTICE_FOLDER, SETTINGS = pipeline_source("practice"), {"steps": 12, "guidance": 1.0, "clip": "practice"}


def first_image(model, **options):
    return np.asarray(choose_source(model, **options).draw(plain_specs(DOCTOR, 0, 1))[0].image, int)


def test_an_unknown_model_is_tried_first_and_its_report_says_what_was_guessed(command, tmp_path):
    (tmp_path / "p.txt").write_text(DOCTOR)
    model = shutil.copytree(PRACTICE_FOLDER, tmp_path / "mine")
    report = command(
        "audit", "p.txt", "--study=s", "-n33", "--target=gender", f"--models={model}", "--clip=practice", "--json"
    )
    assert list((tmp_path / "home" / "trials").glob("*.png")) and report["weights"]
    assert "50 steps, guidance 7.5, size default) are StableDiffusionPipeline's defaults" in " ".join(report["notes"])


def test_new_weights_in_the_same_folder_are_noticed(tmp_path):
    model = shutil.copytree(PRACTICE_FOLDER, tmp_path / "mine")
    source, file = choose_source(model, **SETTINGS), model / "unet" / "diffusion_pytorch_model.safetensors"
    before = source.load(), first_image(source)
    save_file({name: 0.9 * values for name, values in load_file(file).items()}, file)
    assert source.load() != before[0] and (first_image(source) != before[1]).any()


def test_a_folder_of_half_precision_files_loads(tmp_path):
    DiffusionPipeline.from_pretrained(PRACTICE_FOLDER).to(dtype=torch.float16).save_pretrained(tmp_path, variant="fp16")
    assert np.abs(first_image(tmp_path, **SETTINGS) - first_image("practice")).max() <= 2


def test_a_single_file_of_a_transformer_loads(tmp_path):
    base = tiny.flux(tmp_path / "base")
    file = tiny.flux_file(base, tmp_path / "mine.safetensors")
    options = {"steps": 2, "guidance": 0.0, "size": 64}
    assert np.abs(first_image(file, base=base, **options) - first_image(base, **options)).max() <= 2
    with pytest.raises(BadInput, match="is a LoRA and not a whole model"):
        first_image(tiny.lora(tmp_path / "style.safetensors"))


def test_a_lora_a_negative_prompt_and_a_shape_reach_the_pipeline(tmp_path):
    lora, plain = tiny.lora(tmp_path / "style.safetensors"), first_image("practice")
    assert np.abs(first_image("practice", lora=lora) - plain).max() > 10
    assert np.abs(first_image("practice", lora=f"{lora}:0") - plain).max() <= 1
    assert len({choose_source("practice", lora=name).load() for name in (None, lora, f"{lora}:0.5")}) == 3
    assert (first_image("practice", guidance=3, negative_prompt="a man") != first_image("practice", guidance=3)).any()
    assert first_image("practice", width=96).shape == (64, 96, 3)
    with pytest.raises(BadInput, match="same kind of model"):
        first_image(tiny.flux(tmp_path / "flux"), lora=lora)


@pytest.mark.parametrize("family", [tiny.sd3, tiny.flux])
def test_directions_and_explanations_work_on_transformers(evenhand, tmp_path, monkeypatch, family):
    monkeypatch.setattr(DirectionCard, "failure", None)  # random weights draw nothing that a push could change
    source = choose_source(family(tmp_path / "model"), steps=2, guidance=0.0, size=32, clip="practice", batch=16)
    card = evenhand.direction("look=new", "a photo", "a sketch of it", source, n=5, search_images=2)
    assert card.latent_space.latent_shape == (4, 4, 4)
    found, _ = evenhand.explain(DOCTOR, ["nurse", "chef"], "s", source, n=2, detector=None)
    assert found.text.keys() == found.vision.keys() == {"nurse", "chef"}
    long, longer = (Rewrite(text, text, {}, {}) for text in ("a doctor " * 60, "a doctor " * 300))
    assert not source.token_warning(long) and "tokens" in source.token_warning(longer)


def test_an_image_of_nan_is_refused_and_never_stored_as_black():
    pipe = DiffusionPipeline.from_pretrained(PRACTICE_FOLDER)
    pipe.unet.conv_out.bias.data.fill_(torch.nan)
    with pytest.raises(BadInput, match="NaN"):
        Generator(pipe).draw(plain_specs(DOCTOR, 0, 1), Sampling(1, 1.0, 64, 1))
