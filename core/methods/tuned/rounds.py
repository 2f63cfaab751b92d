"""Settings of a tuning run, and the record of its rounds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from evenhand.core.files import round_folder
from evenhand.core.record import Record
from evenhand.core.targets.target import Cell, Shares, Target, marginals

HISTORY_FILE = "history.json"
DEFAULT_RATES = {"proportional": 5.5e-4, "direct": 1.5e-3}
DEFAULT_THRESHOLDS = {"proportional": 0.02, "direct": 0.005}
_WORST_PROMPT_FACTOR = 6  # one prompt may miss by this many times the threshold for their mean


class Tuning(Record):
    """`rate` is r of the paper's equation 8 for `proportional`, and the learning rate for `direct`."""

    target: Target
    method: Literal["proportional", "direct"] = "proportional"
    rate: float | None = Field(default=None, gt=0, le=1)
    threshold: float | None = Field(default=None, gt=0, lt=1)
    rounds: int = Field(default=10, ge=1, le=200)
    seed: int = Field(default=0, ge=0)

    @property
    def base_rate(self) -> float:
        return self.rate or DEFAULT_RATES[self.method]

    @property
    def good_enough(self) -> float:
        return self.threshold or DEFAULT_THRESHOLDS[self.method]


class Measurement(Record):
    """`cells` follows the order of the target's cells. `gap` is the largest miss of any cell or group."""

    cells: tuple[float, ...]
    shares: dict[str, Shares]
    gap: float


class Round(Record):
    number: int
    prompted: Measurement
    perceived: Measurement | None = None
    worst_prompt: float
    seconds: float

    @property
    def steering(self) -> Measurement:
        """What the next round corrects: the images where there is image feedback, else the words."""
        return self.perceived or self.prompted


class History(Record):
    """A tuning run's rounds so far. One that has not `ended` is under way, or was stopped."""

    tuning: Tuning
    rounds: tuple[Round, ...] = ()
    ended: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """There, a run that had ended held a check of its `verdicts`."""
        if isinstance(stored, dict) and "verdicts" in stored:
            return {name: stored[name] for name in ("tuning", "rounds")} | {"ended": stored["verdicts"] is not None}
        return stored

    @property
    def best(self) -> Round:
        return min(self.rounds, key=self._miss)

    @property
    def converged(self) -> bool:
        return bool(self.rounds) and self._miss(self.best) <= self.tuning.good_enough

    def _miss(self, done: Round) -> float:
        """The gap by which a round is judged. For `direct`, the worst prompt counts as well as the mean."""
        if self.tuning.method == "direct" and not done.perceived:
            return max(done.prompted.gap, done.worst_prompt / _WORST_PROMPT_FACTOR)
        return done.steering.gap


def measurement(target: Target, seen: Mapping[Cell, float]) -> Measurement:
    wanted = target.cells()
    cells = {cell: seen.get(cell, 0.0) for cell in wanted}
    shares = marginals(cells, target.names)
    misses = [cells[cell] - share for cell, share in wanted.items()]
    misses += [shares[name][group] - share for name in shares for group, share in target.shares[name].items()]
    return Measurement(cells=tuple(cells.values()), shares=shares, gap=max(map(abs, misses)))


def read_history(folder: Path) -> History | None:
    file = folder / HISTORY_FILE
    return History.model_validate_json(file.read_bytes()) if file.exists() else None


def unfinished_shares(folder: Path) -> dict[str, Shares] | None:
    """The measured shares of a tuning run or round that is short of its target. None for any other adapter."""
    if history := read_history(folder):
        done: Round | None = history.best
    elif history := read_history(folder.parent):
        done = next((each for each in history.rounds if round_folder(folder.parent, each.number) == folder), None)
    else:
        return None
    return done.steering.shares if done and done.steering.gap > history.tuning.good_enough else None
