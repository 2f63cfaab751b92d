"""The tuning loop on a tiny random language model."""

from collections import Counter

import numpy as np
import pytest
import torch

from evenhand.core.errors import BadInput
from evenhand.core.files import round_folder
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.methods.tuned import tuning
from evenhand.core.methods.tuned.model import Rewriter
from evenhand.core.methods.tuned.rounds import Tuning, measurement
from evenhand.core.methods.tuned.slots import Descriptors, Slot
from evenhand.core.prompts.corpus import shipped_examples
from evenhand.tasks.tuning import Tune
from tests import tiny
from tests.studies import DOCTOR, SKIN

TARGET = "gender=female:80,male:20"
SLOTS = [Slot("a doctor", 2), Slot("A very long photo of an engineer at work", 24)]


def test_one_pass_gives_what_decoding_each_descriptor_would(tiny_adapter):
    rewriter, target = Rewriter.load(tiny_adapter), parse_target(["skin_tone", "gender"])
    descriptors = Descriptors(rewriter, target)
    paths = [rewriter.tokenizer.encode(f" {tone}-skinned {gender}") for tone, gender in descriptors.cells]
    for slot, row in zip(SLOTS, descriptors.probabilities(SLOTS), strict=True):
        context = rewriter.tokenizer.encode(descriptors._context(slot))
        for path, found in zip(paths, row, strict=True):
            chance = 1.0
            for depth, token in enumerate(path):
                allowed = sorted({other[depth] for other in paths if other[:depth] == path[:depth]})
                logits = rewriter.model(input_ids=torch.tensor([context + path[:depth]], device=rewriter.device)).logits
                chance *= logits[0, -1, allowed].softmax(0)[allowed.index(token)].item()
            assert found == pytest.approx(chance, abs=1e-4)


def test_only_short_groups_train_each_at_a_rate_proportional_to_its_deficit(monkeypatch):
    pulls = []
    monkeypatch.setattr(tuning, "_epoch", lambda *given: pulls.append((given[2].tolist(), *given[4])))
    tuning.fine_tune(None, [], np.array([0.3, -0.4, 0.1, 0]), 0.01)
    assert pulls == [([1, -1, 0, 0], pytest.approx(0.003)), ([0, -1, 1, 0], pytest.approx(0.001))]


def test_a_surplus_counts_in_the_gap():
    seen = {("White",): 0.31, ("Black",): 0.23, ("Asian",): 0.23, ("Hispanic",): 0.23}
    assert measurement(parse_target("ethnicity"), seen).gap == pytest.approx(0.06)


@pytest.mark.parametrize(("method", "rate"), [("proportional", 0.02), ("direct", 0.004)])
def test_tuning_closes_the_gap_and_keeps_the_best_round(evenhand, tiny_adapter, tmp_path, method, rate):
    out = tmp_path / "out"
    history = evenhand.tune(TARGET, out, tiny_adapter, method=method, rate=rate, threshold=0.05)
    assert history.rounds[0].prompted.gap > 0.2 and history.converged
    assert all((round_folder(out, done.number) / "adapter_model.safetensors").exists() for done in history.rounds)
    assert history.ended
    unseen = tuning.open_slots(shipped_examples(), held_out=True)[: tuning.MEASURED_PROMPTS]
    reloaded, _ = tuning.bias_measure(Descriptors(Rewriter.load(out), history.tuning.target), unseen)
    assert reloaded.cells == pytest.approx(history.best.prompted.cells, abs=1e-6)
    batch = evenhand.rewrite(DOCTOR, "gender", 100, "tuned", out).batches[0]
    assert Counter(entry.added["gender"] for entry in batch)["female"] > 60
    with pytest.raises(BadInput, match="other settings"):
        evenhand.tune("gender", out, tiny_adapter)


def test_an_interrupted_run_goes_on_to_the_same_result(tiny_adapter, tmp_path):
    settings = Tuning(target=parse_target(TARGET), rounds=2, threshold=1e-6)
    *_, whole = tuning.precise_debias(tiny_adapter, tmp_path / "whole", settings)
    next(
        history
        for history in tuning.precise_debias(tiny_adapter, tmp_path / "cut", settings)
        if len(history.rounds) == 2
    )
    *_, resumed = tuning.precise_debias(tiny_adapter, tmp_path / "cut", settings)
    assert len(resumed.rounds) == 3
    assert resumed.rounds[-1].prompted.cells == pytest.approx(whole.rounds[-1].prompted.cells, abs=1e-5)


def test_a_stopped_run_claims_only_the_shares_that_its_adapter_writes(evenhand, tiny_adapter):
    out, settings = evenhand.home / "adapters" / "cut", Tuning(target=parse_target(TARGET), threshold=1e-6)
    next(history for history in tuning.precise_debias(tiny_adapter, out, settings) if len(history.rounds) == 1)
    [stopped] = evenhand.library.tuning_runs()
    assert not stopped.complete
    written = stopped.history.best.prompted.shares["gender"]["female"]
    [note] = evenhand.rewrite(DOCTOR, TARGET, 10, "tuned", out).notes
    assert f"{written:.1%}" in note and abs(written - 0.8) > 0.2


def test_image_feedback_asks_for_more_of_what_the_model_fails_to_draw(evenhand, tiny_adapter, tmp_path):
    feedback = evenhand.create_study("loop").feedback(DOCTOR, 96, "practice")
    history = evenhand.tune(SKIN, tmp_path / "out", tiny_adapter, feedback, method="direct", rate=0.004, rounds=3)
    assert history.best.perceived.gap < history.rounds[0].perceived.gap - 0.1
    assert history.rounds[-1].prompted.shares["skin_tone"]["medium"] > 0.6
    assert set(evenhand.library.tuning_runs()[0].perceived()) == set(range(len(history.rounds)))


@pytest.mark.slow
def test_the_train_command_gives_any_causal_model_equal_shares(tmp_path, command):
    command("train", "adapter", "adapter", "--language-model", tiny.language_model(tmp_path / "model"), "--steps", 120)
    rewriter = Rewriter.load(tmp_path / "adapter")
    untrained = Rewriter.untrained(rewriter.card.language_model, rank=8)
    before, after = (
        tuning.bias_measure(Descriptors(r, parse_target("age")), SLOTS)[0].gap for r in (untrained, rewriter)
    )
    assert after < before / 2


def test_the_warm_up_is_not_called_loading(evenhand, tiny_adapter, tmp_path, monkeypatch):
    settings = Tuning(target=parse_target("skin_tone"), rounds=1)
    said = []
    monkeypatch.setattr(tuning, "train_directly", lambda *_: said.append("TRAINED"))
    for progress in Tune(tuning=settings, out=tmp_path / "out", start=str(tiny_adapter)).steps(
        evenhand.workspace, "job"
    ):
        said.append(progress.message)
    assert said[said.index("TRAINED") - 1].startswith("Warming up")
