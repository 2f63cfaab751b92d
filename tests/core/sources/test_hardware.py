"""Fitting a model into a machine: precision, a lack of memory, and cards that PyTorch cannot use."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline

from evenhand.api import hosting
from evenhand.core.methods.lora.examples import batches
from evenhand.core.plan import Sampling, plain_specs
from evenhand.core.runtime import devices, hardware
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.runtime.pool import POOL
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers import precision
from evenhand.core.sources.diffusers.generator import Generator
from evenhand.core.sources.diffusers.loading import denoiser_of, load_pipeline
from evenhand.core.sources.diffusers.placement import gigabytes_of, placement_for
from evenhand.core.sources.diffusers.precision import choose_precision, fingerprint
from tests import tiny
from tests.studies import DOCTOR

pytestmark = pytest.mark.slow
on_a_cpu = pytest.mark.skipif(devices.best_device().type != "cpu", reason="It is about CPUs.")
PRACTICE_FOLDER, CUDA = pipeline_source("practice"), torch.device("cuda")


def practice(folder):
    return str(shutil.copytree(PRACTICE_FOLDER, folder))


def with_no_room(monkeypatch):
    monkeypatch.setattr(precision, "free_gigabytes_on", lambda device: 0)


def pixels(pipe):
    [drawn] = Generator(pipe).draw(plain_specs(DOCTOR, 0, 1), Sampling(2, 1.0, 64, 1))
    return np.asarray(drawn.image, int)


@on_a_cpu
@pytest.mark.parametrize("family", [practice, tiny.sdxl, tiny.sd3, tiny.flux, tiny.sana])
def test_a_cpu_with_no_room_still_computes_in_float32_and_knows_the_same_weights(family, tmp_path, monkeypatch):
    model = family(tmp_path / "model")
    roomy = load_pipeline(model)
    with_no_room(monkeypatch)
    tight, computed_in = load_pipeline(model), set()
    for layer in denoiser_of(tight.pipe).modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda _, __, output: computed_in.add(output.dtype))
    assert np.abs(pixels(tight.pipe) - pixels(roomy.pipe)).mean() < 1 and computed_in == {torch.float32}
    assert tight.fingerprints[0] == roomy.fingerprints[0]
    assert sum(gigabytes_of(tight.pipe.components).values()) < sum(gigabytes_of(roomy.pipe.components).values())


@on_a_cpu
def test_a_lora_trains_alike_with_and_without_room(tmp_path, monkeypatch):
    latents = {text: np.ones((1, 4, 8, 8), np.float32) for text in ("a man", "a woman")}
    steps = list(batches(latents, {DOCTOR: dict.fromkeys(latents, 0.5)}, [0.01], 0))
    roomy = choose_source("practice").train_lora(None, None, steps)[0]
    with_no_room(monkeypatch)
    tight = choose_source("practice", image_model=practice(tmp_path / "copy")).train_lora(None, None, steps)[0]
    moved = [np.concatenate([v.ravel() for name, v in each.items() if "lora_B" in name]) for each in (roomy, tight)]
    assert np.corrcoef(*moved)[0, 1] > 0.95


@on_a_cpu
@pytest.mark.parametrize(("then", "room_now"), [("float32", False), ("bfloat16", False), ("bfloat16", True)])
def test_a_stored_run_resumes_whatever_precision_it_was_fingerprinted_in(
    evenhand, tmp_path, monkeypatch, then, room_now
):
    source = choose_source("practice", image_model=practice(tmp_path / "copy"), steps=1)
    stored = fingerprint(DiffusionPipeline.from_pretrained(PRACTICE_FOLDER, dtype=getattr(torch, then)))
    with monkeypatch.context() as earlier:
        earlier.setattr(source._pipeline.preload(), "fingerprints", (stored,))
        run = evenhand.start(DOCTOR, "s", "gender", 1, models=source, labeller=None).wait()
    POOL._unload(source._pipeline)
    if not room_now:
        with_no_room(monkeypatch)
    assert run.report().weights == stored and not source.has_weights("0" * 16)
    assert np.abs(np.asarray(run.images()[0].remake(), int) - run.images()[0].open()).max() <= 2


def test_a_transformer_has_one_fingerprint_on_a_cpu_and_on_a_gpu(tmp_path):
    model = tiny.sana(tmp_path)
    on_a_gpu = DiffusionPipeline.from_pretrained(model, dtype=choose_precision(CUDA, "F32", False, 0).loaded)
    assert load_pipeline(model).fingerprints[0] == fingerprint(on_a_gpu)


def test_precision_and_placement_follow_the_model_and_the_memory():
    assert choose_precision(CUDA, "F32", has_unet=True, weights=10**9).loaded == torch.float16
    assert choose_precision(CUDA, "BF16", has_unet=False, weights=10**9).loaded == torch.bfloat16
    sdxl = {"unet": 5.1, "text_encoder_2": 1.4, "text_encoder": 0.25, "vae": 0.17}
    found = [placement_for(sdxl, free) for free in (24, 7.5, 4)]
    assert found == ["whole", "one part at a time", "one layer at a time"]


@pytest.mark.filterwarnings("ignore:(?s).*VAE tiling")
@pytest.mark.parametrize(
    ("family", "error"),
    [
        (tiny.sdxl, RuntimeError("MPS backend out of memory (MPS allocated: 8 GB)")),
        (tiny.sdxl, RuntimeError("Invalid buffer size: 8.00 GiB")),
        (tiny.sdxl, RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")),
        (tiny.sana, torch.OutOfMemoryError("CUDA out of memory")),
    ],
)
def test_running_out_of_memory_in_the_decoder_halves_the_batch_and_leaves_it_usable(family, error, tmp_path):
    pipe = DiffusionPipeline.from_pretrained(family(tmp_path), dtype=torch.float16)
    pipe.vae.register_to_config(force_upcast=True)
    decode = pipe.vae.decode

    def small(latents, **options):
        if len(latents) > 1:
            raise error
        return decode(latents, **options)

    pipe.vae.decode = small
    assert len(Generator(pipe).draw(plain_specs(DOCTOR, 0, 3), Sampling(1, 1.0, 32, 4))) == 3
    assert pipe.vae.dtype == torch.float16


@pytest.mark.parametrize(
    ("system", "release", "limits"),
    [("Windows", "11", [0.75]), ("Linux", "6.6.87.2-microsoft-standard-WSL2", [0.75]), ("Linux", "6.8.0", [])],
)
def test_where_the_driver_would_page_pytorch_is_held_to_the_free_memory(monkeypatch, system, release, limits):
    found = []
    monkeypatch.setattr(devices, "platform", SimpleNamespace(system=lambda: system, release=lambda: release))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (4e9, 8e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 2e9)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", found.append)
    devices.forbid_paging(CUDA)
    assert found == limits


@pytest.mark.parametrize(
    ("builds", "card", "device"),
    [
        ("sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", (6, 1), "cpu"),
        ("sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", (8, 9), "cuda"),
        ("sm_50 sm_60 sm_70 sm_90", (6, 1), "cuda"),
        ("sm_50 sm_60 sm_70 sm_90", (12, 0), "cpu"),
        ("sm_80 sm_90a compute_90", (12, 0), "cuda"),
        ("gfx90a gfx1100", (11, 0), "cuda"),
    ],
)
def test_a_card_is_used_only_if_pytorch_has_kernels_for_it(monkeypatch, builds, card, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
    assert devices.best_device().type == device


@on_a_cpu
@pytest.mark.parametrize(
    ("capability", "cuda", "why"),
    [
        ("8.9", None, "built for the CPU only"),
        ("6.1", (13, 0), "no kernels for the NVIDIA GeForce"),
        ("12.0", (12, 6), "no kernels for the NVIDIA GeForce"),
        ("6.1", (12, 6), "Update its driver"),
    ],
)
def test_doctor_says_why_a_gpu_goes_unused(command, monkeypatch, capability, cuda, why):
    replies = {"-L": "GPU 0: NVIDIA GeForce (UUID: 1)", "--query-gpu=compute_cap": capability}
    monkeypatch.setattr(hardware, "_nvidia_smi", lambda first, *_: replies[first])
    monkeypatch.setattr(hardware, "_torchs_cuda", lambda: cuda)
    monkeypatch.setattr(hosting, "likely_hardware", hardware.likely_hardware.__wrapped__)
    found = command("doctor", "--json")
    assert found["device"] == "CPU" and why in found["why"]
