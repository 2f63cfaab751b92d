"""One attribute of one prompt: from its labels to shares and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.core.estimation import metrics
from evenhand.core.estimation.intervals import Interval, wilson
from evenhand.core.estimation.shares import NONE, Observations, estimate
from evenhand.core.estimation.verdicts import Needed, judge, still_needed
from evenhand.observations import Observed
from evenhand.reporting.results import AttributeResult, GroupResult


@dataclass
class Judge:
    """`in_words` is whether groups were asked for in prompts; `steered` whether this labeller chose what to ask."""

    observed: Observed
    blocked: np.ndarray
    tolerance: float
    in_words: bool
    steered: bool

    @cached_property
    def _run(self) -> Observations:
        # The blind sample skips blacked-out images, so they must not be in what it is compared with.
        return self.observed.seen[~self.blocked]

    def result(
        self, rows: np.ndarray, wanted: Mapping[str, float] | None, reason: str | None = None
    ) -> AttributeResult:
        everything, seen = self.observed.seen[rows], self.observed.seen[rows[~self.blocked[rows]]]
        groups, found = self.observed.groups, estimate(seen, self._run)
        counts = np.bincount(everything.best[everything.best != NONE], minlength=len(self.observed.values)).tolist()
        shares = [interval.share for interval in found.intervals]
        targets = [wanted.get(group, 0.0) for group in groups] if wanted else []
        verdict = "not_applicable" if reason else judge(found.intervals if targets else [], targets, self.tolerance)
        if found.basis == "hand_picked" and verdict == "on_target":
            verdict = "not_enough_data"
        comparable = bool(shares and targets)
        open_question = comparable and verdict == "not_enough_data" and found.basis != "hand_picked"
        listed = [share for group, share in zip(groups, shares, strict=False) if not wanted or group in wanted]
        return AttributeResult(
            verdict=verdict,
            reason=reason,
            excluded={
                name: count
                for name, count in zip(self.observed.values, counts, strict=True)
                if count and name not in groups
            },
            groups=self._groups(everything, found.intervals, targets),
            basis=found.basis,
            corrected=found.basis in ("human", "corrected", "sample"),
            counted=sum(counts[: len(groups)]),
            unlabelled=len(rows) - sum(counts),
            sample=int(seen.random.sum()),
            judged_by_steering_labeller=self.steered and found.basis == "uncorrected",
            needed=self._needed(seen, found.intervals, targets) if open_question else None,
            total_variation=metrics.total_variation(shares, targets) if comparable else None,
            kl=metrics.kl_divergence(shares, targets) if comparable else None,
            pairwise_gap=metrics.pairwise_gap(listed) if shares else None,
        )

    def _groups(self, seen: Observations, intervals: list[Interval], targets: list[float]) -> dict[str, GroupResult]:
        asked = self.observed.asked_shares(seen)
        return {
            group: GroupResult(
                target=targets[i] if targets else None,
                prompted=asked[i] if asked and self.in_words else None,
                pushed=asked[i] if asked and not self.in_words else None,
                perceived=intervals[i].share if intervals else None,
                low=intervals[i].low if intervals else None,
                high=intervals[i].high if intervals else None,
            )
            for i, group in enumerate(self.observed.groups)
        }

    def _needed(self, seen: Observations, intervals: list[Interval], targets: list[float]) -> Needed | None:
        labels = 0 if (seen.human != NONE).all() else int(seen.random.sum())
        if (seen.machine == NONE).any() or not labels:
            labelled = [wilson(round(interval.share * len(seen)), len(seen)) for interval in intervals]
        else:
            labelled = estimate(Observations(seen.asked, seen.machine, seen.scores, seen.best, seen.random)).intervals
        return still_needed(
            intervals, labelled if labels and labelled else intervals, targets, self.tolerance, len(seen), labels
        )
