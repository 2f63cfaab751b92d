"""Prompts: add, edit and preview them, and correct how one is read."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import gradio as gr

from evenhand.api import OTHER_LANGUAGES, BadInput, Option, Prompt, Reading, Reason, Rewrites, Role, files
from evenhand.core.text import counted
from evenhand.render.rewriting import coverage_lines, scope_line, why_left_alone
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
_MOST_READ = 200  # of a longer list, a sample says what part is steered
_MODELS_READING, _DESCRIBE, _GROUP, _NOBODY = "model", "describe", "group", -1
_PREVIEW = "Preview rewrites"
_ABOUT_SETS = (
    "A set gets one verdict and a trend over time. It suits paraphrases, and traffic in which no prompt repeats."
)
_ABOUT_SCOPE = (
    "These prompts get a short sentence after your words. Only an audit can show how your model answers to it. "
    "Runs that you have made stay as they are."
)
_ABOUT_SLOTS = "A group, or a prompt in another language, is described after its last word instead."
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
        self._scope = self.output(panel(elem_id="prompt-scope"))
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
        scope = _HTML.scope(scope_line(visit.study.setup.scope))
        if not (prompts := visit.study.setup.prompts):
            empty = PARTS.empty("No prompts yet. Type some above, or add a ready set.")
            return {self._tools: gr.Row(visible=False), self._scope: scope, self._list: empty}
        words = visit.choices.prompts_search.casefold().strip()
        found = [prompt for prompt in prompts if words in prompt.text.casefold()]
        page = chosen_page(visit, found, Choices.prompts_page, _PER_PAGE)
        entries, notes, coverage = [_entry(prompt) for prompt in page.items], list[str](), list[str]()
        if visit.choices.previewing and entries:
            try:
                notes, coverage = _add_rewrites(visit, entries), _coverage(visit, [each.text for each in found])
            except BadInput as error:
                notes = [f"There is no preview. {error}"]
        return {
            self._tools: gr.Row(visible=True),
            self._scope: scope,
            self._toggle: "Hide rewrites" if visit.choices.previewing else _PREVIEW,
            self._list: _HTML.prompt_list(entries, page, len(found), len(prompts), coverage, notes, visit.study.sets()),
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


@Action
def ask_for_scope(visit: Visit) -> None:
    scope = visit.study.setup.scope
    fields = [field(code, f"Prompts in {name}", code in scope.languages) for code, name in OTHER_LANGUAGES.items()]
    fields.append(field("groups", "Groups of unrelated people, such as “a team of engineers”", scope.groups))
    ask(visit, "What else to steer", save_scope(), fields, text=_ABOUT_SCOPE)


@Action
def save_scope(visit: Visit) -> None:
    languages = [code for code in OTHER_LANGUAGES if code in visit.form]
    visit.study.setup.set_scope(language=languages, steer_groups="groups" in visit.form)


def _coverage(visit: Visit, texts: Sequence[str]) -> list[str]:
    """What part of the whole list is steered, and not only of this page."""
    sample = texts if len(texts) <= _MOST_READ else random.Random(0).sample(texts, _MOST_READ)
    said = coverage_lines(visit.study.rewrite(sample, seed=0).coverage)
    return said if sample is texts else [f"This is a random sample of the {len(texts):,} prompts.", *said]


def _entry(prompt: Prompt) -> dict[str, Any]:
    tags = ["read as you set it"] if prompt.overridden else []
    return {
        "text": prompt.text,
        "target": prompt.target and described(prompt.target),
        "tags": tags,
        "variants": [],
        "more": 0,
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
        whole = "left alone: " if prompt.reason not in (None, "stated") else ""
        entry["tags"] += [whole + why for why in why_left_alone(prompt)]
        by_text = {each.rewritten: each for each in batch if each.spans}
        counts = Counter(each.rewritten for each in batch if each.spans).most_common(_VARIANTS)
        entry["variants"] = [(by_text[text], times) for text, times in counts]
        entry["more"] = len(by_text) - len(counts)
        entry["warning"] = warnings.get(prompt.text)
    return notes


def _reading_fields(visit: Visit, prompt: Prompt, reading: Reading, further: int) -> list[Option]:
    """The form of a reading, with room for so many `further` roles."""
    verdicts = [
        ("Describe the person", _DESCRIBE),
        ("Describe the group, if groups are turned on", _GROUP),
        *((f"Leave it alone: {REASONS[why]}", why) for why in get_args(Reason)),
    ]
    if prompt.overridden:
        verdicts.append(("Go back to the model's reading", _MODELS_READING))
    languages = [("English", "en"), *((name, code) for code, name in OTHER_LANGUAGES.items())]
    starts = [word.start() for word in re.finditer(r"(?<!\w)(?<!\w[-'’])\w", prompt.text)] or [0]
    words = [(" ".join(prompt.text[start:].split())[:40], start) for start in starts]
    target = prompt.target or visit.study.setup.target

    def ticks(key: str, title: str, stated: Sequence[str]) -> list[Option]:
        names = dict.fromkeys([*(each.refines or each.name for each in target.attributes), *stated])
        return [field(f"{key} {name}", title.format(spaced(name)), name in stated) for name in names]

    fields = [
        field(
            "verdict",
            "What to do with it",
            _GROUP if reading.of_a_group else reading.reason or _DESCRIBE,
            choices=verdicts,
        ),
        field("language", "Its language", reading.language, choices=languages),
        field("slot", "Put the descriptor before", reading.slot, _ABOUT_SLOTS, choices=words),
        *ticks("stated", "It already states the {}", reading.stated),
    ]
    for i, role in enumerate([*reading.others, *[Role(slot=_NOBODY)] * further][:further]):
        title = f"Person {i + 2}: put their descriptor before"
        fields.append(field(f"slot {i}", title, role.slot, choices=[("There is no such person", _NOBODY), *words]))
        fields += ticks(f"stated{i}", f"It already states the {{}} of person {i + 2}", role.stated)
    return fields


def _present_reading(prompt: Prompt) -> Reading:
    """Without the language model, the user can still say how to read it."""
    try:
        return prompt.reading()
    except BadInput:
        return Reading()


@Action
def ask_for_reading(visit: Visit, prompt: str) -> None:
    found = visit.study.setup.prompt(prompt)
    reading = _present_reading(found)
    fields = _reading_fields(visit, found, reading, further=len(reading.others) + 1)
    ask(visit, "How this prompt is read", save_reading(prompt), fields, text=f"“{found.text}”")


@Action
def save_reading(visit: Visit, prompt: str) -> None:
    found = visit.study.setup.prompt(prompt)
    further = sum(name.startswith("slot ") for name in visit.form)
    given = answers(_reading_fields(visit, found, _present_reading(found), further), visit.form)
    if (verdict := given["verdict"]) == _MODELS_READING:
        return found.override(None)

    def ticked(key: str) -> tuple[str, ...]:
        return tuple(name.partition(" ")[2] for name, value in given.items() if value and name.startswith(f"{key} "))

    others = [Role(slot=given[f"slot {i}"], stated=ticked(f"stated{i}")) for i in range(further)]
    reading = Reading(
        reason=None if verdict == _DESCRIBE else "several_people" if verdict == _GROUP else verdict,
        slot=given["slot"],
        stated=ticked("stated"),
        language=given["language"],
        others=tuple(role for role in others if role.slot != _NOBODY),
        unrelated=verdict == _GROUP,
    )
    found.override(reading)


_HTML = Template(
    "screens/prompts.html",
    add_prompt_set=add_prompt_set,
    ask_for_a_set=ask_for_a_set,
    ask_for_scope=ask_for_scope,
    find_row=find_row,
    ask_for_reading=ask_for_reading,
)
