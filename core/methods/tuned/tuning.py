"""Tune the shares that the rewriter writes: PreciseDebias's Algorithms 1 to 3, and direct tuning."""

import random
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from evenhand.core.files import replacing, write_whole
from evenhand.core.methods.tuned.card import ADAPTER_FILES
from evenhand.core.methods.tuned.model import Rewriter
from evenhand.core.methods.tuned.rounds import (
    DEFAULT_RATES,
    HISTORY_FILE,
    History,
    Measurement,
    Round,
    Tuning,
    measurement,
    read_history,
    round_folder,
)
from evenhand.core.methods.tuned.slots import Descriptors, Slot
from evenhand.core.prompts.corpus import Example, shipped_examples
from evenhand.core.runtime.devices import training_precision

_BATCH = 8
_PROMPTS_PER_GROUP = 32
_DIRECT_STEPS = 32
_DIRECT_SCHEDULE = (0.25, 1, 1, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.02)
_WARM_UP_STEPS = 40
MEASURED_PROMPTS = 32
_LONGEST_PROMPT = 160

# Given a round's number and adapter, makes and labels images, yielding as it goes; the last item is what they show.
ImageFeedback = Callable[[int, Path], Iterator[Measurement | None]]
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def precise_debias(
    start: Path, out: Path, tuning: Tuning, extra: Sequence[Example] = (), feedback: ImageFeedback | None = None
) -> Iterator[History]:
    """Algorithm 3, yielding as it goes. Every round is saved in `out`, and a run that finds rounds there goes on."""
    history = read_history(out) or History(tuning=tuning)
    rewriter = Rewriter.load(round_folder(out, history.rounds[-1].number) if history.rounds else start)
    descriptors = Descriptors(rewriter, tuning.target)
    training = open_slots(shipped_examples(), held_out=False)
    own = [Slot(example.prompt, example.reading.slot) for example in extra if example.reading.has_a_slot]
    training += own * max(1, len(training) // (4 * len(own) or 1))
    unseen = open_slots(shipped_examples(), held_out=True)[:MEASURED_PROMPTS]
    yield history  # the model has loaded, and round 0 may be the longest

    while not history.converged and (number := len(history.rounds)) <= tuning.rounds:
        began, rng = time.perf_counter(), random.Random(f"{tuning.seed} {number}")
        if not (round_folder(out, number) / "done").exists():
            _train_round(descriptors, training, history, rng)
            rewriter.card = rewriter.card.model_copy(update={"targets": (tuning.target,)})
            rewriter.save(round_folder(out, number))
            (round_folder(out, number) / "done").touch()
        else:
            rewriter.load_weights(round_folder(out, number))
        prompted, worst = bias_measure(descriptors, unseen)
        perceived = None
        for perceived in feedback(number, round_folder(out, number)) if feedback else ():  # noqa: B007
            yield history
        done = Round(
            number=number,
            prompted=prompted,
            perceived=perceived,
            worst_prompt=worst,
            seconds=time.perf_counter() - began,
        )
        history = _saved(history.model_copy(update={"rounds": (*history.rounds, done)}), out)
        yield history
    yield _saved(history.model_copy(update={"ended": True}), out)


def bias_measure(descriptors: Descriptors, slots: Sequence[Slot]) -> tuple[Measurement, float]:
    """Algorithm 1, with exact probabilities in place of sampling. Also the gap of the worst single prompt."""
    table = descriptors.probabilities(slots)

    def measured(row: np.ndarray) -> Measurement:
        return measurement(descriptors.target, dict(zip(descriptors.cells, row.tolist(), strict=True)))

    return measured(table.mean(axis=0)), max(measured(row).gap for row in table)


def fine_tune(descriptors: Descriptors, slots: Sequence[Slot], deficits: np.ndarray, base_rate: float) -> None:
    """Algorithm 2: one epoch on each short group, at a rate proportional to its deficit (equation 8)."""
    surplus = (-deficits).clip(min=0)
    for cell in np.flatnonzero(deficits > 0):
        # Against all other groups, two short ones take turns to rob each other while a surplus lingers.
        labels = np.eye(len(deficits))[cell] - surplus / surplus.sum()
        _epoch(descriptors, slots, labels, lambda found, wanted: -(found * wanted).sum(), [base_rate * deficits[cell]])


def train_directly(descriptors: Descriptors, slots: Sequence[Slot], shares: np.ndarray, rate: float) -> None:
    """Train the slot's probabilities onto the shares, as a soft label."""
    _epoch(descriptors, slots, shares, distance, [rate * part for part in _DIRECT_SCHEDULE])


def distance(log_probabilities: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """The root of the KL divergence. Its gradient keeps its size near the target, where AdamW would all but stop."""
    wanted = shares.expand_as(log_probabilities)
    return functional.kl_div(log_probabilities, wanted, reduction="batchmean").clamp(min=1e-8).sqrt()


def share_optimiser(rewriter: Rewriter) -> torch.optim.AdamW:
    """It trains only the upper layers, which is enough and spares most of the backward pass."""
    weights = rewriter.unfreeze(slice(rewriter.card.frozen_layers, None))
    return torch.optim.AdamW(weights, betas=(0.9, 0.95), weight_decay=0, fused=True)


def _epoch(descriptors: Descriptors, slots: Sequence[Slot], labels: np.ndarray, loss: Loss, rates: list[float]) -> None:
    """The learning rate runs through `rates` from start to end."""
    rewriter, starts = descriptors.rewriter, range(0, len(slots), _BATCH)
    optimiser = share_optimiser(rewriter)
    wanted = torch.tensor(labels, dtype=torch.float32, device=rewriter.device)
    for first, place in zip(starts, np.linspace(0, len(rates) - 1, len(starts)), strict=True):
        optimiser.param_groups[0]["lr"] = float(np.interp(place, range(len(rates)), rates))
        with training_precision(rewriter.device):
            found = descriptors.log_probabilities(slots[first : first + _BATCH])
        optimiser.zero_grad()
        loss(found, wanted).backward()
        optimiser.step()


def _train_round(descriptors: Descriptors, slots: list[Slot], history: History, rng: random.Random) -> None:
    tuning = history.tuning
    wanted = np.array(list(tuning.target.cells().values()))
    if not history.rounds:
        # The authors' code first trains on all groups equally. The shipped adapter has had that for its own groups.
        if not any(list(known.cells()) == descriptors.cells for known in descriptors.rewriter.card.targets):
            equal = np.full(len(wanted), 1 / len(wanted))
            train_directly(descriptors, rng.choices(slots, k=_WARM_UP_STEPS * _BATCH), equal, DEFAULT_RATES["direct"])
        return
    last = history.rounds[-1]
    deficits = wanted - last.steering.cells
    if tuning.method == "proportional":
        fine_tune(descriptors, rng.sample(slots, _PROMPTS_PER_GROUP), deficits, tuning.base_rate)
    else:
        # With words as the measure this is the target itself; with images, the words make up for what those lack.
        words = (last.prompted.cells + deficits).clip(min=0)
        rate = tuning.base_rate * min(1, max(0.25, 5 * last.steering.gap))
        train_directly(descriptors, rng.sample(slots, _DIRECT_STEPS * _BATCH), words / words.sum(), rate)


def open_slots(examples: Sequence[Example], held_out: bool) -> list[Slot]:
    """Prompts with a subject to describe, in a fixed shuffled order."""
    slots = [
        Slot(example.prompt, example.reading.slot)
        for example in examples
        if example.held_out == held_out and len(example.prompt) < _LONGEST_PROMPT
        if example.label in ("p", "pa", "pg") and example.reading.has_a_slot
    ]
    return random.Random(0).sample(slots, len(slots))


def _saved(history: History, out: Path) -> History:
    """Keep the best round at the top of `out`, so that the folder is itself an adapter."""
    for name in ADAPTER_FILES:
        with replacing(out / name) as partial:
            shutil.copyfile(round_folder(out, history.best.number) / name, partial)
    write_whole(out / HISTORY_FILE, history.model_dump_json(indent=1))
    return history
