"""What the dashboard and the command line need before a reproduction has a study. This is not public."""

from evenhand.api import reproducing
from evenhand.api.backend import raises_bad_input
from evenhand.api.config import ReproduceConfig
from evenhand.api.evenhand import Evenhand
from evenhand.api.study import Study
from evenhand.tasks.forecasts import Forecast
from evenhand.tasks.reproducing.task import PAPERS, Reproduce, paper_named

__all__ = ["PAPERS", "forecast_elsewhere", "paper_named", "study_for"]


@raises_bad_input
def study_for(evenhand: Evenhand, paper: str, config: ReproduceConfig) -> str:
    """Return the name of the study that `Evenhand.reproduce` would use."""
    return reproducing.study_for(evenhand._workspace, paper, config)


@raises_bad_input
def forecast_elsewhere(beside: Study, paper: str, config: ReproduceConfig) -> Forecast:
    """Say what `Evenhand.reproduce` would draw, without making its study. Any study `beside` it stands in for that."""
    workspace = beside._workspace
    if own := workspace.studies.find(reproducing.study_for(workspace, paper, config)):
        task = reproducing.task_in(workspace, own.id, paper, config)
    else:
        task = Reproduce.of(workspace, beside.id, *reproducing.request_of(paper, config))
    return Forecast.of(workspace, task.cost(workspace))
