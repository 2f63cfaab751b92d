"""Fine-tune: PreciseDebias's loop and direct tuning, with bias plotted per round."""

from typing import Any

import gradio as gr

from evenhand.assets import ASSETS
from evenhand.auditing import Audit
from evenhand.core.errors import BadInput
from evenhand.core.rewriting.rounds import History, Tuning
from evenhand.markup import fragment
from evenhand.reporting.wording import tuning_summary
from evenhand.tuning import RoundImages, Tune, Tuned, new_folder, perceived_by_round, tunings
from evenhand.ui import widgets
from evenhand.ui.charts.tuning import bias_by_group, overall_bias
from evenhand.ui.page import Page, Updates, When, inform
from evenhand.ui.site import Visit
from evenhand.ui.tabs import training_prompts
from evenhand.ui.widgets import chart, chooser, count, intro, notes, offer, panel, plotted

_METHODS = [("proportional: the paper's loop", "proportional"), ("direct: faster and more precise", "direct")]
_LEGEND = "Lines are prompted bias, in the words. Diamonds are perceived bias, in images. Grey marks the threshold."


def build(page: Page, method_choosers: list[Any]) -> None:
    if page.site.demo:
        return _recorded()
    intro("Train the rewriter until its own probabilities follow your target. It runs on the GPU if there is one.")
    with gr.Row(elem_classes="eh-form"):
        method = gr.Radio(_METHODS, value="proportional", label="Tuning method", scale=3)
        feedback = gr.Checkbox(
            label="Measure each round on images", info="Of your prompts, instead of on words", scale=2
        )
        start = gr.Button("Start fine-tuning", variant="primary")
    with gr.Accordion("Expert settings", open=False), gr.Row():
        rate = gr.Textbox("", label="Learning rate", placeholder="automatic", max_lines=1)
        threshold = gr.Textbox("", label="Stop at this gap, in points", placeholder="2, or 0.5 for direct", max_lines=1)
        rounds, seed = count("Round cap", 10), count("Seed", 0, minimum=0)
    with gr.Row():
        chosen = chooser("Tuning run", choices=[("The latest", "")], value="")
        overlaid = chooser("Overlay other runs", multiselect=True)
    summary = panel(elem_id="tuning")
    with gr.Row():
        by_group, overall = chart(scale=3, elem_id="bias-chart"), chart(scale=2, elem_id="gap-chart")
    with gr.Row(elem_classes="eh-form"):
        number, n, labeller = count("Round", 0, minimum=0), count("Images per prompt", 50), widgets.labeller_chooser()
        page.job(gr.Button("Make images from this round"), _round_images, [chosen, number, n, labeller])
        use = gr.Button("Use the best round")
    training_prompts.build(page)

    def use_adapter(visit: Visit, folder: str) -> Updates:
        visit.save(adapter=str(_tuned(visit, folder).folder))
        inform("The Prompts and Generate tabs now use this adapter, with the method tuned.")
        return dict.fromkeys(method_choosers, "tuned")

    page.change([use.click], use_adapter, [chosen], method_choosers, opens="prompts")
    page.job(start, _tune, [method, rate, threshold, rounds, seed, feedback, n, labeller], resets=chosen)
    page.view(When.CHANGED, _choices, [chosen, overlaid], [chosen, overlaid])
    page.view(
        When.PROGRESS, _curves, [chosen, overlaid], [summary, by_group, overall], also=[chosen.input, overlaid.input]
    )


def _recorded() -> None:
    history = History.model_validate_json((ASSETS / "recorded_tuning.json").read_bytes())
    intro(
        "Fine-tuning does not run in this demo. These are the **recorded** curves of a real run of PreciseDebias's "
        "loop on SmolLM2-135M-Instruct, from equal shares to the US workforce of 2022. To run it yourself, clone "
        "this repository and type `make run`, or `evenhand tune --target us-workforce-2022 --out tuned`."
    )
    with gr.Row():
        gr.Plot(bias_by_group(history, {}), show_label=False, container=False, scale=3, elem_id="bias-chart")
        gr.Plot(overall_bias([(history.tuning.method, history, {})]), show_label=False, container=False, scale=2)
    panel(value=notes(tuning_summary(history)))


def _tune(
    visit: Visit, method: str, rate: str, threshold: str, rounds: int, seed: int, feedback: bool, n: int, labeller: str
) -> Tune:
    points = _optional_number(threshold, "gap")
    settings = {"method": method, "rate": _optional_number(rate, "learning rate"), "threshold": points and points / 100}
    tuning = Tuning.model_validate(settings | {"target": visit.target, "rounds": rounds, "seed": seed or 0})
    if feedback and not labeller:
        raise BadInput("Measuring on images needs a machine labeller. Choose one under the charts.")
    images = _images(visit, n, labeller) if feedback else None
    return Tune(tuning=tuning, out=new_folder(visit.workspace, tuning), feedback=images)


def _optional_number(text: str, what: str) -> float | None:
    try:
        return float(text.replace(",", ".")) if text.strip() else None
    except ValueError:
        raise BadInput(f"The {what} must be a number, not '{text}'.") from None


def _images(visit: Visit, n: int, labeller: str) -> RoundImages:
    labelling = widgets.labelling_of(labeller)
    return RoundImages(study=visit.study.name, prompts=visit.prompts, models=visit.models, n=n, labelling=labelling)


def _tuned(visit: Visit, folder: str) -> Tuned:
    if not (known := tunings(visit.workspace)):
        raise BadInput("There is no tuned adapter yet. Start fine-tuning first.")
    return next((tuned for tuned in known if str(tuned.folder) == folder), known[0])


def _round_images(visit: Visit, folder: str, number: int, n: int, labeller: str) -> Audit:
    tuned = _tuned(visit, folder)
    if number not in range(len(tuned.history.rounds)):
        raise BadInput(f"This run has the rounds 0 to {len(tuned.history.rounds) - 1}.")
    return _images(visit, n, labeller).audit(tuned.history.tuning, tuned.folder, number)


def _choices(visit: Visit, chosen: str, overlaid: list[str] | None) -> tuple[Any, ...]:
    known = [(tuned.name, str(tuned.folder)) for tuned in tunings(visit.workspace)]
    return offer([("The latest", ""), *known], chosen), gr.Dropdown(known, value=overlaid or [])


def _curves(visit: Visit, chosen: str, overlaid: list[str] | None) -> tuple[Any, ...]:
    if not (known := tunings(visit.workspace)):
        return (
            fragment("empty", "Nothing is tuned yet. Set a target, then press Start fine-tuning."),
            plotted(None),
            plotted(None),
        )
    first = _tuned(visit, chosen)
    shown = [first, *(tuned for tuned in known if str(tuned.folder) in (overlaid or ()) and tuned != first)]
    runs = [(tuned.name, tuned.history, perceived_by_round(visit.workspace, tuned)) for tuned in shown]
    said = notes(tuning_summary(first.history)) + fragment("caption", _LEGEND)
    return said, plotted(bias_by_group(*runs[0][1:])), plotted(overall_bias(runs))
