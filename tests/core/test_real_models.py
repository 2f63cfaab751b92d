"""On a GPU, and with the presets' own weights, where those are to be had."""

import numpy as np
import pytest
import torch

from evenhand.api import hosting
from evenhand.core.errors import ModelUnavailable
from evenhand.core.methods.tuned.handles import Adapter
from evenhand.core.sources.base import choose_source
from evenhand.core.sources.diffusers.handles import Pipeline
from tests.studies import DOCTOR, seen

on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")


@pytest.mark.gpu
@on_a_gpu
def test_the_practice_models_run_in_half_precision(evenhand):
    report = evenhand.audit(DOCTOR, "s", "gender", 100, method="adaptive")
    assert seen(report, "gender")["female"] == pytest.approx(0.5, abs=0.05)
    unet = Pipeline("practice").preload().pipe.unet
    assert (unet.device.type, unet.dtype) == ("cuda", torch.float16)


@pytest.mark.gpu
@on_a_gpu
def test_tuning_runs_on_the_gpu(evenhand, tiny_adapter, tmp_path):
    history = evenhand.tune("gender=female:80,male:20", tmp_path / "out", tiny_adapter, method="direct", rate=0.004)
    assert history.best.prompted.gap < 0.05
    assert Adapter.at(tmp_path / "out").preload().device.type == "cuda"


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
