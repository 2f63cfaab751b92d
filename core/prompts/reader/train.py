"""Rebuild the shipped prompt reader, for `evenhand train reader`."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional
from transformers import BertModel

from evenhand.core.files import replacing
from evenhand.core.prompts import augmentation
from evenhand.core.prompts.corpus import Example, read_examples, shipped_examples
from evenhand.core.prompts.reader import tokens
from evenhand.core.prompts.reader.model import EXITS, VERDICTS, WEIGHTS_FILE, PromptReader
from evenhand.core.prompts.reader.tokens import Tokens
from evenhand.core.prompts.reading import STATED, Reading
from evenhand.core.runtime.devices import best_device
from evenhand.core.runtime.names import MINILM

log = logging.getLogger(__name__)
_RANK, _RATE, _TOKENS_A_STEP = 40, 1.5e-3, 640


class Head(nn.Module):
    """Scores each token as the slot, and from the subject's state and the strongest of all, the rest of a reading."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.slot = nn.Linear(width, 1)
        self.hidden, self.summary = nn.Linear(3 * width, 256), nn.Linear(256, len(VERDICTS) + len(STATED))

    def forward(self, states: torch.Tensor, present: torch.Tensor, starts: torch.Tensor) -> tuple[torch.Tensor, ...]:
        slot = self.slot(states)[..., 0].masked_fill(starts < 0, -1e4)
        subject = (slot.softmax(1).detach()[..., None] * states).sum(1)
        strongest = states.masked_fill(~present[..., None], -1e4).amax(1)
        hidden = functional.gelu(self.hidden(torch.cat([states[:, 0], subject, strongest], 1)), approximate="tanh")
        return slot, *self.summary(functional.dropout(hidden, 0.1, self.training)).split(len(VERDICTS), 1)


class Student(nn.Module):
    """MiniLM with a LoRA on every linear layer, and a head at each exit."""

    def __init__(self) -> None:
        super().__init__()
        settings = {"hidden_act": "gelu_pytorch_tanh", "attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.05}
        bert = BertModel.from_pretrained(MINILM, add_pooling_layer=False, attn_implementation="eager", **settings)
        get_peft_model(bert, LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules="all-linear"))
        types = bert.embeddings.token_type_embeddings.weight
        types.data[1] = types.data[0]
        for name, weight in bert.named_parameters():
            weight.requires_grad |= any(part in name for part in ("LayerNorm", "token_type"))
        self.bert, self.heads = bert, nn.ModuleDict({str(layer): Head(bert.config.hidden_size) for layer in EXITS})

    def forward(self, batch: Tokens) -> list[tuple[torch.Tensor, ...]]:
        """At each exit, the logits of the slot, the verdict and what is stated."""
        ids, types, present, starts = (torch.tensor(part, device=self.bert.device) for part in batch)
        states = self.bert(ids, present, types, output_hidden_states=True).hidden_states
        return [head(states[int(layer)], present, starts) for layer, head in self.heads.items()]

    def trained(self) -> dict[str, torch.Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def save(self, folder: Path) -> None:
        weights = {name.removeprefix("bert."): each.to("cpu", torch.float16) for name, each in self.trained().items()}
        with replacing(folder / WEIGHTS_FILE) as partial:
            save_file(weights, partial)


def loss_of(student: Student, batch: Tokens, readings: Sequence[Reading]) -> torch.Tensor:
    device = student.bert.device
    verdicts = torch.tensor([VERDICTS.index(reading.reason) for reading in readings], device=device)
    labelled = np.array([[reading.slot] for reading in readings])
    distances = np.where(batch.starts < 0, np.inf, np.abs(batch.starts - labelled))
    slots, described = torch.tensor(distances.argmin(1), device=device), verdicts == 0
    stated = torch.tensor([[float(names[0] in r.stated) for names in STATED] for r in readings], device=device)
    losses = [
        functional.cross_entropy(verdict, verdicts, label_smoothing=0.005, reduction="sum")
        + functional.cross_entropy(slot[described], slots[described], reduction="sum")
        + functional.binary_cross_entropy_with_logits(states[described], stated[described], reduction="sum")
        for slot, verdict, states in student(batch)
    ]
    return (losses[-1] + 0.4 * sum(losses[:-1])) / len(readings)


def train_reader(folder: Path, extra: list[Path], epochs: int, seed: int) -> None:
    """Train on the shipped prompts and any extra files. An interrupted run goes on from its last whole epoch."""
    torch.manual_seed(seed)
    examples, checkpoint = [*shipped_examples(), *read_examples(extra)], folder / "checkpoint.pt"
    student, tokenizer = Student().to(best_device()).train(), tokens.prepared(Tokenizer.from_pretrained(MINILM))
    optimiser, done = torch.optim.AdamW(student.trained().values(), weight_decay=0.01, fused=True), 0
    if checkpoint.exists():
        done, weights, state = torch.load(checkpoint, map_location=best_device())
        student.load_state_dict(weights, strict=False)
        optimiser.load_state_dict(state)
    for number in range(done, epochs):
        rng = random.Random(f"{seed} {number}")
        torch.manual_seed(rng.getrandbits(32))
        varied = augmentation.epoch([example for example in examples if not example.held_out], rng)
        rng.shuffle(varied)
        steps = list(tokens.batches(tokenizer, [example.prompt for example in varied], _TOKENS_A_STEP))
        rng.shuffle(steps)
        for step, (members, batch) in enumerate(steps):
            progress = (number + (step + 0.5) / len(steps)) / epochs
            optimiser.param_groups[0]["lr"] = _RATE * min(progress / 0.03, 1 - progress)
            loss = loss_of(student, batch, [varied[i].reading for i in members])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(student.trained().values(), 1.0)
            optimiser.step()
            if step % 100 == 0:
                log.info("epoch %d, step %d of %d: loss %.3f", number + 1, step, len(steps), loss.item())
        student.save(folder)
        with replacing(checkpoint) as partial:
            torch.save((number + 1, student.trained(), optimiser.state_dict()), partial)
        scores = held_out_scores(PromptReader(folder), examples)
        log.info("held out: %.1f%% rightly rewritten, %.1f%% rightly left alone", *scores)


def held_out_scores(reader: PromptReader, examples: Sequence[Example]) -> tuple[float, float]:
    """Percent right, for ethnicity and gender. A rewrite must have the labelled slot exactly."""
    unseen = [example for example in examples if example.held_out]
    rewritten, kept = [], []
    for example, found in zip(unseen, reader.read([example.prompt for example in unseen]), strict=True):
        truth = example.reading
        wanted, added = (set() if r.reason else {"ethnicity", "gender"} - set(r.stated) for r in (truth, found))
        if wanted:
            rewritten.append(added == wanted and found.slot == truth.slot)
        else:
            kept.append(not added)
    return 100 * float(np.mean(rewritten)), 100 * float(np.mean(kept))
