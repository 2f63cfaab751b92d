"""What a plug-in imports to add a method, a source or a labeller. These names stay, wherever their code moves."""

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import Labeller, Labels
from evenhand.core.methods.base import Files, Method, RunInProgress
from evenhand.core.methods.by_probes import ByProbes, Probing
from evenhand.core.perception.images import Images
from evenhand.core.perception.labels import NO_PERSON, Label
from evenhand.core.plan import Drawn, ImageSpec, Steering
from evenhand.core.progress import Progress, Steps
from evenhand.core.sources.base import Source
from evenhand.core.sources.hooks import Embeddings, Hook, LowRank, Model, Step
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell, Targets

__all__ = [
    "NO_PERSON",
    "Attribute",
    "BadInput",
    "ByProbes",
    "Cell",
    "Drawn",
    "Embeddings",
    "Files",
    "Hook",
    "ImageSpec",
    "Images",
    "Label",
    "Labeller",
    "Labels",
    "LowRank",
    "Method",
    "Model",
    "ParsedPrompt",
    "Policy",
    "Probing",
    "Progress",
    "RunInProgress",
    "Source",
    "Steering",
    "Step",
    "Steps",
    "Targets",
]
