"""The questions that an import may ask: what a folder's names mean, and what a table's words mean."""

from collections.abc import Sequence
from typing import Any

from evenhand.api import NeedsAnswers, Option, files
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import answers, ask, field, still_pending
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

_UNPACKED_IN_DEMO = 100 * 2**20


def import_images(visit: Visit, source: str | Sequence[str], **options: Any) -> None:
    """At once if the images have prompts of their own, and otherwise after a look at what their folders' names say."""
    visit.pending.images = source, options
    found = None if options["prompt"] else visit.study.preview_import(source, **_limit(visit))
    if found and found.pattern:
        visit.dialog = _HTML.pattern(found)
    else:
        import_with_pattern().run(visit)


def _limit(visit: Visit) -> dict[str, Any]:
    return {"most_bytes": _UNPACKED_IN_DEMO} if visit.site.demo else {}


@Action
def preview_pattern(visit: Visit) -> None:
    source, _ = still_pending(visit.pending.images)
    visit.dialog = _HTML.pattern(visit.study.preview_import(source, visit.form["pattern"].strip(), **_limit(visit)))


@Action
def import_with_pattern(visit: Visit) -> None:
    source, options = still_pending(visit.pending.images)
    pattern = visit.form.get("pattern", "").strip()
    visit.study.setup.set_target(visit.study.setup.target)  # so that they are judged by the target on show
    job = visit.study.import_images(source, labeller=visit.judge, pattern=pattern or None, **options, **_limit(visit))
    visit.follow(job, "start", "rank" if "{run}" in pattern else "results")


def import_labels(visit: Visit, options: dict[str, Any]) -> None:
    """`options` are those of `Study.import_labels`. Whatever is ambiguous is asked in one form."""
    try:
        inform(" ".join(visit.study.import_labels(**options).lines))
    except NeedsAnswers as unanswered:
        visit.pending.labels = options, unanswered.questions[: files.MOST_QUESTIONS]
        text = "Nothing is stored until these are answered. The study remembers what you say about words and columns."
        ask(visit, "What do these mean?", answer_questions(), _fields(visit), "Import labels", text)


def _fields(visit: Visit) -> list[Option]:
    _, questions = still_pending(visit.pending.labels)
    return [field(str(i), each.text, "", choices=each.choices) for i, each in enumerate(questions)]


@Action
def answer_questions(visit: Visit) -> None:
    options, questions = still_pending(visit.pending.labels)
    for question, answer in zip(questions, answers(_fields(visit), visit.form).values(), strict=True):
        options = files.with_answer(options, question, answer)
    visit.changed = True
    import_labels(visit, options)


_HTML = Template("dialogs/importing.html", preview_pattern=preview_pattern, import_with_pattern=import_with_pattern)
