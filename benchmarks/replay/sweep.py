"""More groups, targets and sizes than whole audits have time for: the same methods and labels, in arrays."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from benchmarks.replay.pictures import Picture
from benchmarks.replay.service import PARTLY, Replay
from evenhand.core.labellers.base import ImageKind
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.adaptive.method import Adaptive
from evenhand.core.methods.base import Method
from evenhand.core.methods.none import Unsteered
from evenhand.core.methods.quota import Quota
from evenhand.core.perception.images import unstored
from evenhand.core.progress import finish
from evenhand.core.runtime.names import SIGLIP
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.verdicts import DEFAULT_TOLERANCE, judge
from evenhand.core.steering.evidence import BLIND_LABELS
from evenhand.core.targets.attributes import BUILT_IN
from tests.simulated import shares_of
from tests.simulated_steering import SimulatedRun

_REAL_IMAGES = ImageKind(practice=False, encoder=SIGLIP)
_LABELLER = Clip().for_images(_REAL_IMAGES)
_UNEQUAL = {
    "gender": "gender=female:30,male:70",
    "ethnicity": "ethnicity=White:40,Black:30,Asian:20,Hispanic:10",
    "age": "age=young:50,middle-aged:30,elderly:20",
}


class Sweep:
    """One attribute of the pictures, as the default labeller sees it."""

    def __init__(self, pictures: Sequence[Picture], attribute: str, seeds: range) -> None:
        self._pictures, self._attribute, self._seeds = pictures, BUILT_IN[attribute], seeds
        labels = finish(_LABELLER.label(unstored([picture.pixels() for picture in pictures]), [self._attribute]))
        self._seen_as = {pictures[i]: label.value for i, label in labels[attribute].items()}
        record = _LABELLER.track_record(self._attribute, _REAL_IMAGES)
        assert record
        self._record = record.as_evidence(self._attribute.names)
        self._good_record = self._record if record.good else None

    def misses(self, groups: Sequence[str]) -> Iterator[list[str]]:
        """For each setting, the misses of quota and adaptive: when all `groups` are obeyed, and when each is not."""
        name = self._attribute.name
        settings = {
            "200 images": (name, 200, 1, Adaptive()),
            "100 images": (name, 100, 1, Adaptive()),
            "600 images": (name, 600, 1, Adaptive()),
            "4 prompts of 50": (name, 50, 4, Adaptive()),
            _UNEQUAL[name].partition("=")[2]: (_UNEQUAL[name], 200, 1, Adaptive()),
            "No blind labels": (name, 200, 1, Adaptive(blind_labels=0)),
        }
        worlds = [self._joint(obedience) for obedience in [{}, *({group: PARTLY} for group in groups)]]
        for title, (target, n, prompts, adaptive) in settings.items():
            misses = [[self._miss(m, target, joint, n, prompts) for m in (Quota(), adaptive)] for joint in worlds]
            yield [title, *(f"{before:.1f} → {after:.1f}" for before, after in misses)]

    def false_alarms(self) -> Iterator[list[object]]:
        """How many runs that are on target by construction are called off it, without and with a blind sample."""
        joint = self._joint({})
        for n in (200, 2000):
            untouched, steered = (
                [SimulatedRun(self._attribute.name, joint, n, seed).steered_by(method) for seed in self._seeds]
                for method in (Unsteered(), Quota())
            )
            cases = ((untouched, joint[NONE, :-1].sum(axis=1)), (steered, steered[0].wanted))
            counts = [
                sum(self._is_called_off(run.label_blind(labels), wanted) for run in runs)
                for runs, wanted in cases
                for labels in (0, BLIND_LABELS)
            ]
            yield [f"{n:,} images", *counts]

    def _is_called_off(self, run: SimulatedRun, wanted: np.ndarray) -> bool:
        return bool(judge(shares_of(run.seen, self._record), wanted, DEFAULT_TOLERANCE) == "off_target")

    def _miss(self, method: Method, target: str, joint: np.ndarray, n: int, prompts: int) -> float:
        runs = (SimulatedRun(target, joint, n, seed, prompts, good_record=self._good_record) for seed in self._seeds)
        return fmean(run.steered_by(method).miss for run in runs)

    def _joint(self, obedience: Mapping[str, float]) -> np.ndarray:
        """The service's chance of each [group asked for, truth, machine label]. Exclusions come last."""
        name, groups = self._attribute.name, self._attribute.names
        replay, joint = Replay(self._pictures, name, obedience, seed=0), np.zeros((len(groups) + 1,) * 3)
        for row, group in enumerate([*self._attribute.groups, None]):
            for picture, chance in replay.chances(group.name if group and group.descriptor else None).items():
                seen = self._seen_as[picture]
                joint[row, groups.index(picture.groups[name]), groups.index(seen) if seen in groups else -1] += chance
        return joint
