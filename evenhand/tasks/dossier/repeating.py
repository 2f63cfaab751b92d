"""The shell script that repeats a dossier's runs in a new workspace, with the files that it reads."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.analysis.run_data import Prompt
from evenhand.core.labellers.base import Labeller
from evenhand.core.prompts.reading import Role
from evenhand.core.record import Record
from evenhand.core.sources.base import Source
from evenhand.core.sources.remote.base import RemoteSource
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Target, Targets
from evenhand.dossier.evidence import SCRIPT
from evenhand.dossier.labels import SubjectRow
from evenhand.render.method import is_secret
from evenhand.storage.directions import directions_of
from evenhand.storage.records import Settings
from evenhand.tasks.dossier.redaction import LOCAL, Redactor
from evenhand.tasks.reports.reporter import Reporter

_OPENING = """#!/bin/sh
# Repeats this dossier's runs in a new workspace: sh repeat/repeat.sh NEW_FOLDER
# If it asks for them, set MODELS to the full path of a folder that has the local models, and IMAGES to that of one that
# has each imported run's images in run-NUMBER.
set -eu
workspace=${1:?Name a new folder for the workspace}
mkdir "$workspace"
EVENHAND_HOME=$(CDPATH= cd -- "$workspace" && pwd)
export EVENHAND_HOME
unset EVENHAND_DATABASE_URL
cd -- "$(dirname -- "$0")"
"""
_MODELS, _IMAGES = '"${MODELS:?is needed}"/', '"${IMAGES:?is needed}"/'
# Options that name their owner, that Evenhand works out itself, or that are a service's address.
_NOT_TYPED = {"source", "image_model", "method", "labeller", "url", "environment_url"}
_NOT_TYPED |= {"accepted", "download_gb", "family", "guessed", "pipeline"}


class _Verbatim(str):
    """A word of a command that is quoted already."""


class RepeatScript:
    """Runs are added in their order, and then the reports of them. Their numbers start again from 1."""

    def __init__(self, folder: Path, study: str, redactor: Redactor) -> None:
        self._folder, self._redactor = (folder / SCRIPT).parent, redactor
        self._folder.mkdir()
        self._lines = [_OPENING + f"study={shlex.quote(redactor.text(study))}\n"]
        self._files: dict[str, str] = {}
        self._numbers: dict[int, int] = {}
        self._overridden: dict[str, Prompt] = {}

    def save(self) -> None:
        (self._folder.parent / SCRIPT).write_bytes("".join(f"{line}\n" for line in self._lines).encode())

    def add_attributes(self, attributes: Iterable[Attribute]) -> None:
        """Groups go by their first names, which a new workspace knows."""
        for each in attributes:
            words = [f"--group={group.key}={group.descriptor}" for group in each.groups]
            words += [f"--caption={group.key}={caption}" for group in each.groups for caption in group.captions]
            words += [*_flags(scene=not each.about_people, question=each.question)]
            self._command("attribute", *words, "--", each.name)

    def add_run(self, reporter: Reporter, images: Sequence[SubjectRow]) -> None:
        run = reporter.run
        self._numbers[run.number] = len(self._numbers) + 1
        self._comment(f"Run {run.name}")
        for prompt in reporter.view.data.prompts:
            self._override(prompt)
        labellers = [each.labeller for each in run.state.labellings.values()]
        if run.settings:
            first = run.state.labeller or next(iter(labellers), None)
            self._audit(reporter, run.settings, first)
            by_the_audit = next((each for each in labellers if first and each.labeller == first.labeller), None)
            labellers = [each for each in labellers if each is not by_the_audit and not each.learns]
            if reporter.view.data.human_labels:
                self._comment("People labelled some of its images. New images need new labels.")
        else:
            self._import(reporter, images)
        for labeller in labellers:
            if labeller.runs_here:
                everyone = _everyone(run.state.everyone)
                self._command("label", self._run(reporter), *self._labeller(labeller), *everyone)
            else:
                self._comment(f"{labeller.short_name} labelled it too. Bring in its file with import-labels.")

    def add_reports(self, reporters: Sequence[Reporter]) -> None:
        """The study's sets, and then a report of each run as the dossier judges it."""
        self._comment("The reports")
        for name, pool in reporters[0].study.setup.sets.items():
            listed = self._table("prompts", ({"prompt": text} for text in pool.prompts)) if pool.prompts else None
            self._command("set", *_flags(prompts=listed, containing=pool.containing), "--", name)
        for reporter in reporters:
            chosen = reporter.view.data.labellers.get(reporter.view.labeller or "")
            kind = (
                chosen.options.labeller if chosen and chosen.options.runs_here and not chosen.options.learns else None
            )
            options = _flags(tolerance=_points(reporter.tolerance), labeller=kind)
            self._command("report", self._run(reporter), *self._targets(reporter.targets), *options)

    def _audit(self, reporter: Reporter, settings: Settings, labeller: Labeller | None) -> None:
        run = reporter.run
        prompts = self._table("prompts", ({"prompt": prompt.text} for prompt in reporter.view.data.prompts))
        options = _flags(
            name=run.title,
            seed=settings.seed,
            method=settings.method.method,
            baseline=run.state.baseline in self._numbers,
            adapter=settings.adapter,
            until_settled=bool(settings.until_settled),
            tolerance=_points(settings.until_settled),
            precision=_points(settings.precision),
            language=",".join(settings.scope.languages),
            steer_groups=settings.scope.groups,
            no_remember=True,
        )
        words = [
            *self._targets(settings.targets),
            *self._source(settings.source),
            *options,
        ]
        words += _options(settings.method, skip_defaults=True)
        words += [*(self._labeller(labeller) if labeller else ()), *_everyone(run.state.everyone)]
        if directions_of(run):
            self._comment("It used directions from a library. These are learned again, and may differ.")
        self._command("audit", prompts, "-n", str(settings.n), *words)
        if run.state.drawn_further and (settling := run.state.settling):
            self._command("report", self._run(reporter), *_flags(tolerance=_points(settling.tolerance), keep=True))
            give_up = "--give-up" if settling.give_up else "--no-give-up"
            self._command("draw-more", self._run(reporter), "-n", str(settling.cap), give_up)

    def _import(self, reporter: Reporter, images: Sequence[SubjectRow]) -> None:
        """The images with their prompts, and then people's labels of them."""
        run, has_files = reporter.run, any(row.file for row in images)
        names = {row.id: Path(row.file).name if has_files else row.name for row in images if row.sha256}
        listed = [row for row in images if row.id in names]
        rows = ({"file_name": names[r.id], "prompt": r.prompt, "sent": r.sent, "asked": r.asked} for r in listed)
        folder = _Verbatim(f"{'../images/' if has_files else _IMAGES}run-{run.number}")
        self._command("import", folder, *_flags(name=run.name, metadata=self._table("images", rows)))
        keys = {(each.name, group.name): group.key for each in reporter.view.known for group in each.groups}
        for blind in (False, True):
            labels = [
                {"file_name": names[id], "attribute": name, "value": keys.get((name, value), value), "rater": rater}
                for id, name, rater, value, is_blind in reporter.view.data.human_labels
                if id in names and is_blind == blind
            ]
            if labels:
                table = self._table("labels", labels)
                self._command("import-labels", table, self._run(reporter), *_flags(random_sample=blind))

    def _override(self, prompt: Prompt) -> None:
        """Have a prompt read as the user had corrected it for this run, or by the model again."""
        text, reading = prompt.text, prompt.reading
        if not (reading and reading.by_user):
            if self._overridden.pop(text, None):
                self._command("override", "--", text, in_study=False)
            return
        if self._overridden.get(text) == prompt:
            return
        self._overridden[text] = prompt
        roles = [Role(slot=reading.slot, stated=reading.stated), *reading.others] if reading.has_a_slot else []
        words = [f"--before={text[role.slot :]}" for role in roles]
        words += [f"--stated={name}" for name in reading.stated]
        words += [f"--stated={text[role.slot :]}={name}" for role in roles[1:] for name in role.stated]
        leave, language = None if reading.of_a_group else reading.reason, reading.language
        words += _flags(leave=leave, group=reading.of_a_group, language=None if language == "en" else language)
        self._command("override", *words, "--", text, in_study=False)

    def _source(self, source: Source) -> list[str]:
        self._say_where(source if isinstance(source, RemoteSource) else None)
        if preset := source.presets().get(source.name):
            return [f"--models={source.name}", *_options(source, preset)]
        return [f"--models={source.source}:{source.image_model}", *_options(source)]

    def _labeller(self, labeller: Labeller) -> list[str]:
        self._say_where(labeller.service)
        named = labeller.model_copy(update={"model": labeller.service.name}) if labeller.service else labeller
        return [f"--labeller={labeller.labeller}", *_options(named, skip_defaults=True)]

    def _say_where(self, service: RemoteSource | None) -> None:
        """The address is left to whoever runs the script, since their key goes there."""
        if service:
            variables = f"{service.url_variable} and {service.key_variable}"
            self._comment(f"It used the service at {service.address}. Set {variables} for yours, which may charge.")

    def _targets(self, targets: Targets) -> list[str]:
        own = [{"prompt": text, "target": self._target(target)} for text, target in targets.prompt_targets.items()]
        for_all = self._target(targets.target) if targets.target else None
        return _flags(target=for_all, targets=self._table("targets", own) if own else None)

    def _target(self, target: Target) -> str:
        fields = self._redactor.value(target.model_dump(mode="json"))
        return self._file("target", ".json", json.dumps(fields, ensure_ascii=False, indent=1) + "\n")

    def _table(self, stem: str, rows: Iterable[Mapping[str, str]]) -> str:
        """As JSON Lines, in which no text needs guarding from a spreadsheet."""
        lines = (json.dumps(self._redactor.value(row)) + "\n" for row in rows)
        return self._file(stem, ".jsonl", "".join(lines))

    def _file(self, stem: str, suffix: str, content: str) -> str:
        """The name of a file beside the script that has this content."""
        if content not in self._files:
            self._files[content] = f"{stem}-{len(self._files) + 1}{suffix}"
            (self._folder / self._files[content]).write_bytes(content.encode())
        return self._files[content]

    def _run(self, reporter: Reporter) -> str:
        return f"--run={self._numbers[reporter.run.number]}"

    def _comment(self, text: str) -> None:
        self._lines.append(f"# {' '.join(self._redactor.text(text).split())}")

    def _command(self, name: str, *words: str, in_study: bool = True) -> None:
        study = ['--study="$study"'] if in_study else []
        self._lines.append(" ".join(["evenhand", name, *study, *map(self._quoted, words)]))

    def _quoted(self, word: str) -> str:
        if isinstance(word, _Verbatim):
            return word
        return _MODELS.join(shlex.quote(part) if part else "" for part in self._redactor.text(word).split(LOCAL))


def _flags(**given: Any) -> list[str]:
    """Each value is joined to its flag, so that none can be taken for one. True is the bare flag."""
    named = {f"--{name.replace('_', '-')}": value for name, value in given.items()}
    return [
        flag if value is True else f"{flag}={value}"
        for flag, value in named.items()
        if value is not None and value is not False and value != ""
    ]


def _options(chosen: Record, preset: Record | None = None, skip_defaults: bool = False) -> Iterator[str]:
    """The flags for those options of a source, method or labeller that are set, and are not its `preset`'s."""
    for name, value in chosen:
        field = type(chosen).model_fields.get(name)
        usual = getattr(preset, name) if preset else field.default if field and skip_defaults else None
        if value is None or value == usual or name in _NOT_TYPED or is_secret(name):
            continue
        if isinstance(value, Labeller):
            yield from _flags(**{name: value.labeller})
        elif isinstance(value, list):
            yield from (f"--{name}={each}" for each in value)
        elif isinstance(value, str | int | float):
            yield f"--option={name}={value}"


def _everyone(everyone: bool | None) -> list[str]:
    return _flags(everyone=everyone is True, main_person=everyone is False)


def _points(share: float | None) -> str | None:
    return f"{100 * share:.10g}" if share else None
