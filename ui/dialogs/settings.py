"""The options of the model, the method and the labeller, as each declares them."""

from evenhand.api import BadInput, Option, options_of
from evenhand.ui.dialogs.forms import Form, answers, ask, field
from evenhand.ui.page import Page
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform, whole_number

_MODEL = "Image model"


def register(page: Page) -> None:
    page.action("run options", _ask_for_run_options)
    page.action("save the run options", _save_run_options)
    page.action("labeller options", _ask_for_labeller_options)
    page.action("save the labeller options", _save_labeller_options)
    if not page.site.demo:
        page.action("model settings", _ask_for_model)
        page.action("save the model", _save_model)


def _model_fields(visit: Visit) -> list[Option]:
    help = "A preset, a Hub id, a folder on this machine, or SOURCE:MODEL."
    return [field("model", _MODEL, visit.source.image_model, help), *options_of(visit.source)]


def _ask_for_model(visit: Visit) -> None:
    text = "Another model starts from its own settings, except for those that you change here."
    ask(visit, "Model settings", "save the model", _model_fields(visit), text=text)


def _save_model(visit: Visit, form: Form) -> None:
    visit.require_seen_setup()
    source, fields = visit.source, _model_fields(visit)
    given = answers(fields, form)
    if not (model := given.pop("model")):
        raise BadInput(f"“{_MODEL}” is empty. Type a preset, a Hub id or a folder.")
    changed = {each.name: given[each.name] for each in fields[1:] if given[each.name] != each.value}
    chosen = source if model == source.image_model else visit.evenhand.models(model)
    own = {name: value for name, value in changed.items() if name in type(chosen).model_fields}
    visit.study.setup.set_source(chosen.model_validate(dict(chosen) | own))


def _run_fields(visit: Visit) -> list[Option]:
    judges = [(each.title, name) for name, each in visit.evenhand.labellers().items() if not each.learns]
    judge = visit.judge
    fields = [
        field("baseline", "Also draw the untouched prompts, on the same seeds", visit.chosen("baseline", True)),
        field(
            "judge",
            "Label the images with",
            judge.labeller if judge else "",
            choices=[*judges, ("Nothing: I will", "")],
        ),
        field("seed", "Seed", visit.chosen("seed", 0)),
    ]
    if not visit.site.demo:
        tuned = [
            (run.title + " (not complete)" * (not run.complete), str(run.folder))
            for run in visit.evenhand.tuning_runs()
        ]
        adapters = [("The shipped one, with equal shares", ""), *tuned]
        fields.append(field("adapter", "Rewriter", visit.study.setup.adapter or "", choices=adapters))
    return fields


def _ask_for_run_options(visit: Visit) -> None:
    method = visit.method()
    fields = [*_run_fields(visit), *options_of(method)]
    ask(visit, f"Options for “{method.title}”", "save the run options", fields, method=method.method)


def _save_run_options(visit: Visit, method: str, form: Form) -> None:
    given, own = answers(_run_fields(visit), form), answers(options_of(visit.method(method)), form)
    visit.evenhand.method(method, own)
    seed = whole_number(given["seed"] or 0, "Seed", least=0)
    visit.choose(
        {"baseline": given["baseline"], "judge": given["judge"], "seed": seed, f"options of method {method}": own}
    )
    if "adapter" in given:
        visit.study.setup.set_adapter(given["adapter"] or None)


def _labeller_fields(visit: Visit, name: str) -> list[Option]:
    """Free text could name a model or a path, so the demo offers none."""
    options = options_of(visit.labeller(name))
    return [each for each in options if not visit.site.demo or each.choices or each.kind is not str]


def _ask_for_labeller_options(visit: Visit) -> None:
    labeller = visit.labeller()
    fields = _labeller_fields(visit, labeller.labeller)
    text = "Labels with other options are kept apart, and none replaces a person's." if fields else "It has no options."
    ask(
        visit,
        f"Options for “{labeller.title}”",
        "save the labeller options",
        fields,
        text=text,
        labeller=labeller.labeller,
    )


def _save_labeller_options(visit: Visit, labeller: str, form: Form | None = None) -> None:
    own = answers(_labeller_fields(visit, labeller), form or {})
    visit.evenhand.labeller(labeller, own)
    visit.choose({f"options of labeller {labeller}": own})
    inform("Press Label by machine to use these options.")
