"""Users' own checkpoints, and fitting them into the machine."""

import shutil

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline
from safetensors.torch import load_file, save_file

from evenhand.api import BadInput, hosting
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.runtime import hardware
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers.checkpoints import settings_by_name
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.loading import choose_dtype
from evenhand.core.sources.diffusers.placement import placement_for
from tests import tiny
from tests.studies import DOCTOR

PRACTICE_FOLDER, SETTINGS = pipeline_source("practice"), {"steps": 12, "guidance": 1.0, "clip": "practice"}


def first_image(model, **options):
    return np.asarray(choose_source(model, **options).draw(plain_specs(DOCTOR, 0, 1))[0].image, int)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("stabilityai/sdxl-turbo", (4, 0)),
        ("black-forest-labs/FLUX.1-schnell", (4, 0)),
        ("/models/dreamshaperXL_lightning_8step.safetensors", (8, 0)),
        ("latent-consistency/lcm-lora-sdv1-5", (4, 1)),
        ("someone/hyperrealism", None),
        ("turbo/ordinary", None),
    ],
)
def test_a_distilled_model_is_known_by_its_name(name, settings):
    found = settings_by_name(name)
    assert (found and found[:2]) == settings
    assert not settings or choose_source(name).resolved().sampling[:2] == settings


def test_an_unknown_model_is_tried_first_and_its_report_says_what_was_guessed(command, tmp_path):
    (tmp_path / "p.txt").write_text(DOCTOR)
    model = shutil.copytree(PRACTICE_FOLDER, tmp_path / "mine")
    report = command(
        "audit", "p.txt", "--study=s", "-n33", "--target=gender", f"--models={model}", "--clip=practice", "--json"
    )
    assert list((tmp_path / "home" / "trials").glob("*.png")) and report["weights"]
    assert "50 steps, guidance 7.5) are StableDiffusionPipeline's defaults" in " ".join(report["notes"])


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
def test_directions_and_explanations_work_on_transformers(evenhand, tmp_path, family):
    source = choose_source(family(tmp_path / "model"), steps=2, guidance=0.0, size=32, clip="practice", batch=16)
    card = evenhand.direction("look=new", "a photo", "a sketch of it", source, n=5, search_images=2)
    assert card.latent_space.latent_shape == (4, 4, 4)
    found, _ = evenhand.explain(DOCTOR, ["nurse", "chef"], "s", source, n=2, detector=None)
    assert found.text.keys() == found.vision.keys() == {"nurse", "chef"}
    assert "neither Stable Diffusion nor SDXL" in evenhand.method("projection").cannot_run_on(source)
    long, longer = (Rewrite(text, text, {}, {}) for text in ("a doctor " * 60, "a doctor " * 300))
    assert not source.token_warning(long) and "tokens" in source.token_warning(longer)


def test_running_out_of_memory_in_sdxls_decoder_halves_the_batch_and_leaves_it_usable(tmp_path, monkeypatch):
    pipe = DiffusionPipeline.from_pretrained(tiny.sdxl(tmp_path), dtype=torch.float16)
    pipe.vae.register_to_config(force_upcast=True)
    decode = pipe.vae.decode

    def small(latents, **options):
        if len(latents) > 1:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 8 GB)")
        return decode(latents, **options)

    monkeypatch.setattr(pipe.vae, "decode", small)
    assert len(Generator(pipe).draw(plain_specs(DOCTOR, 0, 3), Sampling(1, 1.0, 64, 4))) == 3
    assert pipe.vae.dtype == torch.float16


def test_an_image_of_nan_is_refused_and_never_stored_as_black():
    pipe = DiffusionPipeline.from_pretrained(PRACTICE_FOLDER)
    pipe.unet.conv_out.bias.data.fill_(torch.nan)
    with pytest.raises(BadInput, match="NaN"):
        Generator(pipe).draw(plain_specs(DOCTOR, 0, 1), Sampling(1, 1.0, 64, 1))


def test_precision_and_placement_follow_the_model_and_the_memory():
    cuda = torch.device("cuda")
    assert choose_dtype(cuda, "F32", has_unet=True, gigabytes=4) == torch.float16
    assert choose_dtype(cuda, "BF16", has_unet=False, gigabytes=4) == torch.bfloat16
    assert choose_dtype(torch.device("cpu"), "BF16", has_unet=False, gigabytes=1e4) == torch.bfloat16
    sdxl = {"unet": 5.1, "text_encoder_2": 1.4, "text_encoder": 0.25, "vae": 0.17}
    assert [placement_for(sdxl, free) for free in (24, 7.5, 4)] == [
        "whole",
        "one part at a time",
        "one layer at a time",
    ]


def test_doctor_says_why_a_gpu_goes_unused(command, monkeypatch):
    monkeypatch.setattr(hardware, "_nvidia_card", lambda: "NVIDIA RTX 4060")
    monkeypatch.setattr(hardware, "_torch_has_cuda", lambda: False)
    monkeypatch.setattr(hosting, "likely_hardware", hardware.likely_hardware.__wrapped__)
    if not torch.cuda.is_available():
        found = command("doctor", "--json")
        assert found["device"] == "CPU" and "built for the CPU only" in found["why"]
