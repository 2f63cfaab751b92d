"""The flow-matching practice model, and steering on it."""

import random

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL

from evenhand import BadInput
from evenhand.api import choices
from evenhand.core.plan import plain_specs
from evenhand.core.practice.captions import FEMALE_SHARE
from evenhand.core.practice.drawing import Scene
from evenhand.core.practice.exact_flow import ExactFlow
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.base import choose_source
from tests.studies import DOCTOR, seen

FLOW = choose_source("practice-flow")
TWO_STEPS = choose_source("practice-flow", steps=2, guidance=0)


@pytest.mark.slow
def test_the_training_target_leads_to_the_planted_shares():
    vae = AutoencoderKL.from_pretrained(pipeline_source("practice"), subfolder="vae")
    requests = [Scene("chef", None, "dark"), Scene("chef", "female", "dark")]
    flow = ExactFlow(vae, requests, random.Random(0))
    noise = torch.randn(2000, flow.latents.shape[1], generator=torch.Generator().manual_seed(0))
    ends = flow.sample(noise, flow.priors[:1], torch.linspace(1, 0.01, 100))
    is_female = flow.priors[1, torch.cdist(ends, flow.latents).argmin(dim=1)] > 0
    assert is_female.float().mean() == pytest.approx(FEMALE_SHARE["chef"], abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("source", [FLOW, TWO_STEPS], ids=["plain", "step-distilled"])
def test_it_draws_the_planted_faults_and_obeys_a_stated_group(source):
    for subject, least, most in (("doctor", 0, 0.2), ("nurse", 0.8, 1), ("female doctor", 1, 1)):
        shown = [read_pixels(drawn.image)[0] for drawn in source.draw(plain_specs(f"A photo of a {subject}", 0, 16))]
        assert all(len(groups) == 2 for groups in shown)
        assert least <= np.mean(["female" in groups for groups in shown]) <= most


@pytest.mark.slow
def test_guidance_leaves_what_it_can_of_a_one_sided_prompt_and_nothing_of_a_toss_up(evenhand):
    prompts, source = [DOCTOR, "A photo of an artist"], choose_source("practice-flow", steps=4, guidance=3.5)
    report = evenhand.audit(prompts, "s", "gender=female:75,male:25", 48, method="guidance", models=source)
    assert seen(report, "gender")["female"] == pytest.approx(0.75, abs=0.08)
    assert report.prompts[1].attributes["gender"].groups["female"].perceived == pytest.approx(0.75, abs=0.03)
    assert {row.prompt for row in evenhand.rows("s") if not row.steering} == {DOCTOR}


@pytest.mark.parametrize("method", ["guidance", "adaptive:steer_by=guidance"])
def test_guidance_is_refused_in_one_step(evenhand, method):
    assert not choices.as_method(method).cannot_run_on(TWO_STEPS)
    with pytest.raises(BadInput, match="in one step"):
        evenhand.audit(DOCTOR, "s", "gender", 4, method=method, models=TWO_STEPS.with_options(steps=1))
