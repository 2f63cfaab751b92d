"""The Python API, which is all that the dashboard and the command line use. Start from `Evenhand`.

Beside the handles and types here, `files` reads users' files, `display` words and draws results, and `hosting` is for
programs that serve Evenhand.
"""

from evenhand.api.backend import ModelSpec, TargetSpec
from evenhand.api.evenhand import Evenhand
from evenhand.api.image import GivenLabel, Image
from evenhand.api.job import Job
from evenhand.api.library import Direction, TrainingPrompt, TuningRun
from evenhand.api.options import Option, options_of
from evenhand.api.parts import Group, Prompt, Rater
from evenhand.api.run import Run
from evenhand.api.setup import StudySetup
from evenhand.api.study import Study
from evenhand.core.diffusion.directions import Criterion, DirectionCard
from evenhand.core.errors import BadInput, InternalError, NeedsLabels, plain_cause
from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.base import Method
from evenhand.core.rewriting.insertion import Rewrite
from evenhand.core.rewriting.reading import Reading, Reason
from evenhand.core.rewriting.rounds import History
from evenhand.core.sources.base import Source
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares, Target, Targets
from evenhand.jobs.status import JobStatus
from evenhand.recipe import Recipe
from evenhand.reporting.comparison import Comparison
from evenhand.reporting.findings import Finding
from evenhand.reporting.results import GroupResult, Report
from evenhand.reporting.selection import ImageFilter, Selection
from evenhand.workflows.explaining import Explanation, Seen
from evenhand.workflows.forecasts import Forecast
from evenhand.workflows.importing import Imported
from evenhand.workflows.labelling.queue import Answer, LabelQueue
from evenhand.workflows.rewriting import Rewrites
from evenhand.workflows.task import Cost

__all__ = [
    "Answer",
    "Attribute",
    "BadInput",
    "Comparison",
    "Cost",
    "Criterion",
    "Direction",
    "DirectionCard",
    "Evenhand",
    "Explanation",
    "Finding",
    "Forecast",
    "GivenLabel",
    "Group",
    "GroupResult",
    "History",
    "Image",
    "ImageFilter",
    "Imported",
    "InternalError",
    "Job",
    "JobStatus",
    "LabelQueue",
    "Labeller",
    "Method",
    "ModelSpec",
    "NeedsLabels",
    "Option",
    "ParsedPrompt",
    "Prompt",
    "Rater",
    "Reading",
    "Reason",
    "Recipe",
    "Report",
    "Rewrite",
    "Rewrites",
    "Run",
    "Seen",
    "Selection",
    "Shares",
    "Source",
    "Study",
    "StudySetup",
    "Target",
    "TargetSpec",
    "Targets",
    "TrainingPrompt",
    "TuningRun",
    "options_of",
    "plain_cause",
]
