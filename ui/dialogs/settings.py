"""The options of a run, its method and the labeller, as each declares them."""

from evenhand.api import BadInput, Option, choices, options_of
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import Password, answers, ask, checking, confirm, field
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform, tuning_title, whole_number


def _run_fields(visit: Visit) -> list[Option]:
    judges = [(each.title, name) for name, each in choices.labellers().items() if not each.learns]
    judge = visit.judge
    fields = [
        field(
            "baseline",
            "Also draw the untouched prompts" + (", on the same seeds" if "seeds" in visit.source.offers else ""),
            visit.choices.baseline,
        ),
        field(
            "judge",
            "Label the images with",
            judge.labeller if judge else "",
            choices=[*judges, ("Nothing: I will", "")],
        ),
        field(
            "until settled",
            "When only measuring, stop each prompt once its verdict is certain or out of reach",
            visit.choices.until_settled,
        ),
        field("seed", "Seed", visit.choices.seed),
    ]
    if not visit.site.demo:
        tuned = [(tuning_title(run), str(run.folder)) for run in visit.evenhand.library.tuning_runs()]
        adapters = [("The shipped one, with equal shares", ""), *tuned]
        fields.append(field("adapter", "Rewriter", visit.study.setup.adapter or "", choices=adapters))
    return fields


@Action
def ask_for_run_options(visit: Visit, method: str | None = None) -> None:
    chosen = visit.method(method)
    fields = [*_run_fields(visit), *options_of(chosen)]
    ask(visit, f"Options for “{chosen.title}”", save_run_options(chosen.method), fields)


@Action
def save_run_options(visit: Visit, method: str) -> None:
    fields, setup, chosen = options_of(visit.method(method)), visit.study.setup, visit.choices
    given, own = answers(_run_fields(visit), visit.form), answers(fields, visit.form)
    with checking(fields):
        choices.method(method, own)
    seed = whole_number(given["seed"] or 0, "Seed", least=0)
    if "adapter" in given:
        setup.set_adapter(given["adapter"] or None)
    if given["judge"] != (visit.judge.labeller if visit.judge else ""):
        setup.set_labeller(visit.labeller(given["judge"]) if given["judge"] else None)
        chosen.labeller = None
    chosen.baseline, chosen.until_settled, chosen.seed = given["baseline"], given["until settled"], seed
    chosen.set(Choices.options_of("method", method), own)


def _labeller_fields(visit: Visit, name: str) -> list[Option]:
    """Free text could name a model or a path, so the demo offers none."""
    options = options_of(visit.labeller(name))
    if any(each.name == "url" for each in options):
        help = "For a service. It is kept in memory until Evenhand stops, and never stored."
        options.append(field("key", "Key", "", help, kind=Password))
    return [each for each in options if not visit.site.demo or each.choices or not issubclass(each.kind, str)]


@Action
def ask_for_labeller_options(visit: Visit) -> None:
    labeller = visit.labeller()
    fields = _labeller_fields(visit, labeller.labeller)
    text = "Labels with other options are kept apart, and none replaces a person's." if fields else "It has no options."
    ask(visit, f"Options for “{labeller.title}”", save_labeller_options(labeller.labeller), fields, text=text)


@Action
def save_labeller_options(visit: Visit, labeller: str) -> None:
    fields, setup = _labeller_fields(visit, labeller), visit.study.setup
    own, left_to_people = answers(fields, visit.form), not setup.label_by_machine
    key = own.pop("key", None)
    with checking(fields):
        chosen = choices.labeller(labeller, own)
    if key:
        choices.use_key(chosen, key)
    setup.set_labeller(chosen)
    if left_to_people:
        setup.set_labeller(None)
    visit.choices.set(Choices.options_of("labeller", labeller), own)
    inform("Press Label by machine to use these options.")


@Action
def label_by_machine(visit: Visit, labeller: str | None = None, everyone: bool | None = None) -> None:
    """Label the study's images, but ask first if they would go to a service."""
    if not (chosen := visit.labeller(labeller)).service:
        return start_labelling(chosen.labeller, everyone).run(visit)
    forecast = visit.study.forecast_labelling(chosen, everyone=everyone)
    then = start_labelling(chosen.labeller, everyone, chosen.id)
    return confirm(visit, "Send the images to a service?", str(forecast), then, "Label")


@Action
def start_labelling(visit: Visit, labeller: str, everyone: bool | None, confirmed: str | None = None) -> None:
    if (chosen := visit.labeller(labeller)).service and chosen.id != confirmed:
        raise BadInput("The labeller's options have changed since you were asked. Press Label by machine again.")
    visit.study.label(chosen, everyone=everyone)
    visit.choices.labeller = None  # it is now the study's
