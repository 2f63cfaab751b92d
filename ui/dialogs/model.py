"""The image model, its options and its key. The demo has no such dialog."""

from evenhand.api import BadInput, Option, choices, options_of
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import Password, answers, ask, checking, field
from evenhand.ui.visit import Visit

_MODEL = "Image model"


def _model_fields(visit: Visit) -> list[Option]:
    source = visit.source
    help = f"A preset, a Hub id, a folder, a .safetensors file, or a service: {', '.join(choices.services())}."
    key = field("key", "Key", "", "It is kept in memory until Evenhand stops, and never stored.", kind=Password)
    name = source.name if source.remote else source.image_model
    return [field("model", _MODEL, name, help), *([key] if source.remote else []), *options_of(source)]


@Action
def ask_for_model(visit: Visit) -> None:
    text = "Empty settings are left to the model. Another model starts from its own, except for those that you change."
    ask(visit, "Model settings", save_model(), _model_fields(visit), text=text)


@Action
def save_model(visit: Visit) -> None:
    visit.require_seen_setup()
    source, fields = visit.source, _model_fields(visit)
    given = answers(fields, visit.form)
    if not (model := given["model"]):
        raise BadInput(f"“{_MODEL}” is empty. Type a preset, a Hub id or a folder.")
    chosen = source if model == fields[0].value else visit.evenhand.models(model)
    own = type(chosen).model_fields
    changed = {each.name: given[each.name] for each in fields if each.name in own and given[each.name] != each.value}
    cleared = {name: own[name].default for name, value in changed.items() if value is None}
    with checking(fields):
        chosen = chosen.with_options(**changed).model_copy(update=cleared)
    if given.get("key") and chosen.source == source.source:
        choices.use_key(chosen, given["key"])
    visit.study.setup.set_source(chosen)
    if chosen.remote and chosen.source != source.source:
        visit.changed = True
        ask_for_model().run(visit)  # a service has other options, and a key
