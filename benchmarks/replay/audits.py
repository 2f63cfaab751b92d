"""Whole audits through the replay service, with the default labeller and a rater who knows what was really drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.common import largest_miss
from benchmarks.replay.model_cache import digest
from benchmarks.replay.pictures import Picture
from benchmarks.replay.service import Replay, Service, shares
from evenhand.api import Evenhand, NeedsLabels, Run
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.sources.base import choose_source
from evenhand.core.steering.evidence import BLIND_LABELS

_PROMPT = "A photo of an office worker"


@dataclass(frozen=True)
class Outcome:
    """`miss` is the largest of any group in what was really drawn, in points, and `labels` those that it waited for.

    `verdict` is the report's as the run ended, and `checked_verdict` once it had a blind sample of the usual size.
    """

    miss: float
    labels: int
    verdict: str
    checked_verdict: str


class Auditor:
    """Audits runs of `n` images. Each has a study of its own, so that none learns from another's labels."""

    def __init__(self, evenhand: Evenhand, service: Service, pictures: Sequence[Picture], n: int) -> None:
        self._evenhand, self._service, self._pictures, self._n = evenhand, service, pictures, n
        self._by_content = {digest(picture.pixels()): picture for picture in pictures}
        # One request at a time, so that a seed always gives the same pictures.
        self._source = choose_source("openai:replay", url=service.url, concurrency=1).as_accepted()

    def audit(self, attribute: str, method: str, obedience: Mapping[str, float], seed: int) -> Outcome:
        """The target is equal shares. The verdict of `none` is against the service's own rates, which it meets."""
        replay = self._service.replay = Replay(self._pictures, attribute, obedience, seed)
        study = self._evenhand.create_study("replay")
        job = study.audit(_PROMPT, attribute, self._n, method=method, models=self._source, seed=seed)
        labels = 0
        while True:
            try:
                run = job.wait()
                break
            except NeedsLabels:
                labels += self._label_blind(study.run(), attribute, min(BLIND_LABELS, self._n // 2))
                job.resume()
        assert len(replay.drawn) == self._n

        plain = ",".join(f"{group}:{share}" for group, share in replay.plain_shares.items())
        judged_against = f"{attribute}={plain}" if method == "none" else attribute

        def verdict() -> str:
            return run.report(judged_against).prompts[0].attributes[attribute].verdict

        as_it_ended = verdict()
        self._label_blind(run, attribute, max(0, BLIND_LABELS - labels))
        miss = largest_miss(shares(replay.drawn), parse_target(attribute).shares[attribute])
        outcome = Outcome(miss, labels, as_it_ended, verdict())
        study.delete()
        return outcome

    def _label_blind(self, run: Run, attribute: str, count: int) -> int:
        """Answer the next images of the blind order from the service's record, and return how many there were."""
        queue = run.label_queue(attribute, "the record")
        cards = queue.cards(count=count)
        for card in cards:
            queue.answer([card.id], self._by_content[digest(run.image(card.id).open())].groups[attribute])
        return len(cards)
