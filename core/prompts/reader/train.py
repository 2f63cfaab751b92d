"""Rebuild the shipped prompt reader, for `evenhand train reader`."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional
from transformers import XLMRobertaModel

from evenhand.core.files import replacing
from evenhand.core.prompts import augmentation
from evenhand.core.prompts.corpus import Example, read_examples, shipped_examples
from evenhand.core.prompts.reader import tokens
from evenhand.core.prompts.reader.chances import OTHER_LANGUAGE, VERDICTS
from evenhand.core.prompts.reader.encoder import EARLY_LAYERS, LAYERS
from evenhand.core.prompts.reader.model import WEIGHTS_FILE
from evenhand.core.prompts.reader.tokens import Tokens
from evenhand.core.prompts.reading import LANGUAGES, STATED, Reading
from evenhand.core.runtime.devices import best_device
from evenhand.core.runtime.names import READER

log = logging.getLogger(__name__)
_RANK, _RATE, _TOKENS_A_STEP, _HIDDEN = 32, 6e-4, 640, 256
_FURTHER_RATE = 3e-4
_KEPT_OF_THE_START = 0.4  # the two readers err on different prompts, and their mean on fewer (Wortsman et al., 2022)
_WARM_UP, _DECAY = 0.02, 0.7  # the parts of training in which the rate rises, and falls
_CHECKPOINTS_AN_EPOCH = 8
_WITH_STAND_INS = 0.6
_PROMPTS_A_STEP = 40  # about; a fixed divisor gives a long prompt the same weight as a short one

Step = tuple[Tokens, list[Reading]]


class Logits(NamedTuple):
    """The fields of `Chances`, for a batch."""

    slot: torch.Tensor
    role: torch.Tensor
    stated: torch.Tensor
    verdict: torch.Tensor
    language: torch.Tensor


class Head(nn.Module):
    """Judges the whole prompt from its pooled states, and each token as a person's slot."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.slots, self.person = nn.Linear(width, 2), nn.Linear(width, _HIDDEN)
        self.whole, self.context = nn.Linear(3 * width, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN)
        self.summary = nn.Linear(_HIDDEN, len(VERDICTS) + len(LANGUAGES) + 1)
        self.stated = nn.Linear(_HIDDEN, len(STATED))
        self.spelling = nn.Linear(width, len(LANGUAGES) + 1)
        self.activation = nn.GELU("tanh")

    def forward(self, early: torch.Tensor, states: torch.Tensor, present: torch.Tensor, starts: torch.Tensor) -> Logits:
        slot, role = self.slots(states).masked_fill(starts[..., None] < 0, -1e4).unbind(-1)
        present = present[..., None]
        mean, strongest = (states * present).sum(1) / present.sum(1), states.masked_fill(~present, -1e4).amax(1)
        pooled = functional.dropout(torch.cat([states[:, 0], mean, strongest], 1), 0.1, self.training)
        whole = self.activation(self.whole(pooled))
        stated = self.stated(self.activation(self.person(states) + self.context(whole)[:, None]))
        verdict, language = self.summary(whole).tensor_split([len(VERDICTS)], 1)
        spelling = self.spelling((early.detach() * present).sum(1) / present.sum(1).sqrt())
        return Logits(slot, role, stated, verdict, language + spelling)


class Student(nn.Module):
    """The encoder's first layers, frozen in `dtype`, with a LoRA on every linear layer and a head."""

    def __init__(self, dtype: torch.dtype = torch.bfloat16) -> None:
        super().__init__()
        self.base = XLMRobertaModel.from_pretrained(
            READER,
            dtype=dtype,
            add_pooling_layer=False,
            num_hidden_layers=LAYERS,
            hidden_act="gelu_pytorch_tanh",
            attn_implementation="eager",
            attention_probs_dropout_prob=0.0,
            hidden_dropout_prob=0.0,
        )
        get_peft_model(self.base, LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules="all-linear"))
        for module in self.base.modules():
            module.cast_input_dtype_enabled = False  # peft would copy each input to float32, and autocast copy it back
        self.head = Head(self.base.config.hidden_size)

    def forward(self, batch: Tokens) -> Logits:
        ids, present, starts = (torch.tensor(part, device=self.base.device) for part in batch)
        with torch.autocast(self.base.device.type, torch.bfloat16, enabled=self.base.dtype == torch.bfloat16):
            states = self.base(ids, present, output_hidden_states=True).hidden_states
        return self.head(states[EARLY_LAYERS].float(), states[LAYERS].float(), present, starts)

    def trained(self) -> dict[str, torch.Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    @torch.no_grad()
    def load(self, folder: Path, part: float = 1.0) -> None:
        """Take a saved reader's weights, or move this part of the way to them."""
        saved = load_file(folder / WEIGHTS_FILE)
        for name, weight in self.trained().items():
            weight.lerp_(saved[name.removeprefix("base.")].to(weight), part)

    def save(self, folder: Path) -> None:
        weights = {name.removeprefix("base."): each.to("cpu", torch.float16) for name, each in self.trained().items()}
        with replacing(folder / WEIGHTS_FILE) as partial:
            save_file(weights, partial)


def loss_of(logits: Logits, batch: Tokens, readings: Sequence[Reading]) -> torch.Tensor:
    """The summed cross-entropy of whatever each prompt's label says."""
    ignored = -100
    verdict, language, slot = np.full((3, len(readings)), ignored)
    role, stated = np.full(logits.role.shape, np.nan), np.full(logits.stated.shape, np.nan)
    for row, (reading, starts) in enumerate(zip(readings, batch.starts, strict=True)):
        if reading.reason == "not_english":
            language[row] = OTHER_LANGUAGE
            continue
        language[row] = LANGUAGES.index(reading.language)
        verdict[row] = VERDICTS.index((reading.reason, reading.unrelated))
        if not reading.reason and reading.language == "en":
            slot[row], role[row, starts >= 0] = _token_at(reading.slot, starts), 0
            for offset, names in [
                (reading.slot, reading.stated),
                *((each.slot, each.stated) for each in reading.others),
            ]:
                token = _token_at(offset, starts)
                role[row, token], stated[row, token] = 1, _flags(names)
        elif not reading.reason or reading.unrelated:
            stated[row, 0] = _flags(reading.stated)
    return (
        _choice_loss(logits.verdict, verdict, smoothing=0.01)
        + _choice_loss(logits.language, language, smoothing=0.01) / 2
        + _choice_loss(logits.slot, slot)
        + _flag_loss(logits.role, role) / 2
        + _flag_loss(logits.stated, stated)
    )


def _token_at(offset: int, starts: np.ndarray) -> int:
    return int(np.where(starts < 0, np.inf, np.abs(starts - offset)).argmin())


def _flags(stated: Sequence[str]) -> list[bool]:
    return [names[0] in stated for names in STATED]


def _choice_loss(logits: torch.Tensor, truth: np.ndarray, smoothing: float = 0.0) -> torch.Tensor:
    wanted = torch.tensor(truth, device=logits.device)
    return functional.cross_entropy(logits, wanted, label_smoothing=smoothing, reduction="sum")


def _flag_loss(logits: torch.Tensor, truth: np.ndarray) -> torch.Tensor:
    """Binary cross-entropy where the truth is not NaN."""
    wanted = torch.tensor(truth, dtype=logits.dtype, device=logits.device)
    known = ~wanted.isnan()
    return functional.binary_cross_entropy_with_logits(logits[known], wanted[known], reduction="sum")


def _steps(examples: Sequence[Example], tokenizer: Tokenizer, rng: random.Random) -> list[Step]:
    encoded = [tokens.encoded(tokenizer, example.prompt, rng.random() < _WITH_STAND_INS) for example in examples]
    steps = [
        (batch, [examples[i].reading for i in members]) for members, batch in tokens.batches(encoded, _TOKENS_A_STEP)
    ]
    return rng.sample(steps, len(steps))


def train_reader(folder: Path, extra: list[Path], epochs: int, seed: int, start_from: Path | None = None) -> None:
    """Train on the shipped prompts and any extra files. An interrupted run goes on from its last checkpoint.

    `start_from` is the folder of a reader to train further, at a lower rate. The result is then averaged with it.
    """
    torch.manual_seed(seed)
    examples = [*(example for example in shipped_examples() if not example.held_out), *read_examples(extra)]
    student, tokenizer = Student().to(best_device()).train(), tokens.prepared(Tokenizer.from_pretrained(READER))
    if start_from:
        student.load(start_from)
    rate = _FURTHER_RATE if start_from else _RATE
    optimiser = torch.optim.AdamW(student.trained().values(), betas=(0.9, 0.99), weight_decay=0.05, fused=True)
    checkpoint, done, parts = folder / "checkpoint.pt", 0, epochs * _CHECKPOINTS_AN_EPOCH
    if checkpoint.exists():
        done, weights, state = torch.load(checkpoint, map_location=best_device())
        student.load_state_dict(weights, strict=False)
        optimiser.load_state_dict(state)
    for part in range(done, parts):
        epoch, first = divmod(part, _CHECKPOINTS_AN_EPOCH)
        varied = augmentation.epoch(examples, random.Random(f"{seed} {epoch}"))[first::_CHECKPOINTS_AN_EPOCH]
        rng = random.Random(f"{seed} {epoch} {first}")
        torch.manual_seed(rng.getrandbits(32))
        steps, total = _steps(varied, tokenizer, rng), 0.0
        for step, (batch, readings) in enumerate(steps):
            progress = (part + (step + 0.5) / len(steps)) / parts
            optimiser.param_groups[0]["lr"] = rate * min(progress / _WARM_UP, 1, (1 - progress) / _DECAY)
            loss = loss_of(student(batch), batch, readings)
            optimiser.zero_grad()
            (loss / _PROMPTS_A_STEP).backward()
            torch.nn.utils.clip_grad_norm_(student.trained().values(), 1.0, foreach=True)
            optimiser.step()
            total += loss.item()
        student.save(folder)
        with replacing(checkpoint) as partial:
            torch.save((part + 1, student.trained(), optimiser.state_dict()), partial)
        log.info("%d of %d parts done: %d prompts, loss %.3f", part + 1, parts, len(varied), total / len(varied))
    if start_from:
        student.load(start_from, _KEPT_OF_THE_START)
        student.save(folder)
