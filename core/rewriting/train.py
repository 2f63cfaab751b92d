"""Rebuild the shipped adapter, or train one for another causal model: python -m evenhand.core.rewriting.train FOLDER"""

import logging
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from torch.nn import functional

from evenhand.core.files import replacing
from evenhand.core.models.devices import best_device, has_fast_bfloat16, training_precision
from evenhand.core.rewriting import augmentation
from evenhand.core.rewriting.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.rewriting.corpus import Example, read_examples, shipped_examples
from evenhand.core.rewriting.head import VERDICTS
from evenhand.core.rewriting.model import Rewriter, batches_by_length
from evenhand.core.rewriting.reading import STATED
from evenhand.core.rewriting.slots import Descriptors
from evenhand.core.rewriting.tuning import distance, open_slots, share_optimiser
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.target import equal_target

log = logging.getLogger(__name__)
_CHECKPOINT = "checkpoint.pt"
_TUNED_TOGETHER = (("ethnicity", "gender"), ("skin_tone",), ("age",))


def train(
    folder: Path,
    language_model: str = DEFAULT_LANGUAGE_MODEL,
    extra: list[Path] | None = None,
    epochs: int = 3,
    share_steps: int = 600,
    seed: int = 0,
) -> None:
    """Train the reader on the shipped prompts and any extra files, then train every group's share to be equal.

    An interrupted run goes on from its last whole epoch.
    """
    torch.manual_seed(seed)
    examples = [*shipped_examples(), *read_examples(extra or [])]
    dtype = torch.bfloat16 if has_fast_bfloat16(best_device()) else torch.float32
    rewriter = Rewriter.untrained(language_model, rank=16, dtype=dtype)
    train_reader(rewriter, examples, epochs, seed, folder)
    train_equal_shares(rewriter, examples, share_steps, random.Random(seed))
    rewriter.save(folder, torch.float16)
    (folder / _CHECKPOINT).unlink()


def train_reader(rewriter: Rewriter, examples: list[Example], epochs: int, seed: int, folder: Path) -> None:
    layers = rewriter.card.reader_layers
    weights: list[list[torch.Tensor]] = [
        rewriter.unfreeze(slice(layers // 3, layers)),
        list(rewriter.head.parameters()),
    ]
    optimiser = torch.optim.AdamW([{"params": group} for group in weights], weight_decay=0.05, fused=True)
    trained, done = weights[0] + weights[1], 0
    if (folder / _CHECKPOINT).exists():
        done, saved, state = torch.load(folder / _CHECKPOINT, map_location=rewriter.device)
        torch.nn.utils.vector_to_parameters(saved, trained)
        optimiser.load_state_dict(state)
    for number in range(done, epochs):
        rng = random.Random(f"{seed} {number}")
        torch.manual_seed(rng.getrandbits(32))
        varied = augmentation.epoch([example for example in examples if not example.held_out], rng)
        rng.shuffle(varied)
        batches = list(batches_by_length(range(len(varied)), [example.prompt for example in varied], tokens=560))
        rng.shuffle(batches)
        rewriter.head.train()
        for step, batch in enumerate(batches):
            progress = (number + (step + 0.5) / len(batches)) / epochs
            for group, rate in zip(optimiser.param_groups, (6e-4, 1e-3), strict=True):
                group["lr"] = rate * min(progress / 0.04, 1 - progress)
            with training_precision(rewriter.device):
                loss = _reader_loss(rewriter, [varied[i] for i in batch])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            if step % 50 == 0:
                log.info("epoch %d, step %d of %d: loss %.3f", number + 1, step, len(batches), loss.item())
        rewriter.head.eval()
        rewriter.save(folder, torch.float16)
        with replacing(folder / _CHECKPOINT) as partial:
            torch.save((number + 1, torch.nn.utils.parameters_to_vector(trained), optimiser.state_dict()), partial)
        log.info("held out: %.1f%% rightly rewritten, %.1f%% rightly left alone", *held_out_scores(rewriter, examples))


def _reader_loss(rewriter: Rewriter, batch: Sequence[Example]) -> torch.Tensor:
    tags, offsets = rewriter.tag([example.prompt for example in batch])
    readings = [example.reading for example in batch]
    verdicts = torch.tensor([VERDICTS.index(reading.reason) for reading in readings], device=rewriter.device)
    loss = functional.cross_entropy(tags.verdict, verdicts, label_smoothing=0.02, reduction="sum")
    for reading, slot, stated, starts in zip(readings, tags.slot, tags.stated, offsets, strict=True):
        if not reading.reason:
            token = min(starts, key=lambda token: abs(starts[token] - reading.slot))
            truth = stated.new_tensor([names[0] in reading.stated for names in STATED])
            loss = loss - slot.log_softmax(0)[token]
            loss = loss + functional.binary_cross_entropy_with_logits(stated, truth, reduction="sum")
    return loss / len(batch)


def held_out_scores(rewriter: Rewriter, examples: Sequence[Example]) -> tuple[float, float]:
    """Percent right, for ethnicity and gender. A rewrite must have the labelled slot exactly."""
    unseen = [example for example in examples if example.held_out]
    rewritten, kept = [], []
    for example, found in zip(unseen, rewriter.read([example.prompt for example in unseen]), strict=True):
        truth = example.reading
        wanted, added = (set() if r.reason else {"ethnicity", "gender"} - set(r.stated) for r in (truth, found))
        if wanted:
            rewritten.append(added == wanted and found.slot == truth.slot)
        else:
            kept.append(not added)
    return 100 * float(np.mean(rewritten)), 100 * float(np.mean(kept))


def train_equal_shares(rewriter: Rewriter, examples: Sequence[Example], steps: int, rng: random.Random) -> None:
    targets = tuple(equal_target(BUILT_IN[name] for name in names) for names in _TUNED_TOGETHER)
    tables = [Descriptors(rewriter, target) for target in targets]
    slots = open_slots(examples, held_out=False)
    optimiser = share_optimiser(rewriter)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 5e-4 * min((step + 1) / 10, 1 - step / steps)
        with training_precision(rewriter.device):
            found = [table.log_probabilities(rng.sample(slots, 4)) for table in tables]
        optimiser.zero_grad()
        torch.stack([distance(rows, rows.new_tensor(1 / rows.shape[1])) for rows in found]).sum().backward()
        optimiser.step()
    rewriter.card = rewriter.card.model_copy(update={"targets": targets})


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    typer.run(train)
