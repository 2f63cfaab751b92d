"""The Python API, which is all that the dashboard and the command line use. Start from `Evenhand`.

Beside the handles and types here, `config` lists the options of each job, `choices` the models, methods and labellers,
and `files` reads users' files. `hosting` is for programs that serve Evenhand.
"""

from evenhand.analysis.raters import RaterStanding
from evenhand.analysis.results import GroupResult, SampleProgress
from evenhand.analysis.selection import ImageFilter, Selection
from evenhand.api.backend import ModelSpec, TargetSpec
from evenhand.api.choices import Option, options_of
from evenhand.api.evenhand import Evenhand
from evenhand.api.image import GivenLabel, Image, Person
from evenhand.api.job import Job
from evenhand.api.library import Direction, Library, TrainingPrompt, TuningRun
from evenhand.api.live import Live
from evenhand.api.parts import Group, Prompt
from evenhand.api.raters import Invitation, Rater
from evenhand.api.run import Run
from evenhand.api.sets import PromptPool
from evenhand.api.setup import StudySetup
from evenhand.api.study import Study
from evenhand.core.errors import BadInput, InternalError, NameTaken, NeedsAnswers, NeedsLabels, plain_cause
from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.adaptive.method import SteerBy
from evenhand.core.methods.base import Method
from evenhand.core.methods.direction.directions import Criterion, DirectionCard
from evenhand.core.methods.lora.records import LoraTraining
from evenhand.core.methods.tuned.rounds import History
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.prompts.reading import Reading, Reason, Role
from evenhand.core.prompts.scope import OTHER_LANGUAGES, Scope
from evenhand.core.sources.base import Source
from evenhand.core.steering.evidence import BLIND_LABELS
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.preview import Rewrites
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares, Target, Targets
from evenhand.dossier.sealing import Verification, verify
from evenhand.jobs.status import JobStatus
from evenhand.recipe import Recipe
from evenhand.render.comparison import Comparison
from evenhand.render.findings import Finding
from evenhand.render.live import Correction, LiveReport
from evenhand.render.report import Report
from evenhand.render.reproduction import Reproduction
from evenhand.render.stereotypes import Stereotypes
from evenhand.render.trends import Trend
from evenhand.render.weak_spots import WeakSpots
from evenhand.tasks.dossier.writing import Dossier
from evenhand.tasks.explaining import Explanation, Seen
from evenhand.tasks.forecasts import Forecast
from evenhand.tasks.importing import Imported, ImportPreview
from evenhand.tasks.labelling.from_file import ImportedLabels, WouldReplace
from evenhand.tasks.labelling.queue import Answer, LabelMode, LabelQueue
from evenhand.tasks.live import TakenIn
from evenhand.tasks.task import Cost
from evenhand.tasks.trials import Trial

__all__ = [
    "BLIND_LABELS",
    "OTHER_LANGUAGES",
    "Answer",
    "Attribute",
    "BadInput",
    "Comparison",
    "Correction",
    "Cost",
    "Criterion",
    "Direction",
    "DirectionCard",
    "Dossier",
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
    "ImportPreview",
    "Imported",
    "ImportedLabels",
    "InternalError",
    "Invitation",
    "Job",
    "JobStatus",
    "LabelMode",
    "LabelQueue",
    "Labeller",
    "Library",
    "Live",
    "LiveReport",
    "LoraTraining",
    "Method",
    "ModelSpec",
    "NameTaken",
    "NeedsAnswers",
    "NeedsLabels",
    "Option",
    "ParsedPrompt",
    "Person",
    "Prompt",
    "PromptPool",
    "Rater",
    "RaterStanding",
    "Reading",
    "Reason",
    "Recipe",
    "Report",
    "Reproduction",
    "Rewrite",
    "Rewrites",
    "Role",
    "Run",
    "SampleProgress",
    "Scope",
    "Seen",
    "Selection",
    "Shares",
    "Source",
    "SteerBy",
    "Stereotypes",
    "Study",
    "StudySetup",
    "TakenIn",
    "Target",
    "TargetSpec",
    "Targets",
    "TrainingPrompt",
    "Trend",
    "Trial",
    "TuningRun",
    "Verification",
    "WeakSpots",
    "WouldReplace",
    "options_of",
    "plain_cause",
    "verify",
]
