"""The options of the model, the method and the labeller, as each declares them."""

from evenhand.api import BadInput, Option, options_of
from evenhand.ui.dialogs.forms import Form, Password, answers, ask, field
from evenhand.ui.page import Page, changes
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
    source = visit.source
    help = f"A preset, a Hub id, a folder, a .safetensors file, or a service: {', '.join(visit.evenhand.services())}."
    key = field("key", "Key", "", "It is kept in memory until Evenhand stops, and never stored.", kind=Password)
    name = source.name if source.remote else source.image_model
    return [field("model", _MODEL, name, help), *[key] * source.remote, *options_of(source)]


def _ask_for_model(visit: Visit) -> None:
    text = "Empty settings are left to the model. Another model starts from its own, except for those that you change."
    ask(visit, "Model settings", "save the model", _model_fields(visit), text=text)


@changes
def _save_model(visit: Visit, form: Form) -> None:
    visit.require_seen_setup()
    source, fields = visit.source, _model_fields(visit)
    given = answers(fields, form)
    if not (model := given["model"]):
        raise BadInput(f"“{_MODEL}” is empty. Type a preset, a Hub id or a folder.")
    chosen = source if model == fields[0].value else visit.evenhand.models(model)
    own = type(chosen).model_fields
    changed = {each.name: given[each.name] for each in fields if each.name in own and given[each.name] != each.value}
    cleared = {name: own[name].default for name, value in changed.items() if value is None}
    chosen = chosen.with_options(**changed).model_copy(update=cleared)
    if given.get("key") and chosen.source == source.source:
        visit.evenhand.use_key(chosen, given["key"])
    visit.study.setup.set_source(chosen)
    if chosen.remote and chosen.source != source.source:
        _ask_for_model(visit)  # a service has other options, and a key


def _run_fields(visit: Visit) -> list[Option]:
    judges = [(each.title, name) for name, each in visit.evenhand.labellers().items() if not each.learns]
    judge = visit.judge
    fields = [
        field(
            "baseline",
            "Also draw the untouched prompts" + ", on the same seeds" * ("seeds" in visit.source.offers),
            visit.chosen("baseline", True),
        ),
        field(
            "judge",
            "Label the images with",
            judge.labeller if judge else "",
            choices=[*judges, ("Nothing: I will", "")],
        ),
        field(
            "until settled",
            "When only measuring, stop each prompt once its verdict is certain",
            visit.chosen("until settled", True),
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


def _ask_for_run_options(visit: Visit, method: str | None = None) -> None:
    chosen = visit.method(method)
    fields = [*_run_fields(visit), *options_of(chosen)]
    ask(visit, f"Options for “{chosen.title}”", "save the run options", fields, method=chosen.method)


def _save_run_options(visit: Visit, method: str, form: Form) -> None:
    given, own = answers(_run_fields(visit), form), answers(options_of(visit.method(method)), form)
    visit.evenhand.method(method, own)
    seed = whole_number(given["seed"] or 0, "Seed", least=0)
    visit.choose(
        {name: given[name] for name in ("baseline", "judge", "until settled")}
        | {"seed": seed, f"options of method {method}": own}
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
