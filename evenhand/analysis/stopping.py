"""Decide from a run's labels whether more images would help: its gap, and each of its prompts."""

from collections.abc import Collection

import numpy as np

from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import AttributeResult, PromptResult, RunResult
from evenhand.core.statistics.intervals import Intervals
from evenhand.core.statistics.stopping import FIRST_LOOK, GIVE_UP_BELOW, chance_of_settling


def gap_is_precise(report: RunResult, precision: float) -> bool:
    """Whether chance leaves the run's gap at most this margin, or its first images give no gap to measure."""
    if not report.gap:
        return all(prompt.images >= FIRST_LOOK for prompt in report.prompts)
    return report.gap.chance <= precision


def open_prompts(run: JudgedRun) -> list[str]:
    """The prompts that have an open verdict. A set's prompts go on together, so that it keeps its balance of them."""
    return _prompts_of(run, [each for each in run.judged if "not_enough_data" in each.verdicts])


def promising_prompts(run: JudgedRun, among: Collection[str], growth: float) -> list[str]:
    """Those of some prompts that have an open verdict which `growth` times their images may well settle."""
    at_cap = {each.prompt: each.binding for each in run.projected(growth).judged}
    promising = [
        each
        for each in run.judged
        if (each.set_name or each.prompt in among)
        and any(
            _may_settle(result, at_cap[each.prompt][name], growth, run.tolerance)
            for name, result in each.binding.items()
            if result.verdict == "not_enough_data"
        )
    ]
    return [prompt for prompt in _prompts_of(run, promising) if prompt in among]


def _prompts_of(run: JudgedRun, results: list[PromptResult]) -> list[str]:
    """The prompts behind these results of prompts and sets, in the run's order."""
    own = {each.prompt for each in results if not each.set_name}
    sets = [run.view.prompts_in[each.set_name] for each in results if each.set_name]
    texts = (prompt.text for prompt in run.view.data.prompts)
    return [text for i, text in enumerate(texts) if text in own or any(members[i] for members in sets)]


def _may_settle(now: AttributeResult, at_cap: AttributeResult, growth: float, tolerance: float) -> bool:
    wanted, variance = np.array([[each.target, each.variance] for each in now.groups.values()], dtype=float).T
    later = Intervals(*np.array([[g.perceived, g.low, g.high] for g in at_cap.groups.values()], dtype=float).T)
    if np.isnan(later.share).any():
        return False  # no image shows a group
    if np.isnan(wanted).any():
        return True  # with no target there is nothing to give up on, and the user asked for the shares
    if_independent = (later.share * (1 - later.share)).sum() / max(now.counted - 1, 1)
    variance_ratio = variance.sum() / if_independent if if_independent > 0 else 1.0
    hidden = now.counts.hidden_part if now.counts else 0.0
    return chance_of_settling(later, now.counted, growth, variance_ratio, wanted, tolerance, hidden) >= GIVE_UP_BELOW
