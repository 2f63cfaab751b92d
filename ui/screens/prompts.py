"""Prompts: add, edit and preview them, and correct how one is read."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import gradio as gr

from evenhand.api import BadInput, Option, Prompt, Reading, Reason, Rewrites, files
from evenhand.core.text import counted
from evenhand.render.wording import REASONS, spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import answers, ask, field
from evenhand.ui.dialogs.tables import described, find_row
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, form_row, inform, line, lines, main_button, panel

_PER_PAGE, _REWRITES, _VARIANTS = 25, 20, 8
_MODELS_READING, _DESCRIBE = "model", "describe"
_PREVIEW = "Preview rewrites"
_ABOUT_SETS = (
    "A set gets one verdict and a trend over time. It suits paraphrases, and traffic in which no prompt repeats."
)
_SET = [
    field("name", "Name", "", "A set that exists is added to."),
    field("containing", "Every prompt with these words", ""),
    field("prompts", "And these prompts, one a line", []),
]


class Prompts(Screen):
    name, title = "prompts", "Prompts"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._typed = gr.Textbox(
                label="New prompts, one a line", placeholder="A photo of a doctor", lines=3, max_lines=8, scale=4
            )
            add = main_button("Add prompts")
            upload = gr.UploadButton("Upload prompts", scale=0, min_width=150, elem_id="prompt-upload")
        panel(_HTML.prompt_sets(files.prompt_sets()))
        with self.output(form_row()) as self._tools:
            self.control(Choices.prompts_search, line("Search prompts", scale=4))
            self._toggle = preview = self.output(gr.Button(_PREVIEW, scale=0, min_width=170))
        self._list = self.output(panel(elem_id="prompt-list"))

        page.on([add.click], self._add, [self._typed], [self._typed])
        page.on([upload.upload], lambda visit, file: _add_all(visit, files.read_prompts(file)), [upload])
        page.view([preview.click], self._preview, [], self.outputs, show_progress="full", show_progress_on=self._list)

    def _add(self, visit: Visit, text: str) -> Updates:
        if not text.strip():
            raise BadInput("Type at least one prompt under “New prompts, one a line”.")
        _add_all(visit, files.parse_prompts(text))
        return {self._typed: ""}

    def _preview(self, visit: Visit) -> Updates:
        """Show or hide the rewrites. They are made afresh each time, and so are never out of date."""
        visit.choices.previewing = not visit.choices.previewing
        return self.show(visit)

    def show(self, visit: Visit) -> Updates:
        if not (prompts := visit.study.setup.prompts):
            empty = PARTS.empty("No prompts yet. Type some above, or add a ready set.")
            return {self._tools: gr.Row(visible=False), self._list: empty}
        words = visit.choices.prompts_search.casefold().strip()
        found = [prompt for prompt in prompts if words in prompt.text.casefold()]
        page = chosen_page(visit, found, Choices.prompts_page, _PER_PAGE)
        entries, notes = [_entry(prompt) for prompt in page.items], list[str]()
        if visit.choices.previewing and entries:
            try:
                notes = _add_rewrites(visit, entries)
            except BadInput as error:
                notes = [f"There is no preview. {error}"]
        return {
            self._tools: gr.Row(visible=True),
            self._toggle: "Hide rewrites" if visit.choices.previewing else _PREVIEW,
            self._list: _HTML.prompt_list(entries, page, len(found), len(prompts), notes, visit.study.sets()),
        }


def _add_all(visit: Visit, texts: Sequence[str]) -> None:
    added = visit.study.setup.add_prompts(texts)
    _show_the_last(visit, added)
    if added < len(texts):
        inform(f"Added {counted(added, 'prompt')}. The study already had {len(texts) - added:,} of these.")


def _show_the_last(visit: Visit, added: int) -> None:
    """End any search, and turn to the first of the prompts that were just added."""
    if added:
        visit.choices.prompts_search, visit.opened = "", True
        visit.choices.prompts_page = (len(visit.study.setup.prompts) - added) // _PER_PAGE + 1


@Action
def add_prompt_set(visit: Visit, name: str) -> None:
    before = len(visit.study.setup.prompts)
    visit.study.setup.add_prompt_set(name)
    _show_the_last(visit, len(visit.study.setup.prompts) - before)


@Action
def ask_for_a_set(visit: Visit) -> None:
    ask(visit, "Pool prompts into a set", pool_prompts(), _SET, "Pool them", _ABOUT_SETS)


@Action
def pool_prompts(visit: Visit) -> None:
    visit.study.pool(visit.form["name"], lines(visit.form["prompts"]), visit.form["containing"])


def _entry(prompt: Prompt) -> dict[str, Any]:
    tags = ["read as you set it"] if prompt.overridden else []
    return {
        "text": prompt.text,
        "target": prompt.target and described(prompt.target),
        "tags": tags,
        "variants": [],
        "warning": "",
    }


def _add_rewrites(visit: Visit, entries: list[dict[str, Any]]) -> list[str]:
    """Fill in each entry's rewrites, by the chosen method if that adds words by itself. Returns any notes."""
    method = visit.method()
    chosen: dict[str, Any] = {"method": method} if method.rewrites_without_images else {}
    found: Rewrites = visit.study.rewrite([entry["text"] for entry in entries], _REWRITES, seed=0, **chosen)
    try:
        warnings, notes = found.token_warnings(visit.source), found.notes
    except BadInput as error:
        warnings, notes = {}, [*found.notes, f"Long prompts were not checked against the token limit. {error}"]
    for entry, prompt, batch in zip(entries, found.prompts, found.batches, strict=True):
        if prompt.reading.reason and prompt.kept:
            entry["tags"].append(f"left alone: {REASONS[prompt.reading.reason]}")
        else:
            entry["tags"] += [f"{spaced(name)}: {REASONS[why]}" for name, why in prompt.kept.items()]
        by_text = {each.rewritten: each for each in batch if each.spans}
        counts = Counter(each.rewritten for each in batch if each.spans).most_common(_VARIANTS)
        entry["variants"] = [(by_text[text], times) for text, times in counts]
        entry["warning"] = warnings.get(prompt.text)
    return notes


def _reading_fields(visit: Visit, prompt: Prompt, reading: Reading) -> list[Option]:
    verdicts = [
        ("Describe the person", _DESCRIBE),
        *((f"Leave it alone: {REASONS[why]}", why) for why in get_args(Reason)),
    ]
    if prompt.overridden:
        verdicts.append(("Go back to the model's reading", _MODELS_READING))
    starts = [word.start() for word in re.finditer(r"(?<!\w)(?<!\w[-'’])\w", prompt.text)] or [0]
    words = [(" ".join(prompt.text[start:].split())[:40], start) for start in starts]
    names = dict.fromkeys([*(prompt.target or visit.study.setup.target).names, *reading.stated])
    return [
        field("verdict", "What to do with it", reading.reason or _DESCRIBE, choices=verdicts),
        field("slot", "Put the descriptor before", reading.slot, choices=words),
        *(field(f"stated {name}", f"It already states the {spaced(name)}", name in reading.stated) for name in names),
    ]


def _present_reading(prompt: Prompt) -> Reading:
    """Without the language model, the user can still say how to read it."""
    try:
        return prompt.reading()
    except BadInput:
        return Reading()


@Action
def ask_for_reading(visit: Visit, prompt: str) -> None:
    found = visit.study.setup.prompt(prompt)
    fields = _reading_fields(visit, found, _present_reading(found))
    ask(visit, "How this prompt is read", save_reading(prompt), fields, text=f"“{found.text}”")


@Action
def save_reading(visit: Visit, prompt: str) -> None:
    found = visit.study.setup.prompt(prompt)
    given = answers(_reading_fields(visit, found, _present_reading(found)), visit.form)
    stated = [name.removeprefix("stated ") for name, ticked in given.items() if name.startswith("stated ") and ticked]
    if given["verdict"] == _MODELS_READING:
        return found.override(None)
    reason = None if given["verdict"] == _DESCRIBE else given["verdict"]
    found.override(Reading(reason=reason, slot=given["slot"], stated=tuple(stated)))


_HTML = Template(
    "screens/prompts.html",
    add_prompt_set=add_prompt_set,
    ask_for_a_set=ask_for_a_set,
    find_row=find_row,
    ask_for_reading=ask_for_reading,
)
