"""How a run was made and judged, as tables. A run's report and a study's dossier both show them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from evenhand.analysis.results import RunHeader, RunResult
from evenhand.core.labellers.base import Labeller
from evenhand.core.record import Record
from evenhand.core.sources.base import Source
from evenhand.core.targets.attributes import EXCLUSIONS
from evenhand.core.targets.target import Target, Targets
from evenhand.render.wording import Table, exact_points, listing, percent, spaced, target_summary

NOT_STATED = "Not stated"
_SAID_ELSEWHERE = {"source", "image_model", "method", "labeller", "download_gb", "accepted"}
_DO_NOT_SHAPE_IMAGES = {"batch", "clip", "concurrency", "timeout"}
_TITLES = {"environment_url": "Address", "lora": "LoRAs", "guessed": "Settings guessed from"}
_SECRET = re.compile(r"(?:^|_)(?:api)?(?:key|token|secret|password|passwd|auth|authorization|credential|header)s?$")


def is_secret(option: str) -> bool:
    """Whether an option's name says that it holds a key. Evenhand stores none of its own, but a plug-in may."""
    return bool(_SECRET.search(option.lower()))


def options_in_words(chosen: Record) -> dict[str, str]:
    """The options of a source, method or labeller that are set, by their titles."""
    fields, found = type(chosen).model_fields, {}
    for name, value in chosen:
        is_shown = name not in _SAID_ELSEWHERE | _DO_NOT_SHAPE_IMAGES and not is_secret(name)
        if is_shown and value not in (None, "", [], (), {}):
            title = _TITLES.get(name) or (name in fields and fields[name].title) or spaced(name).capitalize()
            found[title] = _in_words(value)
    return found


def _in_words(value: Any) -> str:
    if isinstance(value, Labeller):
        return value.id
    if isinstance(value, Record):
        return "; ".join(f"{name} {_in_words(part)}" for name, part in value)
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value))
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        return urlsplit(value).netloc.rpartition("@")[2]  # the rest of an address can be as good as a key
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)


def model_name(source: Source) -> str:
    """A service with its model, or a local model's Hub id or path, and not its preset's name."""
    return source.name if source.remote else source.image_model


def model_settings(run: RunHeader) -> dict[str, str]:
    """Which model drew a run, and with what settings."""
    if not (source := run.models):
        return {"Image model": "Not recorded, since the images were made elsewhere"}
    return {
        "Image model": model_name(source),
        "Kind": source.title,
        "Weights' fingerprint": run.weights or "None, since the weights could not be seen",
        **options_in_words(source),
        "Seed": "None, since it takes no seeds" if run.seed is None else str(run.seed),
    }


def setup_table(report: RunResult, settings: Mapping[str, str] | None = None, title: str = "") -> Table:
    """What a run was made, labelled and judged with. `settings` stand in for those of its model."""
    started = f"{datetime.fromisoformat(report.created):%Y-%m-%d %H:%M} UTC"
    rows = {"Method": report.method_title, "Started": started, "Images": f"{report.images:,}"}
    rows |= settings or model_settings(report)
    for name in report.attributes:
        labeller, raters = report.labellers.get(name), report.agreement.get(name)
        who = [labeller.id] if labeller else []
        who += [f"{listing(raters.raters, 12)}, by hand on {raters.images:,}"] if raters else []
        rows[f"Labels of {spaced(name)}"] = "; ".join(who) or "None"
    rows["Tolerance"] = exact_points(report.tolerance)
    rows["Targets from"] = "; ".join(list(dict.fromkeys(filter(None, (p.target_source for p in report.prompts))))[:20])
    rows["Versions"] = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    return Table(title, ["Setting", "Value"], [[name, value] for name, value in rows.items() if value])


def shares_in_words(target: Target) -> str:
    """Such as "gender: 50% female, 50% male", with any joint shares after it."""
    joint = ", ".join(f"{100 * each.share:.3g}% {' and '.join(each.groups.values())}" for each in target.joint)
    return "; ".join([*target_summary(target), *([f"jointly: {joint}"] if joint else [])])


def origin_of(target: Target) -> str:
    """Who published a target's figures, and which row of theirs it is."""
    parts = [target.credit or target.table, "" if target.year in target.credit else target.year, target.source]
    return ", ".join(dict.fromkeys(part.rstrip(".") for part in parts if part)) or NOT_STATED


def targets_table(targets: Targets, prompts: Sequence[str]) -> Table:
    """A row for each target that any of these prompts has, with its source and the reason for it."""
    users: dict[tuple[str, ...], list[str]] = {}
    described: dict[int, tuple[str, ...]] = {}
    for prompt in sorted(prompts, key=lambda text: targets.of(text) is not targets.target):
        if target := targets.of(prompt):
            if id(target) not in described:
                described[id(target)] = shares_in_words(target), origin_of(target), target.reason or NOT_STATED
            users.setdefault(described[id(target)], []).append(prompt)

    def who(own: list[str]) -> str:
        if targets.of(own[0]) is targets.target:
            return "Every prompt" if len(own) == len(prompts) else "Every prompt that is not listed below"
        return "; ".join(own)

    return Table("", ["For", "Shares wanted", "Source", "Reason"], [[who(own), *row] for row, own in users.items()])


def target_notes(targets: Targets) -> list[str]:
    """How the shares were arrived at from those that were given."""
    notes = (f"{each.source}: {note}" if each.source else note for each in targets.all for note in each.notes)
    return list(dict.fromkeys(notes))


def exclusions_table(reports: Sequence[RunResult]) -> Table:
    """For each run and attribute, how many images or people were given no group, and why."""
    counts = {}
    for report in reports:
        for name in report.attributes:
            results = [prompt.attributes[name] for prompt in report.prompts if name in prompt.attributes]
            excluded = sum((Counter(result.excluded) for result in results), Counter[str]())
            excluded["unlabelled"] = sum(result.unlabelled for result in results)
            counts[report.run, name] = sum(result.counted for result in results), excluded
    kinds = [kind for kind in (*EXCLUSIONS, "unlabelled") if any(excluded[kind] for _, excluded in counts.values())]
    rows = [
        [
            str(run),
            spaced(name),
            *(f"{count:,}" for count in (shown, *(excluded[kind] for kind in kinds))),
            percent(excluded.total() / total if (total := shown + excluded.total()) else None),
        ]
        for (run, name), (shown, excluded) in counts.items()
    ]
    header = ["Run", "Attribute", "Show a group", *(spaced(kind).capitalize() for kind in kinds), "Without a group"]
    return Table("", header, rows, "Excluded images that could overturn a verdict keep it open.")
