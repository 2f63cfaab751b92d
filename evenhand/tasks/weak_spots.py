"""Search the neighbours of a run's prompts for wordings that take its shares further from the target."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.analysis.weak_spots import Suspect, judge_suspects
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, ImageKind, Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.base import interleaved
from evenhand.core.perception.images import unstored
from evenhand.core.plan import ImageSpec, first_seed
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.prompts.neighbours import neighbour, shipped_phrases
from evenhand.core.record import Record
from evenhand.core.statistics.phrase_search import Budget, PhraseSearch, Trials
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.attributes import Attribute, Group
from evenhand.core.targets.target import Targets
from evenhand.core.text import counted
from evenhand.render.weak_spots import WeakSpots, with_prompts
from evenhand.storage.records import RunRecord, RunState, StudyPrompt
from evenhand.storage.setups import add_prompts
from evenhand.storage.workspace import Workspace
from evenhand.tasks.counted_subjects import prompts_of
from evenhand.tasks.drawing import draw_planned, hooks_of, require_same_weights, store_plan
from evenhand.tasks.labelling.by_machine import label_runs
from evenhand.tasks.reports.loader import load_run
from evenhand.tasks.task import Cost, Task

_USUAL_BUDGET, _SMALLEST_BUDGET = 600, 200
_KIND = "weak_spots"
_MOST_PROMPTS, _ROUND, _IMAGES_A_PHRASE = 4, 32, 6
_NEAR = 0.1


class _Tried(Record):
    """One image of the search: the number of its prompt, its phrases, and by attribute the key of the group seen."""

    prompt: int
    phrases: tuple[str, ...]
    seen: dict[str, str]


class _Search(Record):
    """A search as it is stored after every batch. Its `number` in the study gives it seeds of its own."""

    job: str
    run: int
    number: int
    tried: tuple[_Tried, ...] = ()
    suspects: tuple[Suspect, ...] | None = None
    confirmation: int | None = None


class FindWeakSpots(Task[int]):
    """Try a finished run's method and policy on new wordings, within `images`. The result is that run's number."""

    kind: str = _KIND
    study: int
    run: int
    labeller: AnyLabeller
    images: int
    result_type = int

    @classmethod
    def of(cls, run: RunRecord, labeller: Labeller | None, images: int | None) -> "FindWeakSpots":
        """A labeller that learns from people cannot judge images that are not stored, so the default one does."""
        images = _USUAL_BUDGET if images is None else images
        if not _SMALLEST_BUDGET <= images <= limits.IMAGES_PER_RUN:
            raise BadInput(f"A search takes from {_SMALLEST_BUDGET} to {limits.IMAGES_PER_RUN:,} images.")
        used = labeller if labeller and not labeller.learns else Clip()
        return cls(study=run.study_id, run=run.number, labeller=used, images=images)

    @property
    def title(self) -> str:
        return f"Search for weak spots: up to {counted(self.images, 'image')}"

    def cost(self, workspace: Workspace) -> Cost:
        source = _Neighbourhood(workspace, workspace.runs.numbered(self.study, self.run), self).settings.source
        downloads = [*source.downloads(), *self.labeller.for_images(ImageKind.drawn_by(source)).downloads()]
        return Cost(Budget.of(self.images).confirmation, self.images, source, downloads, trial_prompt=None)

    def steps(self, workspace: Workspace, job: str) -> Steps[int]:
        run, earlier = workspace.runs.numbered(self.study, self.run), _searches(workspace, self.study)
        search = next(
            (each for each in earlier if each.job == job), _Search(job=job, run=self.run, number=len(earlier))
        )
        near, budget = _Neighbourhood(workspace, run, self), Budget.of(self.images)

        def kept(**changes: Any) -> _Search:
            changed = search.model_copy(update=changes)
            workspace.studies.save_finding(self.study, _KIND, job, changed.model_dump(mode="json"))
            return changed

        yield Progress("Loading the image model")
        require_same_weights(run)
        while (left := budget.search - len(search.tried)) > 0:
            planned = near.next_round(search, min(_ROUND, left))
            for _, batch in chunks(planned, near.settings.source.batch):
                yield Progress("Trying other wordings", len(search.tried), self.images)
                search = kept(tried=(*search.tried, *near.draw_and_label(batch)))
        if search.suspects is None:
            search = kept(suspects=tuple(near.suspects(search, budget.suspects)))
        confirmation = near.plan_confirmation(search, budget.confirmation)
        search = kept(confirmation=confirmation.number)
        workspace.runs.start(confirmation.id, job)
        yield from draw_planned(workspace, confirmation, workspace.images.counts(confirmation.id)[1], job)
        yield from label_runs(workspace, [confirmation], self.labeller, only_new=True)
        workspace.runs.finish(confirmation.id)
        _tell_the_run(workspace, run)
        return self.run


def weak_spots_of(workspace: Workspace, run: RunRecord) -> WeakSpots | None:
    """The latest finished search near a run, judged by the labels that its fresh images have now."""
    finished = {each.number: each for each in workspace.runs.of_study(run.study_id) if each.complete}
    for search in _searches(workspace, run.study_id):
        if search.run == run.number and (confirmation := finished.get(search.confirmation or 0)):
            data, attributes = load_run(workspace, confirmation), confirmation.targets.attributes
            return WeakSpots(
                run=run.number,
                confirmation=confirmation.number,
                phrases=len({phrase for each in search.tried for phrase in each.phrases}),
                searched=len(search.tried),
                suspects=judge_suspects(search.suspects or (), data, attributes),
            )
    return None


def add_to_study(workspace: Workspace, run: RunRecord) -> int:
    """Add the prompts of a run's weak spots, with their plain prompts' targets. Returns how many were new."""
    if not (search := weak_spots_of(workspace, run)):
        return 0
    targets = workspace.runs.numbered(run.study_id, search.confirmation).targets
    own = {text: targets.of(text) for text in search.prompts}
    added = [
        StudyPrompt(text=text, target=None if target == targets.target else target) for text, target in own.items()
    ]
    return add_prompts(workspace, run.study_id, added)


def _searches(workspace: Workspace, study_id: int) -> list[_Search]:
    return [_Search.model_validate(stored) for stored in workspace.studies.findings(study_id, _KIND)]


def _tell_the_run(workspace: Workspace, run: RunRecord) -> None:
    """So that its report, its recipe and any card of its method's pass the warning on."""
    if (search := weak_spots_of(workspace, run)) and search.found:
        workspace.runs.note(run, _KIND, search.warning)
        in_full = list(map(with_prompts, search.found))
        run.drawn_with.method.record_weak_spots(workspace.method_folder(run), in_full)


class _Neighbourhood:
    """A few of a run's prompts, the shares that are watched in their images, and the phrases to try on them."""

    def __init__(self, workspace: Workspace, run: RunRecord, task: FindWeakSpots) -> None:
        self._workspace, self._run, self.settings = workspace, run, run.drawn_with
        if not run.complete:
            raise BadInput(f"Run {run.name} is not finished. Finish it first.")
        self._labeller = task.labeller.for_images(ImageKind.drawn_by(self.settings.source))
        usable = [p for p in prompts_of(workspace, run) if p.reading.has_a_slot and p.open and not p.of_several]
        self._prompts = usable[:: max(1, len(usable) // _MOST_PROMPTS)][:_MOST_PROMPTS]
        names = {name for prompt in self._prompts for name in prompt.open}
        self._attributes = self._labeller.judges([a for a in run.targets.attributes.values() if a.name in names])
        if not self._attributes:
            raise BadInput(
                "The search needs an English prompt about one person, and a target that a machine can label."
            )
        # Of two groups, one's share says all.
        self._shares = [(a, g) for a in self._attributes for g in (a.groups[:1] if len(a.groups) == 2 else a.groups)]
        self._kinds = _phrases_within(Budget.of(task.images).search)
        self._phrases = [phrase for own in self._kinds for phrase in own]

    def next_round(self, search: _Search, count: int) -> list[tuple[_Tried, ImageSpec]]:
        rng = np.random.default_rng([self.settings.seed, search.number, len(search.tried)])
        phrases = self._phrase_search().next_phrases(self._trials(search), count, rng)
        first, planned = first_seed(self.settings.seed, _KIND, search.number) + len(search.tried), []
        for i, own in enumerate(phrases.tolist()):
            number, chosen = (len(search.tried) + i) % len(self._prompts), tuple(self._phrases[each] for each in own)
            [spec] = self._specs(
                self._prompts[number], neighbour(self._prompts[number].text, chosen), 1, rng, first + i
            )
            planned.append((_Tried(prompt=number, phrases=chosen, seen={}), spec))
        return planned

    def _specs(self, plain: ParsedPrompt, text: str, n: int, rng: np.random.Generator, seed: int) -> list[ImageSpec]:
        """The method asks for what it would for the plain prompt, so that only the wording differs."""
        method, policy = self.settings.method, self._run.state.policy
        worded = replace(plain, text=text, reading=plain.reading.carried_over(plain.text, text))
        return method.specs_for_all(policy, worded, method.cast(policy, [plain], n, rng)[0], seed)

    def draw_and_label(self, batch: Sequence[tuple[_Tried, ImageSpec]]) -> list[_Tried]:
        source, specs = self.settings.source, [spec for _, spec in batch]
        drawn = source.draw_steered(specs, hooks_of(self._workspace, self._run, self._run.state.policy))
        pictures = unstored([each.image for each in drawn])
        labels = finish(self._labeller.label_in_present_names(pictures, self._attributes))

        def seen(image: int) -> dict[str, str]:
            values = {a: label.value for a in self._attributes if (label := labels.get(a.name, {}).get(image))}
            groups = {a.name: group.key for a, value in values.items() if (group := a.find(value))}
            return {} if drawn[image].blocked else groups

        return [tried.model_copy(update={"seen": seen(i)}) for i, (tried, _) in enumerate(batch)]

    def _trials(self, search: _Search) -> Trials:
        def shown(tried: _Tried) -> list[float]:
            return [tried.seen[a.name] == g.key if a.name in tried.seen else np.nan for a, g in self._shares]

        number = {phrase: i for i, phrase in enumerate(self._phrases)}
        phrases = [[number[phrase] for phrase in tried.phrases] for tried in search.tried]
        return Trials(
            np.array([tried.prompt for tried in search.tried], dtype=int),
            np.array(phrases, dtype=int).reshape(-1, len(self._kinds)),
            np.array(list(map(shown, search.tried)), dtype=float).reshape(-1, len(self._shares)),
        )

    def _phrase_search(self) -> PhraseSearch:
        counts = np.array([[self._in_the_run(prompt, *share) for share in self._shares] for prompt in self._prompts])
        shown, judged, wanted = np.moveaxis(counts, -1, 0)
        # A share that is near its target can get worse in either direction. NaN, for no target, compares as False.
        miss = (shown + wanted) / (judged + 1) - wanted
        worse = np.stack([miss > -_NEAR, miss < _NEAR], axis=-1)
        ends = np.cumsum([len(own) for own in self._kinds])
        return PhraseSearch(np.split(np.arange(ends[-1]), ends[:-1]), shown, judged, worse)

    def _in_the_run(self, prompt: ParsedPrompt, attribute: Attribute, group: Group) -> tuple[int, int, float]:
        """How many of a plain prompt's images showed a group, how many showed any, and the share wanted."""
        data = load_run(self._workspace, self._run)
        observed, rows = data.observe(attribute, data.best_labeller(attribute)), data.rows_of[prompt.text]
        showed = observed.seen.best[rows] == observed.groups.index(group.name)
        wanted = prompt.target.shares[attribute.name].get(group.name, 0) if attribute.name in prompt.open else np.nan
        return int(showed.sum()), int(observed.shows_a_group[rows].sum()), wanted

    def suspects(self, search: _Search, count: int) -> list[Suspect]:
        phrase_search, found = self._phrase_search(), []
        for phrase, share, down in phrase_search.suspects(self._trials(search), count):
            (attribute, group), text = self._shares[share], self._phrases[phrase]
            at_risk = [
                p.text for p, worse in zip(self._prompts, phrase_search.worse, strict=True) if worse[share, down]
            ]
            prompts = {plain: neighbour(plain, [text]) for plain in at_risk}
            found.append(
                Suspect(phrase=text, attribute=attribute.name, group_key=group.key, up=not down, prompts=prompts)
            )
        return found

    def plan_confirmation(self, search: _Search, images: int) -> RunRecord:
        """An ordinary run of the suspects and of the plain prompts, on fresh seeds, with the same method and policy."""
        workspace, plain = self._workspace, {prompt.text: prompt for prompt in self._prompts}
        origins = dict(plain) | {
            text: plain[old] for each in search.suspects or () for old, text in each.prompts.items()
        }
        n, own = images // len(origins), {text: origin.target for text, origin in origins.items()}
        targets = Targets(target=self._run.targets.target, prompt_targets=own)
        changes = {"n": n, "targets": targets, "until_settled": None, "precision": None}
        kept = self._run.state.model_dump(include={"versions", "weights"})
        state = RunState(**kept, policy=self._run.state.policy, labeller=self._labeller, confirms=self._run.number)
        title = f"Weak spots of run {self._run.number}"
        run = workspace.runs.ensure(
            self._run.study_id, search.job, title, self.settings.model_copy(update=changes), state
        )
        if not workspace.images.counts(run.id)[1]:
            for file in self.settings.method.recipe_files(workspace.method_folder(self._run)):
                workspace.method_folder(run).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, workspace.method_folder(run))
            workspace.runs.add_prompts(
                run.id, {text: p.reading.carried_over(p.text, text) for text, p in origins.items()}
            )
            rng = np.random.default_rng([self.settings.seed, search.number])
            seeds = {text: first_seed(self.settings.seed, _KIND, search.number, text) for text in origins}
            plans = [self._specs(origin, text, n, rng, seeds[text]) for text, origin in origins.items()]
            store_plan(workspace, run, interleaved(plans), 0)
        return run


def _phrases_within(images: int) -> list[list[str]]:
    """The first phrases of each kind, as many as a search of this size can judge."""
    kinds = shipped_phrases().values()
    part = min(1, images / _IMAGES_A_PHRASE / sum(map(len, kinds)))
    return [own[: round(part * len(own))] for own in kinds]
