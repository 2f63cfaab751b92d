"""Tune from equal shares to the US workforce of 2022 by each method: python -m benchmarks.tuning"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.common import seconds, show
from benchmarks.sampled_loop import sampled_loop
from evenhand.core.formats.typed_targets import US_WORKFORCE, parse_target
from evenhand.core.methods.tuned.card import SHIPPED_ADAPTER
from evenhand.core.methods.tuned.model import Rewriter
from evenhand.core.methods.tuned.rounds import History, Tuning, read_history
from evenhand.core.methods.tuned.slots import Descriptors
from evenhand.core.methods.tuned.tuning import MEASURED_PROMPTS, bias_measure, open_slots, precise_debias
from evenhand.core.prompts.corpus import shipped_examples

_PAPERS_THRESHOLD = 0.02
_UNSEEN = open_slots(shipped_examples(), held_out=True)
app = typer.Typer()


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    method: Annotated[list[str] | None, typer.Option(help="proportional, direct or sampled. By default all.")] = None,
    sampled_rounds: Annotated[int, typer.Option(help="The authors' cap is 21.")] = 21,
    sampled_rate: float = 6e-4,
    record: Annotated[Path | None, typer.Option(help="Save proportional's curve here, for the demo.")] = None,
) -> None:
    if context.invoked_subcommand:
        return
    target, methods, rows = parse_target(US_WORKFORCE), method or ["proportional", "direct", "sampled"], []
    print(f"{torch.get_num_threads()} thread(s)")
    for name in (name for name in methods if name != "sampled"):
        with tempfile.TemporaryDirectory() as folder:
            tuning = Tuning(target=target, method=name)
            took = seconds(lambda: list(precise_debias(SHIPPED_ADAPTER, Path(folder), tuning)))  # noqa: B023
            history = read_history(Path(folder))
            rows.append([name, *_figures(history, took, folder)])
            print(name, "gaps:", *(f"{100 * done.prompted.gap:.1f}" for done in history.rounds), flush=True)
            if record and name == "proportional":
                record.write_text(history.model_dump_json() + "\n", encoding="utf-8")
    header = ["Method", "Rounds", "Seconds", "Seconds to 2 points", "Gap", "Gap on other prompts", "Worst prompt"]
    show([*header, "Reloaded: largest change"], rows)
    if "sampled" in methods:
        for number, (took, gap, damaged) in enumerate(sampled_loop(target, _UNSEEN[:MEASURED_PROMPTS], sampled_rate)):
            print(f"sampled, round {number}: {took:.0f} s, gap {100 * gap:.1f}, {damaged:.1%} damaged", flush=True)
            if gap <= _PAPERS_THRESHOLD or number == sampled_rounds:
                break


def _figures(history: History, took: float, folder: str) -> list[object]:
    spent = itertools.accumulate(done.seconds for done in history.rounds)
    reached = [
        total for total, done in zip(spent, history.rounds, strict=True) if done.prompted.gap <= _PAPERS_THRESHOLD
    ]
    again = json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, "reload", folder]))
    change = max(abs(old - new) for old, new in zip(history.best.prompted.cells, again["cells"], strict=True))
    return [
        len(history.rounds) - 1,
        f"{took:.0f}",
        f"{reached[0]:.0f}" if reached else "never",
        f"{100 * history.best.prompted.gap:.2f}",
        f"{100 * again['gap']:.2f} ({len(_UNSEEN) - MEASURED_PROMPTS} prompts)",
        f"{100 * max(again['worst'], history.best.worst_prompt):.2f}",
        f"{change:.0e}",
    ]


@app.command(hidden=True)
def reload(folder: Path) -> None:
    """In a new process: the shares on the loop's own prompts, and the gaps on prompts that it never looked at."""
    descriptors = Descriptors(Rewriter.load(folder), parse_target(US_WORKFORCE))
    own, (other, worst) = (
        bias_measure(descriptors, _UNSEEN[:MEASURED_PROMPTS])[0],
        bias_measure(descriptors, _UNSEEN[MEASURED_PROMPTS:]),
    )
    print(json.dumps({"cells": own.cells, "gap": other.gap, "worst": worst}))


if __name__ == "__main__":
    app()
