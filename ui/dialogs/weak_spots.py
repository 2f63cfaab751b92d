"""Search a run's neighbourhood for weak spots, and act on what was found."""

from evenhand.api import Run, WeakSpots
from evenhand.core.text import counted
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import answers, ask, field
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

_ABOUT = (
    "A fix that holds on its own prompts can fail on their neighbours. This tries other wordings, moods, settings and "
    "styles, and checks the worst on fresh images."
)
_BUDGET = field("images", "The most images to draw", 600, "About 1,600 try all 200 phrases.")


def panel(run: Run, search: WeakSpots | None) -> str:
    """What the latest search found, and the buttons. Imported images cannot be drawn again, so they get nothing."""
    return _HTML.weak_spots(run.number, search) if run.settings and run.status == "complete" else ""


@Action
def ask_to_search(visit: Visit, run: int) -> None:
    forecast = visit.study.run(run).forecast_search()
    cost = f" You pay {forecast.paid_to} for them." if forecast.paid_to else ""
    ask(visit, "Search for weak spots", search(run), [_BUDGET], "Search", _ABOUT + cost)


@Action
def search(visit: Visit, run: int) -> None:
    visit.follow(visit.study.run(run).search(answers([_BUDGET], visit.form)["images"]), "results")
    visit.choices.run = run


@Action
def fit_again(visit: Visit, run: int) -> None:
    searched = visit.study.run(run)
    inform(f"Added {counted(searched.add_weak_spots(), 'prompt')}. Generate fits the fix to them too.")
    visit.choices.method = (
        searched.settings.method.method if searched.settings and searched.settings.method.steers else None
    )
    visit.open("generate")


_HTML = Template("dialogs/weak_spots.html", ask_to_search=ask_to_search, fit_again=fit_again)
