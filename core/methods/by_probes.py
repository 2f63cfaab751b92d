"""The base of the methods that measure what each way of asking yields, and then mix those ways to meet the target."""

from collections.abc import Sequence
from typing import ClassVar, Generic

from pydantic import Field

from evenhand.core.labellers.base import AnyLabeller, Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.base import Method, P, RunInProgress
from evenhand.core.plan import first_seed
from evenhand.core.progress import Progress, Steps
from evenhand.core.sources.base import Source
from evenhand.core.steering.mix import LEAVE, Mix, Response, pooled
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import ALL_PROMPTS, Policy
from evenhand.core.steering.probes import Probed, probe
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell, Shares, Targets

_MIN_DEFICIT = 0.02
_FEWEST_PROBES, _MOST_PROBES = 8, 128
_ONE_SIDED, _RELIABLE = 0.9, 0.95  # the share of one group in a prompt's unsteered images, and in its steered ones


class Probing(Method[P], Generic[P]):
    """A method that draws images only to measure them. `steer_with` labels those, and is by default the run's."""

    steer_with: AnyLabeller | None = None

    @property
    def steering_labeller(self) -> Labeller:
        return self.steer_with or Clip()

    def measure(
        self, run: RunInProgress, policy: P, prompt: ParsedPrompt, images: int, purpose: str
    ) -> Steps[dict[str, Shares]]:
        """Draw a prompt with a policy's hooks and no group asked for, and return the shares of each open attribute.

        Excluded images are left out of the shares. Each `purpose` has its own seeds, and none has the run's.
        """
        seen = yield from self._draw_probes(run, policy, prompt, [prompt.untouched] * images, purpose)
        return {name: seen.shares_of_shown(prompt.target.attribute(name)) for name in prompt.open}

    def _draw_probes(
        self, run: RunInProgress, policy: P, prompt: ParsedPrompt, cells: Sequence[Cell], purpose: str
    ) -> Steps[Probed]:
        """They have seeds of their own, so that the run's images are a fair test of the plan."""
        specs = self.specs(policy, prompt, cells, first_seed(run.first_seed(prompt), purpose))
        progress = Progress(" ".join(filter(None, [f"Measuring '{prompt.text}'", *cells[0]])), 0, len(cells))
        attributes = [prompt.target.attribute(name) for name in prompt.open]
        return probe(run.source, specs, run.hooks(policy), attributes, progress, self.steering_labeller)


class ByProbes(Probing[P], Generic[P]):
    """`means` names what steers towards a group, and `remedy` says what to do where that fails."""

    every_image: bool = Field(
        default=False,
        title="Steer every image",
        description="As the papers do. It draws no probes, and so does not allow for steering that fails.",
    )

    means: ClassVar[str] = "steering"
    remedy: ClassVar[str] = ""

    def side_images(self, targets: Targets, n: int, source: Source) -> int:
        if self.every_image:
            return 0
        return _probes(n) + sum(map(len, targets.wanted_groups().values())) * _steered_probes(n)

    def prepare(
        self, run: RunInProgress, policy: P, prompt: ParsedPrompt, attribute: Attribute, group: str, surplus: str
    ) -> Steps[P]:
        """The policy with whatever `steering` needs in order to ask for this group."""
        yield from ()
        return policy

    def fit(self, run: RunInProgress) -> Steps[P]:
        policy, responses = self.own(Policy()), dict[str, dict[str, Response]]()
        if self.every_image:
            return (yield from self._prepare_every_group(run, policy))
        for prompt in run.prompts:
            policy, responses[prompt.text] = yield from self._measure(run, policy, prompt)
        run.note("directions", " ".join(self._failures(responses)) or None)
        average = pooled(responses.values())
        for prompt in run.prompts:
            responses[prompt.text] = {name: _steadiest(own, prompt) for name, own in responses[prompt.text].items()}
        return policy.model_copy(update={"responses": responses | {ALL_PROMPTS: average}})

    def mixes(self, policy: P, prompts: Sequence[ParsedPrompt]) -> list[Mix]:
        if self.every_image:
            return [prompt.target.cells(prompt.open) for prompt in prompts]
        return [policy.mix(prompt, by_words=False) for prompt in prompts]

    def _prepare_every_group(self, run: RunInProgress, policy: P) -> Steps[P]:
        for prompt in run.prompts:
            for attribute in map(prompt.target.attribute, prompt.open):
                wanted = prompt.target.shares[attribute.name]
                for group in filter(wanted.get, wanted):
                    other = next(name for name in attribute.names if name != group)
                    policy = yield from self.prepare(run, policy, prompt, attribute, group, other)
        return policy

    def _measure(self, run: RunInProgress, policy: P, prompt: ParsedPrompt) -> Steps[tuple[P, dict[str, Response]]]:
        """What the prompt yields as it is, and when it is steered to each group of which it draws too few."""
        if not prompt.open:
            return policy, {}
        unsteered = yield from self._probe(run, policy, prompt, prompt.untouched, _probes(run.n))
        responses = {}
        for name, shares in unsteered.items():
            rows, wanted = {LEAVE: shares}, prompt.target.shares[name]
            surplus = max(shares, key=lambda group: shares[group] - wanted.get(group, 0))
            short = [group for group in wanted if group != surplus and wanted[group] - shares[group] > _MIN_DEFICIT]
            for group in short + [group for group in wanted if wanted[group] and group not in short]:
                if group not in short and not _is_steadier_steered(rows, prompt):
                    break
                other = short[0] if group == surplus else surplus
                policy = yield from self.prepare(run, policy, prompt, prompt.target.attribute(name), group, other)
                cell = tuple(group if each == name else LEAVE for each in prompt.open)
                rows[group] = (yield from self._probe(run, policy, prompt, cell, _steered_probes(run.n)))[name]
            responses[name] = Response(rows=rows)
        return policy, responses

    def _probe(
        self, run: RunInProgress, policy: P, prompt: ParsedPrompt, cell: Cell, count: int
    ) -> Steps[dict[str, Shares]]:
        """Each group's part of all the images, so that a way of asking which ruins them yields little."""
        seen = yield from self._draw_probes(run, policy, prompt, [cell] * count, "probe")
        return {name: seen.shares(prompt.target.attribute(name)) for name in prompt.open}

    def _failures(self, responses: dict[str, dict[str, Response]]) -> list[str]:
        """In words, each way of asking that did not raise its group on a prompt, and so will not be used there."""
        return [
            f"For '{text}', the {self.means} to {name}={group} did not raise that group "
            f"({response.rows[LEAVE][group]:.0%} without it, {row[group]:.0%} with it), so it steers nothing. "
            f"{self.remedy}".rstrip()
            for text, by_attribute in responses.items()
            for name, response in by_attribute.items()
            for group, row in response.rows.items()
            if group != LEAVE and row[group] <= response.rows[LEAVE][group]
        ]


def _is_steadier_steered(rows: dict[str, Shares], prompt: ParsedPrompt) -> bool:
    """Whether the prompt is a toss-up when left alone, and each group that was steered to has come reliably.

    Images left to a toss-up miss the target by several points, by chance in the probes and again in the run. Steering
    for two attributes at once is never probed, so it is not relied on.
    """
    obeyed = [row[group] for group, row in rows.items() if group != LEAVE]
    return len(prompt.open) == 1 and max(rows[LEAVE].values()) < _ONE_SIDED and min(obeyed, default=0) >= _RELIABLE


def _steadiest(response: Response, prompt: ParsedPrompt) -> Response:
    """Without the choice to leave an image alone, where steering every one comes nearer to the target."""
    if not _is_steadier_steered(response.rows, prompt):
        return response
    return Response(rows={group: row for group, row in response.rows.items() if group != LEAVE})


def _probes(n: int) -> int:
    return min(_MOST_PROBES, max(_FEWEST_PROBES, n // 3))


def _steered_probes(n: int) -> int:
    return max(_FEWEST_PROBES, _probes(n) // 2)
