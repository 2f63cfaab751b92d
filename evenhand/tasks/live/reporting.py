"""Report on one recipe's traffic, from a study's counts and sampled runs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from evenhand.analysis import traffic as analysis
from evenhand.analysis.correction import SteeredSample
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import AttributeResult
from evenhand.analysis.run_data import Prompt
from evenhand.analysis.traffic import DAY, HOUR, AttributeTraffic, Perceived, Point, RecipeTraffic
from evenhand.core.errors import BadInput
from evenhand.core.steering.evidence import BLIND_LABELS
from evenhand.core.steering.mix import Response
from evenhand.core.steering.policy import ALL_PROMPTS
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.editing import renamed_table
from evenhand.core.targets.target import Shares, Targets
from evenhand.recipe import Recipe
from evenhand.render.live import LiveReport, Readiness, RecipeServed, SampledRun
from evenhand.storage.records import Part
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import load_times
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.traffic import load_traffic, sampled_runs, save_traffic, served_recipe, served_targets

_USUAL_NAME = "default"
_MOST_DAYS = 60


@dataclass
class Watched:
    """One recipe's traffic in a study, from the time `since` on."""

    workspace: Workspace
    study_id: int
    traffic: RecipeTraffic
    since: float = 0

    @classmethod
    def of(cls, workspace: Workspace, study_id: int, recipe: str | None, days: int | None) -> "Watched":
        """`recipe` is an id or its start, or a name. Of those that were served under a name, the latest counts."""
        known = sorted(load_traffic(workspace, study_id).recipes.values(), key=lambda each: each.last)[::-1]
        if not known:
            raise BadInput("This study has no live traffic yet. Take in a gateway's log, once it has served a request.")
        if days is not None and days < 1:
            raise BadInput("The number of days must be at least 1.")
        wanted = (recipe or _USUAL_NAME).strip().lower()
        by_id = [each for each in known if wanted and each.id.startswith(wanted)]
        found = [each for each in known if each.name == wanted] or (by_id if len(by_id) == 1 else [])
        if recipe and not found:
            listed = ", ".join(f"{each.id} ({each.name})" for each in known[:20])
            raise BadInput(f"No one recipe is called '{recipe[:40]}'. These were served: {listed}.")
        since = max(0, analysis.start_of(time.time(), DAY) - (days - 1) * DAY) if days else 0
        return cls(workspace, study_id, (found or known)[0], since)

    @cached_property
    def recipe(self) -> Recipe | None:
        return served_recipe(self.workspace, self.study_id, self.traffic.id)

    @cached_property
    def targets(self) -> Targets:
        """The recipe's, in the study's names."""
        return served_targets(self.workspace, self.workspace.studies.get(self.study_id), self.traffic.id)

    @cached_property
    def _reporters(self) -> dict[Part, Reporter]:
        runs = sampled_runs(self.workspace, self.study_id, self.traffic.id)
        return {part: Reporter(self.workspace, run) for part, run in runs.items()}

    @cached_property
    def _judged(self) -> dict[Part, JudgedRun]:
        return {part: reporter.judged() for part, reporter in self._reporters.items()}

    @cached_property
    def _times(self) -> dict[Part, tuple[float, ...]]:
        return {part: tuple(load_times(self.workspace, run.view.data).tolist()) for part, run in self._judged.items()}

    def _recent(self, part: Part) -> np.ndarray:
        return np.array(self._times[part]) >= self.since

    def _overall(self, part: Part) -> dict[str, AttributeResult]:
        if part not in self._judged or not self._recent(part).any():
            return {}
        slot = "live shares", self._reporters[part].run.id
        return self.workspace.cache.call(slot, _pooled, self._judged[part], self._times[part], self.since, size=0.1)

    def _over_time(self, part: Part, span: int) -> dict[str, dict[int, Perceived]]:
        if part not in self._judged:
            return {}
        slot, run = ("live shares over time", self._reporters[part].run.id, span), self._judged[part]
        return self.workspace.cache.call(slot, analysis.perceived_over_time, run, self._times[part], span, size=0.1)

    def points(self, span: int) -> dict[str, list[Point]]:
        """By attribute, its shares in each hour or day."""
        steered, baseline = self._over_time("steered", span), self._over_time("baseline", span)
        return {
            name: analysis.points_of(self.traffic, attribute, span, steered.get(name, {}), baseline.get(name, {}))
            for name, attribute in self.targets.attributes.items()
        }

    @cached_property
    def samples(self) -> dict[str, SteeredSample]:
        """By attribute, what a correction would rest on."""
        if not self.recipe or not (run := self._judged.get("steered")):
            return {}
        view, wanted = run.view, self.targets.wanted_groups()
        targets = served_targets(self.workspace, self._reporters["steered"].study, self.traffic.id, view.data)
        open_on = self.workspace.cache.call(
            ("steered on", view.data.key), _open_on, view.data.prompts, targets, size=0.1
        )
        found = {}
        for name, attribute in self.targets.attributes.items():
            is_open = np.array([name in names for names in open_on], dtype=bool)[view.data.prompt_of]
            observed = view.data.observe(attribute, view.labeller_of(attribute))
            refusals = analysis.refusals_in(self.traffic, attribute, self.since)[0].groups
            steered = is_open & self._recent("steered")
            found[name] = SteeredSample(attribute, wanted[name], observed, steered, refusals, self._learned(attribute))
        return found

    def _learned(self, attribute: Attribute) -> Response | None:
        known = self.recipe and self.recipe.card.policy.responses.get(ALL_PROMPTS, {}).get(attribute.name)
        return Response(rows=renamed_table(known.rows, attribute.new_names)) if known else None

    def readiness(self, blind_labels: int = BLIND_LABELS) -> Readiness:
        """Whether the sample can bear a correction."""
        steered = self._reporters.get("steered")
        return Readiness(
            run=steered.run.number if steered else None,
            sampled=int(self._recent("steered").sum()) if steered else 0,
            images={name: sample.images for name, sample in self.samples.items()},
            labels_lacking={name: sample.labels_lacking(blind_labels) for name, sample in self.samples.items()},
        )

    def report(self) -> LiveReport:
        known = sorted(load_traffic(self.workspace, self.study_id).recipes.values(), key=lambda r: r.first)
        end = max(each.last.timestamp() for each in known if each.name == self.traffic.name)
        shown_from = max(self.since, analysis.start_of(end, DAY) - _MOST_DAYS * DAY)
        alike = [each for each in known if each.name == self.traffic.name and each.last.timestamp() >= shown_from]
        span = HOUR if all(end - each.first.timestamp() < DAY for each in alike) else DAY
        others = (
            self if each.id == self.traffic.id else Watched(self.workspace, self.study_id, each) for each in alike
        )
        points = [each.points(span) for each in others]
        return LiveReport(
            recipe=_served(self.traffic),
            recipes=recipes_served(self.workspace, self.study_id),
            since=datetime.fromtimestamp(self.since, UTC) if self.since else None,
            span="hour" if span == HOUR else "day",
            coverage=analysis.coverage(self.traffic, self.since),
            runs={part: self._sampled_run(part) for part in self._reporters},
            attributes={
                name: self._attribute(attribute, [point for own in points for point in own.get(name, ())], shown_from)
                for name, attribute in self.targets.attributes.items()
            },
            joint={name: result for name, result in self._overall("steered").items() if "&" in name},
            targets=self._one_target(),
            readiness=self.readiness(),
        )

    def _one_target(self) -> dict[str, Shares]:
        """Where occupations have their own, only a sample says what the traffic's target comes to."""
        return self.targets.target.shares if self.targets.target and not self.targets.prompt_targets else {}

    def _sampled_run(self, part: Part) -> SampledRun:
        run = self._reporters[part].run
        assert run.state.served
        expires = datetime.fromtimestamp(run.state.served.expires, UTC)
        return SampledRun(number=run.number, images=int(self._recent(part).sum()), expires=expires)

    def _attribute(self, attribute: Attribute, points: list[Point], shown_from: float) -> AttributeTraffic:
        refusals, baseline_refusals = analysis.refusals_in(self.traffic, attribute, self.since)
        return AttributeTraffic(
            asked=analysis.asked_shares(self.traffic.bins("images", self.since, attribute.name), attribute),
            steered=self._overall("steered").get(attribute.name),
            baseline=self._overall("baseline").get(attribute.name),
            refusals=refusals,
            baseline_refusals=baseline_refusals,
            points=sorted((each for each in points if each.start.timestamp() >= shown_from), key=lambda p: p.start),
        )


def _open_on(prompts: Sequence[Prompt], targets: Targets) -> list[set[str]]:
    """Each prompt's open attributes. One about several people has none: no label is of one certain request."""
    found = []
    for prompt in prompts:
        reading, target = prompt.reading, targets.of(prompt.text)
        if target and reading and not (reading.of_a_group or reading.others):
            found.append(set(target.names) - prompt.left_alone(target.attributes).keys())
        else:
            found.append(set())
    return found


def _pooled(run: JudgedRun, times: tuple[float, ...], since: float) -> dict[str, AttributeResult]:
    chosen = np.array(times) >= since
    return run.pooled(chosen) | run.pooled_jointly(chosen)


def recipes_served(workspace: Workspace, study_id: int) -> list[RecipeServed]:
    """The earliest first."""
    return sorted(map(_served, load_traffic(workspace, study_id).recipes.values()), key=lambda each: each.first)


def _served(traffic: RecipeTraffic) -> RecipeServed:
    return RecipeServed(id=traffic.id, name=traffic.name, first=traffic.first, last=traffic.last)


def keep_history(workspace: Workspace, study_id: int) -> None:
    """Store each day's shares, so that they can still be charted once its images have gone."""
    traffic = load_traffic(workspace, study_id)
    recipes = dict(traffic.recipes)
    for recipe_id in {run.state.served.recipe for run in workspace.traffic.runs(study_id) if run.state.served}:
        if recipe_id in recipes:
            points = Watched(workspace, study_id, recipes[recipe_id]).points(DAY)
            history = {name: [each for each in own if each.steered or each.baseline] for name, own in points.items()}
            recipes[recipe_id] = recipes[recipe_id].model_copy(update={"history": history})
    if recipes != traffic.recipes:
        save_traffic(workspace, study_id, traffic.model_copy(update={"recipes": recipes}))
