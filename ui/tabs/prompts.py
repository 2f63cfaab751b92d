"""Prompts: type or upload them, preview their rewrites, and correct how one is read."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import gradio as gr

from evenhand import prompts
from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.progress import finish
from evenhand.core.prompt_files import parse_prompts, read_prompts
from evenhand.core.rewriting.insertion import Rewrite
from evenhand.core.rewriting.reading import REASONS, WORD_START, Reading
from evenhand.core.steering.subject import Subject
from evenhand.markup import fragment
from evenhand.records import Aim
from evenhand.reporting import wording
from evenhand.tuning import tunings
from evenhand.ui.charts.shares import paired_shares
from evenhand.ui.page import Page, When
from evenhand.ui.site import Visit
from evenhand.ui.widgets import METHODS, chart, chooser, count, intro, notes, offer, page_of, panel, pickable, plotted

_PER_PAGE = 25
_VARIANTS = 8
_EMPTY = "Type a prompt a line, such as “A photo of a doctor”, and press Preview."


def build(page: Page) -> gr.Dropdown:
    """Returns the method's chooser."""
    intro("See what would be added to your prompts, and which are left alone. Next, make images in **Generate**.")
    with gr.Row():
        with gr.Column(scale=3):
            text = gr.Textbox("", label="Prompts, one a line", lines=7, max_lines=12, placeholder="A photo of a doctor")
            saved = panel()
        with gr.Column(scale=2):
            method = gr.Dropdown(
                [(METHODS[m], m) for m in ("quota", "tuned")], label="Rewriting method", filterable=False
            )
            adapter = page.unless_demo(lambda: chooser("Adapter"))
            with gr.Row():
                n, number = count("Rewrites per prompt", 20, maximum=1000), count(f"Page, of {_PER_PAGE} prompts", 1)
            with gr.Row():
                upload = gr.UploadButton("Upload prompts")
                preview = gr.Button("Preview", variant="primary")
    with gr.Row():
        with gr.Column(scale=3):
            rewrites = pickable(elem_id="rewrites")
        with gr.Column(scale=2):
            editor = _Editor(page)
            shares = chart(elem_id="prompted-chart")

    loaded = gr.State(None)
    cleared = [loaded, text, saved, rewrites, shares, editor.box]
    page.on([page.pulse(When.OPENED, any_tab=True)], _load, [loaded], cleared, trigger_mode="always_last")
    # Not `input`, which misses the first paste after the server has set the text.
    page.on([text.change], _save, [text], [saved], trigger_mode="always_last")
    uploaded = page.on([upload.upload], _upload, [upload], [text, saved])
    if not page.site.demo:
        page.view(When.OPENED, _adapters, [], [adapter])
        page.on([adapter.input], _choose_adapter, [adapter])
    triggers = [preview.click, number.input, page.after(uploaded, *editor.changed)]
    page.on(
        triggers,
        _preview,
        [text, method, n, number],
        [rewrites, shares],
        show_progress="full",
        show_progress_on=rewrites,
    )
    page.on_pick(rewrites, editor.open, [], editor.outputs)
    return method


def _load(visit: Visit, loaded: tuple[str, Aim] | None) -> Any:
    """A new target outdates the preview. Only a new study replaces the text, so that nothing being typed is lost."""
    current = visit.study.name, visit.setup.aim
    if current == loaded:
        return gr.skip()
    text = _as_lines(visit.setup.prompts)
    typed = (gr.skip(), gr.skip()) if loaded and loaded[0] == visit.study.name else (text, "")
    hint = fragment("empty", "Press Preview to see the rewrites." if text else _EMPTY)
    return current, *typed, hint, plotted(None), gr.Group(visible=False)


def _as_lines(texts: Sequence[str]) -> str:
    """A line break inside a prompt means nothing to an image model."""
    return "\n".join(text.replace("\n", " ") for text in texts)


def _save(visit: Visit, text: str) -> str:
    try:
        if text != _as_lines(visit.setup.prompts):
            visit.save(prompts=parse_prompts(text) if text.strip() else ())
    except BadInput as error:
        return notes([f"Not saved. {error}"], "warning")
    return fragment("caption", f"{len(visit.setup.prompts):,} prompt(s) saved.")


def _upload(visit: Visit, file: str) -> tuple[str, str]:
    text = _as_lines(read_prompts(file))
    return text, _save(visit, text)


def _adapters(visit: Visit) -> Any:
    return offer(
        [("The shipped one: equal shares", ""), *((t.name, str(t.folder)) for t in tunings(visit.workspace))],
        visit.setup.adapter,
    )


def _choose_adapter(visit: Visit, folder: str) -> None:
    visit.save(adapter=folder or None)


def _preview(visit: Visit, text: str, method: prompts.RewriteMethod, n: int | None, number: int) -> tuple[Any, ...]:
    visit.save(prompts=parse_prompts(text))
    everything = list(dict.fromkeys(visit.prompts))
    shown = page_of(everything, number, _PER_PAGE)
    found = prompts.rewrite(visit.workspace, shown, visit.aim, n or 1, method, visit.setup.adapter)
    said = [
        *found.notes,
        *([f"Showing {len(shown)} of {len(everything):,} prompts."] if len(shown) < len(everything) else []),
    ]
    try:
        warnings = prompts.token_warnings(visit.models, found.subjects)
    except ModelUnavailable as error:
        warnings, said = {}, [*said, f"Long prompts were not checked against the token limit. {error}"]
    entries = [_entry(s, batch, warnings.get(s.prompt)) for s, batch in zip(found.subjects, found.batches, strict=True)]
    wanted, prompted = _pooled(found)
    figure = paired_shares(("Target", "Prompted"), wanted, prompted) if prompted else None
    return notes(said) + fragment("rewrites", entries), plotted(figure)


def _entry(subject: Subject, batch: list[Rewrite], warning: str | None) -> dict[str, Any]:
    if reason := subject.reading.reason:
        tags = [f"left alone: {wording.REASONS[reason]}"] if subject.kept else []
    else:
        tags = [f"{wording.spaced(name)}: {wording.REASONS[why]}" for name, why in subject.kept.items()]
    counts = Counter((entry.rewritten, entry.spans) for entry in batch if entry.spans).most_common()
    variants = []
    for (text, spans), times in counts[:_VARIANTS]:
        cuts = [0, *(edge for span in spans for edge in span), len(text)]
        variants.append((times, [(text[cuts[i] : cuts[i + 1]], i % 2 == 1) for i in range(len(cuts) - 1)]))
    tags += ["as you set it"] if subject.reading.by_user else []
    return {
        "prompt": subject.prompt,
        "tags": tags,
        "variants": variants,
        "more": len(counts) - len(variants),
        "warning": warning,
    }


def _pooled(found: prompts.Rewrites) -> tuple[dict[str, dict[str, float]], dict[str, dict[str, float]]]:
    """The target and the prompted shares, over the rewrites on which each attribute is open."""
    wanted: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    prompted: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    opened = Counter(name for subject in found.subjects for name in subject.open)
    for subject, batch in zip(found.subjects, found.batches, strict=True):
        for name in subject.open:
            asked = Counter(entry.added.get(name) for entry in batch)
            for group, share in subject.target.shares[name].items():
                wanted[name][group] += share / opened[name]
                prompted[name][group] += asked[group] / len(batch) / opened[name]
    return wanted, prompted


class _Editor:
    """Override a verdict or move the insertion."""

    def __init__(self, page: Page) -> None:
        with gr.Group(visible=False, elem_id="reading") as self.box:
            prompt = gr.Textbox("", label="Change this prompt's reading", interactive=False)
            reasons = [("Describe the person", ""), *((f"Leave alone: {wording.REASONS[r]}", r) for r in REASONS)]
            verdict = gr.Dropdown(reasons, label="Verdict", filterable=False, interactive=True)
            slot, stated = (
                chooser("Put the descriptor before"),
                gr.CheckboxGroup(label="Already stated", interactive=True),
            )
            with gr.Row():
                keep, forget = gr.Button("Remember this", variant="primary"), gr.Button("Use the model's reading")
        self.outputs = [self.box, prompt, verdict, slot, stated]
        self.changed = [
            page.on([keep.click], self._keep, self.outputs[1:], [self.box]),
            page.on([forget.click], self._forget, [prompt], [self.box]),
        ]

    @staticmethod
    def open(visit: Visit, prompt: str) -> tuple[Any, ...]:
        reading = finish(prompts.read(visit.workspace, [prompt], visit.setup.adapter))[prompt]
        words = [
            (re.sub(r"\s+", " ", prompt[word.start() :])[:40], word.start()) for word in WORD_START.finditer(prompt)
        ]
        names = list(dict.fromkeys([*(visit.aim.of(prompt) or visit.target).names, *reading.stated]))
        stated = gr.CheckboxGroup([(wording.spaced(name), name) for name in names], value=list(reading.stated))
        return gr.Group(visible=True), prompt, reading.reason or "", offer(words, reading.slot), stated

    @staticmethod
    def _keep(visit: Visit, prompt: str, reason: str, slot: int | None, stated: list[str]) -> gr.Group:
        reading = Reading.model_validate({"reason": reason or None, "slot": slot or 0, "stated": stated})
        prompts.override(visit.workspace, prompt, reading)
        return gr.Group(visible=False)

    @staticmethod
    def _forget(visit: Visit, prompt: str) -> gr.Group:
        prompts.override(visit.workspace, prompt, None)
        return gr.Group(visible=False)
