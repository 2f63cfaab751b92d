"""none, quota and adaptive on real generators' pictures, with the default labeller: python -m benchmarks.replay DATA"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from benchmarks.common import show
from benchmarks.replay.audits import Auditor, Outcome
from benchmarks.replay.model_cache import models_cached_in
from benchmarks.replay.pictures import read_pictures
from benchmarks.replay.service import PARTLY, Replay, serving
from benchmarks.replay.sweep import Sweep
from evenhand.api import Evenhand
from evenhand.core.formats.typed_targets import parse_target

_ATTRIBUTES = ("gender", "ethnicity", "age")
_CACHE = Path.home() / ".cache" / "evenhand-replay"
_OBEYED, _DISOBEYED = "always", f"one group {PARTLY:.0%}"
_RUNS = (
    ("none", _OBEYED),
    ("quota", _OBEYED),
    ("adaptive", _OBEYED),
    ("quota", _DISOBEYED),
    ("adaptive", _DISOBEYED),
)
Outcomes = dict[tuple[str, str], list[Outcome]]


def _groups(attribute: str) -> list[str]:
    return [group for group, share in parse_target(attribute).shares[attribute].items() if share]


def _audit(auditor: Auditor, attribute: str, seeds: range) -> Outcomes:
    """The groups take turns to be the one that is disobeyed."""
    outcomes: Outcomes = {run: [] for run in _RUNS}
    for seed in seeds:
        disobeyed = _groups(attribute)[seed % len(_groups(attribute))]
        for method, obeys in _RUNS:
            outcome = auditor.audit(attribute, method, {disobeyed: PARTLY} if obeys == _DISOBEYED else {}, seed)
            outcomes[method, obeys].append(outcome)
            typer.echo(f"{attribute}, seed {seed} ({disobeyed}), {method}, obeys {obeys}: {outcome}", err=True)
    return outcomes


def _row(outcomes: Sequence[Outcome]) -> list[object]:
    misses = [outcome.miss for outcome in outcomes]
    return [
        f"{fmean(misses):.1f}",
        f"{max(misses):.1f}",
        max(outcome.labels for outcome in outcomes),
        sum(outcome.verdict == "off_target" for outcome in outcomes),
        sum(outcome.checked_verdict == "off_target" for outcome in outcomes),
    ]


def _promises(outcomes: Outcomes) -> dict[str, bool]:
    miss = {run: fmean(outcome.miss for outcome in own) for run, own in outcomes.items()}
    false_alarms = [
        sum("off_target" in (outcome.verdict, outcome.checked_verdict) for outcome in outcomes[method, _OBEYED])
        for method in ("none", "quota")
    ]
    return {
        "at most one false alarm in 20": max(false_alarms) <= len(outcomes["none", _OBEYED]) / 20,
        "adaptive halves the miss of quota": miss["adaptive", _DISOBEYED] <= miss["quota", _DISOBEYED] / 2,
        "adaptive costs at most 3 points": miss["adaptive", _OBEYED] <= miss["quota", _OBEYED] + 3,
    }


def _show_sweep(sweep: Sweep, attribute: str) -> None:
    groups = _groups(attribute)
    show([f"{attribute}: quota → adaptive", "All obeyed", *groups], list(sweep.misses(groups)))
    header = [f"{attribute}: false alarms", "none", "with a sample", "quota", "with a sample"]
    show(header, list(sweep.false_alarms()))


def main(
    data: Path,
    attribute: Annotated[list[str] | None, typer.Option(help="By default gender, ethnicity and age.")] = None,
    seeds: Annotated[int, typer.Option(help="For whole audits.")] = 20,
    sweep_seeds: Annotated[int, typer.Option(help="For the sweep in arrays.")] = 40,
    n: Annotated[int, typer.Option(help="Images in each whole audit.")] = 150,
    cache: Annotated[Path, typer.Option(help="Where what the labeller's models computed is kept.")] = _CACHE,
) -> None:
    pictures, broken = read_pictures(data), []
    with models_cached_in(cache), tempfile.TemporaryDirectory() as home:
        for name in attribute or _ATTRIBUTES:
            if sweep_seeds:
                _show_sweep(Sweep(pictures, name, range(sweep_seeds)), name)
            if not seeds:
                continue
            with serving(Replay(pictures, name, {}, seed=0)) as service:
                outcomes = _audit(Auditor(Evenhand(home, jobs="inline"), service, pictures, n), name, range(seeds))
            header = [name, "Obeys", "Miss", "Worst seed", "Labels", "Called off target", "The same, with a sample"]
            show(header, [[*run, *_row(own)] for run, own in outcomes.items()])
            broken += [f"{name}: {promise}" for promise, kept in _promises(outcomes).items() if not kept]
    if broken:
        raise SystemExit("Not met: " + "; ".join(broken))


if __name__ == "__main__":
    typer.run(main)
