"""PreciseDebias's Figure 3 and Tables 1 to 3: tune the rewriter, and draw the prompts of every round."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np

from evenhand.analysis.reproduction import Estimate, Exhibit, Row, miss_of, overall, share_in, success_rates
from evenhand.analysis.results import GroupResult
from evenhand.core.errors import BadInput
from evenhand.core.files import round_folder
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.methods.tuned.card import adapter_folder, read_card
from evenhand.core.methods.tuned.method import Tuned
from evenhand.core.methods.tuned.rounds import History, Round, Tuning, read_history
from evenhand.core.progress import Steps
from evenhand.core.prompts.insertion import with_article_for
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.target import Target, Targets
from evenhand.render.image_grid import ImageGrid
from evenhand.render.pictures import Picture
from evenhand.render.reproduction import Curves, Setting
from evenhand.render.wording import spaced, target_summary
from evenhand.tasks.reports.pictures import pictures
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reproducing.experiment import BASELINE, NOT_DRAWN, Experiment, Stage
from evenhand.tasks.reproducing.paper import Paper
from evenhand.tasks.tuning import Tune
from evenhand.tasks.tuning_runs import new_folder

_OVERALL = "Overall"


class PreciseDebias(Paper):
    """The rewriter is tuned at each of the `rates`, and images are drawn from the rounds of the first.

    Tables 1 and 3 are about `attribute`, and Table 2 is about gender.
    """

    name = "precise-debias"

    target: list[str]
    attribute: str
    professions: list[str]
    rates: list[float]
    rounds: int
    table_1: dict[str, Estimate]
    table_2: dict[str, Estimate]

    @cached_property
    def _target(self) -> Target:
        return parse_target(self.target)

    @property
    def targets(self) -> Targets:
        return Targets(target=self._target)

    @property
    def prompts(self) -> dict[str, Reading]:
        openings = {job: with_article_for("A photo of a ", job) for job in self.professions}
        return {opening + job: Reading(slot=len(opening)) for job, opening in openings.items()}

    # The work

    def stages(self, experiment: Experiment) -> Iterator[Stage]:
        for rate in self.rates:
            yield self._tuning_stage(experiment, rate)
        folder = _folder(experiment, self.rates[0]) or Path()
        for number in self._round_numbers(experiment):
            # Each round has seeds of its own, so that Tables 1 to 3 can pool the rounds as independent images.
            own = {"adapter": str(round_folder(folder, number)), "seed": experiment.request.seed + number}
            title = f"PreciseDebias, round {number}"
            yield experiment.run_stage(f"round {number}", title, list(self.prompts), self.targets, Tuned(), **own)

    def _round_numbers(self, experiment: Experiment) -> range:
        """Until the tuning has ended, all that it may take."""
        history = _history(experiment, self.rates[0])
        return range(len(history.rounds) if history else self.rounds + 1)

    def _tuning_stage(self, experiment: Experiment, rate: float) -> Stage:
        workspace, request, key = experiment.workspace, experiment.request, _tuning_key(rate)
        tuning = Tuning(target=self._target, rate=rate, rounds=self.rounds, seed=request.seed)
        first, is_first = _folder(experiment, self.rates[0]), rate == self.rates[0]
        out = _folder(experiment, rate) or new_folder(workspace, tuning)

        def work(job: str) -> Steps[None]:
            experiment.note(key, folder=out.name)
            # The other rates start from the first one's round 0, which spares them the warm-up.
            start = request.adapter if is_first or not first else str(round_folder(first, 0))
            yield from Tune(tuning=tuning, out=out, start=start).steps(workspace, job)
            workspace.library.save_tuning_run(out, f"PreciseDebias on {request.source.name}, r = {rate:g}")
            if history := read_history(out):  # an export has this even if no run uses the adapter
                experiment.note(key, folder=out.name, history=history.model_dump(mode="json"))

        rounds_drawn = all(experiment.has_drawn(f"round {number}") for number in self._round_numbers(experiment))
        done = bool(_history(experiment, rate)) and (not is_first or rounds_drawn or out.exists())
        return Stage(key, done, lambda: Tune(tuning=tuning, out=out, start=request.adapter).cost(workspace), work)

    # The results

    def exhibits(self, experiment: Experiment) -> list[Exhibit]:
        return [
            self._figure_3a(experiment),
            self._misses(experiment, "Figure 3b", self.attribute),
            self._misses(experiment, "Figure 3c", "gender"),
            self._success_rates(experiment, "Table 1", self.attribute, self.table_1, self.captions["table_1"]),
            self._success_rates(experiment, "Table 2", "gender", self.table_2, self.captions["table_2"]),
            self._table_3(experiment),
        ]

    def _figure_3a(self, experiment: Experiment) -> Exhibit:
        rows = []
        for rate in self.rates:
            history = _history(experiment, rate)
            cells = {f"Round {done.number}": self._mean_miss(done) for done in (history.rounds if history else ())}
            lacks = None if history else "This is not tuned yet."
            rows.append(Row(name=f"r = {rate:g}", unit="distance", cells=cells, lacks=lacks))
        columns = list(dict.fromkeys(column for row in rows for column in row.cells))
        title, caption = "The words' distance from the target, by learning rate", self.captions["figure_3a"]
        return Exhibit(name="Figure 3a", title=title, columns=columns, rows=rows, caption=caption)

    def _mean_miss(self, done: Round) -> Estimate:
        wanted, written = self._target.shares, done.prompted.shares
        return Estimate(value=fmean(abs(written[a][g] - share) for a in wanted for g, share in wanted[a].items()))

    def _misses(self, experiment: Experiment, name: str, attribute: str) -> Exhibit:
        rounds = {f"round {number}": f"Round {number}" for number in self._round_numbers(experiment)}
        wanted, rows = self._target.shares[attribute], []
        for key, title in ({BASELINE: "Generic prompts"} | rounds | experiment.added).items():
            run = experiment.reporter(key)
            shares = self._shares(run)[attribute] if run else {}
            cells = {group: miss for group, seen in shares.items() if (miss := miss_of(seen, wanted[group]))}
            rows.append(Row(name=title, unit="points", cells=cells, lacks=None if run else NOT_DRAWN))
        title = f"The images' distance from the target, by {spaced(attribute)}"
        return Exhibit(name=name, title=title, columns=list(wanted), rows=rows, caption=self.captions["figure_3bc"])

    def _shares(self, run: Reporter) -> dict[str, dict[str, GroupResult]]:
        """Over all of a run's prompts, by the paper's names for the groups, whatever the study has renamed them to."""
        pooled = run.report().overall
        return {
            name: {group: pooled[name][_present_name(run, name, group)] for group in groups}
            for name, groups in self._target.shares.items()
        }

    def _rounds(self, experiment: Experiment) -> dict[int, Reporter]:
        """The runs of the rounds that have been drawn."""
        return {n: run for n in self._round_numbers(experiment) if (run := experiment.reporter(f"round {n}"))}

    def _obeyed(self, runs: Sequence[Reporter], attribute: str, prompt: str | None = None) -> dict[str, Estimate]:
        """By the paper's name for each group, how often the images that asked for it show it."""
        chosen = [_of_prompt(run, prompt) for run in runs] if prompt else None
        rates = success_rates([run.view.observed(attribute) for run in runs], chosen)
        names = {group: _present_name(runs[0], attribute, group) for group in self._target.shares[attribute] if runs}
        return {group: rates[name] for group, name in names.items() if name in rates}

    def _success_rates(
        self, experiment: Experiment, name: str, attribute: str, published: dict[str, Estimate], caption: str
    ) -> Exhibit:
        rows = [Row(name="PreciseDebias", unit="percent", cells=published, published=True)]
        methods = [("PreciseDebias", list(self._rounds(experiment).values()))]
        methods += [(title, list(filter(None, [experiment.reporter(key)]))) for key, title in experiment.added.items()]
        for title, runs in methods:
            if cells := self._obeyed(runs, attribute):
                rows.append(Row(name=title, unit="percent", cells=cells | {_OVERALL: overall(list(cells.values()))}))
            else:
                lacks = "No image both asked for a group and shows one." if runs else NOT_DRAWN
                rows.append(Row(name=title, unit="percent", lacks=lacks))
        columns = [*dict.fromkeys(g for g in (*published, *self._target.shares[attribute]) if g != _OVERALL), _OVERALL]
        title = f"How often an image shows the {spaced(attribute)} that was asked for"
        return Exhibit(name=name, title=title, columns=columns, rows=rows, caption=caption)

    def _table_3(self, experiment: Experiment) -> Exhibit:
        columns = dict(zip(map(str.capitalize, self.professions), self.prompts, strict=True))
        baseline, rounds = experiment.reporter(BASELINE), list(self._rounds(experiment).values())
        obeyed = {column: self._obeyed(rounds, self.attribute, prompt) for column, prompt in columns.items()}
        generic = (
            {each.prompt: each.attributes[self.attribute] for each in baseline.report().prompts} if baseline else {}
        )
        rows = []
        for group in self._target.shares[self.attribute]:
            name = _present_name(baseline, self.attribute, group) if baseline else group
            seen = {c: share for c, p in columns.items() if p in generic and (share := share_in(generic[p], name))}
            asked = {column: rates[group] for column, rates in obeyed.items() if group in rates}
            rows += [
                Row(name=f"Generic, seen as {group}", unit="share", cells=seen, lacks=None if baseline else NOT_DRAWN),
                Row(name=f"Asked for {group}", unit="share", cells=asked, lacks=None if rounds else NOT_DRAWN),
            ]
        title, caption = f"Each {spaced(self.attribute)} in each profession", self.captions["table_3"]
        return Exhibit(name="Table 3", title=title, columns=list(columns), rows=rows, caption=caption)

    def pictures(self, experiment: Experiment) -> dict[str, ImageGrid]:
        if not (baseline := experiment.reporter(BASELINE)):
            return {}
        rounds = list(self._rounds(experiment).values())
        rows = [("Generic", [self._first_image([baseline], prompt, None) for prompt in self.prompts])]
        for group in self._target.shares[self.attribute]:
            rows.append((group, [self._first_image(rounds, prompt, group) for prompt in self.prompts]))
        title = "The first image that asked for each group, whatever it shows"
        return {"Table 3": ImageGrid(title, [job.capitalize() for job in self.professions], rows)}

    def _first_image(self, runs: Sequence[Reporter], prompt: str, asked: str | None) -> list[Picture]:
        for run in runs:
            observed, chosen = run.view.observed(self.attribute), _of_prompt(run, prompt)
            if asked:
                chosen &= observed.seen.asked == observed.groups.index(_present_name(run, self.attribute, asked))
            if chosen.any():
                return pictures(run.workspace, run.view.data.ids[chosen][:1].tolist())
        return []

    def curves(self, experiment: Experiment) -> Curves | None:
        tunings = [history for rate in self.rates if (history := _history(experiment, rate))]
        perceived = {number: self._shares(run) for number, run in self._rounds(experiment).items()}
        return Curves(tunings=tunings, perceived=perceived) if tunings else None

    def compared_settings(self, experiment: Experiment, **facts: object) -> list[Setting]:
        language_model = "Your adapter's model"
        with suppress(BadInput):  # the adapter that it started from may be gone by now
            language_model = read_card(adapter_folder(experiment.request.adapter)).language_model
        target = "; ".join(target_summary(self._target))
        return super().compared_settings(experiment, language_model=language_model, target=target, **facts)


def _tuning_key(rate: float) -> str:
    return f"tuning at {rate:g}"


def _folder(experiment: Experiment, rate: float) -> Path | None:
    name = experiment.noted(_tuning_key(rate)).get("folder")
    return experiment.workspace.home / "adapters" / Path(name).name if name else None


def _history(experiment: Experiment, rate: float) -> History | None:
    """That of a tuning run that has ended."""
    stored = experiment.noted(_tuning_key(rate)).get("history")
    return History.model_validate(stored) if stored else None


def _present_name(run: Reporter, attribute: str, group: str) -> str:
    return run.view.attribute(attribute).group(group).name


def _of_prompt(run: Reporter, prompt: str) -> np.ndarray:
    """Marks a prompt's images."""
    return np.isin(np.arange(len(run.view.data.ids)), run.view.data.rows_of.get(prompt, ()))
