"""Train an adapter with equal shares for any causal model, for `evenhand train adapter`."""

import random
from pathlib import Path

import torch

from evenhand.core.methods.tuned.model import Rewriter
from evenhand.core.methods.tuned.slots import Descriptors
from evenhand.core.methods.tuned.tuning import distance, open_slots, share_optimiser
from evenhand.core.prompts.corpus import read_examples, shipped_examples
from evenhand.core.runtime.devices import best_device, has_fast_bfloat16, training_precision
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.targets.target import equal_target

_TUNED_TOGETHER = (("ethnicity", "gender"), ("skin_tone",), ("age",))


def train_adapter(folder: Path, language_model: str, extra: list[Path], steps: int, seed: int) -> None:
    """Train every built-in group's share to be equal, on the shipped prompts and any extra files."""
    torch.manual_seed(seed)
    dtype = torch.bfloat16 if has_fast_bfloat16(best_device()) else torch.float32
    rewriter, rng = Rewriter.untrained(language_model, rank=16, dtype=dtype), random.Random(seed)
    targets = tuple(equal_target(BUILT_IN[name] for name in names) for names in _TUNED_TOGETHER)
    tables = [Descriptors(rewriter, target) for target in targets]
    examples = [*shipped_examples(), *read_examples(extra)]
    slots, optimiser = open_slots(examples, held_out=False), share_optimiser(rewriter)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 5e-4 * min((step + 1) / 10, 1 - step / steps)
        with training_precision(rewriter.device):
            found = [table.log_probabilities(rng.sample(slots, 4)) for table in tables]
        optimiser.zero_grad()
        torch.stack([distance(rows, rows.new_tensor(1 / rows.shape[1])) for rows in found]).sum().backward()
        optimiser.step()
    rewriter.card = rewriter.card.model_copy(update={"targets": targets})
    rewriter.save(folder, torch.float16)
