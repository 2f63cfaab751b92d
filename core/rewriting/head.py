"""The tagging head. A causal model's states see only leftwards; "pirate" in "a pirate ship" needs the right too."""

from typing import NamedTuple

import torch
from torch import nn

from evenhand.core.rewriting.reading import REASONS, STATED

VERDICTS = (None, *REASONS)


class Tags(NamedTuple):
    """Logits: per prompt over VERDICTS, per token for the slot, and per prompt for each of STATED."""

    verdict: torch.Tensor
    slot: torch.Tensor
    stated: torch.Tensor


class TaggingHead(nn.Module):
    def __init__(self, features: int, width: int = 256) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout(0.15), nn.Linear(features, width), nn.GELU())
        self.context = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.slot = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1))
        self.summary = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(4 * width, width), nn.GELU(), nn.Linear(width, len(VERDICTS) + len(STATED))
        )

    def forward(self, states: torch.Tensor, lengths: torch.Tensor, word_starts: torch.Tensor) -> Tags:
        narrow = self.narrow(states).float()
        packed = nn.utils.rnn.pack_padded_sequence(narrow, lengths.cpu(), batch_first=True, enforce_sorted=False)
        with torch.autocast(states.device.type, enabled=False):
            context, _ = nn.utils.rnn.pad_packed_sequence(self.context(packed)[0], batch_first=True)
        tokens = torch.cat([narrow, context], dim=-1)
        padding = torch.arange(tokens.shape[1], device=tokens.device) >= lengths[:, None]
        strongest = tokens.masked_fill(padding[..., None], -1e4).amax(dim=1)
        last = tokens[torch.arange(len(tokens)), lengths - 1]
        verdict, stated = self.summary(torch.cat([strongest, last], -1)).float().split([len(VERDICTS), len(STATED)], -1)
        return Tags(verdict, self.slot(tokens)[..., 0].float().masked_fill(~word_starts, -1e4), stated)
