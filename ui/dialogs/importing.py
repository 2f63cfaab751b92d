"""The questions that an import may ask: what a folder's names mean, which of a dataset to take, what words mean."""

from collections.abc import Callable, Sequence
from typing import Any

from evenhand.api import Labeller, NeedsAnswers, Option, WouldReplace, files, start_screen
from evenhand.render.wording import spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import answers, ask, field, still_pending
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

_UNPACKED_IN_DEMO = 100 * 2**20
_USUAL_SAMPLE, _USUAL_SAMPLE_IN_DEMO = 1000, 400
_GLIMPSE = 40  # characters of a column's first value


def import_images(visit: Visit, source: str | Sequence[str], **options: Any) -> None:
    """At once if the images have prompts of their own, and otherwise after a look at what their folders' names say."""
    visit.pending.images = source, options
    if dataset := start_screen.preview_dataset(visit.study, source, None, **_limit(visit)):
        visit.pending.dataset = dataset
        return _show_dataset(visit)
    found = None if options["prompt"] else visit.study.preview_import(source, **_limit(visit))
    if found and found.pattern:
        visit.dialog = _HTML.pattern(found)
    else:
        import_with_pattern().run(visit)


def _limit(visit: Visit) -> dict[str, Any]:
    return {"most_bytes": _UNPACKED_IN_DEMO} if visit.site.demo else {}


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


# A folder


@Action
def preview_pattern(visit: Visit) -> None:
    source, _ = still_pending(visit.pending.images)
    visit.dialog = _HTML.pattern(visit.study.preview_import(source, visit.form["pattern"].strip(), **_limit(visit)))


@Action
def import_with_pattern(visit: Visit) -> None:
    source, options = still_pending(visit.pending.images)
    pattern = visit.form.get("pattern", "").strip() or None
    job = visit.study.import_images(
        source, labeller=_free_labeller(visit), pattern=pattern, **_given(options), **_limit(visit)
    )
    if makes_several_runs := "{run}" in (pattern or ""):
        visit.choices.compared, visit.choices.runs_to_compare = "runs", None
    visit.follow(job, "start", "compare" if makes_several_runs else "results")


# A dataset


def _dataset_fields(visit: Visit) -> list[Option]:
    found = still_pending(visit.pending.dataset)
    dataset, (_, options) = found.dataset, still_pending(visit.pending.images)
    image_column = dataset.usual_column("image") or dataset.image_columns[0]
    run_column = None if options["name"] else dataset.usual_column("run")
    usual_sample = _USUAL_SAMPLE_IN_DEMO if visit.site.demo else _USUAL_SAMPLE
    sample = usual_sample if dataset.rough_rows > usual_sample else None
    return [
        field("image_column", "Images", image_column, choices=dataset.image_columns),
        field("prompt_column", "Prompts", dataset.usual_column("prompt") or "", choices=_columns(visit, "None")),
        field("run_column", "A run for each", run_column or "", choices=_columns(visit, "One run for all")),
        field("sample", "Rows to draw at random", sample, "Leave it empty to take them all.", kind=int),
        field("seed", "Seed", 0),
    ]


def _label_fields(visit: Visit) -> list[Option]:
    names, columns = visit.study.setup.attributes, _columns(visit, "None")
    fields = [field(f"labels {name}", spaced(name).capitalize(), "", choices=columns) for name in names]
    return [*fields, field("rater", "Who gave them", "", "By default, a rater named after the dataset.")]


def _columns(visit: Visit, none: str) -> list[tuple[str, str]]:
    """Each column of text, shown with its first value."""
    first_row = still_pending(visit.pending.dataset).first_row
    return [(none, ""), *((f"{name}: {text[:_GLIMPSE]}".removesuffix(": "), name) for name, text in first_row.items())]


def _split_field(visit: Visit) -> Option:
    found = still_pending(visit.pending.dataset)
    splits = [(f"{each.config}, {each.name}", place) for place, each in enumerate(found.splits)]
    return field("split", "Config and split", found.splits.index(found.dataset.split), choices=splits)


def _show_dataset(visit: Visit) -> None:
    found = still_pending(visit.pending.dataset)
    visit.dialog = _HTML.dataset(found, _split_field(visit), _dataset_fields(visit), _label_fields(visit))


@Action
def choose_split(visit: Visit) -> None:
    found, (source, _) = still_pending(visit.pending.dataset), still_pending(visit.pending.images)
    split = found.splits[answers([_split_field(visit)], visit.form)["split"]]
    visit.pending.dataset = start_screen.preview_dataset(visit.study, source, split, **_limit(visit))
    _show_dataset(visit)


@Action
def start_dataset(visit: Visit) -> None:
    split, (source, options) = still_pending(visit.pending.dataset).dataset.split, still_pending(visit.pending.images)
    chosen = answers([*_dataset_fields(visit), *_label_fields(visit)], visit.form)
    columns = {name: chosen.pop(f"labels {name}") for name in visit.study.setup.attributes}
    labels = [f"{column}={name}" for name, column in columns.items() if column]
    about = {"source": source, "config": split.config, "split": split.name, "labels": labels}
    _attempt(visit, _import_dataset, _given(options | chosen) | about)


def _import_dataset(visit: Visit, options: dict[str, Any]) -> None:
    visit.follow(visit.study.import_dataset(labeller=_free_labeller(visit), **options, **_limit(visit)), "start")


# Labels


def import_labels(visit: Visit, options: dict[str, Any]) -> None:
    """`options` are those of `Study.import_labels`. It asks before anyone's label is replaced."""
    _attempt(visit, _import_labels, {"replace": False} | options)


def _import_labels(visit: Visit, options: dict[str, Any]) -> None:
    try:
        inform(" ".join(visit.study.import_labels(**options).lines))
    except WouldReplace as refusal:
        visit.pending.questions = _import_labels, options | {"replace": True}, []
        ask(visit, "Replace these labels?", answer_questions(), [], "Replace them", str(refusal))


def _attempt(visit: Visit, start: Callable[[Visit, dict[str, Any]], None], options: dict[str, Any]) -> None:
    """Whatever is ambiguous is asked in one form, which then tries again."""
    try:
        start(visit, options)
    except NeedsAnswers as unanswered:
        visit.pending.questions = start, options, unanswered.questions[: files.MOST_QUESTIONS]
        text = "Nothing is stored until these are answered. The study remembers what you say about words and columns."
        ask(visit, "What do these mean?", answer_questions(), _question_fields(visit), "Import labels", text)


def _question_fields(visit: Visit) -> list[Option]:
    *_, questions = still_pending(visit.pending.questions)
    return [field(str(i), each.text, "", choices=each.choices) for i, each in enumerate(questions)]


@Action
def answer_questions(visit: Visit) -> None:
    start, options, questions = still_pending(visit.pending.questions)
    for question, answer in zip(questions, answers(_question_fields(visit), visit.form).values(), strict=True):
        options = files.with_answer(options, question, answer)
    visit.changed = True
    _attempt(visit, start, options)


_HTML = Template(
    "dialogs/importing.html",
    preview_pattern=preview_pattern,
    import_with_pattern=import_with_pattern,
    choose_split=choose_split,
    start_dataset=start_dataset,
)


def _free_labeller(visit: Visit) -> Labeller | None:
    """An import has no forecast, so a labeller that is paid for waits until the user presses Label by machine."""
    return judge if (judge := visit.judge) and not judge.service else None
