"""The questions that an import may ask: what a folder's names mean, and what a table's words mean."""

from collections.abc import Sequence
from typing import Any

from evenhand.api import NeedsAnswers, files
from evenhand.api.display import fragment
from evenhand.ui.dialogs.forms import Form, answers, ask, field
from evenhand.ui.page import Page, changes
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

_UNPACKED_IN_DEMO = 100 * 2**20


def register(page: Page) -> None:
    page.action("preview the pattern", _preview)
    page.action("import with the pattern", lambda visit, form: _start(visit, form["pattern"].strip() or None))
    page.action("answer about the labels", _answer)


def import_images(visit: Visit, source: str | Sequence[str], **options: Any) -> None:
    """At once if the images have prompts of their own, and otherwise after a look at what their folders' names say."""
    limit: dict[str, Any] = {"most_bytes": _UNPACKED_IN_DEMO} if visit.site.demo else {}
    visit.tab.seen["import"] = visit.study and (source, options, limit)
    found = None if options["prompt"] else visit.study.preview_import(source, **limit)
    if found and found.pattern:
        visit.dialog = fragment("dialogs.pattern", found)
    else:
        _start(visit, None)


def _preview(visit: Visit, form: Form) -> None:
    source, _, limit = visit.tab.seen["import"]
    visit.dialog = fragment("dialogs.pattern", visit.study.preview_import(source, form["pattern"].strip(), **limit))


def _start(visit: Visit, pattern: str | None) -> None:
    source, options, limit = visit.tab.seen["import"]
    job = visit.study.import_images(source, labeller=visit.judge, pattern=pattern, **options, **limit)
    visit.follow(job, "start", "rank" if "{run}" in (pattern or "") else "results")


def import_labels(visit: Visit, options: dict[str, Any]) -> None:
    """`options` are those of `Study.import_labels`. Whatever is ambiguous is asked in one form."""
    try:
        inform(" ".join(visit.study.import_labels(**options).lines))
    except NeedsAnswers as unanswered:
        visit.tab.seen["label import"] = options, unanswered.questions[: files.MOST_QUESTIONS]
        text = "Nothing is stored until these are answered. The study remembers what you say about words and columns."
        ask(visit, "What do these mean?", "answer about the labels", _fields(visit), "Import labels", text)


def _fields(visit: Visit) -> list[Any]:
    return [
        field(str(i), each.text, "", choices=each.choices) for i, each in enumerate(visit.tab.seen["label import"][1])
    ]


@changes
def _answer(visit: Visit, form: Form) -> None:
    options, questions = visit.tab.seen["label import"]
    for question, answer in zip(questions, answers(_fields(visit), form).values(), strict=True):
        options = files.with_answer(options, question, answer)
    import_labels(visit, options)
