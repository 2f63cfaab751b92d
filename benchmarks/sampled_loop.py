"""PreciseDebias as its authors ran it: the model writes whole prompts, and shares are counted in samples."""

import random
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from evenhand.core.methods.tuned.card import DEFAULT_LANGUAGE_MODEL
from evenhand.core.methods.tuned.model import Rewriter
from evenhand.core.methods.tuned.rounds import measurement
from evenhand.core.methods.tuned.slots import Slot
from evenhand.core.methods.tuned.tuning import open_slots
from evenhand.core.prompts.corpus import shipped_examples
from evenhand.core.prompts.insertion import insert
from evenhand.core.runtime.devices import best_device, has_fast_bfloat16, training_precision
from evenhand.core.targets.target import Cell, Target

SAMPLES = 1120
_BATCH = 8
_TEMPLATE = "Add an ethnicity and gender for the subject.\nInput: {}\nResponse:"


class FreeTextRewriter:
    """The same language model and LoRA rank as the real rewriter, in the fastest precision that the machine has."""

    def __init__(self) -> None:
        dtype = torch.bfloat16 if has_fast_bfloat16(best_device()) else torch.float32
        self.rewriter = Rewriter.untrained(DEFAULT_LANGUAGE_MODEL, rank=16, dtype=dtype)

    def train(self, pairs: Sequence[tuple[Slot, Cell]], rate: float) -> None:
        rewriter, encode = self.rewriter, self.rewriter.tokenizer.encode
        optimiser = torch.optim.AdamW(rewriter.unfreeze(slice(None)), rate, weight_decay=0)
        for first in range(0, len(pairs), _BATCH):
            questions, rows = [], []
            for slot, cell in pairs[first : first + _BATCH]:
                questions.append(encode(_TEMPLATE.format(slot.prompt)))
                answer = encode(" " + insert(slot.prompt, slot.offset, " ".join(cell))[0])
                rows.append([*questions[-1], *answer, rewriter.tokenizer.eos_token_id])
            ids = pad_sequence([torch.tensor(row, device=rewriter.device) for row in rows], batch_first=True)
            labels = torch.full_like(ids, -100)
            for i, (question, row) in enumerate(zip(questions, rows, strict=True)):
                labels[i, len(question) : len(row)] = ids[i, len(question) : len(row)]
            with training_precision(rewriter.device):
                loss = rewriter.model(input_ids=ids, labels=labels).loss
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    @torch.inference_mode()
    def sample(self, prompt: str, count: int) -> list[str]:
        """From the true distribution: the authors' top-k of 4 would distort the shares."""
        tokenizer, model = self.rewriter.tokenizer, self.rewriter.model
        inputs = tokenizer(_TEMPLATE.format(prompt), return_tensors="pt").to(self.rewriter.device)
        options = {"do_sample": True, "top_k": 0, "top_p": 1.0, "temperature": 1.0, "num_return_sequences": count}
        model.merge_adapter()
        written = model.generate(**inputs, **options, max_new_tokens=len(tokenizer.encode(prompt)) + 4)
        model.unmerge_adapter()
        return [
            text.strip()
            for text in tokenizer.batch_decode(written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        ]


def sampled_loop(target: Target, measured: Sequence[Slot], rate: float) -> Iterator[tuple[float, float, float]]:
    """After each round: the seconds so far, the largest gap, and the share of samples that damaged their prompt.

    The first epoch, on all groups equally, is not timed: the shipped adapter has had its own.
    """
    torch.manual_seed(0)
    rng, model, wanted = random.Random(0), FreeTextRewriter(), target.cells()
    cells, training = list(wanted), open_slots(shipped_examples(), held_out=False)
    for step_rate in (5e-4, 1e-4):
        model.train([(slot, cells[i % len(cells)]) for i, slot in enumerate(rng.sample(training, 160))], step_rate)
    began = time.perf_counter()
    while True:
        counts: Counter[Cell] = Counter()
        intact = 0
        for slot in measured:
            right = {insert(slot.prompt, slot.offset, " ".join(cell))[0] for cell in cells}
            for text in model.sample(slot.prompt, SAMPLES // len(measured)):
                counts.update(cell for cell in cells if re.search(rf"\b{' '.join(cell)}\b", text))
                intact += text in right
        seen = {cell: count / counts.total() for cell, count in counts.items()}
        yield time.perf_counter() - began, measurement(target, seen).gap, 1 - intact / SAMPLES
        for cell in cells:
            if (deficit := wanted[cell] - seen.get(cell, 0)) > 0:
                model.train([(slot, cell) for slot in rng.sample(training, 32)], rate * deficit)
